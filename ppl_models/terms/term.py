"""A term: columns of numbers for each row, and the prior of their coefficients."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import constraints

from ..parameter import Parameter, Params, Prior
from .design import Design

#: What one standard deviation of effort does to log-odds is normal, with a mean of 0.
EFFECT_SD = 1.0
#: A covariate's effects share an unknown standard deviation: 90% of it lies between 0.3 and 1.5.
COVARIATE_DF, COVARIATE_SCALE = 3.0, 0.5


@dataclass(frozen=True, eq=False)
class Term(Prior):
    """As a `Prior` it is that of its coefficients.

    Attributes
    ----------
    fact
        The name under which the basis (row, column) travels with the rows.
    basis
        Makes those columns from the metadata.
    coefficient
        The name of the coefficients.
    moves
        The parameter whose prior the term moves. None leaves the coefficients to the likelihood.
    """

    fact: str
    basis: Design
    coefficient: str
    moves: str | None

    dims: ClassVar[tuple[str, ...]]

    @property
    def width(self) -> int:
        return len(self.basis.terms)

    def declared(self) -> dict[str, Parameter]:
        return {self.coefficient: Parameter(self.dims, self)}

    def among(self, n_components: int) -> Self:
        """For a model that has gained components."""
        return self

    def by_component(self, coefficients: Tensor) -> Tensor:
        """Of shape (..., component, column)."""
        return coefficients

    def pull(self, given: Params) -> Tensor | None:
        """The linear predictor (..., row, component), if ``given`` has the basis and the coefficients.

        The coefficients' batch axes end in one for the rows, as those of any latent value do.
        """
        if self.fact not in given or self.coefficient not in given:
            return None
        return torch.einsum("...p,...kp->...k", given[self.fact], self.by_component(given[self.coefficient]))


@dataclass(frozen=True, eq=False)
class Shrunk(Term):
    """Each component has its own coefficient of a column, and they share a scale that is learned."""

    n_components: int

    dims: ClassVar[tuple[str, ...]] = ("component", "covariate")

    def among(self, n_components: int) -> Self:
        return self if n_components == self.n_components else replace(self, n_components=n_components)

    def distribution(self, given: Params) -> "ColumnsStudentT":
        shape = self.n_components, self.width
        return ColumnsStudentT(torch.tensor(COVARIATE_DF), torch.tensor(COVARIATE_SCALE), shape)


@dataclass(frozen=True, eq=False)
class Slopes(Term):
    """One normal coefficient for each column, which moves the components that ``marks`` has a 1 for."""

    marks: tuple[float, ...] = (1.0,)

    dims: ClassVar[tuple[str, ...]] = ("term",)

    def distribution(self, given: Params) -> dist.Normal:
        return dist.Normal(torch.zeros(self.width), EFFECT_SD)

    def by_component(self, coefficients: Tensor) -> Tensor:
        return coefficients.new_tensor(self.marks)[:, None] * coefficients.unsqueeze(-2)


def pull_of(terms: Sequence[Term], given: Params) -> Tensor | None:
    """The sum (..., row, component) of the terms' linear predictors; None if ``given`` allows none."""
    pulls = [pull for term in terms if (pull := term.pull(given)) is not None]
    return sum(pulls[1:], pulls[0]) if pulls else None


class ColumnsStudentT(dist.TorchDistribution):
    """A matrix whose columns are normal about 0, each with an unknown variance that is integrated out.

    ::

        1 / variance[j] ~ Gamma(df / 2, rate df scale^2 / 2)        value[i, j] ~ Normal(0, variance[j])

    So a term that moves no component is shrunk hard, and one that moves many is left free.
    """

    arg_constraints: ClassVar[dict] = {"df": constraints.positive, "scale": constraints.positive}
    support = constraints.independent(constraints.real, 2)
    has_rsample = True

    def __init__(self, df: Tensor, scale: Tensor, shape: Sequence[int], batch: Sequence[int] = ()) -> None:
        self.df, self.scale = df, scale
        super().__init__(torch.Size(batch), torch.Size(shape))

    def expand(self, batch_shape: Sequence[int], _instance: object = None) -> "ColumnsStudentT":
        return ColumnsStudentT(self.df, self.scale, self.event_shape, batch_shape)

    @property
    def mean(self) -> Tensor:
        return self.scale.new_zeros(self.shape())

    @property
    def variance(self) -> Tensor:
        return (self.scale**2 * self.df / (self.df - 2)).expand(self.shape())

    def _columns(self, like: Tensor) -> dist.MultivariateStudentT:
        root = self.scale.to(like) * torch.eye(self.event_shape[0]).to(like)
        return dist.MultivariateStudentT(self.df.to(like), 0 * root[0], root, validate_args=False)

    def rsample(self, sample_shape: torch.Size = torch.Size()) -> Tensor:  # type: ignore[override]  # noqa: B008
        return self._columns(self.df).rsample((*sample_shape, *self.batch_shape, self.event_shape[1])).mT

    def log_prob(self, value: Tensor) -> Tensor:
        return self._columns(value).log_prob(value.mT).sum(-1) + value.new_zeros(self.batch_shape)
