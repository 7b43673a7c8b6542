"""The updaters of `ThreeHumps`, for a solver that holds the values' log-odds.

Narrow humps and the values in them pin each other. So besides the moves given the values, a hump is shifted
or widened together with its values, and the likelihood judges that.
"""

from collections.abc import Callable
from math import exp, log, sqrt
from typing import Any

import numpy as np

from ppl_models.priors import ThreeHumps
from ppl_models.priors.weights import LOG_LEVEL, LOG_WIDTHS

from ..contract import Arrays
from ..kernels.lanes import inlined, kernel
from .conjugate import Conjugate, Place, beta_worth

OFF, IDLE, ON = range(3)
N_STEPS, N_JOINT_MOVES = 5, 4
TARGET_ACCEPTANCE, FIRST_LENGTH, ADAPTATION = 0.4, 0.1, 0.3
#: As a share of a column's cells.
MOST_WORTH = 0.01
PRIORS = np.array([LOG_LEVEL, *LOG_WIDTHS])


class HeldThreeHumps(Conjugate):
    """A narrow hump would hold a mode's values wherever they began.

    So an ascent takes `concentration`: the Beta with the humps' mean and variance. It settles values that
    the cells leave open, but is kept too weak to overrule a few rows.
    """

    def _read(self, law: Any) -> None:
        parts = [each[:, 0].numpy() for each in (law.centres, law.widths, law.shares)]
        self.humps, self.low = np.stack(parts, 1).astype(float), law.low
        mean = (law.mean.numpy() - law.low) / (1 - law.low)
        worth = beta_worth(mean, law.variance.numpy().clip(min=1e-12) / (1 - law.low) ** 2)
        worth = worth.clip(1e-3, MOST_WORTH * self.place.bound.shape[0])
        self._concentration = worth * np.stack([mean, 1 - mean]).astype(float).clip(min=1e-6)


