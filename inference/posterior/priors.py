"""Draws from a model's prior, and the prior's density at a fit's draws."""

import numpy as np
import torch
import xarray as xr

from ppl_models.bound import Bound
from ppl_models.data.facts import facts_of

from ..runtime.isolation import isolated_pyro
from ..solvers.contract import Arrays, as_tensors
from ..solvers.generic.coordinates import Coordinates
from .axes import labelled, with_derived
from .draws import arrays_of


def from_prior(bound: Bound, per_row: bool, given: Arrays, n_rows: int, rng: np.random.Generator) -> Arrays:
    """Add to ``given`` one draw of the rows' own parameters, or else of all the shared variables."""
    names = [name for name, each in (bound.learned | bound.parameters).items() if each.per_row == per_row]
    with isolated_pyro(rng):
        drawn = bound.draw(names, as_tensors(given), n_rows)
    return given | {name: drawn[name].numpy() for name in names}


def prior_draws(bound: Bound, n_draws: int, rng: np.random.Generator) -> xr.Dataset:
    """Of every variable, behind (chain, draw), for the training units with their facts."""
    data = bound.data
    shared = (from_prior(bound, False, facts_of(data), 0, rng) for _ in range(n_draws))
    each = [from_prior(bound, True, given, data.shape[0], rng) for given in shared]
    draws = {name: np.array([[draw[name] for draw in each]], np.float32) for name in bound.variables}
    # What follows from the cells has no prior draws, unless it is known before any cell is seen.
    return labelled(with_derived(bound, data, draws, blank=True), bound, are_draws=True)


@torch.no_grad()
def log_priors(bound: Bound, draws: xr.Dataset, held: xr.Dataset) -> xr.Dataset:
    """Each sampled variable's log prior density (chain, draw), given those that it depends on."""
    coordinates, arrays = Coordinates(bound, learns=True), arrays_of(draws)
    names, batch = [name for name in bound.variables if name in arrays], arrays["profiles"].shape[:2]
    given, found = as_tensors(arrays_of(held) | facts_of(bound.data)), np.empty((len(names), *batch))
    for place in np.ndindex(batch):
        values = {name: arrays[name][place] for name in names}
        priors = bound.site_priors(given | as_tensors(values), names)
        for index, name in enumerate(names):
            found[(index, *place)] = priors[name].log_prob(coordinates.site_value(name, values[name])).sum()
    runs = {dim: draws[dim] for dim in ("chain", "draw")}
    return xr.Dataset({name: (tuple(runs), each) for name, each in zip(names, found, strict=True)}, runs)
