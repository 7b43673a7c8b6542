"""The Dirichlet prior of shares of the components, with the phantoms' own rate, covariates and labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import constraints

from ..parameter import Parameter, Params
from .concentrations import Adaptive, concentrations, moved

#: A labelled row's Dirichlet has this for its component and 1 for the others, which leaves each a millionth.
#: A tiny value for the others would not do: enough cells overrule it, and a mode ignores it.
MEMBER_CONCENTRATION = 1e6


@dataclass(frozen=True)
class Shares(Adaptive):
    """A row's shares are Dirichlet(gamma exp(u)), with u the pull of the terms.

    Phantoms have a rate of their own: with r their shares, (r, 1 - sum r) ~ Dirichlet(their gamma, signal).
    A labelled row belongs wholly, but for phantoms, to its component, and its label is one draw from gamma.

    Attributes
    ----------
    fixed
        gamma, as one number or one for each component; or None to learn it, and the signal.
    start
        gamma where it is not learned. None stands for 1 / K.
    """

    fixed: float | tuple[float, ...] | None = None
    start: float | None = None

    gamma: ClassVar[str] = "membership_alpha"
    signal: ClassVar[str] = "signal_alpha"

    def latent(self) -> dict[str, Parameter]:
        if self.fixed:
            return super().latent()
        of_signal = concentrations(self.signal, dims=()) if self.setting.known.phantoms else {}
        return concentrations(self.gamma) | of_signal | super().latent()

    def usual(self) -> dict[str, Tensor]:
        size = self.setting.known.n_components
        return {self.gamma: torch.tensor(self.fixed or self.start or 1 / size).expand(size)}

    def distribution(self, given: Params) -> dist.TorchDistribution:
        gamma, known, signal = self._moved(given), self.setting.known, given.get(self.signal)
        if "labels" in given and "observation" in self.setting.dims:
            members = given["labels"]
            is_real = torch.arange(known.n_components, device=gamma.device) < known.n_real
            certain = (members * MEMBER_CONCENTRATION).clamp(min=1)
            gamma = torch.where(members.any(-1, keepdim=True) & is_real, certain, gamma)
        of_aspects = ("labels", *(term.fact for term in self.setting.terms if term.use.axis))
        if signal is None and known.phantoms and given.keys() & of_aspects:
            # What is known of a row's aspects must not crowd out its phantoms.
            signal = given[self.gamma][..., : known.n_real].sum(-1)
        return dist.Dirichlet(gamma) if signal is None else NestedDirichlet(gamma, signal, known.n_real)

    def log_factor(self, given: Params) -> Tensor | None:
        if "labels" not in given or "observation" not in self.setting.dims:
            return None
        real = slice(self.setting.known.n_real)
        return (given["labels"][..., real] * self._moved(given)[..., real].log().log_softmax(-1)).sum(-1)

    def _moved(self, given: Params) -> Tensor:
        pull = self.pull(given)
        return given[self.gamma] if pull is None else moved(given[self.gamma], pull)


class NestedDirichlet(dist.TorchDistribution):
    """Shares whose first ``n_inner`` divide a total that has a concentration of its own.

    ::

        (total, others...) ~ Dirichlet(total_concentration, concentration[n_inner:])
        inner shares       ~ total * Dirichlet(concentration[:n_inner])

    It is the plain Dirichlet where ``total_concentration`` (...) is the sum of the inner ``concentration``
    (..., component).
    """

    arg_constraints: ClassVar[dict] = {
        "concentration": constraints.independent(constraints.positive, 1),
        "total_concentration": constraints.positive,
    }
    support = constraints.simplex
    has_rsample = True

    def __init__(self, concentration: Tensor, total_concentration: Tensor, n_inner: int) -> None:
        batch = torch.broadcast_shapes(concentration.shape[:-1], total_concentration.shape)
        self.concentration, self.n_inner = concentration.expand(*batch, -1), n_inner
        self.total_concentration = total_concentration.expand(batch)
        super().__init__(batch, concentration.shape[-1:])

    def expand(self, batch_shape: Sequence[int], _instance: object = None) -> "NestedDirichlet":
        return NestedDirichlet(self.concentration, self.total_concentration.expand(batch_shape), self.n_inner)

    def levels(self) -> tuple[Tensor, Tensor]:
        """The concentrations of the inner Dirichlet, and of the outer one, whose first is the total's."""
        inner, others = self.concentration[..., : self.n_inner], self.concentration[..., self.n_inner :]
        return inner, torch.cat([self.total_concentration.unsqueeze(-1), others], -1)

    @property
    def mean(self) -> Tensor:
        inner, outer = (each / each.sum(-1, keepdim=True) for each in self.levels())
        return torch.cat([inner * outer[..., :1], outer[..., 1:]], -1)

    def rsample(self, sample_shape: torch.Size = torch.Size()) -> Tensor:  # type: ignore[override]  # noqa: B008
        inner, outer = (dist.Dirichlet(each).rsample(sample_shape) for each in self.levels())
        return torch.cat([inner * outer[..., :1], outer[..., 1:]], -1)

    def log_prob(self, value: Tensor) -> Tensor:
        logs = value.clamp(min=torch.finfo(value.dtype).tiny).log()
        return self.log_prob_of_logs(logs) - logs.sum(-1)

    def log_prob_of_logs(self, logs: Tensor) -> Tensor:
        """The density (...) in softmax coordinates, from the shares' logarithms (..., component)."""
        inner, outer = self.levels()
        tilt = (outer[..., 0] - inner.sum(-1)) * logs[..., : self.n_inner].logsumexp(-1)
        return (self.concentration * logs).sum(-1) + tilt - log_beta(inner) - log_beta(outer)


def log_beta(concentration: Tensor) -> Tensor:
    """A Dirichlet's log normaliser (...), from its concentrations (..., category)."""
    return concentration.lgamma().sum(-1) - concentration.sum(-1).lgamma()
