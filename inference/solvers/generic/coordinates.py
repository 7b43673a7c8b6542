"""A model's parameters in unconstrained coordinates."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.distributions import biject_to, constraints

from ppl_models import Model

from ..contract import Arrays

Tensors = dict[str, Tensor]

# A value on the boundary of its range is moved this far inside, where gradients are finite.
EDGE = 1e-7


class Coordinates:
    """Maps between declared arrays and free float64 tensors, and gives the prior of the free ones."""

    def __init__(self, model: Model, n_attributes: int, device: str = "cpu") -> None:
        self.device = device
        with torch.device(device):
            self.parameters = model.parameters()
            self.priors = {
                name: parameter.site_prior(model.n_components, n_attributes)
                for name, parameter in self.parameters.items()
            }
        self.transforms = {name: biject_to(prior.support) for name, prior in self.priors.items()}
        self.row_names = [name for name, parameter in self.parameters.items() if parameter.per_row]
        self.shared_names = [name for name in self.parameters if name not in self.row_names]

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, dtype=torch.float64, device=self.device)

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

    def log_prior(self, free: Mapping[str, Tensor]) -> Tensor:
        """The log density of free values: (observation,) for rows' parameters, a scalar for shared ones."""
        density = torch.zeros((), dtype=torch.float64, device=self.device)
        for name, point in free.items():
            value = self.transforms[name](point)
            stretch = self.transforms[name].log_abs_det_jacobian(point, value)
            density = density + self.priors[name].log_prob(value) + stretch
        return density

    def centre(self, name: str, n_rows: int) -> Tensor:
        """The origin of a parameter's free coordinates."""
        shape = self.transforms[name].inverse_shape(self.priors[name].event_shape)
        rows = (n_rows,) if name in self.row_names else ()
        return torch.zeros((*rows, *shape), dtype=torch.float64, device=self.device)
