"""The Gamma function's logarithm and slope, on lanes."""

from typing import Any

from .lanes import inlined, log, where

#: Stirling's series is taken this far from 0, where two terms are exact in float32.
SHIFT = 3


@inlined
def _series(x: Any) -> Any:
    inverse = 1 / x
    return inverse * (1 / 12 - inverse * inverse * (1 / 360))


@inlined
def log_gamma(x: Any) -> Any:
    """Less a constant."""
    near = x + SHIFT
    return (near - 0.5) * log(near) - near + _series(near) - log(x * (x + 1) * (x + 2))


@inlined
def log1p(x: Any) -> Any:
    rounded = 1 + x
    return log(rounded) + (x - (rounded - 1)) / rounded


@inlined
def log_rising(start: Any, count: Any) -> Any:
    """log(start (start + 1) ... (start + count - 1)), less a term in the count alone.

    No part of what is left is much larger than the smaller of the two, so float32 keeps its precision.
    """
    base, near, end = count + SHIFT, start + SHIFT, start + count
    far = (base - 0.5) * log1p(start / base) + start * log1p(count / near) + _series(base + start)
    skipped = start / end * ((start + 1) * (start + 2) / ((end + 1) * (end + 2)))
    return where(count > 0, far - (SHIFT - 0.5) * log(near) - _series(near) + log(skipped), 0)


@inlined
def digamma_gap(start: Any, count: Any) -> Any:
    """digamma(start + count) - digamma(start), by two steps of its recurrence and then its series."""
    end = start + count
    near, far = 1 / (start + 1.5), 1 / (end + 1.5)
    steps = (2 * start + 1) / (start * (start + 1)) - (2 * end + 1) / (end * (end + 1))
    return log(1 + count * near) + (far * far - near * near) * (1 / 24) + steps
