"""The one sampler of the terms' effects. What differs between models is the family of their evidence.

Points (block, n) are a block's intercepts and then its effects. They take Hamiltonian steps: where a
component is absent from a range of rows their density is far from normal, and steps shaped by the curvature
at one point are seldom accepted.
"""

import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import torch
from scipy.special import betaln, log_expit, log_softmax

from ppl_models.arguments import CONCENTRATION_RANGE
from ppl_models.data.facts import facts_of
from ppl_models.priors.concentrations import HYPERPRIOR_LOG_MEDIAN, HYPERPRIOR_LOG_SD
from ppl_models.terms import Shrunk, Slopes

from ..contract import Arrays
from ..kernels.lanes import kernel, padded
from .conjugate import Place
from .leapfrogs import BETA, CLASSES, DIRICHLET, leapfrogs

#: Past this logit a value is within 3e-7 of its boundary, and float32 arithmetic cannot follow it further.
LOGIT_LIMIT = 15.0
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
# For an intercept whose prior is part of the evidence.
LEAST_MASS = 0.01


def concentrations_at(logs: np.ndarray) -> np.ndarray:
    return np.exp(logs.clip(math.log(CONCENTRATION_RANGE[0]), math.log(CONCENTRATION_RANGE[1])))


def with_concentrations(count: int, precisions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The means and precisions of some log concentrations, followed by effects with these precisions."""
    means = np.repeat([HYPERPRIOR_LOG_MEDIAN, 0], (count, len(precisions)))
    return means, np.r_[[HYPERPRIOR_LOG_SD**-2] * count, precisions]


def _of_shrunk(law: Any, effects: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
    if not effects.any():
        # Effects that have not begun to move say nothing of their spread, and must not be held at 0.
        return np.ones(effects.shape[1])
    df, scale = float(law.df), float(law.scale)
    squares = df + len(effects) if rng is None else rng.chisquare(df + len(effects), effects.shape[1])
    return squares / (df * scale**2 + (effects**2).sum(0))


def _of_slopes(law: Any, effects: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
    return law.scale.numpy().astype(float) ** -2


#: By the type of a term: the precisions (column,) under which its coefficients are normal.
PRECISIONS: dict[type, Callable[[Any, np.ndarray, np.random.Generator | None], np.ndarray]] = {
    Shrunk: _of_shrunk,
    Slopes: _of_slopes,
}


class Effects:
    """Some terms side by side: those that move a prior, or with ``of_likelihood`` those that move none.

    ``basis`` is (row, column). ``values`` and the mask of those that ``moves`` are (component, column). With
    ``tied``, components may not differ, so terms with coefficients for each stay at 0.
    """

    def __init__(self, place: Place, start: Arrays, tied: bool = False, of_likelihood: bool = False) -> None:
        bound, facts = place.bound, facts_of(place.data)
        self._terms = [term for term in bound.terms if term.moves == (None if of_likelihood else place.name)]
        self._laws = [bound.prior_of(term.coefficient, {}) for term in self._terms]
        edges = np.cumsum([0, *(term.width for term in self._terms)])
        self._columns, self.width = list(map(slice, edges, edges[1:])), int(edges[-1])
        self.basis = np.hstack(
            [np.empty((place.data.shape[0], 0)), *(facts[term.fact] for term in self._terms)]
        )
        self.values = np.zeros((bound.n_components, self.width))
        self.moves = np.zeros(self.values.shape, bool)
        for term, law, columns in zip(self._terms, self._laws, self._columns, strict=True):
            if term.coefficient in start:
                self.values[:, columns] = term.by_component(torch.tensor(start[term.coefficient])).numpy()
            if not (tied and "component" in term.dims):
                self.moves[:, columns] = term.by_component(torch.ones(law.shape())).numpy()

    def precisions(self, rng: np.random.Generator | None = None) -> np.ndarray:
        """A draw (column,) given the values, or without a generator the mean."""
        parts = zip(self._terms, self._laws, self._columns, strict=True)
        found = [PRECISIONS[type(term)](law, self.values[:, columns], rng) for term, law, columns in parts]
        return np.concatenate([np.empty(0), *found])

    def learned(self) -> Arrays:
        return {
            term.coefficient: np.array(values if "component" in term.dims else values.sum(0))
            for term, values in zip(
                self._terms, (self.values[:, each] for each in self._columns), strict=True
            )
        }


class Family(Protocol):
    """What the rows say of the points. ``design`` is (row, n), and ``evidence`` as `leapfrogs` takes it."""

    code: int
    design: np.ndarray
    evidence: np.ndarray
    #: The shortest step, as a share of the longest, and the leaps of a path.
    shortest: float
    n_leaps: int

    def heights(self, points: np.ndarray) -> np.ndarray:
        """The log-likelihood: of each block (block, 1) if they are independent, or else (1, 1)."""

    def curvatures(self) -> np.ndarray:
        """Rough ones (block, n, n). No coefficient may steer them."""


class DirichletCounts:
    """Counts (category, row) from shares whose concentrations are exp(points @ design)."""

    code = DIRICHLET

    def __init__(self, basis: np.ndarray, counts: np.ndarray) -> None:
        self.design = np.c_[np.ones(len(basis)), basis]
        counts = np.asarray(counts[:, : len(basis)], np.float64)
        self.evidence = np.vstack([counts, counts.sum(0)])
        # About how many independent draws a count stands for, under a concentration near a half.
        self._weights = np.minimum(counts, 1 + np.log1p(counts) / 2)
        # Under large concentrations every cell counts, and only short steps are stable.
        self.shortest = math.sqrt((1 + self._weights.sum()) / (1 + counts.sum())) / 2
        self.n_leaps = int(np.clip(self.evidence[-1].mean() / CELLS_PER_LEAP, *N_LEAPS))

    def heights(self, points: np.ndarray) -> np.ndarray:
        values = concentrations_at(points @ self.design.T)
        heights = log_rising(np.vstack([values, values.sum(0)]), self.evidence).sum(1)
        return np.reshape(heights[:-1].sum() - heights[-1], (1, 1))

    def curvatures(self) -> np.ndarray:
        return np.stack([self.design.T * each @ self.design for each in self._weights])


class Classes(DirichletCounts):
    """Classes (category, row) whose chances are softmax(points @ design).

    The Dirichlet prior of the chances at average terms is one more row, whose counts are ``gamma``.
    """

    code = CLASSES

    def __init__(self, basis: np.ndarray, classes: np.ndarray, gamma: np.ndarray) -> None:
        super().__init__(np.vstack([basis, np.zeros(basis.shape[1])]), np.c_[classes, gamma])
        self._weights, self.shortest, self.n_leaps = self.evidence[:-1], 0.5, N_LEAPS[0]

    def heights(self, points: np.ndarray) -> np.ndarray:
        return np.reshape((self.evidence[:-1] * log_softmax(points @ self.design.T, 0)).sum(), (1, 1))

    def slopes(self, points: np.ndarray) -> np.ndarray:
        chances = np.exp(log_softmax(points @ self.design.T, 0))
        return (self.evidence[:-1] - self.evidence[-1] * chances) @ self.design


class BetaLogits:
    """Log-odds (block, row) of Betas with log alpha, log beta and effects on the log-odds of their means.

    ``seen`` stops at `LOGIT_LIMIT`, and the masks ``below`` and ``above`` mark those that lie beyond it.
    """

    code, shortest, n_leaps = BETA, 0.25, N_LEAPS[0]

    def __init__(self, basis: np.ndarray, seen: np.ndarray, below: np.ndarray, above: np.ndarray) -> None:
        self.design, self._basis, self._seen = np.c_[np.ones((len(basis), 2)), basis / 2], basis, seen
        self._parts = log_expit(seen), log_expit(-seen), below, above
        self.evidence = np.vstack(self._parts)

    @staticmethod
    def concentrations(points: np.ndarray, basis: np.ndarray) -> np.ndarray:
        half = points[:, 2:] @ basis.T / 2
        return concentrations_at(np.stack([points[:, :1] + half, points[:, 1:2] - half]))

    def heights(self, points: np.ndarray) -> np.ndarray:
        (alpha, beta), (log_on, log_off, below, above) = self.concentrations(points, self._basis), self._parts
        heights = alpha * log_on + beta * log_off - betaln(alpha, beta)
        return (heights - below * np.log(alpha) - above * np.log(beta)).sum(1, keepdims=True)

    def curvatures(self) -> np.ndarray:
        of_alpha, of_beta = self.design.copy(), -self.design
        of_alpha[:, 1], of_beta[:, 0], of_beta[:, 1] = 0, 0, 1
        of_mean, plain = of_alpha - of_beta, self.design[:, 1:]
        # Logits that lie close to a line fix their mean far better than their spread.
        rests = self._seen.T - plain @ np.linalg.lstsq(plain, self._seen.T, None)[0]
        sharpness = 1 / ((rests**2).mean(0) + 1 / len(plain))
        return (of_alpha.T @ of_alpha + of_beta.T @ of_beta) / 2 + sharpness[:, None, None] * (
            of_mean.T @ of_mean
        )


def regressed(
    family: Family,
    points: np.ndarray,
    moves: np.ndarray,
    prior: tuple[np.ndarray, np.ndarray],
    rng: np.random.Generator,
) -> np.ndarray:
    """The next points, of which the mask ``moves`` marks those that are sampled.

    ``prior`` holds the means and precisions (n,) of independent normals.
    """
    pairs = moves[:, :, None] & moves[:, None]
    masses = np.where(pairs, family.curvatures(), 0) + np.diag(np.maximum(prior[1], LEAST_MASS))
    roots = np.ascontiguousarray(np.linalg.inv(np.linalg.cholesky(masses)).swapaxes(1, 2) * pairs)
    lanes = padded(family.design.T, 0), padded(family.evidence, 0)

    def energies(points: np.ndarray, momenta: np.ndarray, heights: np.ndarray) -> np.ndarray:
        squares = (prior[1] * (points - prior[0]) ** 2 + momenta**2).sum(1, keepdims=True)
        return (squares if len(heights) > 1 else squares.sum()) / 2 - heights

    heights, n_paths = family.heights(points), N_PATHS if points[:, -1].any() else FIRST_PATHS
    for level in (np.arange(n_paths) % N_PATHS + rng.random(n_paths)) / N_PATHS:
        step, push = LONGEST_STEP * family.shortest ** (1 - level), rng.standard_normal(points.shape)
        trial, left = leapfrogs(family.code, points, push, roots, step, family.n_leaps, *lanes, *prior)
        is_tame = (np.isfinite(trial) & (np.abs(left) < WILD_MOMENTUM)).all(1, keepdims=True)
        trial, left = np.where(is_tame, trial, points), np.where(is_tame, left, WILD_MOMENTUM)
        reached = family.heights(trial)
        gain = energies(points, push, heights) - energies(trial, left, reached)
        wins = -rng.standard_exponential(heights.shape) < gain
        points, heights = np.where(wins, trial, points), np.where(wins, reached, heights)
    return points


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
