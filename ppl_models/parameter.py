"""The declaration of one latent parameter: its axes and its prior."""

from dataclasses import dataclass

import torch
from pyro.distributions import TorchDistribution
from torch import Tensor

AXES = ("observation", "component", "attribute")
#: The axes of a formula's coefficients. The last is as long as their prior.
COEFFICIENTS = (("term",), ("component", "covariate"))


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
        A Pyro distribution. It is repeated over the axes that it does not cover itself.
    pinned
        Constants held by the last components: for each a number, or a tuple along the second axis. They are
        not sampled, so the Pyro site has that many components fewer. Needs "component" as the first axis.
    """

    dims: tuple[str, ...]
    prior: TorchDistribution
    pinned: tuple[float | tuple[float, ...], ...] = ()

    def __post_init__(self) -> None:
        if tuple(self.dims) not in (*COEFFICIENTS, tuple(axis for axis in AXES if axis in self.dims)):
            raise ValueError(f"dims must be taken from {AXES}, in that order, not {self.dims!r}.")
        if self.per_row and "attribute" in self.dims:
            raise ValueError("A parameter cannot have a value for each cell: sum it out of the likelihood.")
        if self.pinned and self.dims[:1] != ("component",):
            raise ValueError("Only a parameter whose first axis is 'component' can be pinned.")

    @property
    def per_row(self) -> bool:
        """Whether each observation has a value of its own."""
        return "observation" in self.dims

    def site_prior(self, n_components: int, n_attributes: int) -> TorchDistribution:
        """The prior of the Pyro site, whose event is one row's value or else the whole free array."""
        return self._as_site(self.prior, n_components, n_attributes)

    def _as_site(self, prior: TorchDistribution, n_components: int, n_attributes: int) -> TorchDistribution:
        """Repeat a prior over the site's axes. Any axes before those stay its batch axes."""
        sizes = {"component": n_components - len(self.pinned), "attribute": n_attributes}
        shape = [sizes.get(axis, 1) for axis in self.dims if axis != "observation"]
        shape = shape[: len(shape) - prior.event_dim]
        return prior.expand(torch.broadcast_shapes(prior.batch_shape, shape)).to_event(len(shape))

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
