"""From a method's raw result to the contents of a fit: align, order, judge and label."""

from dataclasses import fields, replace
from importlib.metadata import version

import numpy as np
import pandas as pd
import xarray as xr

from ppl_models import BinaryMatrix, Model
from ppl_models.data.facts import row_keys
from ppl_models.model import component_labels

from .diagnostics.agreement import WATCHED_VALUES, agreement
from .methods.method import Method, Outcome
from .methods.priors import with_typical_priors
from .posterior.alignment import Components
from .posterior.axes import Axes, with_derived
from .posterior.run import Run
from .runtime.memory import work_values
from .solvers.contract import Arrays
from .storage.contents import Contents

RECORDED_PACKAGES = ("ppl-models", "pyro-ppl", "torch", "numpy", "numba", "xarray", "arviz")
#: The encoder's entry that takes its components to the fit's.
ENCODER_ORDER = "component_order"


def packaged(
    outcome: Outcome, declared: Model, method: Method, data: BinaryMatrix, units: BinaryMatrix, seed: int
) -> Contents:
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
        answer = [*names, *model._explaining()[:1]]
        run = _judged(run, draws, answer, outcome.sample_stats["total_log_likelihood"])
    if run.restart_similarities:
        alike = components.reordered(np.array(run.restart_similarities), order)
        run = replace(run, restart_similarities=tuple(map(tuple, alike.tolist())))
    return Contents(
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


def _judged(run: Run, draws: Arrays, names: list[str], log_likelihood: np.ndarray) -> Run:
    """``names`` are those of the parameters and of covariates' effects. The others are learned priors."""
    found = agreement({name: draws[name] for name in names}, log_likelihood)
    run = replace(run, converged=found.is_good, max_r_hat=found.r_hat, min_ess=found.ess)
    if learned := {name: value for name, value in draws.items() if name not in names}:
        found = agreement(learned, None, WATCHED_VALUES)
        run = replace(
            run, converged=run.converged and found.is_good, priors_r_hat=found.r_hat, priors_ess=found.ess
        )
    return run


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
    coords["component"] = np.array(component_labels(model), object if model._known() else None)
    for axis, terms in ("term", model._terms()), ("covariate", model._covariates()):
        if any(axis in axes[name] for name in arrays):
            coords[axis] = np.array(terms, object)
    return xr.Dataset({name: (front + axes[name], value) for name, value in arrays.items()}, coords)
