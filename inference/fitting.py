"""`fit`: validate, seed, run, align, package."""

import warnings
from dataclasses import fields, replace
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ppl_models import BinaryMatrix, Model
from ppl_models.data.facts import row_keys
from ppl_models.model import replaces

from .diagnostics.agreement import agreement
from .methods.method import Method, Outcome
from .methods.pairing import require_pair
from .methods.priors import with_typical_priors
from .methods.svi import SVI
from .posterior.alignment import Components
from .posterior.axes import Axes, with_derived
from .result import ENCODER_ORDER, Fit
from .runtime.isolation import default_settings
from .runtime.job import Job
from .runtime.memory import work_values
from .solvers.contract import Arrays

RECORDED_PACKAGES = ("ppl-models", "pyro-ppl", "torch", "numpy", "numba", "xarray", "arviz")


class ConvergenceWarning(UserWarning):
    """A fit ended before it had converged."""


@default_settings()
def fit(
    model: Model,
    data: Any,
    method: Method | None = None,
    *,
    seed: int | None = None,
    progress: bool = True,
    n_jobs: int | None = None,
) -> Fit:
    """Fit a model to a table of 0-1 data.

    Parameters
    ----------
    model
        Such as ``AspectBernoulli(4)``.
    data
        A table (observation, attribute): a BinaryMatrix, DataFrame, array, tensor, sparse matrix or Dask
        array. NaN is a missing cell.
    method
        `EM`, `MAP`, `SVI`, `Gibbs` or `NUTS` settings. None stands for ``SVI()``.
    seed
        Fixes the result, whatever ``n_jobs`` is. None draws a seed, which the fit records.
    progress
        Show a progress bar.
    n_jobs
        The cores to use; None for all. Restarts and chains go through joblib, and so through any backend
        that is active.

    Warns
    -----
    ConvergenceWarning
        If the fit did not converge.
    """
    method = SVI() if method is None else method
    check_arguments(model, method)
    table, job = BinaryMatrix(data), Job.checked(seed, progress, n_jobs)
    if not table.n_observed:
        raise ValueError("Every cell of the table is missing, so there is nothing to fit. NaN is not a 0.")
    result = run_method(model, model._bound_to(table), table, method, job)
    if not result.run.converged:
        advice = result.diagnostics().problems[0]
        warnings.warn(f"The fit did not converge. {advice}", ConvergenceWarning, stacklevel=2)
    return result


def check_arguments(model: Any, method: Any) -> None:
    if not isinstance(model, Model):
        raise ValueError(f"model must be a model such as AspectBernoulli(4), not {_kind_of(model)}.")
    if not isinstance(method, Method):
        raise ValueError(f"method must be EM(), MAP(), SVI(), Gibbs() or NUTS(), not {_kind_of(method)}.")
    declared = {name: parameter.dims for name, parameter in model.parameters().items()}
    has_memberships = "memberships" in declared or replaces(model, "derived")
    if declared.get("profiles") != ("component", "attribute") or not has_memberships:
        raise ValueError(
            f"{type(model).__name__} must declare 'profiles' (component, attribute), and declare or derive "
            "'memberships' (observation, component)."
        )
    require_pair(model, method)


def _kind_of(value: Any) -> str:
    if isinstance(value, type):
        return f"the class {value.__name__} itself"
    return repr(value) if isinstance(value, str) else f"a {type(value).__name__}"


def run_method(declared: Model, bound: Model, data: BinaryMatrix, method: Method, job: Job) -> Fit:
    """Fit ``bound``, which is the user's model with its formulas bound to a table."""
    units = bound._units(data)
    return _packaged(method._run(bound, units, job), declared, method, data, units, job.seed)


