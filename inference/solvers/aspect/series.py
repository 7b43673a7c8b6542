"""Sums of a power series in P = S'A over all cells, at a cost of (rows + columns) x K^degree.

With the features f(x) = (1, x_i, x_i x_j) of a row's memberships or a column's profile values, and weights
that count a pair twice, 1 + p + p^2 is the weighted sum of f(s) f(a). So the other side of the table enters
only through its moments, the sums of f(x) x'.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..lanes import (
    SUMS,
    WIDTH,
    add_to,
    aligned_zeros,
    inlined,
    kernel,
    load,
    load_one,
    registers,
    spread,
    store,
    total,
)

#: The series' slope is within this share of the true one in every cell.
SLOPE_ERROR = 0.0025
# With more components the cubic term costs more than the dense columns that it saves.
MOST_CUBIC = 28
CHUNK = SUMS * WIDTH
# Smaller values are read as 0, so that no product of three is a subnormal number, which is slow.
NEGLIGIBLE = 1e-12


class Series(NamedTuple):
    """p + ... + p^degree / degree in place of -log(1 - p). ``orders`` and ``weights`` are (feature, 1)."""

    degree: int
    orders: np.ndarray
    weights: np.ndarray

    @property
    def bound(self) -> float:
        """The largest p for which the series is good enough."""
        return SLOPE_ERROR ** (1 / self.degree)

    def moments(self, values: np.ndarray) -> np.ndarray:
        """Of shape (feature, component), from float32 values (component, unit)."""
        return _moments(values, len(self.orders))

    def total(self, moments: np.ndarray, other_moments: np.ndarray) -> float:
        """The sum of the series over all cells."""
        return float((self.weights / self.orders * moments * other_moments).sum())

    def slopes(self, values: np.ndarray, other_moments: np.ndarray) -> np.ndarray:
        """That sum's slopes in the values (component, unit)."""
        return _combined(values, (self.weights * other_moments).astype(np.float32))


@cache
def series_for(n_components: int) -> Series:
    orders, weights = [1] + [2] * n_components, [1] * (1 + n_components)
    if n_components <= MOST_CUBIC:
        weights += [1 + (i != j) for i, j in zip(*np.triu_indices(n_components), strict=True)]
        orders += [3] * (len(weights) - len(orders))
    return Series(orders[-1], np.array(orders)[:, None], np.array(weights)[:, None])


@inlined
def _fill(features: Any, n_features: int, values: Any, first: int) -> None:
    """The features (feature, CHUNK) of the units from ``first`` on."""
    size, count = len(values), min(CHUNK, values.shape[1] - first)
    features[:CHUNK] = 1
    for k in range(size):
        source, target = values[k, first : first + count], features[(1 + k) * CHUNK : (2 + k) * CHUNK]
        for unit in range(count):
            target[unit] = source[unit] if source[unit] > np.float32(NEGLIGIBLE) else np.float32(0)
        target[count:] = 0
    feature = 1 + size
    for i in range(size if n_features > feature else 0):
        for j in range(i, size):
            for at in range(0, CHUNK, WIDTH):
                product = load(features, (1 + i) * CHUNK + at) * load(features, (1 + j) * CHUNK + at)
                store(features, feature * CHUNK + at, product)
            feature += 1


@kernel
def _moments(values: np.ndarray, n_features: int) -> np.ndarray:
    size, own = len(values), registers()
    features, sums = aligned_zeros(n_features * CHUNK), aligned_zeros(n_features * size * WIDTH)
    for first in range(0, values.shape[1], CHUNK):
        _fill(features, n_features, values, first)
        i, j = 0, 0
        for feature in range(n_features):
            for at in range(0, CHUNK, WIDTH):
                store(own, at, load(features, feature * CHUNK + at))
            # Moments of three are symmetric, so only those with i <= j <= k are summed.
            for k in range(j, size):
                part = spread(0)
                for at in range(0, CHUNK, WIDTH):
                    part += load(own, at) * load(features, (1 + k) * CHUNK + at)
                add_to(sums, (feature * size + k) * WIDTH, part)
            if feature > size:
                i, j = (i, j + 1) if j + 1 < size else (i + 1, i + 1)
    moments = np.empty((n_features, size))
    for feature in range(1 + size):
        for k in range(size):
            moments[feature, k] = total(load(sums, (feature * size + k) * WIDTH))
    for i in range(size if n_features > 1 + size else 0):
        for j in range(i, size):
            for k in range(j, size):
                value = total(load(sums, (_pair(i, j, size) * size + k) * WIDTH))
                moments[_pair(i, j, size), k] = moments[_pair(i, k, size), j] = value
                moments[_pair(j, k, size), i] = value
    return moments


@inlined
def _pair(i: int, j: int, size: int) -> int:
    return 1 + size + i * size - i * (i + 1) // 2 + j


@kernel
def _combined(values: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    (n_features, size), n_units, sums = coefficients.shape, values.shape[1], registers()
    features, done = aligned_zeros(n_features * CHUNK), aligned_zeros(CHUNK)
    result = np.empty((size, n_units), np.float32)
    for first in range(0, n_units, CHUNK):
        _fill(features, n_features, values, first)
        for k in range(size):
            for at in range(0, CHUNK, WIDTH):
                store(sums, at, spread(0))
            for feature in range(n_features):
                coefficient = load_one(coefficients, feature * size + k)
                for at in range(0, CHUNK, WIDTH):
                    add_to(sums, at, coefficient * load(features, feature * CHUNK + at))
            for at in range(0, CHUNK, WIDTH):
                store(done, at, load(sums, at))
            target = result[k, first : first + CHUNK]
            for unit in range(len(target)):
                target[unit] = done[unit]
    return result
