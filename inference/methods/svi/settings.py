"""The settings of stochastic variational inference."""

import os
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from ppl_models import BinaryMatrix, Model
from ppl_models.arguments import positive_number, settle, whole_number

from ...runtime.backend import device_name
from ...runtime.job import Job
from ...solvers.contract import Arrays
from ..method import Method, Outcome
from .amortized import encode
from .fitting import run_svi
from .own import name_of

GUIDES = ("normal", "low_rank", "amortized")
#: A saved fit holds no code, so it names a user's guide behind this prefix.
OWN_GUIDE = "your own: "


@dataclass(frozen=True)
class SVI(Method):
    """Pyro's stochastic variational inference, for any model.

    It starts from the best mode of several restarts, lowers its learning rate whenever the ELBO stops
    rising, and ends by itself. Ctrl-C during training returns the fit so far, with ``run.interrupted`` set.

    Parameters
    ----------
    steps
        The most steps, counting those before a checkpoint. None stands for 10,000 or 800 passes over the
        rows, whichever is more.
    batch_size
        The most rows in a step. None takes about 4 million cells, or 16 million where the step is compiled,
        within 256 to 4,096 rows; with a guide of your own it takes all rows.
    draws
        Draws from the guide; 0 keeps only their mean. None stands for 500, or fewer if memory is short.
    checkpoint
        A file that is written during training. If it exists, training goes on from it with its seed, and
        ends as an unbroken run would have.
    guide
        "normal", skewed normals in logit and softmax coordinates; "low_rank", which adds ten directions of
        correlation; or "amortized", a network that also encodes new rows in one pass. Or your own: a Pyro
        guide ``guide(data)`` for the model's program, an AutoGuide class, or a function that makes a guide
        from an argument named ``model``.
    callback
        Called as ``callback(step, elbo)`` after each step, counted from 1. Returning True stops training.
    learning_rate
        Adam's rate at the start.
    restarts
        Restarts of the search for a mode. None stands for 8, or as few as 2 on a large table.
    tolerance
        The ELBO has stopped rising when a window of steps gains less than this many nats for each of the
        K (N + T) memberships and profile values.
    checkpoint_every
        Steps between checkpoints. None writes one every 30 seconds.
    device
        "cpu" or "cuda".
    compiled
        False runs the plain torch code that a GPU uses, in place of the compiled kernels.
    """

    steps: int | None = None
    batch_size: int | None = None
    draws: int | None = None
    checkpoint: str | os.PathLike[str] | None = None
    _: KW_ONLY
    guide: str | Callable[..., Any] = "normal"
    callback: Callable[[int, float], Any] | None = None
    learning_rate: float = 0.1
    restarts: int | None = None
    tolerance: float = 1e-3
    checkpoint_every: int | None = None
    device: str = "cpu"
    compiled: bool = True

    def __post_init__(self) -> None:
        for name in ("steps", "batch_size", "draws", "restarts", "checkpoint_every"):
            if (value := getattr(self, name)) is not None:
                settle(self, **{name: whole_number(name, value, minimum=0 if name == "draws" else 1)})
        settle(
            self,
            learning_rate=positive_number("learning_rate", self.learning_rate),
            tolerance=positive_number("tolerance", self.tolerance),
            device=device_name(self.device),
            compiled=bool(self.compiled),
        )
        if not (self.checkpoint is None or isinstance(self.checkpoint, str | os.PathLike)):
            raise ValueError(f"checkpoint must be the path of a file, not {self.checkpoint!r}.")
        if self.checkpoint_every and self.checkpoint is None:
            raise ValueError("checkpoint_every needs a file to write: pass checkpoint too.")
        if not (self.callback is None or callable(self.callback)):
            raise ValueError(f"callback must be a function of (step, elbo), not {self.callback!r}.")
        if not (callable(self.guide) or self.guide in GUIDES or self._guide_was_not_saved):
            raise ValueError(
                f"guide must be {', '.join(map(repr, GUIDES))}, a Pyro guide or an AutoGuide class, "
                f"not {self.guide!r}."
            )

    @property
    def _guide_was_not_saved(self) -> bool:
        return isinstance(self.guide, str) and self.guide.startswith(OWN_GUIDE)

    def _run(self, model: Model, data: BinaryMatrix, job: Job) -> Outcome:
        if self._guide_was_not_saved:
            raise ValueError(
                f"These settings are from a saved fit, which holds only its guide's name ({self.guide}). "
                "Pass the guide again, with SVI(guide=...)."
            )
        return run_svi(self, model, data, job)

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {
            "checkpoint": None if self.checkpoint is None else os.fspath(self.checkpoint),
            "guide": self.guide if isinstance(self.guide, str) else OWN_GUIDE + name_of(self.guide),
            "callback": None,
        }

    def _encode(self, model: Model, encoder: Arrays, codes: np.ndarray) -> Arrays:
        return encode(model, encoder, codes)
