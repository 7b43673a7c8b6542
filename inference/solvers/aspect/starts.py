"""Starting points for Aspect Bernoulli."""

import numpy as np

from ppl_models import AspectBernoulli
from ppl_models.aspect_bernoulli import PHANTOM_PROFILES

from ..clustering import RowSample
from ..contract import Arrays

# Clusters seldom isolate noise, so some starts set an aspect aside near where a phantom would be.
SEEDED_PHANTOMS = ((), ("absence",), ("presence",), ("absence",))
PHANTOM_PULL = 0.9


def candidate(model: AspectBernoulli, sample: RowSample, style: int, rng: np.random.Generator) -> Arrays:
    """A start for the sample's rows, from its clusters. Styles differ in those and in the phantoms seeded."""
    n_free = model.n_components - len(model.phantoms)
    seeded = [kind for kind in SEEDED_PHANTOMS[style % 4] if kind not in model.phantoms and n_free > 1]
    assignments = sample.clusters(n_free - len(seeded), rng, by_angle=(style + style // 4) % 2 == 1)
    profiles = [
        *sample.profiles(assignments, rng),
        *(sample.means + PHANTOM_PULL * (PHANTOM_PROFILES[kind] - sample.means) for kind in seeded),
        *(np.full_like(sample.means, PHANTOM_PROFILES[kind]) for kind in model.phantoms),
    ]
    memberships = np.full((len(sample.rows), model.n_components), 0.5 / model.n_components)
    memberships[:, : len(assignments)] += assignments.T / 2
    return {"profiles": np.array(profiles), "memberships": memberships}


def for_all_rows(start: Arrays, sample: RowSample, n_rows: int) -> Arrays:
    """Rows outside the sample get equal memberships."""
    n_components = len(start["profiles"])
    memberships = np.full((n_rows, n_components), 1 / n_components)
    memberships[sample.rows] = start["memberships"]
    return start | {"memberships": memberships}
