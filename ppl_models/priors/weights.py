"""The prior of a cause's weights, which gather about "off", "don't care" and "on", wherever those lie.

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
from .betas import Betas

#: The mean and sd of the logarithm of a level, and of the two widths.
LOG_LEVEL, LOG_WIDTHS = (0.7, 0.8), ((-1.2, 0.7), (-0.7, 0.7))
#: The idle hump's least share, and the rows from which it holds in full.
LEAST_IDLE, ENOUGH_ROWS = 0.5, 100
NODES, MASSES = np.polynomial.hermite_e.hermegauss(21)
MASSES /= MASSES.sum()


@dataclass(frozen=True)
class ThreeHumps(Betas):
    """The log-odds of value (k, t) within [low, 1] are normal about one of three centres.

    With the chance idle_share[k] that is the `origin`, and the sd is idle_width. Otherwise the sd is
    active_width, and the centre is on_level[k] above the origin with the chance on_share[k], or else
    off_level[k] below it. Without these values, as in a model's plain program, it is the one Beta of `Betas`.
    """

    subject: str = "profile"

    levels: ClassVar[tuple[str, ...]] = ("off_level", "on_level")
    widths: ClassVar[tuple[str, ...]] = ("idle_width", "active_width")
    shares: ClassVar[tuple[str, ...]] = ("idle_share", "on_share")

    @property
    def origin(self) -> float:
        """The log-odds of the usual value: 0 for a signed weight, and otherwise the table's share of ones."""
        mean = min(max(self.setting.density if self.mean is None else self.mean, 1e-4), 1 - 1e-4)
        return math.log(mean / (1 - mean))

    @property
    def least_idle(self) -> float:
        """An idle hump that could empty would do so wherever weak votes can imitate silence.

        But with few rows the cells cannot hold a weight against it, and whole causes would fade. Weights
        without a sign are silent in the off hump, and need no such share.
        """
        return LEAST_IDLE * min(1, self.setting.n_rows / ENOUGH_ROWS) * (self.low < 0)

    def latent(self) -> dict[str, Parameter]:
        # These make the three humps' shares of the rest uniform.
        laws = dist.AffineBeta(1.0, 2.0, self.least_idle, 1 - self.least_idle), dist.Beta(1.0, 1.0)
        of_shares = (Parameter(("component",), law) for law in laws)
        of_widths = (Parameter((), dist.LogNormal(*each)) for each in LOG_WIDTHS)
        return dict.fromkeys(self.levels, Parameter(("component",), dist.LogNormal(*LOG_LEVEL))) | dict(
            zip((*self.widths, *self.shares), (*of_widths, *of_shares), strict=True)
        )

    def distribution(self, given: Params) -> dist.TorchDistribution:
        if self.levels[0] not in given:
            return super().distribution(given)
        off, on, idle, is_on = (given[name][..., None, None] for name in (*self.levels, *self.shares))
        narrow, wide = (given[name][..., None, None, None] for name in self.widths)
        return LogitNormals(
            self.origin + torch.cat([-off, torch.zeros_like(on), on], -1),
            torch.cat([wide, narrow, wide], -1),
            torch.cat([(1 - idle) * (1 - is_on), idle, (1 - idle) * is_on], -1),
            self.low,
        )


class LogitNormals(dist.TorchDistribution):
    """Values in [low, 1] whose log-odds are a mixture of normals. The three tensors are (..., hump)."""

    arg_constraints: ClassVar[dict] = {}

    def __init__(self, centres: Tensor, widths: Tensor, shares: Tensor, low: float) -> None:
        self.centres, self.widths, self.shares = torch.broadcast_tensors(centres, widths, shares)
        self.low = low
        super().__init__(self.centres.shape[:-1])

    @property
    def support(self) -> constraints.Constraint:
        return constraints.interval(self.low, 1.0)

    def expand(self, batch_shape: Sequence[int], _instance: object = None) -> "LogitNormals":
        return LogitNormals(self.centres.expand(*batch_shape, -1), self.widths, self.shares, self.low)

    def _moment(self, power: int) -> Tensor:
        nodes, masses = (self.centres.new_tensor(each) for each in (NODES, MASSES))
        values = self._value(self.centres[..., None] + self.widths[..., None] * nodes)
        return (self.shares * (values**power @ masses)).sum(-1)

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
        return self._value(each.gather(-1, humps[..., None])[..., 0])

    def log_prob(self, value: Tensor) -> Tensor:
        logits = ((value - self.low) / (1 - self.low)).logit(torch.finfo(value.dtype).eps)
        slope = logsigmoid(logits) + logsigmoid(-logits) + math.log(1 - self.low)
        return self.log_prob_of_logits(logits) - slope

    def log_prob_of_logits(self, logits: Tensor) -> Tensor:
        gaps = (logits.unsqueeze(-1) - self.centres) / self.widths
        return ((self.shares / self.widths).log() - gaps**2 / 2).logsumexp(-1) - math.log(2 * math.pi) / 2
