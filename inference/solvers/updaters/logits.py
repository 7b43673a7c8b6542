"""Sampling the Beta priors' concentrations, given the logits.

Under a small concentration most logits lie far out in a tail. Each would tell its own concentration back,
and the chain would crawl. But the likelihood sees no difference past LOGIT_LIMIT, where the tails are
exponential, so those logits are integrated out and then drawn afresh.
"""

from collections.abc import Callable
from math import exp, lgamma, log, sqrt

import numpy as np
from scipy.special import betaln, log_expit

from ppl_models.priors import Betas

from ..contract import Arrays
from ..kernels.lanes import inlined, kernel
from ..regression.families import LOGIT_LIMIT, BetaLogits, Lead, concentrations_at
from ..regression.sampler import Regression
from .conjugate import Conjugate, Place
from .shares import log_hyperprior

N_STEPS = 12
MOST_JOINT_MOVES, JOINT_STEP = 4, 0.6


class BetasFromLogits(Conjugate):
    """``tied`` keeps one pair for all components, which leaves no room for covariates."""

    def __init__(self, place: Place, start: Arrays, tied: bool, rng: np.random.Generator) -> None:
        super().__init__(place, start)
        prior, values = place.prior, place.free_values(start)
        assert isinstance(prior, Betas)
        self._names, self._learns, self._tied, self._rng = prior.names, prior.learns, tied, rng
        self._shape = _, size, n_units = self._concentration.shape
        self._effects, self._regression = place.effects(start, size, tied), None
        if self._effects.moves.any():
            self._regression = Regression(
                self._effects, Lead.of_betas(n_units), np.full((size, 2), self._learns), rng
            )
        self._pairs = np.array([np.broadcast_to(values[name], self._shape[1]) for name in self._names])

    def concentration(self) -> np.ndarray:
        if self._effects.width:
            return concentrations_at(
                np.log(self._pairs)[..., None] + np.multiply.outer([0.5, -0.5], self._effects.pull())
            )
        return np.broadcast_to(self._pairs[..., None], self._shape)

    def update(self, evidence: np.ndarray, tuning: bool = False) -> None:
        """The far tails of the logits (component, unit) are drawn afresh, in place."""
        below, above = evidence < -LOGIT_LIMIT, evidence > LOGIT_LIMIT
        seen, rng = evidence.clip(-LOGIT_LIMIT, LOGIT_LIMIT).astype(np.float64), self._rng
        if self._regression:
            family = BetaLogits(seen, below, above)
            self._pairs[:] = np.exp(self._regression.update(family, np.log(self._pairs.T), tuning).T)
        elif self._learns:
            log_rests, counts = -np.log1p(np.exp(seen)).sum(1), np.full(len(seen), seen.shape[1])
            sums = np.column_stack([counts, log_rests + seen.sum(1), log_rests, below.sum(1), above.sum(1)])
            sums = sums.sum(0, keepdims=True) if self._tied else sums
            _walk(*self._pairs, sums, rng.random((len(sums), N_STEPS, 3)))
            if self._tied:
                self._pairs[:] = self._pairs[:, :1]
        for tail, rates, direction in zip((below, above), self.concentration(), (-1, 1), strict=True):
            evidence[tail] = direction * (LOGIT_LIMIT + rng.standard_exponential(tail.sum()) / rates[tail])

    def move_with(self, logits: np.ndarray, score: Callable[[np.ndarray], float], tuning: bool) -> None:
        """Small concentrations spread the logits in inverse proportion, which the likelihood hardly sees."""
        rng, height = self._rng, score(logits)

        def log_prior(own: slice, values: np.ndarray) -> float:
            (alpha, beta), values = self.concentration()[:, own], values[own].astype(float)
            terms = (alpha + beta) * log_expit(values) - beta * values - betaln(alpha, beta)
            pairs = np.log(self._pairs[:, :1] if self._tied else self._pairs[:, own])
            return terms.sum() + log_hyperprior.py_func(pairs).sum()

        for cause in rng.permutation(len(logits))[: (1 if self._tied else MOST_JOINT_MOVES) * self._learns]:
            own, step = slice(None) if self._tied else slice(cause, cause + 1), rng.normal(0, JOINT_STEP)
            before, pairs, trial = log_prior(own, logits), self._pairs.copy(), logits.copy()
            self._pairs[:, own] *= exp(step)
            trial[own] /= exp(step)
            gain = log_prior(own, trial) - before - step * trial[own].size
            # Where the prior alone is far against the move, the likelihood is not asked (delayed acceptance).
            if (
                -rng.standard_exponential() < gain
                and -rng.standard_exponential() < (found := score(trial)) - height
            ):
                logits[:], height = trial, found
            else:
                self._pairs[:] = pairs

    def learned(self) -> Arrays:
        pairs = self._pairs if "component" in self.place.parameter.dims else self._pairs[:, 0]
        return self.place.declared(dict(zip(self._names, pairs, strict=True)) | self._effects.learned())

    def state(self) -> Arrays:
        return {"concentrations": self._pairs} | (self._regression or self._effects).state()


@inlined
def _log_posterior(alpha: float, beta: float, evidence: np.ndarray) -> float:
    count, log_shares, log_rests = evidence[0], evidence[1], evidence[2]
    n_below, n_above = evidence[3], evidence[4]
    return (
        count * (lgamma(alpha + beta) - lgamma(alpha) - lgamma(beta))
        + (alpha * log_shares - n_below * log(alpha))
        + (beta * log_rests - n_above * log(beta))
        + log_hyperprior(log(alpha))
        + log_hyperprior(log(beta))
    )


@kernel
def _walk(alphas: np.ndarray, betas: np.ndarray, evidence: np.ndarray, noise: np.ndarray) -> None:
    """Metropolis steps on the logarithms: both together, then each alone. ``noise`` is uniform."""
    for group in range(len(evidence)):
        alpha, beta, facts = alphas[group], betas[group], evidence[group]
        height = _log_posterior(alpha, beta, facts)
        shortest = 2 / sqrt(1 + facts[0])
        for step in range(N_STEPS):
            # One of the two may be far less certain than the count suggests, so lengths range widely.
            length = shortest * (4 / shortest) ** (noise[group, step, 0] ** 2)
            factor = exp(length * (2 * noise[group, step, 1] - 1))
            new_alpha = alpha * factor if step % 3 != 1 else alpha
            new_beta = beta * factor if step % 3 != 2 else beta
            new_height = _log_posterior(new_alpha, new_beta, facts)
            if noise[group, step, 2] < exp(new_height - height):
                alpha, beta, height = new_alpha, new_beta, new_height
        alphas[group], betas[group] = alpha, beta
