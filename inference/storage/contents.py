"""All that a fit holds, and so all that is saved."""

from dataclasses import dataclass

import pandas as pd
import xarray as xr

from ppl_models.bound import Bound

from ..methods.method import Method
from ..posterior.run import Run
from ..solvers.contract import Arrays

#: The datasets that many fits leave empty.
FURTHER = ("mode", "raw_estimate", "raw_posterior")


@dataclass(frozen=True, eq=False, repr=False)
class Contents:
    """`Fit` describes them."""

    bound: Bound
    method: Method
    seed: int
    params: xr.Dataset
    posterior: xr.Dataset
    sample_stats: xr.Dataset
    trace: pd.DataFrame
    run: Run
    versions: dict[str, str]
    priors: xr.Dataset
    mode: xr.Dataset
    #: The model's own values of those variables that are reported on another scale.
    raw_estimate: xr.Dataset
    raw_posterior: xr.Dataset
    encoder: Arrays
