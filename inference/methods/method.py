"""The contract of a method, and what it hands back."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar

import numpy as np

from ppl_models import BinaryMatrix, Model

from ..posterior.run import Run
from ..runtime.job import Job
from ..solvers.contract import Arrays


@dataclass(frozen=True)
class Outcome:
    """A method's raw result, before components are aligned, ordered and labelled."""

    #: The model whose posterior was sought: the user's, with any phantoms that were found pinned.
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
    #: The values at which the learned priors were held, if they were.
    priors: Arrays = field(default_factory=dict)


@dataclass(frozen=True)
class Method(ABC):
    """Frozen settings that turn a model and data into draws and statistics."""

    #: Whether `Fit.model` has typical values in place of the priors that were learned.
    _reports_typical_priors: ClassVar[bool] = True
    #: The protocol that a model's solver must meet.
    _needs: ClassVar[type] = object

    @abstractmethod
    def _run(self, model: Model, data: BinaryMatrix, job: Job) -> Outcome: ...

    def _settings(self) -> dict[str, Any]:
        """The arguments that rebuild this method, in types that JSON can hold."""
        return {setting.name: getattr(self, setting.name) for setting in fields(self)}

    def _encode(self, model: Model, encoder: Arrays, codes: np.ndarray) -> Arrays:
        """The rows' own parameters for int8 codes (n, T), in the method's order of components."""
        raise NotImplementedError
