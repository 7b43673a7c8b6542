from dataclasses import dataclass
from functools import partial

import pyro.distributions as dist
import pytest
import torch

from inference import fit
from ppl_models import AspectBernoulli, Model, Parameter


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
def planted():
    def simulate(n_components, shape=(300, 100), seed=0):
        model = AspectBernoulli(n_components, profile_prior=(0.5, 0.5), membership_prior=0.5)
        return model.simulate(*shape, seed=seed)

    return simulate
