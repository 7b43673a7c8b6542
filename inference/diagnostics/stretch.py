"""Whether the learned prior, and not the cells, has set how extreme the profiles are."""

from collections.abc import Iterator

import numpy as np

from ppl_models.errors import Option

from ..posterior.draws import Posterior, evenly_spaced
from .finding import Finding

MOST_DRAWS, MOST_ROWS = 50, 2000
#: A profile value this near 0 or 1 is at its bound, and a row with less than this share lacks a component.
AT_BOUND, LACKING = 0.03, 0.01
# Rare attributes lie at 0 in any sparse table, so some values must lie at each bound.
LEAST_AT_BOUNDS, LEAST_AT_EACH = 0.6, 0.1
# Rows that lack a component hold the profiles in place: milder ones would need negative shares.
ENOUGH_LACKING = 0.25


def judge_stretch(posterior: Posterior) -> Iterator[Finding]:
    """Profiles moved apart, with rows mixed to match, give the same cells.

    A learned Beta gains without limit from values at exactly 0 and 1, so it takes that way where it is open.
    """
    bound, real = posterior.bound, posterior.phantom_kinds == ""
    if not bound.has_aspects or "profile_alpha" not in bound.learned or real.sum() < 2:
        return
    draws = posterior.pooled(MOST_DRAWS)
    profiles = draws["profiles"][:, real]
    low, high = (profiles < AT_BOUND).mean(), (profiles > 1 - AT_BOUND).mean()
    if low + high < LEAST_AT_BOUNDS or min(low, high) < LEAST_AT_EACH:
        return
    shares = draws["memberships"][:, evenly_spaced(posterior.data.shape[0], MOST_ROWS)][..., real]
    if np.median((shares < LACKING * shares.sum(-1, keepdims=True)).mean((0, 1))) < ENOUGH_LACKING:
        # Beside a phantom the highest values reach 1 in sound fits too, since it takes over their level.
        yield Finding(
            bool(real.all()),
            f"The profiles may be too extreme: {low + high:.0%} of their values lie at 0 or 1, and most rows "
            "hold some of every component. Milder profiles with purer rows give the same cells. The learned "
            "prior chose between these, and the intervals of profiles, memberships and effects leave that "
            "choice out. Predictions, and which attributes go together, are not affected. Fit again with ",
            Option("profile_prior", (1, 1)),
            ", and report what both fits share.",
        )
