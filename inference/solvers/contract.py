"""The values that pass between methods and solvers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np
from torch import Tensor

from ppl_models.parameter import as_tensors as as_tensors

from .kernels.row_generator import RowGenerator

#: Parameters by name, with their declared axes (pinned components included) behind any axes of draws.
#: Values of the model's learned priors travel with them, and where present take the place of fixed ones.
Arrays = dict[str, np.ndarray]

#: Whether a chain samples the model's learned priors: not at all, as the model has them, or, where it can,
#: with one value for all components.
PriorLearning = Literal["fixed", "per_component", "shared"]

#: Convergence is judged by the gain over this many iterations.
PATIENCE = 10


#: NumPy's generator, or one whose numbers belong to rows.
Random = np.random.Generator | RowGenerator


def prefixed(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}/{name}": value for name, value in arrays.items()}


def _ignore(_: float) -> None:
    pass


@dataclass(frozen=True)
class Ascent:
    """How a mode is sought. ``report`` is called with the objective as it rises."""

    use_prior: bool = True
    max_iterations: int = 2000
    tolerance: float = 1e-6
    report: Callable[[float], None] = _ignore

    def has_converged(self, trace: list[float], n_cells: int) -> bool:
        """Whether the recent gain, in nats for each observed cell and iteration, is below the tolerance."""
        if len(trace) <= PATIENCE:
            return False
        return trace[-1] - trace[-1 - PATIENCE] <= self.tolerance * PATIENCE * max(n_cells, 1)


class Mode(NamedTuple):
    """Where an ascent ended.

    The objective is the log-likelihood, plus with ``use_prior`` the normalised log prior in logit and
    softmax coordinates. ``trace`` (iteration,) never falls, and ends at the objective of ``params``.
    """

    params: Arrays
    trace: np.ndarray
    converged: bool


class Sweeps(Protocol):
    def sweep(self, n_sweeps: int, *, tuning: bool = False) -> None:
        """Update every variable this many times. Proposals adapt only while ``tuning``."""

    def draw(self) -> Arrays:
        """New arrays of the current parameters, and of the learned priors being sampled."""


class Chain(Sweeps, Protocol):
    """A Markov chain on the posterior."""

    rng: np.random.Generator

    def state(self) -> Arrays:
        """The arrays themselves that, with ``rng``, decide all later sweeps. Checkpoints hold these names."""

    def resume(self) -> None:
        """Go on from what was written into `state`."""


@runtime_checkable
class CrossesModes(Protocol):
    """A chain with moves between modes. They can also swap labels, so its draws must then be aligned."""

    def cross(self, n_sweeps: int) -> None:
        """Try as many as suit this many sweeps, which must follow before the next draw."""


class RowChain(Sweeps, Protocol):
    """A chain on the rows' own parameters, with the shared ones held fixed. No row affects another."""

    def hold(self, shared: Arrays) -> None:
        """Go on under other shared parameters and learned priors."""


@runtime_checkable
class RunsEM(Protocol):
    """A solver that finds modes by expectation-maximisation."""

    def em_mode(self, start: Arrays, ascent: Ascent) -> Mode: ...


@runtime_checkable
class RunsGibbs(Protocol):
    """A solver with a compiled chain, fast enough to run until it has converged."""

    def gibbs_chain(self, start: Arrays, rng: np.random.Generator, priors: PriorLearning) -> Chain: ...


@runtime_checkable
class DropsIdle(Protocol):
    """A solver whose prior lets components switch off."""

    def needed(self, rng: np.random.Generator) -> Arrays | None:
        """A start with those that the table needs, up to the model's number. None if the priors keep all."""


@runtime_checkable
class FusesGradient(Protocol):
    """A solver that gets the log-likelihood and its gradient from one pass, with no table of floats."""

    def fused_log_likelihood(self, params: Mapping[str, Tensor], codes: np.ndarray) -> Tensor: ...
