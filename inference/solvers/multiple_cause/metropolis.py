"""Metropolis updates of one factor given the other. Each lane holds a unit: a row, or else a column.

The work follows the other factor's values that are not 0. The tally of the other causes' votes is rebuilt for
each cause, and never found by subtracting or dividing, so nothing drifts and no vote is too strong to take
back. ``codes`` are (cell, padded unit), of the units from ``first`` on.
"""

from typing import Any, NamedTuple

import numpy as np

from ...runtime.kernels import uncounted
from ..kernels.lanes import (
    WIDTH,
    aligned_zeros,
    inlined,
    kernel,
    larger,
    load,
    load_one,
    log,
    split,
    spread,
    store,
    total,
    uniform,
    where,
)
from .kernels import FLOOR, NOISY_OR, chance, no_votes, sign_of, with_vote
from .proposals import (
    N_STEPS,
    Laws,
    adapted,
    by_kind,
    claim,
    law_of,
    log_prior,
    rivals,
    stepped,
    turned,
    value_of,
)

#: The room for a tally with its cell's sign, and for a line's height and slope.
TALLY, LINE = 5 * WIDTH, 2 * WIDTH


class Values(NamedTuple):
    """Of one factor: arrays (cause, padded unit), and a random stream for every WIDTH units."""

    logits: np.ndarray
    steps: np.ndarray
    own: np.ndarray
    streams: np.ndarray


class Votes(NamedTuple):
    """The other factor's values that are not 0, as two CSR arrays: by cause, and by cell."""

    cause_starts: np.ndarray
    cells: np.ndarray
    by_cause: np.ndarray
    cell_starts: np.ndarray
    causes: np.ndarray
    by_cell: np.ndarray


@kernel
def votes_of(theirs: np.ndarray, n_cells: int) -> Votes:
    """From values (cause, padded cell)."""
    size = len(theirs) * n_cells + 1
    cause_starts, cells, by_cause = (
        np.zeros(len(theirs) + 1, np.int64),
        np.empty(size, np.uint32),
        np.zeros(size, np.float32),
    )
    cell_starts, causes, by_cell = (
        np.zeros(n_cells + 1, np.int64),
        np.empty(size, np.uint32),
        np.empty(size, np.float32),
    )
    count = 0
    for cause in range(len(theirs)):
        for cell in range(n_cells):
            cells[count], by_cause[count] = cell, theirs[cause, cell]
            count += theirs[cause, cell] != 0
        cause_starts[cause + 1] = count
    count = 0
    for cell in range(n_cells):
        for cause in range(len(theirs)):
            causes[count], by_cell[count] = cause, theirs[cause, cell]
            count += theirs[cause, cell] != 0
        cell_starts[cell + 1] = count
    return Votes(cause_starts, cells, by_cause, cell_starts, causes, by_cell)


@inlined
def _room(votes: Votes, n_causes: int) -> tuple[np.ndarray, np.ndarray]:
    """For the units' values, and for one cause's tallies."""
    return aligned_zeros(n_causes * WIDTH), aligned_zeros((len(votes.cell_starts) + 1) * TALLY)


@uncounted
def _take(own: np.ndarray, unit: int, mine: np.ndarray) -> None:
    for cause in range(len(own)):
        store(mine, cause * WIDTH, load(own, cause * own.shape[1] + unit))


@uncounted
def _tally_others(
    mixing: int, codes: np.ndarray, lane: int, votes: Votes, cause: int, mine: np.ndarray, tallies: np.ndarray
) -> None:
    """In the cells where this cause speaks. A missing one follows, since they are scored in pairs.

    Under noisy-or a cell's probability is linear in the cause's value, so just that line is kept.
    """
    held, at = load(mine, cause * WIDTH), 0
    store(mine, cause * WIDTH, spread(0))
    for entry in range(np.uintp(votes.cause_starts[cause]), np.uintp(votes.cause_starts[cause + 1])):
        cell, tally = votes.cells[entry], no_votes()
        for other in range(
            np.uintp(votes.cell_starts[cell]), np.uintp(votes.cell_starts[cell + np.uint32(1)])
        ):
            tally = with_vote(tally, load(mine, votes.causes[other] * WIDTH) * load_one(votes.by_cell, other))
        sign = sign_of(load(codes, cell * codes.shape[1] + lane))
        if mixing == NOISY_OR:
            store(tallies, at, chance(NOISY_OR, tally, sign))
            store(tallies, at + WIDTH, sign * tally[2] * load_one(votes.by_cause, entry))
            at += LINE
        else:
            for part in range(4):
                store(tallies, at + part * WIDTH, tally[part])
            store(tallies, at + 4 * WIDTH, sign)
            at += TALLY
    store(tallies, at, spread(1))
    store(tallies, at + WIDTH, spread(0))
    store(tallies, at + 4 * WIDTH, spread(0))
    store(mine, cause * WIDTH, held)


