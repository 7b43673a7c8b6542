"""What several analyses do with their arguments."""

from typing import Any

import numpy as np

from ..result import Fit


def require_fit(result: Any) -> None:
    if not isinstance(result, Fit):
        raise ValueError(f"Pass the result of fit(model, data), not a {type(result).__name__}.")


def bounds(draws: np.ndarray, interval: float) -> np.ndarray:
    """The equal-tailed interval (2, ...) of draws (draw, ...); NaN if there is only one."""
    if len(draws) == 1:
        return np.full((2, *draws.shape[1:]), np.nan)
    return np.quantile(draws, ((1 - interval) / 2, (1 + interval) / 2), axis=0).astype(float)
