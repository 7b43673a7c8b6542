"""Hamiltonian paths of all the latent values of `TwoHumps`, with the profiles and their humps summed out.

The humps' levels, the spreads, the shares and the columns' weights each hold the others still, so they move
together. A place holds the two humps' mean log-odds, the logarithms of their sharpness and of the two
spreads, and the components' odds. The weights go along as standard normal values, and follow their spreads.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from ppl_models.priors.humps import (
    LEAST_CONCENTRATION,
    LEVEL_SD,
    LIMITS,
    LOG_EXCESS,
    LOG_GAP,
    LOG_SPREAD,
    SHARE_COUNT,
)

from ..kernels.gammas import digamma_gap
from ..kernels.lanes import (
    WIDTH,
    add_to,
    exp,
    helper,
    inlined,
    kernel,
    load,
    log,
    log_sum,
    smaller,
    spread,
    store,
    total,
    where,
)
from .columns import evidence_at
from .hump_moves import ODDS_SPREAD, SPREAD, State, within

#: Where the sharpnesses and the odds begin in a place.
SHARPNESS, ODDS = 2, 6
#: What `_measure` finds for each value, after its slopes in the logarithms of the four concentrations.
OF_ODDS, LOW, HIGH, HEIGHT, N_FIELDS = range(4, 9)
#: About the curvature that the priors alone give.
LEAST_INFORMATION = 0.7


class Shape(NamedTuple):
    """What turns momenta into moves: ``root`` (place, momentum), and the weights' ``sds`` like them."""

    root: np.ndarray
    sds: np.ndarray


def place_of(state: State) -> np.ndarray:
    low, other, high, last, *spreads = state.point.tolist()
    excess = [math.exp(a) + math.exp(b) - LEAST_CONCENTRATION for a, b in ((low, other), (high, last))]
    return np.array([low - other, high - last, *map(math.log, excess), *spreads, *state.odds])


def measured(state: State, counts: np.ndarray) -> np.ndarray:
    """What `_measure` finds (field, component, padded column) at the present state."""
    found = np.empty((N_FIELDS, *state.pull.shape), np.float32)
    _measure(state, counts, found)
    return found


