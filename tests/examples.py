"""A nearly empty table and a model with roles, for tests of both public calls and kernels."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyro.distributions as dist
import torch
from scipy import sparse

from ppl_models import BinaryMatrix, Model, Parameter

RNG = np.random.default_rng(0)
PROFILES = RNG.beta(0.1, 4, (3, 500))
DEPTH = RNG.normal(size=300)
SHARES = np.array([RNG.dirichlet(0.2 * np.exp([depth, 0, -depth])) for depth in DEPTH])
CHANCES = SHARES @ PROFILES
CODES = np.where(RNG.random(CHANCES.shape) < 0.005, -1, RNG.random(CHANCES.shape) < CHANCES).astype(np.int8)
TABLE = BinaryMatrix.from_codes(sparse.csr_array(CODES), metadata=pd.DataFrame({"depth": DEPTH}))


@dataclass(frozen=True)
class FirstInhibits(Model):
    """The first component has a role of its own, and is the least used."""

    def parameters(self):
        return {
            "profiles": Parameter(("component", "attribute"), dist.Beta(1.0, 1.0)),
            "memberships": Parameter(("observation", "component"), dist.Beta(1.0, 1.0)),
        }

    def probability(self, params):
        shares, profiles = params["memberships"], params["profiles"]
        votes = shares[..., 1:] @ profiles[..., 1:, :] - 3 * shares[..., :1] @ profiles[..., :1, :]
        return torch.sigmoid(4 * votes - 1)
