"""Random numbers that belong to rows, so that no row's draws depend on those that come with it."""

import math
from typing import Any

import numpy as np
from scipy.special import ndtri

from ...runtime.kernels import uncounted
from .lanes import WIDTH, kernel, padded

# The constants of SplitMix64.
STRIDE, FIRST_FACTOR, SECOND_FACTOR = map(
    np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)


class RowGenerator:
    """Stands in for NumPy's generator. Each row has a state (row,) of its own, along ``axis`` of every array.

    ``common`` serves the choices that all rows share.
    """

    def __init__(self, states: np.ndarray, common: np.random.Generator, axis: int = 0) -> None:
        self.states, self.common, self._axis = states, common, axis
        self.uniform = common.uniform

    @classmethod
    def of_keys(cls, keys: np.ndarray, rng: np.random.Generator) -> "RowGenerator":
        """Rows with equal digests (row,) get equal numbers."""
        return cls(keys.astype("S8").view("<u8") ^ rng.integers(2**64, dtype=np.uint64), rng)

    @classmethod
    def fresh(cls, n_rows: int, rng: np.random.Generator) -> "RowGenerator":
        return cls(rng.integers(2**64, size=n_rows, dtype=np.uint64), rng)

    def rows_last(self) -> "RowGenerator":
        return RowGenerator(self.states, self.common, -1)

    def random(self, size: Any) -> np.ndarray:
        return self._filled(np.zeros(size))

    def standard_normal(self, size: Any) -> np.ndarray:
        return ndtri(self.random(size))

    def standard_exponential(self, size: Any) -> np.ndarray:
        return -np.log(self.random(size))

    def standard_gamma(self, shape: np.ndarray) -> np.ndarray:
        """For shapes of at least 1."""
        return self._filled(shape)

    def streams(self) -> np.ndarray:
        """A stream of the lanes for every WIDTH rows: (group, 4, lane)."""
        words = padded(1 + _drawn(self.states, np.zeros((len(self.states), 4))).T * (2**32 - 2), 1, np.uint32)
        return np.ascontiguousarray(words.reshape(4, -1, WIDTH).swapaxes(0, 1))

    def _filled(self, shapes: np.ndarray) -> np.ndarray:
        by_row = np.moveaxis(shapes, self._axis, 0)
        values = _drawn(self.states, np.ascontiguousarray(by_row.reshape(len(by_row), -1), float))
        return np.moveaxis(values.reshape(by_row.shape), 0, self._axis)


@uncounted
def next_uniform(states: np.ndarray, row: int) -> float:
    states[row] += STRIDE
    bits = (states[row] ^ (states[row] >> np.uint64(30))) * FIRST_FACTOR
    bits = (bits ^ (bits >> np.uint64(27))) * SECOND_FACTOR
    return (((bits ^ (bits >> np.uint64(31))) >> np.uint64(12)) + 0.5) * 2.0**-52


@uncounted
def next_poisson(states: np.ndarray, row: int, rate: float) -> int:
    """By inversion, in parts whose first term does not underflow."""
    found = 0
    while rate > 0:
        part, count = min(rate, 30.0), 0
        chance = math.exp(-part)
        left = next_uniform(states, row) - chance
        while left > 0 and (count < part or chance > 1e-17):
            count += 1
            chance *= part / count
            left -= chance
        found, rate = found + count, rate - part
    return found


@kernel
def _drawn(states: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """Gammas (row, n) by Cheng's rejection method. A shape of 0 stands for a uniform number."""
    values = np.empty(shapes.shape)
    for row in range(len(shapes)):
        for at, shape in enumerate(shapes[row]):
            value = next_uniform(states, row)
            while shape > 0:
                odds = math.log(value / (1 - value))
                shift = odds / math.sqrt(2 * shape - 1)
                height = odds - shape * (math.expm1(shift) - shift) - math.log(4)
                if math.log(value * value * next_uniform(states, row)) < height:
                    value = shape * math.exp(shift)
                    break
                value = next_uniform(states, row)
            values[row, at] = value
    return values
