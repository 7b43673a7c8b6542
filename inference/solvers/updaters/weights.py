"""The updaters of `Weights`, for a solver that holds the values' log-odds.

A hump and the values in it pin each other. So besides the moves given the values, a hump is shifted or
widened together with its values, and the likelihood judges that.
"""

from collections.abc import Callable
from math import exp, log, sqrt
from typing import Any

import numpy as np
from scipy.special import expit

from ppl_models.priors import Weights
from ppl_models.priors.weights import LEAST_WIDTH, LOG_LEVEL, LOG_WIDTH, UNSIGNED_LEVEL

from ..contract import Arrays
from .conjugate import EDGE, NEVER, Conjugate, Place, beta_worth

N_STEPS = 3
TARGET_ACCEPTANCE, FIRST_LENGTH, ADAPTATION = 0.4, 0.1, 0.3
#: As a share of a column's cells.
MOST_WORTH = 0.01


class HeldWeights(Conjugate):
    """An ascent by gradients takes `concentration`: the Beta with the prior's mean and variance.

    That settles values that the cells leave open, but is kept too weak to overrule a few rows.
    """

    def _read(self, law: Any) -> None:
        centres, widths, shares = (
            each[0, 0].double().numpy() for each in (law.centres, law.widths, law.shares)
        )
        self._idle, self.low = shares[:1].clip(EDGE, 1 - EDGE), law.low
        self.humps = np.array([centres[1:], widths[1:], shares[1:] / (1 - self._idle)])
        mean = (law.mean.numpy() - law.low) / (1 - law.low)
        worth = beta_worth(mean, law.variance.numpy().clip(min=1e-12) / (1 - law.low) ** 2)
        worth = worth.clip(1e-3, MOST_WORTH * self.place.bound.shape[0])
        self._concentration = worth * np.stack([mean, 1 - mean]).astype(float).clip(min=1e-6)

    def laws(self) -> np.ndarray:
        laws = np.array([1, 1, log(self._idle[0]), NEVER, log(1 - self._idle[0])])
        return laws.repeat(self._concentration.shape[1]).reshape(5, -1, 1)


class WeightsFromLogits(HeldWeights):
    """The free coordinates are those of each hump's level, "on" first, and last that of their width."""

    def __init__(self, place: Place, start: Arrays, tied: bool, rng: np.random.Generator) -> None:
        super().__init__(place, place.free_values(start))
        assert isinstance(place.prior, Weights)
        self._rng, self._is_signed = rng, place.prior.is_signed
        self._least_idle = max(place.prior.least_idle, EDGE)
        self._laws = [LOG_LEVEL, LOG_LEVEL, LOG_WIDTH] if self._is_signed else [UNSIGNED_LEVEL, LOG_WIDTH]
        self._lengths, self._classes = np.full(len(self._laws), FIRST_LENGTH), np.zeros(0, int)

    def _free(self) -> list[float]:
        centres, width = self.humps[0].tolist(), self.humps[1, 0]
        levels = [log(abs(each)) for each in centres] if self._is_signed else centres
        return [*levels, log(max(width - LEAST_WIDTH, EDGE))]

    def _shape(self, free: list[float]) -> tuple[list[float], float]:
        """The humps' centres and their width."""
        return [exp(free[0]), -exp(free[1])] if self._is_signed else free[:1], LEAST_WIDTH + exp(free[-1])

    def _log_prior(self, free: list[float]) -> float:
        return -sum(((each - mean) / sd) ** 2 for each, (mean, sd) in zip(free, self._laws, strict=True)) / 2

    def update(self, evidence: np.ndarray, tuning: bool = False) -> None:
        rng, logits = self._rng, evidence[evidence > -np.inf].astype(float)
        n_humps = self.humps.shape[1]
        self._idle[0] = self._next_idle(evidence.size - len(logits), len(logits))
        self._classes = np.zeros(len(logits), int)
        if self._is_signed:
            (on, off), (width, _), shares = self.humps.tolist()
            odds = log(shares[1] / shares[0]) + (off - on) * (logits - (on + off) / 2) / width**2
            self._classes += rng.random(len(logits)) < expit(odds)
            self.humps[2] = rng.dirichlet(1 + np.bincount(self._classes, minlength=2)).clip(EDGE)
        sizes, sums = (np.bincount(self._classes, each, n_humps).tolist() for each in (None, logits))
        self._walk(sizes, sums, float(logits @ logits))

    def _next_idle(self, n_idle: int, n_spoken: int) -> float:
        """A slice of the truncated Beta, whose quantiles would underflow where it is cut deep in a tail."""

        def height(share: float) -> float:
            return n_idle * log(share) + n_spoken * log(1 - share)

        low, high = self._least_idle, 1 - EDGE
        present = min(max(self._idle[0], low), high)
        level = height(present) - self._rng.standard_exponential()
        while height(trial := self._rng.uniform(low, high)) < level:
            low, high = (trial, high) if trial < present else (low, trial)
        return trial

    def _walk(self, sizes: list[float], sums: list[float], squares: float) -> None:
        """Metropolis steps on each coordinate, given the number and the sum of each hump's values."""

        def height(free: list[float]) -> float:
            centres, width = self._shape(free)
            parts = zip(centres, sizes, sums, strict=True)
            gaps = squares + sum(centre * (size * centre - 2 * total) for centre, size, total in parts)
            return self._log_prior(free) - sum(sizes) * log(width) - gaps / (2 * width**2)

        free = self._free()
        present, noise = height(free), self._rng.random((N_STEPS * len(free), 2)).tolist()
        for turn, (move, bar) in enumerate(noise):
            trial, which = list(free), turn % len(free)
            # The first steps are long, since a width near its least is known only loosely.
            length = 1 if turn < len(free) else 3 / sqrt(1 + [*sizes, sum(sizes)][which])
            trial[which] += (2 * move - 1) * length
            if log(1 - bar) < (found := height(trial)) - present:
                free, present = trial, found
        self.humps[0], self.humps[1] = self._shape(free)

    def move_with(self, logits: np.ndarray, score: Callable[[np.ndarray], float], tuning: bool) -> None:
        rng, free, is_slab = self._rng, self._free(), logits > -np.inf
        places = (logits[is_slab] - self.humps[0][self._classes]) / self.humps[1, 0]
        present, trial_logits = score(logits) + self._log_prior(free), logits.copy()
        for which in range(len(free)):
            trial = list(free)
            trial[which] += self._lengths[which] * rng.standard_normal()
            centres, width = self._shape(trial)
            trial_logits[is_slab] = np.take(centres, self._classes) + width * places
            found = score(trial_logits) + self._log_prior(trial)
            if is_taken := -rng.standard_exponential() < found - present:
                logits[:], free, present = trial_logits, trial, found
            self._lengths[which] *= exp(tuning * ADAPTATION * (is_taken - TARGET_ACCEPTANCE))
        self.humps[0], self.humps[1] = self._shape(free)

    def learned(self) -> Arrays:
        centres, widths, shares = self.humps
        found = {"idle_share": self._idle[0], "on_level": centres[0], "active_width": widths[0]}
        return self.place.declared(found | {"off_level": -centres[-1], "on_share": shares[0]})

    def state(self) -> Arrays:
        return {"idle": self._idle, "humps": self.humps, "lengths": self._lengths}