def _packaged(
    outcome: Outcome, declared: Model, method: Method, data: BinaryMatrix, units: BinaryMatrix, seed: int
) -> Fit:
    model, run, draws = outcome.model, outcome.run, outcome.draws
    components, learned = Components(model, data.shape[1]), model.learned_priors()
    mode = None if outcome.mode is None else with_derived(model, units, outcome.mode)
    if draws:
        draws.update(with_derived(model, units, draws))
        components.align(draws, mode)
    names = [name for name in draws if name not in learned]
    params = mode or {name: draws[name].mean((0, 1), dtype=np.float64) for name in names}
    params = {name: np.asarray(value, np.float64) for name, value in params.items()}
    priors = dict(outcome.priors) or {
        name: draws[name].mean((0, 1), dtype=np.float64) for name in learned if name in draws
    }
    if not all(np.isfinite(value).all() for value in params.values()):
        raise FloatingPointError(f"{type(method).__name__} ended in values that are not finite.")
    if run.kind == "mcmc" or run.objective == "ELBO":
        params = _pooled_over_like_rows(params, Axes(model), units)
    order = components.standard_order(params)
    for arrays in params, priors, draws:
        components.apply(arrays, order)
    posterior = _labelled(
        draws or {name: value[None, None] for name, value in params.items()}, model, units, True
    )
    if run.kind == "mcmc":
        found = agreement({name: draws[name] for name in names}, outcome.sample_stats["total_log_likelihood"])
        run = replace(run, converged=found.is_good, max_r_hat=found.r_hat, min_ess=found.ess)
    return Fit(
        model=_reported(declared, model, priors, units) if method._reports_typical_priors else declared,
        method=method,
        data=data,
        seed=seed,
        params=_labelled(params, model, units, False),
        posterior=posterior.assign_attrs(draws=run.kind),
        sample_stats=xr.Dataset(
            {name: (("chain", "draw"), value) for name, value in outcome.sample_stats.items()},
            {dim: posterior[dim] for dim in ("chain", "draw")},
        ),
        trace=pd.DataFrame(dict(enumerate(map(pd.Series, outcome.traces))), dtype=float).rename_axis(
            index="iteration", columns="run"
        ),
        run=run,
        versions={package: version(package) for package in RECORDED_PACKAGES},
        priors=_labelled(priors, model, units, False).drop_vars("observation"),
        _declared=declared,
        _target=model,
        _encoder=outcome.encoder and outcome.encoder | {ENCODER_ORDER: order},
    )


def _pooled_over_like_rows(means: Arrays, axes: Axes, units: BinaryMatrix) -> Arrays:
    """Rows that are alike have one posterior mean, which their draws together estimate best."""
    _, kinds, counts = np.unique(row_keys(units, work_values()), return_inverse=True, return_counts=True)
    pooled = dict(means)
    for name in filter(axes.per_row, means):
        sums = np.zeros((len(counts), *means[name].shape[1:]))
        np.add.at(sums, kinds, means[name])
        pooled[name] = (sums.T / counts).T[kinds]
    return pooled


def _reported(declared: Model, target: Model, priors: Arrays, units: BinaryMatrix) -> Model:
    """The user's model with every prior set: those that were learned, at typical values."""
    typical = with_typical_priors(target, priors)
    pairs = {
        each.name: (getattr(target, each.name), getattr(typical, each.name))
        for each in fields(target)
        if each.init
    }
    changes = {name: new for name, (old, new) in pairs.items() if new is not old and new != old}
    return (replace(declared, **changes) if changes else declared).with_priors(units.density)


def _labelled(arrays: Arrays, model: Model, data: BinaryMatrix, are_draws: bool) -> xr.Dataset:
    axes, front = Axes(model), ("chain", "draw") * are_draws
    coords = {dim: np.arange(arrays["profiles"].shape[axis]) for axis, dim in enumerate(front)}
    coords["observation"], coords["attribute"] = data.observations.to_numpy(), data.attributes.to_numpy()
    coords["component"] = np.arange(model.n_components)
    if any("term" in axes[name] for name in arrays):
        coords["term"] = np.array(model._terms(), object)
    return xr.Dataset({name: (front + axes[name], value) for name, value in arrays.items()}, coords)
