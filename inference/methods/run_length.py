"""How long chains must run, judged from the draws that they have made."""

import math
from typing import NamedTuple

import numpy as np

from ..diagnostics.agreement import WATCHED_VALUES, agreement, chain_groups, disputed_rows
from ..posterior.alignment import Components
from .sampling import LOG_LIKELIHOOD, Sampling

# The range of each target. Its lenient end, for short runs, is still stricter than the diagnostics are.
TARGET_R_HAT = (1.015, 1.04)
TARGET_ESS = (120, 300)
# Chains that are further apart may still be on their way, and say little of how long they need.
WARM_R_HAT = 1.2
# The range of one lengthening, that of chains which are not warm, and the margin for the estimate's error.
STEP_RANGE, COLD_STEP, MARGIN = (1.5, 8), 4, 1.15
# Chains are not lengthened by more than this factor, or twice that while they fail the diagnostics, nor past
# this many N x T x K terms each.
MOST_LENGTHENING = 32
MOST_TERMS = 3e10
# A comparison runs many, and asks only whether they pass the diagnostics.
MOST_LENGTHENING_TO_COMPARE = 8
# Chains are given up if the longest run allowed would promise fewer effective draws than this.
HOPELESS_ESS = 40
FEWEST_DRAWS = 100


class Plan(NamedTuple):
    """The sweeps a draw from here on, and how many of the first draws turn out to be warm-up."""

    thin: int
    n_dropped: int


def longer_run(sampling: Sampling, needs_intervals: bool) -> Plan | None:
    """One that should reach the targets. None if they are reached, or no run within the limits would."""
    solver, thin, least = sampling.solver, sampling.thin, sampling.solver.sweeps_per_draw
    longest = least * (MOST_LENGTHENING if needs_intervals else MOST_LENGTHENING_TO_COMPARE)
    affordable = MOST_TERMS / (least * sampling.n_draws * solver.sweep_passes * solver.terms_per_pass)
    most = min(longest * (1 + needs_intervals), least << int(math.log2(max(affordable, 1))))
    if thin >= most or sampling.n_draws < FEWEST_DRAWS:
        return None
    draws = {name: value for name, value in sampling.draws.items() if name != LOG_LIKELIHOOD}
    log_likelihood = sampling.draws[LOG_LIKELIHOOD]
    Components(solver.bound).align(draws)
    learned = solver.learned_in(draws)
    params = {name: each for name, each in draws.items() if name not in learned.keys() - solver.bound.effects}
    found, of_priors = (agreement(each, log_likelihood, WATCHED_VALUES) for each in (params, learned))
    target_r_hat, target_ess = _targets(log_likelihood.size, needs_intervals)
    r_hat = float(np.nan_to_num(np.fmax(found.r_hat, of_priors.r_hat), nan=np.inf))
    # R-hat's excess over 1 falls as ESS rises: in proportion to the length.
    needs = (r_hat - 1) / (target_r_hat - 1), target_ess / found.ess, TARGET_ESS[0] / of_priors.ess
    shortfall = float(np.nan_to_num(needs, nan=np.inf).max())
    if shortfall <= 1 and not disputed_rows(draws["memberships"]).any():
        return None
    if thin < longest:
        most = min(most, longest)
    elif found.is_good and of_priors.is_good:
        return None
    if thin > least and found.ess * longest / thin < HOPELESS_ESS:
        return None
    if thin >= COLD_STEP * least and len(chain_groups(draws["memberships"], draws["profiles"])) > 1:
        return None
    if r_hat > WARM_R_HAT:
        return Plan(min(max(2 * thin, COLD_STEP * least), most), sampling.n_draws // 2)
    return Plan(min(math.ceil(thin * np.clip(MARGIN * shortfall, *STEP_RANGE)), most), 0)


def _targets(n_draws: int, needs_intervals: bool) -> tuple[float, float]:
    """Of R-hat and ESS. Few draws leave R-hat noisy and ESS capped, however well the chains mix."""
    if not needs_intervals:
        return TARGET_R_HAT[1], TARGET_ESS[0]
    return float(np.clip(1 + 25 / n_draws, *TARGET_R_HAT)), float(np.clip(n_draws / 5, *TARGET_ESS))
