"""MCMM on one table: the objective, its mode, and chains."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ppl_models import BinaryMatrix
from ppl_models.data.facts import facts_of

from ...runtime.backend import Backend
from ..contract import Arrays, Ascent, Chain, Mode, PriorLearning, RowChain
from ..generic import Solver
from .ascent import Climber, alternate, climb_rows
from .blocks import read_blocks, skips_zeros
from .chain import ActivityChain, FullChain
from .covariates import ExplainedActivityChain, ExplainedChain, prior_of_rows
from .factors import joined_weights, named_weights, weight_prior
from .likelihood import Blocks, CompiledLogLikelihood, Likelihood, Scores
from .starts import make_start

# A fixed number, so that no row's result depends on how soon the others settle.
FOLD_IN_STEPS = 100


class MultipleCauseSolver(Solver):
    """Without compiled kernels the objective and the ascent run on the backend's device. Chains never do."""

    sweeps_per_draw = 3

    def __init__(
        self, model: Any, data: BinaryMatrix, backend: Backend, density: float | None = None
    ) -> None:
        super().__init__(model, data, backend, density)
        self.skips_zeros = backend.compiled and skips_zeros(model, data)

    def start(self, rng: np.random.Generator, attempt: int = 0) -> Arrays:
        return make_start(self.model, self.data, rng, attempt)

    def _ascend(self, start: Arrays, ascent: Ascent) -> Mode:
        settings = ascent.use_prior, self.backend.device
        rows = Climber(start["memberships"].T, prior_of_rows(self.model, self.data, start), *settings)
        columns = Climber(joined_weights(start), weight_prior(self.model, start), *settings)
        activities, weights, trace = alternate(self._score, rows, columns, ascent, self.data.n_observed)
        params = named_weights(self.model, weights.cpu().numpy())
        params["memberships"] = activities.cpu().numpy().T.copy()
        return Mode(params, np.array(trace), ascent.has_converged(trace, self.data.n_observed))

    def fold_in(self, shared: Arrays, use_prior: bool = True) -> Arrays:
        halves = np.full((self.model.n_components, self.data.shape[0]), 0.5)
        rows = Climber(halves, prior_of_rows(self.model, self.data, shared), use_prior, self.backend.device)
        weights = torch.tensor(joined_weights(shared), dtype=torch.float64, device=self.backend.device)
        climb_rows(self._score, rows, weights, self._score(rows.values, weights)[0], FOLD_IN_STEPS)
        return {"memberships": rows.values.cpu().numpy().T.copy()}

    def gibbs_chain(self, start: Arrays, rng: np.random.Generator, priors: PriorLearning) -> Chain:
        kind = ExplainedChain if "covariates" in facts_of(self.data) else FullChain
        return kind(self.declared, self.data, self.backend, start, rng, priors)

    def row_chain(self, start: Arrays, rng: np.random.Generator) -> RowChain:
        kind = ExplainedActivityChain if "covariates" in facts_of(self.data) else ActivityChain
        return kind(self.model, self.data, self.backend, start, rng)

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
        return self.data._sparse_codes()

    def _blocks(self) -> Blocks:
        return self._entries if self.skips_zeros else read_blocks(self.data)

    def _score(self, activities: Tensor, weights: Tensor) -> tuple[Scores, Scores]:
        return self._likelihood(self._blocks(), activities, weights)