class ThreeHumpsFromLogits(HeldThreeHumps):
    """``tied`` keeps one set of humps for all components."""

    def __init__(self, place: Place, start: Arrays, tied: bool, rng: np.random.Generator) -> None:
        values = place.free_values(start)
        super().__init__(place, values)
        assert isinstance(place.prior, ThreeHumps)
        self._rng, self._tied, self._least_idle = rng, tied, place.prior.least_idle
        self._classes = np.empty(self._concentration.shape[1:], np.int64)
        #: For the logarithms of the two widths, and then of each component's two levels.
        self._lengths = np.full(2 + 2 * len(self.humps), FIRST_LENGTH)

    def update(self, evidence: np.ndarray, tuning: bool = False) -> None:
        rng, humps = self._rng, self.humps[:1] if self._tied else self.humps
        sums = _classify(evidence, self.humps, rng.random(evidence.shape), self._classes)
        sums = sums.sum(0, keepdims=True) if self._tied else sums
        # Only the idle values beyond those of the least share tell of the shares.
        counts = sums[:, 0].astype(int)
        counts[:, IDLE] = rng.binomial(counts[:, IDLE], (1 - self._least_idle / humps[:, 2, IDLE]).clip(0))
        shares = rng.standard_gamma(1 + counts)
        humps[:, 2] = (1 - self._least_idle) * shares / shares.sum(1, keepdims=True)
        humps[:, 2, IDLE] += self._least_idle
        _walk(humps, sums, PRIORS, rng.random((2 * len(humps) + 2, N_STEPS, 2)))
        self.humps[:] = humps

    def move_with(self, logits: np.ndarray, score: Callable[[np.ndarray], float], tuning: bool) -> None:
        rng, height = self._rng, score(logits)
        for move in range(N_JOINT_MOVES):
            which = rng.integers(2, len(self._lengths)) if move % 2 else rng.integers(2)
            step, humps = self._lengths[which] * rng.standard_normal(), self.humps.copy()
            if which < 2:
                chosen = [[IDLE], [OFF, ON]][which]
                old, law = humps[0, 1, chosen[0]], LOG_WIDTHS[which]
                humps[:, 1, chosen] *= exp(step)
            else:
                cause, hump = slice(None) if self._tied else which // 2 - 1, (OFF, ON)[which % 2]
                gap, law = self.humps[which // 2 - 1, 0] - humps[0, 0, IDLE], LOG_LEVEL
                old = abs(gap[hump])
                humps[cause, 0, hump] += gap[hump] * (exp(step) - 1)
            trial = _carried(logits, self._classes, self.humps, humps)
            found = score(trial)
            gain = found - height - step * (log(old) - law[0] + step / 2) / law[1] ** 2
            if is_taken := -rng.standard_exponential() < gain:
                logits[:], self.humps[:], height = trial, humps, found
            self._lengths[which] *= exp(tuning * ADAPTATION * (is_taken - TARGET_ACCEPTANCE))

    def learned(self) -> Arrays:
        (low, origin, high), widths, (off, idle, on) = self.humps.transpose(1, 2, 0)
        values = origin - low, high - origin, widths[IDLE, 0], widths[ON, 0], idle, on / (off + on)
        names = *ThreeHumps.levels, *ThreeHumps.widths, *ThreeHumps.shares
        return self.place.declared(dict(zip(names, values, strict=True)))

    def state(self) -> Arrays:
        return {"humps": self.humps, "lengths": self._lengths}


@kernel
def _classify(logits: np.ndarray, humps: np.ndarray, noise: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Draw each value's hump. Return the sums (component, power, hump) of its gaps from the origin."""
    sums, heights = np.zeros((len(logits), 3, 3)), np.empty(3)
    for cause in range(len(logits)):
        centres, widths, shares = humps[cause, 0], humps[cause, 1], humps[cause, 2]
        for unit in range(logits.shape[1]):
            logit, hump = np.float64(logits[cause, unit]), 0
            for each in range(3):
                heights[each] = -(((logit - centres[each]) / widths[each]) ** 2) / 2
            top = max(heights[0], heights[1], heights[2])
            for each in range(3):
                heights[each] = exp(heights[each] - top) * shares[each] / widths[each]
            left = noise[cause, unit] * (heights[0] + heights[1] + heights[2])
            while hump < ON and left >= heights[hump]:
                left, hump = left - heights[hump], hump + 1
            classes[cause, unit], gap = hump, logit - centres[IDLE]
            sums[cause, 0, hump] += 1
            sums[cause, 1, hump] += gap
            sums[cause, 2, hump] += gap * gap
    return sums


@kernel
def _carried(logits: np.ndarray, classes: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """The logits that have the same places in the new humps as these have in the old."""
    moved = logits.copy()
    for cause in range(len(logits)):
        for unit in range(logits.shape[1]):
            hump = classes[cause, unit]
            gap = (logits[cause, unit] - old[cause, 0, hump]) / old[cause, 1, hump]
            moved[cause, unit] = new[cause, 0, hump] + gap * new[cause, 1, hump]
    return moved


@inlined
def _log_prior(value: float, law: np.ndarray) -> float:
    return -(((log(value) - law[0]) / law[1]) ** 2) / 2


@kernel
def _walk(humps: np.ndarray, sums: np.ndarray, priors: np.ndarray, noise: np.ndarray) -> None:
    """Metropolis steps on each level, and then on the logarithm of each width. ``noise`` is uniform."""
    counts, squares = np.zeros(2), np.zeros(2)
    for cause in range(len(humps)):
        origin, precision = humps[cause, 0, IDLE], humps[cause, 1, ON] ** -2
        counts[0], squares[0] = counts[0] + sums[cause, 0, IDLE], squares[0] + sums[cause, 2, IDLE]
        for hump in (OFF, ON):
            side, count, draws = hump - IDLE, sums[cause, 0, hump], noise[2 + 2 * cause + hump // 2]
            level, total = side * (humps[cause, 0, hump] - origin), side * sums[cause, 1, hump]
            for step in range(N_STEPS):
                new = level + (2 * draws[step, 0] - 1) * 3 / sqrt(count * precision + 1)
                if new > 0:
                    gain = precision * (new - level) * (total - count * (new + level) / 2) - log(new / level)
                    if draws[step, 1] < exp(gain + _log_prior(new, priors[0]) - _log_prior(level, priors[0])):
                        level = new
            humps[cause, 0, hump] = origin + side * level
            counts[1] += count
            squares[1] += sums[cause, 2, hump] - level * (2 * total - count * level)
    for kind in range(2):
        width, law = humps[0, 1, IDLE + kind], priors[1 + kind]
        for step in range(N_STEPS):
            new = width * exp((2 * noise[kind, step, 0] - 1) * 3 / sqrt(2 * counts[kind] + 2))
            gain = -counts[kind] * log(new / width) - squares[kind] * (new**-2 - width**-2) / 2
            if noise[kind, step, 1] < exp(gain + _log_prior(new, law) - _log_prior(width, law)):
                width = new
        for cause in range(len(humps)):
            humps[cause, 1, IDLE - kind] = humps[cause, 1, IDLE + kind] = width
