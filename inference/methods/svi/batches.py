"""The rows and the random numbers of each step, which follow from the seed and the step's number alone."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ppl_models import BinaryMatrix
from ppl_models.data.facts import facts_of, with_facts

from ...runtime.job import Job
from ...runtime.memory import require
from ...solvers.contract import FusesGradient
from ...solvers.generic import Solver
from .schedule import WINDOW_PASSES, WINDOW_STEPS

# Below this size a step's cost is mostly overhead, so smaller batches would add noise and save little.
BATCH_CELLS = 4_000_000
# A compiled gradient costs less for each cell, and needs no array of the batch's size in floats.
COMPILED_BATCH_CELLS = 16_000_000
BATCH_ROWS = (256, 4096)
# With fewer in a pass, each window of the schedule would take more passes.
FEWEST_BATCHES = WINDOW_STEPS // WINDOW_PASSES + 1


class Batch(NamedTuple):
    """Positions (n,) of rows in rising order, their `Solver.codes` (n, T) and facts, and a random stream."""

    rows: Tensor
    codes: Any
    facts: dict[str, Tensor]
    step: int
    rng: np.random.Generator


def usual_batch_size(solver: Solver, guide: object) -> int:
    n_rows, n_columns = solver.data.shape
    if not isinstance(guide, str):
        return n_rows
    if solver.skips_zeros and guide != "amortized":
        # A row then costs a step about as much as a column does, whose weights every step updates.
        return min(n_rows, max(BATCH_ROWS[1], min(3 * n_columns, n_rows // FEWEST_BATCHES)))
    is_compiled = isinstance(solver, FusesGradient) and solver.backend.compiled and guide != "amortized"
    n_cells = COMPILED_BATCH_CELLS if is_compiled else BATCH_CELLS
    return min(n_rows, int(np.clip(n_cells // n_columns, *BATCH_ROWS)))


class Batches:
    """Each pass shuffles the rows, and cuts them into nearly equal batches of at most ``size``."""

    def __init__(self, solver: Solver, size: int, job: Job) -> None:
        self.data, self.job, self.device, self._read = solver.data, job, solver.backend.device, solver.codes
        self.per_pass = -(-self.data.shape[0] // size)
        self._pass = -1
        self._cuts = [np.arange(self.data.shape[0])]

    def at(self, step: int) -> Batch:
        this_pass, place = divmod(step, self.per_pass)
        if this_pass != self._pass and self.per_pass > 1:
            order = self.job.rng("rows", this_pass).permutation(self.data.shape[0])
            self._cuts, self._pass = np.array_split(order, self.per_pass), this_pass
        rows = np.sort(self._cuts[place])
        positions = torch.as_tensor(rows, device=self.device)
        facts = {
            name: torch.tensor(value, dtype=torch.float64, device=self.device)
            for name, value in facts_of(self.data, rows).items()
        }
        return Batch(positions, self._read(rows), facts, step, self.job.rng("step", step))


def in_memory(data: BinaryMatrix) -> BinaryMatrix:
    """Read a Dask table once: every batch of shuffled rows would compute all of its blocks."""
    if data.storage != "dask":
        return data
    n_cells = data.shape[0] * data.shape[1]
    sparse_bytes = 5 * (data.n_ones + n_cells - data.n_observed)
    require(min(n_cells, sparse_bytes), "SVI's copy of the Dask table", "Use EM, which leaves it in blocks")
    if n_cells <= sparse_bytes:
        return with_facts(BinaryMatrix.from_codes(data.codes()), facts_of(data))
    return with_facts(BinaryMatrix.from_codes(data._sparse_codes()), facts_of(data))
