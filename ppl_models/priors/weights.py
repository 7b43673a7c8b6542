"""The prior of a cause's weights: most are "don't care", and the others gather about a level that is learned.

The cells fix only the products of activities and weights. One learned Beta can gather the weights only at
their bounds, so it would pull them out to there and lower the activities to match.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import constraints
from torch.nn.functional import logsigmoid

from ..parameter import Parameter, Params
from ..terms.local import ShiftedLogNormal
from .betas import Sharp

#: The mean and sd of the logarithm of a signed level, and those of an unsigned level itself.
LOG_LEVEL, UNSIGNED_LEVEL = (0.7, 0.8), (0.0, 2.5)
#: Those of the logarithm of the width beyond its least. A narrower hump would take weak weights for none.
LOG_WIDTH, LEAST_WIDTH = (-1.0, 0.8), 0.4
#: At least this share of signed weights are "don't care" a priori. Below it, causes that vote weakly on
#: everything would be cheaper to describe. Made-up counts would do that too, but overrule faint causes.
LEAST_IDLE = 0.5
#: The hump that stands in for "don't care": its sd if signed, and else its sd and its distance below the
#: log-odds of the table's density.
SIGNED_IDLE, UNSIGNED_IDLE = 0.25, (1.0, 3.0)
NODES, MASSES = np.polynomial.hermite_e.hermegauss(21)
MASSES /= MASSES.sum()


@dataclass(frozen=True)
class Weights(Sharp):
    """Weight (k, t) is 0 with the chance idle_share. Otherwise its log-odds within [low, 1] are normal.

    Their sd is active_width, and their mean on_level. A signed weight has that mean with the chance
    on_share, and else -off_level. Without these values, as in a model's plain program, it is the one Beta of
    `Betas`. Shares for each cause would let any set that covers all rows take over the constant columns.
    """

    subject: str = "profile"

    @property
    def is_signed(self) -> bool:
        return self.low < 0

    @property
    def least_idle(self) -> float:
        return LEAST_IDLE * self.is_signed

    def latent(self) -> dict[str, Parameter]:
        level = dist.LogNormal(*LOG_LEVEL) if self.is_signed else dist.Normal(*UNSIGNED_LEVEL)
        of_sides = {
            "off_level": Parameter((), level),
            "on_share": Parameter((), dist.Beta(1.0, 1.0)),
        }
        return {
            "idle_share": Parameter((), dist.Uniform(self.least_idle, 1.0)),
            "on_level": Parameter((), level),
            "active_width": Parameter((), ShiftedLogNormal(*LOG_WIDTH, LEAST_WIDTH)),
        } | (of_sides if self.is_signed else {})

    def distribution(self, given: Params) -> dist.TorchDistribution:
        if "on_level" not in given:
            return super().distribution(given)
        idle = given["idle_share"][..., None, None, None]
        on, width = (given[name][..., None, None, None] for name in ("on_level", "active_width"))
        if self.is_signed:
            is_on, off = given["on_share"][..., None, None, None], -given["off_level"][..., None, None, None]
            centres, narrow = [0 * on, on, off], SIGNED_IDLE
            shares = [idle, (1 - idle) * is_on, (1 - idle) * (1 - is_on)]
        else:
            (narrow, depth), density = UNSIGNED_IDLE, min(max(self.setting.density, 1e-4), 0.5)
            centres, shares = [0 * on + math.log(density / (1 - density)) - depth, on], [idle, 1 - idle]
        widths = [0 * width + narrow, *[width] * (len(centres) - 1)]
        return Votes(*(torch.cat(each, -1) for each in (centres, widths, shares)), self.low)  # type: ignore[call-arg, arg-type]


class Votes(dist.TorchDistribution):
    """Values in [low, 1] whose log-odds are a mixture of normals. The three tensors are (..., hump).

    A draw of the first hump is exactly 0. A method that follows gradients needs a density, and gets the hump.
    """

    arg_constraints: ClassVar[dict] = {}

    def __init__(self, centres: Tensor, widths: Tensor, shares: Tensor, low: float) -> None:
        self.centres, self.widths, self.shares = torch.broadcast_tensors(centres, widths, shares)
        self.low = low
        super().__init__(self.centres.shape[:-1])

    @property
    def support(self) -> constraints.Constraint:
        return constraints.interval(self.low, 1.0)

    def expand(self, batch_shape: Sequence[int], _instance: object = None) -> "Votes":
        return Votes(self.centres.expand(*batch_shape, -1), self.widths, self.shares, self.low)

    def _moment(self, power: int) -> Tensor:
        nodes, masses = (self.centres.new_tensor(each) for each in (NODES, MASSES))
        values = self._value(self.centres[..., None] + self.widths[..., None] * nodes)
        return (self.shares * (values**power @ masses))[..., 1:].sum(-1)

    @property
    def mean(self) -> Tensor:
        return self._moment(1)

    @property
    def variance(self) -> Tensor:
        return self._moment(2) - self.mean**2

    def _value(self, logits: Tensor) -> Tensor:
        return self.low + (1 - self.low) * logits.sigmoid()

    def sample(self, sample_shape: torch.Size = torch.Size()) -> Tensor:  # type: ignore[override]  # noqa: B008
        humps = dist.Categorical(self.shares).sample(sample_shape)
        each = dist.Normal(self.centres, self.widths).sample(sample_shape)
        return (humps > 0) * self._value(each.gather(-1, humps[..., None])[..., 0])

    def log_prob(self, value: Tensor) -> Tensor:
        logits = ((value - self.low) / (1 - self.low)).logit(torch.finfo(value.dtype).eps)
        logits = torch.where(value == 0, self.centres[..., 0], logits)
        slope = logsigmoid(logits) + logsigmoid(-logits) + math.log(1 - self.low)
        return self.log_prob_of_logits(logits) - slope

    def log_prob_of_logits(self, logits: Tensor) -> Tensor:
        gaps = (logits.unsqueeze(-1) - self.centres) / self.widths
        shares = self.shares.clamp(min=torch.finfo(logits.dtype).tiny)
        return ((shares / self.widths).log() - gaps**2 / 2).logsumexp(-1) - math.log(2 * math.pi) / 2
