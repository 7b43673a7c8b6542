"""What earlier formats left out."""

import numpy as np
import xarray as xr

from ppl_models import Model


def priors_of_format_1(posterior: xr.Dataset, model: Model) -> xr.Dataset:
    """The mean of any sampled priors. Those that format 1 lacks are left out, which gives its own model."""
    sampled = [name for name in model.learned_priors() if name in posterior]
    return xr.Dataset({name: posterior[name].mean(("chain", "draw"), dtype=np.float64) for name in sampled})
