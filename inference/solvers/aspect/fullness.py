"""A move along the ridge that an absence phantom makes: fuller profiles, and rows that lost more.

The cells fix only the products of the profiles and the rows' real shares, so each holds the other still. Here
the profiles' prior grows by a factor and takes its values along. The real shares' mean falls by that factor,
and each row keeps its rank.
"""

import math

import numpy as np
from scipy.special import betainc, betaincinv, expit, logit

from ..contract import Arrays
from ..updaters import Priors
from ..updaters.humps import HumpsFromCounts
from ..updaters.shares import SharesFromCounts

FIRST_STEP, LONGEST_STEP, ADAPTATION, ACCEPTANCE = 0.5, 2.0, 0.3, 0.35
#: Short steps would not repay their cost, so a sweep tries the move with a chance of this times the step's
#: square, up to the most.
EAGERNESS, MOST_CHANCE = 4.0, 0.5
#: Beyond these, a lost share's log-odds or its rank would lose their precision, and the move is refused.
MOST_ODDS, HIGHEST_RANK = 600.0, 1 - 1e-10
LEAST_CHANCE = 1e-30


def has_ridge(priors: Priors, pinned: np.ndarray) -> bool:
    """``pinned`` are the profiles (component, attribute) that are not sampled."""
    columns, rows = priors
    is_learned = (
        isinstance(columns, HumpsFromCounts) and isinstance(rows, SharesFromCounts) and rows.learns_loss
    )
    return is_learned and len(pinned) == 1 and not pinned.any()


class Fullness:
    def __init__(self, priors: Priors, rng: np.random.Generator) -> None:
        assert isinstance(priors.columns, HumpsFromCounts)
        assert isinstance(priors.rows, SharesFromCounts)
        self._columns, self._rows, self._rng = priors.columns, priors.rows, rng
        self._step = np.array(FIRST_STEP)

    def move(self, codes: np.ndarray, logs: np.ndarray, odds: np.ndarray, tuning: bool) -> bool:
        """Whether it changed the ``logs`` (component + 1, row) and ``odds`` (component, column) in place.

        Those are `SummedChain`'s, drawn under their present humps. ``codes`` are (layer, row, column).
        """
        if self._rng.random() > min(EAGERNESS * float(self._step) ** 2, MOST_CHANCE):
            return False
        is_taken = self._try(codes, logs, odds, float(self._step * self._rng.standard_normal()))
        growth = math.exp(tuning * ADAPTATION * (is_taken - ACCEPTANCE))
        self._step[...] = min(self._step * growth, LONGEST_STEP)
        return is_taken

    def state(self) -> Arrays:
        return {"fullness_step": self._step}

    def _try(self, codes: np.ndarray, logs: np.ndarray, odds: np.ndarray, step: float) -> bool:
        raised = self._columns.raised(odds, step)
        thinned = raised and self._rows.thinned(raised.factor)
        if not raised or not thinned:
            return False
        lost = logs[-2].astype(float) - logs[-1]
        ranks = betainc(*thinned.before, expit(lost))
        moved = logit(betaincinv(*thinned.after, ranks))
        if not (ranks.max() < HIGHEST_RANK and np.abs([lost, moved]).max() < MOST_ODDS):
            return False
        shares = np.exp(logs[:-2] - logs[:-2].max(0))
        shares /= shares.sum(0)
        gain = _log_likelihood(codes, shares, moved, raised.odds) - _log_likelihood(codes, shares, lost, odds)
        if not -self._rng.standard_exponential() < gain + raised.gain + thinned.gain:
            return False
        self._columns.take(raised)
        self._rows.take_loss(thinned)
        odds[:], logs[-2], logs[-1] = raised.odds, moved, 0
        return True


def _log_likelihood(codes: np.ndarray, shares: np.ndarray, lost: np.ndarray, odds: np.ndarray) -> float:
    ones = (shares * expit(-lost, dtype=np.float32)).T @ expit(odds, dtype=np.float32)
    chances = np.where(codes > 0, ones, 1 - ones * (codes == 0))
    return float(np.log(np.maximum(chances, LEAST_CHANCE, out=chances)).sum(dtype=float))
