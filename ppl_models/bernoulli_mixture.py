"""The mixture of Bernoullis, or latent class model."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
import pyro.distributions as dist
import torch
from torch import Tensor

from .arguments import settle
from .informed import Informed
from .parameter import Parameter, Params
from .priors import Betas, Shares
from .priors.given import WHOLE, beta_prior, dirichlet_prior
from .statement import clamp_probability
from .terms import pull_of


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
        (alpha, beta), or None to learn them for each class. It takes the other forms of `AspectBernoulli`.
    membership_prior
        gamma, or None to learn one for each class. With covariates None stands for 1. It takes those other
        forms too.
    covariates
        A formula over the metadata. A row's class k then has a chance in proportion to
        w[k] exp(covariate_effect[k] @ terms), with standardised terms and the parameter "covariate_effect"
        (component, covariate), whose prior is as under `AspectBernoulli`. So are fields and groups.
    traits
        A formula over the attribute metadata, which moves the log-odds of a profile value's prior mean.
    labels
        A metadata column. A row with a label is in the class of that name. Rows without one are free.
    fixed_profiles
        A DataFrame (component, attribute) of classes that are known. Columns are matched by name.
    """

    profile_prior: Any = None
    membership_prior: Any = None
    _: KW_ONLY
    covariates: str | None = None
    traits: str | None = None
    labels: str | None = None
    fixed_profiles: Any = None

    moved_by_covariates: ClassVar[str | None] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        settle(
            self,
            profile_prior=beta_prior("profile_prior", self.profile_prior, self.known.n_free),
            membership_prior=dirichlet_prior("membership_prior", self.membership_prior, self.n_components),
        )

    def parameters(self) -> dict[str, Parameter]:
        of_profiles, of_weights = self.profile_prior, self.membership_prior
        if not isinstance(of_profiles, WHOLE):
            of_profiles = Betas("profile", of_profiles)
        if not isinstance(of_weights, WHOLE):
            of_weights = Shares(of_weights or (1.0 if self.covariates else None), start=1.0)
        return {
            "profiles": Parameter(("component", "attribute"), of_profiles, self.known.pinned),
            "weights": Parameter(("component",), of_weights),
        }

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

    def draw_rows(self, params: Params, shape: torch.Size) -> Tensor:
        logits = self._log_classes(params).expand(*shape[:-1], self.n_components)
        classes = dist.OneHotCategorical(logits=logits).sample()
        return super().draw_rows({**params, "memberships": classes}, shape)

    def cell_log_likelihood(self, params: Params, x: Tensor) -> Tensor:
        # 1 / P(cell | rest of the row) is the posterior mean of 1 / P(cell | class).
        classes = self.derived(params, x)["memberships"]
        profiles = clamp_probability(params["profiles"])
        inverse = torch.where(x == 1, classes @ profiles.reciprocal(), classes @ (1 - profiles).reciprocal())
        return -inverse.log().masked_fill(x.isnan(), 0.0)

    def row_log_likelihood(self, params: Params, x: Tensor) -> Tensor:
        return self._log_joint_by_class(params, x).logsumexp(-1)

    def _log_classes(self, params: Params) -> Tensor:
        """log P(class, and the row's label if it has one), of shape (..., observation or 1, component)."""
        weights = params["weights"]
        logs = weights.clamp(min=torch.finfo(weights.dtype).tiny).log().unsqueeze(-2)
        if (pull := pull_of(self.terms, params, 1)) is not None:
            logs = (logs + pull).log_softmax(-1)
        if "labels" not in params:
            return logs
        members = params["labels"]
        return torch.where(members.any(-1, keepdim=True) & (members == 0), -torch.inf, logs)

    def _log_joint_by_class(self, params: Params, x: Tensor) -> Tensor:
        """log P(row, class), of shape (..., observation, component)."""
        profiles = clamp_probability(params["profiles"]).mT
        ones, zeros = (x == 1).to(profiles.dtype), (x == 0).to(profiles.dtype)
        return ones @ profiles.log() + zeros @ (-profiles).log1p() + self._log_classes(params)
