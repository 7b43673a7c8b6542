"""Moves of the memberships and of the profiles, with the aspects of their cells summed out.

A unit is a row or a column. Every cell's probability is linear in the share, so one pass scores several
values of it: the present one, and one from each other slice of a proposal that is cut into equal slices,
turned by a random amount. The choice among them by their importance weights is exact.
"""

import math
from typing import Any

import numpy as np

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
    log_sum,
    registers,
    smaller,
    split,
    spread,
    store,
    uniform,
    where,
)

N_SLICES = 6
#: A tail's part of the proposal under a tiny concentration, and under a large one.
MOST_TAIL, LEAST_TAIL = 0.25, 0.005
#: Probabilities are held times SCALE. Then SUMS of them multiply within float32, unless a value is hopeless.
SCALE = 256.0
#: A share's logarithm counts as at least this: products of smaller ones are subnormal, and slow to compute.
LEAST_LOG = -25
#: What the scratch holds for each slice.
ODDS, SHARE, FACTOR, TWOS, HEIGHT, N_FIELDS = (WIDTH * field for field in range(6))


@inlined
def new_scratch() -> np.ndarray:
    return aligned_zeros(N_SLICES * N_FIELDS)


@inlined
def sigmoid(odds: Any) -> Any:
    small = exp(larger(smaller(odds, 0 - odds), LEAST_LOG))
    return where(odds < 0, small, 1) / (1 + small)


@inlined
def softmax(logs: np.ndarray, start: int, stop: int, shares: np.ndarray) -> None:
    """Fill in ``shares`` (component, lane) from ``start`` up to ``stop``. They may be the ``logs``."""
    peak, whole = spread(-3e38), spread(0)
    for at in range(start * WIDTH, stop * WIDTH, WIDTH):
        peak = larger(peak, load(logs, at))
    for at in range(start * WIDTH, stop * WIDTH, WIDTH):
        store(shares, at, exp(larger(load(logs, at) - peak, LEAST_LOG)))
        whole += load(shares, at)
    for at in range(start * WIDTH, stop * WIDTH, WIDTH):
        store(shares, at, load(shares, at) / whole)


@inlined
def propose(odds: Any, alpha: Any, beta: Any, edge: float, stream: np.ndarray, scratch: np.ndarray) -> None:
    """Values for the log-odds of a Beta(alpha, beta) share, each with the log of prior over proposal.

    The proposal is flat within ``edge`` of 0, and has the prior's tails beyond.
    """
    low = LEAST_TAIL + MOST_TAIL / (1 + edge * edge * alpha * alpha)
    high = LEAST_TAIL + MOST_TAIL / (1 + edge * edge * beta * beta)
    flat = (1 - low - high) * (0.5 / edge)
    tail = exp(where(odds < 0, alpha * (odds + edge), beta * (edge - odds)))
    place = where(odds < -edge, low * tail, where(odds > edge, 1 - high * tail, low + flat * (odds + edge)))
    place -= uniform(stream) * (1 / N_SLICES)
    below, above, between = log(low * alpha), log(high * beta), log(flat)
    per_low, per_high, per_flat, per_alpha, per_beta = 1 / low, 1 / high, 1 / flat, 1 / alpha, 1 / beta
    for index in range(N_SLICES):
        value = odds
        if index:
            turned = place + (index + uniform(stream)) * (1 / N_SLICES)
            turned = where(turned > 1, turned - 1, turned)
            depth = log(larger(where(turned < low, turned * per_low, (1 - turned) * per_high), 1e-10))
            value = where(turned > 1 - high, edge - depth * per_beta, (turned - low) * per_flat - edge)
            value = where(turned < low, depth * per_alpha - edge, value)
        small = exp(larger(smaller(value, 0 - value), LEAST_LOG))
        # In its tails the proposal falls as the prior does, so the ratio of the two stays at the edge's.
        inside = smaller(larger(value, -edge), edge)
        height = alpha * smaller(inside, 0) - beta * larger(inside, 0) - (alpha + beta) * log(1 + small)
        at = index * N_FIELDS
        store(scratch, at + HEIGHT, height - where(value < -edge, below, where(value > edge, above, between)))
        store(scratch, at + ODDS, value)
        store(scratch, at + SHARE, where(value < 0, small, 1) / (1 + small))
        store(scratch, at + FACTOR, spread(1))
        store(scratch, at + TWOS, spread(0))


