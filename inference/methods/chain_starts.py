"""Where chains begin.

No local move leaves a poor mode, so each chain starts at the best of several. A chain whose best lies far
below another's searches on. It is never given the other's: chains that agree have each found their mode.
"""

from typing import NamedTuple

import numpy as np

from ..runtime.job import Job, Progress
from ..solvers.contract import Arrays, Ascent, Mode
from ..solvers.generic import Solver
from .priors import Pilot

FIRST_STARTS, MOST_STARTS = 3, 24
# Fewer than the most starts are tried where they would pass this many N x T x K terms a sweep.
MOST_TERMS = 1e8
START_ASCENT = Ascent(max_iterations=100)
# In nats. A mode's height tells its leave-one-out score only to about 10, so nearer modes stay as rivals.
SAME_HEIGHT, FAR_BELOW = 2.0, 15.0


class Starts(NamedTuple):
    """One for each chain, and what the user should know of the search."""

    params: list[Arrays]
    notes: tuple[str, ...] = ()


def chain_starts(solver: Solver, pilot: Pilot, n_chains: int, job: Job) -> Starts:
    rngs = [job.rng("start", index) for index in range(n_chains)]
    # An attempt's number sets its style of start, and every chain goes through the styles.
    attempts = 1 + FIRST_STARTS * np.arange(n_chains)[:, None] + np.arange(MOST_STARTS)
    with job.progress("Seeking starts", n_chains) as progress:
        tasks = [(solver, rng, own, progress) for rng, own in zip(rngs, attempts, strict=True)]
        modes = job.spread(_first_mode, tasks)
    n_starts = min(MOST_STARTS, int(MOST_TERMS / (solver.cost.cells * solver.model.n_components)))
    if np.ptp(_heights(modes)) <= SAME_HEIGHT or n_starts <= FIRST_STARTS:
        return Starts([mode.params for mode in modes])
    # Under the fixed priors that stand in for the learned ones, a poor mode can be the highest.
    if priors := pilot.priors():
        modes = job.spread(solver.find_mode, [(mode.params | priors, START_ASCENT) for mode in modes])
    first = _heights(modes)
    with job.progress("Seeking better starts", n_starts - FIRST_STARTS) as progress:
        for turn in range(FIRST_STARTS, n_starts):
            if not len(behind := _far_below(_heights(modes))):
                break
            others = job.spread(
                _climb, [(solver, rngs[at], int(attempts[at, turn]), priors) for at in behind]
            )
            for at, other in zip(behind, others, strict=True):
                modes[at] = max(modes[at], other, key=_height)
            progress.advance()
    n_moved = int((_heights(modes) > first + SAME_HEIGHT).sum())
    note = (
        f"{n_moved} of {n_chains} chains first found a mode over {FAR_BELOW:.0f} nats below the best one, "
        "and began from a better one after a longer search."
    )
    return Starts([mode.params for mode in modes], (note,) * bool(n_moved))


def _first_mode(solver: Solver, rng: np.random.Generator, attempts: np.ndarray, progress: Progress) -> Mode:
    best = max((_climb(solver, rng, int(attempt), {}) for attempt in attempts[:FIRST_STARTS]), key=_height)
    progress.advance()
    return best


def _climb(solver: Solver, rng: np.random.Generator, attempt: int, priors: Arrays) -> Mode:
    return solver.find_mode(solver.promising_start(rng, attempt) | priors, START_ASCENT)


def _height(mode: Mode) -> float:
    return float(mode.trace[-1])


def _heights(modes: list[Mode]) -> np.ndarray:
    return np.array(list(map(_height, modes)))


def _far_below(heights: np.ndarray) -> np.ndarray:
    return np.flatnonzero(heights < heights.max() - FAR_BELOW)
