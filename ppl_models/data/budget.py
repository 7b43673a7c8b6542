"""The memory budget: no single result or work array may be larger."""

import os

from ..errors import Option, OptionError

BUDGET_VARIABLE = "PPL_MODELS_MEMORY_GB"
DEFAULT_GIGABYTES = 2.0


def budget() -> int:
    """The budget in bytes."""
    setting = os.environ.get(BUDGET_VARIABLE) or DEFAULT_GIGABYTES
    try:
        gigabytes = float(setting)
    except ValueError:
        gigabytes = 0
    if not 0 < gigabytes < float("inf"):
        raise ValueError(f"{BUDGET_VARIABLE} must be a positive number of gigabytes, not {setting!r}.")
    return int(gigabytes * 1e9)


def require(n_bytes: float, what: str, *remedy: str | Option) -> None:
    """Refuse a result that would not fit, before any work is spent on it."""
    if n_bytes > budget():
        raise OptionError(
            f"{what} would take {n_bytes / 1e9:.3g} GB, but the memory budget is {budget() / 1e9:.3g} GB. ",
            *remedy,
            f", or raise the budget with the environment variable {BUDGET_VARIABLE}.",
        )
