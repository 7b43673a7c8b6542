"""A model's parameters in unconstrained coordinates."""

from collections.abc import Collection, Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from pyro.distributions import TorchDistribution
from torch import Tensor
from torch.distributions import biject_to, constraints

from ppl_models.joint import Joint
from ppl_models.parameter import Fixed
from ppl_models.priors.exact import free_log_density

from ..contract import Arrays

Tensors = dict[str, Tensor]

# A value on the boundary of its range is moved this far inside, where gradients are finite.
EDGE = 1e-7


class Coordinates:
    """Maps between declared arrays and free float64 tensors, and gives the prior of the free ones.

    The priors follow the ``held`` values of learned priors. If it ``learns``, those have coordinates.
    """

    def __init__(
        self, bound: Joint, device: str = "cpu", held: Arrays | None = None, learns: bool = False
    ) -> None:
        # A copy makes its priors anew, on this device and in torch's present default type.
        self.device, self.bound = device, replace(bound)
        with self._on_device():
            self.learned_names = list(self.bound.learned) if learns else []
            self.parameters = self.bound.variables if learns else self.bound.parameters
        self._varying = [name for name, each in self.parameters.items() if not isinstance(each.part, Fixed)]
        self.hold(held or {})
        self.transforms = {name: biject_to(prior.support) for name, prior in self.priors.items()}
        self.row_names = [name for name, parameter in self.parameters.items() if parameter.per_row]
        self.shared_names = [name for name in self.parameters if name not in self.row_names]

    def hold(self, held: Arrays) -> None:
        self.held = self.tensors({name: held[name] for name in self.bound.learned if name in held})
        with self._on_device():
            self.priors = self.bound.site_priors(self.held, self.parameters)

    def priors_given(
        self, given: Mapping[str, Tensor], names: Collection[str] | None = None
    ) -> dict[str, TorchDistribution]:
        """The sites' priors, of which these follow further learned values and the facts of some rows."""
        varying = [name for name in self._varying if names is None or name in names] if given else []
        with self._on_device():
            return self.priors | self.bound.site_priors(self.held | dict(given), varying)

    def _on_device(self) -> Any:
        return nullcontext() if self.device == "cpu" else torch.device(self.device)

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, dtype=torch.float64, device=self.device)

    def tensors(self, arrays: Arrays) -> Tensors:
        return {name: self.tensor(value) for name, value in arrays.items()}

    def site_value(self, name: str, array: np.ndarray) -> Tensor:
        """A declared array as the value of its Pyro site: without pinned components, off the boundary."""
        value = self.parameters[name].without_pinned(self.tensor(array))
        support: Any = self.priors[name].support
        support = getattr(support, "base_constraint", support)
        if support is constraints.simplex:
            value = value.clamp(min=EDGE)
            return value / value.sum(-1, keepdim=True)
        if hasattr(support, "lower_bound"):
            value = value.clamp(min=support.lower_bound + EDGE)
        if hasattr(support, "upper_bound"):
            value = value.clamp(max=support.upper_bound - EDGE)
        return value

    def free(self, params: Arrays) -> Tensors:
        """The free coordinates of those declared parameters that are in ``params``."""
        names = [name for name in self.parameters if name in params]
        return {name: self.transforms[name].inv(self.site_value(name, params[name])) for name in names}

    def constrained(self, free: Mapping[str, Tensor]) -> Tensors:
        return {
            name: self.parameters[name].with_pinned(self.transforms[name](value))
            for name, value in free.items()
        }

    def arrays(self, free: Mapping[str, Tensor]) -> Arrays:
        return {name: value.detach().cpu().numpy().copy() for name, value in self.constrained(free).items()}

    def log_prior(self, free: Mapping[str, Tensor], priors: Mapping[str, TorchDistribution]) -> Tensor:
        """The log density of free values: (observation,) for rows' parameters, a scalar for shared ones."""
        density = torch.zeros((), dtype=torch.float64, device=self.device)
        for name, point in free.items():
            density = density + free_log_density(priors[name], self.transforms[name], point)
        return density

    def centre(self, name: str, n_rows: int) -> Tensor:
        """The origin of a parameter's free coordinates."""
        shape = self.transforms[name].inverse_shape(self.priors[name].event_shape)
        rows = (n_rows,) if name in self.row_names else ()
        return torch.zeros((*rows, *shape), dtype=torch.float64, device=self.device)
