"""Single steps of the latent values of `TwoHumps`, with the profiles and their humps summed out."""

import math
from typing import Any, NamedTuple

import numpy as np

from ppl_models.priors.humps import (
    LEAST_CONCENTRATION,
    LEVEL_SD,
    LIMITS,
    LOG_EXCESS,
    LOG_GAP,
    LOG_SPREAD,
)

from ...runtime.kernels import uncounted
from ..kernels.gammas import log_gamma
from ..kernels.lanes import (
    WIDTH,
    aligned_zeros,
    exp,
    inlined,
    kernel,
    larger,
    load,
    log,
    log_sum,
    smaller,
    spread,
    store,
    uniform,
    where,
)
from .columns import evidence_at

#: Places in a point.
SPREAD, ODDS_SPREAD = 4, 5


class State(NamedTuple):
    #: The logarithms of the low hump's two concentrations, of the high hump's, and of the two spreads.
    point: np.ndarray
    #: The high hump's log-odds (component,).
    odds: np.ndarray
    #: What each column adds to the logarithms of alpha, of beta and of the odds: float32 (3, padded column).
    weights: np.ndarray
    #: What the traits add to the log-odds: float32 (component, padded column).
    pull: np.ndarray
    #: The prior mean of the level, the number of columns, and whether the components share their odds.
    usual_level: float
    n_columns: int
    tied: bool


@inlined
def within(concentration: Any) -> Any:
    return smaller(larger(concentration, LIMITS[0]), LIMITS[1])


@inlined
def _normal(value: float, law: tuple[float, float]) -> float:
    return -(((value - law[0]) / law[1]) ** 2) / 2


@kernel
def log_prior(point: np.ndarray, usual_level: float) -> float:
    low, high, height = point[0] - point[1], point[2] - point[3], 0.0
    for at in (0, 2):
        excess = math.exp(point[at]) + math.exp(point[at + 1]) - LEAST_CONCENTRATION
        if high <= low or excess <= 0:
            return -math.inf
        height += _normal(math.log(excess), LOG_EXCESS) + math.log1p(LEAST_CONCENTRATION / excess)
    height += _normal(point[SPREAD], LOG_SPREAD) + _normal(point[ODDS_SPREAD], LOG_SPREAD)
    height += _normal((low + high) / 2, (usual_level, LEVEL_SD))
    return height + _normal(math.log(high - low), LOG_GAP) - math.log(high - low)


@inlined
def _betas(point: np.ndarray) -> tuple[float, ...]:
    return math.exp(point[0]), math.exp(point[1]), math.exp(point[2]), math.exp(point[3])


@uncounted
def _odds(state: State, k: int, at: int) -> Any:
    return load(state.pull, at) + state.odds[k]


