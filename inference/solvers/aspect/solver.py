"""The solver of Aspect Bernoulli."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ppl_models import AspectBernoulli, BinaryMatrix
from ppl_models.data.storage import FEWEST_COLUMNS, MOST_STORED

from ...runtime.backend import Backend
from ...runtime.memory import budget
from ..blocks import SMALL_BLOCK, Blocks, Sums, blocks_of, blocks_of_entries, even_slices, on_device
from ..clustering import RowSample
from ..contract import Arrays, Ascent, Chain, Mode, PriorLearning, RowChain
from ..entries import COLUMN_CELLS, ENTRY_CELLS, is_nearly_empty
from ..generic import Solver
from ..known import with_labels
from ..sampled_priors import ConjugatePriors, SampledPriors, sampled_priors
from . import em
from .assignments import skewed
from .gibbs import CollapsedChain
from .pruning import MOST_SPARE, PRUNING_SWEEPS, pruned
from .slopes import prepared, slopes
from .sparse_chain import SparseChain
from .starts import candidate, for_all_rows
from .streaming import StreamingChain
from .summed import SummedChain

# A pruned start may cost this many N x T x K terms, or as much as this many sweeps of a large table.
START_TERMS, START_SWEEPS = 2.5e9, 20
# The first restart, which may be the only one, takes the best of up to this many if that cost allows.
MOST_CANDIDATES = 3
MOST_PRUNED_COMPONENTS = 64


class AspectSolver(Solver):
    usual_tolerance = 1e-7

    def __init__(
        self, model: Any, data: BinaryMatrix, backend: Backend, density: float | None = None
    ) -> None:
        super().__init__(model, data, backend, density)
        self.skips_zeros = backend.compiled and is_nearly_empty(data)
        self._is_large = 32 * data.shape[0] * data.shape[1] > budget()
        self.sweep_passes = 2 if self.skips_zeros else 4
        # The sparse chain's sweeps move less far than those that sum the aspects out, and cost less.
        self.sweeps_per_draw = 4 if self.skips_zeros and not self._is_large else 1

    @cached_property
    def _blocks(self) -> Blocks:
        return self._blocks_for(self.skips_zeros)

    def _blocks_for(self, skips_zeros: bool) -> Blocks:
        if skips_zeros:
            return blocks_of_entries(self.data, self.backend)
        return blocks_of(self.data, self.backend, partial(prepared, backend=self.backend))

    def start(self, rng: np.random.Generator, attempt: int = 0) -> Arrays:
        sample = RowSample(self.data, self.model.n_components, rng, skips_zeros=self.skips_zeros)
        start = for_all_rows(candidate(self.model, sample, attempt, rng), sample, self.data.shape[0])
        return with_labels(start, self.model, self.data)

    def promising_start(self, rng: np.random.Generator, attempt: int = 0, use_prior: bool = True) -> Arrays:
        n_rows, size = self.data.shape[0], self.model.n_components
        if not 1 < size <= MOST_PRUNED_COMPONENTS:
            return self.start(rng, attempt)
        most_cells = max(START_TERMS / size, START_SWEEPS * self.cost.cells) / PRUNING_SWEEPS
        sample = RowSample(self.data, size + min(size, MOST_SPARE), rng, most_cells, self.skips_zeros)
        some = AspectSolver(
            self.model, BinaryMatrix.from_codes(sample.codes), Backend(threads=self.backend.threads)
        )

        def climb(model: AspectBernoulli, start: Arrays, iterations: int) -> Mode:
            return em.find_mode(
                model, some.data, some._blocks, some.backend, start, Ascent(use_prior, iterations)
            )

        count = 1 if attempt else int(np.clip(most_cells / some.cost.cells, 1, MOST_CANDIDATES))
        field = (pruned(self.model, sample, climb, attempt + style, rng) for style in range(count))
        start = for_all_rows(max(field, key=lambda mode: mode.trace[-1]).params, sample, n_rows)
        return with_labels(start, self.model, self.data)

    def em_mode(self, start: Arrays, ascent: Ascent) -> Mode:
        return em.find_mode(self.model, self.data, self._blocks, self.backend, start, ascent)

    def fold_in(self, shared: Arrays, use_prior: bool = True) -> Arrays:
        prior = em.RowPrior.of(ConjugatePriors(self.model, self.data, shared), use_prior)
        # The training table decides, so that no row's result depends on those that come with it.
        is_rare = self.data.shape[1] >= FEWEST_COLUMNS and self.training_density <= MOST_STORED
        blocks = self._blocks_for(self.backend.compiled and is_rare)
        return {"memberships": em.fold_in(blocks, self.backend, shared["profiles"], prior)}

    def gibbs_chain(self, start: Arrays, rng: np.random.Generator, priors: PriorLearning) -> Chain:
        given = self._chain_arguments(start, rng, priors)
        backend = Backend(threads=self.backend.threads)
        if is_nearly_empty(self.data):
            return SparseChain(self.data, backend, *given)
        if self._is_large:
            return StreamingChain(blocks_of(self.data, backend, skewed), *given)
        return SummedChain(self.data, *given)

    def summed_chain(self, start: Arrays, rng: np.random.Generator, priors: PriorLearning) -> SummedChain:
        return SummedChain(self.data, *self._chain_arguments(start, rng, priors))

    def _chain_arguments(
        self, start: Arrays, rng: np.random.Generator, priors: PriorLearning
    ) -> tuple[Arrays, SampledPriors, np.ndarray, np.random.Generator]:
        return start, sampled_priors(self, start, priors, rng), start["profiles"][self.model._n_free :], rng

    def row_chain(self, start: Arrays, rng: np.random.Generator) -> RowChain:
        if not is_nearly_empty(self.data):
            return self.collapsed_row_chain(start, rng)
        backend, priors = Backend(threads=self.backend.threads), sampled_priors(self, start, "fixed", rng)
        return SparseChain(self.data, backend, start, priors, start["profiles"], rng)

    def collapsed_row_chain(self, start: Arrays, rng: np.random.Generator) -> CollapsedChain:
        return CollapsedChain(
            self.data, start, sampled_priors(self, start, "fixed", rng), start["profiles"], rng
        )

    def fused_log_likelihood(self, params: Mapping[str, Tensor], codes: np.ndarray) -> Tensor:
        return _LogLikelihood.apply(params["memberships"], params["profiles"], codes, self.backend)

    def total_log_likelihood(self, params: Arrays) -> float:
        memberships = [params["memberships"][rows].T for rows in self._blocks.rows]
        return self._blocks.sweep(_score_block, memberships, params["profiles"], self.backend)[1][0]

    def probability(self, draws: Arrays) -> np.ndarray:
        return (draws["memberships"] @ draws["profiles"]).clip(0, 1)

    def mean_probability(self, draws: Arrays) -> np.ndarray:
        return np.tensordot(draws["memberships"], draws["profiles"], ((0, 2), (0, 1))) / len(
            draws["profiles"]
        )


def _score_block(
    codes: Any, memberships: np.ndarray, profiles: np.ndarray, backend: Backend
) -> tuple[None, Sums]:
    return None, (
        slopes(codes, on_device(memberships, backend), on_device(profiles, backend)).log_likelihood,
    )


class _LogLikelihood(torch.autograd.Function):
    """The value and both gradients come from one pass over the cells.

    The memberships' gradient is right along the simplex: it may differ by a constant in each row.
    """

    @staticmethod
    def forward(
        context: Any, memberships: Tensor, profiles: Tensor, codes: np.ndarray, backend: Backend
    ) -> Tensor:
        arrays: list[Any] = [memberships.detach().T, profiles.detach()]
        if backend.compiled:
            arrays = [array.numpy() for array in arrays]
        shares, chances = arrays
        # Every part of a sparse array pays for all the columns.
        least = (
            max(SMALL_BLOCK // ENTRY_CELLS, COLUMN_CELLS * codes.shape[1] // ENTRY_CELLS)
            if sparse.issparse(codes)
            else SMALL_BLOCK
        )
        n_parts = min(max(1, codes.size // (2 * least) * 2), 8) if backend.compiled else 1
        slices = even_slices(codes.shape[0], n_parts)
        parts = backend.map(
            lambda rows: slopes(prepared(codes[rows], backend), shares[:, rows], chances),
            slices,
        )
        by_row = torch.cat(
            [
                torch.as_tensor(part.gradient(shares[:, rows]))
                for rows, part in zip(slices, parts, strict=True)
            ],
            1,
        ).T
        on, off = torch.as_tensor(sum(part.by_column for part in parts))
        context.save_for_backward(by_row.to(memberships.dtype), (on - off).to(profiles.dtype))
        return memberships.new_tensor(sum(part.log_likelihood for part in parts))

    @staticmethod
    def backward(context: Any, *outer: Tensor) -> tuple[Any, ...]:
        return *(outer[0] * slope for slope in context.saved_tensors), None, None
