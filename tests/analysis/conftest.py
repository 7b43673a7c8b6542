from dataclasses import dataclass
from functools import partial

import numpy as np
import pyro.distributions as dist
import pytest
import torch

from inference import fit
from inference.methods.method import Method, Outcome
from inference.posterior.run import Run
from ppl_models import AspectBernoulli, Model, Parameter


@dataclass(frozen=True)
class Given(Method):
    """Stands in for a method, so that an analysis can be tested at known parameters."""

    params: dict
    draws: dict | None = None

    def run(self, bound, job):
        run = Run("around_mode" if self.draws else "point", "log posterior")
        draws = {name: np.float32(value)[None] for name, value in (self.draws or {}).items()}
        mode = {name: np.array(value, float) for name, value in self.params.items()}
        return Outcome(bound, job.seed, run, draws, [np.zeros(1)], mode=mode, estimate=mode)


@dataclass(frozen=True)
class Probit(Model):
    """A user's own model."""

    def parameters(self):
        return {
            "profiles": Parameter(("component", "attribute"), dist.Normal(0.0, 1.0)),
            "memberships": Parameter(("observation", "component"), dist.Normal(0.0, 1.0)),
        }

    def probability(self, params):
        return torch.special.ndtr(params["memberships"] @ params["profiles"])


@pytest.fixture(scope="session")
def probit():
    return Probit


@pytest.fixture(scope="session")
def quiet_fit():
    return partial(fit, seed=0, progress=False, n_jobs=1)


@pytest.fixture(scope="session")
def fit_at(quiet_fit):
    return lambda model, data, params, draws=None: quiet_fit(model, data, Given(params, draws))


@pytest.fixture(scope="session")
def sure_of(fit_at):
    """A fit whose posterior is a point mass."""
    return lambda model, data, params: fit_at(model, data, params, {name: [params[name]] for name in params})


@pytest.fixture(scope="session")
def planted():
    def simulate(n_components, shape=(300, 100), seed=0):
        model = AspectBernoulli(n_components, profile_prior=(0.5, 0.5), membership_prior=0.5)
        return model.simulate(*shape, seed=seed)

    return simulate


@pytest.fixture(scope="session")
def noisy(fit_at):
    """Two real aspects, then an absence and a presence phantom, with 30 draws and some missing cells."""
    rng = np.random.default_rng(0)
    real = np.repeat([[0.9, 0.1], [0.1, 0.9]], 6, axis=1)
    profiles = np.vstack([real, np.full(12, 0.03), np.full(12, 0.96)])
    memberships = rng.dirichlet([4, 3, 2, 1], 40)
    cells = (rng.random((40, 12)) < memberships @ profiles).astype(float)
    cells[rng.random(cells.shape) < 0.1] = np.nan
    draws = {
        "profiles": rng.beta(200 * profiles, 200 * (1 - profiles), (30, 4, 12)),
        "memberships": np.stack([rng.dirichlet(100 * row, 30) for row in memberships], 1),
    }
    return fit_at(AspectBernoulli(4), cells, {"profiles": profiles, "memberships": memberships}, draws)
