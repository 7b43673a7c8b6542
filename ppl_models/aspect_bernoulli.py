"""The Aspect Bernoulli model."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
from pyro.ops.indexing import Vindex
from torch import Tensor

from .arguments import one_of, settle
from .bound import Bases, Bound
from .data import BinaryMatrix
from .errors import Option, OptionError
from .informed import Informed
from .known import PHANTOM_PROFILES, Known
from .parameter import Parameter, Params
from .priors import Betas, Shares, TwoHumps
from .priors.given import WHOLE, beta_prior, dirichlet_prior
from .program import sample_priors
from .terms import Slopes, Term, Use, checked_formula, local_terms, variables_of


@dataclass(frozen=True)
class AspectBernoulli(Informed):
    """Each cell is explained by one aspect, chosen afresh from its row's memberships.

    ::

        memberships  s[n]    ~ Dirichlet(gamma)         (observation, component)
        profiles     a[k, t] ~ Beta(alpha, beta)        (component, attribute)
        aspect       z[n, t] ~ Categorical(s[n])
                     x[n, t] ~ Bernoulli(a[z[n, t], t])

    The model is Bingham and Kabán's; the priors are our addition. Calling the model runs the program
    with z summed out, x ~ Bernoulli(s @ a). `enumerated` is the program with z.

    Parameters
    ----------
    n_components
        The number of aspects: labelled, fixed and free ones, and phantoms.
    phantoms
        "absence", "presence" or both: pins the last aspects' profiles at 0 or 1.
    profile_prior
        (alpha, beta), or None to learn them: a[k, t] ~ Beta(alpha[k] w[t], beta[k] v[t]), where w and v are
        weights that let columns differ in prevalence. It may also be one pair for each aspect that is neither
        fixed nor a phantom, a Pyro distribution over (component, attribute), or a `Prior`.
    membership_prior
        gamma, or None to learn one for each aspect. Pinned phantoms then have a rate of their own: with
        r their shares, (r, 1 - sum r) ~ Dirichlet(their gamma, signal_alpha). It may also be one gamma for
        each aspect, a Pyro distribution over a row's shares, or a `Prior`.
    effort
        A formula over the metadata, such as "log(duration_min)", for the pinned absence phantom. Its gamma
        in a row is multiplied by exp(terms @ effort_effect), with standardised terms and a learned
        "effort_effect" (term,) ~ Normal(0, 1).
    covariates
        A formula over the metadata, such as "elev + I(elev**2) + C(habitat)". Each aspect's gamma in a row is
        multiplied by exp(covariate_effect[k] @ terms), with standardised terms and a learned
        "covariate_effect" (component, covariate) ~ Normal(0, sd), where each term's sd is learned too.
        "gp(x, y)" adds a smooth field for each aspect, and "(1|site)" an effect for each level.
    traits
        A formula over the attribute metadata, such as "log(mass) + (1|family)". It moves the odds that a
        profile's value is high, by "trait_effect" (component, trait). Missing traits count as average ones.
    labels
        A metadata column. A row with a label belongs wholly, but for phantoms, to the aspect of that name,
        and its label counts as one draw from its gamma. Rows with a missing value are free.
    fixed_profiles
        A DataFrame (component, attribute) of aspects that are known. Columns are matched by name.
    """

    phantoms: tuple[str, ...] = ()
    profile_prior: Any = None
    membership_prior: Any = None
    _: KW_ONLY
    effort: str | None = None
    covariates: str | None = None
    traits: str | None = None
    labels: str | None = None
    fixed_profiles: Any = None

    def __post_init__(self) -> None:
        is_many = isinstance(self.phantoms, Iterable) and not isinstance(self.phantoms, str)
        kinds = self.phantoms if is_many else [self.phantoms]
        settle(self, phantoms=tuple(one_of("Each phantom", kind, PHANTOM_PROFILES) for kind in kinds))
        if len(set(self.phantoms)) < len(self.phantoms):
            raise OptionError(
                Option("phantoms"), f" names a kind twice, {self.phantoms}; one of each kind is enough."
            )
        super().__post_init__()
        if len(self.phantoms) >= self.n_components:
            raise OptionError(
                Option("n_components", self.n_components),
                f" counts the pinned phantoms {self.phantoms}, which leaves no aspect to fit. Use at least "
                f"{len(self.phantoms) + 1}.",
            )
        settle(
            self,
            profile_prior=beta_prior("profile_prior", self.profile_prior, self.known.n_free),
            membership_prior=dirichlet_prior("membership_prior", self.membership_prior, self.n_components),
        )
        if (
            self.effort is not None
            and checked_formula("effort", self.effort)
            and "absence" not in self.phantoms
        ):
            raise OptionError(
                Option("effort"),
                " moves the absence phantom's share, so it needs ",
                Option("phantoms", ("absence",)),
                ".",
            )

    @property
    def known(self) -> Known:
        return Known(self.n_components, self.phantoms, self.fixed_profiles)

    @property
    def metadata_columns(self) -> tuple[str, ...]:
        return super().metadata_columns + (() if self.effort is None else variables_of("effort", self.effort))

    def parameters(self) -> dict[str, Parameter]:
        of_profiles, of_shares = self.profile_prior, self.membership_prior
        if not isinstance(of_profiles, WHOLE):
            of_profiles = Betas("profile", of_profiles) if of_profiles else TwoHumps()
        if not isinstance(of_shares, WHOLE):
            of_shares = Shares(of_shares)
        return {
            "profiles": Parameter(("component", "attribute"), of_profiles, self.known.pinned),
            "memberships": Parameter(("observation", "component"), of_shares),
        }

    def probability(self, params: Params) -> Tensor:
        return params["memberships"] @ params["profiles"]

    def bind(self, table: Any, bases: Bases = Bases()) -> Bound:  # noqa: B008
        bound = super().bind(table, bases)
        return replace(bound, has_aspects=bound.likelihood.probability is AspectBernoulli.probability)

    def _terms(self, table: BinaryMatrix, known: Known, bases: Bases) -> tuple[Term, ...]:
        terms = super()._terms(table, known, bases)
        if self.effort is None:
            return terms
        marks = np.r_[np.zeros(known.n_real), [kind == "absence" for kind in self.phantoms]]
        basis, use = (
            bases.design("effort", self.effort, table.metadata),
            Use("memberships", loadings=marks[:, None]),
        )
        slopes = [Slopes(basis, use, "effort", "effort_effect", "term")] * bool(basis.terms)
        return *terms, *slopes, *local_terms(basis, use, table.metadata, "effort_")

    def enumerated(self, data: Any = None, *, shape: tuple[int, int] | None = None, like: Any = None) -> None:
        """Run the Pyro program that chooses an aspect for every cell, marked for parallel enumeration.

        It has the plates "observation" (dim -2) and "attribute" (dim -1), so its sites are "profiles"
        (component, attribute), "memberships" (observation, 1, component), the coefficients of any formula,
        and "aspect" and "x" (observation, attribute).

        Parameters
        ----------
        data, shape, like
            As for calling the model.
        """
        joint, n_rows, x, facts = self._inputs(data, shape, like)
        rows = pyro.plate("observation", n_rows, dim=-2)
        facts = {name: each[rows.indices, None] for name, each in facts.items()}
        params = sample_priors(joint, rows, facts, learns=False)
        with rows as index, pyro.plate("attribute", joint.n_attributes, dim=-1) as columns:
            x = None if x is None else x[index]
            observed = True if x is None else ~x.isnan()
            aspect = pyro.sample(
                "aspect", dist.Categorical(params["memberships"]), infer={"enumerate": "parallel"}
            )
            cell = dist.Bernoulli(Vindex(params["profiles"])[..., aspect, columns]).mask(observed)
            pyro.sample("x", cell, obs=None if x is None else x.nan_to_num(0.0))
