"""The compiled log-likelihood, its gradient, and the probabilities. Each lane holds a column.

Activities are float32 (row, cause), and weights float32 (cause, padded column).
"""

from typing import Any

import numpy as np

from ..lanes import WIDTH, inlined, kernel, larger, load, log, spread, store, total, where
from .mixing import chance, no_votes, sign_of, vote_slopes, with_vote


@inlined
def _tally(activities: np.ndarray, row: int, weights: np.ndarray, column: int) -> Any:
    tally = no_votes()
    for cause in range(len(weights)):
        vote = activities[row, cause] * load(weights, cause * weights.shape[1] + column)
        tally = with_vote(tally, vote)
    return tally


@inlined
def _add(array: np.ndarray, offset: int, value: Any) -> None:
    store(array, offset, load(array, offset) + value)


@kernel
def score_rows(
    mixing: int,
    codes: np.ndarray,
    activities: np.ndarray,
    weights: np.ndarray,
    with_gradient: bool,
    by_row: np.ndarray,
    row_slopes: np.ndarray,
    by_column: np.ndarray,
    column_slopes: np.ndarray,
    lane_slopes: np.ndarray,
) -> None:
    """Set each row's log-likelihood and slopes, and add to each column's. ``lane_slopes`` is zeroed scratch."""
    n_causes, width = weights.shape
    for row in range(len(codes)):
        row_total = spread(0)
        for column in range(0, width, WIDTH):
            sign = sign_of(load(codes, row * width + column))
            tally = _tally(activities, row, weights, column)
            probability = chance(mixing, tally, sign)
            score = log(probability)
            row_total += score
            _add(by_column, column, score)
            if not with_gradient:
                continue
            a_on, b_on, a_off, b_off = vote_slopes(mixing, tally, sign, probability)
            for cause in range(n_causes):
                activity, weight = activities[row, cause], load(weights, cause * width + column)
                vote, is_off = activity * weight, weight < 0
                silence = 1 - larger(vote, 0 - vote)
                slope = where(is_off, a_off, a_on) + where(is_off, b_off, b_on) / silence
                _add(column_slopes, cause * width + column, slope * activity)
                _add(lane_slopes, cause * WIDTH, slope * weight)
        by_row[row] = total(row_total)
        for cause in range(n_causes):
            row_slopes[row, cause] = total(load(lane_slopes, cause * WIDTH))
            store(lane_slopes, cause * WIDTH, spread(0))


@kernel
def add_chances(
    mixing: int, activities: np.ndarray, weights: np.ndarray, ones: np.ndarray, zeros: np.ndarray
) -> None:
    """Add P(x = 1) and P(x = 0) to arrays (row, padded column). In float32 neither follows from the other."""
    width = weights.shape[1]
    for row in range(len(activities)):
        for column in range(0, width, WIDTH):
            tally = _tally(activities, row, weights, column)
            _add(ones, row * width + column, chance(mixing, tally, spread(1)))
            _add(zeros, row * width + column, chance(mixing, tally, spread(-1)))
