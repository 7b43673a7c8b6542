"""The updater of `Shares`: its concentrations and effects, from counts, with the shares integrated out."""

import math
from typing import NamedTuple

import numpy as np

from ppl_models.priors import Shares
from ppl_models.priors.concentrations import HYPERPRIOR_LOG_MEDIAN, HYPERPRIOR_LOG_SD
from ppl_models.priors.shares import MEMBER_CONCENTRATION

from ..contract import Arrays, prefixed
from ..kernels.lanes import WIDTH, helper, inlined, kernel, load, log, total, where
from ..regression.families import DirichletCounts, Family, Lead, concentrations_at
from ..regression.sampler import MOST_LEAPS, Regression
from .conjugate import Conjugate, Place

# The bracket of the slice sampler, on the logarithm of a concentration.
BRACKET = 1.5
#: The logarithm of the concentrations' sum is sought within this distance of 0, in this many golden sections.
REACH, N_SECTIONS = 10.0, 20
GOLDEN = (math.sqrt(5) - 1) / 2
#: Each is a pass over the cells. Many components get half as many, since their other moves grow more slowly.
LEAPS_WITH_SHARES = 24
#: Where a component is absent, its effects reach much further than their curvature says.
PATH_LENGTH = 5.0
STEPS = np.arange(WIDTH, dtype=np.float32)


class Thinned(NamedTuple):
    """Other concentrations of the one phantom and of the real components' total."""

    values: tuple[float, float]
    #: The same two for each row, with the terms' pull.
    before: tuple[np.ndarray, float]
    after: tuple[np.ndarray, float]
    #: In their log density, with the Jacobian.
    gain: float


