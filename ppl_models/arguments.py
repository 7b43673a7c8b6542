"""Checks of the numbers and choices that users pass. Each returns the value in a plain Python type."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

from .errors import Option, OptionError


def whole_number(name: str, value: Any, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise OptionError(Option(name), f" must be a whole number of at least {minimum}, not {value!r}.")
    return int(value)


def positive_number(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise OptionError(Option(name), f" must be a positive, finite number, not {value!r}.")
    return float(value)


def share(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise OptionError(Option(name), f" must lie between 0 and 1, such as 0.9, not {value!r}.")
    return float(value)


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise OptionError(Option(name), f" must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


# Beyond this range a prior is a point mass in floating point.
CONCENTRATION_RANGE = (1e-6, 1e6)


def concentration(name: str, value: Any) -> float:
    low, high = CONCENTRATION_RANGE
    if not low <= positive_number(name, value) <= high:
        raise OptionError(Option(name), f" must lie between {low:g} and {high:g}, not {value!r}.")
    return float(value)


def settle(settings: object, **values: Any) -> None:
    """Store checked values on a frozen dataclass, from its ``__post_init__``."""
    for name, value in values.items():
        object.__setattr__(settings, name, value)
