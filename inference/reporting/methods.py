"""The methods paragraph."""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd
from pyro.distributions import AffineBeta, MultivariateNormal

from ppl_models import MCMM, AspectBernoulli, BernoulliMixture, LogisticPCA
from ppl_models.data.facts import facts_of
from ppl_models.detection import ABUNDANCE, SLOPES
from ppl_models.priors.exact import unwrapped
from ppl_models.priors.weights import Votes
from ppl_models.terms import Field, Local, Term
from ppl_models.terms.linear import ColumnsStudentT
from ppl_models.terms.local import ShiftedLogNormal
from ppl_models.terms.places import SMOOTH_SHARE

from ..posterior.draws import arrays_of
from ..result import Fit
from ..solvers import solver_type
from ..solvers.contract import RunsEM, as_tensors
from .blocks import Block, Paragraph

MODEL_NAMES = {
    AspectBernoulli: "the Aspect Bernoulli model of Bingham and Kabán",
    MCMM: "Saund's Multiple Cause Mixture Model",
    BernoulliMixture: "a mixture of Bernoulli distributions",
    LogisticPCA: "logistic principal component analysis",
}
METHOD_NAMES = {
    "EM": "accelerated expectation-maximisation",
    "MAP": "gradient ascent",
    "SVI": "stochastic variational inference",
    "Gibbs": "Gibbs sampling",
    "Given": "our own Pyro script",
    "NUTS": "the No-U-Turn sampler",
}
PRIOR_ARGUMENTS = ("concentration1", "concentration0", "concentration", "loc", "scale", "rate", "low", "high")


def methods(result: Fit, comparison: pd.DataFrame | None) -> Iterator[Block]:
    model, (n_rows, n_columns) = result.model, result.data.shape
    community = type(result.bound.community.model)
    name = MODEL_NAMES.get(community, f"the model {community.__name__}")
    if not result.bound.rows_are_units:
        n_sites = result.core.data.shape[0]
        name = f"an occupancy model of repeat visits to {n_sites:,} sites, whose community was {name}"
    method = type(result.method).__name__
    if method == "MAP" and issubclass(solver_type(result.bound), RunsEM):
        method = "EM"
    versions = ", ".join(f"{package} {version}" for package, version in result.versions.items())
    size = result.bound.n_components
    selected = list(result.run.selected_chains)
    sentences = [
        f"We fitted {name}, with {size} component{'s' * (size > 1)}, to a binary "
        f"table of {n_rows:,} observations by {n_columns:,} attributes, "
        f"by {METHOD_NAMES.get(method, method)}.",
        "Missing cells were left out of the likelihood." * (result.data.n_observed < n_rows * n_columns),
        "" if comparison is None else _choice(comparison),
        f"The priors were: {'; '.join(_priors(result))}.",
        result.run.priors,
        f"Effort entered as {effort}." if (effort := getattr(model, "effort", None)) else "",
        "Each species had its own slopes on it." * (SLOPES in result.bound.read),
        "Detection also differed between sites, and rose with the community's probability of the species."
        * (ABUNDANCE in result.bound.read),
        *_known(result),
        _estimates(result),
        f"Those chains were selected from {result.run.chains_run}, and the others were left out."
        * bool(selected),
        f"The seed was {result.seed}, and the software was {versions}.",
    ]
    yield Paragraph(" ".join(filter(None, sentences)))
    if method == "Given":
        return
    yield Paragraph("To repeat the fit in Python:", "aside")
    call = f"fit({_call(model)}, data, {_call(result.method)}, seed={result.seed})"
    yield Paragraph(call + f".select_chains({selected})" * bool(selected), "listing")


def _choice(comparison: pd.DataFrame) -> str:
    also = " and by how reproducible their components were" * ("reproducibility" in comparison)
    return f"We compared {len(comparison)} candidates by their held-out log loss{also}."


def _known(result: Fit) -> Iterator[str]:
    known, covariates = result.bound.known, result.bound.covariates
    if covariates:
        yield f"The covariates {covariates.formula}, as standardised terms, moved the memberships' prior."
    if traits := result.bound.community.traits:
        yield f"The traits {traits.formula} moved the profiles' prior; a missing trait counted as average."
    for term in result.bound.terms:
        if isinstance(term, Field):
            yield (
                f"{term.coefficient} was a Gaussian process whose correlation was {SMOOTH_SHARE:.0%} Matérn "
                f"3/2 and otherwise exponential, interpolated from {len(term.knots.points)} knots."
            )
    if known.labels:
        count = facts_of(result.core.data)["labels"].sum()
        yield f"{count:,} rows were known members of the component that their {known.labels.column} names."
    if known.fixed:
        yield f"The profiles of {', '.join(known.fixed_names)} were given and held fixed."


def _priors(result: Fit) -> Iterator[str]:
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


def _estimates(result: Fit) -> str:
    chains, draws = result.posterior.sizes["chain"], result.posterior.sizes["draw"]
    best = (
        "the posterior mode" if getattr(result.method, "use_prior", True) else "the maximum-likelihood values"
    )
    starts = len(result.run.restart_objectives)
    mode, intervals = (
        f"{best}, from the best of {starts} start{'s' * (starts > 1)}",
        "equal-tailed 90% intervals",
    )
    chain = f"means of {draws:,} draws of a Markov chain"
    guide = f"{chain} begun at the guide" if result.run.thin else f"means of {draws:,} variational draws"
    return {
        "point": f"Estimates are {mode}, without intervals.",
        "around_mode": f"Estimates, with {intervals}, are {chain} begun at {mode}."
        if result.run.estimate == "mean"
        else f"Estimates are {mode}. Values with {intervals} are {chain} begun there.",
        "variational": f"Estimates, with {intervals}, are {guide}.",
        "given": f"Estimates are means of {draws:,} draws, with {intervals}.",
        "mcmc": f"Estimates are posterior means, with {intervals}, from "
        f"{chains} chain{'s' * (chains > 1)} of {draws:,} draws, after components were aligned across draws.",
    }[result.run.kind]


def _call(settings: Any) -> str:
    """The call that makes a model or a method, without the arguments that are at their defaults."""
    values = {each.name: getattr(settings, each.name) for each in fields(settings) if each.repr}
    defaults = {each.name: each.default for each in fields(settings)}
    changed = [
        f"{name}={value!r}"
        for name, value in values.items()
        # None of these changes the result, and a path would tell a page's readers of its author's disk.
        if name not in ("checkpoint", "checkpoint_every", "callback") and repr(value) != repr(defaults[name])
    ]
    return f"{type(settings).__name__}({', '.join(changed)})"