@inlined
def score(
    signs: np.ndarray,
    base: np.ndarray,
    theirs: np.ndarray,
    moved: int,
    line: tuple[Any, ...],
    scratch: np.ndarray,
) -> None:
    """Multiply up the probabilities of the cells, whose ``signs`` (cell, lane) are as for `SummedChain`.

    At a share of 0 a cell is a 1 with probability p = ``base`` (component, lane) . ``theirs`` (component,
    cell). With ``line`` = (reach, shift, fade), the slope is reach * theirs[moved] + shift - fade * p.
    """
    (reach, shift, fade), (n_components, n_cells) = line, theirs.shape
    at_zero, slopes = registers(), registers()
    for block in range(n_cells // SUMS):
        first = block * SUMS
        for step in range(SUMS):
            store(at_zero, step * WIDTH, spread(0))
        for k in range(n_components):
            weight = load(base, k * WIDTH) * SCALE
            for step in range(SUMS):
                add_to(at_zero, step * WIDTH, weight * load_one(theirs, k * n_cells + first + step))
        for step in range(SUMS):
            sign, chance = load(signs, (first + step) * WIDTH), load(at_zero, step * WIDTH)
            slope = (
                reach * SCALE * load_one(theirs, moved * n_cells + first + step)
                + shift * SCALE
                - fade * chance
            )
            store(slopes, step * WIDTH, sign * slope)
            store(at_zero, step * WIDTH, sign * chance + (SCALE - SCALE * larger(sign, 0)))
        for at in range(0, len(scratch), N_FIELDS):
            share, product = load(scratch, at + SHARE), load(scratch, at + FACTOR)
            for step in range(SUMS):
                product *= load(at_zero, step * WIDTH) + share * load(slopes, step * WIDTH)
            factor, twos = split(larger(product, 1e-36))
            store(scratch, at + FACTOR, factor)
            add_to(scratch, at + TWOS, twos)


@inlined
def chosen_odds(stream: np.ndarray, scratch: np.ndarray) -> Any:
    """Pick another value by its weight, and accept it as Liu's Metropolised Gibbs step does."""
    others = spread(0)
    for at in range(N_FIELDS, len(scratch), N_FIELDS):
        height = (load(scratch, at + TWOS) - load(scratch, TWOS)) * math.log(2)
        height += load(scratch, at + HEIGHT) - load(scratch, HEIGHT)
        weight = load(scratch, at + FACTOR) * exp(larger(height, -60))
        store(scratch, at + FACTOR, weight)
        others += weight
    target, running, odds, rest = others * uniform(stream), spread(0), spread(0), spread(0)
    for at in range(N_FIELDS, len(scratch), N_FIELDS):
        weight, reached = load(scratch, at + FACTOR), running < target
        odds, rest = where(reached, load(scratch, at + ODDS), odds), where(reached, others - weight, rest)
        running += weight
    return where(uniform(stream) * (rest + load(scratch, FACTOR)) < others, odds, load(scratch, ODDS))


@inlined
def _edge(n_cells: int) -> float:
    """The log-odds past which a share explains next to none of this many cells."""
    return max(2.0, math.log(n_cells / 2))


@inlined
def _normalise(logs: np.ndarray, row: int, start: int, stop: int, left_out: int, shares: np.ndarray) -> Any:
    """Fill in the shares of one level without one of them, and take the log of their sum from their logs."""
    height, peak, size = logs.shape[1], spread(-3e38), spread(0)
    for k in range(start, stop):
        if k != left_out:
            peak = larger(peak, load(logs, k * height + row))
    for k in range(start, stop):
        share = spread(0) if k == left_out else exp(larger(load(logs, k * height + row) - peak, LEAST_LOG))
        store(shares, k * WIDTH, share)
        size += share
    scale, excess = 1 / size, log(size)
    for k in range(start, stop):
        store(shares, k * WIDTH, load(shares, k * WIDTH) * scale)
        store(logs, k * height + row, (load(logs, k * height + row) - peak) - excess)


@kernel
def move_rows(
    signs: np.ndarray,
    logs: np.ndarray,
    prior: np.ndarray,
    n_inner: int,
    profiles: np.ndarray,
    lines: np.ndarray,
    stream: np.ndarray,
    memberships: np.ndarray,
) -> None:
    """Move the shares that ``lines`` names, and fill in ``memberships`` (component, padded row).

    Shares have two levels: the first ``n_inner`` components, and the phantoms beside the inner ones' total.
    That total is the last entry of ``prior`` and of ``logs`` (component + 1, padded row), which holds the
    logarithms of sizes that the shares are proportional to. ``signs`` is (group, padded column, lane).
    """
    (n_components, height), edge = memberships.shape, _edge(profiles.shape[1])
    size = n_components + 1
    shares, base, scratch = aligned_zeros(size * WIDTH), aligned_zeros(size * WIDTH), new_scratch()
    for group in range(len(signs)):
        row = group * WIDTH
        for index in range(len(lines) + 1):
            moved = lines[index] if index < len(lines) else -1
            _normalise(logs, row, 0, n_inner, moved, shares)
            _normalise(logs, row, n_inner, size, moved, shares)
            inside = load(shares, n_components * WIDTH)
            for k in range(n_components):
                store(base, k * WIDTH, load(shares, k * WIDTH) * (inside if k < n_inner else spread(1)))
            if moved < 0:
                break
            reach, shift, beta = spread(1), spread(0), spread(0)
            if moved < n_inner:
                reach = inside
                for k in range(n_inner, n_components):
                    shift += load(base, k * WIDTH) * profiles[k, 0]
            for k in range(0 if moved < n_inner else n_inner, n_inner if moved < n_inner else size):
                if k != moved:
                    beta += load(prior, k * height + row)
            at = moved * height + row
            propose(load(logs, at), load(prior, at), beta, edge, stream, scratch)
            score(signs[group], base, profiles, moved, (reach, shift, spread(1)), scratch)
            store(logs, at, chosen_odds(stream, scratch))
        for k in range(n_components):
            store(memberships, k * height + row, load(base, k * WIDTH))


@kernel
def move_columns(
    signs: np.ndarray,
    odds: np.ndarray,
    prior: np.ndarray,
    memberships: np.ndarray,
    lines: np.ndarray,
    stream: np.ndarray,
    chances: np.ndarray,
) -> None:
    """Move the log-``odds`` (free component, padded column) that ``lines`` names, and fill in their chances.

    ``prior`` is as `Conjugate.summed` gives it, ``chances`` are (ones or zeros, component, padded column),
    and ``signs`` (group, padded row, lane).
    """
    (n_components, width), edge = chances[0].shape, _edge(memberships.shape[1])
    base, scratch = aligned_zeros(n_components * WIDTH), new_scratch()
    for group in range(width // WIDTH):
        for k in range(len(odds)):
            _set_chances(chances, odds, k * width + group * WIDTH)
        for moved in lines:
            for k in range(n_components):
                store(base, k * WIDTH, load(chances, k * width + group * WIDTH) * (k != moved))
            at = moved * width + group * WIDTH
            alpha, beta = load(prior, at), load(prior, odds.size + at)
            if len(prior) > 2:
                alpha = smaller(alpha, load(prior, 2 * odds.size + at))
                beta = smaller(beta, load(prior, 3 * odds.size + at))
            propose(load(odds, at), alpha, beta, edge, stream, scratch)
            if len(prior) > 2:
                _weigh_by_humps(prior, at, alpha, beta, scratch)
            score(signs[group], base, memberships, moved, (spread(1), spread(0), spread(0)), scratch)
            store(odds, at, chosen_odds(stream, scratch))
            _set_chances(chances, odds, at)


@inlined
def _weigh_by_humps(prior: np.ndarray, at: int, alpha: Any, beta: Any, scratch: np.ndarray) -> None:
    """Turn heights under the Beta with the heavier of each tail into those under the two Betas."""
    size = prior.size // len(prior)
    for field in range(0, len(scratch), N_FIELDS):
        odds = load(scratch, field + ODDS)
        rounding = log(1 + exp(larger(smaller(odds, 0 - odds), LEAST_LOG)))
        on, off = smaller(odds, 0) - rounding, smaller(0 - odds, 0) - rounding
        low = (load(prior, at) - alpha) * on + (load(prior, size + at) - beta) * off
        high = (load(prior, 2 * size + at) - alpha) * on + (load(prior, 3 * size + at) - beta) * off
        add_to(scratch, field + HEIGHT, log_sum(low, high + load(prior, 4 * size + at)))


@inlined
def _set_chances(chances: np.ndarray, odds: np.ndarray, at: int) -> None:
    store(chances, at, sigmoid(load(odds, at)))
    store(chances, chances[0].size + at, sigmoid(0 - load(odds, at)))
