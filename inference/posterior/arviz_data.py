"""A fit in ArviZ's own type, under ArviZ 0.23 and 1.x."""

import warnings
from typing import Any

import numpy as np
import torch
import xarray as xr

from ppl_models.arguments import one_of, whole_number
from ppl_models.data.facts import facts_of
from ppl_models.model import cells_from_codes, cells_log_likelihood

from ..runtime.job import Job
from ..runtime.memory import budget, require, work_values
from ..solvers.generic.solver import as_tensors
from .draws import Posterior, arrays_of

# Left to itself, thinning keeps pointwise arrays to this share of the budget, which leaves ArviZ room.
DEFAULT_SHARE = 1 / 8
FEWEST_DRAWS = 100


def to_arviz(
    posterior: Posterior, log_likelihood: bool, posterior_predictive: bool | str, draws: int | None
) -> Any:
    if totals := isinstance(posterior_predictive, str):
        one_of("posterior_predictive, if it is not True or False,", posterior_predictive, ("totals",))
    cells_too = bool(posterior_predictive) and not totals
    if log_likelihood and posterior.n_draws == 1:
        raise ValueError(
            "LOO needs posterior draws, and this fit has only its estimate. Fit again without draws=0, or "
            "score held-out cells with compare."
        )
    bytes_per_draw = posterior.data.n_observed * (8 * log_likelihood + cells_too) + 8 * totals * sum(
        posterior.data.shape
    )
    kept = _kept_draws(posterior, bytes_per_draw, draws)
    groups = {"posterior": posterior.draws, "sample_stats": posterior.sample_stats}
    groups = {name: group.isel(draw=kept) for name, group in groups.items() if group.data_vars}
    if log_likelihood or posterior_predictive:
        groups |= _pointwise(posterior, groups["posterior"], log_likelihood, cells_too, totals)
    elif posterior.data.storage == "dense":
        codes = posterior.data.stored_codes
        cells = (
            codes
            if posterior.data.n_observed == codes.size
            else np.where(codes < 0, np.float32("nan"), codes)
        )
        labels = {dim: posterior.params[dim] for dim in ("observation", "attribute")}
        groups["observed_data"] = xr.Dataset({"x": (tuple(labels), cells)}, labels)
    tree = xr.DataTree.from_dict(groups)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"\s*ArviZ is undergoing")
        # Importing it takes seconds, and only this function needs it.
        import arviz
    return tree if int(arviz.__version__.split(".")[0]) >= 1 else arviz.InferenceData.from_datatree(tree)


def _kept_draws(posterior: Posterior, bytes_per_draw: int, asked: int | None) -> Any:
    n_chains, n_draws = posterior.draws.sizes["chain"], posterior.draws.sizes["draw"]
    each = n_chains * max(bytes_per_draw, 1)
    affordable = max(-(-FEWEST_DRAWS // n_chains), int(DEFAULT_SHARE * budget() / each))
    count = min(n_draws, affordable if asked is None else whole_number("draws", asked))
    require(
        count * each,
        f"Pointwise values for {posterior.data.n_observed:,} cells and {n_chains * count:,} draws",
        "Ask for fewer draws, or score held-out cells with compare",
    )
    return slice(None) if count == n_draws else np.linspace(0, n_draws - 1, count).round().astype(int)


def _pointwise(
    posterior: Posterior, thinned: xr.Dataset, log_likelihood: bool, predictive: bool, totals: bool
) -> dict[str, Any]:
    """Groups along one axis of the observed cells: a missing cell, as NaN or as 0, would break LOO."""
    model, data, axes, rng = (
        posterior.model,
        posterior.data,
        posterior.axes,
        Job(posterior.seed).rng("predictive"),
    )
    draws, batch = arrays_of(thinned), (thinned.sizes["chain"], thinned.sizes["draw"])
    scores = np.empty((*batch, data.n_observed * log_likelihood))
    replicates = np.empty((*batch, data.n_observed * predictive), np.int8)
    # Of whole numbers, plot_ppc would draw histograms whose bins differ between the data and the replicates.
    row_totals, column_totals = (np.zeros((*batch, size * totals), np.float32) for size in data.shape)
    places, recorded, done = [], [], 0
    for rows in data.row_blocks(work_values()):
        codes, block = data.codes(rows), axes.at_rows(draws, rows)
        x, observed = cells_from_codes(codes), codes >= 0
        cells = slice(done, done := done + int(observed.sum()))
        if log_likelihood or predictive:
            places.append(np.argwhere(observed) + np.array([rows.start, 0]))
            recorded.append(codes[observed])
        for place in np.ndindex(batch):
            params = as_tensors({name: value[place] for name, value in block.items()} | facts_of(data, rows))
            with torch.no_grad():
                if log_likelihood:
                    scores[(*place, cells)] = cells_log_likelihood(model, params, x).numpy()[observed]
                if not (predictive or totals):
                    continue
                chances = model.probability(model.draw_discrete(params, len(codes), rng)).numpy()
            drawn = np.zeros_like(observed)
            drawn[observed] = rng.random(cells.stop - cells.start) < chances[observed]
            if totals:
                row_totals[(*place, rows)] = drawn.sum(1)
                column_totals[place] += drawn.sum(0)
            else:
                replicates[(*place, cells)] = drawn[observed]
    groups, runs = {}, {dim: thinned[dim].to_numpy() for dim in ("chain", "draw")}
    if places:
        row, column = np.concatenate(places).T
        coords = {
            "cell": np.arange(data.n_observed),
            "cell_observation": ("cell", posterior.params["observation"].to_numpy()[row]),
            "cell_attribute": ("cell", posterior.params["attribute"].to_numpy()[column]),
        }
        groups["observed_data"] = xr.Dataset({"x": ("cell", np.concatenate(recorded))}, coords)
    if log_likelihood:
        groups["log_likelihood"] = xr.Dataset({"x": ((*runs, "cell"), scores)}, coords | runs)
    if predictive:
        groups["posterior_predictive"] = xr.Dataset({"x": ((*runs, "cell"), replicates)}, coords | runs)
    if totals:
        own = _totals(posterior, {}, data.row_ones.astype(np.float32), data.column_ones.astype(np.float32))
        groups["observed_data"] = own.merge(groups.get("observed_data", {}))
        groups["posterior_predictive"] = _totals(posterior, runs, row_totals, column_totals)
    return groups


def _totals(
    posterior: Posterior, runs: dict[str, Any], of_rows: np.ndarray, of_columns: np.ndarray
) -> xr.Dataset:
    sums = {
        "row_totals": ((*runs, "observation"), of_rows),
        "column_totals": ((*runs, "attribute"), of_columns),
    }
    return xr.Dataset(sums, runs | {dim: posterior.params[dim] for dim in ("observation", "attribute")})
