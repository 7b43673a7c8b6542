"""A Markov chain for any model: Hamiltonian moves of the rows, the shared parameters and the priors."""

import numpy as np
import torch
from torch import Tensor

from ..contract import Arrays
from .ascent import FREE_LIMIT
from .coordinates import Tensors
from .density import Density

LEAPFROG_STEPS = 4
TARGET_ACCEPTANCE = 0.75
MIN_MASS = 0.02


class HamiltonianChain:
    """Rows are independent given the shared parameters, so each accepts or rejects its own move."""

    def __init__(self, density: Density, start: Arrays, rng: np.random.Generator, move_shared: bool) -> None:
        self._coordinates = coordinates = density.coordinates
        self._free = coordinates.free(start)
        shared = [name for name in coordinates.shared_names if name not in coordinates.learned_names]
        groups = [
            (coordinates.row_names, True),
            (shared * move_shared, False),
            (coordinates.learned_names, False),
        ]
        self._moves = [_Move(density, self._free, names, by_row, rng) for names, by_row in groups if names]

    def sweep(self, n_sweeps: int, *, tuning: bool = False) -> None:
        for _ in range(n_sweeps):
            for move in self._moves:
                self._free = move(self._free, tuning)

    def draw(self) -> Arrays:
        return self._coordinates.arrays(self._free)

    def hold(self, shared: Arrays) -> None:
        self._free = self._free | self._coordinates.free(shared)
        self._coordinates.hold({name: value for name, value in shared.items() if name not in self._free})


class _Move:
    def __init__(
        self, density: Density, free: Tensors, names: list[str], by_row: bool, rng: np.random.Generator
    ) -> None:
        self.density, self.names, self.by_row, self.rng = density, names, by_row, rng
        self.mass = {name: torch.ones_like(free[name]) for name in names}
        self.step = density.coordinates.tensor(np.full(density.data.shape[0] if by_row else 1, 0.05))

    def __call__(self, free: Tensors, tuning: bool) -> Tensors:
        tensor = self.density.coordinates.tensor
        momentum = {
            name: tensor(self.rng.standard_normal(mass.shape)) * mass.sqrt()
            for name, mass in self.mass.items()
        }
        step = self.step * self.rng.uniform(0.6, 1.4)
        height, first_slope = self._height(free)
        before, moved, slope = height - self._kinetic(momentum), dict(free), first_slope
        for _ in range(LEAPFROG_STEPS):
            for name in self.names:
                momentum[name] += self._each(step, name) * slope[name] / 2
                moved[name] = moved[name] + self._each(step, name) * momentum[name] / self.mass[name]
            height, slope = self._height(moved)
            for name in self.names:
                momentum[name] += self._each(step, name) * slope[name] / 2
        chance = (height - self._kinetic(momentum) - before).clamp(max=0).exp().nan_to_num(0.0)
        accepted = tensor(self.rng.random(len(chance))) < chance
        if tuning:
            self.step = self.step * (0.6 * (chance - TARGET_ACCEPTANCE)).exp()
            for name in self.names:
                # Under the posterior the mean squared slope equals the mean curvature.
                self.mass[name] = (0.94 * self.mass[name] + 0.06 * first_slope[name] ** 2).clamp(min=MIN_MASS)
        return free | {
            name: torch.where(self._each(accepted, name), moved[name], free[name]) for name in self.names
        }

    def _height(self, free: Tensors) -> tuple[Tensor, Tensors]:
        """The log density of each unit that accepts or rejects: minus infinity if it has run off."""
        inside = free | {name: free[name].clamp(-FREE_LIMIT, FREE_LIMIT) for name in self.names}
        by_row, in_all, slope = self.density(inside, self.names)
        ran_off = self._total({name: inside[name] != free[name] for name in self.names}) > 0
        height = (by_row if self.by_row else in_all.reshape(1)).masked_fill(ran_off, -torch.inf)
        return height, {name: value.nan_to_num(0.0, 0.0, 0.0) for name, value in slope.items()}

    def _kinetic(self, momentum: Tensors) -> Tensor:
        return self._total({name: momentum[name] ** 2 / (2 * self.mass[name]) for name in self.names})

    def _total(self, values: Tensors) -> Tensor:
        return torch.stack([value.reshape(len(self.step), -1).sum(1) for value in values.values()]).sum(0)

    def _each(self, per_unit: Tensor, name: str) -> Tensor:
        """Shape a value for each unit so that it broadcasts over a parameter."""
        trailing = [1] * (self.mass[name].dim() - 1)
        return per_unit.reshape(-1, *trailing) if self.by_row else per_unit[0]
