"""One cause's prior in the kernels, and the moves that they propose for its values.

A value is held as its log-odds, where -inf stands for 0 and inf for 1. `Laws` has the rest.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..kernels.lanes import (
    exp,
    inlined,
    larger,
    load,
    load_one,
    log,
    log_sum,
    smaller,
    spread,
    uniform,
    where,
)
from ..regression.families import LOGIT_LIMIT

SILENT, FULL = -math.inf, math.inf
N_STEPS = 2
#: Half of the rivals come from humps this much wider, or a weight in a tail would seldom come and go.
WIDER = 3.0
#: The share of the activities that a turn brings on only in part.
GRADED_TURNS = 0.3
TARGET_ACCEPTANCE = 0.3
# Longer steps would seldom find the narrow range where the data hold a value. Leaps cover the tails.
SHORTEST_STEP, LONGEST_STEP = 1e-3, 5.0


class Laws(NamedTuple):
    """The priors of one factor's values, which lie in [low, 1].

    ``parts`` (5, cause, padded unit or WIDTH) are a Beta's two concentrations, and the log chances of 0, of 1
    and of the slab between them. The first ``n_humped`` causes have ``humps`` (3, 2) in place of that Beta:
    the centres, widths and shares of two normals. ``has_ones`` says whether a value may be 1.
    """

    parts: np.ndarray
    low: float
    humps: np.ndarray
    n_humped: int
    has_ones: bool


@inlined
def law_of(laws: Laws, cause: int, unit: int) -> Any:
    parts = laws.parts
    at, size = cause * parts.shape[2] + unit % parts.shape[2], parts.shape[1] * parts.shape[2]
    return (
        load(parts, at),
        load(parts, size + at),
        load(parts, 2 * size + at),
        load(parts, 3 * size + at),
        load(parts, 4 * size + at),
    )


@inlined
def by_kind(logit: Any, of_silent: Any, of_full: Any, of_slab: Any) -> Any:
    return where(logit == SILENT, of_silent, where(logit == FULL, of_full, of_slab))


@inlined
def value_of(logit: Any, low: float) -> Any:
    return by_kind(
        logit, 0, 1, low + (1 - low) / (1 + exp(0 - smaller(larger(logit, -LOGIT_LIMIT), LOGIT_LIMIT)))
    )


@inlined
def _tails(logit: Any, law: Any) -> Any:
    """The log density of two exponential tails that meet at 0, but for a constant."""
    return law[0] * smaller(logit, 0) - law[1] * larger(logit, 0)


@inlined
def _of_hump(logit: Any, humps: np.ndarray, at: int, widening: float) -> Any:
    width = load_one(humps, at + 2) * widening
    gap = (logit - load_one(humps, at)) / width
    return log(larger(load_one(humps, at + 4), 1e-30) / width) - 0.5 * (gap * gap + math.log(2 * math.pi))


@inlined
def _of_humps(logit: Any, humps: np.ndarray, widening: float) -> Any:
    return log_sum(_of_hump(logit, humps, 0, widening), _of_hump(logit, humps, 1, widening))


@inlined
def _rounding_off(logit: Any, law: Any) -> Any:
    """What the log density of a Beta's logit has beyond `_tails`."""
    return (0 - law[0] - law[1]) * log(1 + exp(smaller(logit, 0 - logit)))


@inlined
def log_prior(logit: Any, law: Any, laws: Laws, cause: int) -> Any:
    """A Beta lacks its normaliser. Beside 0 and 1 it is the uniform one, which needs none."""
    slab = (
        _of_humps(logit, laws.humps, 1.0)
        if cause < laws.n_humped
        else _tails(logit, law) + _rounding_off(logit, law)
    )
    return by_kind(logit, law[2], law[3], law[4] + slab)


@inlined
def _normal(stream: np.ndarray) -> Any:
    """Box and Muller's, with the series of the sine."""
    angle, radius = (uniform(stream) - 0.5) * np.pi, exp(0.5 * log(larger(-2 * log(uniform(stream)), 1e-30)))
    square = angle * angle
    tail = 1 - square * (1 / 42) * (1 - square * (1 / 72) * (1 - square * (1 / 110)))
    return radius * angle * (1 - square * (1 / 6) * (1 - square * (1 / 20) * tail))