@inlined
def _mixed(evidence: np.ndarray, at: int, odds: Any) -> Any:
    """From the humps' evidence, whose first axis is theirs."""
    return log_sum(load(evidence, at), load(evidence, evidence.size // 2 + at) + odds) - log_sum(
        spread(0), odds
    )


@kernel
def draw_humps(state: State, evidence: np.ndarray, stream: np.ndarray, is_high: np.ndarray) -> None:
    """Which hump each value has, given both humps' ``evidence`` (hump, component, padded column)."""
    width = is_high.shape[1]
    for at in range(0, is_high.size, WIDTH):
        lead = load(evidence, is_high.size + at) - load(evidence, at) + _odds(state, at // width, at)
        lead += load(state.weights, 2 * width + at % width)
        store(is_high, at, where(uniform(stream) * (1 + exp(0 - lead)) < 1, spread(1), 0))


@kernel
def move_weights(
    state: State, counts: np.ndarray, evidence: np.ndarray, heights: np.ndarray, stream: np.ndarray
) -> None:
    """Each column's weight of alpha, of beta, of both, which keeps the means, and twice that of its odds."""
    (n_free, width), betas, weights = heights.shape, _betas(state.point), state.weights
    trial, mixed = aligned_zeros(2 * n_free * WIDTH), aligned_zeros(n_free * WIDTH)
    for column in range(0, width, WIDTH):
        log_w, log_v, shift = (
            load(weights, column),
            load(weights, width + column),
            load(weights, 2 * width + column),
        )
        for move in range(5):
            sd = math.exp(state.point[SPREAD if move < 3 else ODDS_SPREAD])
            step = min(1.0, 1.5 * sd) * (0.2 + 1.6 * uniform(stream)) * where(uniform(stream) < 0.5, -1, 1)
            new_w, new_v = log_w + step * (move == 0 or move == 2), log_v + step * (0 < move < 3)
            new_shift = shift + step * (move >= 3)
            gain = (log_w * log_w - new_w * new_w) + (log_v * log_v - new_v * new_v)
            gain = (gain + (shift * shift - new_shift * new_shift)) * (0.5 / sd**2)
            w, v = exp(new_w), exp(new_v)
            for k in range(n_free):
                for hump in range(2):
                    found = load(evidence, hump * heights.size + k * width + column)
                    if move < 3:
                        found = evidence_at(
                            counts, k, column, within(w * betas[2 * hump]), within(v * betas[2 * hump + 1])
                        )
                    store(trial, (hump * n_free + k) * WIDTH, found)
                store(
                    mixed,
                    k * WIDTH,
                    _mixed(trial, k * WIDTH, new_shift + _odds(state, k, k * width + column)),
                )
                gain += load(mixed, k * WIDTH) - load(heights, k * width + column)
            wins = log(uniform(stream)) < gain
            log_w, log_v, shift = (
                where(wins, new_w, log_w),
                where(wins, new_v, log_v),
                where(wins, new_shift, shift),
            )
            for k in range(2 * n_free):
                at = k * width + column
                store(evidence, at, where(wins, load(trial, k * WIDTH), load(evidence, at)))
                if k < n_free:
                    store(heights, at, where(wins, load(mixed, k * WIDTH), load(heights, at)))
        for side, value in enumerate((log_w, log_v, shift)):
            store(weights, side * width + column, value)


@kernel
def move_unseen(state: State, noise: np.ndarray) -> None:
    """Steps that the counts do not feel: each weight's level against the humps', and each spread.

    ``noise`` (4, 2) is uniform.
    """
    point, weights, n_columns, new = state.point, state.weights, state.n_columns, np.empty_like(state.point)
    for move in range(4):
        jump, sums = (2 * noise[move, 0] - 1) / math.sqrt(n_columns), 0.0
        for at in range(len(point)):
            new[at] = point[at]
        if move < 2:
            sd = math.exp(point[SPREAD])
            new[move] += 3 * sd * jump
            new[move + 2] += 3 * sd * jump
            for column in range(n_columns):
                sums += weights[move, column]
            gain = 3 * jump * (sums / sd - 1.5 * n_columns * jump)
        else:
            first, stop, at = (0, 2, SPREAD) if move == 2 else (2, 3, ODDS_SPREAD)
            new[at] += 2 * jump
            for side in range(first, stop):
                for column in range(n_columns):
                    sums += weights[side, column] * weights[side, column]
            gain = sums * (math.exp(-2 * point[at]) - math.exp(-2 * new[at])) / 2
            gain -= (stop - first) * n_columns * 2 * jump
        gain += log_prior(new, state.usual_level) - log_prior(point, state.usual_level)
        if math.log(noise[move, 1]) < gain:
            for column in range(weights.shape[1] * (move < 2)):
                weights[move, column] -= new[move] - point[move]
            for at in range(len(point)):
                point[at] = new[at]


@kernel
def humps_by_value(state: State, out: np.ndarray) -> None:
    """Fill in ``out`` (5, component, padded column), as `Conjugate.summed` describes it."""
    (_, n_free, width), betas, weights = out.shape, _betas(state.point), state.weights
    for column in range(0, width, WIDTH):
        w, v, lead = (
            exp(load(weights, column)),
            exp(load(weights, width + column)),
            load(weights, 2 * width + column),
        )
        for hump in range(2):
            alpha, beta = within(w * betas[2 * hump]), within(v * betas[2 * hump + 1])
            lead += (2 * hump - 1) * (log_gamma(alpha + beta) - log_gamma(alpha) - log_gamma(beta))
            for k in range(n_free):
                store(out, (2 * hump * n_free + k) * width + column, alpha)
                store(out, ((2 * hump + 1) * n_free + k) * width + column, beta)
        for k in range(n_free):
            store(out, (4 * n_free + k) * width + column, lead + _odds(state, k, k * width + column))
