"""The mixture of Bernoullis, or latent class model."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from . import priors
from .arguments import beta_prior, concentration, settle
from .informed import Informed
from .likelihood import clamp_probability
from .model import Params, beta_with_mean
from .parameter import Parameter


@dataclass(frozen=True)
class BernoulliMixture(Informed):
    """Each row belongs to one class, which explains all of its cells.

    ::

        weights   w       ~ Dirichlet(gamma)        (component,)
        profiles  a[k, t] ~ Beta(alpha, beta)       (component, attribute)
                  z[n]    ~ Categorical(w)
                  x[n, t] ~ Bernoulli(a[z[n], t])

    The program sums z out. "memberships" (observation, component) is derived: P(z[n] = k | row n).

    Parameters
    ----------
    n_components
        The number of classes.
    profile_prior
        (alpha, beta), or None to learn them for each class.
    membership_prior
        gamma, or None to learn one for each class. With covariates None stands for 1.
    covariates
        A formula over the metadata. A row's class k then has a chance in proportion to
        w[k] exp(covariate_effect[k] @ terms), with standardised terms and the parameter "covariate_effect"
        (component, covariate), whose prior is as under `AspectBernoulli`.
    labels
        A metadata column. A row with a label is in the class of that name. Rows without one are free.
    fixed_profiles
        A DataFrame (component, attribute) of classes that are known. Columns are matched by name.
    """

    profile_prior: tuple[float, float] | None = None
    membership_prior: float | None = None
    _: KW_ONLY
    covariates: str | None = None
    labels: str | None = None
    fixed_profiles: Any = None

    _observes_by_factor: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.profile_prior is not None:
            settle(self, profile_prior=beta_prior("profile_prior", self.profile_prior))
        if self.membership_prior is not None:
            settle(self, membership_prior=concentration("membership_prior", self.membership_prior))

    def with_priors(self, density: float) -> Self:
        return replace(
            self,
            profile_prior=self.profile_prior or beta_with_mean(density),
            membership_prior=self.membership_prior or 1.0,
        )

    def parameters(self) -> dict[str, Parameter]:
        if self.profile_prior is None or self.membership_prior is None:
            return self.with_priors(0.5).parameters()
        weights = dist.Dirichlet(torch.full((self.n_components,), self.membership_prior))
        return {
            "profiles": Parameter(
                ("component", "attribute"), dist.Beta(*self.profile_prior), self._fixed_values()
            ),
            "weights": Parameter(("component",), weights),
        } | self._effect()

    def learned_priors(self) -> dict[str, Parameter]:
        learned: dict[str, Parameter] = {}
        if self.profile_prior is None and self._n_free:
            learned |= priors.concentrations("profile_alpha", "profile_beta", n_pinned=len(self._fixed))
        if self.membership_prior is None and self.covariates is None:
            learned |= priors.concentrations("membership_alpha")
        return learned

    def priors_given(self, learned: Params) -> dict[str, dist.TorchDistribution]:
        given: dict[str, dist.TorchDistribution] = {}
        if "profile_alpha" in learned:
            given["profiles"] = dist.Beta(*priors.profile_concentrations(learned, self._n_free))
        if "membership_alpha" in learned:
            given["weights"] = dist.Dirichlet(learned["membership_alpha"])
        return given

    def _softened(self, learned: Params) -> Params:
        return priors.softened(learned, self.n_components)

    def _with_typical_priors(self, learned: Params) -> Self:
        return replace(
            self,
            profile_prior=self.profile_prior or priors.typical_beta(learned, "profile", self._n_free),
            membership_prior=self.membership_prior
            or priors.rounded(priors.typical(learned, "membership_alpha")),
        )

    def probability(self, params: Params) -> Tensor:
        return params["memberships"] @ params["profiles"]

    def derived(self, params: Params, x: Tensor) -> dict[str, Tensor]:
        return {"memberships": self._log_joint_by_class(params, x).softmax(-1)}

    def draw_discrete(self, params: Params, n_observations: int, rng: np.random.Generator) -> Params:
        chances = params["memberships"] if "memberships" in params else self._log_classes(params).softmax(-1)
        if not dist.constraints.simplex.check(chances).all():
            raise ValueError("Each row of params['memberships'] must be class probabilities that sum to 1.")
        shares = np.broadcast_to(chances.double().numpy(), (n_observations, self.n_components))
        one_hot = rng.multinomial(1, shares / shares.sum(-1, keepdims=True))
        return {**params, "memberships": torch.tensor(one_hot, dtype=params["profiles"].dtype)}

    def cell_log_likelihood(self, params: Params, x: Tensor) -> Tensor:
        # 1 / P(cell | rest of the row) is the posterior mean of 1 / P(cell | class).
        classes = self.derived(params, x)["memberships"]
        profiles = clamp_probability(params["profiles"])
        inverse = torch.where(x == 1, classes @ profiles.reciprocal(), classes @ (1 - profiles).reciprocal())
        return -inverse.log().masked_fill(x.isnan(), 0.0)

    def row_log_likelihood(self, params: Params, x: Tensor) -> Tensor:
        return self._log_joint_by_class(params, x).logsumexp(-1)

    def _draw_cells(self, params: Params) -> None:
        classes = dist.OneHotCategorical(params["weights"].unsqueeze(-2))
        super()._draw_cells({**params, "memberships": pyro.sample("class", classes)})

    def _expected_memberships(self, values: Params) -> Tensor:
        return self._log_classes(values).softmax(-1)

    def _log_classes(self, params: Params) -> Tensor:
        """log P(class, and the row's label if it has one), of shape (..., observation or 1, component)."""
        weights = params["weights"]
        logs = weights.clamp(min=torch.finfo(weights.dtype).tiny).log().unsqueeze(-2)
        if "covariates" in params:
            logs = (logs + params["covariates"] @ params["covariate_effect"].mT).log_softmax(-1)
        if "labels" not in params:
            return logs
        members = self._members(params["labels"])
        return torch.where(members.any(-1, keepdim=True) & (members == 0), -torch.inf, logs)

    def _log_joint_by_class(self, params: Params, x: Tensor) -> Tensor:
        """log P(row, class), of shape (..., observation, component)."""
        profiles = clamp_probability(params["profiles"]).mT
        ones, zeros = (x == 1).to(profiles.dtype), (x == 0).to(profiles.dtype)
        return ones @ profiles.log() + zeros @ (-profiles).log1p() + self._log_classes(params)
