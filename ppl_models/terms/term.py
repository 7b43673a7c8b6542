"""A term: what each row's facts make of some coefficients, and the prior of those."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyro.distributions as dist
import torch
from torch import Tensor

from ..known import Known
from ..parameter import Coefficients, Parameter, Params, Prior
from .design import Design

#: The mean and sd of a learned scale's logarithm: 90% of it lies between 0.08 and 4.4.
LOG_SCALE = (-0.5, 1.2)


class Use(NamedTuple):
    """What a term acts on.

    Attributes
    ----------
    moves
        The parameter whose prior it moves. None leaves it to the likelihood.
    axis, size
        The first axis of the coefficients, and its length. Without one, a single set serves all.
    loadings
        How much (block, size) of each set the blocks get. None gives each set a block of its own.
    traits
        The columns' metadata, where the term is over those and not over the rows.
    """

    moves: str | None
    axis: str | None = None
    size: int = 1
    loadings: np.ndarray | None = None
    traits: pd.DataFrame | None = None


@dataclass(frozen=True, eq=False)
class Term(Prior):
    """As a `Prior` it is that of its coefficients.

    Attributes
    ----------
    basis
        The whole formula that it is a part of.
    fact, coefficient, last_axis
        The names of what travels with the rows, of the coefficients, and of their last axis.
    """

    basis: Design
    use: Use
    fact: str
    coefficient: str
    last_axis: str

    @property
    @abstractmethod
    def labels(self) -> tuple[str, ...]:
        """Those of the last axis."""

    @property
    @abstractmethod
    def variables(self) -> tuple[str, ...]:
        """The metadata columns that it reads."""

    @abstractmethod
    def facts(self, metadata: pd.DataFrame) -> np.ndarray:
        """Of shape (row, ...)."""

    @abstractmethod
    def _product(self, facts: Tensor, coefficients: Tensor, latent: Params) -> Tensor:
        """From facts (..., *own axes) and coefficients (..., block, column), of shape (..., block)."""

    @property
    def moves(self) -> str | None:
        return self.use.moves

    @property
    def dims(self) -> tuple[str, ...]:
        return (self.use.axis, self.last_axis) if self.use.axis else (self.last_axis,)

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the coefficients, without pinned components."""
        return (self.use.size, len(self.labels))[-len(self.dims) :]

    @property
    def is_parameter(self) -> bool:
        """Whether the coefficients are among the model's parameters, and not its learned priors."""
        return self.moves is None and len(self.names) == 1

    @property
    def is_of_rows(self) -> bool:
        return self.use.traits is None

    @cached_property
    def column_facts(self) -> np.ndarray:
        """`facts` of the columns, for a term over those."""
        return self.facts(self.use.traits)

    @property
    def scale(self) -> str:
        """The name of the coefficients' scale, where that is learned."""
        return f"{self.coefficient}_scale"

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Those of its latent values, and last that of the coefficients."""
        return *self.latent(), self.coefficient

    def latent(self) -> dict[str, Parameter]:
        return {self.scale: Parameter((), dist.LogNormal(*LOG_SCALE))}

    def declared(self) -> dict[str, Parameter]:
        return {self.coefficient: Coefficients(self.dims, self)}

    def coloured(self, white: Tensor, given: Params) -> tuple[Tensor, Tensor]:
        """Coefficients from values (..., *shape) that no latent value affects, and the log Jacobian (...)."""
        scale = given[self.scale]
        return white * scale[(..., *[None] * len(self.dims))], int(np.prod(self.shape)) * scale.log()

    def among(self, known: Known) -> Self:
        """For a model whose components have changed. Those that it has gained come before its phantoms."""
        use = self.use
        if use.axis == "component":
            use = use._replace(size=known.n_free if self.moves == "profiles" else known.n_components)
        elif self.moves == "memberships" and use.loadings is not None:
            use = use._replace(
                loadings=np.pad(use.loadings, ((known.n_components - len(use.loadings), 0), (0, 0)))
            )
        return replace(self, use=use)

    def by_block(self, coefficients: Tensor) -> Tensor:
        """Of shape (..., block, column). A block is a component, or whatever else the term moves."""
        sets, loadings = coefficients if self.use.axis else coefficients.unsqueeze(-2), self.use.loadings
        return sets if loadings is None else sets.new_tensor(loadings) @ sets

    def pull(self, given: Params, n_axes: int = 0) -> Tensor | None:
        """The linear predictor (..., row, block), if ``given`` has the facts and the coefficients.

        The batch axes of the latent values end in those of the rows, once ``n_axes`` are added to them.
        """
        if self.coefficient not in given or (self.is_of_rows and self.fact not in given):
            return None
        coefficients, rows = self.by_block(given[self.coefficient]), [None] * n_axes
        facts = given[self.fact] if self.fact in given else coefficients.new_tensor(self.column_facts)
        latent = {name: given[name][(..., *rows)] for name in self.names[:-1] if name in given}
        kind = torch.promote_types(facts.dtype, coefficients.dtype)
        return self._product(
            facts.to(kind), coefficients[(..., *rows, slice(None), slice(None))].to(kind), latent
        )


def pull_of(terms: Sequence[Term], given: Params, n_axes: int = 0) -> Tensor | None:
    """The sum (..., row, block) of the terms' linear predictors; None if ``given`` allows none."""
    pulls = [pull for term in terms if (pull := term.pull(given, n_axes)) is not None]
    return sum(pulls[1:], pulls[0]) if pulls else None
