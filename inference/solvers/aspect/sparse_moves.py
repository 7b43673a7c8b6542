"""Moves of a nearly empty table's rows, with the zeros summed out.

The counts that stand for a row's zeros outnumber its ones, and hold its shares still. Without them the shares
have a Dirichlet density times about exp(-y), where y = s.c is the number of ones that the row expects. Gamma
draws over the rates c + shift give that Dirichlet times (y + shift)^-A, with A the sum of its concentrations.
The two are much alike about y = A - shift, and under the second the shares can be integrated out. So the ones
change their aspects under it, new shares follow, and a Metropolis step accounts for the difference.
"""

from typing import Any, NamedTuple

import numpy as np

from ...runtime.kernels import uncounted
from ..cells import Entries, by_slot
from ..kernels.draws import choose, log_gamma_draw
from ..kernels.gammas import log1p
from ..kernels.lanes import (
    WIDTH,
    aligned_zeros,
    exp,
    kernel,
    larger,
    load,
    load_one,
    log,
    spread,
    store,
    uniform,
    where,
)
from .sparse_counts import FLOOR, sums_over_zeros

#: The logarithm of the least share, as `sparse_chain.LIMITS` has it.
LEAST_LOG = -41.0
#: A rate is at least this, so that rounding does not matter.
LEAST_RATE = 0.1
#: So many rows take turns. Each has its place in the work arrays, its next entry, the number left and a step.
TURNS = 4 * WIDTH
PLACE, ENTRY, LEFT, STEP = range(4)
LANES = np.arange(WIDTH, dtype=np.float32)


class Proposal(NamedTuple):
    """For the real components: their ``shapes`` and ``costs`` (component, padded row).

    ``shifts`` are (padded row,), and ``is_zero`` (heavy column, padded row) is a mask in int8.
    """

    shapes: np.ndarray
    costs: np.ndarray
    shifts: np.ndarray
    is_zero: np.ndarray


@kernel
def zeros_of_rows(
    entries: Entries, hazards: np.ndarray, heavy: np.ndarray, height: int
) -> tuple[np.ndarray, np.ndarray]:
    """The ``costs`` and ``is_zero`` of `Proposal`, from ``hazards`` (real component, attribute)."""
    (starts, slots, _, columns), places = entries, np.full(hazards.shape[1], len(heavy))
    for place in range(len(heavy)):
        places[heavy[place]] = place
    is_zero, places = np.ones((len(heavy) + 1, height), np.int8), places[columns]
    for row in range(len(starts) - 1):
        for entry in range(starts[row], starts[row + 1]):
            is_zero[np.uintp(places[slots[entry]]), row] = 0
    return sums_over_zeros(entries, hazards), is_zero


