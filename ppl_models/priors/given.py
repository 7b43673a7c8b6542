"""The priors that users pass, checked and in a form that can be hashed and saved."""

from numbers import Real
from typing import Any

import numpy as np
import pyro.distributions as dist
from torch.distributions import Distribution, constraints

from ..arguments import concentration
from ..errors import Option, OptionError
from ..parameter import Prior
from .betas import Pairs

#: A prior that is used as it is.
Whole = Prior | dist.Distribution
WHOLE = (Prior, dist.Distribution)


def beta_prior(name: str, value: Any, count: int, low: float = 0.0) -> Pairs | Whole | None:
    """(alpha, beta), one such pair for each of ``count`` components, or a prior over [low, 1]."""
    if isinstance(value, Distribution):
        support: Any = getattr(value.support, "base_constraint", value.support)
        ends = (np.asarray(getattr(support, f"{side}_bound", np.nan)) for side in ("lower", "upper"))
        if not all(((low <= end) & (end <= 1)).all() for end in ends):
            raise OptionError(Option(name), f" must lie between {low:g} and 1, but {value!r:.60} does not.")
    if value is None or isinstance(value, WHOLE):
        return value
    numbers = _numbers(name, value, "a Beta's two positive numbers (alpha, beta)", (2,), count)
    pairs = tuple(
        (concentration(f"{name}'s alpha", alpha), concentration(f"{name}'s beta", beta))
        for alpha, beta in numbers.reshape(-1, 2)
    )
    return pairs if numbers.ndim > 1 else pairs[0]


def dirichlet_prior(name: str, value: Any, count: int) -> float | tuple[float, ...] | Whole | None:
    """A concentration, one for each of ``count`` components, or a prior over shares."""
    if type(value) is dist.Dirichlet:
        value = value.concentration.tolist()
    if isinstance(value, Distribution) and value.support is not constraints.simplex:
        raise OptionError(Option(name), f" must be over shares that sum to 1, but {value!r:.60} is not.")
    if value is None or isinstance(value, WHOLE):
        return value
    if isinstance(value, Real | str):
        return concentration(name, value)
    numbers = _numbers(name, value, "a positive number", (), count)
    values = tuple(concentration(name, each) for each in numbers.ravel())
    return values if numbers.ndim else values[0]


def _numbers(name: str, value: Any, what: str, shape: tuple[int, ...], count: int) -> np.ndarray:
    numbers = np.array(value.tolist() if hasattr(value, "tolist") else value, dtype=object)
    if numbers.shape not in (shape, (count, *shape)):
        raise OptionError(
            Option(name),
            f" must be {what}, that for each of the {count} components that have the prior, or a Pyro "
            f"distribution; not {value!r:.80}.",
        )
    return numbers
