"""MCMM on one table: the objective, its mode, and chains."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ppl_models import MCMM, BinaryMatrix
from ppl_models.bound import Bound
from ppl_models.priors import Activities, Weights

from ...runtime.backend import Backend
from ..contract import Arrays, Ascent, Chain, Mode, PriorLearning, RowChain
from ..generic.solver import Solver
from ..kernels.row_generator import RowGenerator
from ..updaters import FROM_LOGITS, Place, has_updater, held, sampled
from ..updaters.activities import HeldActivities
from .ascent import Climber, alternate, climb_rows
from .chain import ActivityChain, FullChain
from .likelihood import Blocks, CompiledLogLikelihood, Likelihood, Scores
from .search import Search
from .starts import make_start, named_first, sharpened
from .tables import joined_weights, named_weights, read_blocks

# A fixed number, so that no row's result depends on how soon the others settle.
FOLD_IN_STEPS = 100
#: A search begins on this many cells or rows, whichever is more, and goes on with all up to these many cells.
SEARCH_CELLS, SEARCH_ROWS, MOST_SEARCHED_CELLS = 200_000, 1000, 10_000_000
#: Its trials are limited to these N x T x K terms a pass, between these numbers.
TRIAL_TERMS, N_TRIALS = 5e8, (10, 400)
FEWEST_SPARES, SPARE_SHARE = 3, 0.25
CLIMBING_ADAPTATION = 0.5
TYPICAL_SWEEPS = 100


class MultipleCauseSolver(Solver):
    """Without compiled kernels the objective and the ascent run on the backend's device.

    The ascent and the chains are written for Beta priors. Under any other, those of every model serve.
    """

    sweeps_per_draw = 2
    most_sampled_terms = 25_000_000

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

    @cached_property
    def _searches(self) -> bool:
        """Whether the priors are those under which causes switch off."""
        are_learned = (type(self._rows.prior), type(self._columns[0].prior)) == (Activities, Weights)
        return are_learned and self._has_betas

    @property
    def start_worth(self) -> int:  # type: ignore[override]
        return 1 + self._searches

    @property
    def height_noise(self) -> float:  # type: ignore[override]
        """Each doubtful value ends at 0 or not by chance."""
        return self._searches * 2 * (self.bound.n_components * sum(self.data.shape)) ** 0.5

    def can_skip_zeros(self) -> bool:
        """Only under noisy-or is a zero's log-probability a sum over the causes."""
        return self.model.mixing == "noisy_or" and self._has_betas

    def start(self, rng: np.random.Generator, attempt: int = 0) -> Arrays:
        start = make_start(self.model, self.bound.n_components, self.cells, rng, attempt)
        labels = self._rows.facts.get("labels")
        return start if labels is None else named_first(start, labels[:, : len(self.bound.known.labelled)])

    def promising_start(
        self,
        rng: np.random.Generator,
        attempt: int = 0,
        use_prior: bool = True,
        learned: Arrays | None = None,
    ) -> Arrays:
        if not (use_prior and self._searches):
            return self.start(rng, attempt)
        return self._searched(rng, attempt, fills=True)

    def needed(self, rng: np.random.Generator) -> Arrays | None:
        return self._searched(rng, 0, fills=False) if self._searches else None

    def _searched(self, rng: np.random.Generator, attempt: int, fills: bool) -> Arrays:
        size, n_rows, backend = (
            self.bound.n_components,
            self.data.shape[0],
            Backend(threads=self.backend.threads),
        )
        # The causes are found first, and then what explains them.
        plain = replace(self.bound, terms=()).of_size(size + max(FEWEST_SPARES, int(SPARE_SHARE * size)))
        whole = type(self)(plain, self.data, backend)
        rows = np.sort(rng.permutation(n_rows)[: max(SEARCH_ROWS, whole.cost.rows_within(SEARCH_CELLS))])
        some = whole if len(rows) == n_rows else whole.on(whole.cells.in_memory(rows))
        search = some._search(sharpened(some.start(rng, attempt)), rng)
        search.improve()
        if some is not whole and whole.cost.cells <= MOST_SEARCHED_CELLS:
            # A rare cause may have had too few rows.
            search = whole._search(whole._extended(search.result(plain.n_components), rng), rng)
            search.extend()
        search.limit(size)
        search.fill(size * fills)
        start = search.result()
        if len(start["memberships"]) == n_rows or not len(start["profiles"]):
            return start
        return type(self)(plain.of_size(len(start["profiles"])), self.data, backend)._extended(start, rng)

    def _search(self, start: Arrays, rng: np.random.Generator) -> Search:
        chain = self._full_chain(start, rng, "per_component")
        return Search(chain, int(np.clip(TRIAL_TERMS / self.terms_per_pass, *N_TRIALS)))

    def _extended(self, start: Arrays, rng: np.random.Generator) -> Arrays:
        """With activities for all of this table's rows."""
        start = start | {"memberships": np.zeros((self.data.shape[0], len(start["profiles"])))}
        chain = self.row_chain(start, RowGenerator.fresh(self.data.shape[0], rng))
        chain.sweep(4, tuning=True)
        return start | chain.draw()

    def em_mode(self, start: Arrays, ascent: Ascent) -> Mode:
        """The activities given the weights and the weights given the activities, each step uphill."""
        if not self._has_betas:
            return self._ascend(start, ascent)
        of_rows, *of_columns = (held(place, start) for place in (self._rows, *self._columns))
        if (
            ascent.use_prior
            and self.backend.compiled
            and self._searches
            and isinstance(of_rows, HeldActivities)
        ):
            return self._climbed(start, ascent)
        settings = ascent.use_prior, self.backend.device
        rows = Climber(start["memberships"].T, [of_rows], *settings)
        columns = Climber(joined_weights(start), of_columns, *settings)
        activities, weights, trace = alternate(self._score, rows, columns, ascent, self.data.n_observed)
        params = named_weights(self.model, weights.cpu().numpy())
        params["memberships"] = activities.cpu().numpy().T.copy()
        return Mode(params, np.array(trace), ascent.has_converged(trace, self.data.n_observed))

    def _climbed(self, start: Arrays, ascent: Ascent) -> Mode:
        """No gradient leads to an exact 0 or 1, so the chain's own moves are made where they gain."""
        chain, trace = self._full_chain(start, np.random.default_rng(0), "fixed"), list[float]()
        while True:
            of_priors = chain.rows.log_priors().sum() + chain.columns.log_priors().sum()
            # Rounding can hide a tiny gain.
            trace.append(max([chain.causes.log_likelihood() + of_priors, *trace[-1:]]))
            ascent.report(trace[-1])
            if (is_done := ascent.has_converged(trace, self.data.n_observed)) or len(
                trace
            ) > ascent.max_iterations:
                return Mode(chain.draw(), np.array(trace), is_done)
            chain.update_values(CLIMBING_ADAPTATION, climbs=True)

    def typical(self, mode: Arrays) -> Arrays:
        """A mode puts each doubtful value at 0 or 1, so two modes of one peak differ by chance."""
        if not self._searches or Activities.active not in mode:
            return mode
        chain = self._for_chains()._full_chain(mode, np.random.default_rng(0), "fixed")
        weights = np.zeros_like(joined_weights(mode))
        for _ in range(TYPICAL_SWEEPS):
            chain.sweep(1, tuning=True)
            weights += chain.columns.values() / TYPICAL_SWEEPS
        shared = mode | named_weights(self.model, weights)
        return shared | self.fold_in(shared)

    def fold_in(self, shared: Arrays, use_prior: bool = True) -> Arrays:
        if not self._has_betas:
            return super().fold_in(shared, use_prior)
        halves = np.full((self.bound.n_components, self.data.shape[0]), 0.5)
        rows = Climber(halves, [held(self._rows, shared)], use_prior, self.backend.device)
        weights = torch.tensor(joined_weights(shared), dtype=torch.float64, device=self.backend.device)
        climb_rows(self._score, rows, weights, self._score(rows.values, weights)[0], FOLD_IN_STEPS)
        return {"memberships": rows.values.cpu().numpy().T.copy()}

    def gibbs_chain(self, start: Arrays, rng: np.random.Generator, priors: PriorLearning) -> Chain:
        if not self._has_betas:
            return self._hamiltonian_chain(start, rng, priors)
        return self._full_chain(start, rng, priors)

    def _full_chain(self, start: Arrays, rng: np.random.Generator, priors: PriorLearning) -> FullChain:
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
