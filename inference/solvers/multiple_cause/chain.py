"""Metropolis-within-Gibbs chains: the activities given the weights, and the weights given the activities."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import expit

from ppl_models import MCMM
from ppl_models.mcmm import MIXING_FUNCTIONS

from ...runtime.backend import Backend
from ..cells import Cells
from ..contract import Arrays, prefixed
from ..kernels.lanes import WIDTH, padded
from ..kernels.row_generator import RowGenerator
from ..regression.families import LOGIT_LIMIT
from ..updaters import Conjugate
from .factors import Prior, cells_of, joined_weights, named_weights, read_blocks, slices, transposed
from .likelihood import Likelihood
from .metropolis import update_units
from .sparse_kernels import moments_of, update_sparse_units

# Enough work for one call to outweigh its overhead.
TASK_CELLS = 2**15
SPARSE_TASKS = 32
#: The share of the sweeps after which the priors move together with their values.
JOINT_SHARE = 1 / 3


class _Factor:
    """The sampled values (cause, unit) of the rows of a table. Any further causes are always active."""

    def __init__(
        self,
        cells: Cells,
        values: np.ndarray,
        updaters: list[Conjugate],
        n_causes: int,
        rng: RowGenerator,
    ) -> None:
        """To skip the zeros, the table must be held sparsely. ``updaters`` are those of its parameters."""
        (self.table, self._skips), self.updaters, prior = cells, updaters, Prior.of(*updaters)
        self._logits = padded(prior.logits(values), 0)
        self.packed = np.ones((n_causes, self._logits.shape[1]), np.float32)
        self.packed[: len(values)] = prior.stretched(expit(self._logits))
        # Twice the prior's standard deviation, where that is narrow.
        self._steps = padded(np.minimum(1.5, 2 * np.sqrt(1 / prior.alpha + 1 / prior.beta)), 1)
        self._streams = rng.streams()
        self.read_prior()

    def read_prior(self) -> None:
        self.prior = Prior.of(*self.updaters)
        alpha, beta, low, humps = self.prior
        self._lanes = padded(alpha, 1), padded(beta, 1), low, humps.astype(np.float32)

    def update_prior(self, n_causes: int, tuning: bool) -> None:
        """The leak's prior is never learned."""
        if self.updaters[0].state():
            self.updaters[0].update(self.logits[:n_causes], tuning)
            self.read_prior()

    def move_with_prior(self, n_causes: int, score: Callable[[], float], tuning: bool) -> None:
        """``score`` gives the log-likelihood of the values as they stand in `packed`."""

        def hold(logits: np.ndarray) -> None:
            shares = expit(logits.clip(-LOGIT_LIMIT, LOGIT_LIMIT))
            self.packed[:n_causes, : self.table.shape[0]] = self.prior.stretched(shares)

        def scored(logits: np.ndarray) -> float:
            hold(logits)
            return score()

        self.updaters[0].move_with(self.logits[:n_causes], scored, tuning)
        hold(self.logits[:n_causes])
        self.read_prior()

    def state(self) -> Arrays:
        own = {"logits": self._logits, "values": self.packed, "steps": self._steps, "streams": self._streams}
        return own | prefixed("prior", self.updaters[0].state())

    @property
    def logits(self) -> np.ndarray:
        return self._logits[:, : self.table.shape[0]]

    def values(self) -> np.ndarray:
        return self.prior.stretched(expit(self.logits, dtype=np.float64))

    def update(self, mixing: str, other: np.ndarray, adaptation: float, backend: Backend) -> None:
        n_cells, theirs = self.table.shape[1], other.T.copy()
        state = self._logits, self._steps, self.packed, theirs, self._lanes, self._streams, adaptation
        if self._skips:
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
        self,
        model: MCMM,
        cells: Cells,
        backend: Backend,
        start: Arrays,
        prior: Conjugate,
        rng: RowGenerator,
    ) -> None:
        self._model, self._backend, self._n_tuned, self._held = model, backend, np.array(0), start
        self._cells = cells._replace(data=cells.in_memory()) if cells.skips_zeros else cells
        self._rows = _Factor(self._cells, start["memberships"].T, [prior], len(joined_weights(start)), rng)

    def hold(self, shared: Arrays) -> None:
        self._held = shared
        self._rows.updaters[0].hold(shared)
        self._rows.read_prior()

    def sweep(self, n_sweeps: int, *, tuning: bool = False) -> None:
        for _ in range(n_sweeps):
            self._n_tuned += tuning
            self._update(1 / np.sqrt(1 + self._n_tuned) if tuning else 0.0)

    def draw(self) -> Arrays:
        shared = named_weights(self._model, np.array(joined_weights(self._held)))
        return shared | {"memberships": self._rows.values().T}

    def _update(self, adaptation: float) -> None:
        self._rows.update(
            self._model.mixing, padded(joined_weights(self._held), 0), adaptation, self._backend
        )


class FullChain(ActivityChain):
    """Activities, weights, and their priors' latent values. ``priors`` begins with the activities'."""

    def __init__(
        self,
        model: MCMM,
        cells: Cells,
        backend: Backend,
        start: Arrays,
        priors: list[Conjugate],
        rng: np.random.Generator,
    ) -> None:
        super().__init__(
            model, cells, backend, start, priors[0], RowGenerator.fresh(cells.data.shape[0], rng)
        )
        self.rng, of_columns = rng, RowGenerator.fresh(cells.data.shape[1], rng)
        weights, columns = joined_weights(start), self._cells._replace(data=transposed(self._cells.data))
        self._columns = _Factor(columns, weights, priors[1:], len(weights), of_columns)

    def draw(self) -> Arrays:
        draw = named_weights(self._model, self._columns.values()) | {"memberships": self._rows.values().T}
        return draw | self._columns.updaters[0].learned() | self._rows.updaters[0].learned()

    def state(self) -> Arrays:
        factors = prefixed("activities", self._rows.state()) | prefixed("weights", self._columns.state())
        return factors | {"sweeps_tuned": self._n_tuned}

    def resume(self) -> None:
        self._rows.read_prior()
        self._columns.read_prior()

    def _update(self, adaptation: float) -> None:
        self._rows.update(self._model.mixing, self._columns.packed, adaptation, self._backend)
        self._columns.update(self._model.mixing, self._rows.packed, adaptation, self._backend)
        self._columns.update_prior(self._model.n_components, adaptation > 0)
        self._rows.update_prior(self._model.n_components, adaptation > 0)
        if len(self._columns.prior.humps) and self.rng.random() < JOINT_SHARE:
            for factor in self._columns, self._rows:
                factor.move_with_prior(self._model.n_components, self._score, adaptation > 0)

    def _score(self) -> float:
        (data, skips), weights = self._cells, self._columns.packed[:, : self._cells.data.shape[1]]
        activities = self._rows.packed[: self._model.n_components, : data.shape[0]]
        blocks = data.stored_codes if skips else read_blocks(data)
        rows, _ = Likelihood(self._model, self._backend).compiled(blocks, activities, weights, False)
        return float(rows.totals.sum())
