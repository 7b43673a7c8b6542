"""Beta priors: of profiles, activities and detection."""

from dataclasses import dataclass
from typing import ClassVar

import pyro.distributions as dist
import torch
from torch import Tensor

from ..parameter import Parameter, Params
from .concentrations import Adaptive, Setting, concentrations, moved

#: A column's weights are log-normal, with a median of 1.
WEIGHT_LOG_SD = 1.0
SIDES = ("alpha", "beta")
ENOUGH_ROWS = 40

#: A Beta's (alpha, beta), or one such pair for each component.
Pairs = tuple[float, float] | tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class Betas(Adaptive):
    """A Beta over [low, 1], with its own two concentrations for each component.

    With u the pull of its terms, a value's Beta is Beta(alpha exp(u / 2), beta exp(-u / 2)), so u adds to the
    log-odds of its mean.

    Attributes
    ----------
    subject
        The concentrations are "<subject>_alpha" and "<subject>_beta".
    fixed
        The concentrations, or None to learn them.
    mean, worth
        Where they are not learned, they are those of so many observations with this mean. None stands for
        the table's share of ones.
    """

    subject: str
    fixed: Pairs | None = None
    mean: float | None = None
    worth: float = 1.0
    low: float = 0.0

    @property
    def names(self) -> tuple[str, ...]:
        """Those of the two concentrations."""
        return tuple(f"{self.subject}_{side}" for side in SIDES)

    @property
    def learns(self) -> bool:
        """Where every profile is known, there is nothing to learn from."""
        return not self.fixed and (self.setting.dims[:1] != ("component",) or self.setting.known.n_free > 0)

    def latent(self) -> dict[str, Parameter]:
        dims = ("component",) * ("component" in self.setting.dims)
        return (concentrations(*self.names, dims=dims) if self.learns else {}) | super().latent()

    def usual(self) -> dict[str, Tensor]:
        mean = min(max(self.setting.density if self.mean is None else self.mean, 0.02), 0.98)
        pairs = torch.tensor(self.fixed or (self.worth * mean, self.worth * (1 - mean)))
        return dict(zip(self.names, pairs.unbind(-1), strict=True))

    def concentrations(self, given: Params) -> tuple[Tensor, Tensor]:
        alpha, beta = (given[name] for name in self.names)
        if "attribute" in self.setting.dims:
            alpha, beta = alpha[..., None], beta[..., None]
        pull = self.pull(given)
        return (alpha, beta) if pull is None else (moved(alpha, pull / 2), moved(beta, -pull / 2))

    def distribution(self, given: Params) -> dist.TorchDistribution:
        alpha, beta = self.concentrations(given)
        if not self.low:
            return dist.Beta(alpha, beta)
        # Pyro would make bounds that are plain numbers into tensors on the CPU.
        low = alpha.new_tensor(self.low)
        return StretchedBeta(alpha, beta, loc=low, scale=1 - low)


@dataclass(frozen=True)
class Sharp(Betas):
    """A prior with exact zeros, for tables with enough rows.

    With fewer, saying where a cause speaks costs more than even a perfect cause repays, and all would fade.
    """

    @property
    def plain(self) -> Betas:
        """The learned Beta that takes its place."""
        return Betas(self.subject, mean=self.mean, low=self.low)

    def settled(self, setting: Setting) -> Betas:  # type: ignore[override]
        is_enough = setting.n_rows >= ENOUGH_ROWS or setting.known.labels
        return super().settled(setting) if is_enough else self.plain.settled(setting)


class StretchedBeta(dist.AffineBeta):
    """A guide's float32 draw can round to a bound, where Pyro's own density is infinite."""

    def log_prob(self, value: Tensor) -> Tensor:
        margin = torch.finfo(value.dtype).eps * self.scale
        return super().log_prob(value.clamp(self.low + margin, self.high - margin))


@dataclass(frozen=True)
class ColumnBetas(Betas):
    """Value (k, t) has Beta(alpha[k] w[t], beta[k] v[t]). The weights let columns differ in prevalence."""

    weights: ClassVar[tuple[str, ...]] = ("attribute_alpha", "attribute_beta")

    def latent(self) -> dict[str, Parameter]:
        weight = Parameter(("attribute",), dist.LogNormal(0.0, WEIGHT_LOG_SD))
        return super().latent() | dict.fromkeys(self.weights * self.learns, weight)

    def usual(self) -> dict[str, Tensor]:
        return super().usual() | dict.fromkeys(self.weights, torch.ones(1))

    def concentrations(self, given: Params) -> tuple[Tensor, Tensor]:
        alpha, beta = super().concentrations(given)
        return alpha * given[self.weights[0]].unsqueeze(-2), beta * given[self.weights[1]].unsqueeze(-2)
