"""Noisy-or at a cost that follows the ones. `silence` counts every cell as a zero, and these correct it.

With Q the product of 1 - m c over a cell's causes, a missing cell gives log Q back, and a one also adds
log(1 - Q). A table comes as the three arrays of a CSR array of codes.
"""

import math
from typing import Any

import numpy as np

from ...runtime.kernels import uncounted
from ..lanes import WIDTH, aligned_zeros, exp, kernel, load, log, smaller, store, uniform, where
from .metropolis import LEAP, LONGEST_STEP, N_MOVES, TARGET_ACCEPTANCE, propose, value_of
from .mixing import FLOOR
from .silence import silence

# A running product is turned into a logarithm before it can underflow.
SMALL = 1e-150


@kernel
def correct_scores(
    cells: Any, activities: np.ndarray, weights: np.ndarray, by_row: np.ndarray, row_slopes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Add to the scores of the rows whose starts are given. Return what those of the columns gain.

    Factors and slopes are (unit, cause).
    """
    (starts, columns, codes), size = cells, weights.shape[1]
    by_column, column_slopes, rests = np.zeros(len(weights)), np.zeros(weights.shape), np.empty(size)
    for row in range(len(starts) - 1):
        for entry in range(starts[row], starts[row + 1]):
            column, silent, score = np.uintp(columns[entry]), 1.0, 0.0
            for k in range(size):
                rests[k] = 1 - activities[row, k] * weights[column, k]
            for k in range(size):
                silent *= rests[k]
                if silent < SMALL:
                    score, silent = score - math.log(silent / SMALL), SMALL
            chance = max(1 - silent, FLOOR) if codes[entry] > 0 else 1.0
            score += math.log(chance / silent)
            by_row[row] += score
            by_column[column] += score
            for k in range(size):
                slope = 1 / (rests[k] * (chance if chance > FLOOR else 1.0))
                row_slopes[row, k] += slope * weights[column, k]
                column_slopes[column, k] += slope * activities[row, k]
    return by_column, column_slopes


@uncounted
def _of_entries(first: int, stop: int, value: float, others: Any, silent: Any) -> float:
    """The entries' correction, but for a constant. ``silent`` is Q without this cause, or 0 if missing."""
    height, chances, rests = 0.0, 1.0, 1.0
    for entry in range(np.uintp(first), np.uintp(stop)):
        rest = 1 - value * others[entry]
        chances *= max(1 - silent[entry] * rest, FLOOR)
        rests *= rest
        if min(chances, rests) < SMALL:
            height, chances, rests = height + math.log(chances / rests), 1.0, 1.0
    return height + math.log(chances / rests)


@kernel
def update_sparse_units(
    cells: Any,
    moments: np.ndarray,
    first_unit: int,
    logits: np.ndarray,
    steps: np.ndarray,
    own: np.ndarray,
    theirs: np.ndarray,
    prior: tuple[np.ndarray, np.ndarray, float],
    streams: np.ndarray,
    adaptation: float,
) -> None:
    """`update_units`, for the units whose starts are given. ``moments`` are those of ``theirs``."""
    (starts, partners, codes), (alphas, betas, low) = cells, prior
    values, gains = aligned_zeros(WIDTH), aligned_zeros(WIDTH)
    present, trial = np.zeros(WIDTH), np.zeros(WIDTH)
    for first in range(0, len(starts) - 1, WIDTH):
        unit, edges = first_unit + first, starts[first : first + WIDTH + 1] - starts[first]
        stream, n_lanes = streams[unit // WIDTH], len(edges) - 1
        silent, others = np.empty(edges[-1]), np.empty((len(own), edges[-1]))
        for lane in range(n_lanes):
            for entry in range(edges[lane], edges[lane + 1]):
                partner, product = partners[starts[first] + entry], 1.0 * (codes[starts[first] + entry] > 0)
                for cause in range(len(own)):
                    others[cause, entry] = theirs[partner, cause]
                    product *= 1 - own[cause, unit + lane] * others[cause, entry]
                silent[entry] = product
        for cause in range(len(logits)):
            at, theirs_now = cause * own.shape[1] + unit, others[cause]
            logit, step, alpha, beta = load(logits, at), load(steps, at), load(alphas, at), load(betas, at)
            for lane in range(n_lanes):
                value = np.float64(own[cause, unit + lane])
                for entry in range(np.uintp(edges[lane]), np.uintp(edges[lane + 1])):
                    silent[entry] /= 1 - value * theirs_now[entry]
                present[lane] = silence(moments, cause, value)[0]
                present[lane] += _of_entries(edges[lane], edges[lane + 1], value, theirs_now, silent)
            for move in range(N_MOVES):
                new, ratio = propose(move, logit, step, alpha, beta, stream)
                store(values, 0, value_of(new, low))
                for lane in range(n_lanes):
                    value = np.float64(values[lane])
                    trial[lane] = silence(moments, cause, value)[0]
                    trial[lane] += _of_entries(edges[lane], edges[lane + 1], value, theirs_now, silent)
                    gains[lane] = trial[lane] - present[lane]
                accepted = log(uniform(stream)) < ratio + load(gains, 0)
                logit = where(accepted, new, logit)
                store(gains, 0, where(accepted, 1, 0))
                for lane in range(WIDTH):
                    present[lane], gains[lane] = trial[lane] if gains[lane] else present[lane], 0
                if move != LEAP:
                    surprise = where(accepted, 1 - TARGET_ACCEPTANCE, -TARGET_ACCEPTANCE)
                    step = smaller(step * exp(adaptation * surprise), LONGEST_STEP)
            store(logits, at, logit)
            store(steps, at, step)
            store(own, at, value_of(logit, low))
            for lane in range(n_lanes):
                value = np.float64(own[cause, unit + lane])
                for entry in range(np.uintp(edges[lane]), np.uintp(edges[lane + 1])):
                    silent[entry] *= 1 - value * theirs_now[entry]
