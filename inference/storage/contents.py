"""All that a fit holds, and so all that is saved."""

from dataclasses import dataclass

import pandas as pd
import xarray as xr

from ppl_models.bound import Bound

from ..methods.method import Method
from ..posterior.run import Run
from ..solvers.contract import Arrays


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
    encoder: Arrays
