"""What every solver offers, and the version that works for any model."""

from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from torch import Tensor

from ppl_models import BinaryMatrix
from ppl_models.bound import Bound
from ppl_models.data.facts import facts_of
from ppl_models.statement import cells_from_codes

from ...runtime.backend import Backend
from ...runtime.memory import work_values
from ..cells import Cells, Cost, is_nearly_empty
from ..contract import (
    Arrays,
    Ascent,
    Chain,
    FusesGradient,
    Mode,
    PriorLearning,
    RowChain,
    RunsEM,
    RunsGibbs,
    as_tensors,
)
from ..kernels.row_generator import RowGenerator
from .ascent import climb, climb_rows
from .chains import HamiltonianChain, evolved
from .coordinates import Coordinates
from .density import Density

PARTICLE_SWEEPS = 2


class Solver:
    """A model on its training table or on other rows. What else a solver can do is a protocol in `contract`.

    Making one is cheap, and its methods change nothing that threads share.
    """

    #: Sweeps between the kept draws of a chain, at the least.
    sweeps_per_draw: int = 1
    #: What one sweep costs, in passes over the table.
    sweep_passes: int = 1
    #: Up to this many N x T x K terms a pass, `Gibbs` takes a few minutes at most.
    most_sampled_terms: int = 10_000_000
    #: How many starts it takes to match one that is searched as `promising_start` does it.
    start_worth: int = 1
    #: The nats by which two ascents of one peak may differ.
    height_noise: float = 0.0
    #: The tolerance of an `Ascent` whose user gave none.
    usual_tolerance: ClassVar[float] = Ascent.tolerance

    def __init__(self, bound: Bound, data: BinaryMatrix, backend: Backend) -> None:
        self.bound, self.data, self.backend = bound, data, backend
        # The training table decides, so that no row's result depends on those that come with it.
        self.cells = Cells(data, backend.compiled and is_nearly_empty(bound.data) and self.can_skip_zeros())

    def can_skip_zeros(self) -> bool:
        """Whether this solver has kernels whose work follows the ones and missing cells."""
        return False

    @cached_property
    def cost(self) -> Cost:
        return self.cells.cost

    @property
    def terms_per_pass(self) -> int:
        """The N x T x K terms of one pass, by which work is limited."""
        return self.cost.cells * self.bound.n_components

    def on(self, data: BinaryMatrix) -> Self:
        return type(self)(self.bound, data, self.backend)

    def learned_in(self, arrays: Arrays) -> Arrays:
        """Those of the arrays that are values of learned priors."""
        return {name: arrays[name] for name in self.bound.learned if name in arrays}

    def coordinates(self, given: Arrays, learns: bool = False) -> Coordinates:
        """Under the learned priors among ``given``, or with coordinates for those too."""
        return Coordinates(self.bound, self.backend.device, given, learns)

    def density(self, given: Arrays, use_prior: bool = True, learns: bool = False) -> Density:
        return Density(self.data, self.coordinates(given, learns), use_prior)

    def start(self, rng: np.random.Generator, attempt: int = 0) -> Arrays:
        """A starting point with unlike components. Attempt 0 is the best guess; later ones range wider."""
        coordinates = Coordinates(self.bound)
        centres = {name: coordinates.centre(name, self.data.shape[0]) for name in coordinates.parameters}
        noise = {
            name: coordinates.tensor(rng.normal(0, 0.5, centre.shape)) for name, centre in centres.items()
        }
        return coordinates.arrays(noise)

    def promising_start(
        self,
        rng: np.random.Generator,
        attempt: int = 0,
        use_prior: bool = True,
        learned: Arrays | None = None,
    ) -> Arrays:
        """A start in search of the best mode, under any values of the learned priors."""
        return self.start(rng, attempt)

    def find_mode(self, start: Arrays, ascent: Ascent) -> Mode:
        """The mode under the learned priors in ``start``, which stay with it."""
        mode = self.em_mode(start, ascent) if isinstance(self, RunsEM) else self._ascend(start, ascent)
        return mode._replace(params=mode.params | self.learned_in(start))

    def typical(self, mode: Arrays) -> Arrays:
        """What stands for a mode where it is compared with others."""
        return mode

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
            return self._for_chains().gibbs_chain(start, rng, priors)
        return self._hamiltonian_chain(start, rng, priors)

    def _for_chains(self) -> Self:
        """Compiled chains run on the CPU, wherever the ascent does."""
        if self.backend.compiled:
            return self
        return type(self)(self.bound, self.data, Backend(threads=self.backend.threads))

    def _hamiltonian_chain(self, start: Arrays, rng: np.random.Generator, priors: PriorLearning) -> Chain:
        density = self.density(start, learns=priors != "fixed")
        coordinates = density.coordinates
        centres = coordinates.arrays(
            {name: coordinates.centre(name, 0) for name in coordinates.learned_names}
        )
        return HamiltonianChain(density, centres | start, rng, move_shared=True)

    def row_chain(self, start: Arrays, rng: RowGenerator) -> RowChain:
        """A chain that holds the shared parameters of ``start`` fixed."""
        return HamiltonianChain(self.density(start), start, rng, move_shared=False)

    def move_particles(self, start: Arrays, n_particles: int, rng: np.random.Generator) -> Arrays:
        """New values of the rows' own parameters, for a table that has each row this many times running."""
        if not isinstance(self, RunsGibbs):
            return evolved(self.density(start), start, n_particles, rng)
        chain = self.row_chain(start, RowGenerator.fresh(self.data.shape[0], rng))
        chain.sweep(PARTICLE_SWEEPS)
        return chain.draw()

    def log_likelihood(self, params: Mapping[str, Tensor], codes: np.ndarray) -> Tensor:
        """The differentiable log-likelihood, a scalar, of int8 codes (n, T) under their rows' parameters."""
        if isinstance(self, FusesGradient):
            return self.fused_log_likelihood(params, codes)
        return self._plain_log_likelihood(params, codes)

    def _plain_log_likelihood(self, params: Mapping[str, Tensor], codes: np.ndarray) -> Tensor:
        like = next(iter(params.values()))
        return self.bound.row_log_likelihood(
            params, cells_from_codes(codes, like.dtype).to(like.device)
        ).sum()

    def total_log_likelihood(self, params: Arrays) -> float:
        """The log-likelihood of the whole table under one draw."""
        declared, total = self.bound.parameters, 0.0
        for rows in self.data.row_blocks(work_values()):
            own = {name: params[name][rows] if declared[name].per_row else params[name] for name in declared}
            own |= {name: params[name] for name in self.bound.read if name in params}
            total += float(
                self.log_likelihood(as_tensors(own | facts_of(self.data, rows)), self.data.codes(rows))
            )
        return total

    def probability(self, draws: Arrays) -> np.ndarray:
        """P(x = 1) of shape (draw, n, T), from parameters of n rows with a leading axis of draws."""
        return self.bound.probability(as_tensors(draws)).numpy()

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