def information(state: State, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sums of the values' slopes times themselves: (place, place), and for each standard weight."""
    found, place, size = measured(state, counts).astype(float), place_of(state), len(state.odds)
    ones, zeros, means = found[0:4:2], found[1:4:2], expit(place[:SHARPNESS, None, None])
    by_weight = np.stack([ones.sum(0), zeros.sum(0), found[OF_ODDS]])
    by_spread = by_weight * state.weights[:, None]
    by_sharpness = (ones + zeros) * expit(place[SHARPNESS:SPREAD, None, None] - math.log(LEAST_CONCENTRATION))
    shared = np.stack([*(ones - means * (ones + zeros)), *by_sharpness, by_spread[:2].sum(0), by_spread[2]])
    among, flat = np.zeros((ODDS + size,) * 2), shared.reshape(ODDS, -1)
    among[:ODDS, :ODDS] = flat @ flat.T
    among[:ODDS, ODDS:] = (shared * found[OF_ODDS]).sum(2)
    among[ODDS:, :ODDS], among[ODDS:, ODDS:] = among[:ODDS, ODDS:].T, np.diag((found[OF_ODDS] ** 2).sum(1))
    return among, (by_weight**2).sum(1) * np.exp(2 * place[[SPREAD, SPREAD, ODDS_SPREAD], None])


def shape_for(state: State, among: np.ndarray, of_weights: np.ndarray, moves_weights: bool) -> Shape:
    """From `information`. Tied odds have one momentum."""
    basis = np.eye(len(among))
    if state.tied:
        basis = np.c_[basis[:, :ODDS], basis[:, ODDS:].sum(1)]
    mass = basis.T @ among @ basis + LEAST_INFORMATION * np.eye(basis.shape[1])
    sds = (np.arange(of_weights.shape[1]) < state.n_columns * moves_weights) / np.sqrt(1 + of_weights)
    return Shape(basis @ np.linalg.inv(np.linalg.cholesky(mass)).T, sds.astype(np.float32))


@kernel
def _measure(state: State, counts: np.ndarray, found: np.ndarray) -> None:
    (n_free, width), point, weights, size = state.pull.shape, state.point, state.weights, state.pull.size
    for column in range(0, width, WIDTH):
        w, v = exp(load(weights, column)), exp(load(weights, width + column))
        for hump in range(2):
            alpha, beta = within(w * math.exp(point[2 * hump])), within(v * math.exp(point[2 * hump + 1]))
            # A concentration that has stopped at its limit has no slope.
            by_alpha, by_beta = where(alpha < LIMITS[1], alpha, 0), where(beta < LIMITS[1], beta, 0)
            for k in range(n_free):
                at = k * width + column
                ones, zeros = load(counts, at), load(counts, counts[0].size + at)
                both = digamma_gap(alpha + beta, ones + zeros)
                store(found, 2 * hump * size + at, by_alpha * (digamma_gap(alpha, ones) - both))
                store(found, (2 * hump + 1) * size + at, by_beta * (digamma_gap(beta, zeros) - both))
                store(found, (LOW + hump) * size + at, evidence_at(counts, k, column, alpha, beta))
        for k in range(n_free):
            at = k * width + column
            odds = load(weights, 2 * width + column) + load(state.pull, at) + state.odds[k]
            # Each hump's log chance is taken first, since large odds would swallow the evidence.
            of_low, of_high = smaller(0 - odds, 0), smaller(odds, 0)
            rounding = log(1 + exp(of_low + of_high))
            of_low, of_high = of_low - rounding, of_high - rounding
            low, high = load(found, LOW * size + at) + of_low, load(found, HIGH * size + at) + of_high
            chance = 1 / (1 + exp(low - high))
            store(found, HEIGHT * size + at, log_sum(low, high))
            store(found, OF_ODDS * size + at, chance - exp(of_high))
            for side in range(4):
                store(
                    found,
                    side * size + at,
                    load(found, side * size + at) * (chance if side > 1 else 1 - chance),
                )


@inlined
def _normal(value: float, law: tuple[float, float]) -> tuple[float, float]:
    """The log density and its slope."""
    score = (value - law[0]) / law[1]
    return -score * score / 2, -score / law[1]


@helper
def _of_prior(state: State, place: np.ndarray, slopes: np.ndarray) -> float:
    """A place's log density. Its ``slopes`` are filled in."""
    gap = place[1] - place[0]
    if not gap > 0:
        return -math.inf
    height, by_level = _normal((place[0] + place[1]) / 2, (state.usual_level, LEVEL_SD))
    of_gap, by_gap = _normal(math.log(gap), LOG_GAP)
    slopes[0], slopes[1] = by_level / 2 - (by_gap - 1) / gap, by_level / 2 + (by_gap - 1) / gap
    height += of_gap - math.log(gap)
    for at in range(SHARPNESS, ODDS):
        own, slopes[at] = _normal(place[at], LOG_EXCESS if at < SPREAD else LOG_SPREAD)
        height += own
    count = SHARE_COUNT / (len(state.odds) if state.tied else 1)
    for at in range(ODDS, len(place)):
        height -= 2 * count * math.log(math.cosh(place[at] / 2))
        slopes[at] = -count * math.tanh(place[at] / 2)
    return height


@helper
def _take(state: State, place: np.ndarray, normals: np.ndarray) -> None:
    for hump in range(2):
        whole = math.log(LEAST_CONCENTRATION + math.exp(place[SHARPNESS + hump]))
        state.point[2 * hump] = whole - math.log1p(math.exp(-place[hump]))
        state.point[2 * hump + 1] = state.point[2 * hump] - place[hump]
    state.point[SPREAD], state.point[ODDS_SPREAD] = place[SPREAD], place[ODDS_SPREAD]
    for k in range(len(state.odds)):
        state.odds[k] = place[ODDS + k]
    width = normals.shape[1]
    for side in range(3):
        scale = math.exp(place[SPREAD if side < 2 else ODDS_SPREAD])
        for at in range(side * width, (side + 1) * width, WIDTH):
            store(state.weights, at, load(normals, at) * scale)


@helper
def _add_slopes(
    state: State, place: np.ndarray, found: np.ndarray, slopes: np.ndarray, pulls: np.ndarray
) -> None:
    """Add the counts' part to a place's ``slopes``, and fill in ``pulls`` with that of the weights."""
    (n_free, width), size = state.pull.shape, state.pull.size
    for at in range(0, pulls.size, WIDTH):
        store(pulls, at, spread(0))
    for field in range(OF_ODDS + 1):
        side = 2 if field == OF_ODDS else field % 2
        for k in range(n_free):
            whole: Any = spread(0)
            for column in range(0, width, WIDTH):
                slope = load(found, field * size + k * width + column)
                add_to(pulls, side * width + column, slope)
                whole += slope
            if field == OF_ODDS:
                slopes[ODDS + k] += total(whole)
                continue
            mean, excess = 1 / (1 + math.exp(-place[field // 2])), math.exp(place[SHARPNESS + field // 2])
            slopes[field // 2] += total(whole) * (1 - side - mean)
            slopes[SHARPNESS + field // 2] += total(whole) * excess / (LEAST_CONCENTRATION + excess)
    for at in range(0, pulls.size, WIDTH):
        slopes[SPREAD if at < 2 * width else ODDS_SPREAD] += total(load(pulls, at) * load(state.weights, at))


@kernel
def travel(
    state: State,
    counts: np.ndarray,
    place: np.ndarray,
    normals: np.ndarray,
    momenta: tuple[np.ndarray, np.ndarray],
    shape: Shape,
    step: float,
    n_leaps: int,
    found: np.ndarray,
) -> float:
    """Move the state, with its ``place`` and ``normals``, along a path. Return the gain in log density.

    ``found`` is `measured` at the start, and then at the end.
    """
    (push, pushes), (root, sds), (n_free, width) = momenta, shape, state.pull.shape
    slopes, pulls, gain = np.empty_like(place), np.empty_like(normals), 0.0
    for leap in range(n_leaps + 1):
        height = _of_prior(state, place, slopes)
        if not height > -math.inf:
            return -math.inf
        if leap:
            _take(state, place, normals)
            _measure(state, counts, found)
        _add_slopes(state, place, found, slopes, pulls)
        sign, is_inside = (leap == n_leaps) - (leap == 0), 0 < leap < n_leaps
        kick, drift = step * (1 if is_inside else 0.5), step * (leap < n_leaps)
        for at in range(0, n_free * width * (not is_inside), WIDTH):
            height += total(load(found, HEIGHT * n_free * width + at))
        for axis in range(len(push)):
            before = push[axis]
            for at in range(len(place)):
                push[axis] += kick * root[at, axis] * slopes[at]
            height -= (push[axis] if leap else before) ** 2 / 2
        for side in range(3):
            scale = math.exp(place[SPREAD if side < 2 else ODDS_SPREAD])
            for at in range(side * width, (side + 1) * width, WIDTH):
                normal, old, sd = load(normals, at), load(pushes, at), load(sds, at)
                new = old + sd * (load(pulls, at) * scale - normal) * kick
                height -= total(normal * normal + (new * new if leap else old * old)) / 2
                store(pushes, at, new)
                store(normals, at, normal + sd * new * drift)
        for axis in range(len(push)):
            for at in range(len(place)):
                place[at] += drift * root[at, axis] * push[axis]
        gain += sign * height
    return gain
