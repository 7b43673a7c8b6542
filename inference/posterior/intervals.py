"""Intervals for the answers that have a value for each row."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from ppl_models import BinaryMatrix

from ..runtime.memory import work_values
from .draws import Posterior
from .prediction import PREDICTION_DRAWS, draws_by_block, require_table

INTERVAL_DRAWS = 400
PARTS = ("estimate", "lower", "upper")


def bounds(draws: np.ndarray, interval: float, whole: bool = False) -> np.ndarray:
    """The equal-tailed interval (2, ...) of draws (draw, ...); NaN if there is only one.

    The ends of ``whole`` numbers are whole too.
    """
    if len(draws) == 1:
        return np.full((2, *draws.shape[1:]), np.nan)
    return np.quantile(
        draws, ((1 - interval) / 2, (1 + interval) / 2), axis=0, method="inverted_cdf" if whole else "linear"
    ).astype(float)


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
    for block, draws in draws_by_block(sampling_new_rows(posterior), rows, PREDICTION_DRAWS):
        values = change(draws["memberships"].astype(float))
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
