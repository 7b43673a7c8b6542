"""What a covariate does to the components."""

from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
import torch

from ppl_models.arguments import share
from ppl_models.data.labels import listed
from ppl_models.noise import renormalised
from ppl_models.terms import Design

from ..posterior.intervals import bounds
from ..result import Fit
from ..runtime.isolation import default_settings
from ..runtime.job import Job
from ..runtime.memory import work_values
from ..solvers.contract import as_tensors
from .noise import phantom_kinds

N_VALUES = 41
# Numbers with no more distinct values than this, such as a 0-1 code, are shown at those values only.
FEW_VALUES = 5
EFFECT_DRAWS = 500
MOST_ROWS = 1000


@default_settings()
def effects(
    result: Fit, covariate: str, *, values: Any = None, interval: float = 0.9, clean: bool = False
) -> pd.DataFrame:
    """Each component's expected share along one covariate, averaged over the training rows' other ones.

    It is the mean membership of rows that have this value, and whose cells and labels are not yet seen: an
    activity under MCMM, and a class probability under the mixture. The band is that of this mean, and single
    rows scatter more widely. Beyond 1,000 distinct training rows, the average is over a sample of them.

    Parameters
    ----------
    result
        A fit of a model with ``covariates``.
    covariate
        A metadata column that the formula uses.
    values
        Where to evaluate, of shape (n,). None stands for every category, or 41 even steps over the
        training range.
    interval
        The probability between "lower" and "upper", which are NaN for a fit without draws.
    clean
        Leave out the phantoms and rescale the rest, as `clean_memberships` does.

    Returns
    -------
    DataFrame
        A row for each component and value: "component", "value", "estimate", "lower" and "upper".
    """
    is_kept = (phantom_kinds(result) == "") | (not clean)
    interval, design = share("interval", interval), _design_with(result, covariate)
    posterior, bound = result.core, result.bound.community
    metadata = posterior.data.metadata
    grid = _grid(metadata[covariate], design) if values is None else _checked(values)
    read = [
        name
        for name in dict.fromkeys(bound.model.metadata_columns)
        if name != getattr(bound.model, "labels", None)
    ]
    others, weights = _distinct_rows(metadata[sorted({*read, *design.variables} - {covariate})], result.seed)
    table = others.iloc[np.tile(np.arange(len(others)), len(grid))].reset_index(drop=True)
    table[covariate] = grid.repeat(len(others))
    facts = bound.facts(table.set_axis(f"{covariate} = " + grid.astype(str).repeat(len(others))))
    facts.pop("labels", None)
    draws = posterior.axes.shared(posterior.pooled(EFFECT_DRAWS))
    n_draws = len(draws["profiles"])
    shared, found = (
        as_tensors({name: draws[name] for name in bound.variables if name in draws}),
        np.zeros((n_draws, len(grid), is_kept.sum())),
    )
    step = max(1, min(work_values(), 2**18) // (n_draws * bound.n_components))
    for first in range(0, len(table), step):
        rows = np.arange(first, min(first + step, len(table)))
        with torch.no_grad():
            of_rows = as_tensors({name: value[rows] for name, value in facts.items()})
            shares = bound.expected_memberships(shared, of_rows).numpy()
        shares = posterior.as_reported({"memberships": shares, "floor": posterior.floors(EFFECT_DRAWS)})
        if not is_kept.all():
            shares = renormalised(shares[..., is_kept])
        places, row_weights = rows // len(others), weights[rows % len(others)]
        for place in np.unique(places):
            found[:, place] += (row_weights * (places == place)) @ shares
    lower, upper = bounds(found, interval)
    columns = {
        "component": result.components[is_kept].repeat(len(grid)),
        "value": grid.take(np.tile(np.arange(len(grid)), is_kept.sum())),
        "estimate": found.mean(0).T.ravel(),
        "lower": lower.T.ravel(),
        "upper": upper.T.ravel(),
    }
    return pd.DataFrame(columns)


def covariates_of(result: Fit) -> tuple[str, ...]:
    """The metadata columns that have effects."""
    return result.bound.covariates.variables if result.bound.covariates else ()


def is_stepwise(result: Fit, covariate: str) -> bool:
    """Whether a covariate has nothing between its values, so that no line should join them."""
    return _is_stepwise(result.core.data.metadata[covariate], _design_with(result, covariate))


def _design_with(result: Fit, covariate: Any) -> Design:
    design, known = result.bound.covariates, covariates_of(result)
    if design is None:
        raise ValueError(
            "This fit has no covariates, so it has no effects. Fit a model such as "
            "AspectBernoulli(4, covariates='elev + C(habitat)') to a table with that metadata."
        )
    if not isinstance(covariate, str) or covariate not in known:
        near = get_close_matches(str(covariate), known, 1)
        raise ValueError(
            f"{covariate!r:.60} is not among this fit's covariates, which are {listed(known, 10)}. "
            + (f"Did you mean {near[0]!r}?" if near else "Name one of those columns.")
        )
    return design


def _is_stepwise(column: pd.Series, design: Design) -> bool:
    return design.is_category(str(column.name)) or column.nunique() <= 2


def _grid(column: pd.Series, design: Design) -> pd.Index:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return pd.Index(column.cat.remove_unused_categories().cat.categories)
    column = column.infer_objects()
    if _is_stepwise(column, design) or column.nunique() <= FEW_VALUES:
        return pd.Index(sorted(column.unique(), key=None if column.dtype.kind in "biuf" else str))
    return pd.Index(np.linspace(float(column.min()), float(column.max()), N_VALUES))


def _checked(values: Any) -> pd.Index:
    if np.ndim(values) > 1 or not np.size(values):
        raise ValueError(f"values must be a list of the covariate's values, not {values!r:.60}.")
    return pd.Index(list(values) if np.ndim(values) else [values])


def _distinct_rows(metadata: pd.DataFrame, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Rows that stand for all of them, and their weights (n,), which sum to 1."""
    codes = np.column_stack(
        [np.zeros(len(metadata)), *(pd.factorize(each)[0] for _, each in metadata.items())]
    )
    _, rows, counts = np.unique(codes, axis=0, return_index=True, return_counts=True)
    if len(rows) > MOST_ROWS:
        rows, counts = (
            Job(seed).rng("effects").choice(len(codes), MOST_ROWS, replace=False),
            np.ones(MOST_ROWS, int),
        )
    return metadata.iloc[rows], counts / counts.sum()