class SharesFromCounts(Conjugate):
    """``tied`` keeps one gamma for all real components, which leaves no room for covariates."""

    def __init__(self, place: Place, start: Arrays, tied: bool, rng: np.random.Generator) -> None:
        super().__init__(place, start)
        self._tied, self._rng = tied, rng
        #: `concentration`, until a value moves.
        self._present: np.ndarray | None = None
        self._gamma = place.free_values(start)[Shares.gamma]
        self._learns_gamma, self._learns_signal = (
            name in place.latent for name in (Shares.gamma, Shares.signal)
        )
        if self._learns_signal and self.signal is None:
            self.signal = float(self._gamma[: self.n_real].sum())
        self._signal = np.array(self.signal or 0.0)
        # The real components' total is one more block, which no term moves.
        size = len(self._gamma)
        self._effects = place.effects(start, size + (self.signal is not None), tied)
        moves = self._effects.moves
        self._regresses_real = bool(moves[: self.n_real].any())
        self._regressions = list[Regression]()
        if moves.any():
            learns = np.r_[np.full(size, self._learns_gamma), self._learns_signal][: len(moves), None]
            learns[: self.n_real] &= self._regresses_real
            # A labelled row's shares do not follow gamma.
            self.leads_shares, lead = "labels" not in place.facts, Lead.of_concentration(place.data.shape[0])
            leaps = MOST_LEAPS, LEAPS_WITH_SHARES // (1 + (size > WIDTH))
            self._regressions = [
                Regression(self._effects, lead, learns, rng, each, PATH_LENGTH)
                for each in leaps[: 1 + self.leads_shares]
            ]
        labels = place.facts.get("labels")
        #: Which rows are known members of which components (real component, row), or None.
        self._members = None if labels is None else labels.T[: self.n_real] > 0

    @property
    def learns_loss(self) -> bool:
        """Whether there is one phantom, and both its concentration and that of the rest are sampled."""
        return self._learns_gamma and self._learns_signal and len(self._gamma) == self.n_real + 1

    def concentration(self) -> np.ndarray:
        if self._present is None:
            self._present = self._by_row(self._gamma)
        return self._present

    def thinned(self, factor: float) -> Thinned | None:
        """With the real total's mean and sd divided by a factor, if any Beta has those."""
        lost, kept = float(self._gamma[-1]), float(self._signal)
        size, mean = lost + kept, kept / (lost + kept)
        new_mean = mean / factor
        new_size = (size + 1) * (factor - mean) / (1 - mean) - 1
        if new_mean >= 1 or new_size <= 0:
            return None
        values = new_size * (1 - new_mean), new_size * new_mean
        gain = math.log((new_size + 1) / values[0] * lost / (size + 1))
        for old, new in zip((lost, kept), values, strict=True):
            gain += log_hyperprior(math.log(new)) - log_hyperprior(math.log(old))
        before, after = (self._by_row(np.r_[self._gamma[:-1], each])[-1] for each in (lost, values[0]))
        return Thinned(values, (before, kept), (after, values[1]), gain)

    def take_loss(self, thinned: Thinned) -> None:
        self._take(np.r_[self._gamma[:-1], thinned.values])

    def _by_row(self, gamma: np.ndarray) -> np.ndarray:
        gamma = gamma[:, None]
        if self._effects.width:
            gamma = concentrations_at(np.log(gamma) + self._effects.pull()[: len(gamma)])
        if self._members is None:
            return gamma
        gamma = np.array(np.broadcast_to(gamma, (len(gamma), self._members.shape[1])))
        labelled = self._members.any(0)
        gamma[: self.n_real, labelled] = np.where(self._members[:, labelled], MEMBER_CONCENTRATION, 1.0)
        return gamma

    def update(self, evidence: np.ndarray, tuning: bool = False, unsplit: np.ndarray | int = 0) -> None:
        """``unsplit`` (row,) are further counts of the real components' total, where that is nested."""
        real, rest, n_rows = slice(self.n_real), slice(self.n_real, None), self.place.data.shape[0]
        evidence = evidence[:, :n_rows] if self.place.parameter.per_row else evidence
        counts, values, n_inner = np.array(evidence, np.float32), self._values(), len(self._gamma)
        if self._members is not None:
            # A labelled row's cells say nothing of gamma, and its label is one draw.
            counts[real] = np.where(self._members.any(0), self._members, counts[real])
        if self.signal is not None:
            counts = np.vstack([counts, evidence[real].sum(0) + np.atleast_1d(unsplit)[:n_rows]])
            n_inner = self.n_real
        if self._learns_gamma and not self._regresses_real:
            values[:n_inner] = resampled(values[:n_inner], counts[:n_inner], self._tied, self._rng)
        if self._regressions:
            family = DirichletCounts(counts, n_inner)
            values = np.exp(self._regressions[0].update(family, np.log(values)[:, None], tuning)[:, 0])
        elif self._learns_signal:
            values[rest] = resampled(values[rest], counts[rest], False, self._rng)
        self._take(values)

    def move_with_shares(self, family: Family, tuning: bool) -> None:
        self._take(np.exp(self._regressions[1].update(family, np.log(self._values())[:, None], tuning)[:, 0]))

    def _values(self) -> np.ndarray:
        return np.r_[self._gamma, [self.signal] * (self.signal is not None)]

    def _take(self, values: np.ndarray) -> None:
        self._present = None
        if self._learns_gamma:
            self._gamma[:] = values[: len(self._gamma)]
        if self._learns_signal:
            self._signal[...] = self.signal = float(values[-1])

    def learned(self) -> Arrays:
        own = {Shares.gamma: self._gamma, Shares.signal: self._signal}
        return self.place.declared(own | self._effects.learned())

    def state(self) -> Arrays:
        found = {"gamma": self._gamma, "signal": self._signal}
        for at, regression in enumerate(self._regressions):
            found |= prefixed(f"regression/{at}", regression.state())
        return found

    def resume(self) -> None:
        self._present = None
        self.signal = self.signal and float(self._signal)


def resampled(
    concentration: np.ndarray, counts: np.ndarray, tied: bool, rng: np.random.Generator
) -> np.ndarray:
    """One update of a Dirichlet's concentrations (category,), given counts (category, group).

    ``tied`` keeps them all equal.
    """
    counts = np.ascontiguousarray(counts, np.float32)
    return _resample(concentration.astype(np.float64), counts, tied, int(rng.integers(2**32)))


@kernel
def _resample(concentration: np.ndarray, counts: np.ndarray, tied: bool, seed: int) -> np.ndarray:
    # Numba keeps a generator of its own for each thread, apart from NumPy's.
    np.random.seed(seed)  # noqa: NPY002
    above = _counts_above(counts)
    own, totals = above[:-1], above[-1]
    if tied:
        for category in range(1, len(own)):
            for count in range(len(totals)):
                own[0, count] += own[category, count]
        concentration[:] = _slice(concentration[0], own[0], totals, 0.0, float(len(own)))
        return concentration
    for category in range(len(own)):
        others = max(concentration.sum() - concentration[category], 0.0)
        concentration[category] = _slice(concentration[category], own[category], totals, others, 1.0)
    return _reflected(concentration, own, totals)


