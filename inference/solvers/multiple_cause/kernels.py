"""The compiled log-likelihood, its gradient, and the probabilities. Each lane holds a column.

Activities are float32 (row, cause). Weights are float32 (tile, cause, lane), for tiles of WIDTH columns.
"""

from typing import Any

import numpy as np

from ..lanes import (
    WIDTH,
    add_to,
    aligned_zeros,
    inlined,
    kernel,
    larger,
    load,
    load_one,
    log,
    spread,
    store,
    total,
    where,
)
from .mixing import chance, no_votes, sign_of, vote_slopes, with_vote


@inlined
def _tally(activities: np.ndarray, row: int, weights: np.ndarray, column: int) -> Any:
    n_causes, tally = activities.shape[1], no_votes()
    for cause in range(n_causes):
        activity = load_one(activities, row * n_causes + cause)
        tally = with_vote(tally, activity * load(weights, column * n_causes + cause * WIDTH))
    return tally


@kernel
def score_rows(
    mixing: int,
    codes: np.ndarray,
    activities: np.ndarray,
    weights: np.ndarray,
    with_gradient: bool,
    by_row: np.ndarray,
    row_slopes: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Fill in the rows' log-likelihoods and slopes. Return the columns', flat and in the weights' order."""
    n_causes, width = activities.shape[1], codes.shape[1]
    by_column, column_slopes = aligned_zeros(width), aligned_zeros(weights.size)
    tiles, lane_slopes = aligned_zeros(weights.size), aligned_zeros(n_causes * WIDTH)
    for at in range(0, weights.size, WIDTH):
        store(tiles, at, load(weights, at))
    for row in range(len(codes)):
        row_total = spread(0)
        for column in range(0, width, WIDTH):
            sign = sign_of(load(codes, row * width + column))
            tally = _tally(activities, row, tiles, column)
            probability = chance(mixing, tally, sign)
            score = log(probability)
            row_total += score
            add_to(by_column, column, score)
            if not with_gradient:
                continue
            a_on, b_on, a_off, b_off = vote_slopes(mixing, tally, sign, probability)
            for cause in range(n_causes):
                at = column * n_causes + cause * WIDTH
                activity, weight = load_one(activities, row * n_causes + cause), load(tiles, at)
                vote, is_off = activity * weight, weight < 0
                silence = 1 - larger(vote, 0 - vote)
                slope = where(is_off, a_off, a_on) + where(is_off, b_off, b_on) / silence
                add_to(column_slopes, at, slope * activity)
                add_to(lane_slopes, cause * WIDTH, slope * weight)
        by_row[row] = total(row_total)
        for cause in range(n_causes if with_gradient else 0):
            row_slopes[row, cause] = total(load(lane_slopes, cause * WIDTH))
            store(lane_slopes, cause * WIDTH, spread(0))
    return by_column, column_slopes


@kernel
def add_chances(
    mixing: int, activities: np.ndarray, weights: np.ndarray, ones: np.ndarray, zeros: np.ndarray
) -> None:
    """Add P(x = 1) and P(x = 0) to arrays (row, padded column). In float32 neither follows from the other."""
    width = ones.shape[1]
    for row in range(len(activities)):
        for column in range(0, width, WIDTH):
            tally = _tally(activities, row, weights, column)
            add_to(ones, row * width + column, chance(mixing, tally, spread(1)))
            add_to(zeros, row * width + column, chance(mixing, tally, spread(-1)))
