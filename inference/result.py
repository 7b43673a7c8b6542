"""The one result type of every method."""

import os
import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
import pandas as pd

from ppl_models import BinaryMatrix, Model
from ppl_models.arguments import share, whole_number
from ppl_models.bound import Bound
from ppl_models.data.labels import positions_of

from .diagnostics import Diagnostics, diagnose, display
from .diagnostics.convergence import ess_bulk, ess_tail, r_hat
from .diagnostics.stability import stability_table
from .methods.given import Given, outcome_of
from .methods.method import Method
from .packaging import ENCODER_ORDER, named, of_chains, packaged
from .posterior import arviz_data, intervals, prediction
from .posterior.alignment import Components
from .posterior.draws import Posterior
from .posterior.drift import Drift
from .posterior.intervals import summarise
from .posterior.visits import recorded_bounds, recorded_probability
from .runtime.isolation import default_settings
from .solvers.contract import Arrays
from .storage import loading, saving
from .storage.contents import Contents

CHAIN_STATISTICS = {"r_hat": r_hat, "ess_bulk": ess_bulk, "ess_tail": ess_tail}


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Contents):
    """A model fitted to a table, as returned by `fit` and `load`.

    Attributes
    ----------
    model, data, method, seed
        As given: ``fit(model, data, method, seed=seed)`` repeats the fit.
    bound
        The model as tied to the table, with any phantoms that were found.
    params
        The mean of the draws: "profiles" (component, attribute), "memberships" (observation, component) and
        the model's other parameters. The most used component comes first, and pinned phantoms last. Beside
        a phantom, profiles are those of the cleanest rows, and its share is the noise beyond theirs.
    mode
        Under `EM` and `MAP`, the posterior mode with the learned priors that it was found under.
    posterior
        Aligned draws of the same names behind (chain, draw), and of the learned priors where those were
        sampled. With ``draws=0`` the estimate is the only draw. Chains on a large, nearly empty table keep a
        sample of the rows, and `transform` gives the intervals of any.
    priors
        The values of the learned priors that go with ``params``; ``run.priors`` says how they were set.
    sample_stats
        A sampler's statistics (chain, draw).
    trace
        The objective (iteration, run) along each restart, best first, or each chain; NaN after a run's end.
    run
        How it went: ``kind`` of draws, ``converged``, ``interrupted``, the restarts' objectives.
    versions
        The versions of the packages that made it.
    encoder
        The weights of an amortised guide, if it had one.
    """

    @classmethod
    @default_settings()
    def from_draws(cls, model: Model, data: Any, draws: Mapping[str, Any], *, seed: int = 0) -> "Fit":
        """Make a fit of the draws of your own Pyro script. They are aligned, ordered and labelled.

        Parameters
        ----------
        model, data
            The model and the table (observation, attribute) that the script ran on.
        draws
            Tensors (draw, ...) by site, as ``Predictive`` and ``MCMC.get_samples`` give them, for the model
            or its ``hierarchical`` program. With ``group_by_chain=True`` they are (chain, draw, ...), and
            the chains are judged as those of `NUTS` are. Other sites, such as "x", are ignored.
        seed
            For whatever is drawn later, such as the memberships of new rows.
        """
        if not isinstance(model, Model):
            raise ValueError(
                f"model must be a model such as AspectBernoulli(4), not a {type(model).__name__}. Pass the "
                "model itself also for draws of its hierarchical program."
            )
        outcome = outcome_of(model.bind(data), draws, whole_number("seed", seed, minimum=0))
        return cls(**vars(packaged(outcome, Given())))

    @property
    def model(self) -> Model:
        return cast(Model, self.bound.model)

    @property
    def data(self) -> BinaryMatrix:
        return self.bound.table

    @property
    def components(self) -> pd.Index:
        """The components' labels, of shape (component,)."""
        return self.core.components

    @cached_property
    def core(self) -> Posterior:
        """The bound model with the estimate and the draws as arrays, which is what analyses compute on."""
        encode = partial(_encoded, self.method, self.bound, self.encoder) if self.encoder else None
        arrays = self.params, self.priors, self.posterior, self.sample_stats
        shown = Posterior(
            self.bound, self.seed, self.run, *arrays, getattr(self.method, "use_prior", True), encode
        )
        if not self.raw_estimate:
            return shown
        params, priors = (
            each.assign({name: raw for name, raw in self.raw_estimate.items() if name in each})
            for each in arrays[:2]
        )
        draws = self.posterior.assign(self.raw_posterior)
        return replace(
            shown,
            params=params,
            priors=priors,
            draws=draws,
            rescaled=shown,
            has_floor="memberships" in self.raw_estimate,
        )

    @cached_property
    def idata(self) -> Any:
        """The draws as ArviZ's own type: InferenceData under ArviZ 0.23, and a DataTree under 1.x."""
        return self.to_arviz()

    @default_settings()
    def to_arviz(
        self,
        *,
        log_likelihood: bool | str = False,
        posterior_predictive: bool | str = False,
        draws: int | None = None,
        prior: bool = False,
        log_prior: bool = False,
    ) -> Any:
        """Like `idata`, with the groups that ``az.loo``, ``az.compare`` and predictive plots need.

        Parameters
        ----------
        log_likelihood, posterior_predictive
            Add that group. Its variable "x" has the axes (chain, draw, cell), over the observed cells.
            ``log_likelihood="rows"`` gives (chain, draw, observation), over the rows that have such a cell.
            Any model matches a histogram of zeros and ones, so for ``az.plot_ppc`` pass
            ``posterior_predictive="totals"``, which gives "row_totals" and "column_totals" instead. `check`
            tests those, and co-occurrence and calibration too.
        draws
            Thin each chain to this many draws. None keeps as many as fit easily in the memory budget.
        prior
            Add the groups "prior" and "prior_predictive": one chain of draws from ``model.hierarchical`` for
            the table's rows, with replicates in the form of ``posterior_predictive``.
        log_prior
            Add that group, with each sampled variable's log prior density (chain, draw), for ``az.psens``.
        """
        return arviz_data.to_arviz(self.core, log_likelihood, posterior_predictive, draws, prior, log_prior)

    def summary(
        self,
        var_names: str | Sequence[str] | None = None,
        interval: float = 0.9,
        *,
        stable_only: bool = False,
    ) -> pd.DataFrame:
        """Tabulate the mean, sd and equal-tailed interval of each value's draws; for chains, R-hat and ESS.

        Parameters
        ----------
        var_names
            Names in ``posterior``. None stands for all but those with a value for each row.
        interval
            The probability between "lower" and "upper".
        stable_only
            Leave out the components that `stability` does not find stable.
        """
        core = self.core.reported
        if stable_only:
            stable = stability_table(self.core)["stable"].to_numpy()
            if not stable.any():
                raise ValueError("No component is stable. See stability(result), and try fewer components.")
            core = replace(core, draws=core.draws.isel(component=stable))
        return summarise(core, var_names, interval, CHAIN_STATISTICS)

    @default_settings()
    def select_chains(self, chains: Sequence[int]) -> "Fit":
        """Return a fit of some of the chains, such as those that the diagnostics say share a mode.

        They are numbered from 0 again, and their components are aligned, ordered and judged anew. The
        selection is kept in ``run.selected_chains``, and told by the diagnostics and the report.

        Parameters
        ----------
        chains
            Numbers along the axis "chain" of ``posterior``.
        """
        rows = None if self.core.has_all_rows else self.core.drawn_rows
        return of_all_rows(of_chains(self, chains, rows), self.bound)

    def diagnostics(self) -> Diagnostics:
        """Say what is wrong with the fit and what to try. See its ``ok`` and ``problems``, or print it."""
        return self._diagnostics

    @cached_property
    @default_settings()
    def _diagnostics(self) -> Diagnostics:
        return diagnose(self.core)

    @default_settings()
    def predict(self, new_rows: Any = None, *, interval: float | None = None) -> pd.DataFrame:
        """P(x = 1) for every cell (observation, attribute), missing ones too, averaged over the draws.

        Under `RepeatVisits` it is the chance that a visit records a 1, given all visits of its site.

        Parameters
        ----------
        new_rows
            A table (n, attribute) to predict instead of the training rows; see `transform`. Under
            covariates, a row whose cells are all missing is predicted from its metadata alone, and
            the less surely the further those lie beyond the training rows'.
        interval
            A probability such as 0.9. The columns then have two levels: ``table["estimate"]``,
            ``table["lower"]`` and ``table["upper"]`` each have the usual shape. Without draws the bounds
            are NaN.
        """
        interval = None if interval is None else share("interval", interval)
        rows = self.data if new_rows is None else self.bound.matched(new_rows)
        units = None if new_rows is None else self.bound.new_units(rows)
        if self.bound.rows_are_units:
            chances = prediction.mean_probability(self.core, units)
            bounds = partial(intervals.probability_bounds, self.core, units)
        else:
            chances = recorded_probability(self.core, rows, units)
            bounds = partial(recorded_bounds, self.core, rows, units)
        own = self.core.data if units is None else units
        drift = Drift(self.core, own, positions_of(self.bound.unit_labels(rows), own.observations))
        drift.blur(chances)
        table = pd.DataFrame(chances, rows.observations, self.data.attributes, copy=False)
        return (
            table
            if interval is None
            else intervals.with_bounds(table, drift.widen(bounds(interval), interval))
        )

    @default_settings()
    def transform(self, new_rows: Any, *, interval: float | None = None) -> pd.DataFrame:
        """Memberships (n, component) of rows, with the profiles held fixed; under `RepeatVisits`, of sites.

        Parameters
        ----------
        new_rows
            A table (n, attribute). Columns are matched by name, and those left out count as missing. A row
            with the cells of a training row gets that row's ``params``, and any other row its mean.
        interval
            As for `predict`.
        """
        rows = self.bound.new_units(new_rows)
        if interval is not None:
            return intervals.membership_table(self.core, rows, share("interval", interval), self.components)
        return pd.DataFrame(prediction.memberships(self.core, rows), rows.observations, self.components)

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
        return replace(self, **named(self, labels))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit and its data to one netCDF file, for `load` or ArviZ. The write is atomic."""
        saving.save(self, path)

    @property
    def headline(self) -> str:
        """The model, the table's size, the method and the seed, in a line."""
        return display.headline(self.core, self.method)

    def __repr__(self) -> str:
        return display.as_text(
            self.headline, self.core.reported, f"{self.diagnostics()}\n{display.NEXT_STEP}"
        )

    def _repr_html_(self) -> str:
        return display.as_html(self.headline, self.core.reported, self.diagnostics())

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what is cached, and a user's functions where they cannot be pickled."""
        state = {each.name: getattr(self, each.name) for each in fields(self)}
        try:
            pickle.dumps(self.method)
        except (pickle.PicklingError, AttributeError, TypeError):
            state["method"] = replace(self.method, **self.method.settings())
        return state


