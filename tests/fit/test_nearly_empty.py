"""Whole fits of a table whose zeros are skipped."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from inference import EM, SVI, Gibbs, fit, match_components
from ppl_models import AspectBernoulli, BinaryMatrix

pytestmark = pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")

RNG = np.random.default_rng(0)
PROFILES = RNG.beta(0.1, 4, (3, 500))
DEPTH = RNG.normal(size=300)
SHARES = np.array([RNG.dirichlet(0.2 * np.exp([depth, 0, -depth])) for depth in DEPTH])
CHANCES = SHARES @ PROFILES
CODES = np.where(RNG.random(CHANCES.shape) < 0.005, -1, RNG.random(CHANCES.shape) < CHANCES).astype(np.int8)
TABLE = BinaryMatrix.from_codes(sparse.csr_array(CODES), metadata=pd.DataFrame({"depth": DEPTH}))


def fitted(model, method):
    return fit(model, TABLE, method, seed=0, progress=False, n_jobs=1)


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (AspectBernoulli(3), EM(2, 20)),
        (AspectBernoulli(3), SVI(100, 150, 20, restarts=1)),
        (AspectBernoulli(3, covariates="depth"), Gibbs(1, 20, 20)),
        (AspectBernoulli(5, ("absence", "presence")), EM(1, 20)),
    ],
    ids=["EM", "SVI", "covariates", "phantoms"],
)
def test_a_fit_explains_most_of_what_the_column_means_leave(model, method):
    left = ((np.asarray(fitted(model, method).predict()) - CHANCES) ** 2).mean()
    assert left < 0.3 * CHANCES.var(0).mean()


def test_the_dense_path_finds_the_same_mode():
    model = AspectBernoulli(3, profile_prior=(0.1, 4), membership_prior=0.2)
    one, other = (fitted(model, EM(2, 0, compiled=compiled)) for compiled in (True, False))
    assert one.run.restart_objectives[0] == pytest.approx(other.run.restart_objectives[0], abs=2)
    assert match_components(one, other)["similarity"].min() > 0.99
