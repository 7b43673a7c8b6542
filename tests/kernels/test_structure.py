"""Whether a table's columns are related, and which of a model's components may change places."""

from dataclasses import dataclass

import numpy as np
import pyro.distributions as dist
import pytest
import torch

from inference.diagnostics.structure import columns_are_related
from inference.posterior.alignment import symmetry_of
from ppl_models import MCMM, AspectBernoulli, BernoulliMixture, BinaryMatrix, LogisticPCA, Parameter
from tests.examples import FirstInhibits


def noise(seed, shape=(120, 30)):
    rng = np.random.default_rng(seed)
    return rng.random(shape) < rng.beta(0.6, 1.5, shape[1])


@pytest.mark.parametrize("shape", [(12, 6), (40, 300), (2000, 8), (150, 60)])
def test_noise_is_told_from_structure_at_any_shape_and_with_gaps(shape):
    for seed in range(10):
        rng, cells = np.random.default_rng(100 + seed), noise(seed, shape).astype(float)
        assert not columns_are_related(BinaryMatrix(cells))
        cells[rng.random(shape) < rng.uniform(0, 0.8, (shape[0], 1))] = np.nan
        assert not columns_are_related(BinaryMatrix(cells))
    if min(shape) > 6:
        assert columns_are_related(AspectBernoulli(2, (), (1, 1), 0.5).simulate(*shape, seed=0).data)


@dataclass(frozen=True)
class TwoPriors(LogisticPCA):
    def parameters(self):
        scales = torch.tensor([0.3, 2.0, 0.3, 2.0])[:, None]
        return super().parameters() | {
            "profiles": Parameter(("component", "attribute"), dist.Normal(0.0, scales))
        }


@pytest.mark.parametrize(
    ("model", "rotates", "groups"),
    [
        (AspectBernoulli(4, "absence"), False, [[0, 1, 2]]),
        (MCMM(3, "noisy_or"), False, [[0, 1, 2]]),
        (BernoulliMixture(3), False, [[0, 1, 2]]),
        (LogisticPCA(3), True, [[0, 1, 2]]),
        (FirstInhibits(4), False, [[0], [1, 2, 3]]),
        (TwoPriors(4), False, [[0, 2], [1, 3]]),
    ],
)
def test_only_what_leaves_a_model_unchanged_may_move(model, rotates, groups):
    assert symmetry_of(model.bind(np.eye(7))) == (rotates, groups)
