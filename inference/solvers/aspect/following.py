"""Memberships that follow their concentrations, so that the cells judge a move of the terms directly.

Where the terms explain much, the aspects' counts pin them to their last values. A share is a normalised Gamma
draw, which is d (1 + z / 3 sqrt(d))^3 exp(-e / gamma) with d = gamma + 2/3 (Marsaglia and Tsang). There e is
standard exponential and z nearly standard normal whatever gamma is, so they are held while it moves.
"""

import math
from typing import Any

import numpy as np

from ..kernels.gammas import log1p, log_gamma
from ..kernels.lanes import (
    SUMS,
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
    registers,
    smaller,
    split,
    spread,
    store,
    where,
)
from ..regression.families import HIGHEST, LOWEST
from ..updaters.conjugate import draw_log_shares
from .summed_moves import softmax

SLOPES, HEIGHTS, LOGS = range(3)
#: From here on, a series is more exact than the difference of two large numbers.
LARGE = 8.0
LEAST_CHANCE = 1e-30


class Following:
    """The `Family` of the cells, whose ``signs`` (group, padded column, lane) are as for `move_rows`.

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
        profiles = np.tile(profiles, signs.shape[1] // profiles.shape[1])
        self._held = signs, profiles, padded(normals, 0), padded(gamma * lifts, 0), n_inner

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
def _of_cells(
    signs: np.ndarray, profiles: np.ndarray, weights: np.ndarray, pulls: np.ndarray, wanted: int
) -> Any:
    """The log-likelihood under ``weights`` (component, lane); or else its slopes in those, as ``pulls``."""
    (size, width), sums, product, twos = profiles.shape, registers(), spread(1), spread(0)
    for k in range(size):
        store(pulls, k * WIDTH, spread(0))
    for first in range(0, width, SUMS):
        for step in range(SUMS):
            store(sums, step * WIDTH, spread(0))
        for k in range(size):
            for step in range(SUMS):
                add_to(
                    sums,
                    step * WIDTH,
                    load(weights, k * WIDTH) * load_one(profiles, k * width + first + step),
                )
        for step in range(SUMS):
            sign = load(signs, (first + step) * WIDTH)
            cell = larger(sign * load(sums, step * WIDTH) + (1 - larger(sign, 0)), LEAST_CHANCE)
            store(sums, step * WIDTH, cell if wanted == HEIGHTS else sign / cell)
        if wanted == HEIGHTS:
            for step in range(SUMS):
                product, more = split(product * load(sums, step * WIDTH))
                twos += more
            continue
        for k in range(size):
            even, odd = load(pulls, k * WIDTH), spread(0)
            for step in range(0, SUMS, 2):
                even += load(sums, step * WIDTH) * load_one(profiles, k * width + first + step)
                odd += load(sums, (step + 1) * WIDTH) * load_one(profiles, k * width + first + step + 1)
            store(pulls, k * WIDTH, even + odd)
    return log(product) + twos * math.log(2)


@kernel
def _followed(
    predictors: np.ndarray,
    signs: np.ndarray,
    profiles: np.ndarray,
    normals: np.ndarray,
    exponentials: np.ndarray,
    n_inner: int,
    wanted: int,
) -> np.ndarray:
    """Each lane is a row."""
    (n_blocks, height), size, found = normals.shape, len(profiles), np.zeros_like(predictors)
    room = aligned_zeros(6 * n_blocks * WIDTH).reshape(6, n_blocks * WIDTH)
    logs, rises, own, shares, weights, pulls = room[0], room[1], room[2], room[3], room[4], room[5]
    for first in range(0, height, WIDTH):
        count = min(WIDTH, len(predictors) - first)
        for lane in range(count):
            for k in range(n_blocks):
                own[np.uintp(k * WIDTH + lane)] = predictors[np.uintp(first + lane), k]
        for k in range(n_blocks):
            at = k * height + first
            value, density, rise, slope = _draw(
                load(own, k * WIDTH), load(normals, at), load(exponentials, at)
            )
            store(logs, k * WIDTH, value)
            store(rises, k * WIDTH, rise)
            store(own, k * WIDTH, value if wanted == LOGS else density if wanted == HEIGHTS else slope)
        if wanted != LOGS:
            softmax(logs, 0, n_inner, shares)
            softmax(logs, n_inner, n_blocks, shares)
            for k in range(size):
                kept = load(shares, (n_blocks - 1) * WIDTH) if k < n_inner < n_blocks else spread(1)
                store(weights, k * WIDTH, load(shares, k * WIDTH) * kept)
            add_to(own, 0, _of_cells(signs[first // WIDTH], profiles, weights, pulls, wanted))
        if wanted == SLOPES:
            inner, whole = spread(0), spread(0)
            for k in range(size):
                part = load(pulls, k * WIDTH) * load(weights, k * WIDTH)
                store(pulls, k * WIDTH, part)
                inner, whole = inner + part * (k < n_inner), whole + part
            for k in range(n_blocks):
                part = load(pulls, k * WIDTH) if k < size else inner
                excess = part - load(shares, k * WIDTH) * (inner if k < n_inner else whole)
                add_to(own, k * WIDTH, load(rises, k * WIDTH) * excess)
        for lane in range(count):
            for k in range(n_blocks):
                found[np.uintp(first + lane), k] = own[np.uintp(k * WIDTH + lane)]
    return found
