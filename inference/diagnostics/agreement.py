"""Whether aligned chains agree, and if not, whether they sit in different modes."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..solvers.contract import Arrays
from .convergence import ess_bulk, r_hat_and_ess

MAX_R_HAT = 1.05
MIN_ESS = 100
# Rank statistics are slow, so of a larger parameter only this many values get them: the slowest to mix.
JUDGED_VALUES = 1000
BATCHES = 4
# Chains share a mode while every component's memberships stay this close in direction.
SAME_DIRECTION = 0.05
WATCHED_VALUES = 200
# Chains with this many effective draws each, and this many standard deviations apart, are 7 errors apart.
WELL_MIXED, WIDE_GAP = 50, 1.5
# A 90% interval from n effective draws covers about 0.9 (n - 1) / (n + 1): 80% with this many.
FEWEST_EFFECTIVE = 16
# Fewer draws than this were asked for to save time, and say too little of their own worth.
FEWEST_JUDGED = 100
# But a default fit with this many values a draw keeps fewer to save memory, and is judged all the same.
MANY_VALUES = 500_000
LEADING = 10
# A row that sits in a component in this share of a chain's draws, and in this many, is seen there by any
# other chain that mixes.
SITTING_SHARE, FEWEST_SITTINGS = 0.1, 20


class Agreement(NamedTuple):
    """The worst R-hat and bulk ESS; NaN where the chains are too short to tell."""

    r_hat: float
    ess: float

    @property
    def is_good(self) -> bool:
        return self.r_hat <= MAX_R_HAT and self.ess >= MIN_ESS


def agreement(draws: Arrays, log_likelihood: np.ndarray | None, n_judged: int = JUDGED_VALUES) -> Agreement:
    """Judge aligned draws (chain, draw, ...) and their log-likelihood (chain, draw), which has no labels."""
    values = [value for value in (log_likelihood, *draws.values()) if value is not None]
    judged = [_slowest(value.reshape(*value.shape[:2], -1), n_judged) for value in values]
    r_hats, sizes = np.hstack(list(map(r_hat_and_ess, judged)))
    return Agreement(float(np.fmax.reduce(r_hats)), float(np.fmin.reduce(sizes)))


def _slowest(scalars: np.ndarray, count: int) -> np.ndarray:
    """Those of the scalars (chain, draw, n) whose variance lies most between stretches of the chains."""
    if scalars.shape[2] <= count or scalars.shape[1] < BATCHES:
        return scalars[..., :count]
    batches = [batch for chain in scalars for batch in np.array_split(chain, BATCHES)]
    between = np.var([batch.mean(0) for batch in batches], axis=0)
    within = np.mean([batch.var(0) for batch in batches], axis=0)
    return scalars[..., np.sort(np.argsort(-between / (between + within + 1e-30))[:count])]


def disputed_rows(memberships: np.ndarray) -> np.ndarray:
    """A mask (observation, component) of rows that sit in a component in some chains and never in another.

    ``memberships`` are aligned (chain, draw, observation, component), and a row sits where it has over half.
    R-hat misses this, since the chains agree in most of their draws.
    """
    n_chains, n_draws = memberships.shape[:2]
    counts = np.array([(chain > 0.5).sum(0) for chain in memberships])
    least = max(SITTING_SHARE * n_draws, FEWEST_SITTINGS) * max(1, n_chains - 1)
    return (counts.min(0) == 0) & (counts.sum(0) >= least)


def chain_groups(memberships: np.ndarray, *others: np.ndarray) -> list[list[int]]:
    """Group the chains that share a mode, from aligned memberships (chain, draw, observation, component).

    Two chains differ when some component belongs to other rows, by more than the halves of one chain do.
    A component's overall size is ignored: it drifts slowly within a mode. They also differ when each mixes
    well in some value, of these or of other draws (chain, draw, ...), and yet they stay apart in it.
    """
    n_chains, n_draws = memberships.shape[:2]
    groups = [[chain] for chain in range(n_chains)]
    if n_draws < 2:
        return groups
    early, late = memberships[:, : n_draws // 2].mean(1), memberships[:, n_draws // 2 :].mean(1)
    chance = float(np.median(list(map(_unlikeness, early, late))))
    means, apart = (early + late) / 2, _held_apart([memberships, *others])
    for first, second in combinations(range(n_chains), 2):
        is_near = _unlikeness(means[first], means[second]) <= max(SAME_DIRECTION, 2 * chance)
        if is_near and not apart[first, second]:
            joined = [group for group in groups if first in group or second in group]
            groups = [group for group in groups if group not in joined]
            groups.append(sorted(chain for group in joined for chain in group))
    return sorted(groups)


def _held_apart(draws: list[np.ndarray]) -> np.ndarray:
    """A mask (chain, chain) of those whose gap in some value is too wide for slow mixing to explain."""
    scalars = np.concatenate(
        [_slowest(value.reshape(*value.shape[:2], -1), WATCHED_VALUES) for value in draws], axis=2
    )
    mixes = np.array([ess_bulk(chain[None]) >= WELL_MIXED for chain in scalars])
    means, variances = scalars.mean(1, dtype=float), scalars.var(1, dtype=float)
    gaps = (means[:, None] - means) ** 2 > WIDE_GAP**2 * (variances[:, None] + variances) / 2
    return (gaps & mixes[:, None] & mixes).any(2)


def _unlikeness(first: np.ndarray, second: np.ndarray) -> float:
    """One less the smallest cosine between two sets of memberships, over the components in use."""
    lengths = np.linalg.norm([first, second], axis=1) + 1e-30
    in_use = lengths.max(0) >= 0.1 * lengths.mean()
    return float(1 - ((first * second).sum(0) / lengths[0] / lengths[1])[in_use].min())


def effective_draws(profiles: np.ndarray, fewest: int = FEWEST_JUDGED) -> float:
    """What three quarters of the values reach, in draws (draw, component, attribute). NaN if too few.

    Each component's leading values are judged apart, since they are few, slow and the ones that get quoted.
    """
    if len(profiles) < fewest:
        return np.nan
    leading = np.argsort(-np.abs(profiles.mean(0)), axis=1)[None, :, :LEADING]
    quoted = np.take_along_axis(profiles, leading, 2).reshape(len(profiles), -1)
    flat = profiles.reshape(len(profiles), -1)
    spread = flat[:, :: 1 + flat.shape[1] // (2 * WATCHED_VALUES)]
    sizes = [size[~np.isnan(size)] for size in (ess_bulk(values[None]) for values in (quoted, spread))]
    return min((float(np.quantile(size, 0.25)) for size in sizes if len(size)), default=np.nan)
