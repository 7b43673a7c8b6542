"""Saund's alternating ascent by gradients.

The rows' activities, and then the columns' weights, take Rprop steps in logit coordinates. Rprop can step
downhill, so a round that lowers the objective is undone and tried again with shorter steps.
"""

from collections.abc import Callable
from copy import copy

import numpy as np
import torch
from scipy.special import betaln, expit, logit
from torch import Tensor
from torch.optim.rprop import rprop

from ..contract import Ascent
from ..regression.families import LOGIT_LIMIT
from ..updaters import Conjugate
from .likelihood import Scores

STEPS_PER_TURN = 2
# With fewer, a run of refused rounds can pass for convergence.
TRIES_PER_ROUND = 4
FIRST_LENGTH, SHORTEST, LONGEST = 0.2, 1e-5, 2.0
GROWTH, SHRINKAGE = 1.2, 0.5

Scorer = Callable[[Tensor, Tensor], tuple[Scores, Scores]]


class Climber:
    """One factor (cause, unit), with a step length for each value. A shallow copy climbs by itself."""

    def __init__(self, values: np.ndarray, priors: list[Conjugate], use_prior: bool, device: str) -> None:
        """``priors`` are those of the factor's parameters, one under another."""
        (alpha, beta), self._low = np.concatenate([each.concentration() for each in priors], 1), priors[0].low
        shares = (np.asarray(values, np.float64) - self._low) / (1 - self._low)
        logits = logit(shares.clip(expit(-LOGIT_LIMIT), expit(LOGIT_LIMIT)))
        self._alpha, self._beta = (torch.tensor(each * use_prior, device=device) for each in (alpha, beta))
        self._normaliser = float(betaln(alpha, beta).mean(1).sum()) * use_prior
        self._logits = torch.tensor(np.ascontiguousarray(logits), device=device)
        self._shares = self._logits.sigmoid()
        self._lengths = torch.full_like(self._logits, FIRST_LENGTH)
        self._last_signs = torch.zeros_like(self._logits)

    @property
    def values(self) -> Tensor:
        return self._low + (1 - self._low) * self._shares

    @property
    def log_prior(self) -> float:
        terms = self._shares.log().mul_(self._alpha + self._beta).addcmul_(-self._beta, self._logits)
        return _sum(terms.sum(0)) - self._normaliser * terms.shape[1]

    def climb(self, here: Scores, score: Callable[[Tensor], Scores], n_steps: int) -> None:
        """Take steps from the present values, whose scores are ``here``. No unit affects another's."""
        self._logits, self._lengths = self._logits.clone(), self._lengths.clone()
        self._last_signs = self._last_signs.clone()
        for step in range(n_steps):
            # The function, since the class `torch.optim.Rprop` imports torch's compiler, which takes 2.4 s.
            rprop(
                [self._logits],
                [self._uphill(score(self.values) if step else here)],
                [self._last_signs],
                [self._lengths],
                [torch.zeros(())],
                maximize=True,
                step_size_min=SHORTEST,
                step_size_max=LONGEST,
                etaminus=SHRINKAGE,
                etaplus=GROWTH,
            )
            self._shares = self._logits.clamp_(-LOGIT_LIMIT, LOGIT_LIMIT).sigmoid()

    def shorten_steps(self) -> None:
        self._lengths = self._lengths * SHRINKAGE
        # With no signs to compare, the next step moves every value straight uphill.
        self._last_signs = torch.zeros_like(self._last_signs)

    def _uphill(self, scores: Scores) -> Tensor:
        shares, rest = self._shares, 1 - self._shares
        from_prior = self._alpha * rest - self._beta * shares
        return from_prior.addcmul_(shares * rest, scores.slopes, value=1 - self._low).sign_()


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

    def measure(rows: Climber, columns: Climber) -> tuple[Scores, float]:
        scores = score(rows.values, columns.values)[0]
        return scores, _sum(scores.totals) + rows.log_prior + columns.log_prior

    here, height = measure(rows, columns)
    trace: list[float] = []
    while True:
        trace.append(height)
        ascent.report(height)
        if len(trace) > ascent.max_iterations or ascent.has_converged(trace, n_cells):
            return rows.values, columns.values, trace
        for _ in range(TRIES_PER_ROUND):
            new_rows, new_columns = copy(rows), copy(columns)
            climb_rows(score, new_rows, columns.values, here, STEPS_PER_TURN)
            _climb_columns(score, new_rows.values, new_columns)
            there, new_height = measure(new_rows, new_columns)
            if new_height >= height:
                rows, columns, here, height = new_rows, new_columns, there, new_height
                break
            rows.shorten_steps()
            columns.shorten_steps()
