"""The log-likelihood by row and by column with its gradient, from the kernels or from plain torch."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ppl_models import MCMM
from ppl_models.mcmm import MIXING_FUNCTIONS
from ppl_models.statement import cells_from_codes

from ...runtime.backend import Backend
from ...runtime.memory import work_values
from ..blocks import even_slices
from ..contract import Arrays
from ..kernels.lanes import WIDTH, padded
from .kernels import add_chances, score_rows
from .sparse_kernels import correct_scores, moments_of, silences
from .tables import cells_of, joined_weights, named_weights, slices

# Columns are summed in float32 over this many rows, and in float64 from there on.
TASK_ROWS = 512
# The gradient divides by 1 - m |c|, which must not be 0.
STRONGEST = 1 - 2.0**-24

# The entries of a sparse array go to the threads in at most this many parts.
MOST_PARTS = 8

#: Rows and their codes, or one CSR array of them all.
Blocks: TypeAlias = Iterable[tuple[slice, np.ndarray]] | sparse.csr_array


class Scores(NamedTuple):
    """The log-likelihood of each row or column (unit,), and its slopes in their values (cause, unit)."""

    totals: Any
    slopes: Any


@dataclass(frozen=True)
class Likelihood:
    model: MCMM
    backend: Backend

    def __call__(self, blocks: Blocks, activities: Tensor, weights: Tensor) -> tuple[Scores, Scores]:
        """The rows' and the columns' scores, as tensors."""
        if not self.backend.compiled:
            return self._plain(blocks, activities, weights)
        rows, columns = self.compiled(blocks, activities.numpy(), weights.numpy())
        return Scores(*map(torch.from_numpy, rows)), Scores(*map(torch.from_numpy, columns))

    def compiled(
        self, blocks: Blocks, activities: np.ndarray, weights: np.ndarray, with_gradient: bool = True
    ) -> tuple[Scores, Scores]:
        """The rows' and the columns' scores, as float64 arrays."""
        if sparse.issparse(blocks):
            return self._skipping_zeros(blocks, activities, weights)
        n_causes, n_columns = weights.shape
        mixing, by_row, tiles = self._packed(activities, weights)
        row_totals, row_slopes = np.empty(len(by_row)), np.zeros(by_row.shape)
        column_totals, column_slopes = np.zeros(len(tiles) * WIDTH), np.zeros(tiles.size)

        def score(task: tuple[slice, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
            rows, codes = task
            inputs = padded(codes, -1, np.int8), by_row[rows], tiles, with_gradient
            return score_rows(mixing, *inputs, row_totals[rows], row_slopes[rows])

        for block, cells in blocks:
            for totals, slopes in self.backend.map(score, _cut(block, cells, TASK_ROWS)):
                column_totals += totals
                column_slopes += slopes
        by_cause = column_slopes.reshape(tiles.shape).swapaxes(0, 1).reshape(n_causes, -1)
        return (
            Scores(row_totals, row_slopes.T[: len(activities)]),
            Scores(column_totals[:n_columns], by_cause[:, :n_columns]),
        )

    def _skipping_zeros(
        self, codes: Any, activities: np.ndarray, weights: np.ndarray
    ) -> tuple[Scores, Scores]:
        (n_rows, n_columns), causes = codes.shape, len(activities)
        factors = [np.ones((len(weights), n_rows)), np.ascontiguousarray(weights, float).clip(max=STRONGEST)]
        factors[0][:causes] = activities
        by_row, by_column = (np.ascontiguousarray(factor.T) for factor in factors)
        of_columns, row_totals, row_slopes = moments_of(factors[1]), np.empty(n_rows), np.empty(by_row.shape)

        def score(rows: slice) -> tuple[np.ndarray, ...]:
            own = np.ascontiguousarray(factors[0][:, rows])
            row_totals[rows], row_slopes.T[:, rows] = silences(own, of_columns)
            given = cells_of(codes, rows), by_row[rows], by_column, row_totals[rows], row_slopes[rows]
            return moments_of(own), *correct_scores(*given)

        # Every part pays for all the columns.
        parts = even_slices(n_rows, int(np.clip(codes.nnz // (40 * n_columns) * 2, 1, MOST_PARTS)))
        of_rows, totals, slopes = (
            np.sum(each, 0) for each in zip(*self.backend.map(score, parts), strict=True)
        )
        column_totals, column_slopes = silences(factors[1], of_rows)
        return Scores(row_totals, row_slopes.T[:causes]), Scores(
            column_totals + totals, column_slopes + slopes.T
        )

    def mean_probability(self, draws: Arrays) -> np.ndarray:
        """P(x = 1) of shape (n, attribute), averaged over the leading axis of the draws."""
        n_draws, n_rows = draws["memberships"].shape[:2]
        n_columns = draws["profiles"].shape[-1]
        mean = np.empty((n_rows, n_columns))

        def average(rows: slice) -> None:
            ones, zeros = padded(np.zeros((2, *mean[rows].shape), np.float32), 0)
            for index in range(n_draws):
                draw = {name: value[index] for name, value in draws.items()}
                add_chances(*self._packed(draw["memberships"][rows].T, joined_weights(draw)), ones, zeros)
            mean[rows] = (ones / np.add(ones, zeros, dtype=np.float64))[:, :n_columns]

        self.backend.map(average, slices(n_rows, TASK_ROWS))
        return mean

    def _packed(self, activities: np.ndarray, weights: np.ndarray) -> tuple[int, np.ndarray, np.ndarray]:
        """The kernels' form of the mixing function and the factors."""
        by_row = np.ones((activities.shape[1], len(weights)), np.float32)
        by_row[:, : len(activities)] = activities.T
        tiles = padded(weights, 0).reshape(len(weights), -1, WIDTH).swapaxes(0, 1).copy()
        return MIXING_FUNCTIONS.index(self.model.mixing), by_row, tiles.clip(-STRONGEST, STRONGEST, tiles)

    @torch.enable_grad()
    def _plain(self, blocks: Blocks, activities: Tensor, weights: Tensor) -> tuple[Scores, Scores]:
        n_rows, n_columns = activities.shape[1], weights.shape[1]
        rows = Scores(activities.new_empty(n_rows), torch.empty_like(activities))
        columns = Scores(weights.new_zeros(n_columns), torch.zeros_like(weights))
        weights = weights.detach().requires_grad_()
        for block, whole in blocks:
            # Autograd keeps a few arrays of a block's size for each cause.
            for part, codes in _cut(block, whole, max(1, work_values() // weights.numel())):
                own = activities[:, part].detach().requires_grad_()
                params = named_weights(self.model, weights) | {"memberships": own.T}
                cells = self.model.cell_log_likelihood(params, cells_from_codes(codes).to(own.device))
                rows.slopes[:, part], weight_slopes = torch.autograd.grad(cells.sum(), (own, weights))
                rows.totals[part] = cells.detach().sum(1)
                columns.totals.add_(cells.detach().sum(0))
                columns.slopes.add_(weight_slopes)
        return rows, columns


def _cut(rows: slice, codes: np.ndarray, step: int) -> list[tuple[slice, np.ndarray]]:
    return [
        (slice(rows.start + part.start, rows.start + part.stop), codes[part])
        for part in slices(len(codes), step)
    ]


class CompiledLogLikelihood(torch.autograd.Function):
    """The log-likelihood of some codes. Its gradient comes from the same pass, and has no derivative."""

    @staticmethod
    def forward(
        ctx: Any, likelihood: Likelihood, codes: np.ndarray, activities: Tensor, weights: Tensor
    ) -> Tensor:
        factors = activities.detach().numpy(), weights.detach().numpy()
        blocks = codes if sparse.issparse(codes) else [(slice(0, len(codes)), codes)]
        rows, columns = likelihood.compiled(blocks, *factors, any(ctx.needs_input_grad))
        ctx.save_for_backward(
            torch.from_numpy(rows.slopes).to(activities.dtype),
            torch.from_numpy(columns.slopes).to(weights.dtype),
        )
        return activities.new_tensor(rows.totals.sum())

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *(outer * slopes for slopes in ctx.saved_tensors)
