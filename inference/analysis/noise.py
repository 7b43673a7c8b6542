"""The probability that a cell is truly 1, given what was recorded."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ppl_models import BinaryMatrix

from ..posterior.prediction import mean_probability, require_table
from ..posterior.roles import has_aspects
from ..posterior.truth import level_of
from ..result import Fit
from ..runtime.isolation import default_settings
from .arguments import require_fit, truth_of


def denoise(result: Fit, new_rows: Any = None, *, detection: float | None = None) -> pd.DataFrame:
    """P(true value = 1 | what was recorded) for every cell (observation, attribute), averaged over draws.

    Under Aspect Bernoulli a 0 is doubted only where there is an absence phantom, and a 1 only where there
    is a presence phantom. One table shows only the noise beyond that of its cleanest rows, so that is what
    is corrected. `RepeatVisits` measures the whole of it, and gives a row for each site. ``attrs["level"]``
    says which holds. Other models have no account of noise, so they return their reconstruction of each
    row: from the mode under `EM` and `MAP`, or else `Fit.predict`.

    Parameters
    ----------
    result
        A fit.
    new_rows
        A table (n, attribute) to clean instead of the training rows; see `Fit.transform`.
    detection
        The share of what is there that even the fullest rows record, if you know it.

    Warns
    -----
    UserWarning
        If an Aspect Bernoulli fit has no phantom, so that every recorded value is returned as it is.
    """
    require_fit(result)
    return denoised(result, None if new_rows is None else result._units_of(new_rows), detection)


@default_settings()
def denoised(result: Fit, units: BinaryMatrix | None, detection: float | None = None) -> pd.DataFrame:
    truth, posterior = truth_of(result, detection), result._core
    table = posterior.data if units is None else units
    require_table(table.shape, "Denoised values")
    if not truth.is_plain:
        values = np.empty(table.shape)
        for block, codes, draws in truth.blocks(units):
            values[block] = truth.mean(draws, codes)
    elif has_aspects(result.model):
        warnings.warn(
            "This fit has no phantom, so denoise changes no recorded cell. Use suspect_cells or "
            "result.predict(), or pin a phantom with phantoms=('absence',).",
            stacklevel=3,
        )
        codes = table.codes()
        values = np.where(codes < 0, mean_probability(posterior, units), codes)
    else:
        # The draws around a mode blur each row with its other explanations.
        if result.run.kind == "around_mode":
            mode = result.params.expand_dims(chain=1, draw=1)
            posterior = replace(posterior, draws=mode, run=replace(result.run, kind="point"))
        values = mean_probability(posterior, units)
    cleaned = pd.DataFrame(values, table.observations, table.attributes, copy=False)
    cleaned.attrs["level"] = level_of(posterior, detection)
    return cleaned
