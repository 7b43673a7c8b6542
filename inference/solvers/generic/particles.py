"""Moving many particles of each row, for any model, with nothing to tune."""

import numpy as np
import torch

from ..contract import Arrays
from .density import Density

FEWEST_STEPS = 8
STEPS_PER_VALUE = 2
# Lets particles part again after resampling has made them equal.
JITTER = 0.05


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
