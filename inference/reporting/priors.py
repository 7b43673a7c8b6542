"""A fit's priors: in words for a paper, and one by one as the Pyro program states them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from pyro.distributions import AffineBeta, MultivariateNormal

from ppl_models.priors import Activities, Betas, ColumnBetas, Shares, TwoHumps, Weights
from ppl_models.priors.exact import unwrapped
from ppl_models.priors.weights import Votes
from ppl_models.terms import Local, Term
from ppl_models.terms.linear import ColumnsStudentT
from ppl_models.terms.local import ShiftedLogNormal

from ..posterior.draws import arrays_of
from ..result import Fit
from ..solvers.contract import as_tensors

#: Of a parameter whose prior is learned.
IN_WORDS = {
    TwoHumps: "came from a mixture of a low and a high Beta distribution, which each attribute could shift",
    ColumnBetas: "came from Beta distributions that differed between components and between attributes",
    Betas: "came from Beta distributions",
    Shares: "came from a Dirichlet distribution",
    Weights: "were either exactly zero or logit-normal",
    Activities: "were zero, one or uniform in between, with a share of each for every cause",
}
SUBJECTS = {"detection": "species' chances of detection", "weights": "class weights", "leak": "leaks"}
PRIOR_ARGUMENTS = ("concentration1", "concentration0", "concentration", "loc", "scale", "rate", "low", "high")


def in_words(result: Fit) -> str:
    bound, values, clauses = result.bound, as_tensors(arrays_of(result.priors)), []
    of_terms = {name for term in bound.terms for name in term.names}
    for name, parameter in bound.parameters.items():
        if name in of_terms:
            continue
        prior = unwrapped(bound.prior_of(name, values))
        is_learned = bool((bound.latent_of(name).keys() & values.keys()) - of_terms)
        learned = IN_WORDS.get(type(parameter.prior), f"had a {type(prior).__name__} prior")
        clauses.append(
            f"the {SUBJECTS.get(name, name)} {learned if is_learned else f'had the prior {_law(prior)}'}"
        )
    learns = bool(values.keys() - of_terms)
    ending = " The settings of those priors were estimated with the rest, under broad priors of their own."
    return f"A priori, {'; '.join(clauses)}.{ending * learns}"


def one_by_one(result: Fit) -> Iterator[str]:
    """Read from the Pyro program, so that any model's are told, and told as they were used."""
    bound, values = result.bound, as_tensors(arrays_of(result.priors))
    for name, parameter in bound.parameters.items():
        prior = unwrapped(bound.prior_of(name, values))
        law = _law(prior)
        if learned := [each for each in bound.latent_of(name) if each in values]:
            kind = "Beta" if isinstance(prior, AffineBeta) else type(prior).__name__
            family = kind.replace("Nested", "nested ")
            law = f"{family} given {', '.join(learned)}{_stretch(prior)}"
        pinned = " and ".join(f"{value:g}" for value in parameter.pinned if not isinstance(value, tuple))
        yield f"{name}, {law}" + (f", with phantoms pinned at {pinned}" if pinned else "")
    laws = {name: _law(unwrapped(bound.prior_of(name, values))) for name in bound.learned if name in values}
    for name, each in bound.learned.items():
        if name in laws and isinstance(each.prior, Term) and (scales := each.prior.latent()):
            kind = "normal" if isinstance(each.prior, Local) else "Student t"
            laws[name] = f"{kind} about 0 given {' and '.join(scales)}"
    for law in dict.fromkeys(laws.values()):
        yield f"learned {', '.join(name for name in laws if laws[name] == law)}, each {law}"


def _law(prior: Any) -> str:
    if isinstance(prior, ShiftedLogNormal):
        return "{2:.3g} + LogNormal({0:.3g}, {1:.3g})".format(*prior.settings)
    if isinstance(prior, MultivariateNormal):
        return "MultivariateNormal"
    names = [each for each in PRIOR_ARGUMENTS if each in prior.arg_constraints]
    values = [", ".join(f"{v:.3g}" for v in getattr(prior, each).unique()) for each in names]
    if isinstance(prior, AffineBeta):
        return f"Beta({', '.join(values[:2])}){_stretch(prior)}"
    if isinstance(prior, ColumnsStudentT):
        return f"multivariate t within a term, with {prior.df:g} degrees of freedom and scale {prior.scale:g}"
    return f"{type(prior).__name__}({', '.join(values)})"


def _stretch(prior: Any) -> str:
    if not isinstance(prior, AffineBeta | Votes):
        return ""
    low, high = np.min(np.asarray(prior.low)), np.max(np.asarray(getattr(prior, "high", 1)))
    return f" stretched over [{low:g}, {high:g}]"
