"""The declaration of one latent parameter: its axes, and its prior."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from pyro.distributions import TorchDistribution
from torch import Tensor

#: Tensors by name, each with its declared axes behind any batch axes.
Params = Mapping[str, Tensor]

AXES = ("observation", "component", "attribute")


def as_tensors(arrays: Mapping[str, np.ndarray]) -> dict[str, Tensor]:
    return {name: _as_tensor(np.asarray(value)) for name, value in arrays.items()}


def _as_tensor(array: np.ndarray) -> Tensor:
    """Facts that are repeated for every draw are copied once."""
    once = array[(*(slice(None if stride else 1) for stride in array.strides), ...)]
    return torch.tensor(once, dtype=torch.float64).expand(array.shape)


class Prior(ABC):
    """A prior with latent values of its own, which every method learns from the data.

    A new one implements `latent` and `distribution`. It needs no code in any solver.
    """

    def latent(self) -> "dict[str, Parameter]":
        """Declare the values that this prior depends on, each with a prior of its own and no axis of rows."""
        return {}

    @abstractmethod
    def distribution(self, given: Params) -> TorchDistribution:
        """The prior, given the latent values and any facts (row, ...) about the rows.

        It covers the parameter's axes, or repeats over them, behind the batch axes of ``given``. Pinned
        components are left out, also from the latent values.
        """

    def usual(self) -> dict[str, Tensor]:
        """The latent values where they are not learned, as in the search for a start: their medians."""
        return {name: median_of(each.prior) for name, each in self.latent().items()}

    def log_factor(self, given: Params) -> Tensor | None:
        """The log probability (..., observation) of any facts that this prior predicts, such as labels."""
        return None


@dataclass(frozen=True)
class Parameter:
    """A continuous latent parameter of a model.

    Parameters
    ----------
    dims
        Its axes: any of "observation", "component" and "attribute", in that order; ``()`` for a scalar.
        A parameter with an "observation" axis has one independent value for each row, and no
        "attribute" axis.
    prior
        A Pyro distribution, or a `Prior` that is learned. It is repeated over the axes that it does not
        cover itself.
    pinned
        Constants held by the last components: for each a number, or a tuple along the second axis. They are
        not sampled, so the Pyro site has that many components fewer. Needs "component" as the first axis.
    """

    dims: tuple[str, ...]
    prior: TorchDistribution | Prior
    pinned: tuple[float | tuple[float, ...], ...] = ()

    def __post_init__(self) -> None:
        if tuple(self.dims) != tuple(axis for axis in AXES if axis in self.dims):
            raise ValueError(f"dims must be taken from {AXES}, in that order, not {self.dims!r}.")
        if self.per_row and "attribute" in self.dims:
            raise ValueError("A parameter cannot have a value for each cell: sum it out of the likelihood.")
        if self.pinned and self.dims[:1] != ("component",):
            raise ValueError("Only a parameter whose first axis is 'component' can be pinned.")

    @property
    def per_row(self) -> bool:
        """Whether each observation has a value of its own."""
        return "observation" in self.dims

    @property
    def part(self) -> Prior:
        """The prior as a `Prior`, also if it was given as a distribution."""
        return self.prior if isinstance(self.prior, Prior) else Fixed(self.prior)

    def site_shape(self, n_components: int, n_attributes: int) -> list[int]:
        """That of one row's value or else of the whole free array, with 1 for an axis of coefficients."""
        sizes = {"component": n_components - len(self.pinned), "attribute": n_attributes}
        return [sizes.get(axis, 1) for axis in self.dims if axis != "observation"]

    def with_pinned(self, free: Tensor) -> Tensor:
        """Append the pinned components: (..., free components, ...) to (..., components, ...)."""
        axis = -len(self.dims)
        one = list(free.shape)
        if self.pinned:
            one[axis] = 1
        constants = [free.new_tensor(value).expand(one) for value in self.pinned]
        return torch.cat([free, *constants], dim=axis) if constants else free

    def without_pinned(self, whole: Tensor) -> Tensor:
        """Drop the pinned components: (..., components, ...) to (..., free components, ...)."""
        axis = -len(self.dims)
        return whole.narrow(axis, 0, whole.shape[axis] - len(self.pinned)) if self.pinned else whole


class Coefficients(Parameter):
    """Those of a term. Their axes are its own, and as long as their prior."""

    def __post_init__(self) -> None:
        pass


@dataclass(frozen=True)
class Fixed(Prior):
    """A distribution that is used as given."""

    law: TorchDistribution

    def distribution(self, given: Params) -> TorchDistribution:
        return self.law


def median_of(prior: TorchDistribution | Prior) -> Tensor:
    """For a distribution without quantiles, its mean."""
    law = prior.distribution(prior.usual()) if isinstance(prior, Prior) else prior
    try:
        return law.icdf(torch.tensor(0.5))
    except NotImplementedError:
        return law.mean
