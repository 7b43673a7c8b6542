"""Terms whose facts are columns of numbers, each with a coefficient."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import constraints

from ..parameter import Coefficients, Parameter, Params
from .term import LOG_SCALE, Term

#: What one standard deviation of effort does to log-odds is normal, with a mean of 0.
EFFECT_SD = 1.0
#: A covariate's effects share an unknown standard deviation: 90% of it lies between 0.3 and 1.5.
COVARIATE_DF, COVARIATE_SCALE = 3.0, 0.5


@dataclass(frozen=True, eq=False)
class Slopes(Term):
    """Normal coefficients."""

    @property
    def labels(self) -> tuple[str, ...]:
        return self.basis.terms

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for names in self.basis.sources for name in names))

    def facts(self, metadata: pd.DataFrame) -> np.ndarray:
        return self.basis.matrix(metadata)

    def _product(self, facts: Tensor, coefficients: Tensor, latent: Params) -> Tensor:
        return torch.einsum("...p,...kp->...k", facts, coefficients)

    def latent(self) -> dict[str, Parameter]:
        return {}

    def distribution(self, given: Params) -> dist.TorchDistribution:
        return dist.Normal(torch.zeros(self.shape), EFFECT_SD)


@dataclass(frozen=True, eq=False)
class Shrunk(Slopes):
    """A column's coefficients share a variance that is learned. With ``is_pooled``, so is the usual one."""

    is_pooled: bool = False

    @property
    def df(self) -> float:
        return COVARIATE_DF

    def latent(self) -> dict[str, Parameter]:
        return Term.latent(self) if self.is_pooled else {}

    def distribution(self, given: Params) -> dist.TorchDistribution:
        scale = given[self.scale] if self.is_pooled else torch.tensor(COVARIATE_SCALE)
        if not self.use.axis:
            return dist.StudentT(self.df, scale.new_zeros(self.shape), scale.unsqueeze(-1))
        return ColumnsStudentT(torch.tensor(self.df), scale, self.shape)


@dataclass(frozen=True, eq=False)
class Varying(Slopes):
    """Each column's coefficients have a learned scale, and heavy tails: a few may lie far from the rest."""

    @property
    def df(self) -> float:
        return COVARIATE_DF

    def latent(self) -> dict[str, Parameter]:
        return {
            self.scale: Coefficients((self.last_axis,), dist.LogNormal(*LOG_SCALE).expand(self.shape[1:]))
        }

    def distribution(self, given: Params) -> dist.StudentT:
        scales = given[self.scale].unsqueeze(-2)
        return dist.StudentT(self.df, scales.new_zeros(self.shape), scales)

    def coloured(self, white: Tensor, given: Params) -> tuple[Tensor, Tensor]:
        scales = given[self.scale]
        return white * scales.unsqueeze(-2), self.use.size * scales.log().sum(-1)


class ColumnsStudentT(dist.TorchDistribution):
    """A matrix whose columns are normal about 0, each with an unknown variance that is integrated out.

    ::

        1 / variance[j] ~ Gamma(df / 2, rate df scale^2 / 2)        value[i, j] ~ Normal(0, variance[j])

    So a term that moves no component is shrunk hard, and one that moves many is left free.
    """

    arg_constraints: ClassVar[dict] = {"df": constraints.positive, "scale": constraints.positive}
    support = constraints.independent(constraints.real, 2)
    has_rsample = True

    def __init__(self, df: Tensor, scale: Tensor, shape: Sequence[int]) -> None:
        self.df, self.scale = df, scale
        super().__init__(scale.shape, torch.Size(shape))

    def expand(self, batch_shape: Sequence[int], _instance: object = None) -> "ColumnsStudentT":
        return ColumnsStudentT(self.df, self.scale.expand(batch_shape), self.event_shape)

    @property
    def mean(self) -> Tensor:
        return self.scale.new_zeros(self.shape())

    @property
    def variance(self) -> Tensor:
        return (self.scale[..., None, None] ** 2 * self.df / (self.df - 2)).expand(self.shape())

    def rsample(self, sample_shape: torch.Size = torch.Size()) -> Tensor:  # type: ignore[override]  # noqa: B008
        shape, df = self.shape(sample_shape), self.df.to(self.scale)
        precisions = dist.Gamma(df / 2, df / 2).rsample((*shape[:-2], 1, shape[-1]))
        return self.scale[..., None, None] * self.scale.new_empty(shape).normal_() / precisions.sqrt()

    def log_prob(self, value: Tensor) -> Tensor:
        df, size = self.df.to(value), self.event_shape[0]
        worth = df * self.scale.to(value)[..., None] ** 2
        constant = ((df + size) / 2).lgamma() - (df / 2).lgamma() - size / 2 * (torch.pi * worth).log()
        return (constant - (df + size) / 2 * ((value**2).sum(-2) / worth).log1p()).sum(-1)
