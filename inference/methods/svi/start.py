"""Where SVI starts: the best mode of several restarts, which also tells the components apart."""

from typing import Any, NamedTuple

import numpy as np

from ppl_models import BinaryMatrix

from ...axes import Axes
from ...runtime.job import Job
from ...solvers.contract import Arrays, Ascent
from ...solvers.generic import Solver
from ..restarts import search_modes

SEARCH_CELLS = 4_000_000
SEARCH_ROWS = (2000, 5000)
SEARCH_ASCENT = Ascent(max_iterations=300)


class Start(NamedTuple):
    params: Arrays
    #: What the fit's `Run` says of the search, in types that JSON can hold.
    record: dict[str, Any]


def find_start(solver: Solver, restarts: int | None, with_rows: bool, job: Job) -> Start:
    """Search some of a large table's rows. Then fold in all of them if the guide starts ``with_rows``."""
    model, data = solver.model, solver.data
    n_rows = int(np.clip(SEARCH_CELLS // data.shape[1], *SEARCH_ROWS))
    if data.shape[0] <= n_rows:
        search = search_modes(model, data, SEARCH_ASCENT, restarts, solver.backend, job)
        record = {"restart_objectives": search.objectives, "restart_distances": search.distances}
        return Start(search.best.params, record)
    rows = np.sort(job.rng("start").choice(data.shape[0], n_rows, replace=False))
    some = BinaryMatrix.from_codes(data.stored_codes[rows])
    search = search_modes(model, some, SEARCH_ASCENT, restarts, solver.backend, job)
    shared = Axes(model).shared(search.best.params)
    # Modes that tie on a sample need not tie on the table, so the restarts are no evidence about this fit.
    note = f"SVI started from the best of {len(search.traces)} restarts on {n_rows:,} of the rows."
    return Start(shared | solver.fold_in(shared) if with_rows else shared, {"notes": (note,)})