@uncounted
def _chance(mixing: int, tallies: np.ndarray, at: int, vote: Any) -> Any:
    tally = (
        load(tallies, at),
        load(tallies, at + WIDTH),
        load(tallies, at + 2 * WIDTH),
        load(tallies, at + 3 * WIDTH),
    )
    return chance(mixing, with_vote(tally, vote), load(tallies, at + 4 * WIDTH))


@uncounted
def _likelihood(mixing: int, votes: Votes, cause: int, tallies: np.ndarray, value: Any) -> Any:
    """Of the tallied cells with this cause added, as a mantissa and an exponent of two."""
    mantissa, exponent, at = spread(1), spread(0), 0
    if mixing == NOISY_OR:
        for at in range(0, LINE * (votes.cause_starts[cause + 1] - votes.cause_starts[cause]), 2 * LINE):
            pair = larger(load(tallies, at) + value * load(tallies, at + WIDTH), FLOOR)
            pair *= larger(load(tallies, at + LINE) + value * load(tallies, at + LINE + WIDTH), FLOOR)
            mantissa, power = split(mantissa * pair)
            exponent += power
        return mantissa, exponent
    for entry in range(votes.cause_starts[cause], votes.cause_starts[cause + 1], 2):
        pair = _chance(mixing, tallies, at, value * load_one(votes.by_cause, entry))
        pair *= _chance(mixing, tallies, at + TALLY, value * load_one(votes.by_cause, entry + 1))
        mantissa, power = split(mantissa * pair)
        exponent, at = exponent + power, at + 2 * TALLY
    return mantissa, exponent


@inlined
def _gain(new: Any, old: Any) -> Any:
    return log(new[0] / old[0]) + (new[1] - old[1]) * np.log(2)


