"""The mixing functions and their derivatives, for a vector of cells.

All three depend only on a tally of the causes' votes z = m c: the sum of |z| and the product of 1 - |z|,
over the positive votes and over the negative ones. A cell is a sign: 1, -1, or 0 where it is missing.

Numba's disk cache does not notice edits to this file: clear ``__pycache__`` after changing it.
"""

from typing import Any

import numpy as np

from ppl_models.mcmm import MIXING_FUNCTIONS, SIGMOID_GAIN, SILENT_VOTE

from ..lanes import exp, inlined, larger, smaller, spread, where

SIGNED, SIGMOID = MIXING_FUNCTIONS.index("signed"), MIXING_FUNCTIONS.index("sigmoid")

#: The model's own floor under a probability, in float64. The product of two still fits in float32.
FLOOR = float(np.finfo(np.float64).eps)
# Below this, the sum of the votes is nearer to 1 - prod(1 - z) than float32 can compute it.
FAINT = 3e-4


@inlined
def sign_of(codes: Any) -> Any:
    return where(codes < 0, 0, 2 * codes - 1)


@inlined
def no_votes() -> Any:
    return spread(0), spread(0), spread(1), spread(1)


@inlined
def with_vote(tally: Any, vote: Any) -> Any:
    sum_on, sum_off, silent_on, silent_off = tally
    on, off = larger(vote, 0), smaller(vote, 0)
    return sum_on + on, sum_off - off, silent_on - silent_on * on, silent_off + silent_off * off


@inlined
def _support(tally: Any, sign: Any) -> Any:
    """1 + d O+ and 1 - d O-, arranged so that a tiny product is not lost beside 1."""
    return (1 + sign) - sign * tally[2], (1 - sign) + sign * tally[3]


@inlined
def chance(mixing: int, tally: Any, sign: Any) -> Any:
    """The probability of the value that the cell has; 1 where it is missing."""
    sum_on, sum_off, silent_on, _ = tally
    if mixing == SIGNED:
        from_on, from_off = _support(tally, sign)
        agreeing = sum_on * from_on + sum_off * from_off
        probability = (agreeing + SILENT_VOTE) / (2 * (sum_on + sum_off + SILENT_VOTE))
    elif mixing == SIGMOID:
        probability = 1 / (1 + exp(SIGMOID_GAIN * sign * (sum_off - sum_on)))
    else:
        probability = where(sign < 0, silent_on, where(sum_on < FAINT, sum_on, 1 - silent_on))
    return where(sign == 0, 1, larger(probability, FLOOR))


@inlined
def vote_slopes(mixing: int, tally: Any, sign: Any, probability: Any) -> Any:
    """The log probability's slope in a vote z is a + b / (1 - |z|): a and b for "on", then for "off"."""
    sum_on, sum_off, silent_on, silent_off = tally
    counts = where(probability > FLOOR, sign * sign, 0)
    if mixing == SIGNED:
        from_on, from_off = _support(tally, sign)
        twice = 2 * probability
        scale = counts / (twice * (sum_on + sum_off + SILENT_VOTE))
        return (
            scale * (from_on - twice),
            scale * sign * sum_on * silent_on,
            scale * (twice - from_off),
            scale * sign * sum_off * silent_off,
        )
    zero = spread(0)
    if mixing == SIGMOID:
        slope = SIGMOID_GAIN * counts * sign * (1 - probability)
        return slope, zero, slope, zero
    return zero, counts * sign * silent_on / probability, zero, zero