@inlined
def rivals(logit: Any, law: Any, laws: Laws, cause: int, stream: np.ndarray) -> Any:
    """The values of the other kinds: two where a value may be 1, and else only the first counts.

    A slab value is drawn from about its prior. Under a plain Beta it comes from the tails, and so switches
    a cause on or off in one move.
    """
    side, humps = uniform(stream), laws.humps
    if laws.has_ones:
        return where(logit == SILENT, FULL, SILENT), by_kind(
            logit, log(side / (1 - side)), log(side / (1 - side)), FULL
        )
    if cause < laws.n_humped:
        centre = where(side < load_one(humps, 4), load_one(humps, 0), load_one(humps, 1))
        width = load_one(humps, 2) * where(uniform(stream) < 0.5, 1, WIDER)
        return where(logit == SILENT, centre + width * _normal(stream), SILENT), logit
    return log(uniform(stream)) * where(side < law[1] / (law[0] + law[1]), 1 / law[0], -1 / law[1]), logit


@inlined
def claim(logit: Any, law: Any, laws: Laws, cause: int, stream: np.ndarray, climbs: bool) -> Any:
    """Among a value and its rivals, the one whose claim plus log-likelihood is highest is a Gibbs draw."""
    if climbs:
        return log_prior(logit, law, laws, cause)
    weight = by_kind(logit, law[2], law[3], law[4])
    if cause < laws.n_humped:
        excess = _of_humps(logit, laws.humps, WIDER) - _of_humps(logit, laws.humps, 1.0)
        weight += by_kind(logit, 0, 0, math.log(2) - log_sum(spread(0), excess))
    elif not laws.has_ones:
        weight = _rounding_off(logit, law)
    return weight - log(larger(0 - log(uniform(stream)), 1e-30))


@inlined
def stepped(logit: Any, step: Any, law: Any, laws: Laws, cause: int, stream: np.ndarray, climbs: bool) -> Any:
    """New logits, and the gain in log-likelihood above which they are accepted. A 0 or 1 stays."""
    # Lengths that range over a factor of six forgive a step that was tuned badly.
    size, bar = uniform(stream) - 0.5, log(uniform(stream)) * (not climbs)
    new = logit + step * (size * size * 5 + 0.25) * where(size < 0, -1, 1)
    return new, bar + log_prior(logit, law, laws, cause) - log_prior(new, law, laws, cause)


@inlined
def turned(logit: Any, law: Any, laws: Laws, cause: int, side: Any, stream: np.ndarray) -> Any:
    """The opposite logits, and the logarithms of the prior ratio and of the Hastings ratio.

    Where a value may be 0, that is the opposite of any other. Its own is a fresh activity, or a weight from
    the hump that the uniform ``side`` picks.
    """
    new, ratio = 0 - logit, spread(0)
    if laws.has_ones:
        level = uniform(stream)
        active = where(uniform(stream) < GRADED_TURNS, log(level / (1 - level)), FULL)
        new = where(logit == SILENT, active, SILENT)
        either = larger(logit, new)
        offered = math.log(GRADED_TURNS) + _tails(either, law) + _rounding_off(either, law)
        ratio = where(logit == SILENT, -1, 1) * where(either == FULL, math.log(1 - GRADED_TURNS), offered)
    elif cause < laws.n_humped:
        centre, width = (
            where(side < 0.5, load_one(laws.humps, 0), load_one(laws.humps, 1)),
            load_one(laws.humps, 2),
        )
        new = where(logit == SILENT, centre + width * _normal(stream), SILENT)
        gap = (larger(logit, new) - centre) / width
        ratio = where(logit == SILENT, 1, -1) * (log(width) + 0.5 * (gap * gap + math.log(2 * math.pi)))
    return new, log_prior(new, law, laws, cause) - log_prior(logit, law, laws, cause), ratio


@inlined
def adapted(step: Any, logit: Any, accepted: Any, adaptation: float) -> Any:
    surprise = by_kind(logit, 0, 0, where(accepted, 1 - TARGET_ACCEPTANCE, -TARGET_ACCEPTANCE))
    return larger(smaller(step * exp(adaptation * surprise), LONGEST_STEP), SHORTEST_STEP)
