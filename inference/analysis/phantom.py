"""Phantoms: the aspects that stand for noise, and memberships without them."""

from typing import Any

import numpy as np
import pandas as pd

from ppl_models.arguments import share
from ppl_models.aspect_bernoulli import PHANTOM_PROFILES

from ..posterior.intervals import bounds, membership_table, sampling_new_rows, with_bounds
from ..posterior.truth import Truth, level_of, renormalised
from ..result import Fit
from ..runtime.isolation import default_settings
from .arguments import require_fit, truth_of


def phantoms(result: Fit) -> pd.DataFrame:
    """Find the aspects that absorb noise.

    An absence phantom is in use, has far fewer ones than the table, and has no attributes of its own, as
    even a rare topic does. A presence phantom is the same with zeros and ones exchanged.

    Returns
    -------
    DataFrame
        A row for each phantom, indexed by component: "kind" ("absence" or "presence"), "mean_profile",
        "share" (its mean membership) and "pinned" (by the user). Only Aspect Bernoulli has any.
    """
    kinds = phantom_kinds(result)
    n_pinned = len(getattr(result._declared._community, "phantoms", ()))
    columns = {
        "kind": kinds,
        "mean_profile": result.params["profiles"].to_numpy().mean(1),
        "share": result.params["memberships"].to_numpy().mean(0),
        "pinned": np.arange(len(kinds)) >= len(kinds) - n_pinned,
    }
    return pd.DataFrame(columns, result.components)[kinds != ""]


@default_settings()
def clean_memberships(result: Fit, new_rows: Any = None, *, interval: float | None = None) -> pd.DataFrame:
    """Memberships (observation, component) with the phantoms left out and the rest scaled to sum to 1.

    Parameters
    ----------
    result
        A fit. Without phantoms, its memberships are returned as they are.
    new_rows
        A table (n, attribute) to use instead of the training rows; see `Fit.transform`.
    interval
        As for `Fit.transform`.
    """
    is_real = phantom_kinds(result) == ""
    if interval is not None:
        units = None if new_rows is None else result._units_of(new_rows)
        change = np.asarray if is_real.all() else lambda draws: renormalised(draws[..., is_real])
        return membership_table(
            result._core, units, share("interval", interval), result.components[is_real], change
        )
    found = _memberships(result, new_rows)
    if is_real.all():
        return found
    return pd.DataFrame(renormalised(found.to_numpy()[:, is_real]), found.index, found.columns[is_real])


@default_settings()
def noise_share(
    result: Fit, new_rows: Any = None, *, detection: float | None = None, interval: float | None = None
) -> pd.DataFrame:
    """The share of each row's cells that noise wrote: (observation,) by "absence", "presence" and "total".

    "absence" is so the share of its ones that the row lost. Shares are beyond those of the cleanest rows,
    as ``attrs["level"]`` says, and averaged over the draws.

    Parameters
    ----------
    result
        A fit. Without phantoms, every share is 0.
    new_rows
        A table (n, attribute) to use instead of the training rows; see `Fit.transform`.
    detection
        As for `denoise`.
    interval
        As for `Fit.predict`.
    """
    truth = truth_of(result, detection)
    if interval is not None:
        interval, truth = share("interval", interval), Truth(sampling_new_rows(result._core), detection)
    units = None if new_rows is None else result._units_of(new_rows)
    labels = (result._core.data if units is None else units).observations

    def with_total(shares: np.ndarray) -> np.ndarray:
        shares[..., 0] += (1 - shares.sum(-1)) * (1 - (detection or 1))
        return np.concatenate([shares, shares.sum(-1, keepdims=True)], -1)

    found = with_total(np.zeros((3, len(labels), 2)))
    if (phantom_kinds(result) != "").any():
        for block, _, draws in truth.blocks(units):
            shares = with_total(truth.noise(draws))
            found[0, block] = shares.mean(0)
            if interval is not None:
                found[1:, block] = bounds(shares, interval)
    table = pd.DataFrame(found[0], labels, [*PHANTOM_PROFILES, "total"])
    table = table if interval is None else with_bounds(table, found[1:])
    table.attrs["level"] = level_of(result._core, detection)
    return table


def phantom_kinds(result: Fit) -> np.ndarray:
    """Each component's kind of phantom (component,), or "", for an argument that comes from a user."""
    require_fit(result)
    return result._core.phantom_kinds


def _memberships(result: Fit, new_rows: Any) -> pd.DataFrame:
    if new_rows is not None:
        return result.transform(new_rows)
    return pd.DataFrame(
        result.params["memberships"].to_numpy(), result._core.data.observations, result.components, copy=True
    )