@kernel
def update_units(
    mixing: int,
    codes: np.ndarray,
    first: int,
    lanes: tuple[int, int],
    values: Values,
    votes: Votes,
    laws: Laws,
    causes: np.ndarray,
    adaptation: float,
    climbs: bool,
) -> None:
    """Update these causes' values in a range of the codes' ``lanes``. If it ``climbs``, only uphill."""
    (logits, steps, own, streams), (mine, tallies) = values, _room(votes, len(values.own))
    for lane in range(lanes[0], lanes[1], WIDTH):
        unit = first + lane
        stream = streams[unit // WIDTH]
        _take(own, unit, mine)
        for cause in causes:
            at, law = cause * own.shape[1] + unit, law_of(laws, cause, unit)
            logit, step = load(logits, at), load(steps, at)
            _tally_others(mixing, codes, lane, votes, cause, mine, tallies)
            present = _likelihood(mixing, votes, cause, tallies, load(own, at))
            offers, held = (
                rivals(logit, law, laws, cause, stream),
                claim(logit, law, laws, cause, stream, climbs),
            )
            for move in range(1 + laws.has_ones + N_STEPS):
                if move > laws.has_ones:
                    if total(by_kind(logit, 0, 0, spread(1))) == 0:
                        # No unit's numbers may depend on those beside it.
                        uniform(stream)
                        uniform(stream)
                        continue
                    new, bar = stepped(logit, step, law, laws, cause, stream, climbs)
                else:
                    new = offers[move]
                    bar = held - claim(new, law, laws, cause, stream, climbs)
                found = _likelihood(mixing, votes, cause, tallies, value_of(new, laws.low))
                accepted = bar < _gain(found, present)
                logit, held = where(accepted, new, logit), where(accepted, held - bar, held)
                present = where(accepted, found[0], present[0]), where(accepted, found[1], present[1])
                if move > laws.has_ones:
                    step = adapted(step, logit, accepted, adaptation)
            store(logits, at, logit)
            store(steps, at, step)
            store(own, at, value_of(logit, laws.low))
            store(mine, cause * WIDTH, load(own, at))


@kernel
def turn_together(
    mixing: int,
    codes: np.ndarray,
    first: int,
    lanes: tuple[int, int],
    values: Values,
    votes: Votes,
    laws: Laws,
    sets: np.ndarray,
    climbs: bool,
) -> None:
    """Turn a unit's values of a whole set of causes to their opposites. ``sets`` (set, cause) is a mask.

    Where some causes can stand in for others, changing one alone would pass through a poor state.
    """
    (logits, _, own, streams), (mine, tallies) = values, _room(votes, len(values.own))
    trials, members = aligned_zeros(len(own) * WIDTH), [np.flatnonzero(each) for each in sets]
    for lane in range(lanes[0], lanes[1], WIDTH):
        unit = first + lane
        stream = streams[unit // WIDTH]
        _take(own, unit, mine)
        for together in members:
            gain, side = spread(0), uniform(stream)
            for cause in together:
                old, law = load(logits, cause * own.shape[1] + unit), law_of(laws, cause, unit)
                new, of_prior, hastings = turned(old, law, laws, cause, side, stream)
                _tally_others(mixing, codes, lane, votes, cause, mine, tallies)
                before = _likelihood(mixing, votes, cause, tallies, load(mine, cause * WIDTH))
                store(mine, cause * WIDTH, value_of(new, laws.low))
                gain += _gain(_likelihood(mixing, votes, cause, tallies, load(mine, cause * WIDTH)), before)
                gain += of_prior + hastings * (not climbs)
                store(trials, cause * WIDTH, new)
            accepted = log(uniform(stream)) * (not climbs) < gain
            for cause in together:
                at = cause * own.shape[1] + unit
                store(logits, at, where(accepted, load(trials, cause * WIDTH), load(logits, at)))
                store(own, at, value_of(load(logits, at), laws.low))
                store(mine, cause * WIDTH, load(own, at))


@kernel
def neighbour_sets(theirs: np.ndarray, n_cells: int, causes: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Masks (set, cause) of a cause and one or two that speak of the same cells. ``noise`` is (set, 4)."""
    sets, odds = np.zeros((len(noise), len(theirs)), np.bool_), np.empty(len(causes))
    for index in range(len(noise)):
        leader = causes[int(noise[index, 0] * len(causes))]
        sets[index, leader] = True
        for place, other in enumerate(causes):
            overlap, length = 0.0, 1e-30
            for cell in range(n_cells):
                overlap += theirs[leader, cell] * theirs[other, cell]
                length += theirs[other, cell] ** 2
            odds[place] = (overlap**2 / length + 1e-9) * (other != leader)
        for slot in range(1, 2 + (noise[index, 3] < 1 / 3 and len(causes) > 2)):
            left, place = noise[index, slot] * odds.sum(), 0
            while place < len(odds) - 1 and left >= odds[place]:
                left, place = left - odds[place], place + 1
            sets[index, causes[place]], odds[place] = True, 0
    return sets


@kernel
def unit_gains(
    mixing: int,
    codes: np.ndarray,
    first: int,
    lanes: tuple[int, int],
    own: np.ndarray,
    votes: Votes,
    causes: np.ndarray,
    nodes: np.ndarray,
    gains: np.ndarray,
) -> None:
    """Fill in (cause, node, padded unit) what each unit's log-likelihood gains if that value is the node."""
    mine, tallies = _room(votes, len(own))
    for lane in range(lanes[0], lanes[1], WIDTH):
        _take(own, first + lane, mine)
        for place, cause in enumerate(causes):
            _tally_others(mixing, codes, lane, votes, cause, mine, tallies)
            present = _likelihood(mixing, votes, cause, tallies, load(mine, cause * WIDTH))
            for node in range(len(nodes)):
                found = _likelihood(mixing, votes, cause, tallies, spread(nodes[node]))
                store(gains, (place * len(nodes) + node) * own.shape[1] + first + lane, _gain(found, present))


@kernel
def log_priors(logits: np.ndarray, laws: Laws) -> np.ndarray:
    """`log_prior` of each value (cause, padded unit)."""
    found = np.empty_like(logits)
    for cause in range(len(logits)):
        for unit in range(0, logits.shape[1], WIDTH):
            at = cause * logits.shape[1] + unit
            store(found, at, log_prior(load(logits, at), law_of(laws, cause, unit), laws, cause))
    return found
