"""Gibbs samplers for Aspect Bernoulli."""

from typing import Any

import numpy as np

from ppl_models import BinaryMatrix

from ..concentrations import draw_shares
from ..contract import Arrays
from ..lanes import padded, random_stream
from ..sampled_priors import SWEEPS_PER_PRIOR_UPDATE, SampledPriors
from .assignments import NO_ASPECT, redraw, skewed

# A fixed profile enters the collapsed sampler as a Beta so sharp that no counts can move it.
SHARP = 1e15
NO_NESTING = (0, 0.0)


class Counts:
    """What both samplers keep: the cells counted by aspect, from which the parameters are drawn."""

    def __init__(
        self, shape: tuple[int, int], priors: SampledPriors, fixed: np.ndarray, rng: np.random.Generator
    ):
        """``fixed`` holds the profiles (n, attribute) of the last n components, which are not sampled."""
        self.shape, self.priors, self.fixed, self.rng = shape, priors, fixed, rng
        self.by_row = padded(np.zeros((len(priors.gamma), shape[0])), 0)
        self.by_column = padded(np.zeros((2, len(priors.gamma), shape[1])), 0)

    @property
    def n_free(self) -> int:
        return len(self.priors.gamma) - len(self.fixed)

    def update_priors(self) -> None:
        self.priors.update(self.by_row, self.by_column)

    def draw(self) -> Arrays:
        n_rows, n_columns = self.shape
        memberships = self.priors.draw_memberships(self.by_row[:, :n_rows], self.rng)
        profiles = self.fixed
        if self.n_free:
            betas = self.by_column[:, : self.n_free, :n_columns] + self.priors.of_columns()
            profiles = np.concatenate([draw_shares(betas, self.rng)[0], self.fixed])
        return {"profiles": profiles, "memberships": memberships.T} | self.priors.draw()


class CollapsedChain(Counts):
    """Keeps every cell's aspect, with memberships and profiles integrated out: three bytes a cell."""

    def __init__(
        self,
        data: BinaryMatrix,
        start: Arrays,
        priors: SampledPriors,
        fixed: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(data.shape, priors, fixed, rng)
        self._stream = random_stream(rng)
        self.restart(data.codes(), start)

    def restart(self, codes: np.ndarray, params: Arrays) -> None:
        """Go on with these cells (row, column), whose aspects are drawn afresh given the parameters."""
        self._codes, self.by_row[:], self.by_column[:] = skewed(codes), 0, 0
        self._aspects = np.full(self._codes.shape, NO_ASPECT, np.int16)
        self._redraw(*as_priors(params), 0, 1, NO_NESTING)

    def sweep(self, n_sweeps: int, *, tuning: bool = False) -> None:
        (n_rows, n_columns), priors = self.shape, self.priors
        row_prior, column_prior = np.ones_like(self.by_row), np.ones_like(self.by_column)
        column_prior[:, self.n_free :, :n_columns] = SHARP * np.stack([self.fixed, 1 - self.fixed])
        for done in range(0, n_sweeps, SWEEPS_PER_PRIOR_UPDATE):
            row_prior[:, :n_rows] = priors.of_rows()
            if self.n_free:
                column_prior[:, : self.n_free, :n_columns] = priors.of_columns()
            nesting = NO_NESTING if priors.signal is None else (priors.n_real, float(priors.signal))
            self._redraw(row_prior, column_prior, 1, min(SWEEPS_PER_PRIOR_UPDATE, n_sweeps - done), nesting)
            self.update_priors()

    def hold(self, shared: Arrays) -> None:
        self.fixed = shared["profiles"].astype(np.float64)
        self.priors.adopt(shared)

    def _redraw(self, *settings: Any) -> None:
        redraw(self._codes, self._aspects, self.by_row, self.by_column, *settings, self._stream)


def as_priors(params: Arrays) -> tuple[np.ndarray, np.ndarray]:
    profiles = params["profiles"]
    return padded(params["memberships"].T, 1), padded(np.stack([profiles, 1 - profiles]), 1)
