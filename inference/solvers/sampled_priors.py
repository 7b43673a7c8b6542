"""The priors of a solver whose profiles are Beta and whose shares of components are Dirichlet."""

from collections.abc import Collection
from typing import Any

import numpy as np

from ppl_models import BinaryMatrix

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

    def of_columns(self) -> np.ndarray:
        """The concentrations (ones or zeros, free component, attribute)."""
        return np.exp(self.log_betas)[:, :, None] * np.exp(self.log_weights[:, None, : self.n_columns])

    def of_rows(self) -> np.ndarray:
        """The concentrations (component, row or 1)."""
        return self.gamma[:, None]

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
        if "signal_alpha" in self.moving:
            outer = np.vstack([row_counts[free].sum(0), row_counts[self.n_free :]])
            found = resampled(np.r_[self.signal, self.gamma[self.n_free :]], outer, False, self._rng)
            self.signal, self.gamma[self.n_free :] = found[0], found[1:]
        if "profile_alpha" in self.moving:
            n_weighted = self.n_columns * ("attribute_alpha" in self.moving)
            logs = self.log_betas, self.log_weights
            update_column_priors(*logs, column_counts, n_weighted, self._tied, self._stream, self._rng)

    def draw(self) -> Arrays:
        betas = np.ones((2, len(self.gamma)))
        betas[:, : self.n_free] = np.exp(self.log_betas)
        weights = np.exp(self.log_weights[:, : self.n_columns], dtype=np.float64)
        values = {"membership_alpha": self.gamma.copy(), "signal_alpha": np.array(self.signal)}
        for side, of_components, of_columns in zip(SIDES, betas, weights, strict=True):
            values |= {f"profile_{side}": of_components, f"attribute_{side}": of_columns}
        return {name: values[name] for name in self.moving}


def sampled_priors(
    solver: Solver, start: Arrays, learning: PriorLearning, rng: np.random.Generator
) -> SampledPriors:
    moving = () if learning == "fixed" else solver.learned_names
    return SampledPriors(solver.model, solver.data, start, moving, learning == "shared", rng)
