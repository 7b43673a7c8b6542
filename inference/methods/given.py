"""Draws that a user's own Pyro script made."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ppl_models.bound import Bound

from ..posterior.run import Run
from ..runtime.job import Job
from ..solvers import solver_for
from .method import Method, Outcome


@dataclass(frozen=True)
class Given(Method):
    """Stands for the user's script as the method of a fit by `Fit.from_draws`."""

    def run(self, bound: Bound, job: Job) -> Outcome:
        raise ValueError("The draws came from your own script, which cannot be run again from here.")


def outcome_of(bound: Bound, sites: Any, seed: int) -> Outcome:
    if not isinstance(sites, Mapping):
        raise ValueError(f"draws must be a dict of tensors by site, not a {type(sites).__name__}.")
    if lacking := [
        name
        for name in (*bound.parameters, *(each for term in bound.terms for each in term.names))
        if name not in sites
    ]:
        raise ValueError(
            f"draws lacks the sites {lacking}; it has {list(sites)}. Predictive leaves out the sites that "
            "it was given as posterior_samples, so add those to its result."
        )
    draws = {name: _declared(bound, name, sites[name]) for name in bound.variables if name in sites}
    counts = {name: value.shape[:2] for name, value in draws.items()}
    if len(set(counts.values())) > 1:
        raise ValueError(f"The sites differ in their numbers of (chains, draws): {counts}.")
    solver, batch = solver_for(bound), draws["profiles"].shape[:2]
    heights = np.reshape(
        [
            solver.total_log_likelihood({name: value[place] for name, value in draws.items()})
            for place in np.ndindex(batch)
        ],
        batch,
    )
    run = Run("mcmc" if batch[0] > 1 else "given", "log-likelihood")
    return Outcome(bound, seed, run, draws, list(heights), {"total_log_likelihood": heights})


def _declared(bound: Bound, name: str, value: Any) -> np.ndarray:
    """As float32 (chain, draw, ...), with pinned components. Pyro's plates add axes of length 1."""
    variable = bound.variables[name]
    prior: Any = bound.site_prior(name, {})
    value = torch.as_tensor(value).detach().cpu().double()
    if not value.numel():
        raise ValueError(f"There is no draw of {name!r}: its shape is {tuple(value.shape)}.")
    shape = (*bound.data.shape[: variable.per_row], *prior.event_shape)
    found, wanted = ([size for size in each if size != 1] for each in (value.shape, shape))
    n_leading = len(found) - len(wanted)
    if not 0 <= n_leading <= 2 or found[n_leading:] != wanted:
        raise ValueError(
            f"The draws of {name!r} have the shape {tuple(value.shape)}, but need (draw, *{shape}) or "
            f"(chain, draw, *{shape}). Draw for all rows, not for a mini-batch."
        )
    value = value.reshape(*[1, 1, *found[:n_leading]][-2:], *shape)
    if (
        not value.isfinite().all()
        or not (prior.support.check(value) | prior.support.check(value.float())).all()
    ):
        raise ValueError(f"The draws of {name!r} have values outside its range, {prior.support}.")
    return variable.with_pinned(value).float().numpy().copy()
