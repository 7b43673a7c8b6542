"""The solver of Aspect Bernoulli."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ppl_models import BinaryMatrix
from ppl_models.bound import Bound
from ppl_models.known import Known

from ...runtime.backend import Backend
from ...runtime.memory import budget
from ..blocks import SMALL_BLOCK, Blocks, Sums, blocks_of, even_slices, on_device
from ..cells import COLUMN_CELLS, ENTRY_CELLS
from ..contract import Arrays, Ascent, Chain, Mode, PriorLearning, RowChain
from ..generic.solver import Solver
from ..kernels.row_generator import RowGenerator
from ..starts import RowSample, with_labels
from ..updaters import Place, Priors, Pseudocounts, has_updater, held, sampled
from . import em
from .chains import StreamingChain, SummedChain, signs_of
from .row_chains import CollapsedRows, SparseRows
from .slopes import prepared, slopes
from .sparse_chain import SparseChain
from .starts import MOST_SPARE, PRUNING_SWEEPS, candidate, for_all_rows, pruned

# A pruned start may cost this many N x T x K terms, or as much as this many sweeps of a large table.
START_TERMS, START_SWEEPS = 2.5e9, 20
# The first restart, which may be the only one, takes the best of up to this many if that cost allows.
MOST_CANDIDATES = 3
MOST_PRUNED_COMPONENTS = 64


class AspectSolver(Solver):
    sweep_passes = 4
    usual_tolerance = 1e-7

    def __init__(self, bound: Bound, data: BinaryMatrix, backend: Backend) -> None:
        self.columns, self.rows = Place(bound, "profiles", data), Place(bound, "memberships", data)
        super().__init__(bound, data, backend)
        self._is_large = 32 * data.shape[0] * data.shape[1] > budget()
        if self.cells.skips_zeros:
            # The sparse chain's sweeps move less far than those that sum the aspects out, and cost less.
            self.sweep_passes, self.sweeps_per_draw = 2, 1 if self._is_large else 4
            self.most_sampled_terms //= 4
        elif any(term.moves == "memberships" for term in bound.terms):
            self.sweep_passes *= 2

    def can_skip_zeros(self) -> bool:
        return has_updater(self.columns) and has_updater(self.rows)

    @cached_property
    def _blocks(self) -> Blocks:
        return blocks_of(self.cells, self.backend, partial(prepared, backend=self.backend))

    def start(self, rng: np.random.Generator, attempt: int = 0) -> Arrays:
        known, sample = self.bound.known, RowSample(self.cells, self.bound.n_components, rng)
        start = for_all_rows(candidate(known, sample, attempt, rng), sample, self.data.shape[0])
        return with_labels(start, known, self.data)

    def promising_start(
        self,
        rng: np.random.Generator,
        attempt: int = 0,
        use_prior: bool = True,
        learned: Arrays | None = None,
    ) -> Arrays:
        n_rows, size = self.data.shape[0], self.bound.n_components
        if not 1 < size <= MOST_PRUNED_COMPONENTS:
            return self.start(rng, attempt)
        most_cells = max(START_TERMS / size, START_SWEEPS * self.cost.cells) / PRUNING_SWEEPS
        sample = RowSample(self.cells, size + min(size, MOST_SPARE), rng, most_cells)
        some = AspectSolver(
            self.bound, BinaryMatrix.from_codes(sample.codes), Backend(threads=self.backend.threads)
        )
        pulls = some._typical_pulls(learned or {}, use_prior)

        def climb(known: Known, start: Arrays, iterations: int) -> Mode:
            ascent = Ascent(use_prior, iterations)
            return em.find_mode(some._blocks, some.backend, pulls, known.n_free, start, ascent)

        count = 1 if attempt else int(np.clip(most_cells / some.cost.cells, 1, MOST_CANDIDATES))
        field = (pruned(self.bound.known, sample, climb, attempt + style, rng) for style in range(count))
        start = for_all_rows(max(field, key=lambda mode: mode.trace[-1]).params, sample, n_rows)
        return with_labels(start, self.bound.known, self.data)

    def _typical_pulls(self, learned: Arrays, use_prior: bool) -> em.Pulls:
        """Priors that are alike for all values, and so suit any number of aspects."""
        columns, rows = (held(place, learned).concentration() for place in (self.columns, self.rows))
        pair = np.exp(np.log(columns).mean((1, 2), keepdims=True)) if columns.size else np.ones((2, 1, 1))
        gamma = np.exp(np.log(rows[: self.bound.known.n_real]).mean(keepdims=True))
        return em.Pulls(Pseudocounts(pair * use_prior), Pseudocounts(gamma * use_prior))

    def pulls(self, start: Arrays, use_prior: bool) -> tuple[em.Pulls, Arrays]:
        """The priors under the learned values in a start, and that start within their range."""
        columns, n_free = held(self.columns, start), self.bound.known.n_free
        profiles = start["profiles"].copy()
        profiles[:n_free] = columns.allowed(np.stack([profiles[:n_free], 1 - profiles[:n_free]]))[0]
        return em.Pulls.of(columns, held(self.rows, start), use_prior), start | {"profiles": profiles}

    def em_mode(self, start: Arrays, ascent: Ascent) -> Mode:
        pulls, start = self.pulls(start, ascent.use_prior)
        return em.find_mode(self._blocks, self.backend, pulls, self.bound.known.n_free, start, ascent)

    def fold_in(self, shared: Arrays, use_prior: bool = True) -> Arrays:
        if not self.rows.is_conjugate:
            return super().fold_in(shared, use_prior)
        prior = held(self.rows, shared).pull(use_prior)
        return {"memberships": em.fold_in(self._blocks, self.backend, shared["profiles"], prior)}

    def priors(self, start: Arrays, rng: np.random.Generator, learning: PriorLearning) -> Priors:
        return Priors(sampled(self.columns, start, learning, rng), sampled(self.rows, start, learning, rng))

    def gibbs_chain(self, start: Arrays, rng: np.random.Generator, priors: PriorLearning) -> Chain:
        given = start, self.priors(start, rng, priors), self.bound.known.n_free, rng
        if self.cells.skips_zeros:
            return SparseChain(self.cells, self.backend, *given)
        if self._is_large:
            return StreamingChain(blocks_of(self.cells, self.backend), *given)
        return SummedChain(self.data, *given)

    def row_chain(self, start: Arrays, rng: RowGenerator) -> RowChain:
        if not self.rows.is_conjugate:
            return super().row_chain(start, rng)
        if self.cells.skips_zeros:
            return SparseRows(self.cells.read(), start, held(self.rows, start), rng)
        return CollapsedRows(signs_of(self.data.codes()), start, held(self.rows, start), rng)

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
