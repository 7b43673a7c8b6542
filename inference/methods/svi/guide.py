"""What the training loop needs of a guide."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping

import numpy as np
import pyro
from torch import Tensor

from ...solvers.contract import Arrays
from ...solvers.generic import Solver
from .batches import Batch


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
        pyro.factor(
            "x", self.solver.log_likelihood({**params, **batch.facts}, batch.codes) * self._weight(batch)
        )