def of_all_rows(contents: Contents, bound: Bound) -> Fit:
    """A fit of the bound table, from contents that may have only some rows. Its draws keep to those."""
    part = Fit(**vars(contents))
    if part.bound.data.shape == bound.data.shape:
        return part
    means = np.empty((2, bound.data.shape[0], bound.n_components))
    for block, draws in prediction.draws_by_block(
        part.core, bound.data, prediction.NEW_ROW_DRAWS, prediction.ANY_CELLS
    ):
        means[:, block] = np.mean([part.core.as_reported(draws), draws["memberships"]], 1, float)
    params, raw = (
        each.drop_dims("observation", errors="ignore").assign_coords(observation=bound.coords["observation"])
        for each in (part.params, part.raw_estimate)
    )
    dims = part.params["memberships"].dims
    return replace(
        part,
        bound=bound.renamed(list(map(str, part.components))),
        params=params.assign(memberships=(dims, means[0])),
        raw_estimate=raw.assign(memberships=(dims, means[1])) if part.core.has_floor else part.raw_estimate,
    )


def _encoded(method: Method, bound: Bound, encoder: Arrays, codes: np.ndarray) -> Arrays:
    own = method.encode(bound, encoder, codes)
    Components(bound).apply(own, encoder[ENCODER_ORDER])
    return own


@default_settings()
def load(path: str | os.PathLike[str], *, model: Model | None = None) -> Fit:
    """Open a fit that `Fit.save` wrote, in this release or an earlier one. No code in the file is run.

    Parameters
    ----------
    path
        The file. It is read whole and closed.
    model
        For a model of your own whose class is not imported, or whose arguments are not plain values.
    """
    return Fit(**vars(loading.read(path, model)))
