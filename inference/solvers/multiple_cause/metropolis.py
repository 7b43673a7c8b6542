"""Metropolis updates of one factor given the other. Each lane holds a unit: a row, or else a column.

The tally of the other causes' votes is rebuilt for each cause, and never found by subtracting or dividing,
so nothing drifts and no vote is too strong to take back. Causes go in groups of about sqrt(K) that share the
tally from outside the group, which keeps the rebuilding cheap.
"""

from typing import Any

import numpy as np

from ..kernels.lanes import (
    WIDTH,
    aligned_zeros,
    exp,
    inlined,
    kernel,
    larger,
    load,
    load_one,
    log,
    log_sum,
    smaller,
    spread,
    store,
    uniform,
    where,
)
from ..regression.families import LOGIT_LIMIT
from .kernels import chance, no_votes, sign_of, with_vote

TALLY = 4 * WIDTH
LEAP, N_MOVES = 0, 3
TARGET_ACCEPTANCE = 0.3
# Longer steps would seldom find the narrow range where the data hold a value. Leaps cover the tails.
LONGEST_STEP = 5.0


@inlined
def _load_tally(tallies: np.ndarray, cell: int) -> Any:
    at = cell * TALLY
    return (
        load(tallies, at),
        load(tallies, at + WIDTH),
        load(tallies, at + 2 * WIDTH),
        load(tallies, at + 3 * WIDTH),
    )


@inlined
def _store_tally(tallies: np.ndarray, cell: int, tally: Any) -> None:
    at = cell * TALLY
    store(tallies, at, tally[0])
    store(tallies, at + WIDTH, tally[1])
    store(tallies, at + 2 * WIDTH, tally[2])
    store(tallies, at + 3 * WIDTH, tally[3])


@inlined
def _with_votes(tally: Any, mine: np.ndarray, theirs: np.ndarray, cell: int, start: int, stop: int) -> Any:
    for cause in range(start, stop):
        tally = with_vote(tally, load(mine, cause * WIDTH) * load_one(theirs, cell * theirs.shape[1] + cause))
    return tally


