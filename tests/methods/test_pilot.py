"""Which faint aspects the pilot pins as phantoms."""

import numpy as np
import pytest

from inference.methods.pilot import Pilot
from inference.runtime.job import Job
from ppl_models import AspectBernoulli


def pinned(cells):
    return Pilot(AspectBernoulli(4).bind(cells), Job(0)).bound.known.phantoms


def blended(most_lost, seed):
    rng = np.random.default_rng(seed)
    chances = rng.dirichlet([0.3] * 3, 300) @ rng.beta(0.3, 0.7, (3, 60))
    return rng.random(chances.shape) < chances * (1 - rng.uniform(0, most_lost, (300, 1)))


@pytest.mark.parametrize("seed", range(4))
def test_light_noise_gets_its_phantom_and_a_clean_table_none(seed):
    assert pinned(blended(0.4, seed)) == ("absence",)
    assert pinned(~blended(0.4, seed)) == ("presence",)
    assert pinned(blended(0, seed)) == ()


@pytest.mark.parametrize("seed", range(4))
def test_a_poor_fauna_with_species_of_its_own_stays_free(seed):
    rng = np.random.default_rng(seed)
    profiles = rng.beta(0.3, 0.7, (4, 60))
    profiles[:, :5], profiles[3] = 0.02, np.where(np.arange(60) < 5, 0.9, 0)
    assert pinned(rng.random((300, 60)) < rng.dirichlet([0.3] * 4, 300) @ profiles) == ()
