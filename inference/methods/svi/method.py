"""The method of stochastic variational inference."""

from dataclasses import dataclass

import numpy as np

from ppl_models import BinaryMatrix, Model

from ...runtime.job import Job
from ...solvers.contract import Arrays
from ..method import Outcome
from .amortized import encode
from .fitting import run_svi
from .settings import Settings


@dataclass(frozen=True)
class SVI(Settings):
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
        Adam's rate at the start. Below 0.1, the windows that judge convergence lengthen in proportion.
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

    def _run(self, model: Model, data: BinaryMatrix, job: Job) -> Outcome:
        if self._guide_was_not_saved:
            raise ValueError(
                f"These settings are from a saved fit, which holds only its guide's name ({self.guide}). "
                "Pass the guide again, with SVI(guide=...)."
            )
        return run_svi(self, model, data, job)

    def _encode(self, model: Model, encoder: Arrays, codes: np.ndarray) -> Arrays:
        return encode(model, encoder, codes)
