"""Noisy-or at a cost that follows the ones. `silence` counts every cell as a zero, and these correct it.

With Q the product of 1 - m c over a cell's causes, a missing cell gives log Q back, and a one also adds
log(1 - Q). A table comes as the three arrays of a CSR array of codes.

Under noisy-or that is what one cause adds to the log-likelihood of a row or column of zeros. The y go into
bins that halve their distance from 1. Around a bin's centre the logarithm is a series whose terms fall by a
third at least, whatever x is, and which needs only the bin's moments.
"""

import math
from typing import Any

import numpy as np

from ...runtime.kernels import uncounted
from ..kernels.lanes import WIDTH, aligned_zeros, inlined, kernel, load, store, where
from .kernels import FLOOR
from .metropolis import Values
from .proposals import N_STEPS, Laws, adapted, claim, law_of, rivals, stepped, value_of

# A running product is turned into a logarithm before it can underflow.
SMALL = 1e-150
N_TERMS, N_BINS = 21, 26
THIRD = 1 / 3
# A series ends at a term this small, or at 3^-N_TERMS.
NEGLIGIBLE = 1e-11
_REACH = 2 * THIRD * 0.5 ** np.arange(N_BINS - 1)
# The first bin goes from 0 to a third. After the last come the moments of all the y, which serve a small x.
CENTRES = np.r_[0, 1 - 0.75 * _REACH[:-1], 1 - _REACH[-1] / 2, 0]
RADII = np.r_[THIRD, 0.25 * _REACH[:-1], _REACH[-1] / 2, 1]
INVERSES = 1 / np.arange(1.0, 1 + N_TERMS)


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


@inlined
def _gathered(cells: Any, first: int, unit: int, own: np.ndarray, theirs: np.ndarray) -> Any:
    """Of WIDTH units' entries: their edges, the other factor's values (cause, entry), and Q."""
    starts, partners, codes = cells
    edges = starts[first : first + WIDTH + 1] - starts[first]
    silent, others = np.empty(edges[-1]), np.empty((len(own), edges[-1]))
    for lane in range(len(edges) - 1):
        for entry in range(edges[lane], edges[lane + 1]):
            partner, product = partners[starts[first] + entry], 1.0 * (codes[starts[first] + entry] > 0)
            for cause in range(len(own)):
                others[cause, entry] = theirs[partner, cause]
                product *= 1 - np.float64(own[cause, unit + lane]) * others[cause, entry]
            silent[entry] = product
    return edges, others, silent


@uncounted
def _take_out(edges: Any, values: Any, others: Any, silent: Any, puts_back: bool) -> None:
    for lane in range(len(edges) - 1):
        for entry in range(np.uintp(edges[lane]), np.uintp(edges[lane + 1]) if values[lane] else np.uintp(0)):
            rest = 1 - np.float64(values[lane]) * others[entry]
            silent[entry] = silent[entry] * rest if puts_back else silent[entry] / rest


@uncounted
def _height(moments: Any, cause: int, edges: Any, lane: int, value: float, others: Any, silent: Any) -> float:
    return silence(moments, cause, value)[0] + _of_entries(
        edges[lane], edges[lane + 1], value, others, silent
    )


