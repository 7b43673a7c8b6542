"""The sampler for tables that fit in memory.

The aspects of the zeros say little, yet they pin a row's memberships and a column's profiles to their last
values. So aspects are drawn only to update the learned priors, and rows and columns then move without them.
"""

import numpy as np
from scipy.special import expit

from ppl_models import BinaryMatrix

from ..contract import Arrays
from ..gammas import log_gammas
from ..lanes import WIDTH, padded, random_stream
from ..sampled_priors import SampledPriors
from .gibbs import Counts, as_priors
from .summed_counts import count_aspects
from .summed_moves import move_columns, move_rows

#: A round moves at most this many real components, chosen at random, so its cost stays linear in K.
MOST_LINES = 6
ROUNDS = 2
NO_LINES = np.empty(0, np.int64)


class SummedChain(Counts):
    """Three bytes a cell."""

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
        codes = data.codes()
        self.restart(codes, np.where(codes < 0, 0, 2 * codes - 1).astype(np.int8), start)
        self._logs = np.zeros((len(self.by_row) + 1, self.by_row.shape[1]), np.float32)
        self._odds = np.zeros_like(self._chances[0, : self.n_free])
        self._row_prior = np.ones_like(self._logs)
        self._column_prior = np.ones_like(self._chances[:, : self.n_free], order="C")
        self._count()
        self._draw_parameters()

    def restart(self, codes: np.ndarray, signs: np.ndarray, params: Arrays) -> None:
        """Go on from these parameters. Aspects are drawn for the ``codes`` (row, column).

        The moves see the ``signs`` of that shape: 1 for a one, and otherwise minus the chance that a one
        would have been recorded, which is 0 for a missing cell.
        """
        self._memberships, self._chances = as_priors(params)
        self._codes = padded(codes, -1, np.int8)
        self._by_rows, self._by_columns = _in_groups(signs), _in_groups(signs.T)

    def sweep(self, n_sweeps: int, *, tuning: bool = False) -> None:
        for _ in range(n_sweeps):
            self._count()
            self.update_priors()
            self._draw_parameters()
            for _ in range(ROUNDS):
                self._move_rows(self._row_lines())
                self._move_columns(self.rng.permutation(self.n_free)[:MOST_LINES])

    def draw(self) -> Arrays:
        n_rows, n_columns = self.shape
        shares = self._memberships[:, :n_rows].astype(np.float64)
        profiles = np.concatenate([expit(self._odds[:, :n_columns], dtype=np.float64), self.fixed])
        return {"profiles": profiles, "memberships": (shares / shares.sum(0)).T} | self.priors.draw()

    @property
    def _n_inner(self) -> int:
        return len(self.by_row) if self.priors.signal is None else self.priors.n_real

    def _count(self) -> None:
        state = self._memberships, self._chances, self.by_row, self.by_column
        count_aspects(self._codes, *state, self._stream)

    def _draw_parameters(self) -> None:
        (n_rows, n_columns), priors, n_free = self.shape, self.priors, self.n_free
        self._row_prior[:-1, :n_rows], self._row_prior[-1] = priors.of_rows(), priors.signal or 1
        shapes = self._row_prior.copy()
        shapes[:-1] += self.by_row
        shapes[-1] += self.by_row[: self._n_inner].sum(0)
        self._logs = log_gammas(shapes, self._stream)
        self._column_prior[:, :, :n_columns] = priors.of_columns()
        ones, zeros = log_gammas(self._column_prior + self.by_column[:, :n_free], self._stream)
        self._odds = ones - zeros
        # With no line to move, the kernels just fill in the shares.
        self._move_rows(NO_LINES)
        self._move_columns(NO_LINES)

    def _row_lines(self) -> np.ndarray:
        n_inner = self._n_inner
        # Two shares have one degree of freedom, and a single one has none.
        count = min(MOST_LINES, n_inner if n_inner > 2 else n_inner - 1)
        return np.concatenate([self.rng.permutation(n_inner)[:count], np.arange(n_inner, len(self.by_row))])

    def _move_rows(self, lines: np.ndarray) -> None:
        rows = self._by_rows, self._logs, self._row_prior, self._n_inner
        move_rows(*rows, self._chances[0], lines, self._stream, self._memberships)

    def _move_columns(self, lines: np.ndarray) -> None:
        columns = self._by_columns, self._odds, self._column_prior
        move_columns(*columns, self._memberships, lines, self._stream, self._chances)


def _in_groups(signs: np.ndarray) -> np.ndarray:
    """As (group of rows, padded column, lane)."""
    signs = padded(padded(signs, 0, signs.dtype.type).T, 0, signs.dtype.type)
    return np.ascontiguousarray(signs.reshape(len(signs), -1, WIDTH).transpose(1, 0, 2))
