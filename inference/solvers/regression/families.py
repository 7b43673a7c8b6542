"""What the rows say of their linear predictors.

Slopes are approximate. That can cost a path its acceptance, but not the chain its target.
"""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.special import betaln, digamma, expit, log_expit, log_softmax

from ppl_models.arguments import CONCENTRATION_RANGE
from ppl_models.priors.concentrations import HYPERPRIOR_LOG_MEDIAN, HYPERPRIOR_LOG_SD

from ..kernels.gammas import digamma_gap, log_rising
from ..kernels.lanes import WIDTH, exp, inlined, kernel, larger, load, padded, smaller, store, total

LOWEST, HIGHEST = map(math.log, CONCENTRATION_RANGE)
#: Past this logit a value is within 3e-7 of its boundary, and float32 arithmetic cannot follow it further.
LOGIT_LIMIT = 15.0


class Family(Protocol):
    def slopes(self, predictors: np.ndarray) -> np.ndarray:
        """Of the log-likelihood, in the predictors' shape (predictor, padded block)."""

    def heights(self, predictors: np.ndarray) -> np.ndarray:
        """The log-likelihood of each block (block,) if they are independent, or else of all (1,)."""


class Lead(NamedTuple):
    """The values that a block has before the terms' coefficients, such as its intercept.

    ``design`` is (predictor, n), and the first predictors are those of the rows. Their priors are normal,
    with ``means`` and ``sds`` (n,), or where the sd is infinite they are part of the evidence.
    """

    design: np.ndarray
    means: tuple[float, ...]
    sds: tuple[float, ...]

    @classmethod
    def of_concentration(cls, n_rows: int) -> "Lead":
        return cls(np.ones((n_rows, 1)), (HYPERPRIOR_LOG_MEDIAN,), (HYPERPRIOR_LOG_SD,))

    @classmethod
    def of_betas(cls, n_rows: int) -> "Lead":
        """Log alpha and log beta. The predictors are each row's log-odds, and then their means."""
        design = np.repeat([[1, -1], [0.5, 0.5]], n_rows, 0)
        return cls(design, (HYPERPRIOR_LOG_MEDIAN,) * 2, (HYPERPRIOR_LOG_SD,) * 2)

    @classmethod
    def of_odds(cls, n_rows: int) -> "Lead":
        """Log-odds whose prior is one more row of counts."""
        return cls(np.ones((n_rows + 1, 1)), (0.0,), (math.inf,))


def concentrations_at(logs: np.ndarray) -> np.ndarray:
    return np.exp(logs.clip(LOWEST, HIGHEST))


class DirichletCounts:
    """Counts (block, row) from shares whose concentrations are exp(predictor).

    The first ``n_inner`` blocks are one Dirichlet, and any others a second one.
    """

    def __init__(self, counts: np.ndarray, n_inner: int) -> None:
        is_inner = np.arange(len(counts)) < n_inner
        self._counts, self._levels = padded(counts.T, 0), padded(np.stack([is_inner, ~is_inner]), 0)
        self._totals = self._counts @ self._levels.T @ self._levels
        self._firsts = padded(np.arange(len(counts)) == n_inner * ~is_inner, 0)

    def slopes(self, predictors: np.ndarray) -> np.ndarray:
        return _of_counts(predictors, self._counts, self._totals, self._levels, self._firsts, False)

    def heights(self, predictors: np.ndarray) -> np.ndarray:
        by_value = _of_counts(predictors, self._counts, self._totals, self._levels, self._firsts, True)
        return by_value.sum(dtype=float).reshape(1)


@inlined
def _concentration(logs: Any) -> Any:
    return exp(smaller(larger(logs, LOWEST), HIGHEST))


@kernel
def _of_counts(
    logs: np.ndarray,
    counts: np.ndarray,
    totals: np.ndarray,
    levels: np.ndarray,
    firsts: np.ndarray,
    is_height: bool,
) -> np.ndarray:
    found, size = np.empty_like(logs), logs.shape[1]
    for row in range(0, logs.size, size):
        inner, outer = np.float32(0), np.float32(0)
        for lane in range(0, size, WIDTH):
            value = _concentration(load(logs, row + lane))
            store(found, row + lane, value)
            inner += total(value * load(levels, lane))
            outer += total(value * load(levels, size + lane))
        for lane in range(0, size, WIDTH):
            value, count, n_all = load(found, row + lane), load(counts, row + lane), load(totals, row + lane)
            whole = larger(load(levels, lane) * inner + load(levels, size + lane) * outer, value)
            if is_height:
                store(
                    found,
                    row + lane,
                    log_rising(value, count) - log_rising(whole, n_all) * load(firsts, lane),
                )
            else:
                store(found, row + lane, value * (digamma_gap(value, count) - digamma_gap(whole, n_all)))
    return found


