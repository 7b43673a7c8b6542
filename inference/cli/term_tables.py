"""The tables that only some fits have: of their terms, and of repeat visits."""

from collections.abc import Callable, Sequence
from functools import partial

import pandas as pd

from ..analysis.detection import curves_of, detectability, next_visit, visits_needed, year_of
from ..analysis.effects import (
    MOST_PAIRED_LEVELS,
    contrasts,
    covariates_of,
    effects,
    is_stepwise,
    maps_of,
    metadata_with,
    responses,
    scales,
    traits_of,
)
from ..analysis.importance import importance
from ..analysis.occupancy import occupancy, richness
from ..plots.maps import map_grid
from ..result import Fit
from .corrections import MOST_CORRECTED_CELLS
from .outputs import SURVEY_TABLES, TERM_TABLES, by_observation

#: Each attribute's curves are written for tables up to this width.
MOST_ATTRIBUTES = 1000


def term_tables(result: Fit) -> dict[str, Callable[[], pd.DataFrame]]:
    covariates, bound = covariates_of(result), result.bound.community
    names = *covariates, *traits_of(result)
    n_levels = {
        name: metadata_with(result, [name])[name].nunique() for name in names if is_stepwise(result, name)
    }
    factors = [name for name, count in n_levels.items() if count <= MOST_PAIRED_LEVELS]
    curves = [name for name in covariates if name in factors or name not in n_levels]
    paired = factors + [name for name in names if name not in n_levels and _has_quartiles(result, name)]
    formulas = [name for name in ("covariates", "traits") if getattr(bound, name)]
    makers = (
        names and partial(_stacked, effects, result, names),
        paired and partial(_stacked, contrasts, result, paired),
        curves and bound.n_attributes <= MOST_ATTRIBUTES and partial(_stacked, responses, result, curves),
        formulas
        and (
            lambda: pd.concat({of: importance(result, of) for of in formulas}, names=["formula"]).reset_index(
                "term"
            )
        ),
        any(term.latent() for term in result.bound.terms) and partial(scales, result),
        maps_of(result) and partial(_map, effects, result),
        maps_of(result) and partial(_map, partial(responses, total=True), result),
    )
    return {name: maker for name, maker in zip(TERM_TABLES, makers, strict=True) if callable(maker)}


def survey_tables(result: Fit) -> dict[str, Callable[[], pd.DataFrame]]:
    (n_sites, n_species), curves, year = result.core.data.shape, curves_of(result), year_of(result)
    makers = (
        partial(detectability, result),
        lambda: by_observation(richness(result)),
        n_sites * n_species <= MOST_CORRECTED_CELLS and partial(occupancy, result),
        lambda: by_observation(next_visit(result)),
        partial(visits_needed, result),
        curves and partial(_stacked, detectability, result, curves),
        year and partial(occupancy, result, by=year),
    )
    return {name: maker for name, maker in zip(SURVEY_TABLES, makers, strict=True) if callable(maker)}


def _has_quartiles(result: Fit, name: str) -> bool:
    return metadata_with(result, [name])[name].quantile([0.25, 0.75]).nunique() == 2


def _stacked(analysis: Callable[..., pd.DataFrame], result: Fit, names: Sequence[str]) -> pd.DataFrame:
    return pd.concat({name: analysis(result, name) for name in names}, names=["covariate"]).droplevel(1)


def _map(analysis: Callable[..., pd.DataFrame], result: Fit) -> pd.DataFrame:
    """At the points of the report's map."""
    x, y = maps_of(result)[0]
    grid = map_grid(result, x, y)[1]
    return analysis(result, list(grid), values=grid).drop(columns=grid.columns[2:])
