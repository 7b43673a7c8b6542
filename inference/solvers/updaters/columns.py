"""Sampling the profiles' Beta priors from counts, with the profiles integrated out.

Profile value (k, t) has the concentrations ``betas[:, k] * weights[:, t]``. Both factors take Metropolis
steps on their logarithms: the first of the pair, the second, and then both, which keeps the Beta's mean.
"""

import math
from typing import Any

import numpy as np

from ppl_models.priors import Betas, ColumnBetas
from ppl_models.priors.betas import WEIGHT_LOG_SD
from ppl_models.priors.concentrations import HYPERPRIOR_LOG_MEDIAN, HYPERPRIOR_LOG_SD

from ..cells import is_nearly_empty
from ..contract import Arrays
from ..kernels.gammas import log_rising
from ..kernels.lanes import (
    WIDTH,
    aligned_zeros,
    exp,
    inlined,
    kernel,
    load,
    log,
    padded,
    random_stream,
    spread,
    store,
    total,
    uniform,
    where,
)
from ..regression.families import BetaCounts, Lead, concentrations_at
from ..regression.sampler import Regression
from .conjugate import Conjugate, Place
from .shares import log_hyperprior

# These are the slowest values until they get several rounds of steps for each set of counts. A round costs as
# much as a sweep of a few dozen rows.
ROWS_PER_ROUND, MOST_ROUNDS = 40, 6
N_MOVES = 3
# A weight rests on few counts, so fewer steps free it than a component's concentrations need.
MOST_WEIGHT_STEPS = 2 * N_MOVES
#: No step leads above this. There the weights already fix a profile, and rounding would soon steer the walk.
MOST_LOG_BETA = math.log(1e5)