class Classes:
    """Classes (block, row) whose chances are softmax(predictor), under a Dirichlet ``gamma`` (block, 1)."""

    def __init__(self, classes: np.ndarray, gamma: np.ndarray) -> None:
        self._counts = np.c_[classes, gamma].T

    def _logs(self, predictors: np.ndarray) -> np.ndarray:
        return log_softmax(predictors[:, : self._counts.shape[1]].astype(float), 1)

    def exact_slopes(self, predictors: np.ndarray) -> np.ndarray:
        return self._counts - self._counts.sum(1, keepdims=True) * np.exp(self._logs(predictors))

    def slopes(self, predictors: np.ndarray) -> np.ndarray:
        return padded(self.exact_slopes(predictors), 0)

    def heights(self, predictors: np.ndarray) -> np.ndarray:
        return (self._counts * self._logs(predictors)).sum().reshape(1)


def _betas(predictors: np.ndarray, n_blocks: int) -> np.ndarray:
    """Their concentrations (2, row, block), from the predictors of `Lead.of_betas`."""
    odds, means = predictors[:, :n_blocks].astype(float).reshape(2, -1, n_blocks)
    return concentrations_at(np.stack([means + odds / 2, means - odds / 2]))


class BetaLogits:
    """Log-odds (block, row) of draws from Betas.

    ``seen`` stops at `LOGIT_LIMIT`, and the masks ``below`` and ``above`` mark those that lie beyond it.
    """

    def __init__(self, seen: np.ndarray, below: np.ndarray, above: np.ndarray) -> None:
        self._parts = np.stack([log_expit(seen), log_expit(-seen), below, above]).swapaxes(1, 2)
        self._lanes = padded(self._parts, 0)

    def slopes(self, predictors: np.ndarray) -> np.ndarray:
        return _slopes_of_logits(predictors, self._lanes)

    def heights(self, predictors: np.ndarray) -> np.ndarray:
        (alpha, beta), (log_on, log_off, below, above) = _betas(predictors, self._parts.shape[2]), self._parts
        heights = alpha * log_on + beta * log_off - betaln(alpha, beta)
        return (heights - below * np.log(alpha) - above * np.log(beta)).sum(0)


@kernel
def _slopes_of_logits(predictors: np.ndarray, parts: np.ndarray) -> np.ndarray:
    found, half = np.empty_like(predictors), parts[0].size
    for at in range(0, half, WIDTH):
        odds, mean = load(predictors, at) * 0.5, load(predictors, half + at)
        alpha, beta = _concentration(mean + odds), _concentration(mean - odds)
        on = alpha * (digamma_gap(alpha, beta) + load(parts, at)) - load(parts, 2 * half + at)
        off = beta * (digamma_gap(beta, alpha) + load(parts, half + at)) - load(parts, 3 * half + at)
        store(found, at, (on - off) * 0.5)
        store(found, half + at, on + off)
    return found


class BetaCounts:
    """Ones and zeros (2, block, row), under chances that are drawn from Betas."""

    def __init__(self, counts: np.ndarray) -> None:
        self._counts = counts.swapaxes(1, 2).astype(float)

    def slopes(self, predictors: np.ndarray) -> np.ndarray:
        before = _betas(predictors, self._counts.shape[2])
        after = before + self._counts
        on, off = before * (digamma(after) - digamma(before) - digamma(after.sum(0)) + digamma(before.sum(0)))
        return padded(np.vstack([(on - off) / 2, on + off]), 0)

    def heights(self, predictors: np.ndarray) -> np.ndarray:
        before = _betas(predictors, self._counts.shape[2])
        return (betaln(*before + self._counts) - betaln(*before)).sum(0)


class Outcomes:
    """Events (block, row) whose log-odds are the predictors. The chance at the intercept has a Beta prior."""

    def __init__(self, events: np.ndarray, prior: tuple[float, float]) -> None:
        self._ones = np.vstack([events.T, np.full(len(events), prior[0])])
        self._tries = np.r_[np.ones(events.shape[1]), sum(prior)][:, None]

    def slopes(self, predictors: np.ndarray) -> np.ndarray:
        return padded(self._ones - self._tries * expit(predictors[:, : self._ones.shape[1]]), 0)

    def heights(self, predictors: np.ndarray) -> np.ndarray:
        odds = predictors[:, : self._ones.shape[1]].astype(float)
        return (self._ones * odds + self._tries * log_expit(-odds)).sum(0)


class Choices:
    """Values (block, row) with one of two priors. The second has the log-odds of predictor plus ``offsets``.

    ``leads`` say by how much the data favour it, and the share at the intercept is Beta(count, count).
    """

    def __init__(self, leads: np.ndarray, offsets: np.ndarray, count: float) -> None:
        self._leads, self._offsets, self._count = leads.T, offsets[:, None], count

    def _odds(self, predictors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        odds = predictors[:, : self._leads.shape[1]].astype(float)
        return odds[:-1] + self._offsets, odds[-1]

    def slopes(self, predictors: np.ndarray) -> np.ndarray:
        odds, level = self._odds(predictors)
        return padded(
            np.vstack([expit(odds + self._leads) - expit(odds), self._count * (1 - 2 * expit(level))]), 0
        )

    def heights(self, predictors: np.ndarray) -> np.ndarray:
        odds, level = self._odds(predictors)
        of_values = log_expit(-odds) - log_expit(-odds - self._leads)
        return of_values.sum(0) + self._count * (log_expit(level) + log_expit(-level))
