"""The passes of the sparse chain over a block's ones and missing cells."""

import numpy as np

from ..entries import Entries, by_slot
from ..lane_draws import choose
from ..lanes import WIDTH, add_to, aligned_zeros, kernel, load, load_one, spread, store, uniform


@kernel
def assign_ones(
    entries: Entries, memberships: np.ndarray, shares: np.ndarray, profiles: np.ndarray, stream: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Draw the aspect of every one.

    Returns the counts by row (component, row) and by column (ones or zeros, component, attribute). A column's
    zeros count as the sum of their rows' ``shares``.
    """
    (starts, slots, codes, columns), (size, n_rows) = entries, shares.shape
    width = -(-size // WIDTH) * WIDTH
    table = by_slot(profiles, columns, width)
    ones, stored = aligned_zeros(len(table)), aligned_zeros(len(table))
    weights, own, room = aligned_zeros(width), aligned_zeros(width), aligned_zeros(width)
    levels, used, by_row = aligned_zeros(WIDTH), np.zeros(size), np.zeros((size, n_rows), np.float32)
    for row in range(n_rows):
        for k in range(size):
            weights[k], own[k] = memberships[k, row], shares[k, row]
            used[k] += shares[k, row]
        for entry in range(starts[row], starts[row + 1]):
            lane, start, is_one = np.intp(entry) % WIDTH, slots[entry] * width, np.float32(codes[entry] > 0)
            if lane == 0:
                store(levels, 0, uniform(stream))
            k = min(choose(weights, table, start, width, load_one(levels, lane), room), size - 1)
            by_row[np.uintp(k), row] += is_one
            ones[np.uintp(start + k)] += is_one
            for at in range(0, width, WIDTH):
                add_to(stored, start + at, load(own, at))
    by_column = np.zeros((2, size, profiles.shape[1]))
    for k in range(size):
        by_column[1, k] = used[k]
        for slot in range(len(columns)):
            by_column[0, k, columns[slot]] = ones[slot * width + k]
            by_column[1, k, columns[slot]] = max(used[k] - stored[slot * width + k], 0)
    return by_row, by_column


@kernel
def sums_over_zeros(entries: Entries, values: np.ndarray) -> np.ndarray:
    """For each row, the sums (component, row) over its zeros of values (component, attribute)."""
    (starts, slots, _, columns), size = entries, len(values)
    width, totals = -(-size // WIDTH) * WIDTH, np.zeros(size)
    for k in range(size):
        for value in values[k]:
            totals[k] += value
    table, own = by_slot(values, columns, width), aligned_zeros(width)
    result = np.empty((size, len(starts) - 1), np.float32)
    for row in range(len(starts) - 1):
        for at in range(0, width, WIDTH):
            stored = spread(0)
            for entry in range(starts[row], starts[row + 1]):
                stored += load(table, slots[entry] * width + at)
            store(own, at, stored)
        for k in range(size):
            result[k, row] = max(totals[k] - own[k], 0)
    return result
