"""What the training loop needs of a guide, and the rows and random numbers of each of its steps."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyro
import torch
from torch import Tensor

from ppl_models import BinaryMatrix
from ppl_models.data.facts import facts_of, with_facts

from ...runtime.job import Job
from ...runtime.memory import require
from ...solvers.cells import Cells
from ...solvers.contract import Arrays, FusesGradient
from ...solvers.generic.solver import Solver

# Below this size a step's cost is mostly overhead, so smaller batches would add noise and save little.
BATCH_CELLS = 4_000_000
# A compiled gradient costs less for each cell, and needs no array of the batch's size in floats.
COMPILED_BATCH_CELLS = 16_000_000
BATCH_ROWS = (256, 4096)
#: The least length of a window of the schedule.
WINDOW_STEPS, WINDOW_PASSES = 50, 4
# With fewer in a pass, each window of the schedule would take more passes.
FEWEST_BATCHES = WINDOW_STEPS // WINDOW_PASSES + 1


class Batch(NamedTuple):
    """Positions (n,) of rows in rising order, their `Cells.read` (n, T) and facts, and a random stream."""

    rows: Tensor
    codes: Any
    facts: dict[str, Tensor]
    step: int
    rng: np.random.Generator


def usual_batch_size(solver: Solver, guide: object) -> int:
    n_rows, n_columns = solver.data.shape
    if not isinstance(guide, str):
        return n_rows
    if solver.cells.skips_zeros and guide != "amortized":
        # A row then costs a step about as much as a column does, whose weights every step updates.
        return min(n_rows, max(BATCH_ROWS[1], min(3 * n_columns, n_rows // FEWEST_BATCHES)))
    is_compiled = isinstance(solver, FusesGradient) and solver.backend.compiled and guide != "amortized"
    n_cells = COMPILED_BATCH_CELLS if is_compiled else BATCH_CELLS
    return min(n_rows, int(np.clip(n_cells // n_columns, *BATCH_ROWS)))


class Batches:
    """Each pass shuffles the rows, and cuts them into nearly equal batches of at most ``size``."""

    def __init__(self, solver: Solver, size: int, job: Job) -> None:
        self.data, self.job, self.device, self._read = (
            solver.data,
            job,
            solver.backend.device,
            solver.cells.read,
        )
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
    codes = Cells(data, skips_zeros=n_cells > sparse_bytes).read()
    labels = {"observations": data.observations, "attributes": data.attributes, "metadata": data.metadata}
    return with_facts(BinaryMatrix.from_codes(codes, image_shape=data.image_shape, **labels), facts_of(data))


class Guide(ABC):
    """A Pyro guide, with the program whose sites it matches. Making one fills Pyro's parameter store."""

    #: Steps that only prepare the guide, and so say nothing of convergence.
    warm_up = 0

    def __init__(self, solver: Solver, start: Arrays) -> None:
        """The learned priors are held at their values in ``start``."""
        self.coordinates = solver.coordinates(start)
        self.solver, self.n_rows = solver, solver.data.shape[0]

    @abstractmethod
    def __call__(self, batch: Batch) -> None:
        """Run the guide."""

    @abstractmethod
    def program(self, batch: Batch) -> None:
        """Run the model."""

    @abstractmethod
    def draws(self, rng: np.random.Generator) -> Iterator[Arrays]:
        """Endless draws for the whole table, with the declared axes."""

    def step_units(self, name: str, values: Tensor) -> Tensor | float:
        """The learning rate's factor for a stored parameter, or for some of its rows."""
        return 1.0

    def encoder(self) -> Arrays:
        """The weights that encode new rows, if there are any."""
        return {}

    def _weight(self, batch: Batch) -> float:
        """How many of the table's rows each of the batch's stands for."""
        return self.n_rows / len(batch.rows)

    def _observe(self, params: Mapping[str, Tensor], batch: Batch) -> None:
        # The solver sums over rows, so the factor stands outside their plate and is scaled here.
        given = {**self.coordinates.held, **params, **batch.facts}
        pyro.factor("x", self.solver.log_likelihood(given, batch.codes) * self._weight(batch))
