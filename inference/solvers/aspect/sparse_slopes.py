"""The log-likelihood of Aspect Bernoulli and its slopes, at a cost that follows the ones.

Every cell is first counted as a zero, by a series. The ones and the missing cells are then taken back out,
and the ones counted exactly. So are the zeros of the few columns whose profile values are too large for the
series. A presence phantom is factored out: with r its share, 1 - p = (1 - r) (1 - p without it).
"""

import math

import numpy as np

from ..entries import Entries, by_slot
from ..lanes import WIDTH, add_to, aligned_zeros, kernel, load, load_one, spread, store, total
from .heavy_zeros import add_slopes
from .series import series_for

# Far below any real chance, and the product of several stays within float64.
FLOOR = 1e-20
# The zeros' part of a row's counts, in multiples of its expected ones. Less makes momentum overshoot.
DAMPING = 2.0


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
