"""The sampler for tables too large to keep every cell's aspect."""

from typing import Any

import numpy as np

from ..blocks import Blocks, Sums
from ..contract import Arrays
from ..lanes import random_stream
from ..sampled_priors import SampledPriors
from .assignments import NO_ASPECT, redraw
from .gibbs import NO_NESTING, Counts, as_priors


class StreamingChain(Counts):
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
        for _ in range(n_sweeps):
            self._sweep()

    def _sweep(self) -> None:
        memberships, profiles = self._params["memberships"], self._params["profiles"]
        states = [(memberships[rows], random_stream(self.rng)) for rows in self._blocks.rows]
        by_row, (self.by_column,) = self._blocks.sweep(_count_block, states, profiles)
        self.by_row = np.concatenate(self._blocks.fetch(by_row), axis=1)
        self.update_priors()
        self._params = super().draw()

    def draw(self) -> Arrays:
        return dict(self._params)


def _count_block(codes: np.ndarray, state: tuple[Any, Any], profiles: np.ndarray) -> tuple[np.ndarray, Sums]:
    memberships, stream = state
    row_prior, column_prior = as_priors({"memberships": memberships, "profiles": profiles})
    by_row, by_column = np.zeros_like(row_prior), np.zeros_like(column_prior)
    aspects = np.full(codes.shape, NO_ASPECT, np.int16)
    redraw(codes, aspects, by_row, by_column, row_prior, column_prior, 0, 1, NO_NESTING, stream.copy())
    return by_row[:, : len(memberships)], (by_column,)
