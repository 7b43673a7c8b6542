"""The terms' priors as the sampler uses them: coefficients are a root times standard normal values.

The root follows from ``logs``, the logarithms of a term's scales.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from ppl_models.terms import Field, Levels, Shrunk, Slopes, Term, Varying, linear, term
from ppl_models.terms.places import JITTER, correlation

from ..contract import Arrays

#: A field looks about the same from knot to knot while its amplitude follows the range to this power.
SMOOTHNESS = 0.9
MOST_COLUMN_MOVES = 3


class Move(NamedTuple):
    """A direction for the logs. ``slot`` numbers its step length, and it may leave the coefficients be."""

    slot: int
    direction: np.ndarray
    keeps_values: bool = False


class Law:
    """That of `Slopes`, which has no scale to learn."""

    n_slots = 0

    def __init__(self, of: Any, start: Arrays) -> None:
        self.term, self.width, self.logs = of, len(of.labels), np.empty(0)
        #: The precisions of the white values, where they are not 1: (set, column).
        self.weights: np.ndarray | float = 1.0

    def redraw(self, values: np.ndarray, rng: np.random.Generator | None) -> None:
        """Set any scales that the prior integrates out, given coefficients (set, column).

        Without a generator their precisions take their means.
        """

    def root(self, logs: np.ndarray) -> np.ndarray:
        """Lower triangular (column, column), or just the diagonal (column,)."""
        return np.full(self.width, linear.EFFECT_SD)

    def log_prior(self, logs: np.ndarray) -> float:
        return 0.0

    def moves(self, rng: np.random.Generator) -> list[Move]:
        return []

    def learned(self) -> Arrays:
        return {}


class OfLevels(Law):
    n_slots = 1

    def __init__(self, of: Any, start: Arrays) -> None:
        super().__init__(of, start)
        self.logs = np.array([math.log(start[of.scale]) if of.scale in start else term.LOG_SCALE[0]])

    def root(self, logs: np.ndarray) -> np.ndarray:
        return np.full(self.width, math.exp(logs[0]))

    def log_prior(self, logs: np.ndarray) -> float:
        return _normal(logs[0], term.LOG_SCALE)

    def moves(self, rng: np.random.Generator) -> list[Move]:
        return [Move(0, np.eye(len(self.logs))[0])]

    def learned(self) -> Arrays:
        return {self.term.scale: np.array(math.exp(self.logs[0]))}


class OfShrunk(OfLevels):
    """The logs are those of the usual scale, and then of each column's over that."""

    def __init__(self, of: Shrunk, start: Arrays) -> None:
        super().__init__(of, start)
        usual = self.logs[0] if of.is_pooled else math.log(linear.COVARIATE_SCALE)
        self.logs, self.n_slots = np.r_[usual, np.zeros(self.width)], 2 + self.width

    def redraw(self, values: np.ndarray, rng: np.random.Generator | None) -> None:
        df, scale = self.term.df, math.exp(self.logs[0])
        if not values.any():
            # Effects that have not begun to move say nothing of their spread, and must not be held at 0.
            self.logs[1:] = -self.logs[0] * (not self.term.is_pooled)
            return
        squares = df + len(values) if rng is None else rng.chisquare(df + len(values), self.width)
        self.logs[1:] = np.log((df + ((values / scale) ** 2).sum(0)) / squares) / 2

    def root(self, logs: np.ndarray) -> np.ndarray:
        return np.exp(logs[0] + logs[1:])

    def log_prior(self, logs: np.ndarray) -> float:
        return super().log_prior(logs) - self.term.df * (logs[1:] + np.exp(-2 * logs[1:]) / 2).sum()

    def moves(self, rng: np.random.Generator) -> list[Move]:
        if not self.term.is_pooled:
            return []
        axes = np.eye(1 + self.width)
        columns = 1 + rng.permutation(self.width)[:MOST_COLUMN_MOVES]
        level = Move(1 + self.width, 2 * axes[0] - 1, keeps_values=True)
        return [Move(0, axes[0]), level, *(Move(at, axes[at]) for at in columns)]

    def learned(self) -> Arrays:
        return super().learned() if self.term.is_pooled else {}


