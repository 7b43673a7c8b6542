"""Whether aligned chains agree, and if not, whether they sit in different modes."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..solvers.contract import Arrays
from .convergence import ess_bulk, r_hat

MAX_R_HAT = 1.05
MIN_ESS = 100
# Rank statistics are slow, so of a larger parameter only this many values get them: the slowest to mix.
JUDGED_VALUES = 1000
BATCHES = 4
# Chains share a mode while every component's memberships stay this close in direction.
SAME_DIRECTION = 0.05


class Agreement(NamedTuple):
    """The worst R-hat and bulk ESS; NaN where the chains are too short to tell."""

    r_hat: float
    ess: float

    @property
    def is_good(self) -> bool:
        return self.r_hat <= MAX_R_HAT and self.ess >= MIN_ESS


def agreement(draws: Arrays, log_likelihood: np.ndarray, n_judged: int = JUDGED_VALUES) -> Agreement:
    """Judge aligned draws (chain, draw, ...) and their log-likelihood (chain, draw), which has no labels."""
    judged = [
        _slowest(value.reshape(*value.shape[:2], -1), n_judged) for value in (log_likelihood, *draws.values())
    ]
    return Agreement(
        float(np.fmax.reduce(np.concatenate([r_hat(scalars) for scalars in judged]))),
        float(np.fmin.reduce(np.concatenate([ess_bulk(scalars) for scalars in judged]))),
    )


def _slowest(scalars: np.ndarray, count: int) -> np.ndarray:
    """Those of the scalars (chain, draw, n) whose variance lies most between stretches of the chains."""
    if scalars.shape[2] <= count or scalars.shape[1] < BATCHES:
        return scalars[..., :count]
    batches = [batch for chain in scalars for batch in np.array_split(chain, BATCHES)]
    between = np.var([batch.mean(0) for batch in batches], axis=0)
    within = np.mean([batch.var(0) for batch in batches], axis=0)
    return scalars[..., np.sort(np.argsort(-between / (between + within + 1e-30))[:count])]


def chain_groups(memberships: np.ndarray) -> list[list[int]]:
    """Group the chains that share a mode, from aligned memberships (chain, draw, observation, component).

    Two chains differ when some component belongs to other rows, by more than the halves of one chain do.
    A component's overall size is ignored: it drifts slowly within a mode.
    """
    n_chains, n_draws = memberships.shape[:2]
    groups = [[chain] for chain in range(n_chains)]
    if n_draws < 2:
        return groups
    early, late = memberships[:, : n_draws // 2].mean(1), memberships[:, n_draws // 2 :].mean(1)
    chance = float(np.median(list(map(_unlikeness, early, late))))
    means = (early + late) / 2
    for first, second in combinations(range(n_chains), 2):
        if _unlikeness(means[first], means[second]) <= max(SAME_DIRECTION, 2 * chance):
            joined = [group for group in groups if first in group or second in group]
            groups = [group for group in groups if group not in joined]
            groups.append(sorted(chain for group in joined for chain in group))
    return sorted(groups)


def _unlikeness(first: np.ndarray, second: np.ndarray) -> float:
    """One less the smallest cosine between two sets of memberships, over the components in use."""
    lengths = np.linalg.norm([first, second], axis=1) + 1e-30
    in_use = lengths.max(0) >= 0.1 * lengths.mean()
    return float(1 - ((first * second).sum(0) / lengths[0] / lengths[1])[in_use].min())
