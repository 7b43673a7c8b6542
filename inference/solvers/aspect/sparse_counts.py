"""The passes of the sparse chain over a block's ones, missing cells and heavy columns."""

from typing import Any

import numpy as np

from ...runtime.kernels import uncounted
from ..cells import Entries, by_slot
from ..kernels.draws import choose
from ..kernels.lanes import (
    SUMS,
    WIDTH,
    add_to,
    aligned_zeros,
    inlined,
    kernel,
    larger,
    load,
    load_one,
    log,
    registers,
    spread,
    store,
    total,
    uniform,
    where,
)

CHUNK = SUMS * WIDTH
# The smallest probability of a zero. Four of them multiply without underflow.
FLOOR = 1e-7


@kernel
def assign_ones(
    entries: Entries, memberships: np.ndarray, shares: np.ndarray, profiles: np.ndarray, stream: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draw the aspect of every one.

    Returns the aspects (entry,), which are -1 for a missing cell, and their counts by row (component, row)
    and by column (ones or zeros, component, attribute). A column's zeros count as the sum of their rows'
    ``shares``.
    """
    (starts, slots, codes, columns), (size, n_rows) = entries, shares.shape
    width = -(-size // WIDTH) * WIDTH
    table = by_slot(profiles, columns, width)
    ones, stored = aligned_zeros(len(table)), aligned_zeros(len(table))
    weights, own, room = aligned_zeros(width), aligned_zeros(width), aligned_zeros(width)
    levels, used, by_row = aligned_zeros(WIDTH), np.zeros(size), np.zeros((size, n_rows), np.float32)
    aspects = np.empty(len(codes), np.int16)
    for row in range(n_rows):
        for k in range(size):
            weights[k], own[k] = memberships[k, row], shares[k, row]
            used[k] += shares[k, row]
        for entry in range(starts[row], starts[row + 1]):
            lane, start, is_one = np.intp(entry) % WIDTH, slots[entry] * width, np.float32(codes[entry] > 0)
            if lane == 0:
                store(levels, 0, uniform(stream))
            k = min(choose(weights, table, start, width, load_one(levels, lane), room), size - 1)
            aspects[entry] = k if is_one else -1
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
    return aspects, by_row, by_column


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


@inlined
def _places(entries: Entries, heavy: Any, n_columns: int) -> Any:
    """For each slot, where its column begins in a mask (heavy column, CHUNK). The others share a spare."""
    places = np.full(n_columns, len(heavy) * CHUNK, np.uint32)
    for place in range(len(heavy)):
        places[heavy[place]] = place * CHUNK
    return places[entries.columns]


@uncounted
def _read(entries: Entries, places: Any, values: Any, first: int, tile: Any, is_zero: Any) -> int:
    """Fill in the values (component, CHUNK) and the mask of the rows from ``first`` on. Count the rows."""
    count = min(CHUNK, values.shape[1] - first)
    for row in range(CHUNK):
        is_zero[row] = row < count
    for at in range(CHUNK, len(is_zero), WIDTH):
        store(is_zero, at, load(is_zero, at & (CHUNK - 1)))
    for row in range(count):
        for entry in range(entries.starts[first + row], entries.starts[first + row + 1]):
            is_zero[np.uintp(places[entries.slots[entry]] + row)] = 0
    for k in range(len(values)):
        for row in range(count):
            tile[np.uintp(k * CHUNK + row)] = values[k, np.uintp(first + row)]
    return count


@kernel
def add_slopes(
    entries: Entries,
    heavy: np.ndarray,
    shares: np.ndarray,
    profiles: np.ndarray,
    by_row: np.ndarray,
    by_column: np.ndarray,
) -> float:
    """Return the zeros' log-likelihood. Add their slopes to ``by_row``, and set those in ``by_column``.

    The rows' slopes are taken from each column's largest value, and not from 1.
    """
    (size, n_rows), places = shares.shape, _places(entries, heavy, profiles.shape[1])
    own, gaps = np.empty((len(heavy), size), np.float32), np.empty((size, len(heavy)), np.float32)
    for place in range(len(heavy)):
        own[place] = profiles[:, heavy[place]]
        gaps[:, place] = own[place].max() - own[place]
    tile, ratios = aligned_zeros(size * CHUNK), aligned_zeros((len(heavy) + 1) * CHUNK)
    column_sums, done, sums = aligned_zeros(own.size * WIDTH), aligned_zeros(CHUNK), registers()
    log_likelihood = 0.0
    for first in range(0, n_rows, CHUNK):
        count, logs = _read(entries, places, shares, first, tile, ratios), spread(0)
        for place in range(len(heavy)):
            for at in range(0, CHUNK, WIDTH):
                store(sums, at, spread(0))
            for k in range(size):
                value = load_one(own, place * size + k)
                for at in range(0, CHUNK, WIDTH):
                    add_to(sums, at, value * load(tile, k * CHUNK + at))
            for start in range(0, CHUNK, 4 * WIDTH):
                product = spread(1)
                for at in range(start, start + 4 * WIDTH, WIDTH):
                    is_zero = load(ratios, place * CHUNK + at)
                    chance = larger(1 - is_zero * load(sums, at), FLOOR)
                    product *= chance
                    store(sums, at, is_zero / chance)
                    store(ratios, place * CHUNK + at, load(sums, at))
                logs += log(product)
            for k in range(size):
                part = load(column_sums, (place * size + k) * WIDTH)
                for at in range(0, CHUNK, WIDTH):
                    part += load(sums, at) * load(tile, k * CHUNK + at)
                store(column_sums, (place * size + k) * WIDTH, part)
        log_likelihood += total(logs)
        for k in range(size):
            for at in range(0, CHUNK, WIDTH):
                store(sums, at, spread(0))
            for place in range(len(heavy)):
                value = load_one(gaps, k * len(heavy) + place)
                for at in range(0, CHUNK, WIDTH):
                    add_to(sums, at, value * load(ratios, place * CHUNK + at))
            for at in range(0, CHUNK, WIDTH):
                store(done, at, load(sums, at))
            for row in range(count):
                by_row[k, np.uintp(first + row)] += done[row]
    for place in range(len(heavy)):
        for k in range(size):
            by_column[k, heavy[place]] = total(load(column_sums, (place * size + k) * WIDTH))
    return log_likelihood


@kernel
def assign_zeros(
    entries: Entries,
    heavy: np.ndarray,
    memberships: np.ndarray,
    profiles: np.ndarray,
    stream: np.ndarray,
    by_row: np.ndarray,
    by_column: np.ndarray,
) -> None:
    """Draw the zeros' aspects. Add their counts to ``by_row``, and set those in ``by_column``."""
    (size, n_rows), places = memberships.shape, _places(entries, heavy, profiles.shape[1])
    off = np.empty((len(heavy), size), np.float32)
    for place in range(len(heavy)):
        off[place] = 1 - profiles[:, heavy[place]]
    tile, is_zero = aligned_zeros(size * CHUNK), aligned_zeros((len(heavy) + 1) * CHUNK)
    running, row_counts = aligned_zeros(size * WIDTH), aligned_zeros(size * CHUNK)
    column_counts = aligned_zeros(off.size * WIDTH)
    for first in range(0, n_rows, CHUNK):
        count = _read(entries, places, memberships, first, tile, is_zero)
        row_counts[:] = 0
        for place in range(len(heavy)):
            for at in range(0, count, WIDTH):
                level = spread(0)
                for k in range(size):
                    level += load(tile, k * CHUNK + at) * load_one(off, place * size + k)
                    store(running, k * WIDTH, level)
                level *= uniform(stream)
                waiting = load(is_zero, place * CHUNK + at)
                for k in range(size):
                    chosen = where(load(running, k * WIDTH) < level, 0, waiting)
                    waiting -= chosen
                    add_to(row_counts, k * CHUNK + at, chosen)
                    add_to(column_counts, (place * size + k) * WIDTH, chosen)
        for k in range(size):
            for row in range(count):
                by_row[k, np.uintp(first + row)] += row_counts[np.uintp(k * CHUNK + row)]
    for place in range(len(heavy)):
        for k in range(size):
            by_column[k, heavy[place]] = total(load(column_counts, (place * size + k) * WIDTH))
