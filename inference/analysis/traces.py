"""The few values whose draws say most of whether the chains have mixed."""

import numpy as np
import pandas as pd

from ..diagnostics.convergence import ess_bulk
from ..posterior import character
from ..result import Fit
from .arguments import require_fit

MOST_SHARES = 6


def traces(result: Fit) -> pd.DataFrame:
    """By chain and draw: the log-likelihood, the largest components' shares, and the slowest values."""
    require_fit(result)
    if result.run.kind == "point":
        raise ValueError("This fit has no draws to trace.")
    draws, found = result.posterior, {}
    if "total_log_likelihood" in result.sample_stats:
        found["log-likelihood"] = result.sample_stats["total_log_likelihood"].to_numpy()
    shares = draws["memberships"].to_numpy().mean(2)
    found |= {
        f"share of {label}": shares[..., at] for at, label in enumerate(result.components[:MOST_SHARES])
    }
    profiles = draws["profiles"].to_numpy()
    leading = {
        f"{result.data.attributes[column]} in {result.components[at]}": profiles[:, :, at, column]
        for at, columns in enumerate(character.distinctive(result.core.reported, 5))
        for column in columns
    }
    learned = {
        f"prior: {name}": draws[name].to_numpy()
        for name in result.priors
        if name in draws and draws[name].ndim == 2
    }
    for values in filter(None, (leading, learned)):
        sizes = np.nan_to_num(ess_bulk(np.stack(list(values.values()), -1)), nan=np.inf)
        found |= dict([list(values.items())[sizes.argmin()]])
    index = pd.MultiIndex.from_product(map(range, shares.shape[:2]), names=["chain", "draw"])
    return pd.DataFrame({name: value.ravel() for name, value in found.items()}, index, dtype=float)
