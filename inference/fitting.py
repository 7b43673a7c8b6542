"""`fit`: validate, seed, run, align, package."""

import warnings
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ppl_models import BinaryMatrix, Model

from .agreement import agreement
from .alignment import Components
from .axes import Axes, with_derived
from .methods.method import Method, Outcome
from .methods.svi import SVI
from .prediction import ENCODER_ORDER
from .result import Fit
from .runtime.job import Job
from .solvers.contract import HYPERPARAMETERS, Arrays

RECORDED_PACKAGES = ("ppl-models", "pyro-ppl", "torch", "numpy", "numba", "xarray", "arviz")


class ConvergenceWarning(UserWarning):
    """A fit ended before it had converged."""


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
    result = packaged(method._run(model, table, job), method, table, job.seed)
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
    has_memberships = "memberships" in declared or type(model).derived is not Model.derived
    if declared.get("profiles") != ("component", "attribute") or not has_memberships:
        raise ValueError(
            f"{type(model).__name__} must declare 'profiles' (component, attribute), and declare or derive "
            "'memberships' (observation, component)."
        )


def _kind_of(value: Any) -> str:
    if isinstance(value, type):
        return f"the class {value.__name__} itself"
    return repr(value) if isinstance(value, str) else f"a {type(value).__name__}"


def packaged(outcome: Outcome, method: Method, data: BinaryMatrix, seed: int) -> Fit:
    model, components, run = outcome.model, Components(outcome.model), outcome.run
    mode = None if outcome.mode is None else with_derived(model, data, outcome.mode)
    draws = outcome.draws
    if draws:
        draws.update(with_derived(model, data, draws))
        components.align(draws, mode)
    names = [name for name in draws if name not in HYPERPARAMETERS]
    params = mode or {name: draws[name].mean((0, 1), dtype=np.float64) for name in names}
    params = {name: np.asarray(value, np.float64) for name, value in params.items()}
    if not all(np.isfinite(value).all() for value in params.values()):
        raise FloatingPointError(f"{type(method).__name__} ended in values that are not finite.")
    order = components.standard_order(params)
    components.apply(params, order)
    components.apply(draws, order)
    posterior = _labelled(
        draws or {name: value[None, None] for name, value in params.items()}, model, data, True
    )
    if run.kind == "mcmc":
        found = agreement({name: draws[name] for name in names}, outcome.sample_stats["total_log_likelihood"])
        run = replace(run, converged=found.is_good, max_r_hat=found.r_hat, min_ess=found.ess)
    return Fit(
        model=model,
        method=method,
        data=data,
        seed=seed,
        params=_labelled(params, model, data, False),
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
        _encoder=outcome.encoder and outcome.encoder | {ENCODER_ORDER: order},
    )


def _labelled(arrays: Arrays, model: Model, data: BinaryMatrix, are_draws: bool) -> xr.Dataset:
    axes, front = Axes(model), ("chain", "draw") * are_draws
    coords = {dim: np.arange(size) for dim, size in zip(front, arrays["profiles"].shape, strict=False)}
    coords["observation"], coords["attribute"] = data.observations.to_numpy(), data.attributes.to_numpy()
    coords["component"] = np.arange(model.n_components)
    return xr.Dataset({name: (front + axes[name], value) for name, value in arrays.items()}, coords)
