"""A density as the potential of a Hamiltonian sampler."""

import torch
from torch import Tensor

from ppl_models.priors import unwrapped

from ..contract import Arrays
from .coordinates import Tensors
from .density import Density
from .free_priors import BETAS, DIRICHLETS

# A stretched point is nearly the free coordinate within this distance of 0, and its logarithm beyond.
CORE = 2.0


class Potential:
    """A concentration c spreads a logit over 1 / c. Taking its logarithm turns that funnel into a shift."""

    def __init__(self, density: Density) -> None:
        self._density, self._coordinates = density, density.coordinates
        priors = density.coordinates.priors
        self._stretched = [name for name in priors if type(unwrapped(priors[name])) in (*BETAS, *DIRICHLETS)]
        centres = {name: density.coordinates.centre(name, density.data.shape[0]) for name in priors}
        # One share is always 1, so it has no coordinate for a sampler to move.
        self._empty = {name: centre for name, centre in centres.items() if not centre.numel()}
        self._centres = {name: centre for name, centre in centres.items() if centre.numel()}

    def __call__(self, points: Tensors) -> Tensor:
        stretches = [(points[name] / CORE).cosh().log() for name in self._stretched if name in points]
        terms = [*self._density.terms(self._free(points) | self._empty), *stretches]
        return -torch.stack([each.sum() for each in terms]).sum()

    def near(self, params: Arrays, spread: float) -> Tensors:
        """A random point around these parameters. Learned priors that they lack start around 1."""
        free = self._centres | self._coordinates.free(params)
        points = {name: free[name] + spread * torch.randn_like(free[name]) for name in self._centres}
        return points | {
            name: CORE * (points[name] / CORE).asinh() for name in self._stretched if name in points
        }

    def arrays(self, draws: Tensors) -> Arrays:
        """The declared arrays (draw, ...) of points (draw, ...)."""
        n_draws = len(draws["profiles"])
        empty = {name: each.expand(n_draws, *each.shape) for name, each in self._empty.items()}
        return self._coordinates.arrays(self._free(draws) | empty)

    def _free(self, points: Tensors) -> Tensors:
        return points | {
            name: CORE * (points[name] / CORE).sinh() for name in self._stretched if name in points
        }
