"""The values that pass between methods and solvers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import numpy as np

#: Parameters by name, with their declared axes (pinned components included) behind any axes of draws.
Arrays = dict[str, np.ndarray]

#: Whether a chain samples the priors that the model leaves unset: not at all, one value for all
#: components, or a value for each.
PriorLearning = Literal["fixed", "shared", "per_component"]

#: Sampled priors travel in `Arrays` under these names, each of shape (component,). Where they are present
#: they take the place of the model's priors. A Dirichlet has only "membership_alpha".
HYPERPARAMETERS = ("profile_alpha", "profile_beta", "membership_alpha", "membership_beta")

# Each sampled concentration is log-normal a priori: 95% of it lies between 0.006 and 15.
HYPERPRIOR_LOG_MEDIAN = float(np.log(0.3))
HYPERPRIOR_LOG_SD = 2.0

#: Convergence is judged by the gain over this many iterations.
PATIENCE = 10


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


class Chain(Protocol):
    """A Markov chain on the posterior."""

    def sweep(self, n_sweeps: int, *, tuning: bool = False) -> None:
        """Update every variable this many times. Proposals adapt only while ``tuning``."""

    def draw(self) -> Arrays:
        """New arrays of the current parameters, and of the hyperparameters being sampled."""


class RowChain(Chain, Protocol):
    """A chain on the rows' own parameters, with the shared ones held fixed."""

    def hold(self, shared: Arrays) -> None:
        """Go on under other shared parameters and hyperparameters."""
