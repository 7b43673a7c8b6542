"""Whether aligned chains agree, and if not, whether they sit in different modes."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from ppl_models import Model

from .alignment import Components
from .convergence import ess_bulk, r_hat
from .solvers.contract import Arrays

MAX_R_HAT = 1.05
MIN_ESS = 100
# Of a larger parameter, this many values are judged, chosen by a fixed lottery.
JUDGED_VALUES = 2000
# Solutions that differ in less than this share of their memberships count as the same.
SAME_MODE = 0.05


class Agreement(NamedTuple):
    """The worst R-hat and bulk ESS over the judged values; NaN where the chains are too short to tell."""

    r_hat: float
    ess: float

    @property
    def is_good(self) -> bool:
        return self.r_hat <= MAX_R_HAT and self.ess >= MIN_ESS


def agreement(draws: Arrays, log_likelihood: np.ndarray) -> Agreement:
    """Judge aligned draws (chain, draw, ...) and their log-likelihood (chain, draw), which has no labels."""
    judged = [log_likelihood[..., None]]
    for value in draws.values():
        scalars = value.reshape(*value.shape[:2], -1)
        lottery = np.random.default_rng(0).permutation(scalars.shape[2])[:JUDGED_VALUES]
        judged.append(scalars[..., np.sort(lottery)])
    return Agreement(
        float(np.fmax.reduce(np.concatenate([r_hat(scalars) for scalars in judged]))),
        float(np.fmin.reduce(np.concatenate([ess_bulk(scalars) for scalars in judged]))),
    )


def chain_groups(model: Model, draws: Arrays) -> list[list[int]]:
    """Group the chains that share a mode: their means differ by no more than chance explains.

    The yardstick is the distance between the halves of one chain, which without a difference of modes is
    about 1.4 times that between whole chains.
    """
    n_chains, n_draws = draws["profiles"].shape[:2]
    groups = [[chain] for chain in range(n_chains)]
    if n_draws < 2:
        return groups

    def mean(chain: int, part: slice) -> Arrays:
        return {name: draws[name][chain, part].mean(0) for name in ("memberships", "profiles")}

    distance = Components(model).distance
    halves = slice(n_draws // 2), slice(n_draws // 2, None)
    chance = np.median([distance(*(mean(chain, half) for half in halves)) for chain in range(n_chains)])
    means = [mean(chain, slice(None)) for chain in range(n_chains)]
    for first, second in combinations(range(n_chains), 2):
        if distance(means[first], means[second]) <= max(SAME_MODE, 1.5 * float(chance)):
            joined = [group for group in groups if first in group or second in group]
            groups = [group for group in groups if group not in joined]
            groups.append(sorted(chain for group in joined for chain in group))
    return sorted(groups)
