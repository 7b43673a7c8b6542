"""Moves of the latent values of `TwoHumps`, with the profiles and their humps summed out."""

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
    SHARE_COUNT,
)

from ...runtime.kernels import uncounted
from ..kernels.gammas import log_gamma
from ..kernels.lanes import (
    WIDTH,
    aligned_zeros,
    exp,
    helper,
    inlined,
    kernel,
    larger,
    load,
    log,
    log_sum,
    smaller,
    spread,
    store,
    total,
    uniform,
    where,
)
from .columns import evidence_at

#: Places in a point. A joint step has one more, which shifts all the odds.
SPREAD, ODDS_SPREAD, N_JOINT = 4, 5, 7
NO_STEP, NUDGE = np.zeros(N_JOINT), 0.02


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
def _within(concentration: Any) -> Any:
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
def _of_share(odds: float) -> float:
    return -SHARE_COUNT * (abs(odds) + 2 * math.log1p(math.exp(-abs(odds))))


@inlined
def _betas(point: np.ndarray, step: np.ndarray) -> tuple[float, ...]:
    low = math.exp(point[0] + step[0]), math.exp(point[1] + step[1])
    return low[0], low[1], math.exp(point[2] + step[2]), math.exp(point[3] + step[3])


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
def score(
    state: State, step: np.ndarray, counts: np.ndarray, evidence: np.ndarray, heights: np.ndarray
) -> None:
    """Fill in the ``evidence`` (hump, component, column) and its mixture, after a joint step."""
    (n_free, width), weights = heights.shape, state.weights
    betas = _betas(state.point, step)
    power, odds_power = math.exp(step[SPREAD]), math.exp(step[ODDS_SPREAD])
    for column in range(0, width, WIDTH):
        w, v = exp(power * load(weights, column)), exp(power * load(weights, width + column))
        shift = odds_power * load(weights, 2 * width + column) + step[-1]
        for k in range(n_free):
            at = k * width + column
            store(evidence, at, evidence_at(counts, k, column, _within(w * betas[0]), _within(v * betas[1])))
            store(
                evidence,
                heights.size + at,
                evidence_at(counts, k, column, _within(w * betas[2]), _within(v * betas[3])),
            )
            store(heights, at, _mixed(evidence, at, shift + _odds(state, k, at)))


