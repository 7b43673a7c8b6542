"""What every solver offers, and the version that works for any model."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from ppl_models import BinaryMatrix, Model
from ppl_models.model import cells_from_codes

from ...runtime.backend import Backend
from ...runtime.memory import work_values
from ..contract import Arrays, Ascent, Chain, Mode, PriorLearning, RowChain
from .ascent import climb, climb_rows
from .coordinates import Coordinates
from .density import Density
from .hamiltonian import HamiltonianChain


class Solver:
    """One model on one table. Making one is cheap, and its methods change nothing that threads share.

    ``declared`` is the model as given, which shows the priors left unset. ``model`` has them all set.
    """

    #: Whether `find_mode` is an EM algorithm.
    has_em: ClassVar[bool] = False
    #: Whether `chain` is a fast sampler that can also learn priors.
    has_gibbs: ClassVar[bool] = False
    #: Whether `log_likelihood` runs in a kernel when the backend is compiled.
    has_compiled_gradient: ClassVar[bool] = False
    #: Sweeps between the kept draws of a chain, at the least.
    sweeps_per_draw: ClassVar[int] = 1
    #: The tolerance of an `Ascent` whose user gave none.
    usual_tolerance: ClassVar[float] = Ascent.tolerance

    def __init__(self, model: Any, data: BinaryMatrix, backend: Backend) -> None:
        self.declared, self.model = model, model.with_priors(data.density)
        self.data, self.backend = data, backend

    def start(self, rng: np.random.Generator, attempt: int = 0) -> Arrays:
        """A starting point with unlike components. Attempt 0 is the best guess; later ones range wider."""
        coordinates = Coordinates(self.model, self.data.shape[1])
        centres = {name: coordinates.centre(name, self.data.shape[0]) for name in coordinates.parameters}
        noise = {
            name: coordinates.tensor(rng.normal(0, 0.5, centre.shape)) for name, centre in centres.items()
        }
        return coordinates.arrays(noise)

    def promising_start(self, rng: np.random.Generator, attempt: int = 0, use_prior: bool = True) -> Arrays:
        """A start in search of the best mode. Chains take `start` instead, so that they stay dispersed."""
        return self.start(rng, attempt)

    def find_mode(self, start: Arrays, ascent: Ascent) -> Mode:
        density = self._density(ascent.use_prior)
        return climb(density, density.coordinates.free(start), ascent)

    def fold_in(self, shared: Arrays, use_prior: bool = True) -> Arrays:
        """The mode of the rows' own parameters given the shared ones. No row affects another's result."""
        density = self._density(use_prior)
        coordinates = density.coordinates
        rows = {name: coordinates.centre(name, self.data.shape[0]) for name in coordinates.row_names}
        return coordinates.arrays(climb_rows(density, coordinates.free(shared) | rows))

    def chain(self, start: Arrays, rng: np.random.Generator, priors: PriorLearning = "fixed") -> Chain:
        """A chain on the whole posterior."""
        return HamiltonianChain(self._density(), start, rng, move_shared=True)

    def row_chain(self, start: Arrays, rng: np.random.Generator) -> RowChain:
        """A chain that holds the shared parameters of ``start`` fixed."""
        return HamiltonianChain(self._density(), start, rng, move_shared=False)

    def log_likelihood(self, params: Mapping[str, Tensor], codes: np.ndarray) -> Tensor:
        """The differentiable log-likelihood, a scalar, of int8 codes (n, T) under their rows' parameters."""
        like = next(iter(params.values()))
        return self.model.row_log_likelihood(
            params, cells_from_codes(codes, like.dtype).to(like.device)
        ).sum()

    def total_log_likelihood(self, params: Arrays) -> float:
        """The log-likelihood of the whole table under one draw."""
        declared, total = self.model.parameters(), 0.0
        for rows in self.data.row_blocks(work_values()):
            own = {name: params[name][rows] if declared[name].per_row else params[name] for name in declared}
            total += float(self.log_likelihood(as_tensors(own), self.data.codes(rows)))
        return total

    def probability(self, draws: Arrays) -> np.ndarray:
        """P(x = 1) of shape (draw, n, T), from parameters of n rows with a leading axis of draws."""
        return self.model.probability(as_tensors(draws)).numpy()

    def mean_probability(self, draws: Arrays) -> np.ndarray:
        """The mean of `probability` over the draws, of shape (n, T)."""
        n_draws, n_rows = draws["memberships"].shape[:2]
        step = max(1, work_values() // (16 * n_rows * self.data.shape[1]))
        total = np.zeros((n_rows, self.data.shape[1]))
        for first in range(0, n_draws, step):
            total += self.probability(
                {name: value[first : first + step] for name, value in draws.items()}
            ).sum(0)
        return total / n_draws

    def _density(self, use_prior: bool = True) -> Density:
        model: Model = self.model
        return Density(model, self.data, self.backend.device, use_prior)


def as_tensors(arrays: Arrays) -> dict[str, Tensor]:
    return {name: torch.tensor(value, dtype=torch.float64) for name, value in arrays.items()}
