"""Better starts for Aspect Bernoulli: fit too many aspects, then drop those that the others can imitate.

An ascent cannot move an aspect from where two are enough to where one is missing. Spare aspects fill those
gaps first.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import nnls

from ppl_models import AspectBernoulli

from ..clustering import RowSample
from ..contract import Arrays, Mode
from .starts import candidate

MOST_SPARE = 15
FIRST_ITERATIONS, ITERATIONS_BETWEEN, LAST_ITERATIONS = 15, 4, 20
#: The cost of a pruned start, in sweeps of the model's own size.
PRUNING_SWEEPS = 130
# The weight of the equation that makes an imitation's shares sum to 1.
SUM_WEIGHT = 1e3
# Values are drawn in from their bounds by this much, so that they can adapt to the loss of an aspect.
LOOSENING = 0.02

#: Ascends on the sample's rows, for a model from a start for so many iterations.
Climb = Callable[[AspectBernoulli, Arrays, int], Mode]


def pruned(
    model: AspectBernoulli, sample: RowSample, climb: Climb, style: int, rng: np.random.Generator
) -> Mode:
    """A start for the sample's rows, part of the way up."""
    size = model.n_components + min(model.n_components, MOST_SPARE)
    params = candidate(replace(model, n_components=size), sample, style, rng)
    for n_aspects in range(size, model.n_components, -1):
        iterations = FIRST_ITERATIONS if n_aspects == size else ITERATIONS_BETWEEN
        fitted = climb(replace(model, n_components=n_aspects), params, iterations).params
        params = without_one(fitted, sample.means, n_aspects - model.n_components + model._n_free)
    return climb(model, params, LAST_ITERATIONS)


def without_one(params: Arrays, means: np.ndarray, n_free: int) -> Arrays:
    """Replace the free aspect that is missed least by the blend of the others that is nearest to it."""
    profiles, memberships = params["profiles"], params["memberships"]
    scaled = np.c_[profiles / np.sqrt(means * (1 - means)), np.full(len(profiles), SUM_WEIGHT)]
    points = np.asarray(np.linalg.qr(scaled.T, mode="r"))
    blends = [nnls(np.delete(points, k, 1), points[:, k], maxiter=100 * len(profiles)) for k in range(n_free)]
    losses = [distance**2 * (memberships[:, k] ** 2).sum() for k, (_, distance) in enumerate(blends)]
    dropped = int(np.argmin(losses))
    blend = blends[dropped][0]
    memberships = np.delete(memberships, dropped, 1) + memberships[:, [dropped]] * blend / blend.sum()
    profiles = np.delete(profiles, dropped, 0)
    profiles[: n_free - 1] += LOOSENING * (means - profiles[: n_free - 1])
    return {"profiles": profiles, "memberships": memberships + LOOSENING * (1 / len(profiles) - memberships)}
