"""Starting points for Aspect Bernoulli."""

import numpy as np

from ppl_models import AspectBernoulli
from ppl_models.aspect_bernoulli import PHANTOM_PROFILES

from ..clustering import RowSample
from ..contract import Arrays
from ..known import with_fixed_profiles

# Clusters seldom isolate noise, so some starts set an aspect aside near where a phantom would be.
SEEDED_PHANTOMS = ((), ("absence",), ("presence",), ("absence",))
PHANTOM_PULL = 0.9


def candidate(model: AspectBernoulli, sample: RowSample, style: int, rng: np.random.Generator) -> Arrays:
    """A start for the sample's rows, from its clusters. Styles differ in those and in the phantoms seeded."""
    n_spare = model._n_free - len(model._labelled) - (not model._known())
    seeded = [kind for kind in SEEDED_PHANTOMS[style % 4] if kind not in model.phantoms and n_spare > 0]
    assignments = sample.clusters(model._n_real - len(seeded), rng, by_angle=(style + style // 4) % 2 == 1)
    profiles = [
        *sample.profiles(assignments, rng),
        *(sample.means + PHANTOM_PULL * (PHANTOM_PROFILES[kind] - sample.means) for kind in seeded),
        *(np.full_like(sample.means, PHANTOM_PROFILES[kind]) for kind in model.phantoms),
    ]
    memberships = np.full((len(sample.rows), model.n_components), 0.5 / model.n_components)
    memberships[:, : len(assignments)] += assignments.T / 2
    return with_fixed_profiles({"profiles": np.array(profiles), "memberships": memberships}, model)


def for_all_rows(start: Arrays, sample: RowSample, n_rows: int) -> Arrays:
    """Rows outside the sample get equal memberships."""
    n_components = len(start["profiles"])
    memberships = np.full((n_rows, n_components), 1 / n_components)
    memberships[sample.rows] = start["memberships"]
    return start | {"memberships": memberships}
