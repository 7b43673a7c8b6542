"""Sampling the concentrations of a Dirichlet prior from counts, with the shares integrated out."""

import math

import numpy as np

from ppl_models.priors import HYPERPRIOR_LOG_MEDIAN, HYPERPRIOR_LOG_SD

from .lanes import inlined, kernel

# The bracket of the slice sampler, on the logarithm of a concentration.
BRACKET = 1.5
#: The logarithm of the concentrations' sum is sought within this distance of 0, in this many golden sections.
REACH, N_SECTIONS = 10.0, 20
GOLDEN = (math.sqrt(5) - 1) / 2


def resampled(
    concentration: np.ndarray, counts: np.ndarray, tied: bool, rng: np.random.Generator
) -> np.ndarray:
    """One update of a Dirichlet's concentrations (category,), given counts (category, group).

    ``tied`` keeps them all equal.
    """
    counts = np.ascontiguousarray(counts, np.float32)
    return _resample(concentration.astype(np.float64), counts, tied, int(rng.integers(2**32)))


def draw_shares(concentration: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Dirichlet draws along the first axis, made in logarithms: small concentrations underflow otherwise."""
    logs = (
        np.log(rng.standard_gamma(concentration + 1))
        - rng.standard_exponential(concentration.shape) / concentration
    )
    weights = np.exp(logs - logs.max(0))
    return weights / weights.sum(0)


@kernel
def _resample(concentration: np.ndarray, counts: np.ndarray, tied: bool, seed: int) -> np.ndarray:
    # Numba keeps a generator of its own for each thread, apart from NumPy's.
    np.random.seed(seed)  # noqa: NPY002
    n_categories, n_groups = counts.shape
    sums = np.zeros(n_groups, np.float32)
    for category in range(n_categories):
        for group in range(n_groups):
            sums[group] += counts[category, group]
    totals = _tally(sums)
    tallies = np.zeros((n_categories, len(totals)))
    for category in range(n_categories):
        for count in counts[category]:
            tallies[category, int(count)] += 1
    if tied:
        concentration[:] = _slice(concentration[0], tallies.sum(0), totals, 0.0, float(n_categories))
        return concentration
    for category in range(n_categories):
        others = max(concentration.sum() - concentration[category], 0.0)
        concentration[category] = _slice(concentration[category], tallies[category], totals, others, 1.0)
    return _reflected(concentration, tallies, totals)


@kernel
def _reflected(concentration: np.ndarray, tallies: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """A Metropolis step that keeps the ratios, and puts their sum on the other side of its mode.

    The counts fix the ratios tightly, which holds back single moves. They also follow the sum, so that a mere
    draw of it would stay near its last value. The mode depends on the ratios alone, so the step undoes itself
    and needs no Hastings ratio.
    """
    ratios, point = concentration / concentration.sum(), math.log(concentration.sum())
    far, best = -REACH, REACH * (2 * GOLDEN - 1)
    near, height = REACH, _log_joint(ratios * math.exp(best), tallies, totals)
    for _ in range(N_SECTIONS):
        trial = far + near - best
        trial_height = _log_joint(ratios * math.exp(trial), tallies, totals)
        if trial_height > height:
            near, best, height = best, trial, trial_height
        else:
            far, near = near, trial
    mirrored = ratios * math.exp(2 * best - point)
    gain = _log_joint(mirrored, tallies, totals) - _log_joint(concentration, tallies, totals)
    accepted = np.random.random() < math.exp(gain)  # noqa: NPY002
    return mirrored if accepted else concentration


@kernel
def _log_joint(concentration: np.ndarray, tallies: np.ndarray, totals: np.ndarray) -> float:
    result = -_log_rising(concentration.sum(), totals)
    for category, value in enumerate(concentration):
        result += log_hyperprior(math.log(value)) + _log_rising(value, tallies[category])
    return result


@kernel
def _tally(counts: np.ndarray) -> np.ndarray:
    """How many groups have each count."""
    largest = 0
    for count in counts:
        largest = max(largest, int(count))
    tally = np.zeros(largest + 1)
    for count in counts:
        tally[int(count)] += 1
    return tally


@inlined
def log_hyperprior(log_concentration: float) -> float:
    return -0.5 * ((log_concentration - HYPERPRIOR_LOG_MEDIAN) / HYPERPRIOR_LOG_SD) ** 2


@inlined
def _log_rising(start: float, tally: np.ndarray) -> float:
    """The sum over groups of log(start (start + 1) ... (start + count - 1))."""
    result, base = 0.0, math.lgamma(start)
    for count in range(1, len(tally)):
        if tally[count]:
            result += tally[count] * (math.lgamma(start + count) - base)
    return result


@kernel
def _log_density(point: float, own: np.ndarray, totals: np.ndarray, others: float, copies: float) -> float:
    value = math.exp(point)
    return log_hyperprior(point) + _log_rising(value, own) - _log_rising(others + copies * value, totals)


@kernel
def _slice(value: float, own: np.ndarray, totals: np.ndarray, others: float, copies: float) -> float:
    """Neal's slice sampler with a fixed bracket, which shrinks towards the present point."""
    point = math.log(value)
    level = _log_density(point, own, totals, others, copies) + math.log(1 - np.random.random())  # noqa: NPY002
    low = point - BRACKET * np.random.random()  # noqa: NPY002
    high = low + BRACKET
    while high - low > 1e-12:
        trial = low + (high - low) * np.random.random()  # noqa: NPY002
        if _log_density(trial, own, totals, others, copies) >= level:
            return math.exp(trial)
        low, high = (trial, high) if trial < point else (low, trial)
    return value
