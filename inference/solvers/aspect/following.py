"""Memberships that follow their concentrations, so that the cells judge a move of the terms directly.

Where the terms explain much, the aspects' counts pin them to their last values. A share is a normalised Gamma
draw, which is d (1 + z / 3 sqrt(d))^3 exp(-e / gamma) with d = gamma + 2/3 (Marsaglia and Tsang). There e is
standard exponential and z nearly standard normal whatever gamma is, so they are held while it moves.
"""

from typing import Any

import numpy as np

from ..kernels.gammas import log1p, log_gamma
from ..kernels.lanes import (
    WIDTH,
    add_to,
    aligned_zeros,
    exp,
    inlined,
    kernel,
    larger,
    load,
    load_one,
    log,
    padded,
    smaller,
    spread,
    store,
    total,
    where,
)
from ..regression.families import HIGHEST, LOWEST
from ..updaters.conjugate import draw_log_shares
from .summed_moves import LEAST_LOG

SLOPES, HEIGHTS, LOGS = range(3)
#: From here on, a series is more exact than the difference of two large numbers.
LARGE = 8.0
LEAST_CHANCE = 1e-30


class Following:
    """The `Family` of the cells, whose ``signs`` (layer, row, padded column) are as for `SummedChain`.

    ``logs`` of the shares and their concentrations ``gamma`` are (block, row). The blocks after the first
    ``n_inner`` are a second level, whose last is the first level's total.
    """

    def __init__(
        self,
        signs: np.ndarray,
        profiles: np.ndarray,
        logs: np.ndarray,
        gamma: np.ndarray,
        n_inner: int,
        rng: np.random.Generator,
    ) -> None:
        levels = [level for level in (slice(n_inner), slice(n_inner, None)) if len(logs[level])]
        logs = np.vstack([logs[level] + draw_log_shares(gamma[level].sum(0), rng) for level in levels])
        lifts = np.logaddexp(0, np.log(rng.standard_exponential(logs.shape)) - logs)
        sizes = gamma + 2 / 3
        normals = 3 * np.sqrt(sizes) * np.expm1((logs + lifts - np.log(sizes)) / 3)
        self._held = signs, profiles, padded(normals.T, 0), padded((gamma * lifts).T, 0), n_inner, len(logs)

    def slopes(self, predictors: np.ndarray) -> np.ndarray:
        return _followed(predictors, *self._held, SLOPES)

    def heights(self, predictors: np.ndarray) -> np.ndarray:
        return _followed(predictors, *self._held, HEIGHTS).sum(dtype=float).reshape(1)

    def logs(self, gamma: np.ndarray) -> np.ndarray:
        """Those of the shares (block, row) under other concentrations, up to a constant in each level."""
        return _followed(padded(np.log(gamma).T, 0), *self._held, LOGS).T[: len(gamma)]


@inlined
def _draw(predictor: Any, normal: Any, exponential: Any) -> tuple[Any, Any, Any, Any]:
    """The Gamma draw's logarithm, the log density of z, and the slopes of both in the predictor."""
    gamma = exp(smaller(larger(predictor, LOWEST), HIGHEST))
    size = gamma + 2 / 3
    log_size, inverse = log(size), 1 / size
    x = larger(normal * exp(log_size * -0.5) * (1 / 3), 1e-6 - 1)
    log_root, depth = log1p(x), exponential / gamma
    gap = 3 * (log_root - x) - x * x * (3 + x)
    constant = where(
        size > LARGE,
        inverse * (1 / 36 + inverse * (1 / 162)),
        (size - 1 / 6) * log_size - size - log_gamma(gamma + 1),
    )
    of_gap = gap - 1.5 * x * (1 / (1 + x) - (1 + x) * (1 + x)) - inverse * inverse * (1 / 36)
    return (
        log_size + 3 * log_root - depth,
        size * gap + constant,
        gamma * inverse * (1 - 1.5 * x / (1 + x)) + depth,
        gamma * of_gap,
    )


@inlined
def _normalise(logs: np.ndarray, start: int, stop: int, shares: np.ndarray) -> None:
    peak, whole = np.float32(-3e38), np.float32(0)
    for k in range(start, stop):
        peak = max(peak, logs[k])
    for k in range(start, stop):
        shares[k] = np.exp(max(logs[k] - peak, np.float32(LEAST_LOG)))
        whole += shares[k]
    for k in range(start, stop):
        shares[k] /= whole


@kernel
def _followed(
    predictors: np.ndarray,
    signs: np.ndarray,
    profiles: np.ndarray,
    normals: np.ndarray,
    exponentials: np.ndarray,
    n_inner: int,
    n_blocks: int,
    wanted: int,
) -> np.ndarray:
    (n_rows, size), (n_components, width), found = predictors.shape, profiles.shape, np.zeros_like(predictors)
    logs, rises, own, shares, weights = (
        aligned_zeros(size),
        aligned_zeros(size),
        aligned_zeros(size),
        aligned_zeros(size),
        aligned_zeros(size),
    )
    ratios = aligned_zeros(width)
    for row in range(n_rows):
        for lane in range(0, size, WIDTH):
            at = row * size + lane
            value, height, rise, slope = _draw(
                load(predictors, at), load(normals, at), load(exponentials, at)
            )
            store(logs, lane, value)
            store(rises, lane, rise)
            store(own, lane, value if wanted == LOGS else height if wanted == HEIGHTS else slope)
        for k in range(n_blocks):
            found[row, k] = own[k]
        if wanted == LOGS:
            continue
        _normalise(logs, 0, n_inner, shares)
        _normalise(logs, n_inner, n_blocks, shares)
        for k in range(n_components):
            weights[k] = shares[k] * (shares[n_blocks - 1] if k < n_inner < n_blocks else 1)
        height = spread(0)
        for column in range(0, width, WIDTH):
            chance = spread(0)
            for k in range(n_components):
                chance += load_one(weights, k) * load(profiles, k * width + column)
            store(ratios, column, spread(0))
            for layer in range(len(signs)):
                sign = load(signs, (layer * n_rows + row) * width + column)
                cell = larger(sign * chance + (1 - larger(sign, 0)), LEAST_CHANCE)
                if wanted == HEIGHTS:
                    height += log(cell)
                else:
                    add_to(ratios, column, sign / cell)
        if wanted == HEIGHTS:
            found[row, 0] += total(height)
            continue
        inner, whole = np.float32(0), np.float32(0)
        for k in range(n_components):
            pull = spread(0)
            for column in range(0, width, WIDTH):
                pull += load(ratios, column) * load(profiles, k * width + column)
            weights[k] *= total(pull)
            inner, whole = inner + weights[k] * (k < n_inner), whole + weights[k]
        for k in range(n_blocks):
            count = weights[k] if k < n_components else inner
            found[row, k] += rises[k] * (count - shares[k] * (inner if k < n_inner else whole))
    return found
