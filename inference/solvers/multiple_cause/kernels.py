"""The dense kernels of the three mixing functions: their values and derivatives, for vectors of cells.

All three depend only on a tally of the causes' votes z = m c: the sum of |z| and the product of 1 - |z|,
over the positive votes and over the negative ones. A cell is a sign: 1, -1, or 0 where it is missing.

Activities are float32 (row, cause). Weights are float32 (tile, cause, lane), for tiles of WIDTH columns.
"""

from typing import Any

import numpy as np

from ppl_models.mcmm import MIXING_FUNCTIONS, SIGMOID_GAIN, SILENT_VOTE

from ..kernels.lanes import (
    WIDTH,
    add_to,
    aligned_zeros,
    exp,
    inlined,
    kernel,
    larger,
    load,
    load_one,
    log,
    smaller,
    spread,
    store,
    total,
    where,
)

SIGNED, SIGMOID, NOISY_OR = map(MIXING_FUNCTIONS.index, ("signed", "sigmoid", "noisy_or"))

#: The model's own floor under a probability, in float64. The product of two still fits in float32.
FLOOR = float(np.finfo(np.float64).eps)
# Below this, the sum of the votes is nearer to 1 - prod(1 - z) than float32 can compute it.
FAINT = 3e-4


@inlined
def sign_of(codes: Any) -> Any:
    return where(codes < 0, 0, 2 * codes - 1)


@inlined
def no_votes() -> Any:
    return spread(0), spread(0), spread(1), spread(1)


@inlined
def with_vote(tally: Any, vote: Any) -> Any:
    sum_on, sum_off, silent_on, silent_off = tally
    on, off = larger(vote, 0), smaller(vote, 0)
    return sum_on + on, sum_off - off, silent_on - silent_on * on, silent_off + silent_off * off


@inlined
def _support(tally: Any, sign: Any) -> Any:
    """1 + d O+ and 1 - d O-, arranged so that a tiny product is not lost beside 1."""
    return (1 + sign) - sign * tally[2], (1 - sign) + sign * tally[3]


@inlined
def chance(mixing: int, tally: Any, sign: Any) -> Any:
    """The probability of the value that the cell has; 1 where it is missing."""
    sum_on, sum_off, silent_on, _ = tally
    if mixing == SIGNED:
        from_on, from_off = _support(tally, sign)
        agreeing = sum_on * from_on + sum_off * from_off
        probability = (agreeing + SILENT_VOTE) / (2 * (sum_on + sum_off + SILENT_VOTE))
    elif mixing == SIGMOID:
        probability = 1 / (1 + exp(SIGMOID_GAIN * sign * (sum_off - sum_on)))
    else:
        probability = where(sign < 0, silent_on, where(sum_on < FAINT, sum_on, 1 - silent_on))
    return where(sign == 0, 1, larger(probability, FLOOR))


@inlined
def vote_slopes(mixing: int, tally: Any, sign: Any, probability: Any) -> Any:
    """The log probability's slope in a vote z is a + b / (1 - |z|): a and b for "on", then for "off"."""
    sum_on, sum_off, silent_on, silent_off = tally
    counts = where(probability > FLOOR, sign * sign, 0)
    if mixing == SIGNED:
        from_on, from_off = _support(tally, sign)
        twice = 2 * probability
        scale = counts / (twice * (sum_on + sum_off + SILENT_VOTE))
        return (
            scale * (from_on - twice),
            scale * sign * sum_on * silent_on,
            scale * (twice - from_off),
            scale * sign * sum_off * silent_off,
        )
    zero = spread(0)
    if mixing == SIGMOID:
        slope = SIGMOID_GAIN * counts * sign * (1 - probability)
        return slope, zero, slope, zero
    return zero, counts * sign * silent_on / probability, zero, zero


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