def _scored(state: State, counts: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """After each joint step, both humps' evidence and its mixture: (step, 3, component, padded column)."""
    found = np.empty((len(steps), 3, len(state.odds), state.weights.shape[1]), np.float32)
    for step, each in zip(steps, found, strict=True):
        score(state, step, counts, each[:2], each[2])
    return found


def leads(state: State, counts: np.ndarray) -> np.ndarray:
    """By how much the counts favour each value's high hump: (component, padded column)."""
    low, high, _ = _scored(state, counts, NO_STEP[None])[0]
    return high - low


def information(state: State, counts: np.ndarray) -> np.ndarray:
    """The sum (N_JOINT, N_JOINT) of the values' slopes times themselves, which shapes the joint steps."""
    heights = _scored(state, counts, NUDGE * np.eye(1 + N_JOINT, N_JOINT, -1))[:, 2].reshape(1 + N_JOINT, -1)
    slopes = (heights[1:] - heights[0]).astype(float) / NUDGE
    return slopes @ slopes.T


@kernel
def walk(
    state: State,
    counts: np.ndarray,
    steps: np.ndarray,
    noise: np.ndarray,
    stream: np.ndarray,
    is_high: np.ndarray,
) -> int:
    """Rounds of all the moves, and then a draw of the humps. Returns how many joint steps were taken.

    ``steps`` is (round, step, N_JOINT), and ``noise`` (round, at least step + 4 + component, 2) is uniform.
    """
    (n_free, width), point, odds, weights = is_high.shape, state.point, state.odds, state.weights
    room, trial, n_taken = np.empty((6, n_free, width), np.float32), np.zeros(N_JOINT), 0
    evidence, heights, new_evidence, new_heights = room[:2], room[2], room[3:5], room[5]
    score(state, trial, counts, evidence, heights)
    for turn in range(len(steps)):
        _move_weights(state, counts, evidence, heights, stream)
        for index in range(steps.shape[1]):
            step = steps[turn, index]
            for at in range(len(point)):
                trial[at] = point[at] + step[at]
            gain = log_prior(trial, state.usual_level) - log_prior(point, state.usual_level)
            if gain == -math.inf:
                continue
            score(state, step, counts, new_evidence, new_heights)
            for k in range(1 if state.tied else n_free):
                gain += _of_share(odds[k] + step[-1]) - _of_share(odds[k])
            for at in range(0, heights.size, WIDTH):
                gain += total(load(new_heights, at) - load(heights, at))
            if math.log(noise[turn, index, 0]) < gain:
                evidence, new_evidence, heights, new_heights = new_evidence, evidence, new_heights, heights
                for at in range(len(point)):
                    point[at] = trial[at]
                for k in range(n_free):
                    odds[k] += step[-1]
                for at in range(0, weights.size, WIDTH):
                    power = math.exp(step[SPREAD if at < 2 * width else ODDS_SPREAD])
                    store(weights, at, load(weights, at) * power)
                n_taken += 1
        _move_unseen(state, noise[turn, steps.shape[1] :], trial)
        if not state.tied:
            _move_shares(state, evidence, heights, noise[turn, -n_free:])
    for at in range(0, is_high.size, WIDTH):
        lead = load(evidence, is_high.size + at) - load(evidence, at) + load(weights, 2 * width + at % width)
        lead += _odds(state, at // width, at)
        store(is_high, at, where(uniform(stream) * (1 + exp(0 - lead)) < 1, spread(1), 0))
    return n_taken


@helper
def _move_weights(
    state: State, counts: np.ndarray, evidence: np.ndarray, heights: np.ndarray, stream: np.ndarray
) -> None:
    """Each column's weight of alpha, of beta, of both, which keeps the means, and twice that of its odds."""
    (n_free, width), betas, weights = heights.shape, _betas(state.point, NO_STEP), state.weights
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
                            counts, k, column, _within(w * betas[2 * hump]), _within(v * betas[2 * hump + 1])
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


@helper
def _move_unseen(state: State, noise: np.ndarray, new: np.ndarray) -> None:
    """Steps that the counts do not feel: each weight's level against the humps', and each spread.

    ``new`` is room for a point.
    """
    point, weights, n_columns = state.point, state.weights, state.n_columns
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


@helper
def _move_shares(state: State, evidence: np.ndarray, heights: np.ndarray, noise: np.ndarray) -> None:
    width = heights.shape[1]
    trial = aligned_zeros(width)
    for k in range(len(noise)):
        size, level = noise[k, 0], noise[k, 1]
        new = state.odds[k] + (2 * size - 1) * 12 / math.sqrt(state.n_columns)
        gain = _of_share(new) - _of_share(state.odds[k])
        for column in range(0, width, WIDTH):
            odds = load(state.weights, 2 * width + column) + load(state.pull, k * width + column) + new
            store(trial, column, _mixed(evidence, k * width + column, odds))
            gain += total(load(trial, column) - load(heights, k * width + column))
        if math.log(level) < gain:
            state.odds[k] = new
            for column in range(0, width, WIDTH):
                store(heights, k * width + column, load(trial, column))


@kernel
def humps_by_value(state: State, out: np.ndarray) -> None:
    """Fill in ``out`` (5, component, padded column), as `Conjugate.summed` describes it."""
    (_, n_free, width), betas, weights = out.shape, _betas(state.point, NO_STEP), state.weights
    for column in range(0, width, WIDTH):
        w, v, lead = (
            exp(load(weights, column)),
            exp(load(weights, width + column)),
            load(weights, 2 * width + column),
        )
        for hump in range(2):
            alpha, beta = _within(w * betas[2 * hump]), _within(v * betas[2 * hump + 1])
            lead += (2 * hump - 1) * (log_gamma(alpha + beta) - log_gamma(alpha) - log_gamma(beta))
            for k in range(n_free):
                store(out, (2 * hump * n_free + k) * width + column, alpha)
                store(out, ((2 * hump + 1) * n_free + k) * width + column, beta)
        for k in range(n_free):
            store(out, (4 * n_free + k) * width + column, lead + _odds(state, k, k * width + column))
