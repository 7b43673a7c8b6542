"""Saund's Multiple Cause Mixture Model."""

from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import ClassVar, Self

import pyro.distributions as dist
import torch
from torch import Tensor

from . import priors
from .arguments import beta_prior, one_of, settle
from .informed import Informed, pull_of_covariates
from .model import Params, beta_with_mean
from .parameter import Parameter

MIXING_FUNCTIONS = ("signed", "sigmoid", "noisy_or")

# With weights bounded by 1, the sigmoid needs a gain for one cause to be decisive: sigmoid(6) = 0.998.
SIGMOID_GAIN = 6.0
LEAK_PRIOR = (0.5, 5.0)
# Added to both sides of the vote, so that Saund's 0/0 takes its limit where no cause speaks.
SILENT_VOTE = 1e-12


@dataclass(frozen=True)
class MCMM(Informed):
    """Several causes are active at once, and each may say "on", "off" or "don't care" of an attribute.

    ::

        memberships  m[n, k]           ~ Beta         activities in [0, 1]  (observation, component)
        profiles     (c[k, t] + 1) / 2 ~ Beta         weights in [-1, 1]    (component, attribute)

    Over the positive and the negative weights in turn, S = sum_k m |c| and O = 1 - prod_k (1 - m |c|).
    Saund's (1994) "signed" mixing is r = (S+ O+ - S- O-) / (S+ + S-), and P(x = 1) = (1 + r) / 2. The
    program adds each row's log-likelihood with ``pyro.factor``. The priors and "noisy_or" are our
    additions.

    Parameters
    ----------
    n_components
        The number of causes.
    mixing
        "signed"; "sigmoid", P = sigmoid(6 sum_k m c), the weighted sum that the paper argues against; or
        "noisy_or", P = 1 - (1 - leak[t]) prod_k (1 - m c), with c ~ Beta in [0, 1] and a third parameter,
        "leak" (attribute,) ~ Beta(0.5, 5).
    profile_prior, membership_prior
        Each a Beta's (alpha, beta), or None to learn them for each cause. One number stands for a
        symmetric Beta.
    covariates
        A formula over the metadata. With u = covariate_effect[k] @ terms, a row's activity has the prior
        Beta(alpha exp(u / 2), beta exp(-u / 2)), so u adds to the log-odds of its mean. The terms are
        standardised, and "covariate_effect" (component, covariate) is learned as under `AspectBernoulli`.
    """

    mixing: str = "signed"
    profile_prior: tuple[float, float] | None = None
    membership_prior: tuple[float, float] | None = None
    _: KW_ONLY
    covariates: str | None = None

    _observes_by_factor: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("mixing", self.mixing, MIXING_FUNCTIONS)
        for name in ("profile_prior", "membership_prior"):
            prior = getattr(self, name)
            if prior is not None:
                pair = (prior, prior) if isinstance(prior, Real) else prior
                settle(self, **{name: beta_prior(name, pair)})

    def with_priors(self, density: float) -> Self:
        # Signed weights get a symmetric prior, so that one which the data leave free centres on "don't care".
        profile_prior = beta_with_mean(density) if self.mixing == "noisy_or" else (0.5, 0.5)
        return replace(
            self,
            profile_prior=self.profile_prior or profile_prior,
            membership_prior=self.membership_prior or beta_with_mean(min(0.5, 2 / self.n_components)),
        )

    def parameters(self) -> dict[str, Parameter]:
        if self.profile_prior is None or self.membership_prior is None:
            return self.with_priors(0.5).parameters()
        axes = ("component", "attribute")
        activities = Parameter(("observation", "component"), dist.Beta(*self.membership_prior))
        if self.mixing == "noisy_or":
            return {
                "profiles": Parameter(axes, dist.Beta(*self.profile_prior)),
                "leak": Parameter(("attribute",), dist.Beta(*LEAK_PRIOR)),
                "memberships": activities,
            }
        weights = _signed_beta(*self.profile_prior)
        return {"profiles": Parameter(axes, weights), "memberships": activities}

    def learned_priors(self) -> dict[str, Parameter]:
        unset = [each for each in ("profile", "membership") if getattr(self, f"{each}_prior") is None]
        names = (f"{each}_{side}" for each in unset for side in ("alpha", "beta"))
        return priors.concentrations(*names) | self._effect()

    def priors_given(self, learned: Params) -> dict[str, dist.TorchDistribution]:
        given: dict[str, dist.TorchDistribution] = {}
        if "profile_alpha" in learned:
            pair = priors.profile_concentrations(learned, self.n_components)
            is_signed = self.mixing != "noisy_or"
            given["profiles"] = _signed_beta(*pair) if is_signed else dist.Beta(*pair)
        if (pull := pull_of_covariates(learned)) is not None:
            alpha, beta = pull.new_tensor(self.with_priors(0.5).membership_prior)
            alpha, beta = learned.get("membership_alpha", alpha), learned.get("membership_beta", beta)
            given["memberships"] = dist.Beta(priors.moved(alpha, pull / 2), priors.moved(beta, -pull / 2))
        elif "membership_alpha" in learned:
            given["memberships"] = dist.Beta(learned["membership_alpha"], learned["membership_beta"])
        return given

    def _explaining(self) -> tuple[str, ...]:
        names = ("covariate_effect", "membership_alpha", "membership_beta")
        return tuple(name for name in names if name in self.learned_priors()) if self._covariates() else ()

    def _softened(self, learned: Params) -> Params:
        return priors.softened(learned, self.n_components)

    def _with_typical_priors(self, learned: Params) -> Self:
        return replace(
            self,
            profile_prior=self.profile_prior or priors.typical_beta(learned, "profile"),
            membership_prior=self.membership_prior or priors.typical_beta(learned, "membership"),
        )

    def probability(self, params: Params) -> Tensor:
        activities, weights = params["memberships"], params["profiles"]
        if self.mixing == "sigmoid":
            return torch.sigmoid(SIGMOID_GAIN * activities @ weights)
        if self.mixing == "noisy_or":
            return 1 - (1 - params["leak"].unsqueeze(-2)) * _all_silent(activities, weights)
        on, off = weights.clamp(min=0), (-weights).clamp(min=0)
        vote_on, vote_off = activities @ on, activities @ off
        for_one = vote_on * (2 - _all_silent(activities, on)) + vote_off * _all_silent(activities, off)
        return (for_one + SILENT_VOTE) / (2 * (vote_on + vote_off + SILENT_VOTE))


def _signed_beta(alpha: Tensor | float, beta: Tensor | float) -> dist.AffineBeta:
    """A Beta over [-1, 1]. Pyro would make bounds that are plain numbers into tensors on the CPU."""
    one = alpha.new_ones(()) if isinstance(alpha, Tensor) else torch.ones(())
    return dist.AffineBeta(alpha, beta, loc=-one, scale=2 * one)


def _all_silent(activities: Tensor, strengths: Tensor) -> Tensor:
    """prod_k (1 - m c), one cause at a time so that no (observation, attribute, component) array is made."""
    product = 1 - activities[..., :1] * strengths[..., :1, :]
    for k in range(1, strengths.shape[-2]):
        product = product * (1 - activities[..., k : k + 1] * strengths[..., k : k + 1, :])
    return product
