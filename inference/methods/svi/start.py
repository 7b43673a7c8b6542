"""Where SVI starts: the best mode of several restarts, which also tells the components apart."""

from typing import Any, NamedTuple

import numpy as np

from ...posterior.axes import Axes
from ...runtime.job import Job
from ...solvers import solver_for
from ...solvers.contract import Arrays, Ascent
from ...solvers.generic import Solver
from ..priors import centre_of_priors, for_a_guide, settled_draws
from ..restarts import search_modes

SEARCH_CELLS = 4_000_000
SEARCH_ROWS = (2000, 5000)
SEARCH_ASCENT = Ascent(max_iterations=300)
SETTLING_ROUNDS = 100


class Start(NamedTuple):
    params: Arrays
    #: What the fit's `Run` says of the search, in types that JSON can hold.
    record: dict[str, Any]


def find_start(solver: Solver, priors: Arrays, restarts: int | None, with_rows: bool, job: Job) -> Start:
    """Search some of a large table's rows. Then fold in all of them if the guide starts ``with_rows``."""
    model, data = solver.declared, solver.data
    n_rows = int(np.clip(SEARCH_CELLS // data.shape[1], *SEARCH_ROWS))
    if solver.skips_zeros:
        n_rows = max(n_rows, solver.cost.rows_within(SEARCH_CELLS))
    some = (
        data
        if data.shape[0] <= n_rows
        else data.take(np.sort(job.rng("start").choice(data.shape[0], n_rows, replace=False)))
    )
    search = search_modes(model, some, priors, SEARCH_ASCENT, restarts, solver.backend, job)
    start = search.best.params
    if priors:
        start = _settled(solver_for(model, some, solver.backend), start, job)
    if some is data:
        record = {
            "restart_objectives": search.objectives,
            "restart_distances": search.distances,
            "restart_similarities": search.similarities,
        }
        return Start(start, record)
    shared = Axes(model).shared(start)
    # Modes that tie on a sample need not tie on the table, so the restarts are no evidence about this fit.
    note = f"SVI started from the best of {len(search.traces)} restarts on {n_rows:,} of the rows."
    return Start(shared | solver.fold_in(shared) if with_rows else shared, {"notes": (note,)})


def _settled(solver: Solver, mode: Arrays, job: Job) -> Arrays:
    """The mean of a short chain from the mode, with each component's own priors.

    Under small concentrations the mode is a spike, and a guide that starts on it stays there.
    """
    draws = settled_draws(solver, mode, "per_component", job.rng("own priors"), job, SETTLING_ROUNDS)
    means = {name: value.mean(0) for name, value in draws.items()}
    return means | for_a_guide(solver.declared, centre_of_priors(solver, draws))
