"""What several analyses do with their arguments."""

from typing import Any

import numpy as np

from ppl_models.arguments import share

from ..posterior.truth import Truth
from ..result import Fit


def require_fit(result: Any) -> None:
    if not isinstance(result, Fit):
        raise ValueError(f"Pass the result of fit(model, data), not a {type(result).__name__}.")


def truth_of(result: Fit, detection: float | None) -> Truth:
    require_fit(result)
    is_whole = detection is None or (detection == 1 and not isinstance(detection, bool))
    return Truth(result._core, detection if is_whole else share("detection", detection))


def bounds(draws: np.ndarray, interval: float, whole: bool = False) -> np.ndarray:
    """The equal-tailed interval (2, ...) of draws (draw, ...); NaN if there is only one.

    The ends of ``whole`` numbers are whole too.
    """
    if len(draws) == 1:
        return np.full((2, *draws.shape[1:]), np.nan)
    return np.quantile(
        draws, ((1 - interval) / 2, (1 + interval) / 2), axis=0, method="inverted_cdf" if whole else "linear"
    ).astype(float)
