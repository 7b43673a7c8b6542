"""A model's parameters in unconstrained coordinates."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from pyro.distributions import TorchDistribution
from torch import Tensor
from torch.distributions import biject_to, constraints

from ppl_models import Model, Parameter
from ppl_models.model import site_priors

from ..contract import Arrays
from .free_priors import free_log_density

Tensors = dict[str, Tensor]

# A value on the boundary of its range is moved this far inside, where gradients are finite.
EDGE = 1e-7


class Coordinates:
    """Maps between declared arrays and free float64 tensors, and gives the prior of the free ones.

    The priors are those given the ``held`` values of learned priors. Those in ``learned`` have coordinates.
    """

    def __init__(
        self,
        model: Model,
        n_attributes: int,
        device: str = "cpu",
        held: Arrays | None = None,
        learned: Mapping[str, Parameter] | None = None,
    ) -> None:
        self.device, self._model, self._n_attributes = device, model, n_attributes
        self.learned_names = list(learned or ())
        with torch.device(device):
            self.parameters = model.parameters() | dict(learned or {})
            self._hyperpriors = {
                name: self.parameters[name].site_prior(model.n_components, n_attributes)
                for name in self.learned_names
            }
        self.hold(held or {})
        self.transforms = {name: biject_to(prior.support) for name, prior in self.priors.items()}
        self.row_names = [name for name, parameter in self.parameters.items() if parameter.per_row]
        self.shared_names = [name for name in self.parameters if name not in self.row_names]

    def hold(self, held: Arrays) -> None:
        self.held = self.tensors(held)
        self.priors = self._priors_with({})

    def priors_given(self, given: Mapping[str, Tensor]) -> dict[str, TorchDistribution]:
        """The sites' priors, given further learned values and the facts of some rows."""
        return self._priors_with(given) if given else self.priors

    def _priors_with(self, given: Mapping[str, Tensor]) -> dict[str, TorchDistribution]:
        with torch.device(self.device) if self.device != "cpu" else nullcontext():
            return site_priors(self._model, self._n_attributes, self.held | dict(given)) | self._hyperpriors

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
