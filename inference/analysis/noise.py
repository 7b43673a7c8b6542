"""The phantoms, each row's noise, and the probability that a cell is truly 1."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from ppl_models import BinaryMatrix
from ppl_models.arguments import share
from ppl_models.errors import Option, OptionWarning
from ppl_models.known import PHANTOM_PROFILES
from ppl_models.noise import renormalised
from ppl_models.priors.betas import Sharp

from ..posterior.intervals import bounds, membership_table, sampling_new_rows, with_bounds
from ..posterior.prediction import mean_probability, require_table
from ..posterior.truth import Truth
from ..result import Fit
from ..runtime.isolation import default_settings
from .arguments import require_fit, truth_of


def denoise(result: Fit, new_rows: Any = None, *, detection: float | None = None) -> pd.DataFrame:
    """P(true value = 1 | what was recorded) for every cell (observation, attribute), averaged over draws.

    Under Aspect Bernoulli a 0 is doubted only where there is an absence phantom, and a 1 only where there
    is a presence phantom. One table shows only the noise beyond that of its cleanest rows, so that is what
    is corrected. `RepeatVisits` measures the whole of it, and gives a row for each site. ``attrs["level"]``
    says which holds. Other models have no account of noise, so they return their reconstruction of each
    row: `Fit.predict`, or under `EM` and `MAP` that of the mode, unless MCMM's prior has exact zeros.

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
    return denoised(result, None if new_rows is None else result.bound.new_units(new_rows), detection)


@default_settings()
def denoised(result: Fit, units: BinaryMatrix | None, detection: float | None = None) -> pd.DataFrame:
    truth, posterior = truth_of(result, detection), result.core
    table = posterior.data if units is None else units
    require_table(table.shape, "Denoised values")
    if not truth.noise.is_plain:
        values = np.empty(table.shape)
        for block, codes, draws in truth.blocks(units):
            values[block] = truth.mean(draws, codes)
    elif result.bound.has_aspects:
        warnings.warn(
            OptionWarning(
                "This fit has no phantom, so denoise changes no recorded cell. Use suspect_cells or "
                "result.predict(), or pin a phantom with ",
                Option("phantoms", ("absence",)),
                ".",
            ),
            stacklevel=4,
        )
        codes = table.codes()
        values = np.where(codes < 0, mean_probability(posterior, units), codes)
    else:
        # With few rows, or under set priors, the draws blur each row with its other explanations.
        if result.run.kind == "around_mode" and not isinstance(
            result.bound.parameters["profiles"].prior, Sharp
        ):
            posterior = posterior.at(result.mode or result.params.merge(result.priors))
        values = mean_probability(posterior, units)
    cleaned = pd.DataFrame(values, table.observations, table.attributes, copy=False)
    cleaned.attrs["level"] = str(truth.noise.level)
    return cleaned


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
    n_pinned = len(result.model.known.phantoms)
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
        units = None if new_rows is None else result.bound.new_units(new_rows)
        change = np.asarray if is_real.all() else lambda draws: renormalised(draws[..., is_real])
        return membership_table(
            result.core, units, share("interval", interval), result.components[is_real], change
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
        interval, truth = share("interval", interval), Truth(sampling_new_rows(result.core), detection)
    units = None if new_rows is None else result.bound.new_units(new_rows)
    labels = (result.core.data if units is None else units).observations

    def with_total(shares: np.ndarray) -> np.ndarray:
        shares[..., 0] += (1 - shares.sum(-1)) * (1 - (detection or 1))
        return np.concatenate([shares, shares.sum(-1, keepdims=True)], -1)

    found = with_total(np.zeros((3, len(labels), 2)))
    if (phantom_kinds(result) != "").any():
        for block, _, draws in truth.blocks(units):
            shares = with_total(truth.noise.rates(draws))
            found[0, block] = shares.mean(0)
            if interval is not None:
                found[1:, block] = bounds(shares, interval)
    table = pd.DataFrame(found[0], labels, [*PHANTOM_PROFILES, "total"])
    table = table if interval is None else with_bounds(table, found[1:])
    table.attrs["level"] = str(truth.noise.level)
    return table


def phantom_kinds(result: Fit) -> np.ndarray:
    """Each component's kind of phantom (component,), or "", for an argument that comes from a user."""
    require_fit(result)
    return result.core.phantom_kinds


def _memberships(result: Fit, new_rows: Any) -> pd.DataFrame:
    if new_rows is not None:
        return result.transform(new_rows)
    return pd.DataFrame(
        result.params["memberships"].to_numpy(), result.core.data.observations, result.components, copy=True
    )
