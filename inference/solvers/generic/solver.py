"""What every solver offers, and the version that works for any model."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from ppl_models import BinaryMatrix
from ppl_models.data.facts import facts_of
from ppl_models.model import cells_from_codes, rows_log_likelihood

from ...runtime.backend import Backend
from ...runtime.memory import work_values
from ..contract import Arrays, Ascent, Chain, FusesGradient, Mode, PriorLearning, RowChain, RunsEM, RunsGibbs
from ..entries import Cost
from .ascent import climb, climb_rows
from .coordinates import Coordinates
from .density import Density
from .hamiltonian import HamiltonianChain
from .particles import evolved

PARTICLE_SWEEPS = 2


class Solver:
    """One model on one table. Making one is cheap, and its methods change nothing that threads share.

    ``declared`` is the model as given, which has the priors to learn. ``model`` has fixed ones in their
    place. What else a solver can do is a protocol in `contract`.
    """

    #: Sweeps between the kept draws of a chain, at the least.
    sweeps_per_draw: int = 1
    #: What one sweep costs, in passes over the table.
    sweep_passes: int = 1
    #: Whether the work follows the table's ones and missing cells.
    skips_zeros: bool = False
    #: The tolerance of an `Ascent` whose user gave none.
    usual_tolerance: ClassVar[float] = Ascent.tolerance

    def __init__(
        self, model: Any, data: BinaryMatrix, backend: Backend, density: float | None = None
    ) -> None:
        """``density`` is that of the training table, where ``data`` is another."""
        self.training_density = data.density if density is None else density
        self.declared, self.model = model, model.with_priors(self.training_density)
        self.data, self.backend = data, backend
        self.learned_names = tuple(model.learned_priors())

    @cached_property
    def cost(self) -> Cost:
        return Cost.of(self.data, self.skips_zeros)

    def codes(self, rows: np.ndarray) -> Any:
        """Some rows as `log_likelihood` takes them best: a NumPy array, or a CSR array if it skips zeros."""
        return self.data._sparse_codes(rows) if self.skips_zeros else self.data.codes(rows)

    def learned_in(self, arrays: Arrays) -> Arrays:
        """Those of the arrays that are values of learned priors."""
        return {name: arrays[name] for name in self.learned_names if name in arrays}

    def coordinates(self, given: Arrays, learns: bool = False) -> Coordinates:
        """Under the learned priors among ``given``, or with coordinates for those too."""
        with torch.device(self.backend.device):
            learned = self.declared.learned_priors() if learns else None
        return Coordinates(
            self.model, self.data.shape[1], self.backend.device, self.learned_in(given), learned
        )

    def density(self, given: Arrays, use_prior: bool = True, learns: bool = False) -> Density:
        return Density(self.model, self.data, self.coordinates(given, learns), use_prior)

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
        """The mode under the learned priors in ``start``, which stay with it."""
        mode = self.em_mode(start, ascent) if isinstance(self, RunsEM) else self._ascend(start, ascent)
        return mode._replace(params=mode.params | self.learned_in(start))

    def _ascend(self, start: Arrays, ascent: Ascent) -> Mode:
        density = self.density(start, ascent.use_prior)
        return climb(density, density.coordinates.free(start), ascent)

    def fold_in(self, shared: Arrays, use_prior: bool = True) -> Arrays:
        """The mode of the rows' own parameters given the shared ones. No row affects another's result."""
        density = self.density(shared, use_prior)
        coordinates = density.coordinates
        rows = {name: coordinates.centre(name, self.data.shape[0]) for name in coordinates.row_names}
        return coordinates.arrays(climb_rows(density, coordinates.free(shared) | rows))

    def chain(self, start: Arrays, rng: np.random.Generator, priors: PriorLearning = "fixed") -> Chain:
        """A chain on the whole posterior."""
        if isinstance(self, RunsGibbs):
            return self.gibbs_chain(start, rng, priors)
        density = self.density(start, learns=priors != "fixed")
        coordinates = density.coordinates
        centres = coordinates.arrays(
            {name: coordinates.centre(name, 0) for name in coordinates.learned_names}
        )
        return HamiltonianChain(density, centres | start, rng, move_shared=True)

    def row_chain(self, start: Arrays, rng: np.random.Generator) -> RowChain:
        """A chain that holds the shared parameters of ``start`` fixed."""
        return HamiltonianChain(self.density(start), start, rng, move_shared=False)

    def move_particles(self, start: Arrays, n_particles: int, rng: np.random.Generator) -> Arrays:
        """New values of the rows' own parameters, for a table that has each row this many times running."""
        if not isinstance(self, RunsGibbs):
            return evolved(self.density(start), start, n_particles, rng)
        chain = self.row_chain(start, rng)
        chain.sweep(PARTICLE_SWEEPS)
        return chain.draw()

    def log_likelihood(self, params: Mapping[str, Tensor], codes: np.ndarray) -> Tensor:
        """The differentiable log-likelihood, a scalar, of int8 codes (n, T) under their rows' parameters."""
        if isinstance(self, FusesGradient):
            return self.fused_log_likelihood(params, codes)
        return self._plain_log_likelihood(params, codes)

    def _plain_log_likelihood(self, params: Mapping[str, Tensor], codes: np.ndarray) -> Tensor:
        like = next(iter(params.values()))
        return rows_log_likelihood(
            self.model, params, cells_from_codes(codes, like.dtype).to(like.device)
        ).sum()

    def total_log_likelihood(self, params: Arrays) -> float:
        """The log-likelihood of the whole table under one draw."""
        declared, total = self.model.parameters(), 0.0
        for rows in self.data.row_blocks(work_values()):
            own = {name: params[name][rows] if declared[name].per_row else params[name] for name in declared}
            total += float(
                self.log_likelihood(as_tensors(own | facts_of(self.data, rows)), self.data.codes(rows))
            )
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


def as_tensors(arrays: Arrays) -> dict[str, Tensor]:
    return {name: torch.tensor(value, dtype=torch.float64) for name, value in arrays.items()}
