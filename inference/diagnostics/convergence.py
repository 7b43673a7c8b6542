"""Rank-normalised split R-hat and effective sample sizes (Vehtari et al., 2021), for many scalars at once.

ArviZ gives the same numbers, but takes a millisecond for each scalar. Every function maps draws of shape
(chain, draw, n) to (n,), with NaN for a scalar that never varies or for chains under four draws long.
"""

from collections.abc import Callable
from functools import lru_cache, partial, wraps

import numpy as np
from scipy import fft
from scipy.special import ndtri

from ..runtime.kernels import kernel

Statistic = Callable[[np.ndarray], np.ndarray]

MIN_DRAWS = 4
# A block of this many values, and the arrays made from it, stay in the processor's cache.
BLOCK_VALUES = 2**16


def _by_block(statistic: Statistic, draws: np.ndarray, *leading: int) -> np.ndarray:
    """Hand a statistic blocks of shape (scalar, chain, draw). Its result is (*leading, scalar)."""
    n_chains, n_draws, size = draws.shape
    result = np.full((*leading, size), np.nan)
    if n_draws < MIN_DRAWS:
        return result
    step = max(1, BLOCK_VALUES // (n_chains * n_draws))
    for first in range(0, size, step):
        block = np.ascontiguousarray(np.moveaxis(draws[..., first : first + step], -1, 0), dtype=float)
        with np.errstate(divide="ignore", invalid="ignore"):
            result[..., first : first + step] = np.where(np.ptp(block, (1, 2)) > 0, statistic(block), np.nan)
    return result


def _in_blocks(statistic: Statistic) -> Statistic:
    return wraps(statistic)(partial(_by_block, statistic))


def r_hat_and_ess(draws: np.ndarray) -> np.ndarray:
    """`r_hat` and `ess_bulk` (2, n), from one sort."""

    def both(block: np.ndarray) -> np.ndarray:
        halves = _split(block)
        flat = halves.reshape(len(halves), -1)
        orders, table = flat.argsort(1), _by_twice_rank(flat.shape[1])
        scores, folded = (
            _scores_by_rank(*each, table).reshape(halves.shape)
            for each in ((flat, orders), _folded(flat, orders))
        )
        return np.stack(
            [np.fmax(_scale_reduction(scores), _scale_reduction(folded)), _effective_size(scores)]
        )

    return _by_block(both, draws, 2)


def r_hat(draws: np.ndarray) -> np.ndarray:
    return r_hat_and_ess(draws)[0]


@kernel
def _folded(values: np.ndarray, orders: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distances from the median and their order, which merges the two halves of the values' own."""
    distances, found, size = np.empty_like(values), np.empty_like(orders), values.shape[1]
    for scalar in range(len(values)):
        own, order, low, high = values[scalar], orders[scalar], size // 2 - 1, size // 2
        median = (own[order[low]] + own[order[high]]) / 2
        for place in range(size):
            distances[scalar, place] = abs(own[place] - median)
        for place in range(size):
            below = distances[scalar, order[low]] if low >= 0 else np.inf
            above = distances[scalar, order[high]] if high < size else np.inf
            is_low = high == size or (low >= 0 and below < above)
            found[scalar, place] = order[low if is_low else high]
            low, high = low - is_low, high + 1 - is_low
    return distances, found


@_in_blocks
def ess_bulk(draws: np.ndarray) -> np.ndarray:
    return _effective_size(_normal_scores(_split(draws)))


@_in_blocks
def ess_tail(draws: np.ndarray) -> np.ndarray:
    cuts = np.quantile(draws, (0.05, 0.95), axis=(1, 2), keepdims=True)
    return np.fmin(*(_effective_size(_split(draws <= cut).astype(float)) for cut in cuts))


def _split(draws: np.ndarray) -> np.ndarray:
    half = draws.shape[2] // 2
    return np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    flat = draws.reshape(len(draws), -1)
    # SciPy's rankdata sorts stably, which takes several times as long.
    return _scores_by_rank(flat, flat.argsort(1), _by_twice_rank(flat.shape[1])).reshape(draws.shape)


@lru_cache(4)
def _by_twice_rank(size: int) -> np.ndarray:
    return ndtri((np.arange(2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4))


@kernel
def _scores_by_rank(values: np.ndarray, orders: np.ndarray, by_twice_rank: np.ndarray) -> np.ndarray:
    """Equal values share their mean rank."""
    scores, size = np.empty(values.shape), values.shape[1]
    for scalar, order in enumerate(orders):
        first = 0
        for end in range(1, size + 1):
            if end == size or values[scalar, order[end]] != values[scalar, order[first]]:
                for place in range(first, end):
                    scores[scalar, order[place]] = by_twice_rank[first + 1 + end]
                first = end
    return scores


def _scale_reduction(draws: np.ndarray) -> np.ndarray:
    length = draws.shape[2]
    within, between = draws.var(2, ddof=1).mean(1), draws.mean(2).var(1, ddof=1)
    return np.sqrt((length - 1) / length + between / within)


def _effective_size(draws: np.ndarray) -> np.ndarray:
    """Sums pairs of autocorrelations while they stay positive, never letting them rise (Geyer)."""
    _, n_chains, length = draws.shape
    padded = fft.next_fast_len(2 * length, real=True)
    power = np.abs(fft.rfft(draws - draws.mean(2, keepdims=True), padded)) ** 2
    covariance = fft.irfft(power.mean(1), padded)[:, :length] / length
    within = covariance[:, :1] * length / (length - 1)
    correlation = 1 - (within - covariance) / (covariance[:, :1] + draws.mean(2).var(1, ddof=1)[:, None])
    correlation[:, 0] = 1
    n_pairs = max(1, (length - 1) // 2)
    even = correlation[:, : 2 * n_pairs : 2]
    pairs = even + correlation[:, 1 : 2 * n_pairs : 2]
    kept = np.logical_and.accumulate(pairs > 0, axis=1)
    kept[:, -1] = False
    first_dropped = np.take_along_axis(even, kept.sum(1, keepdims=True), 1)[:, 0]
    time = 2 * (np.minimum.accumulate(pairs, axis=1) * kept).sum(1) - 1 + first_dropped.clip(min=0)
    size = n_chains * length
    return size / np.maximum(time, 1 / np.log10(size))
