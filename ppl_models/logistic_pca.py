"""Logistic principal component analysis."""

from dataclasses import dataclass
from typing import ClassVar

import pyro.distributions as dist
import torch
from torch import Tensor

from .arguments import concentration, settle
from .model import Model
from .parameter import Parameter, Params

INTERCEPT_SCALE = 3.0
LOG_ODDS_SCALE = 2.0


@dataclass(frozen=True)
class LogisticPCA(Model):
    """The log-odds of the table have low rank. Components are identified only up to a rotation.

    ::

        memberships  u[n, k] ~ Normal(0, 1)                 scores    (observation, component)
        profiles     v[k, t] ~ Normal(0, profile_scale)     loadings  (component, attribute)
        intercept    b[t]    ~ Normal(0, 3)                           (attribute,)
                     x[n, t] ~ Bernoulli(sigmoid(u @ v + b))

    Parameters
    ----------
    n_components
        The rank.
    profile_scale
        The loadings' prior standard deviation. None stands for 2 / sqrt(n_components), which gives
        u @ v a standard deviation of 2 at any rank.
    """

    profile_scale: float | None = None

    symmetry: ClassVar[str] = "rotation"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.profile_scale is not None:
            settle(self, profile_scale=concentration("profile_scale", self.profile_scale))

    def parameters(self) -> dict[str, Parameter]:
        scale = self.profile_scale or LOG_ODDS_SCALE / self.n_components**0.5
        return {
            "profiles": Parameter(("component", "attribute"), dist.Normal(0.0, scale)),
            "intercept": Parameter(("attribute",), dist.Normal(0.0, INTERCEPT_SCALE)),
            "memberships": Parameter(("observation", "component"), dist.Normal(0.0, 1.0)),
        }

    def probability(self, params: Params) -> Tensor:
        return torch.sigmoid(params["memberships"] @ params["profiles"] + params["intercept"].unsqueeze(-2))
