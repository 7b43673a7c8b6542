"""The log-likelihood of Aspect Bernoulli and its slopes, in one pass: the work of an EM sweep.

With P = S'A, U = x / P and V = (1 - x) / (1 - P), the slopes are A U' + (1 - A) V' for the memberships S
(component, observation), and S U and S V for the profiles A (component, attribute) and for 1 - A.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse

from ...runtime.backend import Backend
from ..cells import Entries, entries_of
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
    split,
    spread,
    store,
    total,
    where,
)
from .sparse_slopes import sparse_slopes

# Rows come in multiples of PADDING, whatever SUMS is on the machine that reads them. CHUNK rows of a tile of
# WIDTH columns stay in the first cache.
PADDING, CHUNK = 8, 64
# The probabilities of ROWS rows, all above FLOOR, multiply without underflow.
ROWS = 4
PAIRS = SUMS // 2
# Each of these rows has two sums in flight, for which only AVX-512 has registers to spare.
SUMMED_ROWS = SUMS if SUMS > 4 else PAIRS
# The smallest probability of a cell: float32 cannot tell 1 - P from 0 below it.
FLOOR = 1e-7


class Slopes(NamedTuple):
    """``by_row`` is (component, observation), and ``by_column`` (2, component, attribute).

    ``unsplit`` (component, observation), if any, holds each row's count of cells that ``by_row`` leaves out.
    They belong to the components in which it is not 0, and say nothing of the shares among those.
    """

    log_likelihood: float
    by_row: Any
    by_column: Any
    unsplit: np.ndarray | None = None

    def gradient(self, memberships: Any) -> Any:
        """In the memberships, but for a constant in each row."""
        if self.unsplit is None:
            return self.by_row
        return self.by_row + self.unsplit / (memberships * (self.unsplit != 0)).sum(0).clip(min=FLOOR)


def prepared(codes: Any, backend: Backend) -> Any:
    """Codes (n, T) as `slopes` takes them: a CSR array's entries, a tensor, or whole tiles for the kernel."""
    if sparse.issparse(codes):
        return entries_of(codes)
    if not backend.compiled:
        return torch.tensor(codes, device=backend.device)
    n_rows, n_columns = codes.shape
    result = np.empty((-(-n_rows // PADDING) * PADDING, -(-n_columns // WIDTH) * WIDTH), np.int8)
    result[:n_rows, :n_columns], result[n_rows:], result[:, n_columns:] = codes, -1, -1
    return result


def slopes(codes: Any, memberships: Any, profiles: Any) -> Slopes:
    """By float32 kernels for NumPy arrays and entries, and by matrix products for tensors."""
    if isinstance(codes, np.ndarray | Entries):
        arrays = [np.ascontiguousarray(array, np.float32) for array in (memberships, profiles)]
        if isinstance(codes, Entries):
            return Slopes(*sparse_slopes(codes, *arrays))
        return Slopes(*_slopes(codes, *arrays))
    chance = memberships.T @ profiles
    ones, zeros = codes == 1, codes == 0
    chance = torch.where(ones, chance, 1 - chance).clamp_(min=FLOOR).masked_fill_(codes < 0, 1)
    on, off = ones / chance, zeros / chance
    return Slopes(
        float(chance.log_().sum(dtype=torch.float64)),
        profiles @ on.T + (1 - profiles) @ off.T,
        torch.stack([memberships @ on, memberships @ off]),
    )


@kernel
def _slopes(codes: np.ndarray, memberships: np.ndarray, profiles: np.ndarray) -> tuple[Any, ...]:
    (n_components, n_rows), n_columns = memberships.shape, profiles.shape[1]
    even, n_tiles = n_components + n_components % 2, codes.shape[1] // WIDTH
    # Each tile's values lie together: rows of a table a power of two apart would evict one another.
    tiled = aligned_zeros(n_tiles * even * WIDTH).reshape(n_tiles, even, WIDTH)
    for k in range(n_components):
        for tile in range(n_columns // WIDTH):
            store(tiled, (tile * even + k) * WIDTH, load(profiles, k * n_columns + tile * WIDTH))
        for t in range(n_columns - n_columns % WIDTH, n_columns):
            tiled[t // WIDTH, k, t % WIDTH] = profiles[k, t]
    shares = np.zeros((-(-n_components // PAIRS) * PAIRS, CHUNK), np.float32)
    column_sums = aligned_zeros(n_tiles * len(shares) * 2 * WIDTH).reshape(n_tiles, len(shares), 2, WIDTH)
    ratios = aligned_zeros(CHUNK * 2 * WIDTH)
    differences = aligned_zeros(CHUNK * n_tiles * WIDTH)
    off_sums = aligned_zeros(CHUNK * WIDTH)
    by_row = np.empty((even, len(codes)), np.float32)
    log_likelihood = 0.0
    for first in range(0, len(codes), CHUNK):
        count = min(CHUNK, len(codes) - first)
        for k in range(n_components):
            for row in range(min(count, n_rows - first)):
                shares[k, row] = memberships[k, first + row]
        off_sums[:] = 0
        for tile in range(n_tiles):
            log_likelihood += _divide(codes, first, count, tile, shares, tiled, ratios, differences, off_sums)
            _add_to_columns(count, tile, shares, ratios, column_sums)
        _sum_rows(first, count, tiled, differences, off_sums, by_row)
    by_column = np.empty((2, n_components, n_tiles * WIDTH), np.float32)
    for tile in range(n_tiles):
        for k in range(n_components):
            for side in range(2):
                sums = load(column_sums, ((tile * len(shares) + k) * 2 + side) * WIDTH)
                store(by_column, ((side * n_components + k) * n_tiles + tile) * WIDTH, sums)
    return log_likelihood, by_row[:n_components, :n_rows], by_column[:, :, :n_columns]


@inlined
def _divide(
    codes: Any,
    first: int,
    count: int,
    tile: int,
    shares: Any,
    tiled: Any,
    ratios: Any,
    differences: Any,
    off_sums: Any,
) -> float:
    """Fill in U, V and U - V for a tile of a chunk, and return the log-likelihood."""
    width, n_components, sums = codes.shape[1], tiled.shape[1], registers()
    product, twos = spread(1), spread(0)
    for top in range(0, count, SUMS):
        for step in range(SUMS):
            store(sums, step * WIDTH, spread(0))
        for k in range(n_components):
            profile = load(tiled, (tile * n_components + k) * WIDTH)
            for step in range(SUMS):
                add_to(sums, step * WIDTH, profile * load_one(shares, k * CHUNK + top + step))
        start = _place(top, tile, len(tiled))
        for group in range(0, SUMS, ROWS):
            for step in range(group, group + ROWS):
                x, chance = load(codes, (first + top + step) * width + tile * WIDTH), load(sums, step * WIDTH)
                # A missing cell gets probability 1.
                chance = larger(where(x > 0, chance, where(x < 0, 1, 1 - chance)), FLOOR)
                product *= chance
                inverse = 1 / chance
                on, off = where(x > 0, inverse, 0), where(x == 0, inverse, 0)
                store(ratios, 2 * (top + step) * WIDTH, on)
                store(ratios, (2 * (top + step) + 1) * WIDTH, off)
                store(differences, start + step * WIDTH, on - off)
                add_to(off_sums, (top + step) * WIDTH, off)
            product, more = split(product)
            twos += more
    return total(log(product) + twos * np.log(2))


@inlined
def _place(row: int, tile: int, n_tiles: int) -> int:
    """Of U - V, which lies as (group of PADDING rows, tile, row, lane)."""
    return ((row - row % PADDING) * n_tiles + tile * PADDING + row % PADDING) * WIDTH


@inlined
def _add_to_columns(count: int, tile: int, shares: Any, ratios: Any, column_sums: Any) -> None:
    n_components, sums = len(shares), registers()
    for k in range(0, n_components, PAIRS):
        for step in range(SUMS):
            store(sums, step * WIDTH, spread(0))
        for row in range(count):
            on, off = load(ratios, 2 * row * WIDTH), load(ratios, (2 * row + 1) * WIDTH)
            for step in range(PAIRS):
                share = load_one(shares, (k + step) * CHUNK + row)
                add_to(sums, 2 * step * WIDTH, share * on)
                add_to(sums, (2 * step + 1) * WIDTH, share * off)
        for step in range(SUMS):
            add_to(column_sums, ((tile * n_components + k) * 2 + step) * WIDTH, load(sums, step * WIDTH))


@inlined
def _sum_rows(first: int, count: int, tiled: Any, differences: Any, off_sums: Any, by_row: Any) -> None:
    """A U' + (1 - A) V' as A (U - V)' plus the sum of V, which saves a product."""
    (n_tiles, n_components, _), sums, next_sums = tiled.shape, registers(), registers()
    for row in range(0, count, SUMMED_ROWS):
        start = _place(row, 0, n_tiles)
        for k in range(0, n_components, 2):
            for step in range(SUMMED_ROWS):
                store(sums, step * WIDTH, load(off_sums, (row + step) * WIDTH))
                store(next_sums, step * WIDTH, load(off_sums, (row + step) * WIDTH))
            for tile in range(n_tiles):
                place = (tile * n_components + k) * WIDTH
                profile, next_profile = load(tiled, place), load(tiled, place + WIDTH)
                for step in range(SUMMED_ROWS):
                    difference = load(differences, start + (tile * PADDING + step) * WIDTH)
                    add_to(sums, step * WIDTH, profile * difference)
                    add_to(next_sums, step * WIDTH, next_profile * difference)
            for step in range(SUMMED_ROWS):
                at = np.uintp(first + row + step)
                by_row[k, at] = max(total(load(sums, step * WIDTH)), np.float32(0))
                by_row[k + 1, at] = max(total(load(next_sums, step * WIDTH)), np.float32(0))
