"""A move between modes: merge two or three components, and split their cells afresh.

Rows are placed one by one, in a random order, under the profiles that the rows before them predict. A row's
shares are picked among a few draws from their prior. The product of the rows' mean likelihoods estimates the
evidence, and the same for the present split gives an exact Metropolis ratio. It extends Dahl's (2003)
sequential allocation from classes to shares.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...runtime.kernels import uncounted
from ..kernels.draws import choose, log_gamma_draw
from ..kernels.lanes import (
    WIDTH,
    aligned_zeros,
    exp,
    kernel,
    larger,
    load,
    load_one,
    log,
    padded,
    random_stream,
    split,
    spread,
    store,
    total,
    uniform,
    where,
)
from ..updaters import Priors
from ..updaters.conjugate import draw_shares
from .summed_moves import LEAST_LOG, softmax

#: A chance counts as at least this, so that the product of two stays a normal float32.
LEAST_CHANCE = 1e-18


class Split(NamedTuple):
    """The merged components' ``aspects`` (row, padded column), else -1, and ``shares`` (row, merged).

    ``betas`` (5, merged, padded column) are their profiles' posterior, as `Conjugate.mixture`.
    """

    aspects: np.ndarray
    shares: np.ndarray
    betas: np.ndarray


def resplit(
    codes: np.ndarray,
    memberships: np.ndarray,
    chances: np.ndarray,
    merged: np.ndarray,
    priors: Priors,
    rng: np.random.Generator,
) -> bool:
    """Whether it changed the ``merged`` components in `SummedChain`'s ``memberships`` and ``chances``."""
    n_rows, stream = len(codes), random_stream(rng)
    sums = memberships[merged, :n_rows].sum(0)
    gamma = np.broadcast_to(priors.rows.concentration(), (len(memberships), n_rows))[merged]
    prior = priors.columns.mixture()[:, merged]
    aspects = _aspects(codes, memberships, chances, merged, stream)
    old = Split(aspects, (memberships[merged, :n_rows] / sums).T.copy(), padded(prior, 1))
    new = Split(*map(np.copy, old))
    given = codes, gamma.T.astype(np.float32, order="C"), rng.permutation(n_rows), stream
    if not -rng.standard_exponential() < allocate(new, False, *given) - allocate(old, True, *given):
        return False
    memberships[merged, :n_rows] = sums * new.shares.T
    betas = new.betas.astype(float)
    either = np.where(rng.logistic(size=betas[4].shape) < betas[4], betas[2:4], betas[:2])
    chances[:, merged] = draw_shares(either, rng).clip(min=math.exp(LEAST_LOG))
    return True


@kernel
def _aspects(
    codes: np.ndarray, memberships: np.ndarray, chances: np.ndarray, merged: np.ndarray, stream: np.ndarray
) -> np.ndarray:
    (size, height), width, aspects = memberships.shape, codes.shape[1], np.empty_like(codes)
    weights = aligned_zeros(size * WIDTH)
    for row in range(len(codes)):
        for column in range(0, width, WIDTH):
            x, whole, found = load(codes, row * width + column), spread(0), spread(-1)
            for k in range(size):
                at = k * width + column
                chance = where(x > 0, load(chances, at), load(chances, size * width + at))
                store(weights, k * WIDTH, load_one(memberships, k * height + row) * chance)
                whole += load(weights, k * WIDTH)
            left = whole * uniform(stream)
            for place in range(len(merged)):
                found = where(left < 0, found, where(left < load(weights, merged[place] * WIDTH), place, -1))
                left -= load(weights, merged[place] * WIDTH)
            store(aspects, row * width + column, where(x < 0, -1, found))
    return aspects


@uncounted
def _predict(betas: np.ndarray, at: int, x: Any) -> tuple[Any, Any]:
    """The chance of x, and the second Beta's over the first one's."""
    size = betas.size // 5
    a, b, c, d = (
        load(betas, at),
        load(betas, size + at),
        load(betas, 2 * size + at),
        load(betas, 3 * size + at),
    )
    first, second = where(x > 0, a, b) / (a + b), where(x > 0, c, d) / (c + d)
    odds = exp(load(betas, 4 * size + at))
    return larger((first + odds * second) / (1 + odds), LEAST_CHANCE), second / first


