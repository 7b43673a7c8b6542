"""Which component explains a cell."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from ppl_models.arguments import share
from ppl_models.data.labels import listed, positions_of

from ..posterior.intervals import bounds
from ..posterior.prediction import draws_by_block
from ..result import Fit
from ..runtime.isolation import default_settings
from ..solvers import solver_for
from .arguments import require_fit

EXPLAINING_DRAWS = 200
NO_CAUSE = "(none)"
TINY = 1e-300


@default_settings()
def explain_cell(
    result: Fit, observation: Any, attribute: Any, *, value: int | None = None, interval: float = 0.9
) -> pd.DataFrame:
    """Share a cell's value out among the components that may have caused it.

    Under Aspect Bernoulli a share is the probability that this aspect wrote the cell. Where causes combine,
    as under MCMM, those that speak for the value explain as much as they raise its probability, each in
    proportion to what it would do alone. The rest goes to "(none)": chance, or a leak.

    Parameters
    ----------
    result
        A fit.
    observation, attribute
        The cell's labels. Under `RepeatVisits` the row is a site, and the value is what is truly there.
    value
        0 or 1. None stands for the recorded value, or for 1 in a missing cell.
    interval
        The probability between "lower" and "upper", which are NaN for a fit without draws.

    Returns
    -------
    DataFrame
        Indexed by component, largest share first: the row's "membership", the attribute's "profile" value,
        and the mean ("share") and interval of the share. ``attrs["value"]`` is the value that is explained.
    """
    require_fit(result)
    posterior, interval = result.core.reported, share("interval", interval)
    row = posterior.data.take(np.array([_position(observation, posterior.data.observations, "observation")]))
    column = _position(attribute, posterior.data.attributes, "attribute")
    if value not in (None, 0, 1):
        raise ValueError(f"value must be 0 or 1, or None for the recorded one, not {value!r}.")
    value = abs(int(row.codes()[0, column])) if value is None else int(value)
    ((_, draws),) = draws_by_block(posterior, row, EXPLAINING_DRAWS)
    solver = solver_for(posterior.bound.community)
    own = {name: draws[name] for name in solver.bound.parameters}

    def chance(memberships: np.ndarray) -> np.ndarray:
        ones = solver.probability(own | {"memberships": memberships[:, None]})[:, 0, column].astype(float)
        return ones if value else 1 - ones

    memberships, labels = draws["memberships"][:, 0], list(result.components)
    if "memberships" not in own:
        # They are derived from the row's cells, this one included.
        shares = memberships
    elif np.allclose(posterior.params["memberships"].sum("component"), 1, atol=1e-3):
        shares = _of_one_writer(memberships, chance)
    else:
        shares, labels = _of_combined_causes(memberships, chance), [*labels, NO_CAUSE]
    lower, upper = bounds(shares, interval)
    means = {"membership": memberships.mean(0), "profile": draws["profiles"][..., column].mean(0)}
    table = pd.DataFrame(means, dtype=float).reindex(range(len(labels)))
    table = table.assign(share=shares.mean(0, dtype=float), lower=lower, upper=upper)
    table = table.set_axis(pd.Index(labels, name="component")).sort_values("share", ascending=False)
    table.attrs["value"] = value
    return table


def _position(label: Any, labels: pd.Index, argument: str) -> int:
    if pd.api.types.is_list_like(label) or (place := positions_of(pd.Index([label]), labels)[0]) < 0:
        raise ValueError(f"{argument} must be one label among {listed(labels)}, not {label!r}.")
    return int(place)


def _of_one_writer(memberships: np.ndarray, chance: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    pure = np.eye(memberships.shape[1], dtype=memberships.dtype)
    joint = memberships * np.stack([chance(np.tile(each, (len(memberships), 1))) for each in pure], 1)
    return joint / np.maximum(joint.sum(1, keepdims=True), TINY)


def _of_combined_causes(memberships: np.ndarray, chance: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The causes that speak for the value act with some probability e, so that P = e + (1 - e) P(without)."""
    masks = np.eye(memberships.shape[1], dtype=memberships.dtype)
    alone = np.stack([chance(memberships * mask) for mask in masks], 1) - chance(0 * memberships)[:, None]
    alone = alone.clip(0)
    together, without = chance(memberships), chance(memberships * (alone == 0))
    explained = (together - without).clip(0) / np.maximum((1 - without) * together, TINY)
    shares = explained[:, None] * alone / np.maximum(alone.sum(1, keepdims=True), TINY)
    return np.column_stack([shares, (1 - shares.sum(1)).clip(0)])