@inlined
def _log_likelihood(
    mixing: int, signs: np.ndarray, tallies: np.ndarray, value: Any, theirs: np.ndarray, cause: int
) -> Any:
    """The units' log-likelihood with one more cause, as a rounded sum and its excess (Kahan)."""
    rounded, excess = spread(0), spread(0)
    for first in range(0, len(signs) // WIDTH, 2):
        pair = spread(1)
        for cell in range(first, first + 2):
            vote = value * load_one(theirs, cell * theirs.shape[1] + cause)
            pair *= chance(mixing, with_vote(_load_tally(tallies, cell), vote), load(signs, cell * WIDTH))
        term = log(pair) - excess
        excess = ((rounded + term) - rounded) - term
        rounded += term
    return rounded, excess


@inlined
def value_of(logit: Any, low: float) -> Any:
    return low + (1 - low) / (1 + exp(0 - smaller(larger(logit, -LOGIT_LIMIT), LOGIT_LIMIT)))


@inlined
def _tails(logit: Any, alpha: Any, beta: Any) -> Any:
    """The log density of two exponential tails that meet at 0."""
    return alpha * smaller(logit, 0) - beta * larger(logit, 0)


@inlined
def _rounding_off(logit: Any, alpha: Any, beta: Any) -> Any:
    """What the log density of a Beta's logit has beyond `_tails`."""
    return (0 - alpha - beta) * log(1 + exp(smaller(logit, 0 - logit)))


@inlined
def _normal(stream: np.ndarray) -> Any:
    """Box and Muller's, with the series of the sine."""
    angle, radius = (uniform(stream) - 0.5) * np.pi, exp(0.5 * log(larger(-2 * log(uniform(stream)), 1e-30)))
    square = angle * angle
    tail = 1 - square * (1 / 42) * (1 - square * (1 / 72) * (1 - square * (1 / 110)))
    return radius * angle * (1 - square * (1 / 6) * (1 - square * (1 / 20) * tail))


@inlined
def _of_hump(logit: Any, humps: np.ndarray, at: int) -> Any:
    width = load_one(humps, at + 3)
    gap = (logit - load_one(humps, at)) / width
    return log(larger(load_one(humps, at + 6), 1e-30) / width) - 0.5 * gap * gap


@inlined
def _of_humps(logit: Any, humps: np.ndarray, at: int) -> Any:
    two = log_sum(_of_hump(logit, humps, at), _of_hump(logit, humps, at + 1))
    return log_sum(two, _of_hump(logit, humps, at + 2))


@inlined
def _chosen(side: Any, humps: np.ndarray, at: int, part: int) -> Any:
    """The centre or the width of the hump into whose share ``side`` falls."""
    first, own = load_one(humps, at + 6), at + 3 * part
    later = where(side < first + load_one(humps, at + 7), load_one(humps, own + 1), load_one(humps, own + 2))
    return where(side < first, load_one(humps, own), later)


@inlined
def propose(move: int, logit: Any, step: Any, prior: Any, cause: int, at: int, stream: np.ndarray) -> Any:
    """New logits, and the log of the prior ratio times the Hastings ratio."""
    alphas, betas, _, humps = prior
    side, size, alpha, beta = uniform(stream), uniform(stream), load(alphas, at), load(betas, at)
    # Steps that are never tiny mix faster than Gaussian ones.
    new, ratio, own = logit + step * (0.5 + size) * where(side < 0.5, -1, 1), spread(0), 9 * cause
    if cause < len(humps):
        if move == LEAP:
            new = _chosen(side, humps, own, 0) + _chosen(side, humps, own, 1) * _normal(stream)
        else:
            ratio = _of_humps(new, humps, own) - _of_humps(logit, humps, own)
    else:
        if move == LEAP:
            # A fresh draw from the prior's tails switches a cause on or off in one move.
            new = log(size) * where(side < beta / (alpha + beta), 1 / alpha, -1 / beta)
        else:
            ratio = _tails(new, alpha, beta) - _tails(logit, alpha, beta)
        ratio += _rounding_off(new, alpha, beta) - _rounding_off(logit, alpha, beta)
    return new, ratio


@inlined
def _read_signs(codes: np.ndarray, first: int, signs: np.ndarray) -> None:
    """Turn the codes of WIDTH units into signs (cell, lane). Whatever lies past the table is missing."""
    for at in range(0, len(signs), WIDTH):
        store(signs, at, spread(-1))
    for lane in range(min(WIDTH, len(codes) - first)):
        for cell in range(codes.shape[1]):
            signs[cell * WIDTH + lane] = codes[first + lane, cell]
    for at in range(0, len(signs), WIDTH):
        store(signs, at, sign_of(load(signs, at)))


@kernel
def update_units(
    mixing: int,
    codes: np.ndarray,
    first_unit: int,
    logits: np.ndarray,
    steps: np.ndarray,
    own: np.ndarray,
    theirs: np.ndarray,
    prior: tuple[np.ndarray, np.ndarray, float, np.ndarray],
    streams: np.ndarray,
    adaptation: float,
) -> None:
    """Update each cause's value in the units whose ``codes`` (unit, cell) are given.

    ``logits``, ``steps``, the values ``own`` and the prior's two arrays are (cause, padded unit). The other
    factor, ``theirs``, is (padded cell, cause). ``streams`` has one for every WIDTH units.
    """
    low = prior[2]
    n_causes, group_size = len(own), int(np.sqrt(len(own))) + 1
    # Cells are scored in pairs.
    n_cells = codes.shape[1] + codes.shape[1] % 2
    signs, mine = aligned_zeros(n_cells * WIDTH), aligned_zeros(n_causes * WIDTH)
    outside, tallies = aligned_zeros(n_cells * TALLY), aligned_zeros(n_cells * TALLY)
    for first in range(0, len(codes), WIDTH):
        unit = first_unit + first
        stream = streams[unit // WIDTH]
        _read_signs(codes, first, signs)
        for cause in range(n_causes):
            store(mine, cause * WIDTH, load(own, cause * own.shape[1] + unit))
        rounded, excess = spread(0), spread(0)
        for cause in range(len(logits)):
            start = cause - cause % group_size
            stop = min(start + group_size, n_causes)
            if cause == start:
                for cell in range(n_cells):
                    tally = _with_votes(no_votes(), mine, theirs, cell, 0, start)
                    _store_tally(outside, cell, _with_votes(tally, mine, theirs, cell, stop, n_causes))
            for cell in range(n_cells):
                tally = _with_votes(_load_tally(outside, cell), mine, theirs, cell, start, cause)
                _store_tally(tallies, cell, _with_votes(tally, mine, theirs, cell, cause + 1, stop))

            at = cause * own.shape[1] + unit
            logit, step = load(logits, at), load(steps, at)
            if cause == 0:
                rounded, excess = _log_likelihood(mixing, signs, tallies, load(own, at), theirs, cause)
            for move in range(N_MOVES):
                new, ratio = propose(move, logit, step, prior, cause, at, stream)
                found = _log_likelihood(mixing, signs, tallies, value_of(new, low), theirs, cause)
                accepted = log(uniform(stream)) < ratio + (found[0] - rounded) - (found[1] - excess)
                logit = where(accepted, new, logit)
                rounded, excess = where(accepted, found[0], rounded), where(accepted, found[1], excess)
                if move != LEAP:
                    surprise = where(accepted, 1 - TARGET_ACCEPTANCE, -TARGET_ACCEPTANCE)
                    step = smaller(step * exp(adaptation * surprise), LONGEST_STEP)
            store(logits, at, logit)
            store(steps, at, step)
            store(own, at, value_of(logit, low))
            store(mine, cause * WIDTH, load(own, at))
