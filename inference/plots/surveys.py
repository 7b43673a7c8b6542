"""What repeat visits show of each species."""

from typing import Any

import numpy as np

from ppl_models.data.labels import chosen_positions

from ..analysis.detection import detectability as detectability_of
from ..analysis.grids import is_stepwise
from ..analysis.occupancy import occupancy as occupancy_of
from ..posterior.visits import survey_of
from ..result import Fit
from .covariates import draw_panels


def detectability(
    result: Fit,
    covariate: str,
    attributes: Any = None,
    *,
    values: Any = None,
    interval: float = 0.9,
    ax: Any = None,
) -> np.ndarray:
    """Draw a panel for each species, with its detection along a column of the effort.

    Parameters
    ----------
    covariate, attributes, values, interval
        As for `inference.detectability`. No ``attributes`` stands for the 12 whose detection changes most.
    ax
        An axes for each species. None makes a figure.

    Returns
    -------
    ndarray of axes, of shape (attribute,)
    """
    table = detectability_of(result, str(covariate), attributes, values=values, interval=interval)
    seen, effort = result.data.metadata[covariate], survey_of(result.core).effort
    return draw_panels(
        table, seen, effort is not None and is_stepwise(seen, effort), attributes is None, "Detection", ax
    )


def occupancy(
    result: Fit, by: str, attributes: Any = None, *, interval: float = 0.9, ax: Any = None
) -> np.ndarray:
    """Draw a panel for each species, with the share of the sites that hold it in each year or other group.

    Crosses mark the share where it was recorded.

    Parameters
    ----------
    by, interval
        As for `inference.occupancy`.
    attributes
        Labels of shape (n,), or one label. None stands for the 12 that change most.
    ax
        An axes for each species. None makes a figure.

    Returns
    -------
    ndarray of axes, of shape (attribute,)
    """
    table, every = occupancy_of(result, by=by, interval=interval), result.data.attributes
    if attributes is not None:
        table = (
            table.set_index("attribute")
            .loc[every[chosen_positions(attributes, every, "attributes")]]
            .reset_index(names="attribute")
        )
    seen = result.core.data.metadata[by]
    return draw_panels(table, seen, seen.dtype.kind not in "iufM", attributes is None, "Occupancy", ax)
