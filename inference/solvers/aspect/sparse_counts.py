"""The passes of the sparse chain over a block's ones and missing cells."""

import numpy as np

from ..entries import Entries, by_slot
from ..lane_draws import choose
from ..lanes import WIDTH, add_to, aligned_zeros, kernel, load, load_one, spread, store, uniform

# Beyond this many counts a component, a Poisson draw for each is quicker than a choice for each count.
MOST_CHOICES = 4


@kernel
def assign(
    entries: Entries,
    memberships: np.ndarray,
    shares: np.ndarray,
    profiles: np.ndarray,
    heavy: np.ndarray,
    stream: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Draw the aspect of every one, and of every zero in the ``heavy`` columns.

    Returns the counts by row (component, row) and by column (ones or zeros, component, attribute). The zeros
    of any other column count as the sum of their rows' ``shares``.
    """
    (starts, slots, codes, columns), (size, n_rows) = entries, shares.shape
    width = -(-size // WIDTH) * WIDTH
    table, off_table = (
        by_slot(profiles, columns, width),
        by_slot(1 - profiles[:, heavy], np.arange(len(heavy)), width),
    )
    places = np.full(profiles.shape[1], len(heavy), np.uint32)
    places[heavy] = np.arange(len(heavy))
    places, last_seen = places[columns], np.full(len(heavy) + 1, -1)
    ones, stored, zeros = aligned_zeros(len(table)), aligned_zeros(len(table)), aligned_zeros(len(off_table))
    weights, own, room, counts = (
        aligned_zeros(width),
        aligned_zeros(width),
        aligned_zeros(width),
        aligned_zeros(width),
    )
    levels, used = aligned_zeros(len(columns) + len(heavy) + WIDTH), np.zeros(size)
    by_row = np.empty((size, n_rows), np.float32)
    for row in range(n_rows):
        for k in range(size):
            weights[k], own[k], counts[k] = memberships[k, row], shares[k, row], 0
            used[k] += shares[k, row]
        mine, marks = slots[starts[row] : starts[row + 1]], codes[starts[row] : starts[row + 1]]
        for at in range(0, len(mine) + len(heavy), WIDTH):
            store(levels, at, uniform(stream))
        for entry in range(len(mine)):
            start, is_one = mine[entry] * width, np.float32(marks[entry] > 0)
            k = min(choose(weights, table, start, width, load_one(levels, entry), room), size - 1)
            counts[np.uintp(k)] += is_one
            ones[np.uintp(start + k)] += is_one
            last_seen[places[mine[entry]]] = row
            for at in range(0, width, WIDTH):
                add_to(stored, start + at, load(own, at))
        for place in range(len(heavy)):
            level, is_zero = load_one(levels, len(mine) + place), np.float32(last_seen[place] != row)
            k = min(choose(weights, off_table, place * width, width, level, room), size - 1)
            counts[np.uintp(k)] += is_zero
            zeros[np.uintp(place * width + k)] += is_zero
        for k in range(size):
            by_row[k, row] = counts[k]
    by_column = np.zeros((2, size, profiles.shape[1]))
    for k in range(size):
        by_column[1, k] = used[k]
        for slot in range(len(columns)):
            by_column[0, k, columns[slot]] = ones[slot * width + k]
            by_column[1, k, columns[slot]] = max(used[k] - stored[slot * width + k], 0)
        for place in range(len(heavy)):
            by_column[1, k, heavy[place]] = zeros[place * width + k]
    return by_row, by_column


@kernel
def add_stand_ins(
    entries: Entries,
    shares: np.ndarray,
    hazards: np.ndarray,
    totals: np.ndarray,
    counts: np.ndarray,
    stream: np.ndarray,
    seed: int,
) -> np.ndarray:
    """The counts (component, row) plus Poisson ones at the rates s (max c - c).

    c is the sum over a row's zeros of ``hazards`` (component, attribute), whose ``totals`` include the rest.
    """
    np.random.seed(seed)  # noqa: NPY002
    (starts, slots, _, columns), size = entries, len(hazards)
    width = -(-size // WIDTH) * WIDTH
    table, own, gaps = by_slot(hazards, columns, width), aligned_zeros(width), aligned_zeros(width)
    levels, room, result = aligned_zeros(WIDTH), aligned_zeros(width), counts.copy()
    for row in range(len(starts) - 1):
        for at in range(0, width, WIDTH):
            stored = spread(0)
            for slot in slots[starts[row] : starts[row + 1]]:
                stored += load(table, slot * width + at)
            store(gaps, at, stored)
        largest, rate = 0.0, 0.0
        for k in range(size):
            gaps[k] = max(totals[k] - gaps[k], 0)
            largest = max(largest, gaps[k])
        for k in range(size):
            own[k], gaps[k] = shares[k, row], largest - gaps[k]
            rate += own[k] * gaps[k]
        if rate > MOST_CHOICES * size:
            for k in range(size):
                result[k, row] += np.random.poisson(own[k] * gaps[k])  # noqa: NPY002
            continue
        for done in range(np.random.poisson(rate)):  # noqa: NPY002
            if done % WIDTH == 0:
                store(levels, 0, uniform(stream))
            k = min(choose(own, gaps, 0, width, load_one(levels, done % WIDTH), room), size - 1)
            result[np.uintp(k), row] += 1
    return result
