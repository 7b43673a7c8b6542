"""A fit's estimate and draws, with the model and the table that they belong to."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from ppl_models import BinaryMatrix, Model
from ppl_models.data.facts import row_keys

from ..runtime.backend import Backend
from ..runtime.memory import work_values
from ..solvers import solver_for
from ..solvers.contract import Arrays
from ..solvers.generic import Solver
from .axes import Axes
from .roles import find_phantoms
from .run import Run


@dataclass(frozen=True, eq=False)
class Posterior:
    """``model`` is the one whose posterior this is, and ``data`` has a row for each of its units."""

    model: Model
    data: BinaryMatrix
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

    @cached_property
    def axes(self) -> Axes:
        return Axes(self.model)

    @cached_property
    def row_keys(self) -> np.ndarray:
        return row_keys(self.data, work_values())

    @cached_property
    def phantom_kinds(self) -> np.ndarray:
        """For each component (component,): "absence", "presence", or "" for one that is no phantom."""
        return find_phantoms(self.model, self.data, arrays_of(self.params))

    @property
    def components(self) -> pd.Index:
        return pd.Index(self.params["component"].to_numpy().tolist(), name="component")

    @property
    def n_draws(self) -> int:
        """In all chains together."""
        return self.draws.sizes["chain"] * self.draws.sizes["draw"]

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

    def of_community(self) -> "Posterior":
        """That of the model of what is there, for new rows whose true cells are known."""
        names = Axes(self.model._community)
        params, priors, draws = (
            each[[name for name in each if name in names]] for each in (self.params, self.priors, self.draws)
        )
        return replace(
            self, model=self.model._community, params=params, priors=priors, draws=draws, encode=None
        )

    def solver(self, rows: BinaryMatrix | None = None, backend: Backend | None = None) -> Solver:
        """On the training rows or on others, whose density must not move the priors."""
        return solver_for(self.model, self.data if rows is None else rows, backend, self.data.density)


def arrays_of(dataset: xr.Dataset) -> Arrays:
    return {str(name): value.to_numpy() for name, value in dataset.data_vars.items()}


def evenly_spaced(size: int, limit: int | None) -> slice:
    """At most ``limit`` of ``size`` places, as a slice, so that taking them copies nothing."""
    return slice(None, None, 1 if limit is None else -(-size // limit))
