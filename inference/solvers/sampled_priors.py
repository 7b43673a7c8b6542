"""The concentrations of a chain whose profiles are Beta and whose shares of components are Dirichlet."""

from typing import Any

import numpy as np

from .concentrations import resampled, resampled_betas
from .contract import Arrays, PriorLearning

# Updating the concentrations can cost more than a sweep, and they move little faster than the counts do.
SWEEPS_PER_PRIOR_UPDATE = 4


class SampledPriors:
    """``betas`` (2, component) and ``gamma`` (component,). Those that the model leaves unset move."""

    def __init__(self, declared: Any, model: Any, start: Arrays, learning: PriorLearning) -> None:
        size = model.n_components
        self.betas = np.repeat(np.array(model.profile_prior)[:, None], size, 1)
        self.gamma = np.full(size, model.membership_prior)
        self.adopt(start)
        self._shared = learning == "shared"
        self._moves_betas = learning != "fixed" and declared.profile_prior is None
        self._moves_gamma = learning != "fixed" and declared.membership_prior is None

    def adopt(self, arrays: Arrays) -> None:
        if "profile_alpha" in arrays:
            self.betas = np.stack([arrays["profile_alpha"], arrays["profile_beta"]], dtype=np.float64)
        if "membership_alpha" in arrays:
            self.gamma = arrays["membership_alpha"].astype(np.float64)

    @property
    def move(self) -> bool:
        return self._moves_betas or self._moves_gamma

    def update(self, row_counts: np.ndarray, column_counts: np.ndarray, rng: np.random.Generator) -> None:
        """Given counts of shape (component, group) and (ones or zeros, component, attribute)."""
        if self._moves_gamma:
            self.gamma = resampled(self.gamma, row_counts, self._shared, rng)
        if self._moves_betas:
            self.betas = resampled_betas(self.betas, column_counts, self._shared, rng)

    def draw(self) -> Arrays:
        betas = {"profile_alpha": self.betas[0].copy(), "profile_beta": self.betas[1].copy()}
        return (betas if self._moves_betas else {}) | (
            {"membership_alpha": self.gamma.copy()} if self._moves_gamma else {}
        )
