"""A fit's labelled draws as plain arrays."""

from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from .solvers.contract import Arrays

if TYPE_CHECKING:
    from .result import Fit


def arrays_of(dataset: xr.Dataset) -> Arrays:
    return {str(name): value.to_numpy() for name, value in dataset.data_vars.items()}


def evenly_spaced(size: int, limit: int | None) -> slice:
    """At most ``limit`` of ``size`` places, as a slice, so that taking them copies nothing."""
    return slice(None, None, 1 if limit is None else -(-size // limit))


def pooled_draws(result: "Fit", limit: int | None = None) -> Arrays:
    """At most ``limit`` draws from all chains, along one leading axis. Do not write to them."""
    size = result.posterior.sizes["chain"] * result.posterior.sizes["draw"]
    return {
        name: value.reshape(size, *value.shape[2:])[evenly_spaced(size, limit)]
        for name, value in arrays_of(result.posterior).items()
    }


def estimate(result: "Fit") -> Arrays:
    """The fit's ``params``, with the posterior mean of any sampled hyperparameters."""
    sampled = {name: value for name, value in pooled_draws(result).items() if name not in result.params}
    return arrays_of(result.params) | {
        name: value.mean(0, dtype=np.float64) for name, value in sampled.items()
    }
