"""Covariates under MCMM: each row has a Beta of its own for each activity."""

import numpy as np
from scipy.special import betaln, digamma, log_expit

from ppl_models import MCMM, BinaryMatrix
from ppl_models.data.facts import facts_of

from ...runtime.backend import Backend
from ..contract import Arrays, PriorLearning
from ..newton import CLIMBS, Shape, newton_step
from ..regression import coefficient_prior, concentrations_at, effect_precisions
from .chain import ActivityChain, FullChain
from .factors import LOGIT_LIMIT, Prior, activity_prior


def prior_of_rows(model: MCMM, data: BinaryMatrix, given: Arrays) -> Prior:
    """The activities' prior, whose arrays are (cause, row) if there are covariates and their effects."""
    terms = facts_of(data).get("covariates")
    if terms is None or "covariate_effect" not in given:
        return activity_prior(model, given)
    return _prior_at(_points_of(model, given), terms)


def _points_of(model: MCMM, given: Arrays) -> np.ndarray:
    """Each cause's log alpha, log beta and effects, of shape (cause, 2 + term)."""
    effects = given.get("covariate_effect", np.zeros((model.n_components, len(model._covariates()))))
    return np.c_[np.log(activity_prior(model, given)[:2]).T, effects]


def _prior_at(points: np.ndarray, terms: np.ndarray) -> Prior:
    half = points[:, 2:] @ terms.T / 2
    return Prior(concentrations_at(points[:, :1] + half), concentrations_at(points[:, 1:2] - half), 0.0)


class ExplainedActivityChain(ActivityChain):
    def __init__(
        self, model: MCMM, data: BinaryMatrix, backend: Backend, start: Arrays, rng: np.random.Generator
    ) -> None:
        super().__init__(model, data, backend, start, rng)
        self.hold(start)

    def hold(self, shared: Arrays) -> None:
        super().hold(shared)
        self._rows.prior = prior_of_rows(self._model, self._rows.table, shared)


class ExplainedChain(FullChain):
    """Also samples the effects, with the concentrations that they multiply, given the activities."""

    def __init__(
        self,
        declared: MCMM,
        data: BinaryMatrix,
        backend: Backend,
        start: Arrays,
        rng: np.random.Generator,
        priors: PriorLearning,
    ) -> None:
        super().__init__(declared, data, backend, start, rng, priors)
        self._terms, self._points = facts_of(data)["covariates"], _points_of(self._model, start)
        self._learning, self._moves = priors, np.ones(self._points.shape, bool)
        self._n_climbs = 0 if self._points[:, 2:].any() else CLIMBS
        # Values that are alike for all causes leave no room for covariates, so those chains go on without.
        if priors != "shared":
            self._moves[:, :2] = self._learners.pop("membership", None) is not None
            self._rows.prior = _prior_at(self._points, self._terms)

    def draw(self) -> Arrays:
        draw = super().draw()
        if self._learning == "per_component" and self._moves[0, 0]:
            draw["membership_alpha"], draw["membership_beta"] = np.exp(self._points[:, :2].T)
        return draw if self._learning == "fixed" else draw | {"covariate_effect": self._points[:, 2:].copy()}

    def _update(self, adaptation: float) -> None:
        super()._update(adaptation)
        if self._learning == "per_component":
            logits, settings = self._rows.logits, (self._terms, self._moves, self._n_climbs, self._rng)
            self._points, self._n_climbs = regressed(self._points, logits, *settings), 0
            self._rows.prior = _prior_at(self._points, self._terms)


def regressed(
    points: np.ndarray,
    logits: np.ndarray,
    terms: np.ndarray,
    moves: np.ndarray,
    n_climbs: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """The next points. As in `update_concentrations`, far ``logits`` are integrated out and drawn afresh."""
    below, above = logits < -LOGIT_LIMIT, logits > LOGIT_LIMIT
    seen = logits.clip(-LOGIT_LIMIT, LOGIT_LIMIT).astype(np.float64)
    log_on, log_off = log_expit(seen), log_expit(-seen)
    prior = coefficient_prior(2, effect_precisions(points[:, 2:], rng))

    def shape_at(points: np.ndarray) -> Shape:
        alpha, beta, _ = _prior_at(points, terms)
        heights = alpha * log_on + beta * log_off - betaln(alpha, beta)
        heights -= below * np.log(alpha) + above * np.log(beta)
        both = digamma(alpha + beta)
        on = alpha * (both - digamma(alpha) + log_on) - below
        off = beta * (both - digamma(beta) + log_off) - above
        scores = np.dstack([on, off, (on - off)[..., None] / 2 * terms])
        # The scores' products stand in for the curvature, which the far logits could make negative.
        return Shape(heights.sum(1), scores.sum(1), scores.swapaxes(1, 2) @ scores).with_prior(points, *prior)

    for climbs in [True] * n_climbs + [False]:
        points = newton_step(points, shape_at, moves, rng, climbs)
    alpha, beta, _ = _prior_at(points, terms)
    for tail, rates, direction in (below, alpha, -1), (above, beta, 1):
        logits[tail] = direction * (LOGIT_LIMIT + rng.standard_exponential(tail.sum()) / rates[tail])
    return points
