"""Sampling how rows' terms move a Dirichlet's concentrations, from counts, with the shares integrated out."""

import math

import numpy as np

from ppl_models.arguments import CONCENTRATION_RANGE
from ppl_models.priors import COVARIATE_DF, COVARIATE_SCALE, HYPERPRIOR_LOG_MEDIAN, HYPERPRIOR_LOG_SD

from .lanes import kernel
from .newton import CLIMBS, Shape, newton_step, weighted_grams

# This many factors of a rising factorial are taken one by one, and the rest by Stirling's series.
EXACT_FACTORS = 8
# A step of more coefficients than this would seldom be accepted.
MOST_JOINT = 32
# The counts follow the coefficients, so a mere draw of those stays near the last. Most steps cross the mode.
OVERSHOOTS = 0.7
# Beside a sweep over long rows steps cost little, and a density that is far from normal needs several.
CELLS_PER_STEP, MOST_STEPS = 15, 6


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

    ``moves`` (category, 1 + term) marks the log gammas and the effects that are sampled.
    """

    def __init__(self, terms: np.ndarray, moves: np.ndarray, rng: np.random.Generator) -> None:
        self._design, self._moves, self._rng = np.c_[np.ones(len(terms)), terms], moves, rng
        self._prior, self._n_steps = coefficient_prior(1, np.ones(terms.shape[1])), 0

    def __call__(
        self, gamma: np.ndarray, effects: np.ndarray, counts: np.ndarray, precisions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The next gamma (category,) and effects (category, term), given counts (category, padded row)."""
        points, self._prior = np.c_[np.log(gamma), effects], coefficient_prior(1, precisions)
        counts = np.ascontiguousarray(counts[:, : len(self._design)], np.float64)
        for _ in range(0 if self._n_steps or effects.any() else CLIMBS):
            points = self._move_together(self._move_each(points, counts, True), counts, True)
        is_cheap = len(points) > 2 and points.size <= MOST_JOINT
        for _ in range(int(np.clip(counts.sum(0).mean() / CELLS_PER_STEP, 2, MOST_STEPS)) if is_cheap else 1):
            self._n_steps += 1
            points = (self._move_each if self._n_steps % 2 else self._move_together)(points, counts, False)
        return np.where(self._moves[:, 0], np.exp(points[:, 0]), gamma), points[:, 1:]

    def _move_each(self, points: np.ndarray, counts: np.ndarray, climbs: bool) -> np.ndarray:
        """Gamma(A) / Gamma(A + n) is an integral over u ~ Beta(A, n), and given u the categories part."""
        rng, design = self._rng, self._design
        sums, totals = concentrations_at(points @ design.T).sum(0), counts.sum(0)
        log_gammas = np.log(rng.standard_gamma(sums + 1)) - rng.standard_exponential(len(sums)) / sums
        with np.errstate(divide="ignore"):
            minus_log_u = np.logaddexp(0, np.log(rng.standard_gamma(totals)) - log_gammas)

        def shape_at(points: np.ndarray) -> Shape:
            values = concentrations_at(points @ design.T)
            (heights, slopes, bends), costs = rising(values, counts), values * minus_log_u
            curvatures = weighted_grams(design, (costs - bends).clip(min=0))
            shape = Shape((heights - costs).sum(1), (slopes - costs) @ design, curvatures)
            return shape.with_prior(points, *self._prior)

        return newton_step(points, shape_at, self._moves, rng, climbs)

    def _move_together(self, points: np.ndarray, counts: np.ndarray, climbs: bool) -> np.ndarray:
        """Move some terms of all categories at once, without the u that holds back how pure the rows are."""
        chosen = self._rng.permutation(np.flatnonzero(self._moves.any(0)))[
            : max(1, MOST_JOINT // len(points))
        ]
        design, totals, size = self._design[:, chosen], counts.sum(0, keepdims=True), len(points)
        rest = np.delete(points, chosen, 1) @ np.delete(self._design, chosen, 1).T
        mean, precision = (np.tile(each[chosen], size) for each in self._prior)

        def shape_at(flat: np.ndarray) -> Shape:
            values = concentrations_at(rest + flat.reshape(size, -1) @ design.T)
            sums = values.sum(0, keepdims=True)
            (heights, slopes, bends), (height, slope, bend) = rising(values, counts), rising(sums, totals)
            pulls = values * (slope / sums)
            ties = ((values / sums)[:, None] * design.T).reshape(flat.size, -1)
            curvature = ties * (bend - slope) @ ties.T
            by_category = curvature.reshape(size, len(chosen), size, len(chosen))
            by_category[range(size), :, range(size)] += weighted_grams(design, pulls - bends)
            # Far from the mode the density is not concave.
            scales, axes = np.linalg.eigh(curvature)
            curvature = axes * np.abs(scales) @ axes.T
            gradient = ((slopes - pulls) @ design).reshape(1, -1)
            shape = Shape(heights.sum() - height.sum(1), gradient, curvature[None])
            return shape.with_prior(flat, mean, precision)

        start, moves = (each[:, chosen].reshape(1, -1) for each in (points, self._moves))
        points = points.copy()
        points[:, chosen] = newton_step(start, shape_at, moves, self._rng, climbs, OVERSHOOTS).reshape(
            size, -1
        )
        return points


@kernel
def rising(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """log(s (s + 1) ... (s + count - 1)) and its first two derivatives in log s, of shape (3, n, m)."""
    found = np.zeros((3, *starts.shape))
    for i in range(starts.shape[0]):
        for j in range(starts.shape[1]):
            start, count = starts[i, j], counts[i, j]
            if count == 0:
                continue
            product, first, second = 1.0, 0.0, 0.0
            for step in range(min(int(count), EXACT_FACTORS)):
                inverse = 1 / (start + step)
                product *= start + step
                first += inverse
                second += inverse * inverse
            height = math.log(product)
            if count > EXACT_FACTORS:
                near, far = start + EXACT_FACTORS, start + count
                a, b, ratio = 1 / near, 1 / far, math.log1p((far - near) / near)
                height += (near - 0.5) * ratio + (far - near) * (math.log(far) - 1)
                height += (b - a) / 12 - (b**3 - a**3) / 360 + (b**5 - a**5) / 1260
                first += ratio + (a - b) / 2 + (a * a - b * b) / 12
                second += (a - b) + (a * a - b * b) / 2 + (a**3 - b**3) / 6
            found[0, i, j], found[1, i, j] = height, start * first
            found[2, i, j] = start * (first - start * second)
    return found
