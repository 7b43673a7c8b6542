"""All that a fit holds, and so all that is saved."""

from dataclasses import dataclass

import pandas as pd
import xarray as xr

from ppl_models import BinaryMatrix, Model

from ..methods.method import Method
from ..posterior.run import Run
from ..solvers.contract import Arrays


@dataclass(frozen=True, eq=False, repr=False)
class Contents:
    """`Fit` describes the public ones."""

    model: Model
    method: Method
    data: BinaryMatrix
    seed: int
    params: xr.Dataset
    posterior: xr.Dataset
    sample_stats: xr.Dataset
    trace: pd.DataFrame
    run: Run
    versions: dict[str, str]
    priors: xr.Dataset
    #: The model as the user gave it.
    _declared: Model
    #: The model whose posterior the draws are: that one, bound to the data, with found phantoms pinned.
    _target: Model
    _encoder: Arrays
