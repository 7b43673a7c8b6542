"""When the learning rate falls, and when training has converged or broken down."""

import math
from dataclasses import dataclass

#: The learning rate's factor in each stage. A stage ends when the ELBO stops rising.
STAGES = (1.0, 0.3, 0.1)
USUAL_RATE = 0.1
WINDOW_STEPS = 50
WINDOW_PASSES = 4
MOST_FAILURES_IN_A_ROW = 20
# A window has diverged if its ELBO is twice as bad as the first step's, and this much more.
DIVERGED_NATS = 100.0
MOST_RECOVERIES = 5
RECOVERY_FACTOR = 0.2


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
