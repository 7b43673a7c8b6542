"""How easily species are detected, and what more visits would bring."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ppl_models import BinaryMatrix
from ppl_models.arguments import one_of, share
from ppl_models.data.labels import chosen_positions
from ppl_models.data.visits import site_columns
from ppl_models.survey import Survey
from ppl_models.terms import Term

from ..posterior.axes import with_facts_of
from ..posterior.intervals import bounds, count_bounds
from ..posterior.truth import NOISE_DRAWS
from ..posterior.visits import SiteDraw, site_draws, survey_of
from ..result import Fit
from ..runtime.isolation import default_settings
from ..runtime.job import Job
from ..runtime.memory import work_values
from ..solvers.contract import Arrays, as_tensors
from .arguments import require_fit
from .effects import tabulated
from .grids import grid_of

#: Averages over the survey take at most these many of its sites, and of its visits' efforts.
MOST_SITES, N_EFFORTS = 400, 16
CURVE_DRAWS = 100
#: No more visits than this are ever advised.
MOST_VISITS = 50


@default_settings()
def detectability(
    result: Fit,
    covariate: str | None = None,
    attributes: Any = None,
    *,
    values: Any = None,
    interval: float = 0.9,
) -> pd.DataFrame:
    """The chance that one visit records a species that is there, averaged over the sites that hold it.

    Parameters
    ----------
    result
        A fit of `RepeatVisits`.
    covariate
        A column of ``effort``, along which to give each species' curve. The rest of the effort is then as on
        the survey's visits. None gives one value for each species, at the average effort.
    attributes
        Labels of shape (n,), or one label. None stands for all.
    values, interval
        As for `effects`.

    Returns
    -------
    DataFrame
        Indexed by attribute: "estimate", "lower", "upper", and the number of "sites" where it was recorded.
        With few of those, the estimate mostly repeats what the other species say. With a ``covariate``, a row
        for each attribute and value: "attribute", "value", "estimate", "lower" and "upper".
    """
    survey, interval, every = (
        _survey(result),
        share("interval", interval),
        result.data.attributes.rename("attribute"),
    )
    columns = (
        np.arange(len(every)) if attributes is None else chosen_positions(attributes, every, "attributes")
    )
    sites, rng = _some_sites(result), Job(result.seed).rng("efforts")
    if covariate is not None:
        if survey.effort is None:
            raise ValueError(
                f"This fit has no effort, so detection has no curve. Fit it with effort={covariate!r}."
            )
        one_of("covariate", covariate, survey.effort.variables)
        grid, visits = (
            grid_of(_made(survey), [covariate], values, survey.effort),
            _efforts(survey, len(sites), {}, rng),
        )
        table = visits.drop(columns=covariate).merge(grid, "cross")
        facts = _facts(
            survey, table.set_axis(f"{covariate} = " + table[covariate].astype(str)), (len(sites), len(grid))
        )
        draws = np.array([_mean_detection(draw, facts) for draw in _draws(result, sites, CURVE_DRAWS)])
        return tabulated(grid.set_axis(["value"], axis=1), every[columns], [draws[..., columns]], interval)
    if values is not None:
        raise ValueError("values are those of a covariate. Name it, as in detectability(result, 'date').")
    if survey.read:
        facts = _facts(survey, _efforts(survey, len(sites), {}, rng), (len(sites), 1))
        facts.pop("effort", None)
        draws = np.array([_mean_detection(draw, facts)[0] for draw in _draws(result, sites, NOISE_DRAWS)])
    else:
        draws = result.core.pooled()["detection"]
    lower, upper = bounds(draws, interval)
    found = {
        "estimate": draws.mean(0, dtype=float),
        "lower": lower,
        "upper": upper,
        "sites": survey.data.column_ones,
    }
    return pd.DataFrame(found, every).iloc[columns]


@default_settings()
def next_visit(
    result: Fit, *, effort: Mapping[str, Any] | None = None, interval: float = 0.9
) -> pd.DataFrame:
    """How many species one more visit would add to each site's list.

    Parameters
    ----------
    result
        A fit of `RepeatVisits`.
    effort
        Values of that visit's columns, such as ``{"date": 60}``. The others are as on the survey's visits.
    interval
        The probability between "lower" and "upper".

    Returns
    -------
    DataFrame
        Indexed by site: the number "recorded" so far, and the "estimate", "lower" and "upper" of new species.
    """
    survey, interval, rng = _survey(result), share("interval", interval), Job(result.seed).rng("next visit")
    data, found = survey.data, np.empty((3, survey.data.shape[0]))
    facts = _facts(survey, _efforts(survey, NOISE_DRAWS, effort, rng), (NOISE_DRAWS, 1))
    for block in data.row_blocks(work_values() // 16):
        sites, is_new, means, counts = np.arange(block.start, block.stop), data.codes(block) != 1, [], []
        for draw in _draws(result, sites, NOISE_DRAWS):
            own = rng.integers(NOISE_DRAWS, size=len(sites))
            detection = _detection(draw, {name: each[own] for name, each in facts.items()})[:, :, 0]
            chances = (draw.states()[1:] * detection).sum(0) * is_new
            means.append(chances.sum(1))
            counts.append((rng.random(chances.shape) < chances).sum(1))
        found[:, block] = np.mean(means, 0), *count_bounds(np.array(counts), interval)
    return pd.DataFrame(
        dict(zip(("recorded", "estimate", "lower", "upper"), (data.row_ones, *found), strict=True)),
        data.observations,
    )


@default_settings()
def visits_needed(
    result: Fit, site: Any = None, *, certainty: float = 0.95, effort: Mapping[str, Any] | None = None
) -> pd.DataFrame:
    """How many visits it takes to be sure of each species. The fit's uncertainty is part of that sureness.

    Parameters
    ----------
    result
        A fit of `RepeatVisits`.
    site
        One of its sites, for the further visits that its unrecorded species need. None stands for a new site
        like those of the survey.
    certainty
        How sure to be.
    effort
        As for `next_visit`.

    Returns
    -------
    DataFrame
        Indexed by attribute: the "occupancy" before these visits; "to_rule_out", the visits without a record
        after which it is absent with this certainty; and "to_find", those that record it with this chance if
        it is there. More than 50 are given as infinity.
    """
    survey, doubt = _survey(result), 1 - share("certainty", certainty)
    sites = (
        _some_sites(result) if site is None else chosen_positions([site], survey.data.observations, "site")
    )
    facts = _facts(
        survey, _efforts(survey, N_EFFORTS, effort, Job(result.seed).rng("efforts")), (1, N_EFFORTS)
    )
    unfound, total = np.zeros((1 + MOST_VISITS, survey.n_attributes)), 0
    for draw in _draws(result, sites, CURVE_DRAWS if site is None else NOISE_DRAWS):
        present = _before_any_visit(draw) if site is None else draw.states()[1:]
        missed, total = 1 - _detection(draw, facts).mean(2), total + len(sites)
        for each in unfound:
            each += present.sum((0, 1))
            present = present * missed

    def fewest(chances: np.ndarray) -> np.ndarray:
        return np.where(chances[-1] <= doubt, (chances > doubt).sum(0), np.inf)

    tiny = np.finfo(float).tiny
    found = {
        "occupancy": unfound[0] / total,
        "to_rule_out": fewest(unfound / (unfound + (total - unfound[0]).clip(tiny))),
        "to_find": fewest(unfound / unfound[0].clip(tiny)),
    }
    table = pd.DataFrame(found, result.data.attributes.rename("attribute"))
    return table if site is None else table[survey.data.codes(sites)[0] != 1]


def curves_of(result: Fit) -> list[str]:
    """The columns of the effort along which species have curves of their own."""
    return list(
        dict.fromkeys(
            name for term in result.bound.terms if term.use.axis == "attribute" for name in term.variables
        )
    )


def year_of(result: Fit) -> str | None:
    """The sites' column of years, if the survey spans several."""
    metadata = result.core.data.metadata
    return next(
        (name for name in metadata if str(name).casefold() == "year" and metadata[name].nunique() > 1), None
    )


