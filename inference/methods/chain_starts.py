"""Where a chain begins."""

import numpy as np

from ..solvers.contract import Arrays, Ascent
from ..solvers.generic import Solver

STARTS_PER_CHAIN = 3
START_ASCENT = Ascent(max_iterations=100)


def chain_start(solver: Solver, rng: np.random.Generator, index: int) -> Arrays:
    attempts = range(1 + index * STARTS_PER_CHAIN, 1 + (index + 1) * STARTS_PER_CHAIN)
    modes = (solver.find_mode(solver.promising_start(rng, attempt), START_ASCENT) for attempt in attempts)
    return max(modes, key=lambda mode: mode.trace[-1]).params
