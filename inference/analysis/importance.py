"""How much of the variation each term explains."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import torch

from ppl_models.arguments import one_of, share
from ppl_models.data.facts import facts_of
from ppl_models.terms import Local, Term

from ..posterior.draws import Posterior
from ..posterior.intervals import bounds
from ..result import Fit
from ..runtime.isolation import default_settings
from ..runtime.job import Job
from ..solvers.contract import Arrays, as_tensors
from .arguments import require_fit
from .grids import designs_of

N_DRAWS = 100
#: The rows that are looked at have about this many cells, within these numbers of rows.
N_CELLS, N_ROWS = 100_000, (200, 2000)
BLOCK_VALUES = 2**20
#: Few units are each paired with several others, so that chance pairs decide nothing.
FEWEST_PAIRS = 1000
UNEXPLAINED = "unexplained"

#: From draws and the units' facts, the expected values (draw, unit, outcome).
Expectation = Callable[[Arrays, Arrays], np.ndarray]


@default_settings()
def importance(
    result: Fit, of: str | None = None, *, by: str | None = None, interval: float = 0.9
) -> pd.DataFrame:
    """The share of the variation between rows that each term explains, largest first.

    The variation is that of the cells' probabilities. What the terms explain together is divided among them
    by how much the probabilities change when a term takes another row's value. Terms of the same columns,
    such as ``elev + I(elev**2)``, count as one. Correlated terms can stand in for each other, so their shares
    are less certain than their sum.

    Parameters
    ----------
    result
        A fit of a model with ``covariates`` or ``traits``.
    of
        "covariates", or "traits" for the variation of the profiles between attributes. None stands for the
        first of those that the model has.
    by
        "attribute" or "component" gives the estimates for each of those.
    interval
        The probability between "lower" and "upper".

    Returns
    -------
    DataFrame
        Indexed by term, and last "unexplained": the "estimate", "lower" and "upper" of its share. With
        ``by``, a row for each attribute or component and a column for each term.
    """
    require_fit(result)
    known = [design.argument for design in designs_of(result.bound)]
    of, interval = one_of("of", of or known[0], known), share("interval", interval)
    if by is not None:
        one_of("by", by, ("attribute", "component") if of == "covariates" else ("component",))
    posterior, rng = result.core, Job(result.seed).rng("importance")
    terms = [term for term in posterior.bound.community.terms if term.is_of_rows == (of == "covariates")]
    parts = (
        _of_rows(posterior, by == "component", rng) if of == "covariates" else _of_columns(posterior, terms)
    )
    names, changes, explained, rest = _variances(terms, *parts, rng)
    if by is None:
        changes, explained, rest = (each.sum(-1, keepdims=True) for each in (changes, explained, rest))
    tiny = np.finfo(float).tiny
    explained = explained / (explained + rest + tiny)
    draws = np.concatenate([changes / (changes.sum(0) + tiny) * explained, [1 - explained]]).swapaxes(0, 1)
    order = [*np.argsort(-draws[:, :-1].mean((0, 2)), kind="stable"), len(names)]
    draws, index = draws[:, order], pd.Index([*names, UNEXPLAINED], name="term")[order]
    if by is not None:
        labels = (
            result.data.attributes.rename(by) if by == "attribute" else result.components[: draws.shape[2]]
        )
        return pd.DataFrame(draws.mean(0).T, labels, index)
    lower, upper = bounds(draws[..., 0], interval)
    return pd.DataFrame({"estimate": draws[..., 0].mean(0), "lower": lower, "upper": upper}, index)


def _of_rows(
    posterior: Posterior, by_component: bool, rng: np.random.Generator
) -> tuple[Arrays, Arrays, np.ndarray, Expectation]:
    """The draws, the units' facts, their actual values (draw, unit, outcome), and the expected ones."""
    bound, data = posterior.bound.community, posterior.data
    rows = np.sort(rng.permutation(data.shape[0])[: np.clip(N_CELLS // data.shape[1], *N_ROWS)])
    draws = posterior.axes.at_rows(posterior.pooled(N_DRAWS), rows)
    facts = {term.fact: facts_of(data, rows)[term.fact] for term in bound.terms if term.is_of_rows}
    shared = {
        name: draws[name] for name, each in bound.variables.items() if name in draws and not each.per_row
    }

    def outcomes(values: dict[str, torch.Tensor], shares: torch.Tensor) -> np.ndarray:
        return (shares if by_component else bound.probability(values | {"memberships": shares})).numpy()

    def expected(some: Arrays, given: Arrays) -> np.ndarray:
        values = as_tensors(some)
        return outcomes(values, bound.expected_memberships(values, as_tensors(given)))

    return shared, facts, outcomes(as_tensors(shared), torch.tensor(draws["memberships"]).double()), expected


def _of_columns(posterior: Posterior, terms: list[Term]) -> tuple[Arrays, Arrays, np.ndarray, Expectation]:
    bound, draws = posterior.bound.community, posterior.pooled(N_DRAWS)
    # What a column has of its own is not explained.
    shared = {
        name: np.ones_like(draws[name]) if each.dims == ("attribute",) else draws[name]
        for name, each in bound.latent_of("profiles").items()
    }

    def expected(some: Arrays, given: Arrays) -> np.ndarray:
        return bound.prior_of("profiles", as_tensors(some | given)).mean.mT.numpy()

    actual = draws["profiles"][:, : bound.known.n_free].swapaxes(1, 2)
    return shared, {term.fact: term.column_facts for term in terms}, actual, expected


@torch.no_grad()
def _variances(
    terms: list[Term],
    draws: Arrays,
    facts: Arrays,
    actual: np.ndarray,
    expected: Expectation,
    rng: np.random.Generator,
) -> tuple[list[str], np.ndarray, np.ndarray, np.ndarray]:
    """The terms' names and mean squared changes (term, draw, outcome); the explained and other variance."""
    n_draws, n_units, _ = actual.shape
    orders = [rng.permutation(n_units) for _ in range(-(-FEWEST_PAIRS // n_units))]
    swaps = [dict(_swapped(terms, facts, order)) for order in orders]
    changes, (explained, rest) = (
        np.zeros((len(swaps[0]), *actual[:, 0].shape)),
        np.empty((2, *actual[:, 0].shape)),
    )
    step = max(1, BLOCK_VALUES // actual[0].size)
    for block in (slice(first, first + step) for first in range(0, n_draws, step)):
        some = {name: value[block] for name, value in draws.items()}
        usual = expected(some, facts)
        explained[block], rest[block] = usual.var(1), (actual[block] - usual).var(1)
        for swap in swaps:
            for place, changed in enumerate(swap.values()):
                changes[place, block] += ((expected(some, facts | changed) - usual) ** 2).mean(1)
    return list(swaps[0]), changes, explained, rest


def _swapped(terms: list[Term], facts: Arrays, order: np.ndarray) -> Iterator[tuple[str, Arrays]]:
    """Each term's name, and its facts with the units in this order."""
    for term in terms:
        own, prefix = facts[term.fact], "effort: " * (term.basis.argument == "effort")
        if isinstance(term, Local):
            yield prefix + term.part.name, {term.fact: own[order]}
            continue
        sources = term.basis.sources
        for source in dict.fromkeys(sources):
            yield (
                prefix + ":".join(source),
                {term.fact: np.where([each == source for each in sources], own[order], own)},
            )
