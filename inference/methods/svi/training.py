"""The training loop, and the state from which it can go on exactly."""

import math
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyro
import torch
from pyro.infer import SVI, Trace_ELBO
from pyro.poutine.messenger import Messenger

from ...runtime.job import Progress
from ...solvers.contract import Arrays
from .batches import Batches
from .guide import Guide
from .optimiser import RowAdam
from .schedule import MOST_RECOVERIES, RECOVERY_FACTOR, Schedule, window_length

SECONDS_BETWEEN_CHECKPOINTS = 30.0
VALIDATIONS = ("distributions_pyro", "distributions_torch", "infer", "poutine")


class Training:
    def __init__(self, guide: Guide, batches: Batches, learning_rate: float, tolerance: float) -> None:
        self.guide, self.batches, self.learning_rate = guide, batches, learning_rate
        self.optimiser = RowAdam(guide, batches.per_pass > 1)
        self.svi = SVI(guide.program, guide, self.optimiser, Trace_ELBO(max_plate_nesting=1))
        self.schedule, self.trace = Schedule(), list[float]()
        self._least_gain = tolerance * guide.solver.model.n_components * sum(batches.data.shape)
        self._start = {
            name: value.clone() for name, value in self.optimiser.state.items() if name.startswith("value/")
        }
        #: False while a step is changing the state, which Ctrl-C may then leave half changed.
        self._is_whole = True

    @property
    def window(self) -> int:
        return window_length(
            self.batches.per_pass, self.learning_rate * RECOVERY_FACTOR**self.schedule.recoveries
        )

    def _tensors(self) -> dict[str, torch.Tensor]:
        return self.optimiser.state | {f"start/{name}": value for name, value in self._start.items()}

    def arrays(self) -> Arrays:
        """Views of all the state that is not in ``schedule``."""
        return {name: value.cpu().numpy() for name, value in self._tensors().items()} | {
            "trace": np.array(self.trace)
        }

    def restore(self, schedule: Schedule, arrays: Arrays) -> None:
        self.schedule, self.trace = schedule, arrays["trace"].tolist()
        for name, value in self._tensors().items():
            value.copy_(torch.as_tensor(arrays[name]))

    def step(self) -> float:
        """Take one step, and return its estimate of the ELBO: NaN if it was skipped."""
        schedule = self.schedule
        batch = self.batches.at(schedule.step)
        is_warm = schedule.step - schedule.began >= self.guide.warm_up
        try:
            with _unchecked():
                elbo = -self.svi.step(batch._replace(step=schedule.step - schedule.began))
        except torch.linalg.LinAlgError:
            elbo = math.nan
        self._is_whole = False
        if math.isfinite(elbo) and self.optimiser.has_finite_gradient():
            self.optimiser.move(self.learning_rate * schedule.rate_factor)
            self.trace.append(elbo)
        else:
            elbo = math.nan
        if schedule.record(elbo, self.window, self._least_gain if is_warm else -math.inf):
            self._recover()
        self._is_whole = True
        return elbo

    def _recover(self) -> None:
        if self.schedule.recoveries == MOST_RECOVERIES:
            raise FloatingPointError(
                f"SVI broke down at step {self.schedule.step}: the ELBO diverged or was not finite, also at "
                f"{MOST_RECOVERIES} lower learning rates. Check that the model's probability lies between "
                "0 and 1 wherever the guide draws, or lower learning_rate."
            )
        for name, value in self.optimiser.state.items():
            value[...] = self._start.get(name, 0.0)
        self.schedule.begin_again()

    def run(
        self,
        limit: int,
        callback: Callable[[int, float], Any] | None,
        save: Callable[[], None],
        save_every: int | None,
        progress: Progress,
    ) -> bool:
        """Train until convergence or step ``limit``. Return whether the user stopped it before either."""
        schedule, saved_at, stopped = self.schedule, time.monotonic(), False
        try:
            # An exception that passes this handler also removes any that Ctrl-C left above it.
            with Messenger():
                save()
                while not (stopped or schedule.converged or schedule.step >= limit):
                    elbo = self.step()
                    progress.advance(1, f"ELBO {elbo:,.1f}")
                    is_late = time.monotonic() - saved_at > SECONDS_BETWEEN_CHECKPOINTS
                    if schedule.step % save_every == 0 if save_every else is_late:
                        save()
                        saved_at = time.monotonic()
                    answer = callback(schedule.step, elbo) if callback else None
                    stopped = isinstance(answer, bool | np.bool_) and bool(answer)
        except KeyboardInterrupt:
            stopped = True
        if self._is_whole:
            save()
        return stopped and not schedule.converged


@contextmanager
def _unchecked() -> Iterator[None]:
    """Let a bad value reach the ELBO, where it is handled, without an exception or a warning."""
    off = {f"validate_{part}": False for part in VALIDATIONS}
    with pyro.settings.context(**off), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Encountered NaN")
        yield
