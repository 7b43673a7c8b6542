"""Saund's alternating ascent.

Rows are independent given the weights, and columns given the activities. So each row, and then each column,
takes its own Rprop step in logit coordinates, and keeps it only if its own share of the objective rises.
"""

from collections.abc import Callable
from copy import copy

import numpy as np
import torch
from scipy.special import betaln
from torch import Tensor

from ..contract import Ascent
from .factors import LOGIT_LIMIT, Prior
from .likelihood import Scores

STEPS_PER_TURN = 2
FIRST_LENGTH, SHORTEST, LONGEST = 0.2, 1e-5, 2.0
GROWTH, SHRINKAGE = 1.2, 0.5

Scorer = Callable[[Tensor, Tensor], tuple[Scores, Scores]]


class Climber:
    """One factor (cause, unit), with a step length for each value. It never writes to a tensor it keeps."""

    def __init__(self, values: np.ndarray, prior: Prior, use_prior: bool, device: str) -> None:
        self.prior = prior
        self._alpha, self._beta = (
            torch.tensor(concentration[:, None] * use_prior, device=device) for concentration in prior[:2]
        )
        self._normaliser = float(betaln(prior.alpha, prior.beta).sum()) * use_prior
        self._logits = torch.tensor(np.ascontiguousarray(prior.logits(values)), device=device)
        self._shares, self._log_prior = self._shares_and_log_prior(self._logits)
        self._lengths = torch.full_like(self._logits, FIRST_LENGTH)

    @property
    def values(self) -> Tensor:
        return self.prior.stretched(self._shares)

    @property
    def log_prior(self) -> float:
        return _sum(self._log_prior) - self._normaliser * len(self._log_prior)

    def climb(self, here: Scores, score: Callable[[Tensor], Scores], n_steps: int) -> None:
        """Take steps from the present values, whose scores are ``here``."""
        heights, directions = here.totals + self._log_prior, self._uphill(self._shares, here)
        for _ in range(n_steps):
            logits = self._logits.addcmul(directions, self._lengths).clamp_(-LOGIT_LIMIT, LOGIT_LIMIT)
            shares, log_prior = self._shares_and_log_prior(logits)
            there = score(self.prior.stretched(shares))
            new_heights, new_directions = there.totals + log_prior, self._uphill(shares, there)
            better, overshot = new_heights >= heights, (directions * new_directions).neg_().clamp_(min=0)
            # After a refused step the values that overshot take the blame, or all of them if none did.
            others = torch.where(better, GROWTH, torch.where(overshot.sum(0) > 0, 1.0, SHRINKAGE))
            factors = overshot.mul_(SHRINKAGE - others).add_(others)
            self._lengths = factors.mul_(self._lengths).clamp_(SHORTEST, LONGEST)
            # With weights of 0 and 1, lerp is an exact `where`, and several times as fast.
            taken = better.to(logits.dtype)
            self._logits, self._shares = self._logits.lerp(logits, taken), self._shares.lerp(shares, taken)
            self._log_prior, heights = self._log_prior.lerp(log_prior, taken), heights.maximum(new_heights)
            directions = directions.lerp(new_directions, taken)

    def _shares_and_log_prior(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        shares = logits.sigmoid()
        return shares, shares.log().mul_(self._alpha + self._beta).addcmul_(-self._beta, logits).sum(0)

    def _uphill(self, shares: Tensor, scores: Scores) -> Tensor:
        rest = 1 - shares
        from_prior = self._alpha * rest - self._beta * shares
        return from_prior.addcmul_(shares * rest, scores.slopes, value=1 - self.prior.low).sign_()


def _sum(values: Tensor) -> float:
    """Torch's own sum depends on its number of threads."""
    return float(values.cpu().numpy().sum())


def climb_rows(score: Scorer, rows: Climber, weights: Tensor, here: Scores, n_steps: int) -> None:
    rows.climb(here, lambda activities: score(activities, weights)[0], n_steps)


def _climb_columns(score: Scorer, activities: Tensor, columns: Climber) -> None:
    here = score(activities, columns.values)[1]
    columns.climb(here, lambda weights: score(activities, weights)[1], STEPS_PER_TURN)


def alternate(
    score: Scorer, rows: Climber, columns: Climber, ascent: Ascent, n_cells: int
) -> tuple[Tensor, Tensor, list[float]]:
    """The activities and weights at the end of the ascent, and its trace."""
    trace: list[float] = []
    while True:
        here = score(rows.values, columns.values)[0]
        objective = _sum(here.totals) + rows.log_prior + columns.log_prior
        # Sums by row and by column round differently, so a last tiny gain can show as a loss.
        if not trace or objective >= trace[-1]:
            best, height = (copy(rows), copy(columns)), objective
        trace.append(height)
        ascent.report(height)
        if len(trace) > ascent.max_iterations or ascent.has_converged(trace, n_cells):
            return best[0].values, best[1].values, trace
        climb_rows(score, rows, columns.values, here, STEPS_PER_TURN)
        _climb_columns(score, rows.values, columns)
