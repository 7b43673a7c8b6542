"""From a method's raw result, or some of a fit's chains, to the contents of a fit: align, judge and label."""

from collections.abc import Iterable
from dataclasses import replace
from importlib.metadata import version
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ppl_models import BinaryMatrix
from ppl_models.data.facts import row_keys

from .diagnostics.agreement import WATCHED_VALUES, agreement
from .methods.method import Method, Outcome
from .posterior.alignment import Components
from .posterior.axes import Axes, labelled, with_derived
from .posterior.draws import arrays_of
from .posterior.run import Run
from .posterior.similarity import best_pairs, similarity
from .runtime.memory import work_values
from .solvers.contract import Arrays
from .storage.contents import Contents

RECORDED_PACKAGES = ("ppl-models", "pyro-ppl", "torch", "numpy", "numba", "xarray", "arviz")
#: The encoder's entry that takes its components to the fit's.
ENCODER_ORDER = "component_order"


def packaged(outcome: Outcome, method: Method) -> Contents:
    bound, run, draws = outcome.bound, outcome.run, outcome.draws
    components, learned, units = Components(bound), bound.learned, bound.data
    mode = None if outcome.mode is None else with_derived(bound, units, outcome.mode)
    if draws:
        draws.update(with_derived(bound, units, draws))
        components.align(draws, mode)
    names = [name for name in draws if name not in learned]
    params = mode or {name: draws[name].mean((0, 1), dtype=np.float64) for name in names}
    params = {name: np.asarray(value, np.float64) for name, value in params.items()}
    priors = dict(outcome.priors) or {
        name: draws[name].mean((0, 1), dtype=np.float64) for name in learned if name in draws
    }
    if not all(np.isfinite(value).all() for value in params.values()):
        raise FloatingPointError(f"{type(method).__name__} ended in values that are not finite.")
    if run.kind in ("mcmc", "given") or run.objective == "ELBO":
        params = _pooled_over_like_rows(params, Axes(bound), units)
    order = components.standard_order(params)
    for arrays in params, priors, draws:
        components.apply(arrays, order)
    posterior = labelled(draws or {name: value[None, None] for name, value in params.items()}, bound, True)
    if run.kind == "mcmc":
        answer = [*names, *bound.effects]
        run = _judged(run, draws, answer, outcome.sample_stats["total_log_likelihood"])
    if run.restart_similarities:
        alike = components.reordered(np.array(run.restart_similarities), order)
        run = replace(run, restart_similarities=tuple(map(tuple, alike.tolist())))
    return Contents(
        bound=bound,
        method=method,
        seed=outcome.seed,
        params=labelled(params, bound),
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
        priors=labelled(priors, bound).drop_vars("observation"),
        encoder=outcome.encoder and outcome.encoder | {ENCODER_ORDER: order},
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


def of_chains(whole: Contents, chains: Any) -> Contents:
    kept, run = _checked(whole, chains), whole.run
    first_numbers = run.selected_chains or range(whole.posterior.sizes["chain"])
    run = replace(
        run,
        selected_chains=tuple(first_numbers[chain] for chain in kept),
        chains_run=run.chains_run or len(first_numbers),
    )
    draws, stats = (arrays_of(each.isel(chain=kept)) for each in (whole.posterior, whole.sample_stats))
    traces = [whole.trace[chain].to_numpy() for chain in kept]
    part = packaged(Outcome(whole.bound, whole.seed, run, draws, traces, None, stats), whole.method)
    return _with_names_of(whole, replace(part, versions=whole.versions))


def _checked(whole: Contents, chains: Any) -> list[int]:
    if whole.run.kind != "mcmc":
        raise ValueError(
            f"A fit by {type(whole.method).__name__} has no chains to select from. Fit with Gibbs or NUTS."
        )
    kept, count = list(chains) if isinstance(chains, Iterable) else [chains], whole.posterior.sizes["chain"]
    are_known = all(
        isinstance(each, Integral) and not isinstance(each, bool) and each in range(count) for each in kept
    )
    if not kept or not are_known or len(set(kept)) < len(kept):
        raise ValueError(f"chains must list different numbers from 0 to {count - 1}, not {chains!r}.")
    return list(map(int, kept))


def _with_names_of(whole: Contents, part: Contents) -> Contents:
    """Numbers are places in the new order, but a name that the user gave follows its component."""
    names = whole.params["component"].to_numpy()
    if pd.api.types.is_integer_dtype(names):
        return part
    _, places = best_pairs(np.abs(similarity(arrays_of(part.params), arrays_of(whole.params))))
    named = {
        role: getattr(part, role).assign_coords(component=names[places])
        for role in ("params", "priors", "posterior")
    }
    return replace(part, **named)
