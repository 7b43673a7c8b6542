"""The methods paragraph."""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any

import pandas as pd

from ppl_models import MCMM, AspectBernoulli, BernoulliMixture, LogisticPCA

from ..result import Fit
from ..solvers import solver_type
from ..solvers.contract import HYPERPRIOR_LOG_MEDIAN, HYPERPRIOR_LOG_SD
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
    "NUTS": "the No-U-Turn sampler",
}
PRIOR_ARGUMENTS = ("concentration1", "concentration0", "concentration", "loc", "scale", "rate")


def methods(result: Fit, comparison: pd.DataFrame | None) -> Iterator[Block]:
    model, (n_rows, n_columns) = result.model, result.data.shape
    name = MODEL_NAMES.get(type(model), f"the model {type(model).__name__}")
    method = type(result.method).__name__
    if method == "MAP" and solver_type(model).has_em:
        method = "EM"
    versions = ", ".join(f"{package} {version}" for package, version in result.versions.items())
    sentences = [
        f"We fitted {name}, with {model.n_components} component{'s' * (model.n_components > 1)}, to a binary "
        f"table of {n_rows:,} observations by {n_columns:,} attributes, "
        f"by {METHOD_NAMES.get(method, method)}.",
        "Missing cells were left out of the likelihood." * (result.data.n_observed < n_rows * n_columns),
        "" if comparison is None else f"We compared {len(comparison)} candidates by their held-out log loss.",
        f"The priors, as specified or else as chosen from the data, were: {'; '.join(_priors(result))}.",
        _estimates(result),
        f"The seed was {result.seed}, and the software was {versions}.",
    ]
    yield Paragraph(" ".join(filter(None, sentences)))
    yield Paragraph("To repeat the fit in Python:", "aside")
    yield Paragraph(f"fit({_call(model)}, data, {_call(result.method)}, seed={result.seed})", "listing")


def _priors(result: Fit) -> Iterator[str]:
    """Read from the Pyro program, so that any model's are told, and told as they were used."""
    for name, parameter in result.model.with_priors(result.data.density).parameters().items():
        prior, family = parameter.prior, type(parameter.prior).__name__
        subject = "profile" if name == "profiles" else "membership"
        if name in ("profiles", "memberships", "weights") and f"{subject}_alpha" in result.posterior:
            law = (
                f"{family.removeprefix('Affine')} with concentrations sampled for each component, whose "
                f"logarithms were Normal({HYPERPRIOR_LOG_MEDIAN:.3g}, {HYPERPRIOR_LOG_SD:g})"
            )
        else:
            names = [each for each in PRIOR_ARGUMENTS if each in prior.arg_constraints]
            values = [", ".join(f"{v:.3g}" for v in getattr(prior, each).unique()) for each in names]
            law = f"{family}({', '.join(values)})"
            if family == "AffineBeta":
                law = f"Beta({', '.join(values[:2])}) stretched over [{prior.low:g}, {prior.high:g}]"
        pinned = " and ".join(f"{value:g}" for value in parameter.pinned)
        yield f"{name}, {law}" + (f", with phantoms pinned at {pinned}" if pinned else "")


def _estimates(result: Fit) -> str:
    chains, draws = result.posterior.sizes["chain"], result.posterior.sizes["draw"]
    best = (
        "the posterior mode" if getattr(result.method, "use_prior", True) else "the maximum-likelihood values"
    )
    starts = len(result.run.restart_objectives)
    mode = f"Estimates are {best}, from the best of {starts} start{'s' * (starts > 1)}"
    intervals = "equal-tailed 90% intervals"
    return {
        "point": f"{mode}, without intervals.",
        "around_mode": f"{mode}; approximate {intervals} come from {draws:,} draws of a "
        "Markov chain begun there.",
        "variational": f"Estimates are means of {draws:,} variational draws, with approximate {intervals}.",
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
