"""The priors of a solver whose profiles are Beta and whose shares of components are Dirichlet."""

from collections.abc import Collection
from typing import Any

import numpy as np

from ppl_models import BinaryMatrix
from ppl_models.data.facts import facts_of
from ppl_models.priors import EFFECT_SD, HYPERPRIOR_LOG_MEDIAN, HYPERPRIOR_LOG_SD

from .accelerated_em import log_normaliser
from .column_priors import update_column_priors
from .concentrations import draw_shares, resampled
from .contract import Arrays, PriorLearning
from .generic import Solver
from .lanes import padded, random_stream

# Updating the concentrations can cost more than a sweep, and they move little faster than the counts do.
SWEEPS_PER_PRIOR_UPDATE = 4
SIDES = ("alpha", "beta")


class ConjugatePriors:
    """The model's fixed priors as arrays, or in their place the learned values among ``given``."""

    def __init__(self, model: Any, data: BinaryMatrix, given: Arrays) -> None:
        self.n_columns = data.shape[1]
        self.n_free = model.n_components - len(getattr(model, "phantoms", ()))
        self.log_betas = np.repeat(np.log(model.profile_prior)[:, None], self.n_free, 1)
        self.log_weights = padded(np.zeros((2, self.n_columns)), 0)
        self.gamma = np.full(model.n_components, model.membership_prior)
        #: The concentration of the free components' total share. None leaves it to the sum of theirs.
        self.signal: float | None = None
        #: The rows' terms (row, term), and their effect on the log concentration of the absence phantom.
        self.effort = facts_of(data).get("effort") if model._terms() else None
        self.effect = np.zeros(len(model._terms()))
        self._absence = self.n_free + model.phantoms.index("absence") if model._terms() else -1
        self.adopt(given)

    def adopt(self, given: Arrays) -> None:
        if "profile_alpha" in given:
            self.log_betas[:] = np.log([given[f"profile_{side}"][: self.n_free] for side in SIDES])
        if "attribute_alpha" in given:
            self.log_weights[:, : self.n_columns] = np.log([given[f"attribute_{side}"] for side in SIDES])
        if "membership_alpha" in given:
            self.gamma = given["membership_alpha"].astype(np.float64)
        if "signal_alpha" in given:
            self.signal = float(given["signal_alpha"])
        if "effort_effect" in given:
            self.effect = given["effort_effect"].astype(np.float64)

    def of_columns(self) -> np.ndarray:
        """The concentrations (ones or zeros, free component, attribute)."""
        return np.exp(self.log_betas)[:, :, None] * np.exp(self.log_weights[:, None, : self.n_columns])

    def of_rows(self) -> np.ndarray:
        """The concentrations (component, row or 1)."""
        if self.effort is None:
            return self.gamma[:, None]
        gamma = np.repeat(self.gamma[:, None], len(self.effort), 1)
        gamma[self._absence] *= np.exp(self.effort @ self.effect)
        return gamma

    def log_normaliser_of_rows(self, n_rows: int) -> float:
        gamma = self.of_rows()
        inner, outer = gamma[: self.n_free], gamma[self.n_free :]
        both = log_normaliser(inner) + log_normaliser(np.vstack([inner.sum(0) + self.excess, outer]))
        return both * n_rows / gamma.shape[1]

    def draw_memberships(self, counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Shares (component, row), given the cells' counts of that shape."""
        posterior = counts + self.of_rows()
        if self.signal is None:
            return draw_shares(posterior, rng)
        total = counts[: self.n_free].sum(0, dtype=np.float64) + self.signal
        outer = draw_shares(np.vstack([total, posterior[self.n_free :]]), rng)
        return np.vstack([outer[0] * draw_shares(posterior[: self.n_free], rng), outer[1:]])

    @property
    def excess(self) -> float:
        """How far the concentration of the free components' total lies above the sum of theirs."""
        return 0.0 if self.signal is None else self.signal - float(self.gamma[: self.n_free].sum())


class SampledPriors(ConjugatePriors):
    """Those named in ``moving`` are sampled. ``tied`` keeps one value for all free components."""

    def __init__(
        self,
        model: Any,
        data: BinaryMatrix,
        given: Arrays,
        moving: Collection[str],
        tied: bool,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(model, data, given)
        self.moving, self._tied, self._rng, self._stream = tuple(moving), tied, rng, random_stream(rng)
        if "signal_alpha" in moving and self.signal is None:
            self.signal = float(self.gamma[: self.n_free].sum())

    def update(self, row_counts: np.ndarray, column_counts: np.ndarray) -> None:
        """Given counts of shape (component, group) and, in float32, (2, component, padded attribute)."""
        free = slice(self.n_free)
        if "membership_alpha" in self.moving:
            self.gamma[free] = resampled(self.gamma[free], row_counts[free], self._tied, self._rng)
        outer = np.vstack([row_counts[free].sum(0), row_counts[self.n_free :]])
        if self.effort is not None and "effort_effect" in self.moving:
            self._update_under_effort(outer[:, : len(self.effort)].astype(np.float64), self.effort)
        elif "signal_alpha" in self.moving:
            found = resampled(np.r_[self.signal, self.gamma[self.n_free :]], outer, False, self._rng)
            self.signal, self.gamma[self.n_free :] = found[0], found[1:]
        if "profile_alpha" in self.moving:
            n_weighted = self.n_columns * ("attribute_alpha" in self.moving)
            logs = self.log_betas, self.log_weights
            update_column_priors(*logs, column_counts, n_weighted, self._tied, self._stream, self._rng)

    def _update_under_effort(self, counts: np.ndarray, effort: np.ndarray) -> None:
        """Metropolis steps, given the counts (1 + phantom, row) of the free total and of the phantoms."""
        size, rng = len(counts), self._rng

        def log_density(point: np.ndarray) -> float:
            gamma = np.repeat(np.exp(point[:size, None]), len(effort), 1)
            gamma[1 + self._absence - self.n_free] *= np.exp(effort @ point[size:])
            log_prior = (((point[:size] - HYPERPRIOR_LOG_MEDIAN) / HYPERPRIOR_LOG_SD) ** 2).sum() + (
                (point[size:] / EFFECT_SD) ** 2
            ).sum()
            return log_normaliser(gamma) - log_normaliser(gamma + counts) - log_prior / 2

        point = np.r_[
            np.log([self.gamma[: self.n_free].sum() + self.excess, *self.gamma[self.n_free :]]), self.effect
        ]
        directions = np.eye(len(point))
        if "signal_alpha" in self.moving:
            directions = np.vstack([directions, np.arange(len(point)) < size])
        else:
            directions = directions[size:]
        height, shortest = log_density(point), 2 / np.sqrt(len(effort))
        for direction in directions:
            trial = point + direction * rng.standard_normal() * shortest ** (1 - rng.random() ** 2)
            if -rng.standard_exponential() < (trial_height := log_density(trial)) - height:
                point, height = trial, trial_height
        self.effect = point[size:]
        if "signal_alpha" in self.moving:
            self.signal, self.gamma[self.n_free :] = float(np.exp(point[0])), np.exp(point[1:size])

    def draw(self) -> Arrays:
        betas = np.ones((2, len(self.gamma)))
        betas[:, : self.n_free] = np.exp(self.log_betas)
        weights = np.exp(self.log_weights[:, : self.n_columns], dtype=np.float64)
        values = {
            "membership_alpha": self.gamma.copy(),
            "signal_alpha": np.array(self.signal),
            "effort_effect": self.effect.copy(),
        }
        for side, of_components, of_columns in zip(SIDES, betas, weights, strict=True):
            values |= {f"profile_{side}": of_components, f"attribute_{side}": of_columns}
        return {name: values[name] for name in self.moving}


def sampled_priors(
    solver: Solver, start: Arrays, learning: PriorLearning, rng: np.random.Generator
) -> SampledPriors:
    moving = () if learning == "fixed" else solver.learned_names
    return SampledPriors(solver.model, solver.data, start, moving, learning == "shared", rng)
