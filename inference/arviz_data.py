"""A fit in ArviZ's own type, under ArviZ 0.23 and 1.x."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
import xarray as xr

from ppl_models.arguments import whole_number
from ppl_models.model import cells_from_codes

from .axes import Axes
from .draws import arrays_of
from .runtime.job import Job
from .runtime.memory import budget, require, work_values
from .solvers.generic.solver import as_tensors

if TYPE_CHECKING:
    from .result import Fit

# Left to itself, thinning keeps pointwise arrays to this share of the budget, which leaves ArviZ room.
DEFAULT_SHARE = 1 / 8
FEWEST_DRAWS = 100


def to_arviz(result: "Fit", log_likelihood: bool, posterior_predictive: bool, draws: int | None) -> Any:
    bytes_per_draw = result.data.n_observed * (8 * log_likelihood + posterior_predictive)
    kept = _kept_draws(result, bytes_per_draw, draws)
    groups = {"posterior": result.posterior, "sample_stats": result.sample_stats}
    groups = {name: group.isel(draw=kept) for name, group in groups.items() if group.data_vars}
    if log_likelihood or posterior_predictive:
        groups |= _pointwise(result, groups["posterior"], log_likelihood, posterior_predictive)
    elif result.data.storage == "dense":
        codes = result.data.stored_codes
        cells = (
            codes if result.data.n_observed == codes.size else np.where(codes < 0, np.float32("nan"), codes)
        )
        labels = {dim: result.params[dim] for dim in ("observation", "attribute")}
        groups["observed_data"] = xr.Dataset({"x": (tuple(labels), cells)}, labels)
    tree = xr.DataTree.from_dict(groups)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"\s*ArviZ is undergoing")
        # Importing it takes seconds, and only this function needs it.
        import arviz
    return tree if int(arviz.__version__.split(".")[0]) >= 1 else arviz.InferenceData.from_datatree(tree)


def _kept_draws(result: "Fit", bytes_per_draw: int, asked: int | None) -> Any:
    n_chains, n_draws = result.posterior.sizes["chain"], result.posterior.sizes["draw"]
    each = n_chains * max(bytes_per_draw, 1)
    affordable = max(-(-FEWEST_DRAWS // n_chains), int(DEFAULT_SHARE * budget() / each))
    count = min(n_draws, affordable if asked is None else whole_number("draws", asked))
    require(
        count * each,
        f"Pointwise values for {result.data.n_observed:,} cells and {n_chains * count:,} draws",
        "Ask for fewer draws, or score held-out cells with compare",
    )
    return slice(None) if count == n_draws else np.linspace(0, n_draws - 1, count).round().astype(int)


def _pointwise(
    result: "Fit", posterior: xr.Dataset, log_likelihood: bool, predictive: bool
) -> dict[str, Any]:
    """Groups along one axis of the observed cells: a missing cell, as NaN or as 0, would break LOO."""
    model, data, axes, rng = result.model, result.data, Axes(result.model), Job(result.seed).rng("predictive")
    draws, batch = arrays_of(posterior), (posterior.sizes["chain"], posterior.sizes["draw"])
    scores = np.empty((*batch, data.n_observed * log_likelihood))
    replicates = np.empty((*batch, data.n_observed * predictive), np.int8)
    places, recorded, done = [], [], 0
    for rows in data.row_blocks(work_values()):
        codes, block = data.codes(rows), axes.at_rows(draws, rows)
        x, observed = cells_from_codes(codes), codes >= 0
        cells = slice(done, done := done + int(observed.sum()))
        places.append(np.argwhere(observed) + np.array([rows.start, 0]))
        recorded.append(codes[observed])
        for place in np.ndindex(batch):
            params = as_tensors({name: value[place] for name, value in block.items()})
            with torch.no_grad():
                if log_likelihood:
                    scores[(*place, cells)] = model.cell_log_likelihood(params, x).numpy()[observed]
                if predictive:
                    chances = model.probability(model.draw_discrete(params, len(codes), rng)).numpy()[
                        observed
                    ]
                    replicates[(*place, cells)] = rng.random(len(chances)) < chances
    row, column = np.concatenate(places).T
    coords = {
        "cell": np.arange(data.n_observed),
        "cell_observation": ("cell", result.params["observation"].to_numpy()[row]),
        "cell_attribute": ("cell", result.params["attribute"].to_numpy()[column]),
    }
    groups = {"observed_data": xr.Dataset({"x": ("cell", np.concatenate(recorded))}, coords)}
    coords |= {dim: posterior[dim].to_numpy() for dim in ("chain", "draw")}
    if log_likelihood:
        groups["log_likelihood"] = xr.Dataset({"x": (("chain", "draw", "cell"), scores)}, coords)
    if predictive:
        groups["posterior_predictive"] = xr.Dataset({"x": (("chain", "draw", "cell"), replicates)}, coords)
    return groups
