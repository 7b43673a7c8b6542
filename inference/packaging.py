"""From a method's raw result, or some of a fit's chains, to the contents of a fit: align, judge and label."""

from collections.abc import Iterable
from dataclasses import replace
from importlib.metadata import version
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ppl_models.bound import Bound
from ppl_models.data.facts import row_keys

from .diagnostics.agreement import WATCHED_VALUES, agreement, disputed_rows
from .methods.method import Method, Outcome
from .posterior.alignment import Components
from .posterior.axes import Axes, labelled, with_derived
from .posterior.draws import arrays_of
from .posterior.roles import find_phantoms
from .posterior.run import Run
from .posterior.scale import reported
from .posterior.similarity import best_pairs, similarity
from .runtime.memory import work_values
from .solvers.contract import Arrays
from .storage.contents import FURTHER, Contents

RECORDED_PACKAGES = ("ppl-models", "pyro-ppl", "torch", "numpy", "numba", "xarray", "arviz")
#: The encoder's entry that takes its components to the fit's.
ENCODER_ORDER = "component_order"


def packaged(outcome: Outcome, method: Method) -> Contents:
    """Where the draws have only some rows, these are the contents of a fit of those rows alone."""
    bound, run, draws = outcome.bound, outcome.run, outcome.draws
    bound = bound if outcome.rows is None else bound.on(bound.table.take(outcome.rows))
    components, learned, units = Components(bound), bound.learned, bound.data
    mode = with_derived(bound, units, outcome.mode) if outcome.mode else {}
    if draws:
        draws.update(with_derived(bound, units, draws))
        components.align(draws, mode or None)
    has_mean = bool(draws) and not outcome.estimate
    if has_mean:
        estimate = _mean(draws, bound)
    else:
        estimate = with_derived(
            bound, units, {name: np.array(each, float) for name, each in outcome.estimate.items()}
        )
    estimate, names = outcome.priors | estimate, [name for name in estimate if name not in learned]
    if not all(np.isfinite(estimate[name]).all() for name in names):
        raise FloatingPointError(f"{type(method).__name__} ended in values that are not finite.")
    order = components.standard_order(estimate)
    for arrays in estimate, mode, draws:
        components.apply(arrays, order)
    draws = draws or {name: estimate[name][None, None] for name in names}
    # A fixed profile, or a prior of the profiles that was not learned, sets their scale itself.
    is_open = bound.latent_of("profiles").keys() & estimate.keys() and not bound.known.fixed
    noise = bound.noise(find_phantoms(bound, units, estimate)) if is_open else None
    shown = reported(bound, noise, {name: each.reshape(-1, *each.shape[2:]) for name, each in draws.items()})
    shown = {name: each.reshape(draws[name].shape) for name, each in shown.items()}
    of_estimate = reported(bound, noise, {name: each[None] for name, each in estimate.items()})
    of_estimate = {name: each[0] for name, each in of_estimate.items()} | (
        _mean(shown, bound) if has_mean else {}
    )
    run, posterior = (
        replace(run, estimate="mean" if has_mean else "mode"),
        labelled(draws | shown, bound, True),
    )
    if run.kind == "mcmc":
        answer = [*names, *bound.effects]
        run = _judged(run, draws, answer, outcome.sample_stats["total_log_likelihood"])
    if run.restart_similarities:
        alike = components.reordered(np.array(run.restart_similarities), order)
        run = replace(run, restart_similarities=tuple(map(tuple, alike.tolist())))
    values = estimate | of_estimate
    return Contents(
        bound=bound,
        method=method,
        seed=outcome.seed,
        params=labelled({name: values[name] for name in names}, bound),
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
        priors=labelled({name: values[name] for name in values if name in learned}, bound).drop_vars(
            "observation"
        ),
        mode=labelled(mode, bound) if mode else xr.Dataset(),
        raw_estimate=labelled(estimate, bound)[list(of_estimate)],
        raw_posterior=labelled(draws, bound, True)[list(shown)],
        encoder=outcome.encoder and outcome.encoder | {ENCODER_ORDER: order},
    )


def _judged(run: Run, draws: Arrays, names: list[str], log_likelihood: np.ndarray) -> Run:
    """``names`` are those of the parameters and of covariates' effects. The others are learned priors."""
    found = agreement({name: draws[name] for name in names}, log_likelihood)
    converged = found.is_good and not disputed_rows(draws["memberships"]).any()
    run = replace(run, converged=converged, max_r_hat=found.r_hat, min_ess=found.ess)
    if learned := {name: value for name, value in draws.items() if name not in names}:
        found = agreement(learned, None, WATCHED_VALUES)
        run = replace(
            run, converged=run.converged and found.is_good, priors_r_hat=found.r_hat, priors_ess=found.ess
        )
    return run


def _mean(draws: Arrays, bound: Bound) -> Arrays:
    """Rows that are alike have one posterior mean, which their draws together estimate best."""
    means = {name: np.asarray(value.mean((0, 1), dtype=float)) for name, value in draws.items()}
    if not (of_rows := list(filter(Axes(bound).per_row, means))):
        return means
    _, kinds, counts = np.unique(row_keys(bound.data, work_values()), return_inverse=True, return_counts=True)
    for name in of_rows:
        sums = np.zeros((len(counts), *means[name].shape[1:]))
        np.add.at(sums, kinds, means[name])
        means[name] = (sums.T / counts).T[kinds]
    return means


def of_chains(whole: Contents, chains: Any, rows: np.ndarray | None) -> Contents:
    """``rows`` are as for `Outcome`."""
    kept, run = _checked(whole, chains), whole.run
    first_numbers = run.selected_chains or range(whole.posterior.sizes["chain"])
    run = replace(
        run,
        selected_chains=tuple(first_numbers[chain] for chain in kept),
        chains_run=run.chains_run or len(first_numbers),
    )
    draws, stats = (
        arrays_of(each.isel(chain=kept))
        for each in (whole.posterior.assign(whole.raw_posterior), whole.sample_stats)
    )
    traces = [whole.trace[chain].to_numpy() for chain in kept]
    part = packaged(Outcome(whole.bound, whole.seed, run, draws, traces, stats, rows=rows), whole.method)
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
    before = whole.params.sel(observation=part.params["observation"])
    _, places = best_pairs(np.abs(similarity(arrays_of(part.params), arrays_of(before))))
    return replace(part, **named(part, list(names[places])))


def named(contents: Contents, labels: list[str]) -> dict[str, Any]:
    """The fields that change when the components get these labels."""
    datasets = {role: getattr(contents, role) for role in ("params", "priors", "posterior", *FURTHER)}
    changed = {
        role: each.assign_coords(component=labels)
        for role, each in datasets.items()
        if "component" in each.dims
    }
    return changed | {"bound": contents.bound.renamed(labels)}