def _survey(result: Fit) -> Survey:
    require_fit(result)
    return survey_of(result.core)


def _some_sites(result: Fit) -> np.ndarray:
    return np.sort(Job(result.seed).rng("sites").permutation(result.core.data.shape[0])[:MOST_SITES])


def _draws(result: Fit, sites: np.ndarray, limit: int) -> Iterator[SiteDraw]:
    posterior = result.core
    return site_draws(
        posterior,
        with_facts_of(posterior.axes.at_rows(posterior.pooled(limit), sites), posterior.data, sites),
    )


def _made(survey: Survey) -> pd.DataFrame:
    """The metadata of the visits that took place."""
    table: BinaryMatrix = survey.table
    return table.metadata[table.row_observed > 0]


def _efforts(
    survey: Survey, count: int, given: Mapping[str, Any] | None, rng: np.random.Generator
) -> pd.DataFrame:
    """The metadata of random visits, with any given values in place of theirs."""
    if not isinstance(given, Mapping | None):
        raise ValueError(f"effort must give values by column, as in {{'date': 60}}, not {given!r:.60}.")
    if given and survey.effort is None:
        raise ValueError("This fit has no effort, so all visits are alike. Leave the argument out.")
    for name in given or ():
        one_of("Each column of effort", name, survey.effort.variables if survey.effort else ())
    visits = _made(survey)
    return (
        visits.iloc[np.resize(rng.permutation(len(visits)), count)]
        .assign(**given or {})
        .set_axis(["effort"] * count)
    )


def _is_of_site(survey: Survey, term: Term) -> bool:
    return term.variables == site_columns(survey.site)


def _facts(survey: Survey, visits: pd.DataFrame, shape: tuple[int, int]) -> Arrays:
    """Those of visits (site, visit, ...), without what belongs to their sites."""
    terms = {
        term.fact: term for term in survey.suited.terms if term.is_of_rows and not _is_of_site(survey, term)
    }
    found = {name: term.facts(visits) for name, term in terms.items()}
    return {name: each.reshape(*shape, *each.shape[1:]) for name, each in found.items()}


def _detection(draw: SiteDraw, facts: Arrays) -> np.ndarray:
    """`SiteDraw.detection` on such visits to the draw's own sites."""
    of_sites = (
        term.fact for term in draw.survey.suited.terms if term.is_of_rows and _is_of_site(draw.survey, term)
    )
    return draw.detection(as_tensors(facts) | {name: draw.params[name][:, :1] for name in of_sites})


def _before_any_visit(draw: SiteDraw) -> np.ndarray:
    """The chances (2, site, attribute) of a scarce and of a plentiful presence."""
    chances = draw.chances.numpy()
    return np.stack([chances * (1 - chances), chances**2])


def _mean_detection(draw: SiteDraw, facts: Arrays) -> np.ndarray:
    """Of shape (visit, attribute)."""
    present = _before_any_visit(draw) + np.finfo(float).tiny
    return (present[:, :, None] * _detection(draw, facts)).sum((0, 1)) / present.sum((0, 1))
