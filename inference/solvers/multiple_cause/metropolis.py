"""Metropolis updates of one factor given the other. Each lane holds a unit: a row, or else a column.

The tally of the other causes' votes is rebuilt for each cause, and never found by subtracting or dividing,
so nothing drifts and no vote is too strong to take back. Causes go in groups of about sqrt(K) that share the
tally from outside the group, which keeps the rebuilding cheap.
"""

from typing import Any

import numpy as np

from ..lanes import WIDTH, exp, inlined, kernel, larger, load, log, smaller, spread, store, uniform, where
from .factors import LOGIT_LIMIT
from .mixing import chance, no_votes, sign_of, with_vote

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
def _with_votes(tally: Any, own: np.ndarray, unit: int, other: np.ndarray, cell: int, causes: Any) -> Any:
    for cause in causes:
        tally = with_vote(tally, load(own, cause * own.shape[1] + unit) * other[cause, cell])
    return tally


@inlined
def _log_likelihood(mixing: int, signs: np.ndarray, tallies: np.ndarray, value: Any, other: Any) -> Any:
    """The units' log-likelihood with one more cause, as a rounded sum and its excess (Kahan)."""
    rounded, excess = spread(0), spread(0)
    for first in range(0, len(signs), 2):
        pair = spread(1)
        for cell in (first, first + 1):
            tally = with_vote(_load_tally(tallies, cell), value * other[cell])
            pair *= chance(mixing, tally, load(signs, cell * WIDTH))
        term = log(pair) - excess
        excess = ((rounded + term) - rounded) - term
        rounded += term
    return rounded, excess


@inlined
def _value(logit: Any, low: float) -> Any:
    return low + (1 - low) / (1 + exp(0 - smaller(larger(logit, -LOGIT_LIMIT), LOGIT_LIMIT)))


@inlined
def _tails(logit: Any, alpha: float, beta: float) -> Any:
    """The log density of two exponential tails that meet at 0."""
    return alpha * smaller(logit, 0) - beta * larger(logit, 0)


@inlined
def _rounding_off(logit: Any, alpha: float, beta: float) -> Any:
    """What the log density of a Beta's logit has beyond `_tails`."""
    return (0 - alpha - beta) * log(1 + exp(smaller(logit, 0 - logit)))


@inlined
def _propose(move: int, logit: Any, step: Any, alpha: float, beta: float, stream: np.ndarray) -> Any:
    """New logits, and the log of the prior ratio times the Hastings ratio."""
    side, size = uniform(stream), uniform(stream)
    if move == LEAP:
        # A fresh draw from the prior's tails switches a cause on or off in one move.
        new = log(size) * where(side < beta / (alpha + beta), 1 / alpha, -1 / beta)
        ratio = spread(0)
    else:
        # Steps that are never tiny mix faster than Gaussian ones.
        new = logit + step * (0.5 + size) * where(side < 0.5, -1, 1)
        ratio = _tails(new, alpha, beta) - _tails(logit, alpha, beta)
    return new, ratio + (_rounding_off(new, alpha, beta) - _rounding_off(logit, alpha, beta))


@kernel
def update_units(
    mixing: int,
    codes: np.ndarray,
    first_unit: int,
    logits: np.ndarray,
    steps: np.ndarray,
    own: np.ndarray,
    other: np.ndarray,
    prior: tuple[np.ndarray, np.ndarray, float],
    streams: np.ndarray,
    adaptation: float,
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """Update each cause's value in the units whose ``codes`` (unit, cell) are given.

    ``logits``, ``steps`` and the values ``own`` are (cause, padded unit), and ``other`` is (cause, padded
    cell). ``streams`` has one for every WIDTH units. ``scratch`` comes from `make_scratch`.
    """
    alphas, betas, low = prior
    signs, outside, tallies = scratch
    n_cells, group_size = len(signs), int(np.sqrt(len(own))) + 1
    for first in range(0, len(codes), WIDTH):
        unit = first_unit + first
        stream = streams[unit // WIDTH]
        for cell in range(n_cells):
            for lane in range(WIDTH):
                is_real = first + lane < len(codes) and cell < codes.shape[1]
                signs[cell, lane] = codes[first + lane, cell] if is_real else -1
        for cell in range(n_cells):
            store(signs, cell * WIDTH, sign_of(load(signs, cell * WIDTH)))
        rounded, excess = spread(0), spread(0)
        for cause in range(len(logits)):
            start = cause - cause % group_size
            stop = min(start + group_size, len(own))
            if cause == start:
                for cell in range(n_cells):
                    tally = _with_votes(no_votes(), own, unit, other, cell, range(start))
                    tally = _with_votes(tally, own, unit, other, cell, range(stop, len(own)))
                    _store_tally(outside, cell, tally)
            for cell in range(n_cells):
                tally = _with_votes(_load_tally(outside, cell), own, unit, other, cell, range(start, cause))
                tally = _with_votes(tally, own, unit, other, cell, range(cause + 1, stop))
                _store_tally(tallies, cell, tally)

            at, alpha, beta = cause * own.shape[1] + unit, alphas[cause], betas[cause]
            logit, step = load(logits, at), load(steps, at)
            if cause == 0:
                rounded, excess = _log_likelihood(mixing, signs, tallies, load(own, at), other[cause])
            for move in range(N_MOVES):
                new, ratio = _propose(move, logit, step, alpha, beta, stream)
                found = _log_likelihood(mixing, signs, tallies, _value(new, low), other[cause])
                accepted = log(uniform(stream)) < ratio + (found[0] - rounded) - (found[1] - excess)
                logit = where(accepted, new, logit)
                rounded, excess = where(accepted, found[0], rounded), where(accepted, found[1], excess)
                if move != LEAP:
                    surprise = where(accepted, 1 - TARGET_ACCEPTANCE, -TARGET_ACCEPTANCE)
                    step = smaller(step * exp(adaptation * surprise), LONGEST_STEP)
            store(logits, at, logit)
            store(steps, at, step)
            store(own, at, _value(logit, low))


def make_scratch(n_cells: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Room for the signs of WIDTH units, and for two tallies. Cells are scored in pairs."""
    n_cells += n_cells % 2
    return np.empty((n_cells, WIDTH), np.float32), *np.empty((2, n_cells, TALLY), np.float32)
