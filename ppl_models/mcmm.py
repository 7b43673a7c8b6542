"""Saund's Multiple Cause Mixture Model."""

from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, ClassVar

import pyro.distributions as dist
import torch
from torch import Tensor

from .arguments import one_of, settle
from .informed import Informed
from .parameter import Parameter, Params
from .priors import Activities, Betas, Weights
from .priors.given import WHOLE, beta_prior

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

        memberships  m[n, k] ~ Activities    0, 1 or in between       (observation, component)
        profiles     c[k, t] ~ Weights       in [-1, 1], and often 0  (component, attribute)

    Over the positive and the negative weights in turn, S = sum_k m |c| and O = 1 - prod_k (1 - m |c|).
    Saund's (1994) "signed" mixing is r = (S+ O+ - S- O-) / (S+ + S-), and P(x = 1) = (1 + r) / 2. The
    program adds each row's log-likelihood with ``pyro.factor``. The priors and "noisy_or" are our
    additions.

    Parameters
    ----------
    n_components
        The most causes. A fit drops those that the table does not need, unless a prior is set or there are
        fewer than 40 rows.
    mixing
        "signed"; "sigmoid", P = sigmoid(6 sum_k m c), the weighted sum that the paper argues against; or
        "noisy_or", P = 1 - (1 - leak[t]) prod_k (1 - m c), with c in [0, 1] and a third parameter,
        "leak" (attribute,) ~ Beta(0.5, 5).
    profile_prior, membership_prior
        Each a Beta's (alpha, beta), or None to learn the prior. One number stands for a
        symmetric Beta, and a signed weight's Beta is stretched over [-1, 1]. Each may also be one pair for
        each cause, or a Pyro distribution or `Prior` of the values themselves.
    covariates
        A formula over the metadata. With u = covariate_effect[k] @ terms, u adds to the log-odds that the
        cause is active, or under a Beta to those of its mean. The terms are standardised, and
        "covariate_effect" (component, covariate) is learned as under `AspectBernoulli`.
    labels
        A metadata column. In a row with a label, the cause of that name is active and those of the other
        labels are not. Causes without a name are free in every row.
    """

    mixing: str = "signed"
    profile_prior: Any = None
    membership_prior: Any = None
    _: KW_ONLY
    covariates: str | None = None
    labels: str | None = None

    uses_factor: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("mixing", self.mixing, MIXING_FUNCTIONS)
        for name, low in ("profile_prior", -float(self.mixing != "noisy_or")), ("membership_prior", 0.0):
            prior = getattr(self, name)
            prior = (prior, prior) if isinstance(prior, Real) else prior
            settle(self, **{name: beta_prior(name, prior, self.n_components, low)})

    def parameters(self) -> dict[str, Parameter]:
        of_weights, of_activities = self.profile_prior, self.membership_prior
        has_leak = self.mixing == "noisy_or"
        if not isinstance(of_weights, WHOLE):
            # Signed weights start from a symmetric prior, so one that is left free centres on "don't care".
            family = Betas if of_weights else Weights
            of_weights = family("profile", of_weights, mean=None if has_leak else 0.5, low=has_leak - 1.0)
        if not isinstance(of_activities, WHOLE):
            family = Betas if of_activities else Activities
            of_activities = family("membership", of_activities, mean=min(0.5, 2 / self.n_components))
        return {
            "profiles": Parameter(("component", "attribute"), of_weights),
            **({"leak": Parameter(("attribute",), dist.Beta(*LEAK_PRIOR))} if has_leak else {}),
            "memberships": Parameter(("observation", "component"), of_activities),
        }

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


def _all_silent(activities: Tensor, strengths: Tensor) -> Tensor:
    """prod_k (1 - m c), one cause at a time so that no (observation, attribute, component) array is made."""
    product = 1 - activities[..., :1] * strengths[..., :1, :]
    for k in range(1, strengths.shape[-2]):
        product = product * (1 - activities[..., k : k + 1] * strengths[..., k : k + 1, :])
    return product
