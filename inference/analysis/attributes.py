"""The attributes and rows that go with a component, and the attributes that go with a query."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from ppl_models import BinaryMatrix
from ppl_models.arguments import one_of, share, whole_number

from ..posterior import character
from ..posterior.intervals import bounds, sampling_new_rows
from ..posterior.prediction import draws_by_block
from ..posterior.truth import Truth
from ..result import Fit
from ..runtime.isolation import default_settings
from .arguments import require_fit


def top_attributes(
    result: Fit, top: int = 10, *, by: str = "probability", interval: float = 0.9, lowest: bool = False
) -> pd.DataFrame:
    """List each component's leading attributes.

    Parameters
    ----------
    result
        A fit.
    top
        The number of attributes for each component.
    by
        "probability" ranks by the profile itself: a weight under MCMM, and a loading under logistic PCA.
        "distinctiveness" ranks by the profile minus the mean profile of the other components, weighted by
        their use. It lists only attributes that do lead, and none for a phantom.
    interval
        The probability between "lower" and "upper", which are NaN for a fit without draws.
    lowest
        Start from the other end: under MCMM, with the attributes that a cause turns off.

    Returns
    -------
    DataFrame
        A row for each component and rank: "component", "rank" (from 1), "attribute", and the mean
        ("estimate") and interval ("lower", "upper") of the draws.
    """
    require_fit(result)
    top, interval = whole_number("top", top), share("interval", interval)
    is_plain = one_of("by", by, ("probability", "distinctiveness")) == "probability"
    contrasts = np.eye(len(result.components)) if is_plain else character.contrasts(result.core.reported)
    draws = result.core.reported.pooled()["profiles"]
    estimates = contrasts @ draws.mean(0, dtype=float)
    tables, distinctive = [], character.distinctive(result.core.reported, top, lowest)
    for label, contrast, estimate, own in zip(
        result.components, contrasts, estimates, distinctive, strict=True
    ):
        leading = np.argsort(estimate if lowest else -estimate, kind="stable")[:top] if is_plain else own
        lower, upper = bounds(contrast @ draws[..., leading], interval)
        columns = {
            "component": label,
            "rank": 1 + np.arange(len(leading)),
            "attribute": result.data.attributes[leading],
            "estimate": estimate[leading],
            "lower": lower,
            "upper": upper,
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def typical_rows(result: Fit, top: int = 5, *, interval: float = 0.9) -> pd.DataFrame:
    """List the rows that have most of each component.

    Where more than ``top`` rows have all of it, those whose cells agree best with its profile come first.

    Parameters
    ----------
    result
        A fit.
    top
        The number of rows for each component.
    interval
        The probability between "lower" and "upper", which are NaN for a fit without draws.

    Returns
    -------
    DataFrame
        A row for each component and rank: "component", "rank" (from 1), "observation", and the mean
        ("estimate") and interval ("lower", "upper") of its membership's draws.
    """
    require_fit(result)
    rows, interval = (
        character.typical(result.core.reported, whole_number("top", top)),
        share("interval", interval),
    )
    places, ranks = np.indices(rows.shape).reshape(2, -1)
    if result.core.has_all_rows:
        draws = result.core.reported.pooled()["memberships"][:, rows.ravel(), places]
    else:
        distinct, among = np.unique(rows.ravel(), return_inverse=True)
        blocks = draws_by_block(result.core, result.core.data.take(distinct))
        draws = np.hstack([result.core.as_reported(each) for _, each in blocks])[:, among, places]
    lower, upper = bounds(draws, interval)
    columns = {
        "component": result.components[places],
        "rank": 1 + ranks,
        "observation": result.core.data.observations[rows.ravel()],
        "estimate": draws.mean(0, dtype=float),
    }
    return pd.DataFrame(columns).assign(lower=lower, upper=upper)


def coherence(result: Fit, top: int = 10) -> pd.Series:
    """Score how often each component's most distinctive attributes occur together in the table's rows.

    This is the topic coherence of text mining: the mean normalised pointwise mutual information (NPMI) of
    their pairs. It is 1 if they always occur together, 0 if as often as by chance, and -1 if never.

    Parameters
    ----------
    result
        A fit.
    top
        The number of attributes for each component.

    Returns
    -------
    Series
        Of shape (component,). It is NaN for a phantom, and for a component without two such attributes.
    """
    require_fit(result)
    scores = character.coherences(result.core, whole_number("top", top, 2))
    return pd.Series(scores, result.components, name="coherence")


@default_settings()
def expand_query(result: Fit, query: Any, top: int = 10, *, interval: float | None = None) -> Any:
    """Find the attributes that go with a few given ones.

    The query is a new row in which its attributes are present and nothing is known of the rest. Any
    covariates are taken at their average terms.

    Parameters
    ----------
    result
        A fit.
    query
        Attributes' labels: a list, or one string with spaces or commas between them.
    top
        The number of attributes to return.
    interval
        A probability such as 0.9, to get a DataFrame of "estimate", "lower" and "upper" instead.

    Returns
    -------
    Series
        Of shape (top,), highest first: each other attribute's probability without the phantoms.
    """
    require_fit(result)
    top, interval = whole_number("top", top), None if interval is None else share("interval", interval)
    attributes = result.data.attributes
    codes = np.full((1, len(attributes)), -1, np.int8)
    codes[0, _query_positions(query, attributes)] = 1
    row = BinaryMatrix.from_codes(codes, attributes=attributes)
    # The query says what is there, and not what a visit recorded.
    posterior = result.core if result.bound.rows_are_units else result.core.of_community()
    truth = Truth(posterior if interval is None else sampling_new_rows(posterior))
    ((_, _, draws),) = truth.blocks(row)
    chances = pd.Series(truth.mean(draws, codes)[0], attributes.rename("attribute"), name="probability")
    leading = chances[codes[0] < 0].sort_values(ascending=False, kind="stable").head(top)
    if interval is None:
        return leading
    each = np.concatenate(list(truth.each(draws, codes)))[:, 0, attributes.get_indexer(leading.index)]
    lower, upper = bounds(each, interval)
    return leading.to_frame("estimate").assign(lower=lower, upper=upper)


def _query_positions(query: Any, attributes: pd.Index) -> list[int]:
    known = {str(label): position for position, label in enumerate(attributes)}
    if isinstance(query, str):
        # A label may itself hold spaces, so commas take precedence over them.
        parts = [query] if query in known else [part.strip() for part in query.split(",")]
        words = [word for part in parts for word in ([part] if part in known else re.findall(r"\S+", part))]
    else:
        words = list(map(str, query if isinstance(query, Iterable) else [query]))
    if not words:
        raise ValueError(f"The query is empty. Name at least one attribute, such as {attributes[0]!r}.")
    if unknown := [word for word in words if word not in known]:
        near = [match for word in unknown for match in get_close_matches(word, known, 2)]
        remedy = f"The nearest are {near}." if near else "See result.data.attributes."
        raise ValueError(f"The query names {unknown}, which the table has no attribute for. {remedy}")
    return [known[word] for word in words]
