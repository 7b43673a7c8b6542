"""Intervals: of the values in a fit, and of the answers that have a value for each row."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from ppl_models import BinaryMatrix
from ppl_models.arguments import one_of, share

from ..runtime.memory import work_values
from .draws import Posterior
from .prediction import ANY_CELLS, PREDICTION_DRAWS, draws_by_block, require_table

INTERVAL_DRAWS = 400
PARTS = ("estimate", "lower", "upper")
#: Columns for chains, each a function from draws (chain, draw, n) to (n,).
Statistics = Mapping[str, Callable[[np.ndarray], np.ndarray]]


def bounds(draws: np.ndarray, interval: float) -> np.ndarray:
    """The equal-tailed interval (2, ...) of draws (draw, ...); NaN if there is only one."""
    if len(draws) == 1:
        return np.full((2, *draws.shape[1:]), np.nan)
    return np.quantile(draws, ((1 - interval) / 2, (1 + interval) / 2), axis=0).astype(float)


def count_bounds(counts: np.ndarray, interval: float) -> np.ndarray:
    """The shortest run of whole numbers (2, n) that holds this share of the draws (draw, n).

    Equal tails would round outwards at both ends, and so hold far more than they say.
    """
    if len(counts) == 1:
        return bounds(counts, interval)
    ordered, n_held = np.sort(counts, 0), int(np.ceil(interval * len(counts)))
    ends = np.stack([ordered[: len(counts) - n_held + 1], ordered[n_held - 1 :]])
    off_centre = np.abs(np.linspace(-0.5, 0.5, ends.shape[1]))[:, None]
    best = (ends[1] - ends[0] + off_centre).argmin(0)
    return ends[:, best, np.arange(len(best))].astype(float)


def with_bounds(estimate: pd.DataFrame, ends: np.ndarray) -> pd.DataFrame:
    """Three tables side by side, so that ``table["lower"]`` has the labels of the estimate."""
    others = (pd.DataFrame(end, estimate.index, estimate.columns) for end in ends)
    return pd.concat([estimate, *others], axis=1, keys=PARTS)


def sampling_new_rows(posterior: Posterior) -> Posterior:
    """An encoder gives a new row one value and no spread, so for intervals the row is sampled instead."""
    return replace(posterior, encode=None) if posterior.encode else posterior


def membership_table(
    posterior: Posterior,
    rows: BinaryMatrix | None,
    interval: float,
    columns: pd.Index,
    change: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> pd.DataFrame:
    """The mean and the bounds of the memberships' draws (draw, n, component), after a ``change`` of those."""
    labels = (posterior.data if rows is None else rows).observations
    found = np.empty((3, len(labels), len(columns)))
    for block, draws in draws_by_block(sampling_new_rows(posterior), rows, PREDICTION_DRAWS, ANY_CELLS):
        values = change(posterior.as_reported(draws).astype(float))
        found[0, block], found[1:, block] = values.mean(0), bounds(values, interval)
    return with_bounds(pd.DataFrame(found[0], labels, columns), found[1:])


def probability_bounds(posterior: Posterior, rows: BinaryMatrix | None, interval: float) -> np.ndarray:
    """Those of P(x = 1), of shape (2, n, attribute)."""
    n_rows, n_columns = (posterior.data if rows is None else rows).shape
    require_table((6 * n_rows, n_columns), "Predictions with intervals")
    solver, ends = posterior.solver(), np.empty((2, n_rows, n_columns))
    cells = max(1, work_values() // INTERVAL_DRAWS)
    for block, draws in draws_by_block(sampling_new_rows(posterior), rows, INTERVAL_DRAWS, cells):
        ends[:, block] = bounds(solver.probability(draws), interval)
    return ends.clip(0, 1)


def summarise(
    posterior: Posterior, var_names: str | Sequence[str] | None, interval: float, statistics: Statistics
) -> pd.DataFrame:
    tail = (1 - share("interval", interval)) / 2
    known = list(map(str, posterior.draws.data_vars))
    if var_names is None:
        var_names = [name for name in known if "observation" not in posterior.draws[name].dims]
    names = [var_names] if isinstance(var_names, str) else var_names
    return pd.concat(
        [_summarise_one(posterior, one_of("var_names", name, known), tail, statistics) for name in names]
    )


def _summarise_one(posterior: Posterior, name: str, tail: float, statistics: Statistics) -> pd.DataFrame:
    variable = posterior.draws[name]
    draws = variable.to_numpy().reshape(*variable.shape[:2], -1)
    pooled = draws.reshape(-1, draws.shape[2])
    spread = np.full((3, pooled.shape[1]), np.nan)
    if len(pooled) > 1:
        step = max(1, work_values() // len(pooled))
        for first in range(0, pooled.shape[1], step):
            block = pooled[:, first : first + step].astype(float)
            spread[:, first : first + step] = (
                block.std(0, ddof=1),
                *np.quantile(block, (tail, 1 - tail), axis=0),
            )
    estimate = pooled.mean(0, dtype=float)
    columns = {"estimate": estimate, "sd": spread[0], "lower": spread[1], "upper": spread[2]}
    if posterior.run.kind == "mcmc":
        columns |= {label: statistic(draws) for label, statistic in statistics.items()}
    places = product(*(map(str, variable[dim].to_numpy()) for dim in variable.dims[2:]))
    return pd.DataFrame(columns, index=[f"{name}[{', '.join(place)}]" if place else name for place in places])
