"""A fit in ArviZ's own type, under ArviZ 0.23 and 1.x."""

import warnings
from typing import Any

import numpy as np
import torch
import xarray as xr

from ppl_models.arguments import whole_number
from ppl_models.data.facts import facts_of
from ppl_models.statement import cells_from_codes

from ..runtime.job import Job
from ..runtime.memory import budget, require, work_values
from ..solvers.contract import as_tensors
from .draws import Posterior, arrays_of
from .priors import log_priors, prior_draws

# Left to itself, thinning keeps pointwise arrays to this share of the budget, which leaves ArviZ room.
DEFAULT_SHARE = 1 / 8
FEWEST_DRAWS = 100
# Draws are float32, so log-likelihoods that are nearer than this differ by rounding alone.
ROUNDING = 1e-6
# The fewest values to which ArviZ fits a Pareto tail.
SHORTEST_TAIL = 5


def to_arviz(
    posterior: Posterior,
    log_likelihood: bool | str,
    posterior_predictive: bool | str,
    draws: int | None,
    prior: bool = False,
    log_prior: bool = False,
) -> Any:
    scored = _kind("log_likelihood", log_likelihood, "rows")
    replicated = _kind("posterior_predictive", posterior_predictive, "totals")
    has_replicates, replicated = bool(replicated), replicated or ("cells" if prior else "")
    if scored and posterior.n_draws == 1:
        raise ValueError(
            "LOO needs posterior draws, and this fit has only its estimate. Fit again without draws=0, or "
            "score held-out cells with compare."
        )
    if (scored or has_replicates or log_prior) and not posterior.has_all_rows:
        raise ValueError(
            "These groups need every row's draws, and this fit kept those of a sample. Fit again with "
            "Gibbs(draws=...), which keeps them all, or use check and compare."
        )
    data = posterior.data
    sizes = {"": 0, "cells": data.n_observed, "rows": data.shape[0], "totals": 8 * sum(data.shape)}
    kept = _kept_draws(posterior, 8 * sizes[scored] + sizes[replicated], draws)
    groups = {"posterior": posterior.draws, "sample_stats": posterior.sample_stats}
    groups = {name: group.isel(draw=kept) for name, group in groups.items() if group.data_vars}
    if scored or has_replicates:
        groups |= _pointwise(posterior, groups["posterior"], scored, replicated * has_replicates)
    if prior:
        groups |= _of_prior(posterior, groups["posterior"], replicated)
    if log_prior:
        groups["log_prior"] = log_priors(posterior.bound, groups["posterior"], posterior.priors)
    groups["posterior"] = posterior.reported.draws.isel(draw=kept)
    if "observed_data" not in groups and data.storage == "dense":
        codes = data.stored_codes
        cells = codes if data.n_observed == codes.size else np.where(codes < 0, np.float32("nan"), codes)
        labels = {dim: posterior.params[dim] for dim in ("observation", "attribute")}
        groups["observed_data"] = xr.Dataset({"x": (tuple(labels), cells)}, labels)
    tree = xr.DataTree.from_dict(groups)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"\s*ArviZ is undergoing")
        # Importing it takes seconds, and only this function needs it.
        import arviz
    return tree if int(arviz.__version__.split(".")[0]) >= 1 else arviz.InferenceData.from_datatree(tree)


def _of_prior(posterior: Posterior, thinned: xr.Dataset, replicated: str) -> dict[str, xr.Dataset]:
    """One chain as long as one of the posterior's. Its replicates take the form of the posterior's."""
    drawn = prior_draws(
        posterior.bound, max(thinned.sizes["draw"], FEWEST_DRAWS), Job(posterior.seed).rng("prior")
    )
    drawn = drawn.assign_coords(component=thinned["component"])
    groups = _pointwise(posterior, drawn, "", replicated)
    return {"prior": drawn, "prior_predictive": groups.pop("posterior_predictive")} | groups


def _kind(name: str, value: Any, word: str) -> str:
    """What a group is asked to hold: "cells", the argument's other choice, or "" for no group."""
    if not isinstance(value, bool | np.bool_ | str) or value not in (True, False, word):
        raise ValueError(f"{name} must be True, False or {word!r}, not {value!r}.")
    return {True: "cells", False: "", word: word}[value]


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


