"""EM with Nesterov's momentum, for parameters that are shares summing to 1 along their first axis.

Momentum acts on the shares' square roots. There a share that is heading for 0 passes through and comes
back, where a multiplicative update would hold it on the boundary. A step that lowers the objective is
dropped for a plain EM step, so the trace never falls.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .contract import Ascent

# No share goes below this: float32 keeps clear of subnormal numbers, and a share can still recover.
SMALLEST_SHARE = 1e-10
# Added to a slope, so that a row or column with no data keeps its shares under maximum likelihood.
IDLE_SLOPE = 1e-20
MOST_MOMENTUM = 0.995


class Shares(NamedTuple):
    """The square roots of the last two EM results: NumPy arrays or tensors."""

    roots: Any
    previous: Any

    @classmethod
    def at(cls, weights: Any) -> "Shares":
        roots = (weights / weights.sum(0)) ** 0.5
        return cls(roots, roots)

    def ahead(self, momentum: Any) -> Any:
        """The shares at which to take the next E-step."""
        weights = ((self.roots + momentum * (self.roots - self.previous)) ** 2).clip(min=SMALLEST_SHARE)
        return weights / weights.sum(0)

    def moved_to(self, counts: Any) -> "Shares":
        """The M-step, from expected counts plus the prior's."""
        return Shares((counts / counts.sum(0)) ** 0.5, self.roots)


def momentum_after(streak: Any) -> Any:
    """Nesterov's schedule, for a run of this many good steps."""
    return MOST_MOMENTUM * streak / (streak + 3)


def accelerate(
    step: Callable[[Any, float], tuple[float, Any]], state: Any, ascent: Ascent, n_cells: int
) -> tuple[Any, float, np.ndarray, bool]:
    """Climb by ``step``, which maps a state and a momentum to the objective ahead and the next state.

    Returns the state and momentum of the best point, the trace, and whether the ascent converged.
    """
    trace: list[float] = []
    best, streak, converged = (state, 0.0), 0, False
    while not converged and len(trace) < ascent.max_iterations:
        momentum = momentum_after(streak)
        objective, following = step(state, momentum)
        if not trace or objective > trace[-1]:
            best, state, streak = (state, momentum), following, streak + 1
            trace.append(objective)
            ascent.report(objective)
            converged = ascent.has_converged(trace, n_cells)
        else:
            # A plain EM step fails to gain only when rounding is all that is left.
            converged, streak = streak == 0, 0
    return *best, np.array(trace), converged
