"""Which faint aspects the pilot pins as phantoms."""

import numpy as np
import pytest

from inference import Gibbs, fit, phantoms
from ppl_models import AspectBernoulli

pytestmark = pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")


def pinned(cells):
    """The phantoms whose profile is exactly 0 or 1, which that of a free aspect never is."""
    found = phantoms(fit(AspectBernoulli(4), cells, Gibbs(1, 0, 1, thin=1), seed=0, progress=False, n_jobs=1))
    return tuple(found["kind"][found["mean_profile"].isin([0, 1])])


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
