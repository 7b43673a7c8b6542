"""The log-likelihood of Aspect Bernoulli and its slopes, at a cost that follows the ones.

Every cell is first counted as a zero, by a series. The ones and the missing cells are then taken back out,
and the ones counted exactly. So are the zeros of the few columns whose profile values are too large for the
series. A presence phantom is factored out: with r its share, 1 - p = (1 - r) (1 - p without it).

With the features f(x) = (1, x_i, x_i x_j) of a row's memberships or a column's profile values, and weights
that count a pair twice, 1 + p + p^2 is the weighted sum of f(s) f(a). So the other side of the table enters
only through its moments, the sums of f(x) x'.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..cells import Entries, by_slot
from ..kernels.lanes import (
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
from .sparse_counts import add_slopes

# Far below any real chance, and the product of several stays within float64.
FLOOR = 1e-20
# The zeros' part of a row's counts, in multiples of its expected ones. Less makes momentum overshoot.
DAMPING = 2.0
#: The series' slope is within this share of the true one in every cell.
SLOPE_ERROR = 0.0025
# With more components the cubic term costs more than the dense columns that it saves.
MOST_CUBIC = 28
CHUNK = SUMS * WIDTH
# Smaller values are read as 0, so that no product of three is a subnormal number, which is slow.
NEGLIGIBLE = 1e-12


def presence_phantom(profiles: np.ndarray) -> int | None:
    """The place of a profile (component, attribute) that is 1 everywhere."""
    return next((int(k) for k in np.flatnonzero(profiles[:, 0] == 1) if (profiles[k] == 1).all()), None)


def sparse_slopes(
    entries: Entries, memberships: np.ndarray, profiles: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray | None]:
    """As the fields of `Slopes`, for float32 arrays.

    A row's slopes matter only up to a constant, but EM's step is shorter the larger that is. Plain EM has
    one for every zero, so that ten ones among 10,000 zeros move a row by a thousandth. Here the constant is
    little more than it takes to keep the slopes positive and the step uphill.
    """
    size, n_rows = memberships.shape
    presence = presence_phantom(profiles)
    shares, written, kept = memberships, np.zeros(n_rows, np.float32), np.ones(n_rows, np.float32)
    if presence is not None:
        shares, profiles, written = memberships.copy(), profiles.copy(), memberships[presence]
        shares[presence] = profiles[presence] = 0
        kept = np.maximum(shares.sum(0), np.float32(FLOOR))
        shares /= kept
    series, peaks = series_for(size), profiles.max(0)
    is_light = peaks <= series.bound
    light = profiles * is_light
    of_rows, of_columns = series.moments(shares), series.moments(light)
    costs, by_column = series.slopes(shares, of_columns), np.zeros((2, *profiles.shape), np.float32)
    by_column[1] = series.slopes(light, of_rows)
    log_likelihood, by_row, by_written = _correct(
        entries, shares, written, kept, profiles, is_light, series.degree, costs, by_column
    )
    log_likelihood -= series.total(of_rows, of_columns)
    expected = np.einsum("kn,kn->n", shares, costs)
    level = costs.max(0) / np.float32(1 - 2 * series.bound) + DAMPING * expected
    from_zeros = np.subtract(level, costs, out=costs)
    if len(heavy := np.flatnonzero(~is_light)):
        log_likelihood += add_slopes(entries, heavy, shares, profiles, from_zeros, by_column[1])
    if presence is None:
        return log_likelihood, np.add(by_row, from_zeros, out=by_row), by_column, None
    n_zeros = profiles.shape[1] - np.diff(entries.starts).astype(float)
    log_kept = np.where(written < 0.5, np.log1p(-written.clip(max=0.5), dtype=float), np.log(kept))
    by_row += from_zeros / kept
    by_row[presence] = by_written
    left_out = (n_zeros - np.einsum("kn,kn->n", shares, from_zeros)).astype(np.float32)
    is_other = (np.arange(size) != presence)[:, None]
    return log_likelihood + float((n_zeros * log_kept).sum()), by_row, by_column, is_other * left_out


@kernel
def _correct(
    entries: Entries,
    shares: np.ndarray,
    written: np.ndarray,
    kept: np.ndarray,
    profiles: np.ndarray,
    is_light: np.ndarray,
    degree: int,
    costs: np.ndarray,
    by_column: np.ndarray,
) -> tuple[float, np.ndarray, np.ndarray]:
    """Take the entries out of the series' slopes, ``costs`` and ``by_column[1]``, and count the ones.

    Returns the change in the log-likelihood, and the ones' slopes in the shares and in ``written``.
    """
    (starts, slots, codes, columns), (size, n_rows) = entries, shares.shape
    width, one, cubic = -(-size // WIDTH) * WIDTH, np.float32(1), np.float32(degree == 3)
    table, in_series = by_slot(profiles, columns, width), is_light[columns].astype(np.float32)
    sums, own = aligned_zeros(2 * len(table)), aligned_zeros(3 * width)
    weights = np.empty(2 * len(columns), np.float32)
    by_row, by_written = np.empty((size, n_rows), np.float32), np.empty(n_rows, np.float32)
    log_likelihood, product = 0.0, 1.0
    for row in range(n_rows):
        for k in range(size):
            own[k] = shares[k, row]
        mine, marks = slots[starts[row] : starts[row + 1]], codes[starts[row] : starts[row + 1]]
        floor, scale = written[row] + np.float32(FLOOR), kept[row]
        inverses, taken_back = np.float32(0), np.float32(0)
        for entry in range(len(mine)):
            terms = load(own, 0) * load(table, mine[entry] * width)
            for at in range(WIDTH, width, WIDTH):
                terms += load(own, at) * load(table, mine[entry] * width + at)
            p = total(terms)
            chance = floor + scale * p if marks[entry] > 0 else one
            inverse, counted = np.float32(marks[entry] > 0) / chance, in_series[mine[entry]]
            product *= np.float64(chance)
            if product < 1e-280:
                log_likelihood, product = log_likelihood + math.log(product), 1.0
            inverses += inverse
            taken_back += counted * p * (one + p * (np.float32(1 / 2) + cubic * np.float32(1 / 3) * p))
            weights[2 * entry], weights[2 * entry + 1] = inverse, counted * (one + p * (one + cubic * p))
        log_likelihood += np.float64(taken_back)
        by_written[row] = inverses
        for at in range(0, width, WIDTH):
            share, from_ones, from_series = load(own, at), spread(0), spread(0)
            scaled = share * scale
            for entry in range(len(mine)):
                place = mine[entry] * width + at
                profile, on, off = (
                    load(table, place),
                    load_one(weights, 2 * entry),
                    load_one(weights, 2 * entry + 1),
                )
                from_ones += profile * on
                from_series += profile * off
                add_to(sums, 2 * place, scaled * on)
                add_to(sums, 2 * place + WIDTH, share * off)
            store(own, width + at, from_ones)
            store(own, 2 * width + at, from_series)
        for k in range(size):
            by_row[k, row] = own[width + k]
            costs[k, row] = max(costs[k, row] - own[2 * width + k], np.float32(0))
    for slot in range(len(columns)):
        for k in range(size):
            place, column = 2 * (slot * width + k) - k % WIDTH, columns[slot]
            by_column[0, k, column] = sums[place]
            by_column[1, k, column] = max(by_column[1, k, column] - sums[place + WIDTH], np.float32(0))
    return log_likelihood + math.log(product), by_row, by_written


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
