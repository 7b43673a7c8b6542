"""Starting points for Aspect Bernoulli: fit too many aspects, then drop those that the others can imitate.

An ascent cannot move an aspect from where two are enough to where one is missing. Spare aspects fill those
gaps first.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import nnls

from ppl_models.known import PHANTOM_PROFILES, Known

from ..contract import Arrays, Mode
from ..starts import RowSample, with_fixed_profiles

# Clusters seldom isolate noise, so some starts set an aspect aside near where a phantom would be.
SEEDED_PHANTOMS = ((), ("absence",), ("presence",), ("absence",))
PHANTOM_PULL = 0.9
MOST_SPARE = 15
FIRST_ITERATIONS, ITERATIONS_BETWEEN, LAST_ITERATIONS = 15, 4, 20
#: The cost of a pruned start, in sweeps of the model's own size.
PRUNING_SWEEPS = 130
# The weight of the equation that makes an imitation's shares sum to 1.
SUM_WEIGHT = 1e3
# Values are drawn in from their bounds by this much, so that they can adapt to the loss of an aspect.
LOOSENING = 0.02

#: Ascends on the sample's rows, for so many aspects from a start for so many iterations.
Climb = Callable[[Known, Arrays, int], Mode]


def candidate(known: Known, sample: RowSample, style: int, rng: np.random.Generator) -> Arrays:
    """A start for the sample's rows, from its clusters. Styles differ in those and in the phantoms seeded."""
    n_spare = known.n_free - len(known.labelled) - (not known.names)
    seeded = [kind for kind in SEEDED_PHANTOMS[style % 4] if kind not in known.phantoms and n_spare > 0]
    assignments = sample.clusters(known.n_real - len(seeded), rng, by_angle=(style + style // 4) % 2 == 1)
    profiles = [
        *sample.profiles(assignments, rng),
        *(sample.means + PHANTOM_PULL * (PHANTOM_PROFILES[kind] - sample.means) for kind in seeded),
        *(np.full_like(sample.means, PHANTOM_PROFILES[kind]) for kind in known.phantoms),
    ]
    memberships = np.full((len(sample.rows), known.n_components), 0.5 / known.n_components)
    memberships[:, : len(assignments)] += assignments.T / 2
    return with_fixed_profiles({"profiles": np.array(profiles), "memberships": memberships}, known)


def for_all_rows(start: Arrays, sample: RowSample, n_rows: int) -> Arrays:
    """Rows outside the sample get equal memberships."""
    n_components = len(start["profiles"])
    memberships = np.full((n_rows, n_components), 1 / n_components)
    memberships[sample.rows] = start["memberships"]
    return start | {"memberships": memberships}


def pruned(known: Known, sample: RowSample, climb: Climb, style: int, rng: np.random.Generator) -> Mode:
    """A start for the sample's rows, part of the way up."""
    size = known.n_components + min(known.n_components, MOST_SPARE)
    params = candidate(replace(known, n_components=size), sample, style, rng)
    for n_aspects in range(size, known.n_components, -1):
        iterations = FIRST_ITERATIONS if n_aspects == size else ITERATIONS_BETWEEN
        fitted = climb(replace(known, n_components=n_aspects), params, iterations).params
        params = without_one(fitted, sample.means, n_aspects - known.n_components + known.n_free)
    return climb(known, params, LAST_ITERATIONS)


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
