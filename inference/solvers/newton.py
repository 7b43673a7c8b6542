"""Metropolis steps for regression coefficients, shaped by the slope and curvature where they start."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

#: Steps that only climb, which bring coefficients from zero to where the chain can take over.
CLIMBS = 12


class Shape(NamedTuple):
    """Independent log densities (block,), their slopes (block, n) and curvatures (block, n, n).

    Only the heights must be exact. The curvatures must be positive definite.
    """

    height: np.ndarray
    slope: np.ndarray
    curvature: np.ndarray

    def with_prior(self, points: np.ndarray, mean: np.ndarray, precision: np.ndarray) -> "Shape":
        """Add independent normal priors, whose means and precisions are (n,)."""
        return Shape(
            self.height - (precision * (points - mean) ** 2).sum(-1) / 2,
            self.slope - precision * (points - mean),
            self.curvature + np.diag(precision),
        )


def newton_step(
    points: np.ndarray,
    shape_at: Callable[[np.ndarray], Shape],
    moves: np.ndarray,
    rng: np.random.Generator,
    climbs: bool = False,
) -> np.ndarray:
    """Update the coordinates of ``points`` (block, n) that the mask ``moves`` allows, block by block.

    A proposal goes a random part of Newton's step, with the noise that would keep a normal density exactly.
    The whole step is an independent draw, and short ones serve where the density is far from normal. One
    that ``climbs`` has no noise and is taken if it gains, so it is no step of a Markov chain.
    """
    part = np.minimum(1, 1.3 * (1 - rng.random((len(points), 1)))) ** (1 if climbs else 2)
    spread, pairs = np.sqrt(part * (2 - part)), moves[:, :, None] & moves[:, None]

    def proposal_from(start: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        height, slope, curvature = shape_at(start)
        curvature = np.where(pairs, curvature, np.eye(points.shape[1]))
        step = np.linalg.solve(curvature, (slope * moves)[..., None])[..., 0]
        return height, start + part * step, np.linalg.cholesky(curvature).swapaxes(1, 2)

    def log_proposal(end: np.ndarray, centre: np.ndarray, root: np.ndarray) -> np.ndarray:
        scores = (root @ (end - centre)[..., None])[..., 0] / spread
        return np.log(root.diagonal(0, 1, 2)).sum(1) - (scores**2).sum(1) / 2

    height, centre, root = proposal_from(points)
    if climbs:
        return np.where((shape_at(centre).height > height)[:, None], centre, points)
    noise = (spread * moves * rng.standard_normal(points.shape))[..., None]
    trial = centre + np.linalg.solve(root, noise)[..., 0]
    try:
        trial_height, *back = proposal_from(trial)
    except np.linalg.LinAlgError:
        # So far out that the curvature is lost to rounding.
        return points
    gain = trial_height - height + log_proposal(points, *back) - log_proposal(trial, centre, root)
    return np.where((-rng.standard_exponential(len(points)) < gain)[:, None], trial, points)


def weighted_grams(design: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """design' diag(w) design for each w in ``weights`` (block, row), of shape (block, n, n)."""
    return np.stack([design.T * each @ design for each in weights])
