"""The updaters of `Activities`, for a solver that holds the values' log-odds: -inf for 0, and inf for 1."""

from typing import Any

import numpy as np
from scipy.special import betaln, expit, logit

from ppl_models.priors import Activities
from ppl_models.priors.activities import ACTIVE_PRIOR, GRADED_PRIOR

from ..contract import Arrays
from ..regression.families import Lead, Outcomes
from ..regression.sampler import Regression
from .conjugate import EDGE, NEVER, Conjugate, Place


class HeldActivities(Conjugate):
    def _read(self, law: Any) -> None:
        super()._read(law)
        self._chances, self._graded = (
            np.atleast_2d(law.active.numpy()).T,
            np.atleast_2d(law.graded.numpy())[0],
        )

    def chances(self) -> np.ndarray:
        """Of being active: (cause, row), or (cause, 1) where all rows are alike."""
        return self._chances

    def laws(self) -> np.ndarray:
        active, graded = self.chances().astype(float), self._graded[:, None]
        laws = np.ones((5, *active.shape))
        laws[2:] = 1 - active, active * (1 - graded), active * graded
        laws[2:] = np.where(laws[2:] > 0, np.log(laws[2:].clip(1e-300)), NEVER)
        return laws


class ActivitiesFromLogits(HeldActivities):
    """``tied`` keeps the terms where they are."""

    def __init__(self, place: Place, start: Arrays, tied: bool, rng: np.random.Generator) -> None:
        values = place.free_values(start)
        super().__init__(place, values)
        self._rng, self._active = rng, values[Activities.active].clip(EDGE, 1 - EDGE)
        self._graded, size = values[Activities.graded].clip(EDGE, 1 - EDGE), len(self._active)
        self._effects, self._regression = place.effects(start, size, tied), None
        if self._effects.moves.any():
            lead = Lead.of_odds(place.data.shape[0])
            self._regression = Regression(self._effects, lead, np.ones((size, 1), bool), rng)
        self._labels = place.facts.get("labels", np.zeros((0, 0)))[:, : len(place.bound.known.labelled)].T

    def chances(self) -> np.ndarray:
        chances = self._active[:, None]
        if self._effects.width:
            chances = expit(logit(chances) + self._effects.pull()).clip(EDGE, 1 - EDGE)
        if self._labels.size:
            chances, named = chances * np.ones(self._labels.shape[1]), slice(len(self._labels))
            chances[named] = np.where(self._labels.any(0), self._labels, chances[named])
        return chances

    def update(self, evidence: np.ndarray, tuning: bool = False) -> None:
        if self._regression:
            family = Outcomes(evidence > -np.inf, ACTIVE_PRIOR)
            odds = self._regression.update(family, logit(self._active)[:, None], tuning)
            self._active[:] = expit(odds[:, 0]).clip(EDGE, 1 - EDGE)
        else:
            self._active[:] = self._rng.beta(*_posterior(evidence)).clip(EDGE, 1 - EDGE)
        counts = np.isfinite(evidence).sum(1), (evidence == np.inf).sum(1)
        self._graded[:] = self._rng.beta(*map(np.add, GRADED_PRIOR, counts)).clip(EDGE, 1 - EDGE)

    def suit(self, cause: int, logits: np.ndarray) -> None:
        """Give a cause the share that these values (row,) of it suggest, unless terms move it."""
        if not self._effects.width:
            active, rest = _posterior(logits)
            self._active[cause] = active / (active + rest)

    def collapsing(self, logits: np.ndarray) -> np.ndarray:
        """What each cause's (cause,) log prior gains when such a share is integrated out."""
        if self._effects.width:
            return np.zeros(len(logits))
        (active, rest), (alpha, beta) = _posterior(logits), ACTIVE_PRIOR
        given = (active - alpha) * np.log(self._active) + (rest - beta) * np.log1p(-self._active)
        return betaln(active, rest) - betaln(alpha, beta) - given

    def learned(self) -> Arrays:
        own = {Activities.active: self._active, Activities.graded: self._graded}
        return self.place.declared(own | self._effects.learned())

    def state(self) -> Arrays:
        return {"active": self._active, "graded": self._graded} | (self._regression or self._effects).state()


def _posterior(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The Beta of the chance of being active, given values (..., row)."""
    count = (logits > -np.inf).sum(-1)
    return ACTIVE_PRIOR[0] + count, ACTIVE_PRIOR[1] + logits.shape[-1] - count
