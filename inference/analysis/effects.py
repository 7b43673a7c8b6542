"""What a covariate or a trait does: to the components, between its levels, and to each attribute."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from ppl_models.arguments import share
from ppl_models.data.labels import chosen_positions, listed

from ..posterior.intervals import bounds
from ..result import Fit
from ..runtime.isolation import default_settings
from . import grids
from .arguments import require_fit
from .noise import phantom_kinds

#: With more levels, all pairs would be too many to read.
MOST_PAIRED_LEVELS = 30
RICHNESS = "richness"


@default_settings()
def effects(
    result: Fit,
    covariate: str | Sequence[str],
    *,
    values: Any = None,
    interval: float = 0.9,
    clean: bool = False,
) -> pd.DataFrame:
    """Each component's expected share along a covariate, averaged over the training rows' other ones.

    It is the mean membership of rows that have this value, and whose cells and labels are not yet seen: an
    activity under MCMM, and a class probability under the mixture. The band is that of this mean, and single
    rows scatter more widely. The average is over at most 1,000 training rows, or 100 on a grid of over 200
    points. Along a trait, it is each component's mean profile value.

    Parameters
    ----------
    result
        A fit of a model with ``covariates`` or ``traits``.
    covariate
        A column that one of those formulas uses, or a list such as ``["x", "y"]``.
    values
        Where to evaluate: of shape (n,), or for a list a DataFrame (n, column). None stands for every
        category, or 41 even steps over the training range; for two columns, all pairs of those.
    interval
        The probability between "lower" and "upper", which are NaN for a fit without draws.
    clean
        Leave out the phantoms and rescale the rest, as `clean_memberships` does.

    Returns
    -------
    DataFrame
        A row for each component and value: "component", "value", "estimate", "lower" and "upper". For a list,
        its columns take the place of "value".
    """
    grid, labels, draws = _of_components(result, covariate, values, clean)
    return tabulated(_shown(grid, covariate), labels, [draws], share("interval", interval))


@default_settings()
def contrasts(
    result: Fit, covariate: str, *, values: Any = None, interval: float = 0.9, clean: bool = False
) -> pd.DataFrame:
    """How much more of each component one level has than another, with an interval for that difference.

    Parameters
    ----------
    result, covariate, interval, clean
        As for `effects`, with one column.
    values
        The levels or numbers to compare, of shape (n,). None stands for every category, or for a number its
        lower and upper quartile.

    Returns
    -------
    DataFrame
        A row for each component and pair: "component", "value", "against", and the "estimate", "lower" and
        "upper" of the share at the first less that at the second.
    """
    column = metadata_with(result, [covariate])[covariate]
    if values is None and not is_stepwise(result, covariate):
        values = column.quantile([0.25, 0.75]).unique()
    grid, labels, draws = _of_components(result, covariate, values, clean)
    if not 2 <= len(grid) <= MOST_PAIRED_LEVELS:
        raise ValueError(
            f"Contrasts need 2 to {MOST_PAIRED_LEVELS} values of {covariate!r}, not {len(grid):,}. "
            "Choose them with values."
        )
    earlier, later = np.transpose(list(combinations(range(len(grid)), 2)))
    pairs = pd.DataFrame({"value": grid[covariate].array[later], "against": grid[covariate].array[earlier]})
    return tabulated(pairs, labels, [draws[:, later] - draws[:, earlier]], share("interval", interval))


@default_settings()
def responses(
    result: Fit,
    covariate: str | Sequence[str],
    attributes: Any = None,
    *,
    values: Any = None,
    total: bool = False,
    interval: float = 0.9,
    clean: bool = False,
) -> pd.DataFrame:
    """Each attribute's probability along a covariate, averaged over the training rows' other ones.

    Under `RepeatVisits` it is the share of sites that hold the species, corrected for detection.

    Parameters
    ----------
    result, covariate, values, interval, clean
        As for `effects`, but not for a trait.
    attributes
        Labels of shape (n,), or one label. None stands for all.
    total
        Give the sum over all attributes instead: the expected richness.

    Returns
    -------
    DataFrame
        A row for each attribute and value: "attribute", "value", "estimate", "lower" and "upper".
    """
    grid, kept, every = _grid(result, covariate, values), _kept(result, clean), result.data.attributes
    if is_trait(result, list(grid)):
        raise ValueError(f"{listed(grid.columns)} describes the attributes. For a trait, use effects.")
    if total and attributes is not None:
        raise ValueError("total sums over all attributes. Leave out one of the two arguments.")
    columns = (
        np.arange(len(every)) if attributes is None else chosen_positions(attributes, every, "attributes")
    )
    draws = grids.Expected(result.core, grid, kept).chances(None if total else columns)
    labels = pd.Index([RICHNESS]) if total else every[columns]
    return tabulated(_shown(grid, covariate), labels.rename("attribute"), draws, share("interval", interval))


def scales(result: Fit) -> pd.DataFrame:
    """The summary of the terms' learned scales, amplitudes and ranges."""
    names = [name for term in result.bound.terms for name in term.latent()]
    if not set(names) <= set(result.posterior):
        means = result.priors[names].map(lambda each: each.mean())
        return pd.DataFrame({"estimate": means.to_pandas()}).rename_axis("value")
    return result.summary(names).rename_axis("value")


