"""Ascents from several starts: the best mode, and where chains begin.

No local move leaves a poor mode, so each chain starts at the best of several. A chain whose best lies far
below another's searches on. It is never given the other's: chains that agree have each found their mode.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..posterior.alignment import Components
from ..posterior.axes import with_derived
from ..runtime.job import Job, Progress
from ..solvers import solver_for
from ..solvers.contract import Arrays, Ascent, Mode
from ..solvers.generic.solver import Solver
from .pilot import Pilot

MOST_RESTARTS = 8
FEWEST_RESTARTS = 2
# Restarts are cut back on tables so large that all of them would pass this many N x T x K terms a sweep.
RESTART_TERMS = 400_000_000
FIRST_STARTS, MOST_STARTS = 3, 24
# Fewer than the most starts are tried where they would pass this many N x T x K terms a sweep.
MOST_TERMS = 1e8
START_ASCENT = Ascent(max_iterations=100)
# In nats. A mode's height tells its leave-one-out score only to about 10, so nearer modes stay as rivals.
SAME_HEIGHT, FAR_BELOW = 2.0, 15.0


class Search(NamedTuple):
    """The best mode; and for every restart, best first, its trace and how like the best it is."""

    best: Mode
    traces: list[np.ndarray]
    distances: tuple[float, ...]
    #: For each of the best mode's components.
    similarities: tuple[tuple[float, ...], ...]

    @property
    def objectives(self) -> tuple[float, ...]:
        return tuple(float(trace[-1]) for trace in self.traces)


def search_modes(solver: Solver, priors: Arrays, ascent: Ascent, restarts: int | None, job: Job) -> Search:
    """Under these values of the learned priors."""
    is_usual = restarts is None
    restarts = restarts or max(
        FEWEST_RESTARTS, min(-(-MOST_RESTARTS // solver.start_worth), RESTART_TERMS // solver.terms_per_pass)
    )
    restarts = 1 if is_usual and solver.start_worth > 1 and job.is_one_of_many else restarts
    bound, data, components = solver.bound, solver.data, Components(solver.bound)
    # A Dask array's blocks, or a GPU, already keep the hardware busy with one restart.
    in_turn = data.storage == "dask" or solver.backend.device != "cpu"
    threads = job.n_jobs if in_turn else job.threads_each(restarts)
    solver = solver_for(bound, data, replace(solver.backend, threads=threads))

    def ascended(attempts: range) -> list[Mode]:
        with job.progress("Seeking the mode", len(attempts)) as progress:
            tasks = [
                (solver, components, priors, ascent, job.rng("restart", attempt), attempt, progress)
                for attempt in attempts
            ]
            return [_restart(*task) for task in tasks] if in_turn else job.spread(_restart, tasks)

    modes = ascended(range(restarts))
    # Where the others agree, a few restarts far below them have failed, and get one more try as chains do.
    if 0 < len(behind := _far_below(modes, solver)) <= restarts // 4:
        for at, other in zip(behind, ascended(range(restarts, restarts + len(behind))), strict=True):
            modes[at] = max(modes[at], other, key=_height)
    modes.sort(key=lambda mode: -mode.trace[-1])
    points = (
        job.spread(solver.typical, [(mode.params,) for mode in modes]) if modes[1:] else [modes[0].params]
    )
    best, *others = (with_derived(bound, data, point) for point in points)
    distances = (0.0, *(components.distance(best, other) for other in others))
    alike = [components.similarities(best, other).tolist() for other in (best, *others)]
    return Search(modes[0], [mode.trace for mode in modes], distances, tuple(map(tuple, alike)))


def _restart(
    solver: Solver,
    components: Components,
    priors: Arrays,
    ascent: Ascent,
    rng: np.random.Generator,
    attempt: int,
    progress: Progress,
) -> Mode:
    def report(objective: float) -> None:
        progress.advance(0, f"objective {objective:,.1f}")

    start = components.suited(solver.promising_start(rng, attempt, ascent.use_prior, priors) | priors)
    mode = solver.find_mode(start, replace(ascent, report=report))
    progress.advance()
    return mode


class Starts(NamedTuple):
    """One for each chain, and what the user should know of the search."""

    params: list[Arrays]
    notes: tuple[str, ...] = ()


def chain_starts(solver: Solver, pilot: Pilot, n_chains: int, job: Job) -> Starts:
    rngs = [job.rng("start", index) for index in range(n_chains)]
    climb = partial(_climb, solver, Components(solver.bound))
    # An attempt's number sets its style of start, and every chain goes through the styles.
    attempts = 1 + FIRST_STARTS * np.arange(n_chains)[:, None] + np.arange(MOST_STARTS)
    n_first = max(1, FIRST_STARTS // solver.start_worth)
    with job.progress("Seeking starts", n_chains) as progress:
        tasks = [(climb, rng, own[:n_first], progress) for rng, own in zip(rngs, attempts, strict=True)]
        modes = job.spread(_first_mode, tasks)
    n_starts = min(MOST_STARTS, int(MOST_TERMS / solver.terms_per_pass)) // solver.start_worth**2
    if np.ptp(_heights(modes)) <= SAME_HEIGHT + solver.height_noise or n_starts <= n_first:
        return Starts([mode.params for mode in modes])
    # Under the fixed priors that stand in for the learned ones, a poor mode can be the highest.
    if priors := pilot.priors():
        modes = job.spread(solver.find_mode, [(mode.params | priors, START_ASCENT) for mode in modes])
    first = _heights(modes)
    with job.progress("Seeking better starts", n_starts - n_first) as progress:
        for turn in range(n_first, n_starts):
            if not len(behind := _far_below(modes, solver)):
                break
            others = job.spread(climb, [(rngs[at], int(attempts[at, turn]), priors) for at in behind])
            for at, other in zip(behind, others, strict=True):
                modes[at] = max(modes[at], other, key=_height)
            progress.advance()
    n_moved = int((_heights(modes) > first + SAME_HEIGHT + solver.height_noise).sum())
    note = (
        f"{n_moved} of {n_chains} chains first found a mode over {FAR_BELOW:.0f} nats below the best one, "
        "and began from a better one after a longer search."
    )
    return Starts([mode.params for mode in modes], (note,) * bool(n_moved))


def _first_mode(
    climb: Callable[..., Mode], rng: np.random.Generator, attempts: np.ndarray, progress: Progress
) -> Mode:
    best = max((climb(rng, int(attempt), {}) for attempt in attempts), key=_height)
    progress.advance()
    return best


def _climb(
    solver: Solver, components: Components, rng: np.random.Generator, attempt: int, priors: Arrays
) -> Mode:
    return solver.find_mode(components.suited(solver.promising_start(rng, attempt) | priors), START_ASCENT)


def _height(mode: Mode) -> float:
    return float(mode.trace[-1])


def _heights(modes: list[Mode]) -> np.ndarray:
    return np.array(list(map(_height, modes)))


def _far_below(modes: list[Mode], solver: Solver) -> np.ndarray:
    heights = _heights(modes)
    return np.flatnonzero(heights < heights.max() - FAR_BELOW - solver.height_noise)