@kernel
def update_sparse_units(
    cells: Any,
    moments: np.ndarray,
    first_unit: int,
    theirs: np.ndarray,
    values: Values,
    laws: Laws,
    causes: np.ndarray,
    adaptation: float,
    climbs: bool,
) -> None:
    """`update_units`, for the units whose starts are given. ``moments`` are those of ``theirs``."""
    (logits, steps, own, streams), offered, gains = values, aligned_zeros(WIDTH), aligned_zeros(WIDTH)
    present, trial, in_full = np.zeros(WIDTH), np.zeros(WIDTH), np.zeros(len(own))
    for cause in range(len(logits) * laws.has_ones):
        in_full[cause] = silence(moments, cause, 1.0)[0]
    for first in range(0, len(cells[0]) - 1, WIDTH):
        unit = first_unit + first
        (edges, others, silent), stream = _gathered(cells, first, unit, own, theirs), streams[unit // WIDTH]
        for cause in causes:
            at, law, mine = cause * own.shape[1] + unit, law_of(laws, cause, unit), own[cause, unit:]
            logit, step, of_cause = load(logits, at), load(steps, at), others[cause]
            _take_out(edges, mine, of_cause, silent, False)
            for lane in range(len(edges) - 1):
                present[lane] = _height(moments, cause, edges, lane, np.float64(mine[lane]), of_cause, silent)
            offers, held = (
                rivals(logit, law, laws, cause, stream),
                claim(logit, law, laws, cause, stream, climbs),
            )
            for move in range(1 + laws.has_ones + N_STEPS):
                if move > laws.has_ones:
                    new, bar = stepped(logit, step, law, laws, cause, stream, climbs)
                else:
                    new = offers[move]
                    bar = held - claim(new, law, laws, cause, stream, climbs)
                store(offered, 0, value_of(new, laws.low))
                for lane in range(len(edges) - 1):
                    trial[lane], value = present[lane], np.float64(offered[lane])
                    if value == 1 and mine[lane] != 1:
                        trial[lane] = in_full[cause] + _of_entries(
                            edges[lane], edges[lane + 1], value, of_cause, silent
                        )
                    elif value != mine[lane]:
                        trial[lane] = _height(moments, cause, edges, lane, value, of_cause, silent)
                    gains[lane] = trial[lane] - present[lane]
                accepted = bar < load(gains, 0)
                logit, held = where(accepted, new, logit), where(accepted, held - bar, held)
                store(own, at, value_of(logit, laws.low))
                store(gains, 0, where(accepted, 1, 0))
                for lane in range(WIDTH):
                    present[lane], gains[lane] = trial[lane] if gains[lane] else present[lane], 0
                if move > laws.has_ones:
                    step = adapted(step, logit, accepted, adaptation)
            store(logits, at, logit)
            store(steps, at, step)
            _take_out(edges, mine, of_cause, silent, True)


@kernel
def sparse_gains(
    cells: Any,
    moments: np.ndarray,
    first_unit: int,
    theirs: np.ndarray,
    own: np.ndarray,
    causes: np.ndarray,
    nodes: np.ndarray,
    gains: np.ndarray,
) -> None:
    """`unit_gains`, in the same way."""
    of_zeros = np.empty((len(causes), len(nodes)))
    for place, cause in enumerate(causes):
        for node in range(len(nodes)):
            of_zeros[place, node] = silence(moments, cause, np.float64(nodes[node]))[0]
    for first in range(0, len(cells[0]) - 1, WIDTH):
        unit = first_unit + first
        edges, others, silent = _gathered(cells, first, unit, own, theirs)
        for place, cause in enumerate(causes):
            mine, of_cause = own[cause, unit:], others[cause]
            _take_out(edges, mine, of_cause, silent, False)
            for lane in range(len(edges) - 1):
                present = _height(moments, cause, edges, lane, np.float64(mine[lane]), of_cause, silent)
                for node in range(len(nodes)):
                    found = _of_entries(
                        edges[lane], edges[lane + 1], np.float64(nodes[node]), of_cause, silent
                    )
                    gains[place, node, unit + lane] = found + of_zeros[place, node] - present
            _take_out(edges, mine, of_cause, silent, True)


@uncounted
def _add_powers(moments: Any, cause: int, place: int, value: float) -> None:
    base, power = (value - CENTRES[place]) / RADII[place], 1.0
    for term in range(1 + N_TERMS):
        moments[cause, place, term] += power
        power *= base
        if abs(power) < NEGLIGIBLE * abs(base) or power == 0:
            break


@kernel
def moments_of(values: np.ndarray) -> np.ndarray:
    """Of shape (cause, bin, term), from values (cause, unit) in [0, 1]. Their products must stay below 1."""
    moments = np.zeros((len(values), N_BINS + 1, 1 + N_TERMS))
    for cause in range(len(values)):
        for value in values[cause]:
            place = 0
            if value > THIRD:
                place = min(1 + int(-math.log2(max(1.5 * (1 - value), 1e-9))), N_BINS - 1)
                _add_powers(moments, cause, N_BINS, value)
            _add_powers(moments, cause, place, value)
        for term in range(1 + N_TERMS):
            moments[cause, N_BINS, term] += moments[cause, 0, term] * THIRD**term
    return moments


@uncounted
def _series(moments: Any, cause: int, place: int, ratio: float) -> tuple[float, float]:
    """The sum of ratio^j / j times the bin's moments, and its slope in the ratio."""
    height, slope, power = 0.0, 0.0, 1.0
    for term in range(N_TERMS):
        part = power * moments[cause, place, 1 + term]
        height, slope, power = height + part * INVERSES[term], slope + part, power * ratio
        if power < NEGLIGIBLE:
            break
    return height * ratio, slope


@uncounted
def silence(moments: Any, cause: int, x: float) -> tuple[float, float]:
    """The sum over one cause's values, and its slope in x."""
    if x <= THIRD:
        height, slope = _series(moments, cause, N_BINS, x)
        return -height, -slope
    height, slope = 0.0, 0.0
    for place in range(N_BINS):
        count = moments[cause, place, 0]
        if count > 0:
            inverse = 1 / (1 - x * CENTRES[place])
            part, rate = _series(moments, cause, place, x * RADII[place] * inverse)
            height -= count * math.log(inverse) + part
            slope -= inverse * (count * CENTRES[place] + rate * RADII[place] * inverse)
    return height, slope


@kernel
def silences(values: np.ndarray, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For values (cause, unit): the sums over the causes (unit,), and the slopes (cause, unit)."""
    totals, slopes = np.zeros(values.shape[1]), np.empty(values.shape)
    for cause in range(len(values)):
        for unit in range(values.shape[1]):
            height, slopes[cause, unit] = silence(moments, cause, values[cause, unit])
            totals[unit] += height
    return totals, slopes
