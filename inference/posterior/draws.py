"""A fit's estimate and draws, with the bound model that they belong to."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from ppl_models import BinaryMatrix
from ppl_models.bound import Bound
from ppl_models.data.facts import row_keys
from ppl_models.noise import Noise

from ..runtime.backend import Backend
from ..runtime.memory import work_values
from ..solvers import solver_for
from ..solvers.contract import Arrays
from ..solvers.generic.solver import Solver
from .axes import Axes
from .roles import find_phantoms
from .run import Run


@dataclass(frozen=True, eq=False)
class Posterior:
    """What everything below `Fit` takes in its place."""

    bound: Bound
    seed: int
    run: Run
    params: xr.Dataset
    priors: xr.Dataset
    draws: xr.Dataset
    sample_stats: xr.Dataset
    #: False where the estimate is that of maximum likelihood.
    use_prior: bool = True
    #: Maps int8 codes (n, T) to their rows' own parameters, under an amortised guide.
    encode: Callable[[np.ndarray], Arrays] | None = None
    #: The same fit on the scale on which it is reported, where that is another.
    rescaled: "Posterior | None" = None
    #: Whether the memberships are reported without the noise of the cleanest rows.
    has_floor: bool = False
    _floors: dict[int | None, np.ndarray] = field(default_factory=dict, init=False)

    @property
    def reported(self) -> "Posterior":
        return self.rescaled or self

    def floors(self, limit: int | None) -> np.ndarray:
        """`Noise.floor` of the draws that `pooled` gives."""
        if limit not in self._floors:
            self._floors[limit] = self.noise().floor(self.pooled(limit)["memberships"])
        return self._floors[limit]

    def as_reported(self, draws: Arrays) -> np.ndarray:
        """The memberships (draw, n, component) among draws that have their "floor"."""
        return self.noise().beyond_floor(draws) if self.has_floor else draws["memberships"]

    @property
    def data(self) -> BinaryMatrix:
        """The training units."""
        return self.bound.data

    @cached_property
    def axes(self) -> Axes:
        return Axes(self.bound)

    @cached_property
    def row_keys(self) -> np.ndarray:
        return row_keys(self.data, work_values())

    @cached_property
    def phantom_kinds(self) -> np.ndarray:
        """For each component (component,): "absence", "presence", or "" for one that is no phantom."""
        return find_phantoms(self.bound, self.data, arrays_of(self.params))

    def noise(self, detection: float | None = None) -> Noise:
        return self.bound.noise(self.phantom_kinds, detection)

    @property
    def components(self) -> pd.Index:
        return pd.Index(self.params["component"].to_numpy().tolist(), name="component")

    @property
    def n_draws(self) -> int:
        """In all chains together."""
        return self.draws.sizes["chain"] * self.draws.sizes["draw"]

    @property
    def has_all_rows(self) -> bool:
        """False where the draws, and so `pooled`, have only a sample of the training rows."""
        return self.draws.sizes["observation"] == self.data.shape[0]

    @cached_property
    def drawn_rows(self) -> np.ndarray:
        """The positions (n,) of the rows that the draws have."""
        if self.has_all_rows:
            return np.arange(self.data.shape[0])
        return self.data.observations.get_indexer(self.draws["observation"].to_numpy())

    def estimate(self) -> Arrays:
        """The parameters' estimate, with the values of the learned priors that go with it."""
        return arrays_of(self.params) | arrays_of(self.priors)

    def pooled(self, limit: int | None = None) -> Arrays:
        """At most ``limit`` draws from all chains, along one leading axis. Do not write to them."""
        size = self.n_draws
        held = {
            name: np.broadcast_to(value, (size, *value.shape))
            for name, value in arrays_of(self.priors).items()
        }
        drawn = {name: value.reshape(size, *value.shape[2:]) for name, value in arrays_of(self.draws).items()}
        return {name: value[evenly_spaced(size, limit)] for name, value in (held | drawn).items()}

    def at(self, point: xr.Dataset) -> "Posterior":
        """With these values of the parameters and learned priors as the estimate, and as the only draw."""
        params, priors = point[list(self.params)], point.drop_vars(list(self.params))
        draws, run = params.expand_dims(chain=1, draw=1), replace(self.run, kind="point", estimate="mode")
        return replace(
            self, params=params, priors=priors, draws=draws, run=run, rescaled=None, has_floor=False
        )

    def of_community(self) -> "Posterior":
        """That of the model of what is there, for new rows whose true cells are known."""
        names = Axes(self.bound.community)
        params, priors, draws = (
            each[[name for name in each if name in names]] for each in (self.params, self.priors, self.draws)
        )
        return replace(
            self,
            bound=self.bound.community,
            params=params,
            priors=priors,
            draws=draws,
            encode=None,
            rescaled=None,
        )

    def solver(self, rows: BinaryMatrix | None = None, backend: Backend | None = None) -> Solver:
        """On the training rows or on others."""
        return solver_for(self.bound, rows, backend)


def arrays_of(dataset: xr.Dataset) -> Arrays:
    return {str(name): value.to_numpy() for name, value in dataset.data_vars.items()}


def evenly_spaced(size: int, limit: int | None) -> slice:
    """At most ``limit`` of ``size`` places, as a slice, so that taking them copies nothing."""
    return slice(None, None, 1 if limit is None else -(-size // limit))
