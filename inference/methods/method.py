"""The contract of a method, and what it hands back."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, fields
from typing import Any, Literal

import numpy as np

from ppl_models import BinaryMatrix, Model

from ..runtime.job import Job
from ..solvers.contract import Arrays

DrawKind = Literal["mcmc", "variational", "around_mode", "point"]


@dataclass(frozen=True)
class Run:
    """How a fit went.

    Attributes
    ----------
    kind
        What the draws are: "mcmc", "variational", "around_mode", or "point" for the estimate alone.
    objective
        What the fit's trace measures.
    converged
        Whether the optimiser met its stopping rule. For chains, whether they agree.
    interrupted
        Whether the run was stopped early by its user.
    restart_objectives, restart_distances
        For each restart, best first: its final objective, and how far its components lie from the best
        one's, from 0 for the same to 1 for unrelated.
    max_r_hat, min_ess
        For chains, the worst aligned R-hat and bulk effective sample size.
    notes
        Sentences on anything unusual that happened on the way.
    """

    kind: DrawKind
    objective: str
    converged: bool = True
    interrupted: bool = False
    restart_objectives: tuple[float, ...] = ()
    restart_distances: tuple[float, ...] = ()
    max_r_hat: float | None = None
    min_ess: float | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Outcome:
    """A method's raw result, before components are aligned, ordered and labelled."""

    #: The model with the priors that were used; those that were sampled stay unset.
    model: Model
    run: Run
    #: float32 arrays with leading axes (chain, draw). Empty when there is only ``mode``.
    draws: Arrays
    #: The objective along each restart or chain.
    traces: list[np.ndarray]
    #: The point estimate, or None to use the mean of the draws.
    mode: Arrays | None = None
    #: Arrays of shape (chain, draw). Chains must supply "total_log_likelihood".
    sample_stats: Arrays = field(default_factory=dict)
    #: The weights of an amortised guide, for `Method._encode`.
    encoder: Arrays = field(default_factory=dict)


@dataclass(frozen=True)
class Method(ABC):
    """Frozen settings that turn a model and data into draws and statistics."""

    @abstractmethod
    def _run(self, model: Model, data: BinaryMatrix, job: Job) -> Outcome: ...

    def _settings(self) -> dict[str, Any]:
        """The arguments that rebuild this method, in types that JSON can hold."""
        return {setting.name: getattr(self, setting.name) for setting in fields(self)}

    def _encode(self, model: Model, encoder: Arrays, codes: np.ndarray) -> Arrays:
        """The rows' own parameters for int8 codes (n, T), in the method's order of components."""
        raise NotImplementedError
