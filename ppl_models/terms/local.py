"""Terms in which a row reads a few of many coefficients: those of its group, or of the knots near it.

The last coefficient belongs to no row of the table. It stands for a new level, or for what the knots leave
open at a new place, and so gives every prediction there the prior's uncertainty.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from ..parameter import Parameter, Params
from .design import Group, Smooth
from .places import JITTER, Knots, correlation
from .term import Term

NEW = "(new)"
#: A range's excess over the knots' spacing is log-normal: its median as a share of the extent, and its sd.
USUAL_RANGE, LOG_RANGE_SD = 0.25, 1.2


@dataclass(frozen=True, eq=False)
class Local(Term):
    """Facts are (row, 1 + n, read): the positions that a row reads, and n sets of their weights."""

    #: Which of the formula's groups or fields it is.
    position: int

    @property
    @abstractmethod
    def part(self) -> Group | Smooth:
        """Its part of the formula."""

    @property
    def variables(self) -> tuple[str, ...]:
        return self.part.variables

    def _weights(self, facts: Tensor, latent: Params) -> Tensor:
        return facts[..., 1, :]

    def _product(self, facts: Tensor, coefficients: Tensor, latent: Params) -> Tensor:
        *batch, size, width = coefficients.shape
        firsts = width * torch.arange(math.prod(batch), device=facts.device).reshape(*batch, 1)
        places, weights = torch.broadcast_tensors(
            firsts + facts[..., 0, :].long(), self._weights(facts, latent)
        )
        table, count = coefficients.mT.reshape(-1, size).contiguous(), places.shape[-1]
        sums = embedding_bag(
            places.reshape(-1, count),
            table,
            mode="sum",
            per_sample_weights=weights.reshape(-1, count).to(table),
        )
        return sums.reshape(*places.shape[:-1], size)


@dataclass(frozen=True, eq=False)
class Levels(Local):
    """Each level's effect is normal about 0, with a scale that is learned."""

    @property
    def part(self) -> Group:
        return self.basis.groups[self.position]

    @cached_property
    def labels(self) -> tuple[str, ...]:
        levels = self.part.levels
        return *levels, NEW * (1 + sum(level.startswith(NEW) for level in levels))

    def facts(self, metadata: pd.DataFrame) -> np.ndarray:
        places, is_known = self.basis.levels_of(self.position, metadata)
        return np.stack([places, is_known], 1, dtype=np.float32)[..., None]

    def distribution(self, given: Params) -> dist.Normal:
        scale = given[self.scale][(..., *[None] * len(self.dims))]
        return dist.Normal(scale.new_zeros(self.shape), scale)


@dataclass(frozen=True, eq=False)
class Field(Local):
    """The values at the knots are those of a Gaussian process.

    ``seen`` (row, dimension) are the places of the table that the model is bound to.
    """

    seen: np.ndarray

    @property
    def part(self) -> Smooth:
        return self.basis.fields[self.position]

    @cached_property
    def knots(self) -> Knots:
        return Knots(self.part.knots)

    @property
    def labels(self) -> tuple[str, ...]:
        return *map(str, range(len(self.knots.points))), NEW

    @property
    def scale(self) -> str:
        return f"{self.coefficient}_amplitude"

    @property
    def range(self) -> str:
        """The name of the distance at which the correlation has fallen to 0.12."""
        return f"{self.coefficient}_range"

    @property
    def log_excess(self) -> tuple[float, float]:
        """The prior mean and sd of the logarithm of the range less the knots' spacing."""
        return math.log(USUAL_RANGE * self.knots.extent), LOG_RANGE_SD

    def latent(self) -> dict[str, Parameter]:
        return super().latent() | {
            self.range: Parameter((), ShiftedLogNormal(*self.log_excess, self.knots.spacing))
        }

    def facts(self, metadata: pd.DataFrame) -> np.ndarray:
        points, is_known = self.basis.points_of(self.position, metadata)
        is_new = ~pd.MultiIndex.from_arrays(points.T).isin(pd.MultiIndex.from_arrays(self.seen.T))
        found = self.knots.weights(points, is_new)
        found[~is_known, 1:] = 0
        return found

    def _weights(self, facts: Tensor, latent: Params) -> Tensor:
        ranges = self.knots.ranges
        reach = latent.get(self.range, facts.new_tensor(ranges[len(ranges) // 2])).detach().to(facts)
        rung = ((reach / ranges[0]).log() / math.log(ranges[1] / ranges[0])).clamp(0, len(ranges) - 1)
        nearness = (1 - (rung[..., None] - torch.arange(len(ranges), device=facts.device)).abs()).clamp(min=0)
        return torch.einsum("...r,...rj->...j", nearness, facts[..., 1:, :])

    def _root(self, given: Params) -> Tensor:
        """Of the coefficients' covariance (..., column, column)."""
        reach, scale = given[self.range], given[self.scale]
        ratios = torch.tensor(self.knots.distances, device=reach.device) / reach.double()[..., None, None]
        whole = pad(correlation(ratios, torch.exp), (0, 1, 0, 1))
        whole = whole + whole.new_tensor([JITTER] * len(self.knots.points) + [1]).diag()
        return scale[..., None, None] * torch.linalg.cholesky_ex(whole).L.to(scale)

    def distribution(self, given: Params) -> dist.MultivariateNormal:
        root = self._root(given)
        root = root.unsqueeze(-3) if self.use.axis else root
        return dist.MultivariateNormal(root.new_zeros(self.shape), scale_tril=root, validate_args=False)

    def coloured(self, white: Tensor, given: Params) -> tuple[Tensor, Tensor]:
        root, sets = self._root(given), white if self.use.axis else white.unsqueeze(-2)
        return (sets @ root.mT).reshape(white.shape), self.use.size * root.diagonal(0, -2, -1).log().sum(-1)


class ShiftedLogNormal(dist.TransformedDistribution):
    """``least`` plus a log-normal."""

    def __init__(self, mean: float, sd: float, least: float) -> None:
        self.settings = mean, sd, least
        super().__init__(
            dist.LogNormal(mean, sd), dist.transforms.AffineTransform(least, 1.0), validate_args=False
        )

    def expand(self, batch_shape: torch.Size, _instance: object = None) -> "ShiftedLogNormal":
        return super().expand(batch_shape, ShiftedLogNormal(*self.settings))

    @property
    def support(self) -> dist.constraints.Constraint:
        return dist.constraints.greater_than_eq(self.settings[2])