@inlined
def _counts_above(counts: np.ndarray) -> np.ndarray:
    """How many groups have more than 0, 1, 2, ... in each category, and last in all of them together."""
    n_categories, n_groups = counts.shape
    sums, largest = np.zeros(n_groups, np.int64), 0
    for category in range(n_categories):
        for group in range(n_groups):
            sums[group] += int(counts[category, group])
            largest = max(largest, sums[group])
    above = np.zeros((n_categories + 1, (largest // WIDTH + 1) * WIDTH), np.float32)
    for category in range(n_categories + 1):
        for group in range(n_groups):
            count = int(counts[category, group]) if category < n_categories else sums[group]
            if count:
                above[category, count - 1] += 1
        for count in range(largest - 1, 0, -1):
            above[category, count - 1] += above[category, count]
    return above


@kernel
def _reflected(concentration: np.ndarray, own: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """A Metropolis step that keeps the ratios, and puts their sum on the other side of its mode.

    The counts fix the ratios tightly, which holds back single moves. They also follow the sum, so that a mere
    draw of it would stay near its last value. The mode depends on the ratios alone, so the step undoes itself
    and needs no Hastings ratio.
    """
    ratios, point = concentration / concentration.sum(), math.log(concentration.sum())
    far, best, near = -REACH, REACH * (2 * GOLDEN - 1), REACH
    for _ in range(N_SECTIONS):
        trial = far + near - best
        if _scaling_gain(ratios, best, trial, own, totals) > 0:
            near, best = best, trial
        else:
            far, near = near, trial
    gain = _scaling_gain(ratios, point, 2 * best - point, own, totals)
    accepted = np.random.random() < math.exp(gain)  # noqa: NPY002
    return ratios * math.exp(2 * best - point) if accepted else concentration


@helper
def _scaling_gain(ratios: np.ndarray, old: float, new: float, own: np.ndarray, totals: np.ndarray) -> float:
    """What the log density gains if the logarithm of the concentrations' sum goes from old to new."""
    before, after = math.exp(old), math.exp(new)
    gain = -_rising_gain(before, after, totals)
    for category, ratio in enumerate(ratios):
        gain += log_hyperprior(new + math.log(ratio)) - log_hyperprior(old + math.log(ratio))
        gain += _rising_gain(ratio * before, ratio * after, own[category])
    return gain


@inlined
def log_hyperprior(log_concentration: float) -> float:
    return -0.5 * ((log_concentration - HYPERPRIOR_LOG_MEDIAN) / HYPERPRIOR_LOG_SD) ** 2


@helper
def _rising_gain(old: float, new: float, above: np.ndarray) -> float:
    """The change in the sum over groups of log(start (start + 1) ... (start + count - 1)).

    Each factor's change is taken by itself, so float32 keeps its precision however many groups there are.
    """
    gain = 0.0
    for first in range(0, len(above), WIDTH):
        if not above[first]:
            break
        steps = load(STEPS, 0) + first
        inverse = 1 / (steps + old)
        ratio, excess = (steps + new) * inverse, (new - old) * inverse
        rounding = where(excess * excess < 0.25, (excess - (ratio - 1)) / ratio, 0)
        gain += total(load(above, first) * (log(ratio) + rounding))
    return gain


@kernel
def _slice(value: float, own: np.ndarray, totals: np.ndarray, others: float, copies: float) -> float:
    """Neal's slice sampler with a fixed bracket, which shrinks towards the present point."""
    point = math.log(value)
    level = log_hyperprior(point) + math.log(1 - np.random.random())  # noqa: NPY002
    low = point - BRACKET * np.random.random()  # noqa: NPY002
    high = low + BRACKET
    while high - low > 1e-12:
        trial = low + (high - low) * np.random.random()  # noqa: NPY002
        new = math.exp(trial)
        gain = _rising_gain(value, new, own)
        gain -= _rising_gain(others + copies * value, others + copies * new, totals)
        if log_hyperprior(trial) + gain >= level:
            return new
        low, high = (trial, high) if trial < point else (low, trial)
    return value