def _pointwise(posterior: Posterior, thinned: xr.Dataset, scored: str, replicated: str) -> dict[str, Any]:
    """Groups over the observed cells, or the rows that have one: the others, as NaN or 0, would break LOO."""
    bound, data, job = posterior.bound, posterior.data, Job(posterior.seed)
    draws, batch = arrays_of(thinned), (thinned.sizes["chain"], thinned.sizes["draw"])
    scores = np.empty((*batch, {"": 0, "cells": data.n_observed, "rows": data.shape[0]}[scored]))
    replicates = np.empty((*batch, data.n_observed * (replicated == "cells")), np.int8)
    # Of whole numbers, plot_ppc would draw histograms whose bins differ between the data and the replicates.
    row_totals, column_totals = (
        np.zeros((*batch, size * (replicated == "totals")), np.float32) for size in data.shape
    )
    places, recorded, done, rng = [], [], 0, job.rng("predictive")
    for rows in data.row_blocks(work_values()):
        codes, block = data.codes(rows), posterior.axes.at_rows(draws, rows)
        x, observed = cells_from_codes(codes), codes >= 0
        cells = slice(done, done := done + int(observed.sum()))
        if "cells" in (scored, replicated):
            places.append(np.argwhere(observed) + np.array([rows.start, 0]))
            recorded.append(codes[observed])
        for place in np.ndindex(batch):
            params = as_tensors({name: value[place] for name, value in block.items()} | facts_of(data, rows))
            with torch.no_grad():
                if scored == "cells":
                    scores[(*place, cells)] = bound.cell_log_likelihood(params, x).numpy()[observed]
                elif scored == "rows":
                    scores[(*place, rows)] = bound.row_log_likelihood(params, x).numpy()
                if not replicated:
                    continue
                chances = bound.probability(bound.suited.draw_discrete(params, len(codes), rng)).numpy()
            drawn = np.zeros_like(observed)
            drawn[observed] = rng.random(cells.stop - cells.start) < chances[observed]
            if replicated == "totals":
                row_totals[(*place, rows)] = drawn.sum(1)
                column_totals[place] += drawn.sum(0)
            else:
                replicates[(*place, cells)] = drawn[observed]
    groups, runs = {}, {dim: thinned[dim].to_numpy() for dim in ("chain", "draw")}
    observations, attributes = (posterior.params[dim].to_numpy() for dim in ("observation", "attribute"))
    if places:
        row, column = np.concatenate(places).T
        coords = {
            "cell": np.arange(data.n_observed),
            "cell_observation": ("cell", observations[row]),
            "cell_attribute": ("cell", attributes[column]),
        }
        groups["observed_data"] = xr.Dataset({"x": ("cell", np.concatenate(recorded))}, coords)
    if scored:
        _break_ties(scores, job.rng("ties"))
    if scored == "cells":
        groups["log_likelihood"] = xr.Dataset({"x": ((*runs, "cell"), scores)}, coords | runs)
    elif scored == "rows":
        by_row = xr.Dataset({"x": ((*runs, "observation"), scores)}, runs | {"observation": observations})
        groups["log_likelihood"] = by_row.isel(observation=data.row_observed > 0)
    if replicated == "cells":
        groups["posterior_predictive"] = xr.Dataset({"x": ((*runs, "cell"), replicates)}, coords | runs)
    elif replicated == "totals":
        # ArviZ's plots look for a replicate of every observed variable, so the cells must make way.
        own = (each.astype(np.float32) for each in (data.row_ones, data.column_ones))
        groups["observed_data"] = _totals(posterior, {}, *own)
        groups["posterior_predictive"] = _totals(posterior, runs, row_totals, column_totals)
    return groups


def _break_ties(scores: np.ndarray, rng: np.random.Generator) -> None:
    """Spread by a rounding error, in place, the scores (chain, draw, point) of points whose lowest are tied.

    Fixed profiles can settle a cell's chance, or bound it. Such importance weights are as good as any, but
    ArviZ cannot fit a tail to equal values: 1.x raises, and 0.23 reports an infinite Pareto k.
    """
    is_tied = (scores < scores.min((0, 1)) + ROUNDING / 4).sum((0, 1)) >= SHORTEST_TAIL
    for place in np.ndindex(scores.shape[:2]):
        scores[(*place, is_tied)] -= ROUNDING * rng.random(is_tied.sum())


def _totals(
    posterior: Posterior, runs: dict[str, Any], of_rows: np.ndarray, of_columns: np.ndarray
) -> xr.Dataset:
    sums = {
        "row_totals": ((*runs, "observation"), of_rows),
        "column_totals": ((*runs, "attribute"), of_columns),
    }
    return xr.Dataset(sums, runs | {dim: posterior.params[dim] for dim in ("observation", "attribute")})