def covariates_of(result: Fit) -> tuple[str, ...]:
    """The metadata columns that have effects by themselves: all but those that only place a row on a map."""
    design = result.bound.covariates
    if design is None:
        return ()
    alone = {name for term in result.bound.terms if len(term.variables) == 1 for name in term.variables}
    alone |= {name for names in design.sources for name in names}
    on_map = {name for names in maps_of(result) for name in names}
    return tuple(name for name in design.variables if name in alone or name not in on_map)


def maps_of(result: Fit) -> list[tuple[str, ...]]:
    """The two columns of each field over a plane."""
    fields = result.bound.covariates.fields if result.bound.covariates else ()
    return [each.variables for each in fields if len(each.variables) == 2]


def traits_of(result: Fit) -> tuple[str, ...]:
    """The traits that have effects, and no covariate's name."""
    design = result.bound.community.traits
    return tuple(name for name in design.variables if is_trait(result, [name])) if design else ()


def is_trait(result: Fit, names: Sequence[str]) -> bool:
    return grids.design_with(result.bound, names).argument == "traits"


def metadata_with(result: Fit, names: Sequence[str]) -> pd.DataFrame:
    """That of the training units, or for traits that of the attributes."""
    return result.data.attribute_metadata if is_trait(result, names) else result.core.data.metadata


def is_stepwise(result: Fit, covariate: str) -> bool:
    """Whether a covariate has nothing between its values, so that no line should join them."""
    return grids.is_stepwise(
        metadata_with(result, [covariate])[covariate], grids.design_with(result.bound, [covariate])
    )


def _kept(result: Fit, clean: bool) -> np.ndarray:
    return (phantom_kinds(result) == "") | (not clean)


def _grid(result: Fit, covariate: Any, values: Any) -> pd.DataFrame:
    require_fit(result)
    names = list(covariate) if isinstance(covariate, list | tuple) else [covariate]
    return grids.grid_of(metadata_with(result, names), names, values, grids.design_with(result.bound, names))


def _shown(grid: pd.DataFrame, covariate: Any) -> pd.DataFrame:
    return grid.set_axis(["value"], axis=1) if isinstance(covariate, str) else grid


def _of_components(
    result: Fit, covariate: Any, values: Any, clean: bool
) -> tuple[pd.DataFrame, pd.Index, np.ndarray]:
    """The grid, the components that are shown, and their draws (draw, point, component)."""
    grid, kept = _grid(result, covariate, values), _kept(result, clean)
    if not is_trait(result, list(grid)):
        return grid, result.components[kept], grids.Expected(result.core, grid, kept).shares()
    kept = kept & (np.arange(len(kept)) < result.bound.known.n_free)
    return grid, result.components[kept], grids.mean_profiles(result.core, grid, kept)


def tabulated(
    points: pd.DataFrame, labels: pd.Index, draws: Iterable[np.ndarray], interval: float
) -> pd.DataFrame:
    """From draws (draw, point, n) of the labels in turn."""
    parts = np.concatenate([np.stack([each.mean(0), *bounds(each, interval)]) for each in draws], 2)
    figures = pd.DataFrame(parts.T.reshape(-1, 3), columns=["estimate", "lower", "upper"])
    places = points.iloc[np.tile(np.arange(len(points)), len(labels))].reset_index(drop=True)
    return pd.concat([labels.repeat(len(points)).to_frame(index=False), places, figures], axis=1)
