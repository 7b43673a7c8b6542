"""A model's account of noise, applied to a fit's draws block by block."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ppl_models import BinaryMatrix
from ppl_models.noise import Noise

from ..runtime.memory import work_values
from ..solvers import solver_for
from ..solvers.contract import Arrays
from .draws import Posterior
from .prediction import draws_by_block, draws_of_all_rows
from .screening import at_cells, probability_at

NOISE_DRAWS = 400
# Work arrays of this many values stay in the processor's cache.
CACHED_VALUES = 2**16


class Truth:
    """P(truly 1) of cells. Where the fit has no account of noise, or it is not ``used``, plain P(x = 1)."""

    def __init__(self, posterior: Posterior, detection: float | None = None, used: bool = True) -> None:
        self._posterior, self._bound = posterior, posterior.bound
        self._community = solver_for(self._bound.community)
        self.noise = posterior.noise(detection) if used else Noise([""] * self._bound.n_components)
        #: Whether `at` serves, and `mean` takes some of the columns and rises with their values.
        self.is_screened = self._community.cells.skips_zeros and self._bound.rows_are_units

    @cached_property
    def all_draws(self) -> Arrays:
        """Those of `blocks`, for all the training rows."""
        return draws_of_all_rows(self._posterior, NOISE_DRAWS)

    def at(self, draws: Arrays, rows: np.ndarray, columns: np.ndarray, recorded: int) -> np.ndarray:
        """The probabilities (draw, cell) of cells that have one recorded value."""
        if self.noise.is_plain:
            return probability_at(self._bound, draws, rows, columns).clip(0, 1)
        cells = at_cells(draws, rows, columns) | {"floor": draws["floor"].repeat(len(rows), 0)}
        return self.noise.truly_one(cells, np.full((1, 1), recorded), self.chances).reshape(-1, len(rows))

    def blocks(
        self, rows: BinaryMatrix | None = None, cells: int | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray, Arrays]]:
        """Yield positions (n,), codes (n, T) and those rows' draws. No ``rows`` means the training rows."""
        table = self._posterior.data if rows is None else rows
        for block, draws in draws_by_block(self._posterior, rows, NOISE_DRAWS, cells):
            yield block, table.codes(block), draws

    def chances(self, draws: Arrays) -> np.ndarray:
        """P(x = 1) of shape (draw, n, T) where nothing is missed."""
        return self._community.probability(self._of_community(draws))

    def each(self, draws: Arrays, codes: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the probabilities (draw, n, T) of a few draws at a time."""
        step = max(1, min(CACHED_VALUES, work_values()) // codes.size)
        for first in range(0, len(draws["profiles"]), step):
            some = {name: value[first : first + step] for name, value in draws.items()}
            yield self.noise.truly_one(some, codes, self.chances)

    def mean(self, draws: Arrays, codes: np.ndarray) -> np.ndarray:
        """The mean (n, T) over the draws."""
        if self.noise.is_plain:
            return self._community.mean_probability(self._of_community(draws)).clip(0, 1)
        total = np.zeros(codes.shape)
        for chances in self.each(draws, codes):
            total += chances.sum(0)
        return total / len(draws["profiles"])

    def _of_community(self, draws: Arrays) -> Arrays:
        """A survey's counts of visits are large, and the community does not read them."""
        return {name: value for name, value in draws.items() if name not in ("hits", "tries")}
