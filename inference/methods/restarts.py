"""Ascents from several starts, ranked and compared."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ppl_models import BinaryMatrix, Model

from ..posterior.alignment import Components
from ..posterior.axes import with_derived
from ..runtime.backend import Backend
from ..runtime.job import Job, Progress
from ..solvers import solver_for
from ..solvers.contract import Arrays, Ascent, Mode
from ..solvers.generic import Solver
from .priors import with_typical_priors

MOST_RESTARTS = 8
FEWEST_RESTARTS = 2
# Restarts are cut back on tables so large that all of them would pass this many N x T x K terms a sweep.
RESTART_TERMS = 400_000_000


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


def usual_restarts(model: Model, data: BinaryMatrix, backend: Backend) -> int:
    terms = solver_for(model, data, backend).cost.cells * model.n_components
    return max(FEWEST_RESTARTS, min(MOST_RESTARTS, RESTART_TERMS // terms))


def search_modes(
    model: Model,
    data: BinaryMatrix,
    priors: Arrays,
    ascent: Ascent,
    restarts: int | None,
    backend: Backend,
    job: Job,
) -> Search:
    """Under these values of the learned priors."""
    restarts = restarts or usual_restarts(model, data, backend)
    # A Dask array's blocks, or a GPU, already keep the hardware busy with one restart.
    in_turn = data.storage == "dask" or backend.device != "cpu"
    threads = job.n_jobs if in_turn else job.threads_each(restarts)
    solver = solver_for(model, data, replace(backend, threads=threads))
    starter = solver_for(with_typical_priors(model, priors), data, solver.backend)
    with job.progress("Seeking the mode", restarts) as progress:
        tasks = [
            (starter, solver, priors, ascent, job.rng("restart", attempt), attempt, progress)
            for attempt in range(restarts)
        ]
        modes = [_restart(*task) for task in tasks] if in_turn else job.spread(_restart, tasks)
    modes.sort(key=lambda mode: -mode.trace[-1])
    best, *others = (with_derived(model, data, mode.params) for mode in modes)
    components = Components(model, data.shape[1])
    distances = (0.0, *(components.distance(best, other) for other in others))
    alike = [components.similarities(best, other).tolist() for other in (best, *others)]
    return Search(modes[0], [mode.trace for mode in modes], distances, tuple(map(tuple, alike)))


def _restart(
    starter: Solver,
    solver: Solver,
    priors: Arrays,
    ascent: Ascent,
    rng: np.random.Generator,
    attempt: int,
    progress: Progress,
) -> Mode:
    def report(objective: float) -> None:
        progress.advance(0, f"objective {objective:,.1f}")

    mode = solver.find_mode(
        starter.promising_start(rng, attempt, ascent.use_prior) | priors, replace(ascent, report=report)
    )
    progress.advance()
    return mode
