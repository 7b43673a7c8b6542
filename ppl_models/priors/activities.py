"""The prior of a cause's activities: off in most rows, and in the others mostly at full strength."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import pyro.distributions as dist
import torch
from torch import Tensor

from ..parameter import Parameter, Params
from .betas import Sharp
from .concentrations import Adaptive

#: The Betas of the two shares. Under the first, a cause may well be active in no row at all.
ACTIVE_PRIOR, GRADED_PRIOR = (0.2, 1.0), (0.5, 0.5)
#: The Beta that stands in for the exact values has at least these concentrations, in sum and each.
LEAST_WORTH, LEAST_CONCENTRATION = 0.2, 1e-3


@dataclass(frozen=True)
class Activities(Sharp):
    """Cause k is active with the chance active_share[k], and the terms' pull adds to those log-odds.

    An active cause has the activity 1, or with the chance graded_share[k] a uniform one. In a row with a
    label, that cause is active and the other labels' causes are not. Without these values or labels, as in a
    model's plain program, it is the Beta of `Betas`.
    """

    subject: str = "membership"

    active: ClassVar[str] = "active_share"
    graded: ClassVar[str] = "graded_share"

    def latent(self) -> dict[str, Parameter]:
        return {
            self.active: Parameter(("component",), dist.Beta(*ACTIVE_PRIOR)),
            self.graded: Parameter(("component",), dist.Beta(*GRADED_PRIOR)),
        } | Adaptive.latent(self)

    def distribution(self, given: Params) -> dist.TorchDistribution:
        if self.active not in given and "labels" not in given:
            return super().distribution(given)
        chances = self._log_odds(given).sigmoid()
        if "labels" in given:
            is_told, labels = self._told(given)
            chances = torch.where(is_told, labels.to(chances), chances)
        return Switches(chances, given.get(self.graded, chances.new_ones(())))

    def log_factor(self, given: Params) -> Tensor | None:
        if "labels" not in given:
            return None
        (is_told, labels), odds = self._told(given), self._log_odds(given)
        return (is_told * torch.nn.functional.logsigmoid((2 * labels - 1) * odds)).sum(-1)

    def _log_odds(self, given: Params) -> Tensor:
        alpha, beta = (given[name] for name in self.names)
        share, pull = given.get(self.active, alpha / (alpha + beta)), self.pull(given)
        return share.logit(torch.finfo(share.dtype).eps) + (0 if pull is None else pull)

    def _told(self, given: Params) -> tuple[Tensor, Tensor]:
        """A mask (row, component) of what the labels tell, and the labels in that shape."""
        known = self.setting.known
        labels = given["labels"][..., : len(known.labelled)]
        labels = torch.nn.functional.pad(labels, (0, known.n_nameless))
        is_named = torch.arange(known.n_components, device=labels.device) < len(known.labelled)
        return labels.bool().any(-1, keepdim=True) & is_named, labels


class Switches(dist.Beta):
    """Values that are 0, or with the chance ``active`` are 1, or with the further chance ``graded`` uniform.

    Draws are exact. A method that follows gradients needs a density, and gets that of a Beta with the same
    mean and nearly the same variance.
    """

    has_rsample = False

    def __init__(self, active: Tensor, graded: Tensor) -> None:
        self.active, self.graded = torch.broadcast_tensors(active, graded)
        mean = self.active * (1 - self.graded / 2)
        between = self.graded / 6
        worth = LEAST_WORTH + between / (1 - 2 * self.graded / 3 - mean * (1 - self.graded / 2)).clamp(
            min=1e-6
        )
        super().__init__(*((worth * each).clamp(min=LEAST_CONCENTRATION) for each in (mean, 1 - mean)))

    def expand(self, batch_shape: Sequence[int], _instance: object = None) -> "Switches":
        return Switches(self.active.expand(batch_shape), self.graded)

    @property
    def mean(self) -> Tensor:
        return self.active * (1 - self.graded / 2)

    def sample(self, sample_shape: torch.Size = torch.Size()) -> Tensor:  # type: ignore[override]  # noqa: B008
        first, second, level = torch.rand((3, *sample_shape, *self.batch_shape)).to(self.active)
        return (first < self.active) * torch.where(second < self.graded, level, 1)

    def log_prob(self, value: Tensor) -> Tensor:
        margin = torch.finfo(value.dtype).eps
        return super().log_prob(value.clamp(margin, 1 - margin))
