"""MCMM on one table: the objective, its mode, and chains."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ppl_models import MCMM, BinaryMatrix
from ppl_models.bound import Bound

from ...runtime.backend import Backend
from ..contract import Arrays, Ascent, Chain, Mode, PriorLearning, RowChain
from ..generic.solver import Solver
from ..kernels.row_generator import RowGenerator
from ..updaters import FROM_LOGITS, Place, has_updater, held, sampled
from .ascent import Climber, alternate, climb_rows, make_start
from .chain import ActivityChain, FullChain
from .factors import Prior, joined_weights, named_weights, read_blocks
from .likelihood import Blocks, CompiledLogLikelihood, Likelihood, Scores

# A fixed number, so that no row's result depends on how soon the others settle.
FOLD_IN_STEPS = 100


class MultipleCauseSolver(Solver):
    """Without compiled kernels the objective and the ascent run on the backend's device.

    The ascent and the chains are written for Beta priors. Under any other, those of every model serve.
    """

    sweeps_per_draw = 3
    most_sampled_terms = 1_000_000

    def __init__(self, bound: Bound, data: BinaryMatrix, backend: Backend) -> None:
        assert isinstance(bound.model, MCMM)
        self.model, self._rows = bound.model, Place(bound, "memberships", data)
        self._columns = [
            Place(bound, name, data) for name in ("profiles", "leak") if name in bound.parameters
        ]
        super().__init__(bound, data, backend)

    @cached_property
    def _has_betas(self) -> bool:
        weights, *leak = self._columns
        are_followed = all(has_updater(place, FROM_LOGITS) for place in (self._rows, weights))
        return are_followed and all(place.is_conjugate and not place.latent for place in leak)

    def can_skip_zeros(self) -> bool:
        """Only under noisy-or is a zero's log-probability a sum over the causes."""
        return self.model.mixing == "noisy_or" and self._has_betas

    def start(self, rng: np.random.Generator, attempt: int = 0) -> Arrays:
        return make_start(self.model, self.cells, rng, attempt)

    def _ascend(self, start: Arrays, ascent: Ascent) -> Mode:
        if not self._has_betas:
            return super()._ascend(start, ascent)
        settings = ascent.use_prior, self.backend.device
        rows = Climber(start["memberships"].T, Prior.of(held(self._rows, start)), *settings)
        columns = Climber(
            joined_weights(start), Prior.of(*(held(each, start) for each in self._columns)), *settings
        )
        activities, weights, trace = alternate(self._score, rows, columns, ascent, self.data.n_observed)
        params = named_weights(self.model, weights.cpu().numpy())
        params["memberships"] = activities.cpu().numpy().T.copy()
        return Mode(params, np.array(trace), ascent.has_converged(trace, self.data.n_observed))

    def fold_in(self, shared: Arrays, use_prior: bool = True) -> Arrays:
        if not self._has_betas:
            return super().fold_in(shared, use_prior)
        halves = np.full((self.model.n_components, self.data.shape[0]), 0.5)
        rows = Climber(halves, Prior.of(held(self._rows, shared)), use_prior, self.backend.device)
        weights = torch.tensor(joined_weights(shared), dtype=torch.float64, device=self.backend.device)
        climb_rows(self._score, rows, weights, self._score(rows.values, weights)[0], FOLD_IN_STEPS)
        return {"memberships": rows.values.cpu().numpy().T.copy()}

    def gibbs_chain(self, start: Arrays, rng: np.random.Generator, priors: PriorLearning) -> Chain:
        if not self._has_betas:
            return self._hamiltonian_chain(start, rng, priors)
        updaters = [sampled(place, start, priors, rng, FROM_LOGITS) for place in (self._rows, *self._columns)]
        return FullChain(self.model, self.cells, self.backend, start, updaters, rng)

    def row_chain(self, start: Arrays, rng: RowGenerator) -> RowChain:
        if not self._has_betas:
            return super().row_chain(start, rng)
        return ActivityChain(self.model, self.cells, self.backend, start, held(self._rows, start), rng)

    def fused_log_likelihood(self, params: Mapping[str, Tensor], codes: np.ndarray) -> Tensor:
        if not self.backend.compiled:
            return self._plain_log_likelihood(params, codes)
        weights = (
            torch.vstack([params["profiles"], params["leak"]]) if "leak" in params else params["profiles"]
        )
        return CompiledLogLikelihood.apply(self._likelihood, codes, params["memberships"].T, weights)

    def total_log_likelihood(self, params: Arrays) -> float:
        if not self.backend.compiled:
            return super().total_log_likelihood(params)
        factors = params["memberships"].T, joined_weights(params)
        rows, _ = self._likelihood.compiled(self._blocks(), *factors, with_gradient=False)
        return float(rows.totals.sum())

    def probability(self, draws: Arrays) -> np.ndarray:
        if not self.backend.compiled:
            return super().probability(draws)
        result = np.empty((*draws["memberships"].shape[:2], draws["profiles"].shape[-1]))
        for index in range(len(result)):
            result[index] = self.mean_probability({name: value[index, None] for name, value in draws.items()})
        return result

    def mean_probability(self, draws: Arrays) -> np.ndarray:
        if not self.backend.compiled:
            return super().mean_probability(draws)
        return self._likelihood.mean_probability(draws)

    @property
    def _likelihood(self) -> Likelihood:
        return Likelihood(self.model, self.backend)

    @cached_property
    def _entries(self) -> Any:
        return self.cells.read()

    def _blocks(self) -> Blocks:
        return self._entries if self.cells.skips_zeros else read_blocks(self.data)

    def _score(self, activities: Tensor, weights: Tensor) -> tuple[Scores, Scores]:
        return self._likelihood(self._blocks(), activities, weights)