def shifts_for(costs: np.ndarray, gamma: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Those (row,) that suit a y as near to the row's count as it can be. The move cannot change them."""
    n_ones = counts.sum(0)
    room = np.maximum(gamma.sum(0) + np.maximum(n_ones - costs.max(0), 0), LEAST_RATE)
    return room - np.maximum(costs.min(0) - n_ones, 0)


@kernel
def reassign(
    entries: Entries,
    aspects: np.ndarray,
    profiles: np.ndarray,
    gamma: np.ndarray,
    counts: np.ndarray,
    rates: np.ndarray,
    stream: np.ndarray,
) -> None:
    """Change ``counts`` by one pass over the ones whose ``aspects`` (entry,) are real.

    ``profiles`` are (real component, attribute), and the others (real component, padded row). A row's pass
    runs either way with equal chances, which makes it reversible. Rows take turns, so that no step waits for
    the one before.
    """
    (starts, slots, _, columns), size = entries, len(counts)
    width, n_rows = -(-size // WIDTH) * WIDTH, len(starts) - 1
    table, room, levels = by_slot(profiles, columns, width), aligned_zeros(width), aligned_zeros(TURNS)
    own, prior, scales = (
        aligned_zeros(TURNS * width),
        aligned_zeros(TURNS * width),
        aligned_zeros(TURNS * width),
    )
    weights, turns = aligned_zeros(width), np.empty((4, TURNS), np.intp)
    for first in range(0, n_rows, TURNS):
        n_here, n_left = min(TURNS, n_rows - first), 0
        for at in range(0, TURNS, WIDTH):
            store(levels, at, uniform(stream))
        for k in range(size):
            for turn in range(n_here):
                cell, row = np.uintp(turn * width + k), np.uintp(first + turn)
                own[cell], prior[cell], scales[cell] = counts[k, row], gamma[k, row], 1 / rates[k, row]
        for turn in range(n_here):
            start, stop = np.intp(starts[first + turn]), np.intp(starts[first + turn + 1])
            is_forward = levels[turn] < 0.5
            turns[PLACE, n_left], turns[LEFT, n_left] = turn * width, stop - start
            turns[ENTRY, n_left] = start if is_forward else stop - 1
            turns[STEP, n_left] = 1 if is_forward else -1
            n_left += int(stop > start)
        while n_left:
            for at in range(0, n_left, WIDTH):
                store(levels, at, uniform(stream))
            n_going, n_left = n_left, 0
            for turn in range(np.uintp(n_going)):
                place, entry, left = turns[PLACE, turn], turns[ENTRY, turn], turns[LEFT, turn] - 1
                old = aspects[np.uintp(entry)]
                if 0 <= old < size:
                    for at in range(0, width, WIDTH):
                        others = load(own, place + at) - where(load(LANES, 0) + at == old, 1, 0)
                        store(own, place + at, others)
                        store(weights, at, (others + load(prior, place + at)) * load(scales, place + at))
                    start = slots[np.uintp(entry)] * width
                    new = choose(weights, table, start, width, load_one(levels, np.intp(turn)), room)
                    own[np.uintp(place + min(new, size - 1))] += 1
                slot, step = np.uintp(n_left), turns[STEP, turn]
                turns[PLACE, slot], turns[ENTRY, slot] = place, entry + step
                turns[LEFT, slot], turns[STEP, slot] = left, step
                n_left += int(left > 0)
        for k in range(size):
            for turn in range(n_here):
                counts[k, np.uintp(first + turn)] = own[np.uintp(turn * width + k)]


@uncounted
def _height(proposal: Proposal, row: int, heavy: np.ndarray, shares: np.ndarray, kept: Any) -> Any:
    """The zeros' log-likelihood, and y for a total share of 1. ``shares`` (component, lane) sum to 1."""
    (size, height), expected, logs = proposal.costs.shape, spread(0), spread(0)
    for k in range(size):
        expected += load(shares, k * WIDTH) * load(proposal.costs, k * height + row)
    for first in range(0, len(heavy), 4):
        product = spread(1)
        for place in range(first, min(first + 4, len(heavy))):
            chance = spread(0)
            for k in range(size):
                chance += load(shares, k * WIDTH) * load_one(heavy, place * size + k)
            chance *= kept * load(proposal.is_zero, place * height + row)
            product *= larger(1 - chance, FLOOR)
            logs += chance
        logs += log(product)
    return logs - kept * expected, expected


@kernel
def move_shares(
    proposal: Proposal, heavy: np.ndarray, outer: np.ndarray, shares: np.ndarray, stream: np.ndarray
) -> None:
    """Move ``shares`` (real component and then the absence phantom, padded row), which sum to 1.

    ``heavy`` holds those columns' profiles (column, real component). ``outer`` (2, padded row) holds the
    shapes of the real components' total and of the phantom, or is empty where there is none.
    """
    size, height = proposal.costs.shape
    own, trial = aligned_zeros(size * WIDTH), aligned_zeros(size * WIDTH)
    for row in range(0, height, WIDTH):
        kept, whole, peak, scale = spread(0), spread(0), spread(-3e38), spread(0)
        shift = load(proposal.shifts, row)
        for k in range(size):
            shape = load(proposal.shapes, k * height + row)
            store(trial, k * WIDTH, log_gamma_draw(shape, stream))
            kept += load(shares, k * height + row)
            whole, peak = whole + shape, larger(peak, load(trial, k * WIDTH))
        for k in range(size):
            rate = kept * load(proposal.costs, k * height + row) + shift
            store(trial, k * WIDTH, exp(larger(load(trial, k * WIDTH) - peak, LEAST_LOG)) / rate)
            scale += load(trial, k * WIDTH)
        for k in range(size):
            store(own, k * WIDTH, load(shares, k * height + row) / kept)
            store(trial, k * WIDTH, load(trial, k * WIDTH) / scale)
        present, before = _height(proposal, row, heavy, own, kept)
        reached, after = _height(proposal, row, heavy, trial, kept)
        gain = reached - present + whole * log1p(kept * (after - before) / (kept * before + shift))
        wins = log(uniform(stream)) < gain
        for k in range(size):
            store(own, k * WIDTH, where(wins, load(trial, k * WIDTH), load(own, k * WIDTH)))
        if len(outer):
            present, expected = where(wins, reached, present), where(wins, after, before)
            on, off = load(outer, row), load(outer, height + row)
            # The smaller root of a quadratic is the mode of the total's log-odds.
            middle = on + off + expected
            root = exp(0.5 * log((on - expected) * (on - expected) + off * (2 * middle - off)))
            shift = larger(on + off - 2 * on * expected / (middle + root), LEAST_RATE)
            odds = log_gamma_draw(on, stream) - log_gamma_draw(off, stream) - log1p(expected / shift)
            ratio = exp(larger(odds, LEAST_LOG))
            new = ratio / (1 + ratio)
            gain = _height(proposal, row, heavy, own, new)[0] - present
            gain += (on + off) * log1p(expected * (new - kept) / (expected * kept + shift))
            wins = log(uniform(stream)) < gain
            kept = where(wins, new, kept)
            store(
                shares, size * height + row, where(wins, 1 / (1 + ratio), load(shares, size * height + row))
            )
        for k in range(size):
            store(shares, k * height + row, load(own, k * WIDTH) * kept)
