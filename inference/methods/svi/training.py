"""The training loop, its schedule, and the state from which it can go on exactly."""

import math
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyro
import torch
from pyro.infer import SVI, Trace_ELBO
from pyro.poutine.messenger import Messenger

from ppl_models.errors import Breakdown, Option

from ...runtime.job import Progress
from ...solvers.contract import Arrays
from .guide import WINDOW_PASSES, WINDOW_STEPS, Batches, Guide
from .optimiser import RowAdam

#: The learning rate's factor in each stage. A stage ends when the ELBO stops rising.
STAGES = (1.0, 0.3, 0.1)
USUAL_RATE = 0.1
MOST_FAILURES_IN_A_ROW = 20
# A window has diverged if its ELBO is twice as bad as the first step's, and this much more.
DIVERGED_NATS = 100.0
MOST_RECOVERIES = 5
RECOVERY_FACTOR = 0.2
SECONDS_BETWEEN_CHECKPOINTS = 30.0
VALIDATIONS = ("distributions_pyro", "distributions_torch", "infer", "poutine")


def window_length(per_pass: int, rate: float = USUAL_RATE) -> int:
    """Windows hold whole passes over the rows, so that their mean ELBOs do not differ by choice of rows.

    A low rate lengthens them: its slow gain would otherwise be lost in the ELBO's noise, and pass for none.
    """
    passes = max(WINDOW_PASSES, math.ceil(WINDOW_STEPS / per_pass))
    return per_pass * round(passes * max(1, USUAL_RATE / rate))


@dataclass
class Schedule:
    """Plain numbers, which a checkpoint stores."""

    step: int = 0
    stage: int = 0
    #: The step at which the weights were last those of the start.
    began: int = 0
    window_steps: int = 0
    window_total: float = 0.0
    last_mean: float | None = None
    first_elbo: float | None = None
    skipped: int = 0
    failures_in_a_row: int = 0
    recoveries: int = 0

    @property
    def converged(self) -> bool:
        return self.stage == len(STAGES)

    @property
    def rate_factor(self) -> float:
        return STAGES[self.stage] * RECOVERY_FACTOR**self.recoveries

    def record(self, elbo: float, window: int, least_gain: float) -> bool:
        """Take in a step's ELBO, NaN if it failed. Return whether training has broken down."""
        self.step += 1
        if math.isnan(elbo):
            self.skipped += 1
            self.failures_in_a_row += 1
            return self.failures_in_a_row >= MOST_FAILURES_IN_A_ROW
        if self.first_elbo is None:
            self.first_elbo = elbo
        self.failures_in_a_row = 0
        self.window_steps += 1
        self.window_total += elbo
        if self.window_steps < window:
            return False
        mean, last_mean = self.window_total / window, self.last_mean
        self.window_steps, self.window_total, self.last_mean = 0, 0.0, mean
        if last_mean is not None and mean - last_mean <= least_gain:
            self.stage += 1
        return mean < self.first_elbo - abs(self.first_elbo) - DIVERGED_NATS

    def begin_again(self) -> None:
        self.recoveries += 1
        self.stage = self.window_steps = self.failures_in_a_row = 0
        self.began, self.window_total, self.last_mean = self.step, 0.0, None

    def notes(self) -> tuple[str, ...]:
        skipped = f"SVI skipped {self.skipped} of {self.step} steps, whose ELBO or gradient was not finite."
        recovered = (
            f"SVI broke down numerically, and began again at step {self.began} with the learning rate "
            f"multiplied by {RECOVERY_FACTOR**self.recoveries:.2g}."
        )
        return (skipped,) * bool(self.skipped) + (recovered,) * bool(self.recoveries)


class Training:
    def __init__(self, guide: Guide, batches: Batches, learning_rate: float, tolerance: float) -> None:
        self.guide, self.batches, self.learning_rate = guide, batches, learning_rate
        self.optimiser = RowAdam(guide, batches.per_pass > 1)
        self.svi = SVI(guide.program, guide, self.optimiser, Trace_ELBO(max_plate_nesting=1))
        self.schedule, self.trace = Schedule(), list[float]()
        self._least_gain = tolerance * guide.solver.bound.n_components * sum(batches.data.shape)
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
            raise Breakdown(
                f"SVI broke down at step {self.schedule.step}: the ELBO diverged or was not finite, also at "
                f"{MOST_RECOVERIES} lower learning rates. Check that the model's probability lies between "
                "0 and 1 wherever the guide draws, or lower ",
                Option("learning_rate"),
                ".",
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
