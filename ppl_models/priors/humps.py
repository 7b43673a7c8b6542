"""The prior of profiles whose values gather about two levels, wherever those lie.

The cells fix only the product of memberships and profiles. One learned Beta can have two humps only at 0 and
1, so it would pull the profiles out to there and blend the rows to match.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import constraints
from torch.nn.functional import logsigmoid

from ..parameter import Parameter, Params
from .betas import Betas
from .concentrations import Adaptive

#: A hump's two concentrations sum to more than this, so that it cannot itself have two peaks.
LEAST_CONCENTRATION = 2.0
#: A value's concentrations stop here. Beyond, rounding in float32 would steer a chain.
LIMITS = (1e-8, 1e4)
LEVEL_SD = 2.0
#: The mean and sd of the logarithms of the gap, of a sum's excess over the least one, and of a spread.
LOG_GAP, LOG_EXCESS, LOG_SPREAD = (1.2, 0.7), (2.0, 1.5), (-0.7, 1.0)
#: A component's share of high values is a symmetric Beta with this concentration.
SHARE_COUNT = 2.0


@dataclass(frozen=True)
class TwoHumps(Betas):
    """Value (k, t) has the high hump's Beta with the chance high_share[k], and otherwise the low one's.

    The humps' means have the log-odds profile_level -+ profile_gap / 2, and their concentrations sum to 2
    more than their sharpness. Columns differ: attribute_alpha and attribute_beta, to the power
    attribute_spread, multiply the concentrations; and attribute_odds, to the power odds_spread, the odds.
    The pull of any terms adds to the log-odds too. Without these values, as in a model's plain program, it is
    the one Beta of `Betas`.
    """

    subject: str = "profile"

    scalars: ClassVar[tuple[str, ...]] = (
        "profile_level",
        "profile_gap",
        "low_sharpness",
        "high_sharpness",
        "attribute_spread",
        "odds_spread",
    )
    weights: ClassVar[tuple[str, ...]] = ("attribute_alpha", "attribute_beta", "attribute_odds")
    share: ClassVar[str] = "high_share"

    @property
    def usual_level(self) -> float:
        density = min(max(self.setting.density, 1e-4), 1 - 1e-4)
        return math.log(density / (1 - density))

    def latent(self) -> dict[str, Parameter]:
        if not self.learns:
            return {}
        laws = LOG_GAP, LOG_EXCESS, LOG_EXCESS, LOG_SPREAD, LOG_SPREAD
        priors = dist.Normal(self.usual_level, LEVEL_SD), *(dist.LogNormal(*each) for each in laws)
        return (
            {name: Parameter((), prior) for name, prior in zip(self.scalars, priors, strict=True)}
            | {self.share: Parameter(("component",), dist.Beta(SHARE_COUNT, SHARE_COUNT))}
            | dict.fromkeys(self.weights, Parameter(("attribute",), dist.LogNormal(0.0, 1.0)))
            | Adaptive.latent(self)
        )

    def distribution(self, given: Params) -> dist.TorchDistribution:
        if self.share not in given:
            return super().distribution(given)
        level, gap, low, high, spread, of_odds = (given[name][..., None, None, None] for name in self.scalars)
        odds, total = (
            torch.cat([level - gap / 2, level + gap / 2], -1),
            LEAST_CONCENTRATION + torch.cat([low, high], -1),
        )
        ones, zeros = (given[name][..., None, :, None] ** spread for name in self.weights[:2])
        alpha, beta = total * odds.sigmoid() * ones, total * (-odds).sigmoid() * zeros
        by_column = of_odds[..., 0] * given[self.weights[2]].log().unsqueeze(-2)
        if (pull := self.pull(given)) is not None:
            by_column = by_column + pull
        return BetaPair(
            alpha.clamp(*LIMITS), beta.clamp(*LIMITS), given[self.share].logit().unsqueeze(-1) + by_column
        )


class BetaPair(dist.TorchDistribution):
    """A mixture of two Betas, whose concentrations are (..., 2). ``odds`` (...) are the second's log-odds."""

    arg_constraints: ClassVar[dict] = {}
    support = constraints.unit_interval

    def __init__(self, alpha: Tensor, beta: Tensor, odds: Tensor) -> None:
        self.alpha, self.beta, self.odds = alpha, beta, odds
        super().__init__(torch.broadcast_shapes(alpha.shape[:-1], odds.shape))

    def expand(self, batch_shape: Sequence[int], _instance: object = None) -> "BetaPair":
        return BetaPair(self.alpha, self.beta, self.odds.expand(batch_shape))

    @property
    def log_shares(self) -> Tensor:
        return logsigmoid(torch.stack([-self.odds, self.odds], -1))

    @property
    def mean(self) -> Tensor:
        return (self.log_shares.exp() * self.alpha / (self.alpha + self.beta)).sum(-1)

    @property
    def variance(self) -> Tensor:
        each = dist.Beta(self.alpha, self.beta)
        return (self.log_shares.exp() * (each.variance + each.mean**2)).sum(-1) - self.mean**2

    def one_of_them(self, sample_shape: Sequence[int] = ()) -> dist.Beta:
        """Draw which Beta each value has."""
        is_second = torch.rand(self.shape(torch.Size(sample_shape))) < self.odds.sigmoid()
        alpha, beta = (torch.where(is_second, each[..., 1], each[..., 0]) for each in (self.alpha, self.beta))
        return dist.Beta(alpha, beta)

    def sample(self, sample_shape: torch.Size = torch.Size()) -> Tensor:  # type: ignore[override]  # noqa: B008
        return self.one_of_them(sample_shape).sample()

    def log_prob(self, value: Tensor) -> Tensor:
        logits = value.logit(torch.finfo(value.dtype).eps)
        return self.log_prob_of_logits(logits) - logsigmoid(logits) - logsigmoid(-logits)

    def log_prob_of_logits(self, logits: Tensor) -> Tensor:
        alpha, beta, logits = self.alpha, self.beta, logits.unsqueeze(-1)
        constant = self.log_shares + ((alpha + beta).lgamma() - alpha.lgamma() - beta.lgamma())
        return (constant + alpha * logsigmoid(logits) + beta * logsigmoid(-logits)).logsumexp(-1)
