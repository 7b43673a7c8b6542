"""Markov chains for any model: Hamiltonian moves, and moves of many particles of each row."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..contract import Arrays, Random, prefixed
from .ascent import FREE_LIMIT
from .coordinates import Tensors
from .density import Density

LEAPFROG_STEPS = 4
TARGET_ACCEPTANCE = 0.75
MIN_MASS = 0.02
FEWEST_STEPS = 8
STEPS_PER_VALUE = 2
# Lets particles part again after resampling has made them equal.
JITTER = 0.05


#: Maps free coordinates and the names that move to the log density (unit,) and its slopes.
Height = Callable[[Tensors, Collection[str]], tuple[Tensor, Tensors]]


class HamiltonianChain:
    """Rows are independent given the shared parameters, so each accepts or rejects its own move."""

    def __init__(self, density: Density, start: Arrays, rng: Any, move_shared: bool) -> None:
        self._coordinates = coordinates = density.coordinates
        self._free, self.rng = coordinates.free(start), rng
        shared = [name for name in coordinates.shared_names if name not in coordinates.learned_names]
        groups = {
            "rows": (coordinates.row_names, density.data.shape[0], density.of_rows),
            "shared": (shared * move_shared, 1, density.of_all),
            "learned": (coordinates.learned_names, 1, density.of_all),
        }
        self._moves = {
            group: HamiltonianMove(height, self._free, names, n_units, rng)
            for group, (names, n_units, height) in groups.items()
            if names
        }

    def sweep(self, n_sweeps: int, *, tuning: bool = False) -> None:
        for _ in range(n_sweeps):
            for move in self._moves.values():
                self._free = move(self._free, tuning)

    def draw(self) -> Arrays:
        return self._coordinates.arrays(self._free)

    def hold(self, shared: Arrays) -> None:
        self._free = self._free | self._coordinates.free(shared)
        self._coordinates.hold(shared)

    def state(self) -> Arrays:
        state = prefixed("free", {name: value.numpy() for name, value in self._free.items()})
        return state | {
            key: value
            for group, move in self._moves.items()
            for key, value in prefixed(group, move.state()).items()
        }

    def resume(self) -> None:
        pass


class HamiltonianMove:
    """Moves some coordinates, whose first axis runs over independent units if there are several."""

    def __init__(self, height: Height, free: Tensors, names: list[str], n_units: int, rng: Random) -> None:
        self.height, self.names, self.rng = height, names, rng
        self.mass = {name: torch.ones_like(free[name]) for name in names}
        self.step = free[names[0]].new_full((n_units,), 0.05)

    def state(self) -> Arrays:
        return {"step": self.step.numpy()} | prefixed(
            "mass", {name: each.numpy() for name, each in self.mass.items()}
        )

    def __call__(self, free: Tensors, tuning: bool) -> Tensors:
        tensor = self.step.new_tensor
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
        height, slope = self.height(inside, self.names)
        ran_off = self._total({name: inside[name] != free[name] for name in self.names}) > 0
        height = height.masked_fill(ran_off, -torch.inf)
        return height, {name: value.nan_to_num(0.0, 0.0, 0.0) for name, value in slope.items()}

    def _kinetic(self, momentum: Tensors) -> Tensor:
        return self._total({name: momentum[name] ** 2 / (2 * self.mass[name]) for name in self.names})

    def _total(self, values: Tensors) -> Tensor:
        return torch.stack([value.reshape(len(self.step), -1).sum(1) for value in values.values()]).sum(0)

    def _each(self, per_unit: Tensor, name: str) -> Tensor:
        """Shape a value for each unit so that it broadcasts over a parameter."""
        trailing = [1] * (self.mass[name].dim() - 1)
        return per_unit.reshape(-1, *trailing) if len(per_unit) > 1 else per_unit[0]


def evolved(density: Density, start: Arrays, n_particles: int, rng: np.random.Generator) -> Arrays:
    """Differential evolution (ter Braak, 2006) of the rows' own parameters, under fixed shared ones.

    The table holds each row ``n_particles`` times running. Half of a row's particles step along differences
    between those of the other half, which have the posterior's scale and shape whatever those are.
    """
    coordinates = density.coordinates
    free, names = coordinates.free(start), coordinates.row_names
    n_rows, sizes = density.data.shape[0], [free[name][0].numel() for name in names]
    points = torch.cat([free[name].reshape(n_rows, -1) for name in names], 1)

    def split(points: torch.Tensor) -> dict[str, torch.Tensor]:
        parts = zip(names, points.split(sizes, 1), strict=True)
        return {name: part.reshape(free[name].shape) for name, part in parts}

    heights, half = density.by_row(free), n_particles // 2
    first_of_row, place = np.divmod(np.arange(n_rows), n_particles)
    for step in range(max(FEWEST_STEPS, STEPS_PER_VALUE * sum(sizes))):
        moves = (place < half) == step % 2
        others = first_of_row * n_particles + (place < half) * half + rng.integers(half, size=(2, n_rows))
        jump = (points[others[0]] - points[others[1]]) * 1.7 / np.sqrt(sum(sizes))
        trial = points + jump + coordinates.tensor(rng.normal(0, JITTER, points.shape))
        trial_heights = density.by_row(free | split(trial))
        wins = coordinates.tensor(-rng.standard_exponential(n_rows)) < trial_heights - heights
        wins &= torch.as_tensor(moves, device=wins.device)
        points, heights = torch.where(wins[:, None], trial, points), torch.where(wins, trial_heights, heights)
    return coordinates.arrays(split(points))
