"""The sum of log(1 - x y) over many values y, for any x, at a cost that does not grow with their number.

Under noisy-or that is what one cause adds to the log-likelihood of a row or column of zeros. The y go into
bins that halve their distance from 1. Around a bin's centre the logarithm is a series whose terms fall by a
third at least, whatever x is, and which needs only the bin's moments.
"""

import math
from typing import Any

import numpy as np

from ...runtime.kernels import kernel, uncounted

N_TERMS, N_BINS = 21, 26
THIRD = 1 / 3
# A series ends at a term this small, or at 3^-N_TERMS.
NEGLIGIBLE = 1e-11
_REACH = 2 * THIRD * 0.5 ** np.arange(N_BINS - 1)
# The first bin goes from 0 to a third. After the last come the moments of all the y, which serve a small x.
CENTRES = np.r_[0, 1 - 0.75 * _REACH[:-1], 1 - _REACH[-1] / 2, 0]
RADII = np.r_[THIRD, 0.25 * _REACH[:-1], _REACH[-1] / 2, 1]
INVERSES = 1 / np.arange(1.0, 1 + N_TERMS)


@uncounted
def _add_powers(moments: Any, cause: int, place: int, value: float) -> None:
    base, power = (value - CENTRES[place]) / RADII[place], 1.0
    for term in range(1 + N_TERMS):
        moments[cause, place, term] += power
        power *= base
        if abs(power) < NEGLIGIBLE * abs(base) or power == 0:
            break


@kernel
def moments_of(values: np.ndarray) -> np.ndarray:
    """Of shape (cause, bin, term), from values (cause, unit) in [0, 1]. Their products must stay below 1."""
    moments = np.zeros((len(values), N_BINS + 1, 1 + N_TERMS))
    for cause in range(len(values)):
        for value in values[cause]:
            place = 0
            if value > THIRD:
                place = min(1 + int(-math.log2(max(1.5 * (1 - value), 1e-9))), N_BINS - 1)
                _add_powers(moments, cause, N_BINS, value)
            _add_powers(moments, cause, place, value)
        for term in range(1 + N_TERMS):
            moments[cause, N_BINS, term] += moments[cause, 0, term] * THIRD**term
    return moments


@uncounted
def _series(moments: Any, cause: int, place: int, ratio: float) -> tuple[float, float]:
    """The sum of ratio^j / j times the bin's moments, and its slope in the ratio."""
    height, slope, power = 0.0, 0.0, 1.0
    for term in range(N_TERMS):
        part = power * moments[cause, place, 1 + term]
        height, slope, power = height + part * INVERSES[term], slope + part, power * ratio
        if power < NEGLIGIBLE:
            break
    return height * ratio, slope


@uncounted
def silence(moments: Any, cause: int, x: float) -> tuple[float, float]:
    """The sum over one cause's values, and its slope in x."""
    if x <= THIRD:
        height, slope = _series(moments, cause, N_BINS, x)
        return -height, -slope
    height, slope = 0.0, 0.0
    for place in range(N_BINS):
        count = moments[cause, place, 0]
        if count > 0:
            inverse = 1 / (1 - x * CENTRES[place])
            part, rate = _series(moments, cause, place, x * RADII[place] * inverse)
            height -= count * math.log(inverse) + part
            slope -= inverse * (count * CENTRES[place] + rate * RADII[place] * inverse)
    return height, slope


@kernel
def silences(values: np.ndarray, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For values (cause, unit): the sums over the causes (unit,), and the slopes (cause, unit)."""
    totals, slopes = np.zeros(values.shape[1]), np.empty(values.shape)
    for cause in range(len(values)):
        for unit in range(values.shape[1]):
            height, slopes[cause, unit] = silence(moments, cause, values[cause, unit])
            totals[unit] += height
    return totals, slopes
