"""The Aspect Bernoulli model."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import pandas as pd
import pyro
import pyro.distributions as dist
import torch
from pyro.ops.indexing import Vindex
from torch import Tensor

from . import priors
from .arguments import beta_prior, concentration, one_of, settle
from .data import BinaryMatrix
from .data.facts import BoundFormula, Facts, terms_of
from .informed import Informed, pull_of_covariates
from .model import Model, Params, beta_with_mean, program_inputs, sample_parameters
from .parameter import Parameter
from .terms import checked_formula, variables_of

PHANTOM_PROFILES = {"absence": 0.0, "presence": 1.0}
# Column weights spread the concentrations, so under a guide their typical sum needs a higher floor.
# Too high a one pulls sure presences down, and fewer false absences are then claimed.
LEAST_PROFILE_TOTAL = 0.75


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
        weights that let columns differ in prevalence.
    membership_prior
        gamma, or None to learn one for each aspect. Pinned phantoms then have a rate of their own: with
        r their shares, (r, 1 - sum r) ~ Dirichlet(their gamma, signal_alpha).
    effort
        A formula over the metadata, such as "log(duration_min)", for the pinned absence phantom. Its gamma
        in a row is multiplied by exp(terms @ effort_effect), with standardised terms and a learned
        "effort_effect" (term,) ~ Normal(0, 1).
    covariates
        A formula over the metadata, such as "elev + I(elev**2) + C(habitat)". Each aspect's gamma in a row is
        multiplied by exp(covariate_effect[k] @ terms), with standardised terms and a learned
        "covariate_effect" (component, covariate) ~ Normal(0, sd), where each term's sd is learned too.
    labels
        A metadata column. A row with a label belongs wholly, but for phantoms, to the aspect of that name,
        and its label counts as one draw from its gamma. Rows with a missing value are free.
    fixed_profiles
        A DataFrame (component, attribute) of aspects that are known. Columns are matched by name.
    """

    phantoms: tuple[str, ...] = ()
    profile_prior: tuple[float, float] | None = None
    membership_prior: float | None = None
    _: KW_ONLY
    effort: str | None = None
    covariates: str | None = None
    labels: str | None = None
    fixed_profiles: Any = None

    def __post_init__(self) -> None:
        is_many = isinstance(self.phantoms, Iterable) and not isinstance(self.phantoms, str)
        kinds = self.phantoms if is_many else [self.phantoms]
        settle(self, phantoms=tuple(one_of("Each phantom", kind, PHANTOM_PROFILES) for kind in kinds))
        if len(set(self.phantoms)) < len(self.phantoms):
            raise ValueError(f"phantoms names a kind twice, {self.phantoms}; one of each kind is enough.")
        Model.__post_init__(self)
        if len(self.phantoms) >= self.n_components:
            raise ValueError(
                f"n_components={self.n_components} counts the pinned phantoms {self.phantoms}, "
                f"which leaves no aspect to fit. Use at least {len(self.phantoms) + 1}."
            )
        super().__post_init__()
        if self.profile_prior is not None:
            settle(self, profile_prior=beta_prior("profile_prior", self.profile_prior))
        if self.membership_prior is not None:
            settle(self, membership_prior=concentration("membership_prior", self.membership_prior))
        if (
            self.effort is not None
            and checked_formula("effort", self.effort)
            and "absence" not in self.phantoms
        ):
            raise ValueError("effort moves the absence phantom's share, so it needs phantoms=('absence',).")

    def with_priors(self, density: float) -> Self:
        return replace(
            self,
            profile_prior=self.profile_prior or beta_with_mean(density),
            membership_prior=self.membership_prior or 1 / self.n_components,
        )

    def parameters(self) -> dict[str, Parameter]:
        if self.profile_prior is None or self.membership_prior is None:
            return self.with_priors(0.5).parameters()
        pinned: tuple[Any, ...] = (*self._fixed_values(), *(PHANTOM_PROFILES[kind] for kind in self.phantoms))
        shares = dist.Dirichlet(torch.full((self.n_components,), self.membership_prior))
        return {
            "profiles": Parameter(("component", "attribute"), dist.Beta(*self.profile_prior), pinned),
            "memberships": Parameter(("observation", "component"), shares),
        }

    def learned_priors(self) -> dict[str, Parameter]:
        learned: dict[str, Parameter] = {}
        if self.profile_prior is None and self._n_free:
            n_pinned = self.n_components - self._n_free
            learned |= priors.concentrations("profile_alpha", "profile_beta", n_pinned=n_pinned)
            learned |= priors.attribute_weights()
        if self.membership_prior is None:
            learned |= priors.concentrations("membership_alpha")
            if self.phantoms:
                learned |= priors.concentrations("signal_alpha", dims=())
        if self._terms():
            learned["effort_effect"] = priors.effects(len(self._terms()))
        return learned | self._effect()

    def priors_given(self, learned: Params) -> dict[str, dist.TorchDistribution]:
        given: dict[str, dist.TorchDistribution] = {}
        if "profile_alpha" in learned:
            given["profiles"] = dist.Beta(*priors.profile_concentrations(learned, self._n_free))
        pull = self._pull(learned)
        if pull is None and not learned.keys() & {"membership_alpha", "labels"}:
            return given
        usual = self._usual_gamma(learned)
        gamma = usual if pull is None else priors.moved(usual, pull)
        if "labels" in learned:
            members = self._members(learned["labels"])
            is_real = torch.arange(self.n_components, device=gamma.device) < self._n_real
            known = (members * priors.MEMBER_CONCENTRATION).clamp(min=1)
            gamma = torch.where(members.any(-1, keepdim=True) & is_real, known, gamma)
        signal = learned.get("signal_alpha")
        if signal is None and self.phantoms and learned.keys() & {"covariates", "labels"}:
            # What is known of a row's aspects must not crowd out its phantoms.
            signal = usual[..., : self._n_real].sum(-1)
        if signal is None:
            return given | {"memberships": dist.Dirichlet(gamma)}
        return given | {"memberships": priors.NestedDirichlet(gamma, signal, self._n_real)}

    def _usual_gamma(self, learned: Params) -> Tensor:
        """Of shape (..., component): that of a row with average terms and no label."""
        if "membership_alpha" in learned:
            return learned["membership_alpha"]
        like = next(iter(learned.values()))
        return like.new_full((self.n_components,), self.membership_prior or 1 / self.n_components)

    def _pull(self, learned: Params) -> Tensor | None:
        """What covariates and effort add to log gamma, of shape (..., row, component)."""
        pull = pull_of_covariates(learned)
        if "effort" in learned and "effort_effect" in learned:
            places = torch.arange(self.n_components, device=learned["effort"].device)
            is_absence = places == self._n_real + self.phantoms.index("absence")
            of_effort = (learned["effort"] * learned["effort_effect"]).sum(-1, keepdim=True) * is_absence
            pull = of_effort if pull is None else pull + of_effort
        return pull

    def _log_labels(self, learned: Params) -> Tensor | None:
        if "labels" not in learned or not learned.keys() & {"membership_alpha", "covariate_effect"}:
            return None
        usual, pull = self._usual_gamma(learned), pull_of_covariates(learned)
        gamma = (usual if pull is None else priors.moved(usual, pull))[..., : self._n_real]
        return (self._members(learned["labels"])[..., : self._n_real] * gamma.log().log_softmax(-1)).sum(-1)

    def _explaining(self) -> tuple[str, ...]:
        names = ("covariate_effect", "membership_alpha", "signal_alpha", "effort_effect")
        return tuple(name for name in names if name in self.learned_priors()) if self._covariates() else ()

    def _columns(self) -> tuple[str, ...]:
        return super()._columns() + (() if self.effort is None else variables_of("effort", self.effort))

    def _bound_to(self, data: BinaryMatrix) -> Self:
        model = super()._bound_to(data)
        if self.effort is None:
            return model
        return replace(model, effort=BoundFormula.of("effort", self.effort, data))

    def _facts(self, metadata: pd.DataFrame) -> Facts:
        effort = (
            {"effort": self.effort.design.matrix(metadata)} if isinstance(self.effort, BoundFormula) else {}
        )
        return super()._facts(metadata) | effort

    def _terms(self) -> tuple[str, ...]:
        return terms_of(self.effort)

    def _softened(self, learned: Params) -> Params:
        return priors.softened(learned, self._n_real, LEAST_PROFILE_TOTAL)

    def _with_typical_priors(self, learned: Params) -> Self:
        alpha, beta = (
            priors.typical(learned, f"profile_{side}", self._n_free)
            * priors.typical(learned, f"attribute_{side}")
            for side in ("alpha", "beta")
        )
        gamma = priors.typical(learned, "membership_alpha", self._n_real)
        return replace(
            self,
            profile_prior=self.profile_prior or (priors.rounded(alpha), priors.rounded(beta)),
            membership_prior=self.membership_prior or priors.rounded(gamma),
        )

    def probability(self, params: Params) -> Tensor:
        return params["memberships"] @ params["profiles"]

    def enumerated(self, data: Any = None, *, shape: tuple[int, int] | None = None) -> None:
        """Run the Pyro program that chooses an aspect for every cell, marked for parallel enumeration.

        It has the plates "observation" (dim -2) and "attribute" (dim -1), so its sites are "profiles"
        (component, attribute), "memberships" (observation, 1, component), and "aspect" and "x"
        (observation, attribute).

        Parameters
        ----------
        data, shape
            As for calling the model.
        """
        model, _, x, facts, (n_observations, n_attributes) = program_inputs(self, data, shape)
        rows = pyro.plate("observation", n_observations, dim=-2)
        params = sample_parameters(
            model, rows, n_attributes, {name: each[:, None] for name, each in facts.items()}
        )
        with rows as index, pyro.plate("attribute", n_attributes, dim=-1) as columns:
            x = None if x is None else x[index]
            observed = True if x is None else ~x.isnan()
            aspect = pyro.sample(
                "aspect", dist.Categorical(params["memberships"]), infer={"enumerate": "parallel"}
            )
            cell = dist.Bernoulli(Vindex(params["profiles"])[..., aspect, columns]).mask(observed)
            pyro.sample("x", cell, obs=None if x is None else x.nan_to_num(0.0))
