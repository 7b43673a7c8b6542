"""Metropolis-within-Gibbs chains: the activities given the weights, and the weights given the activities."""

import numpy as np

from ppl_models import MCMM

from ...runtime.backend import Backend
from ..cells import Cells
from ..contract import Arrays, prefixed
from ..kernels.lanes import padded
from ..kernels.row_generator import RowGenerator
from ..updaters import Conjugate
from .causes import Causes
from .doubtful import Doubtful
from .factor import Factor
from .tables import joined_weights, named_weights, transposed

#: The shares of the sweeps after which the priors move together with their values, and a whole cause moves.
JOINT_SHARE, WHOLE_SHARE = 1 / 6, 1 / 100
CHOOSING_SWEEPS = 20


class ActivityChain:
    """The activities, under weights that are held fixed."""

    def __init__(
        self, model: MCMM, cells: Cells, backend: Backend, start: Arrays, prior: Conjugate, rng: RowGenerator
    ) -> None:
        self._model, self._n_tuned, self._held = model, np.array(0), start
        cells = cells._replace(data=cells.in_memory()) if cells.skips_zeros else cells
        activities, n_causes = start["memberships"].T, len(joined_weights(start))
        self.rows = Factor(model.mixing, cells, backend, activities, [prior], n_causes, rng)
        #: The causes that a sweep updates.
        self.alive = np.arange(len(activities))

    def hold(self, shared: Arrays) -> None:
        self._held = shared
        self.rows.prior.hold(shared)
        self.rows.read_prior()

    def sweep(self, n_sweeps: int, *, tuning: bool = False) -> None:
        for _ in range(n_sweeps):
            self._n_tuned += tuning
            self._update(1 / np.sqrt(1 + self._n_tuned) if tuning else 0.0)

    def draw(self) -> Arrays:
        shared = named_weights(self._model, np.array(joined_weights(self._held)))
        return shared | {"memberships": self.rows.values().T}

    def _update(self, adaptation: float) -> None:
        self.rows.update(padded(joined_weights(self._held), 0), self.alive, adaptation)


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
        n_rows, n_columns = cells.data.shape
        super().__init__(model, cells, backend, start, priors[0], RowGenerator.fresh(n_rows, rng))
        self.rng, weights, cells = rng, joined_weights(start), cells._replace(data=self.rows.table)
        by_column, streams = cells._replace(data=transposed(cells.data)), RowGenerator.fresh(n_columns, rng)
        self.columns = Factor(model.mixing, by_column, backend, weights, priors[1:], len(weights), streams)
        self.columns.shorten_steps(self.rows.packed)
        self._doubtful = Doubtful(self.rows, rng)
        self.causes = Causes(model, cells, backend, self.rows, self.columns, rng)

    def draw(self) -> Arrays:
        draw = named_weights(self._model, self.columns.values()) | {"memberships": self.rows.values().T}
        return draw | self.columns.prior.learned() | self.rows.prior.learned()

    def state(self) -> Arrays:
        factors = prefixed("activities", self.rows.state()) | prefixed("weights", self.columns.state())
        return factors | prefixed("doubtful", self._doubtful.state()) | {"sweeps_tuned": self._n_tuned}

    def resume(self) -> None:
        self._doubtful.resume()
        self.rows.read_prior()
        self.columns.read_prior()

    def update_values(self, adaptation: float, climbs: bool = False) -> None:
        self.rows.update(self.columns.packed, self.alive, adaptation, climbs)
        self.columns.update(self.rows.packed, self.alive, adaptation, climbs)

    def update_priors(self, tuning: bool) -> None:
        every = slice(len(self.rows.logits))
        self.columns.update_prior(every if len(self.alive) == every.stop else self.alive, tuning)
        self.rows.update_prior(every, tuning)

    def _update(self, adaptation: float) -> None:
        self.update_values(adaptation)
        if adaptation and self._n_tuned % CHOOSING_SWEEPS == 1:
            self._doubtful.choose(self.columns.packed, self.alive)
        self._doubtful.turn(self.columns.packed, self.alive)
        if self.causes.may_jump and self.rng.random() < WHOLE_SHARE:
            self.causes.jump()
        self.update_priors(adaptation > 0)
        if self.columns.prior.humps.size and self.rng.random() < JOINT_SHARE:
            for factor in self.columns, self.rows:
                factor.move_with_prior(len(self.rows.logits), self.causes.log_likelihood, adaptation > 0)
