"""How visits record what is there: the terms of detection, and the likelihood of a site's records.

On each visit a species that is present is plentiful with the community's probability of it, and otherwise
scarce. So its detection rises with that probability. How much of this lasts from one visit to the next is
learned apart, since only repeat visits tell of it: single ones would mistake it for the community's shape.
"""

import ast
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd
import pyro.distributions as dist
import torch
from torch import Tensor

from .bound import Bases
from .parameter import Parameter, Params
from .statement import clamp_probability
from .terms import Field, Shrunk, Slopes, Term, Use, Varying, local_terms, pull_of
from .terms.syntax import as_written, columns_in, parse

#: The log-odds by which a plentiful species is easier to detect than a scarce one. They are uniform up to a
#: limit. Beyond it a scarce species is never found, and no survey could tell it from an absent one.
ABUNDANCE, MOST_ABUNDANCE = "abundance_effect", 6.0
#: The chance that a visit meets the site's lasting abundance, and not one of its own. It is uniform.
PERSISTENCE = "abundance_persistence"
SLOPES = "detection_slopes"


def abundance() -> dict[str, Parameter]:
    return {
        ABUNDANCE: Parameter((), dist.Uniform(0.0, MOST_ABUNDANCE)),
        PERSISTENCE: Parameter((), dist.Uniform(0.0, 1.0)),
    }


def split_effort(
    effort: str | None, visits: pd.DataFrame, traits: pd.DataFrame
) -> tuple[str | None, str | None]:
    """The parts of a formula that are over the visits, and over the species' traits."""
    if effort is None:
        return None, None
    formula = parse("effort", effort)
    of_species = {name for name in formula.variables if name in traits and name not in visits}
    if not of_species:
        return effort, None

    def part(is_trait: bool) -> str | None:
        def own(*trees: ast.expr) -> bool:
            return is_trait == ({name for tree in trees for name in columns_in(tree)} <= of_species)

        texts = [":".join(as_written(each) for each in term if own(each)) for term in formula.terms]
        texts += [as_written(call) for call in formula.fields if own(call)]
        texts += [f"(1|{':'.join(map(as_written, names))})" for names in formula.groups if own(*names)]
        return " + ".join(dict.fromkeys(filter(None, texts))) or None

    return part(False), part(True)


def effort_terms(effort: str, visits: pd.DataFrame, n_species: int, bases: Bases) -> tuple[Term, ...]:
    """Those that all species share. Each species has its own of the slopes and curves too."""
    basis, of_each = (
        bases.design("effort", effort, visits, apart=not bases.of_format_2),
        Use(None, "attribute", n_species),
    )
    shared = [Slopes(basis, Use(None), "effort", "detection_effect", "term")] * bool(basis.terms)
    if bases.of_format_2:
        return tuple(shared)
    slopes = [Varying(basis, of_each, "effort", SLOPES, "term")] * bool(basis.terms)
    local = local_terms(basis, Use(None), visits, "detection_")
    curves = [
        replace(term, use=of_each, coefficient=f"attribute_{term.coefficient}")
        for term in local
        if isinstance(term, Field)
    ]
    return *shared, *local, *slopes, *curves


def trait_terms(formula: str, traits: pd.DataFrame, n_slopes: int, bases: Bases) -> tuple[Term, ...]:
    """Traits move the prior of a species' detection, and each of its slopes."""
    basis, terms = bases.design("detection traits", formula, traits, apart=True), list[Term]()
    uses = {
        "detection_trait": Use("detection", traits=traits),
        "slope_trait": Use(None, "term", n_slopes, traits=traits),
    }
    for name, use in uses.items():
        if use.size:
            terms += [Shrunk(basis, use, name, f"{name}_effect", "detection_trait", is_pooled=True)] * bool(
                basis.terms
            )
            terms += local_terms(basis, use, traits, f"{name}_")
    return tuple(terms)


def log_odds(terms: Sequence[Term], params: Params) -> Tensor:
    """Of detection where a species is scarce and where it is plentiful: (2, ..., site, visit, attribute).

    The facts among ``params`` are (site, visit, ...). An axis that none of them has is of length 1.
    """
    logits = clamp_probability(params["detection"]).logit()[..., None, None, :]
    if (of_traits := pull_of([term for term in terms if not term.is_of_rows], params, 1)) is not None:
        params = {**params, SLOPES: params[SLOPES] + of_traits}
    if (pull := pull_of([term for term in terms if term.is_of_rows], params, 2)) is not None:
        logits = logits + pull
    half = params[ABUNDANCE][..., None, None, None] / 2 if ABUNDANCE in params else 0
    return torch.stack([logits - half, logits + half])


def mixed(by_abundance: Tensor, params: Params, chances: Tensor) -> Tensor:
    """Chances where the lasting abundance is scarce and plentiful, from those where the visit's own is.

    Both are (2, ..., site, visit, attribute), and the community's ``chances`` are (..., site, attribute).
    """
    if PERSISTENCE not in params:
        return by_abundance
    (scarce, plentiful), kept = by_abundance, params[PERSISTENCE][..., None, None, None]
    passing = (1 - kept) * torch.lerp(scarce, plentiful, chances.unsqueeze(-2).to(scarce))
    return torch.stack([kept * scarce + passing, kept * plentiful + passing])


def log_states(terms: Sequence[Term], params: Params, chances: Tensor, has_hits: bool = True) -> Tensor:
    """log P(absent, scarce or plentiful, and the records), of shape (3, ..., site, attribute).

    ``chances`` are the community's. Without ``has_hits``, the records are those of visits that found nothing.
    With no visits given, there is one.
    """
    logits, chances = log_odds(terms, params), clamp_probability(chances)

    def logs(of: Tensor) -> Tensor:
        return mixed(of.sigmoid(), params, chances).clamp(min=torch.finfo(of.dtype).tiny).log()

    absent, hits = torch.log1p(-chances), params["hits"] if has_hits else 0
    scarce, plentiful = chances.log() + absent, 2 * chances.log()
    records = ((params.get("tries", 1.0) - hits) * logs(-logits)).sum(-2)
    if has_hits:
        records = records + (hits * logs(logits)).sum(-2)
        absent = torch.where(params["hits"].sum(-2) > 0, -torch.inf, absent)
    return torch.stack(torch.broadcast_tensors(absent, scarce + records[0], plentiful + records[1]))
