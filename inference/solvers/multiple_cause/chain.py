"""Metropolis-within-Gibbs chains: the activities given the weights, and the weights given the activities."""

from functools import partial

import numpy as np
from scipy.special import expit

from ppl_models import MCMM, BinaryMatrix
from ppl_models.data.facts import facts_of, with_facts
from ppl_models.mcmm import MIXING_FUNCTIONS

from ...runtime.backend import Backend
from ..contract import Arrays, PriorLearning
from ..lanes import WIDTH, padded, random_stream
from .blocks import cells_of, read_blocks, skips_zeros, slices, transposed
from .concentrations import update_concentrations
from .factors import Prior, activity_prior, joined_weights, named_weights, weight_prior
from .metropolis import update_units
from .silence import moments_of
from .sparse_kernels import update_sparse_units

# Enough work for one call to outweigh its overhead.
TASK_CELLS = 2**15
SPARSE_TASKS = 32


class _Factor:
    """The sampled values (cause, unit) of the rows of a table. Any further causes are always active."""

    def __init__(
        self, table: BinaryMatrix, values: np.ndarray, prior: Prior, n_causes: int, rng: np.random.Generator
    ) -> None:
        self.table, self.prior = table, prior
        self._logits = padded(prior.logits(values), 0)
        self.packed = np.ones((n_causes, self._logits.shape[1]), np.float32)
        self.packed[: len(values)] = prior.stretched(expit(self._logits))
        # Twice the prior's standard deviation, where that is narrow.
        first_steps = np.minimum(1.5, 2 * np.sqrt(1 / prior.alpha + 1 / prior.beta))
        self._steps = np.full(self._logits.shape, first_steps[:, None], np.float32)
        self._streams = np.stack([random_stream(rng) for _ in range(0, table.shape[0], WIDTH)])

    @property
    def logits(self) -> np.ndarray:
        return self._logits[:, : self.table.shape[0]]

    def values(self) -> np.ndarray:
        return self.prior.stretched(expit(self.logits, dtype=np.float64))

    def update(
        self, mixing: str, skips: bool, other: np.ndarray, adaptation: float, backend: Backend
    ) -> None:
        """To skip the zeros, the table must be held sparsely."""
        n_cells, theirs = self.table.shape[1], other.T.copy()
        alphas, betas = np.ones((2, *self._logits.shape), np.float32)
        for by_unit, given in (alphas, self.prior.alpha), (betas, self.prior.beta):
            by_unit[:, : self.table.shape[0]] = given.reshape(len(given), -1)
        prior = alphas, betas, self.prior.low
        state = self._logits, self._steps, self.packed, theirs, prior, self._streams, adaptation
        if skips:
            cells, moments = self.table.stored_codes, moments_of(other[:, :n_cells].astype(np.float64))
            parts = slices(self.table.shape[0], WIDTH * max(1, self.table.shape[0] // (WIDTH * SPARSE_TASKS)))
            backend.map(
                lambda part: update_sparse_units(cells_of(cells, part), moments, part.start, *state), parts
            )
            return

        def run(first: int, codes: np.ndarray, part: slice) -> None:
            code = MIXING_FUNCTIONS.index(mixing)
            update_units(code, codes[part], first + part.start, *state)

        for units, codes in read_blocks(self.table):
            parts = slices(len(codes), WIDTH * max(1, TASK_CELLS // (WIDTH * n_cells)))
            backend.map(partial(run, units.start, codes), parts)


class ActivityChain:
    """The activities, under weights that are held fixed."""

    def __init__(
        self, model: MCMM, data: BinaryMatrix, backend: Backend, start: Arrays, rng: np.random.Generator
    ) -> None:
        self._model, self._backend, self._n_tuned = model, backend, 0
        n_causes, prior = len(joined_weights(start)), activity_prior(model, start)
        self._skips = skips_zeros(model, data)
        if self._skips:
            data = with_facts(BinaryMatrix.from_codes(data._sparse_codes()), facts_of(data))
        self._rows = _Factor(data, start["memberships"].T, prior, n_causes, rng)
        self._held = start

    def hold(self, shared: Arrays) -> None:
        self._held, self._rows.prior = shared, activity_prior(self._model, shared)

    def sweep(self, n_sweeps: int, *, tuning: bool = False) -> None:
        for _ in range(n_sweeps):
            self._n_tuned += tuning
            self._update(1 / np.sqrt(1 + self._n_tuned) if tuning else 0.0)

    def draw(self) -> Arrays:
        shared = named_weights(self._model, np.array(joined_weights(self._held)))
        return shared | {"memberships": self._rows.values().T}

    def _update(self, adaptation: float) -> None:
        weights = padded(joined_weights(self._held), 0)
        self._rows.update(self._model.mixing, self._skips, weights, adaptation, self._backend)


class FullChain(ActivityChain):
    """The activities, the weights, and the concentrations of those priors that ``declared`` leaves unset."""

    def __init__(
        self,
        declared: MCMM,
        data: BinaryMatrix,
        backend: Backend,
        start: Arrays,
        rng: np.random.Generator,
        priors: PriorLearning,
    ) -> None:
        model = declared.with_priors(data.density)
        super().__init__(model, data, backend, start, rng)
        weights = joined_weights(start)
        self._columns = _Factor(
            transposed(self._rows.table), weights, weight_prior(model, start), len(weights), rng
        )
        self._rng, self._shares_priors = rng, priors == "shared"
        self._learners = {
            subject: factor
            for subject, factor in (("profile", self._columns), ("membership", self._rows))
            if priors != "fixed" and getattr(declared, f"{subject}_prior") is None
        }

    def draw(self) -> Arrays:
        draw = named_weights(self._model, self._columns.values()) | {"memberships": self._rows.values().T}
        for subject, factor in self._learners.items():
            draw[f"{subject}_alpha"] = factor.prior.alpha[: self._model.n_components].copy()
            draw[f"{subject}_beta"] = factor.prior.beta[: self._model.n_components].copy()
        return draw

    def _update(self, adaptation: float) -> None:
        self._rows.update(self._model.mixing, self._skips, self._columns.packed, adaptation, self._backend)
        self._columns.update(self._model.mixing, self._skips, self._rows.packed, adaptation, self._backend)
        # The leak's prior is never learned.
        causes = slice(self._model.n_components)
        for factor in self._learners.values():
            alpha, beta, _ = factor.prior
            update_concentrations(
                factor.logits[causes], alpha[causes], beta[causes], self._shares_priors, self._rng
            )
