"""Gibbs samplers for Aspect Bernoulli."""

from typing import Any

import numpy as np

from ppl_models import BinaryMatrix

from ..blocks import Blocks, Sums
from ..concentrations import draw_shares
from ..contract import Arrays
from ..lanes import padded, random_stream
from ..sampled_priors import SWEEPS_PER_PRIOR_UPDATE, SampledPriors
from .assignments import NO_ASPECT, redraw, skewed

# A fixed profile enters the collapsed sampler as a Beta so sharp that no counts can move it.
SHARP = 1e15


class _Counts:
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
        if self.priors.move:
            by_column = self.by_column.copy()
            by_column[:, self.n_free :] = 0
            self.priors.update(self.by_row, by_column, self.rng)

    def draw(self) -> Arrays:
        n_rows, n_columns = self.shape
        memberships = draw_shares(self.by_row[:, :n_rows] + self.priors.gamma[:, None], self.rng)
        betas = self.by_column[:, : self.n_free, :n_columns] + self.priors.betas[:, : self.n_free, None]
        profiles = np.concatenate([draw_shares(betas, self.rng)[0], self.fixed])
        return {"profiles": profiles, "memberships": memberships.T} | self.priors.draw()


class CollapsedChain(_Counts):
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
        self._codes, self._stream = skewed(data.codes()), random_stream(rng)
        self._aspects = np.full(self._codes.shape, NO_ASPECT, np.int16)
        self._redraw(*_as_priors(start), 0, 1)

    def sweep(self, n_sweeps: int, *, tuning: bool = False) -> None:
        for done in range(0, n_sweeps, SWEEPS_PER_PRIOR_UPDATE):
            row_prior, column_prior = np.empty_like(self.by_row), np.empty_like(self.by_column)
            row_prior[:], column_prior[:] = self.priors.gamma[:, None], self.priors.betas[:, :, None]
            if len(self.fixed):
                column_prior[:, self.n_free :, : self.shape[1]] = SHARP * np.stack(
                    [self.fixed, 1 - self.fixed]
                )
            self._redraw(row_prior, column_prior, 1, min(SWEEPS_PER_PRIOR_UPDATE, n_sweeps - done))
            self.update_priors()

    def hold(self, shared: Arrays) -> None:
        self.fixed = shared["profiles"].astype(np.float64)
        self.priors.adopt(shared)

    def _redraw(self, row_prior: np.ndarray, column_prior: np.ndarray, collapsed: int, n_sweeps: int) -> None:
        counts = self.by_row, self.by_column
        redraw(
            self._codes, self._aspects, *counts, row_prior, column_prior, collapsed, n_sweeps, self._stream
        )


class StreamingChain(_Counts):
    """For tables too large to keep aspects: draws them block by block from the parameters, and counts."""

    def __init__(
        self,
        blocks: Blocks,
        start: Arrays,
        priors: SampledPriors,
        fixed: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        super().__init__((len(start["memberships"]), start["profiles"].shape[1]), priors, fixed, rng)
        self._blocks, self._params = blocks, start

    def sweep(self, n_sweeps: int, *, tuning: bool = False) -> None:
        """A pass over such a table is dear, so one pass stands for any number of sweeps."""
        memberships, profiles = self._params["memberships"], self._params["profiles"]
        states = [(memberships[rows], random_stream(self.rng)) for rows in self._blocks.rows]
        by_row, (self.by_column,) = self._blocks.sweep(_count_block, states, profiles)
        self.by_row = np.concatenate(self._blocks.fetch(by_row), axis=1)
        self.update_priors()
        self._params = super().draw()

    def draw(self) -> Arrays:
        return dict(self._params)


def _as_priors(params: Arrays) -> tuple[np.ndarray, np.ndarray]:
    profiles = params["profiles"]
    return padded(params["memberships"].T, 1), padded(np.stack([profiles, 1 - profiles]), 1)


def _count_block(codes: np.ndarray, state: tuple[Any, Any], profiles: np.ndarray) -> tuple[np.ndarray, Sums]:
    memberships, stream = state
    row_prior, column_prior = _as_priors({"memberships": memberships, "profiles": profiles})
    by_row, by_column = np.zeros_like(row_prior), np.zeros_like(column_prior)
    aspects = np.full(codes.shape, NO_ASPECT, np.int16)
    redraw(codes, aspects, by_row, by_column, row_prior, column_prior, 0, 1, stream.copy())
    return by_row[:, : len(memberships)], (by_column,)
