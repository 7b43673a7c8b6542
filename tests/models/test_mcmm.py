"""The three mixing functions."""

import math

import pytest
import torch
from torch.testing import assert_close

from ppl_models import MCMM

with_mixing = pytest.mark.parametrize("mixing", ["signed", "sigmoid", "noisy_or"])


def plain_probability(mixing, activities, weights, leak):
    terms = [m * c for m, c in zip(activities, weights, strict=True)]
    if mixing == "sigmoid":
        return 1 / (1 + math.exp(-6 * sum(terms)))
    if mixing == "noisy_or":
        return 1 - (1 - leak) * math.prod(1 - term for term in terms)
    on, off = [term for term in terms if term > 0], [-term for term in terms if term < 0]
    soft_or_on, soft_or_off = (1 - math.prod(1 - term for term in side) for side in (on, off))
    return (1 + (sum(on) * soft_or_on - sum(off) * soft_or_off) / (sum(on) + sum(off))) / 2


def one_cell(activities, weights, dtype=torch.float64):
    return {
        "memberships": torch.tensor([activities], dtype=dtype, requires_grad=True),
        "profiles": torch.tensor([[c] for c in weights], dtype=dtype, requires_grad=True),
        "leak": torch.zeros(1, dtype=dtype),
    }


@with_mixing
def test_mixing_agrees_with_plain_loops(mixing, draw_sites):
    model = MCMM(5, mixing)
    params = draw_sites(model, 6, 4)
    leaks = params["leak"].tolist() if mixing == "noisy_or" else [0] * 4
    columns = list(zip(params["profiles"].T.tolist(), leaks, strict=True))
    expected = [[plain_probability(mixing, m, *c) for c in columns] for m in params["memberships"].tolist()]
    assert_close(model.probability(params), torch.tensor(expected, dtype=torch.float64))


@pytest.mark.parametrize(
    ("activities", "weights", "prediction"),
    [
        pytest.param([1, 0], [0.3, -1], 0.3, id="one cause gives its weight"),
        pytest.param([0, 1], [1, -0.8], -0.8, id="also a negative one"),
        pytest.param([1, 1], [0.3, 0], 0.3, id="a zero weight does not care"),
        pytest.param([1, 1], [1, -1], 0, id="full disagreement"),
        pytest.param([1, 1], [1, 1], 1, id="agreement does not overshoot"),
        pytest.param([1, 1], [-0.5, -0.5], -0.75, id="agreement is a soft or"),
        pytest.param([1, 1, 1], [1, 1, -1], 1 / 3, id="two votes against one"),
        pytest.param([0, 0], [1, -1], 0, id="no cause is active"),
        pytest.param([1, 1], [0, 0], 0, id="no cause cares"),
    ],
)
def test_saunds_limiting_cases(activities, weights, prediction):
    probability = MCMM(len(weights)).probability(one_cell(activities, weights))
    assert 2 * probability.item() - 1 == pytest.approx(prediction, abs=1e-10)


@with_mixing
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("activities", [[0, 0], [1, 1], [1e-20, 0]])
@pytest.mark.parametrize("weights", [[0, 0], [1, 1], [1e-20, 1]])
def test_gradients_are_finite_at_the_corners(mixing, dtype, activities, weights):
    params = one_cell(activities, weights, dtype)
    both_values = torch.tensor([[0.0], [1.0]], dtype=dtype)
    likelihood = MCMM(2, mixing).row_log_likelihood(params, both_values).sum()
    gradients = torch.autograd.grad(likelihood, [params["memberships"], params["profiles"]])
    assert all(value.isfinite().all() for value in (likelihood, *gradients))
