"""The methods paragraph."""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any

import pandas as pd

from ppl_models import MCMM, AspectBernoulli, BernoulliMixture, LogisticPCA
from ppl_models.data.facts import facts_of
from ppl_models.detection import ABUNDANCE, SLOPES
from ppl_models.terms import Field, Levels
from ppl_models.terms.places import SMOOTH_SHARE

from ..result import Fit
from ..solvers import solver_type
from ..solvers.contract import RunsEM
from .blocks import Paragraph
from .priors import in_words, one_by_one

#: Each model's name, and what it says.
MODELS = {
    AspectBernoulli: (
        "the Aspect Bernoulli model (Bingham and Kabán)",
        "Each observation is a blend of the components, in shares called memberships, and each component "
        "has a profile: its probability of every attribute.",
    ),
    MCMM: (
        "the Multiple Cause Mixture Model (Saund 1994)",
        "Several causes can be active in an observation, each to a degree called its membership, and each "
        "has a profile: its weight for every attribute.",
    ),
    BernoulliMixture: (
        "a mixture of Bernoulli distributions",
        "Each observation belongs to one component, whose profile is its probability of every attribute.",
    ),
    LogisticPCA: (
        "logistic principal component analysis",
        "A cell's log-odds are the product of the observation's scores, called memberships, and the "
        "attribute's loadings, called profiles.",
    ),
}
MIXINGS = {"signed": "Saund's soft vote", "sigmoid": "a logistic sum", "noisy_or": "a noisy OR"}
METHOD_NAMES = {
    "EM": "expectation-maximisation",
    "MAP": "gradient ascent",
    "SVI": "stochastic variational inference",
    "Gibbs": "Markov chain Monte Carlo (Metropolis within Gibbs)",
    "Given": "our own Pyro script",
    "NUTS": "Markov chain Monte Carlo (the No-U-Turn sampler)",
}
#: By the words with which the paragraph cites them.
REFERENCES = {
    "Bingham and Kabán": "Bingham, E. and Kabán, A. The Aspect Bernoulli model: multiple causes of presences "
    "and absences.",
    "Bingham et al. 2019": "Bingham, E. et al. (2019) Pyro: deep universal probabilistic programming. "
    "Journal of Machine Learning Research 20(28).",
    "Saund 1994": "Saund, E. (1994) Unsupervised learning of mixtures of multiple causes in binary data. "
    "Advances in Neural Information Processing Systems 6.",
    "Vehtari et al. 2021": "Vehtari, A. et al. (2021) Rank-normalization, folding, and localization: an "
    "improved R-hat for assessing convergence of MCMC. Bayesian Analysis 16(2).",
}


def methods(result: Fit, comparison: pd.DataFrame | None) -> Iterator[Paragraph]:
    versions, selected = result.versions, list(result.run.selected_chains)
    sentences = [
        *_model(result),
        *_known(result),
        in_words(result),
        *_choice(result, comparison),
        *_estimates(result),
        f"Those chains were selected from {result.run.chains_run}, and the others were left out."
        * bool(selected),
        f"The software was ppl-models {versions['ppl-models']} on Pyro {versions['pyro-ppl']} "
        f"(Bingham et al. 2019), and the seed was {result.seed}.",
    ]
    yield Paragraph(text := " ".join(filter(None, sentences)))
    yield from (Paragraph(entry, "aside") for cited, entry in REFERENCES.items() if cited in text)
    yield Paragraph(
        "For a supplement, the priors under their names in the saved fit, and the versions:", "aside"
    )
    software = ", ".join(f"{package} {version}" for package, version in versions.items())
    yield Paragraph("\n".join([*one_by_one(result), software]), "listing")
    if type(result.method).__name__ != "Given":
        yield Paragraph("To repeat the fit in Python:", "aside")
        call = f"fit({_call(result.model)}, data, {_call(result.method)}, seed={result.seed})"
        yield Paragraph(call + f".select_chains({selected})" * bool(selected), "listing")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _model(result: Fit) -> Iterator[str]:
    bound, (n_rows, n_columns), community = result.bound, result.data.shape, result.bound.community.model
    name, meaning = MODELS.get(type(community), (f"the model {type(community).__name__}", ""))
    if not bound.rows_are_units:
        n_sites = bound.data.shape[0]
        name = f"an occupancy model of repeat visits to {n_sites:,} sites, whose community was {name}"
    yield (
        f"We fitted {name}, with {_count(bound.n_components, 'component')}, to a binary table of {n_rows:,} "
        f"observations by {n_columns:,} attributes. {meaning}"
    ).strip()
    if isinstance(community, MCMM):
        yield f"The causes were combined by {MIXINGS[community.mixing]}."
    if result.data.n_observed < n_rows * n_columns:
        yield "Missing cells were left out of the likelihood."
    for kind in bound.known.phantoms:
        values, change = ("zeros", "emptier") if kind == "absence" else ("ones", "fuller")
        yield (
            f"One component was a phantom with a profile of {values}, which takes up how much {change} some "
            "observations are than others."
        )
    if effort := getattr(result.model, "effort", None):
        yield f"{'The share of that phantom' if bound.rows_are_units else 'Detection'} depended on {effort}."
    if SLOPES in bound.read:
        yield "Each species had its own slopes on it."
    if ABUNDANCE in bound.read:
        yield "Detection also differed between sites, and rose where the community made a species likely."


