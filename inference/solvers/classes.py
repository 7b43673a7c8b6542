"""The mixture's chances of its classes in each row, given covariates and labels."""

from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, log_softmax

from ppl_models import BinaryMatrix
from ppl_models.data.facts import facts_of

from .known import members_of
from .newton import Shape, newton_step, weighted_grams
from .regression import effect_precisions

SMALLEST_CHANCE = 1e-300
M_STEP_ITERATIONS = 8


class Classes:
    """Throughout, ``weights`` and ``gamma`` are (component,), and ``effects`` (component, term)."""

    def __init__(self, model: Any, data: BinaryMatrix) -> None:
        members, terms = members_of(model, data), facts_of(data).get("covariates")
        self._ruled_out = None if members is None else members.any(0) & ~members
        #: The intercept and the terms (row, 1 + term), or None without covariates.
        self.design = None if terms is None else np.c_[np.ones(len(terms)), terms]

    def log_chances(self, weights: np.ndarray, effects: np.ndarray | None) -> np.ndarray:
        """Of shape (component, row or 1)."""
        logs = np.log(weights.clip(min=SMALLEST_CHANCE))[:, None]
        if self.design is not None and effects is not None:
            logs = log_softmax(logs + effects @ self.design[:, 1:].T, 0)
        return logs if self._ruled_out is None else np.where(self._ruled_out, -np.inf, logs)

    def improved(
        self, weights: np.ndarray, effects: Any, classes: np.ndarray, gamma: np.ndarray, use_prior: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Part of the M-step, a multinomial regression on the expected ``classes`` (component, row)."""
        design: Any = self.design
        # The effects' precisions are missing data, as the classes are.
        start, precision = np.c_[np.log(weights), effects], use_prior * effect_precisions(effects)

        def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
            points = flat.reshape(start.shape)
            logs, log_weights = log_softmax(points @ design.T, 0), log_softmax(points[:, 0])
            height = (classes * logs).sum() + gamma @ log_weights - (precision * points[:, 1:] ** 2).sum() / 2
            of_prior = np.c_[gamma - gamma.sum() * np.exp(log_weights), -precision * points[:, 1:]]
            return -height, -((classes - np.exp(logs)) @ design + of_prior).ravel()

        options = {"maxiter": M_STEP_ITERATIONS, "ftol": 0}
        found = minimize(loss, start.ravel(), jac=True, method="L-BFGS-B", options=options).x
        points = found.reshape(start.shape)
        return np.exp(log_softmax(points[:, 0])), points[:, 1:]

    def resampled(
        self,
        weights: np.ndarray,
        effects: Any,
        classes: np.ndarray,
        gamma: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """One update given one-hot ``classes`` (component, row): a logistic regression for each in turn."""
        design: Any = self.design
        # Times a Gamma of their own, the weights are independent Gammas.
        log_total = np.log(rng.standard_gamma(gamma.sum() + 1)) - rng.standard_exponential() / gamma.sum()
        points = np.c_[np.log(weights.clip(min=SMALLEST_CHANCE)) + log_total, effects]
        logits, moves = points @ design.T, np.ones((1, design.shape[1]), bool)
        precisions = effect_precisions(effects, rng)
        for k in range(len(points) if len(points) > 1 else 0):
            rivals = np.logaddexp.reduce(np.delete(logits, k, 0), 0)
            shape_at = partial(_logistic, design, classes[k], rivals, gamma[k], precisions)
            points[k] = newton_step(points[k, None], shape_at, moves, rng)
            logits[k] = design @ points[k]
        # The classes see only differences, so the effects' mean is a draw from its prior.
        level = rng.normal(0, (len(points) * precisions) ** -0.5) - points[:, 1:].mean(0)
        return np.exp(log_softmax(points[:, 0])), points[:, 1:] + level


def _logistic(
    design: np.ndarray,
    is_in: np.ndarray,
    rivals: np.ndarray,
    gamma: float,
    precisions: np.ndarray,
    point: np.ndarray,
) -> Shape:
    logits, is_intercept = point @ design.T - rivals, np.arange(design.shape[1]) == 0
    chances, weight = expit(logits), np.exp(point[:, 0].clip(max=100))
    return Shape(
        log_expit((2 * is_in - 1) * logits).sum(1) + gamma * point[:, 0] - weight,
        (is_in - chances) @ design + is_intercept * (gamma - weight),
        weighted_grams(design, chances * (1 - chances)) + np.diag(is_intercept * np.maximum(weight, gamma)),
    ).with_prior(point, np.zeros(1), np.r_[0, precisions])
