"""The size of work arrays under the memory budget."""

from ppl_models.data.budget import BUDGET_VARIABLE, budget, require

__all__ = ["BUDGET_VARIABLE", "WORK_VALUES", "budget", "require", "work_values"]

#: The most values in one work array, when the budget allows: larger ones are no faster.
WORK_VALUES = 2**22


def work_values() -> int:
    """How many values one work array may hold, given that a step keeps several of them in float64."""
    return max(1, min(WORK_VALUES, budget() // 128))
