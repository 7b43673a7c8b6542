"""Sampling the Beta priors' concentrations, given the logits.

Under a small concentration most logits lie far out in a tail. Each would tell its own concentration back,
and the chain would crawl. But the likelihood sees no difference past LOGIT_LIMIT, where the tails are
exponential, so those logits are integrated out and then drawn afresh.
"""

from math import exp, lgamma, log, sqrt

import numpy as np

from ..concentrations import log_hyperprior
from ..lanes import inlined, kernel
from .factors import LOGIT_LIMIT

N_STEPS = 12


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


def update_concentrations(
    logits: np.ndarray,
    alpha: np.ndarray,
    beta: np.ndarray,
    shared: bool,
    rng: np.random.Generator,
) -> None:
    """Update ``alpha`` and ``beta`` (cause,), and the far tails of ``logits`` (cause, unit), in place."""
    below, above = logits < -LOGIT_LIMIT, logits > LOGIT_LIMIT
    seen = logits.clip(-LOGIT_LIMIT, LOGIT_LIMIT).astype(np.float64)
    log_rests = -np.log1p(np.exp(seen)).sum(1)
    counts = np.full(len(logits), logits.shape[1])
    evidence = np.column_stack([counts, log_rests + seen.sum(1), log_rests, below.sum(1), above.sum(1)])
    if shared:
        evidence = evidence.sum(0, keepdims=True)
    _walk(alpha, beta, evidence, rng.random((len(evidence), N_STEPS, 3)))
    if shared:
        alpha[:], beta[:] = alpha[0], beta[0]
    for tail, rate, direction in ((below, alpha, -1), (above, beta, 1)):
        rates = rate.repeat(tail.sum(1))
        logits[tail] = direction * (LOGIT_LIMIT + rng.standard_exponential(len(rates)) / rates)