def _choice(result: Fit, comparison: pd.DataFrame | None) -> Iterator[str]:
    if (size := result.bound.n_components) < (asked := result.model.n_components):
        yield f"A search began with room for {asked} causes, and kept the {size} that raised the evidence."
    if comparison is None:
        yield "The number of components was set beforehand." * (size >= asked)
        return
    how = comparison.filter(["holdout", "folds"]).iloc[0].to_dict() | comparison.attrs
    sizes, scheme = comparison["n_components"], "cross-validation"
    if "folds" in how:
        scheme = f"{how['folds']}-fold cross-validation over {how['holdout']}"
    span = f", with {sizes.min()} to {sizes.max()} components," * (sizes.nunique() > 1)
    rule = "the one with the fewest components whose log loss was within two standard errors of the best"
    if "reproducibility" in comparison:
        rule = "the richest one whose components were reproducible, among those that prediction supported"
    yield f"We compared {len(comparison)} candidates{span} by {scheme}, and chose {rule}."


def _known(result: Fit) -> Iterator[str]:
    known, covariates = result.bound.known, result.bound.covariates
    if covariates:
        yield (
            f"The expected memberships depended on {covariates.formula}. Terms were standardised, and their "
            "coefficients shrunk towards zero."
        )
    if traits := result.bound.community.traits:
        yield f"The expected profiles depended on {traits.formula}; a missing trait counted as average."
    for term in result.bound.terms:
        if isinstance(term, Levels):
            yield f"{term.coefficient} was a normal random effect."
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


def _estimates(result: Fit) -> Iterator[str]:
    run, method, sizes = result.run, type(result.method).__name__, result.posterior.sizes
    if method == "MAP" and issubclass(solver_type(result.bound), RunsEM):
        method = "EM"
    how, draws = METHOD_NAMES.get(method, method), _count(sizes["draw"], "draw")
    spacing = f", {_count(run.thin, 'sweep')} apart" if run.thin else ""
    if run.kind == "mcmc":
        # A run that was lengthened kept its warm-up, and may have discarded more.
        warm_up = f"at least {_count(getattr(result.method, 'tune', 0), 'warm-up draw')}"
        chains = _count(sizes["chain"], "chain")
        yield f"We sampled the posterior by {how}: {chains} of {draws}{spacing}, after {warm_up}."
        yield "Components were matched across draws."
        if run.max_r_hat and run.min_ess:
            r_hat, ess = (
                max(run.max_r_hat, run.priors_r_hat or 0),
                min(run.min_ess, run.priors_ess or run.min_ess),
            )
            yield (
                f"The largest R-hat was {r_hat:.3f} and the smallest effective sample size {ess:,.0f} "
                f"(Vehtari et al. 2021){'' if run.converged else ', so the chains had not converged'}."
            )
    elif run.kind == "given":
        yield f"We took {draws} from {how}."
    else:
        goal = "posterior mode" if getattr(result.method, "use_prior", True) else "maximum-likelihood values"
        found = f"found the {goal} by {how}, as the best of {_count(len(run.restart_objectives), 'start')}"
        yield f"We {f'approximated the posterior by {how}' if method == 'SVI' else found}."
        yield "For that step, the priors' settings were fixed at estimates from a short trial run." * bool(
            run.priors
        )
        if run.kind != "point":
            yield (
                f"From there one Markov chain made {draws}{spacing}."
                if run.thin
                else f"We took {draws} from it."
            )
    if run.kind == "point":
        yield "Estimates are those values, without intervals."
    else:
        centre = "the draws' means" if run.estimate == "mean" else "those values"
        yield f"Estimates are {centre}, with equal-tailed 90% intervals."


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
