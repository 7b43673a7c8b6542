"""Sampling how rows' terms move a Dirichlet's concentrations, from counts, with the shares integrated out."""

import math

import numpy as np

from ppl_models.arguments import CONCENTRATION_RANGE
from ppl_models.priors import COVARIATE_DF, COVARIATE_SCALE, HYPERPRIOR_LOG_MEDIAN, HYPERPRIOR_LOG_SD

from .lanes import kernel, padded
from .leapfrogs import leapfrogs
from .newton import weighted_grams

# This many factors of a rising factorial are taken one by one, and the rest by Stirling's series.
EXACT_FACTORS = 8
# Each path has a step length from its own part of the range, so that one of them suits any table.
N_PATHS, LONGEST_STEP = 3, 0.45
# Beside a sweep over long rows leaps cost little, so those get longer paths.
CELLS_PER_LEAP, N_LEAPS = 2, (16, 100)
# Paths that bring effects from 0 to where the counts put them, before the counts can follow the zeros.
FIRST_PATHS = 30
# A path that ends with such a momentum has lost far more energy than any could be accepted with.
WILD_MOMENTUM = 1e6


def concentrations_at(logs: np.ndarray) -> np.ndarray:
    return np.exp(logs.clip(math.log(CONCENTRATION_RANGE[0]), math.log(CONCENTRATION_RANGE[1])))


def coefficient_prior(n_concentrations: int, precisions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The means and precisions of some log concentrations, followed by effects with these precisions."""
    means = np.repeat([HYPERPRIOR_LOG_MEDIAN, 0], (n_concentrations, len(precisions)))
    return means, np.r_[[HYPERPRIOR_LOG_SD**-2] * n_concentrations, precisions]


def effect_precisions(effects: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
    """A draw of each term's precision (term,) given the effects (component, term), or else its mean."""
    if not effects.any():
        # Effects that have not begun to move say nothing of their spread, and must not be held at 0.
        return np.ones(effects.shape[1])
    shape = COVARIATE_DF + len(effects)
    squares = shape if rng is None else rng.chisquare(shape, effects.shape[1])
    return squares / (COVARIATE_DF * COVARIATE_SCALE**2 + (effects**2).sum(0))


class DirichletRegression:
    """A category's concentration in a row is gamma exp(effects @ terms).

    ``moves`` (category, 1 + term) marks the log gammas and the effects that are sampled. They take
    Hamiltonian steps: where a category is absent from a range of rows their density is far from normal, and
    steps shaped by the curvature at one point are seldom accepted.
    """

    def __init__(self, terms: np.ndarray, moves: np.ndarray, rng: np.random.Generator) -> None:
        self._design, self._moves, self._rng = np.c_[np.ones(len(terms)), terms], moves, rng
        self._lanes, self._has_begun = padded(self._design.T, 0), False

    def __call__(
        self, gamma: np.ndarray, effects: np.ndarray, counts: np.ndarray, precisions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The next gamma (category,) and effects (category, term), given counts (category, padded row)."""
        points, prior = np.c_[np.log(gamma), effects], coefficient_prior(1, precisions)
        counts = np.asarray(counts[:, : len(self._design)], np.float64)
        counts = np.vstack([counts, counts.sum(0)])
        # About how many independent draws a count stands for, under a concentration near a half.
        weights = np.minimum(counts[:-1], 1 + np.log1p(counts[:-1]) / 2)
        roots = self._inverse_roots(weights, prior[1])
        # Under large concentrations every cell counts, and only short steps are stable.
        shortest = LONGEST_STEP * math.sqrt((1 + weights.sum()) / (1 + counts[-1].sum())) / 2
        n_leaps = int(np.clip(counts[-1].mean() / CELLS_PER_LEAP, *N_LEAPS))
        n_paths = N_PATHS if self._has_begun or effects.any() else FIRST_PATHS
        lanes, height, self._has_begun = padded(counts, 0), self._height(points, counts, prior), True
        for level in (np.arange(n_paths) % N_PATHS + self._rng.random(n_paths)) / N_PATHS:
            step = shortest * (LONGEST_STEP / shortest) ** level
            push = self._rng.standard_normal(points.shape)
            trial, left = leapfrogs(points, push, roots, step, n_leaps, self._lanes, lanes, *prior)
            if not (np.isfinite(trial).all() and np.abs(left).max() < WILD_MOMENTUM):
                continue
            trial_height = self._height(trial, counts, prior)
            if -self._rng.standard_exponential() < trial_height - height + (push**2 - left**2).sum() / 2:
                points, height = trial, trial_height
        return np.where(self._moves[:, 0], np.exp(points[:, 0]), gamma), points[:, 1:]

    def _inverse_roots(self, weights: np.ndarray, precision: np.ndarray) -> np.ndarray:
        """Each category's step (category, n, n) for a unit of momentum. No coefficient may steer it."""
        pairs = self._moves[:, :, None] & self._moves[:, None]
        masses = np.where(pairs, weighted_grams(self._design, weights), 0) + np.diag(precision)
        return np.ascontiguousarray(np.linalg.inv(np.linalg.cholesky(masses)).swapaxes(1, 2) * pairs)

    def _height(self, points: np.ndarray, counts: np.ndarray, prior: tuple[np.ndarray, np.ndarray]) -> float:
        values = concentrations_at(points @ self._design.T)
        heights = log_rising(np.vstack([values, values.sum(0)]), counts).sum(1)
        return float(heights[:-1].sum() - heights[-1] - (prior[1] * (points - prior[0]) ** 2).sum() / 2)


@kernel
def log_rising(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """log(s (s + 1) ... (s + count - 1)), of shape (n, m)."""
    found = np.zeros(starts.shape)
    for i in range(starts.shape[0]):
        for j in range(starts.shape[1]):
            start, count = starts[i, j], counts[i, j]
            if count == 0:
                continue
            product = 1.0
            for step in range(min(int(count), EXACT_FACTORS)):
                product *= start + step
            found[i, j] = math.log(product)
            if count > EXACT_FACTORS:
                near, far = start + EXACT_FACTORS, start + count
                a, b, ratio = 1 / near, 1 / far, math.log1p((far - near) / near)
                found[i, j] += (near - 0.5) * ratio + (far - near) * (math.log(far) - 1)
                found[i, j] += (b - a) / 12 - (b**3 - a**3) / 360 + (b**5 - a**5) / 1260
    return found
