"""The one result type of every method."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd
import xarray as xr

from ppl_models import BinaryMatrix, Model

from . import arviz_data, display, prediction, saving
from .diagnostics import Diagnostics, diagnose
from .methods.method import Method, Run
from .solvers.contract import Arrays
from .summary import summarise


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A model fitted to a table, as returned by `fit` and `load`.

    Attributes
    ----------
    model
        The model, with the priors that were used. Priors that `Gibbs` sampled stay None here, and are in
        ``posterior`` as "profile_alpha", "profile_beta", "membership_alpha" and "membership_beta".
    method, data, seed
        What else would repeat the fit.
    params
        The mode under `EM` and `MAP`, and otherwise the posterior mean: "profiles" (component, attribute),
        "memberships" (observation, component) and the model's other parameters. The most used component
        comes first, and pinned phantoms last.
    posterior
        Aligned draws of the same names behind (chain, draw). With ``draws=0`` the estimate is the only one.
    sample_stats
        A sampler's statistics (chain, draw).
    trace
        The objective (iteration, run) along each restart, best first, or each chain; NaN after a run's end.
    run
        How it went: ``kind`` of draws, ``converged``, ``interrupted``, the restarts' objectives.
    versions
        The versions of the packages that made it.
    """

    model: Model
    method: Method
    data: BinaryMatrix
    seed: int
    params: xr.Dataset
    posterior: xr.Dataset
    sample_stats: xr.Dataset
    trace: pd.DataFrame
    run: Run
    versions: dict[str, str]
    _encoder: Arrays = field(default_factory=dict)

    @property
    def components(self) -> pd.Index:
        """The components' labels, of shape (component,)."""
        return pd.Index(self.params["component"].to_numpy().tolist(), name="component")

    @cached_property
    def idata(self) -> Any:
        """The draws as ArviZ's own type: InferenceData under ArviZ 0.23, and a DataTree under 1.x."""
        return self.to_arviz()

    def to_arviz(
        self, *, log_likelihood: bool = False, posterior_predictive: bool = False, draws: int | None = None
    ) -> Any:
        """Like `idata`, with the groups that ``az.loo``, ``az.compare`` and predictive plots need.

        Parameters
        ----------
        log_likelihood, posterior_predictive
            Add that group. Its variable "x" has the axes (chain, draw, cell), over the observed cells.
        draws
            Thin each chain to this many draws. None keeps as many as fit easily in the memory budget.
        """
        return arviz_data.to_arviz(self, bool(log_likelihood), bool(posterior_predictive), draws)

    def summary(self, var_names: str | Sequence[str] | None = None, interval: float = 0.9) -> pd.DataFrame:
        """Tabulate each value's estimate, sd and equal-tailed interval, and for chains R-hat and ESS.

        Parameters
        ----------
        var_names
            Names in ``posterior``. None stands for all but those with a value for each row.
        interval
            The probability between "lower" and "upper".
        """
        return summarise(self, var_names, interval)

    def diagnostics(self) -> Diagnostics:
        """Say what is wrong with the fit and what to try. See its ``ok`` and ``problems``, or print it."""
        return self._diagnostics

    @cached_property
    def _diagnostics(self) -> Diagnostics:
        return diagnose(self)

    def predict(self, new_rows: Any = None) -> pd.DataFrame:
        """P(x = 1) for every cell (observation, attribute), missing ones too, averaged over the draws.

        Parameters
        ----------
        new_rows
            A table (n, attribute) to predict instead of the training rows; see `transform`.
        """
        rows = None if new_rows is None else self.data.match_columns(new_rows)
        labels = (self.data if rows is None else rows).observations
        return pd.DataFrame(prediction.mean_probability(self, rows), labels, self.data.attributes, copy=False)

    def transform(self, new_rows: Any) -> pd.DataFrame:
        """Memberships (n, component) of rows, with the profiles held fixed.

        Parameters
        ----------
        new_rows
            A table (n, attribute). Columns are matched by name, and those left out count as missing. A row
            with a training row's label and cells is that row, and gets its memberships in ``params``.
        """
        rows = self.data.match_columns(new_rows)
        return pd.DataFrame(prediction.memberships(self, rows), rows.observations, self.components)

    def rename_components(self, names: Mapping[Any, str] | Sequence[str]) -> "Fit":
        """Return the fit with named components. The names carry into tables, plots and saved files.

        Parameters
        ----------
        names
            A name for each component in order, or a mapping from some of the present labels to names.
        """
        present = list(self.components)
        if isinstance(names, Mapping):
            given = {str(label): name for label, name in names.items()}
            if unknown := set(given) - set(map(str, present)):
                raise ValueError(f"There is no component {', '.join(sorted(unknown))}; there are {present}.")
            names = [given.get(str(label), label) for label in present]
        labels = [names] if isinstance(names, str) else list(map(str, names))
        if not len(labels) == len(set(labels)) == len(present):
            raise ValueError(f"Give {len(present)} different names, one for each component, not {labels}.")
        return replace(
            self,
            params=self.params.assign_coords(component=labels),
            posterior=self.posterior.assign_coords(component=labels),
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit and its data to one netCDF file, for `load` or ArviZ. The write is atomic."""
        saving.save(self, path)

    def __repr__(self) -> str:
        return display.as_text(self)

    def _repr_html_(self) -> str:
        return display.as_html(self)