@kernel
def allocate(
    own: Split, is_kept: bool, codes: np.ndarray, gamma: np.ndarray, order: np.ndarray, stream: np.ndarray
) -> float:
    """Fill in a split, or follow one that ``is_kept``, and return the logarithm of its weight.

    Each lane is a candidate for a row's shares. Dirichlet(gamma) is the mixture of Dirichlet(gamma + 1 in k)
    in the proportions gamma, and the lanes are dealt out among those, so that every corner gets its turn.
    """
    (aspects, shares, betas), size, width, weight = own, gamma.shape[1], codes.shape[1], 0.0
    predicted, gains = aligned_zeros(size * width), aligned_zeros(size * width)
    candidates, heights, ones = aligned_zeros(size * WIDTH), aligned_zeros(WIDTH), aligned_zeros(WIDTH)
    corners, levels, cells = aligned_zeros(WIDTH), aligned_zeros(WIDTH), np.empty(width, np.intp)
    for lane in range(WIDTH):
        corners[lane], ones[lane] = lane % size, 1
    for row in order:
        n_cells = 0
        for column in range(width):
            cells[n_cells] = column
            n_cells += aspects[row, column] >= 0
        for at in range(0, size * width, WIDTH):
            chance, gain = _predict(betas, at, load(codes, row * width + at % width))
            store(predicted, at, chance)
            store(gains, at, gain)
        prior, prior_sum = spread(0), np.float32(0)
        for k in range(size):
            is_corner = where(load(corners, 0) == k, 1, 0)
            store(candidates, k * WIDTH, log_gamma_draw(is_corner + gamma[row, k], stream))
            prior_sum += gamma[row, k]
            prior += is_corner * (gamma[row, k] / total(is_corner))
        softmax(candidates, 0, size, candidates)
        store(levels, 0, uniform(stream))
        if is_kept:
            corner, left = 0, levels[0] - shares[row, 0]
            while left > 0 and corner < size - 1:
                corner, left = corner + 1, left - shares[row, corner + 1]
            for k in range(size):
                candidates[k * WIDTH + corner] = shares[row, k]
        product, twos = prior / prior_sum, spread(0)
        for column in cells[:n_cells]:
            chance = spread(0)
            for k in range(size):
                chance += load(candidates, k * WIDTH) * load_one(predicted, k * width + column)
            product, more = split(product * chance)
            twos += more
        store(heights, 0, twos)
        most = heights[0]
        for lane in range(WIDTH):
            most = max(most, heights[lane])
        store(heights, 0, product * exp((twos - most) * math.log(2)))
        weight += most * math.log(2) + math.log(total(load(heights, 0)))
        if not is_kept:
            lane = min(choose(heights, ones, 0, WIDTH, load_one(levels, 0), levels), WIDTH - 1)
            for k in range(size):
                shares[row, k] = candidates[k * WIDTH + lane]
        _place_cells(own, is_kept, codes, row, predicted, gains, stream)
    return weight


@uncounted
def _place_cells(
    own: Split, is_kept: bool, codes: Any, row: int, predicted: Any, gains: Any, stream: np.ndarray
) -> None:
    (aspects, shares, betas), (_, size, width) = own, own.betas.shape
    for column in range(0, width, WIDTH):
        x, found = load(codes, row * width + column), load(aspects, row * width + column)
        if not is_kept:
            left, new = spread(0), spread(0)
            for k in range(size):
                left += load(predicted, k * width + column) * shares[row, k]
            left *= uniform(stream)
            for k in range(size - 1):
                left -= load(predicted, k * width + column) * shares[row, k]
                new += where(left > 0, 1, 0)
            found = where(found < 0, found, new)
            store(aspects, row * width + column, found)
        for k in range(size):
            at, taken = k * width + column, where(found == k, 1, 0)
            for side in range(4):
                place = side * size * width + at
                store(betas, place, load(betas, place) + taken * (1 - x if side % 2 else x))
            place = 4 * size * width + at
            store(betas, place, load(betas, place) + taken * log(load(gains, at)))