class BetasFromCounts(Conjugate):
    """The counts are float32, with their last axis padded. ``tied`` keeps one pair for all components."""

    def __init__(self, place: Place, start: Arrays, tied: bool, rng: np.random.Generator) -> None:
        super().__init__(place, start)
        prior, values, (n_rows, self._n_columns) = place.prior, place.free_values(start), place.data.shape
        assert isinstance(prior, Betas)
        self._names, self._weights = prior.names, ColumnBetas.weights * isinstance(prior, ColumnBetas)
        self._log_betas = np.log(
            [np.broadcast_to(values[name], place.bound.known.n_free) for name in self._names]
        )
        self._log_weights = padded(
            np.log([values[name] for name in self._weights] or np.ones((2, self._n_columns))), 0
        )
        self._tied, self._rng, self._stream = tied, rng, random_stream(rng)
        self._effects, self._regression = place.effects(start, self._log_betas.shape[1], tied), None
        if self._effects.moves.any():
            learns = np.full(self._log_betas.T.shape, prior.learns)
            self._regression = Regression(self._effects, Lead.of_betas(self._n_columns), learns, rng)
        self._learns = prior.learns
        self._n_rounds = (
            1 if is_nearly_empty(place.data) else int(np.clip(n_rows // ROWS_PER_ROUND, 1, MOST_ROUNDS))
        )

    def concentration(self) -> np.ndarray:
        if self._effects.width:
            return concentrations_at(
                self._log_betas[..., None] + np.multiply.outer([0.5, -0.5], self._effects.pull())
            )
        return np.exp(self._log_betas)[:, :, None] * np.exp(self._log_weights[:, None, : self._n_columns])

    def update(self, evidence: np.ndarray, tuning: bool = False) -> None:
        if self._regression:
            family = BetaCounts(evidence[:, : self._log_betas.shape[1], : self._n_columns])
            self._log_betas[:] = self._regression.update(family, self._log_betas.T, tuning).T
        elif self._learns:
            state, sources = (self._log_betas, self._log_weights, evidence), (self._stream, self._rng)
            update_column_priors(
                *state, self._n_columns * bool(self._weights), self._tied, self._n_rounds, *sources
            )

    def learned(self) -> Arrays:
        weights = np.exp(self._log_weights[:, : self._n_columns], dtype=np.float64)
        values = zip((*self._names, *self._weights), (*np.exp(self._log_betas), *weights), strict=False)
        return self.place.declared(dict(values) | self._effects.learned())

    def state(self) -> Arrays:
        own = {"log_betas": self._log_betas, "log_weights": self._log_weights, "stream": self._stream}
        return own | (self._regression or self._effects).state()


def update_column_priors(
    log_betas: np.ndarray,
    log_weights: np.ndarray,
    counts: np.ndarray,
    n_columns: int,
    tied: bool,
    n_rounds: int,
    stream: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Update ``log_betas`` (2, free component) and the float32 ``log_weights`` (2, padded column) in place.

    ``counts`` are (ones or zeros, component, padded column). The weights of ``n_columns`` columns move: 0
    for a model without them. ``tied`` keeps all components' values equal. Each takes ``n_rounds`` of steps.
    """
    n_free = log_betas.shape[1]
    n_groups = 1 if tied else n_free
    noise = rng.random((n_groups, n_rounds * N_MOVES, 3))
    _walk(log_betas, log_weights, counts, n_groups, n_columns > 0, stream, noise)
    if n_columns:
        # The counts see only the products, so along this ridge the priors alone decide: an exact draw.
        precision = n_groups / HYPERPRIOR_LOG_SD**2 + n_columns / WEIGHT_LOG_SD**2
        pull = (HYPERPRIOR_LOG_MEDIAN - log_betas[:, :n_groups]).sum(1) / HYPERPRIOR_LOG_SD**2
        pull += log_weights[:, :n_columns].sum(1) / WEIGHT_LOG_SD**2
        shift = (pull / precision + rng.standard_normal(2) / math.sqrt(precision))[:, None]
        log_betas += shift
        log_weights[:, :n_columns] -= shift


@inlined
def evidence_at(counts: np.ndarray, k: int, column: int, alpha: Any, beta: Any) -> Any:
    at = k * counts.shape[2] + column
    ones, zeros = load(counts, at), load(counts, counts[0].size + at)
    return log_rising(alpha, ones) + log_rising(beta, zeros) - log_rising(alpha + beta, ones + zeros)


@kernel
def _walk(
    log_betas: np.ndarray,
    log_weights: np.ndarray,
    counts: np.ndarray,
    n_groups: int,
    moves_weights: bool,
    stream: np.ndarray,
    noise: np.ndarray,
) -> None:
    n_free, width = log_betas.shape[1], counts.shape[2]
    present, trial = aligned_zeros(n_free * width), aligned_zeros(n_free * width)
    betas, weights = np.exp(log_betas), aligned_zeros(2 * width)
    for column in range(0, width, WIDTH):
        log_w, log_v = load(log_weights, column), load(log_weights, width + column)
        # Move -1 stays where it is, and so fills in the present evidence.
        for turn in range(-1, min(noise.shape[1], MOST_WEIGHT_STEPS) * moves_weights):
            move = turn % N_MOVES if turn >= 0 else -1
            step = (0.2 + 1.3 * uniform(stream)) * where(uniform(stream) < 0.5, -1, 1)
            new_w, new_v = log_w + step * (move == 0 or move == 2), log_v + step * (move >= 1)
            gain = (log_w * log_w + log_v * log_v - new_w * new_w - new_v * new_v) * (0.5 / WEIGHT_LOG_SD**2)
            w, v = exp(new_w), exp(new_v)
            for k in range(n_free):
                evidence = evidence_at(counts, k, column, w * betas[0, k], v * betas[1, k])
                store(trial, k * WIDTH, evidence)
                gain += evidence - load(present, k * width + column)
            accepted = log(uniform(stream)) < (gain if move >= 0 else spread(1))
            log_w, log_v = where(accepted, new_w, log_w), where(accepted, new_v, log_v)
            for k in range(n_free):
                at = k * width + column
                store(present, at, where(accepted, load(trial, k * WIDTH), load(present, at)))
        for side, value in enumerate((log_w, log_v)):
            store(log_weights, side * width + column, value)
            store(weights, side * width + column, exp(value))
    size = n_free // n_groups
    for group in range(n_groups):
        first, last = group * size, (group + 1) * size
        n_used = 0
        for k in range(first, last):
            for column in range(width):
                n_used += counts[0, k, column] + counts[1, k, column] > 0
        shortest = 4 / math.sqrt(1 + n_used)
        for turn in range(noise.shape[1]):
            move = turn % N_MOVES
            # One of the two may be far less certain than the count suggests, so lengths range widely.
            length = shortest * (4 / shortest) ** (noise[group, turn, 0] ** 3)
            jump = length * (2 * noise[group, turn, 1] - 1)
            old_alpha, old_beta = log_betas[0, first], log_betas[1, first]
            new_alpha, new_beta = old_alpha + jump * (move != 1), old_beta + jump * (move != 0)
            if jump > 0 and max(new_alpha, new_beta) > MOST_LOG_BETA:
                continue
            change = log_hyperprior(new_alpha) + log_hyperprior(new_beta)
            change -= log_hyperprior(old_alpha) + log_hyperprior(old_beta)
            alpha, beta = math.exp(new_alpha), math.exp(new_beta)
            for k in range(first, last):
                for column in range(0, width, WIDTH):
                    w, v = load(weights, column), load(weights, width + column)
                    evidence = evidence_at(counts, k, column, w * alpha, v * beta)
                    store(trial, k * width + column, evidence)
                    change += total(evidence - load(present, k * width + column))
            if noise[group, turn, 2] < math.exp(change):
                for k in range(first, last):
                    log_betas[0, k], log_betas[1, k] = new_alpha, new_beta
                for at in range(first * width, last * width, WIDTH):
                    store(present, at, load(trial, at))