class OfVarying(Law):
    """The logs are those of each column's scale."""

    def __init__(self, of: Varying, start: Arrays) -> None:
        super().__init__(of, start)
        self.n_slots, self.logs = (
            self.width,
            np.log(start.get(of.scale, np.full(self.width, math.exp(term.LOG_SCALE[0])))).astype(float),
        )

    def redraw(self, values: np.ndarray, rng: np.random.Generator | None) -> None:
        assert rng is not None
        df = self.term.df
        self.weights = rng.chisquare(df + 1, values.shape) / (df + (values / self.root(self.logs)) ** 2)

    def root(self, logs: np.ndarray) -> np.ndarray:
        return np.exp(logs)

    def log_prior(self, logs: np.ndarray) -> float:
        return sum(_normal(each, term.LOG_SCALE) for each in logs)

    def moves(self, rng: np.random.Generator) -> list[Move]:
        return [Move(at, np.eye(self.width)[at]) for at in rng.permutation(self.width)[:MOST_COLUMN_MOVES]]

    def learned(self) -> Arrays:
        return {self.term.scale: np.exp(self.logs)}


class OfField(OfLevels):
    """The logs are those of the amplitude, and of the range's excess over the knots' spacing."""

    n_slots = 3

    def __init__(self, of: Field, start: Arrays) -> None:
        super().__init__(of, start)
        self._knots, self._roots = of.knots, dict[float, np.ndarray]()
        excess = (
            float(start[of.range]) - of.knots.spacing if of.range in start else math.exp(of.log_excess[0])
        )
        self.logs = np.r_[self.logs, math.log(max(excess, 1e-6 * of.knots.spacing))]

    def root(self, logs: np.ndarray) -> np.ndarray:
        if logs[1] not in self._roots:
            whole = np.eye(self.width)
            whole[:-1, :-1] *= JITTER
            whole[:-1, :-1] += correlation(self._knots.distances / self._range(logs))
            self._roots = {at: each for at, each in self._roots.items() if at == self.logs[1]}
            self._roots[logs[1]] = cholesky(whole, lower=True, check_finite=False)
        return math.exp(logs[0]) * self._roots[logs[1]]

    def log_prior(self, logs: np.ndarray) -> float:
        return super().log_prior(logs) + _normal(logs[1], self.term.log_excess)

    def moves(self, rng: np.random.Generator) -> list[Move]:
        along_ridge = Move(1, np.array([SMOOTHNESS, 1]), keeps_values=True)
        return [*super().moves(rng), along_ridge if rng.random() < 0.5 else Move(2, np.array([0.0, 1]))]

    def learned(self) -> Arrays:
        return super().learned() | {self.term.range: np.array(self._range(self.logs))}

    def _range(self, logs: np.ndarray) -> float:
        return self._knots.spacing + math.exp(logs[1])


LAWS: dict[type[Term], type[Law]] = {
    Slopes: Law,
    Shrunk: OfShrunk,
    Varying: OfVarying,
    Levels: OfLevels,
    Field: OfField,
}


def _normal(value: float, law: tuple[float, float]) -> float:
    return -(((value - law[0]) / law[1]) ** 2) / 2


def diagonal_of(root: np.ndarray) -> np.ndarray:
    return root if root.ndim == 1 else root.diagonal()


def coloured(root: np.ndarray, white: np.ndarray) -> np.ndarray:
    """Coefficients (set, column), from standard normal values of that shape."""
    return white * root if root.ndim == 1 else white @ root.T


def whitened(root: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The reverse of `coloured`."""
    return (
        values / root
        if root.ndim == 1
        else solve_triangular(root, values.T, lower=True, check_finite=False).T
    )
