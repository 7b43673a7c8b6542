"""What several analyses do with their arguments."""

from typing import Any

from ppl_models.arguments import share

from ..posterior.truth import Truth
from ..result import Fit


def require_fit(result: Any) -> None:
    if not isinstance(result, Fit):
        raise ValueError(f"Pass the result of fit(model, data), not a {type(result).__name__}.")


def truth_of(result: Fit, detection: float | None) -> Truth:
    require_fit(result)
    is_whole = detection is None or (detection == 1 and not isinstance(detection, bool))
    return Truth(result.core, detection if is_whole else share("detection", detection))
