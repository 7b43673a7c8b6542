import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

from ppl_models import MCMM, AspectBernoulli, BernoulliMixture


def test_parameters_have_their_declared_axes(model):
    data, params = model.simulate(6, 4, seed=0)
    sizes = {"observation": 6, "attribute": 4, "component": 3}
    assert (data.shape, data.n_observed, params["memberships"].shape) == ((6, 4), 24, (6, 3))
    for name, parameter in model.parameters().items():
        assert params[name].shape == tuple(sizes[axis] for axis in parameter.dims)


def test_the_seed_alone_fixes_the_table(model):
    state = torch.get_rng_state()
    first, again, other = (model.simulate(30, 20, seed=seed).data.codes() for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert (first != other).any()
    assert torch.equal(torch.get_rng_state(), state)


def test_cells_follow_the_given_parameters(model, draw_sites):
    copies, sites = 3000, draw_sites(model, 2, 4)
    params = {name: parameter.with_pinned(sites[name]) for name, parameter in model.parameters().items()}
    params.setdefault("memberships", torch.tensor([[1, 0, 0], [0.2, 0.3, 0.5]], dtype=torch.float64))
    table = model.simulate(params={**params, "memberships": params["memberships"].repeat(copies, 1)}, seed=0)
    expected, shares = model.probability(params).numpy(), table.data.codes().reshape(copies, 2, 4).mean(0)
    assert (abs(shares - expected) <= 4 * np.sqrt(expected * (1 - expected) / copies) + 1 / copies).all()


def test_what_was_simulated_can_be_given_back(model):
    params = model.simulate(60, 40, seed=0).params
    again = model.simulate(params=params, seed=1).params
    for name in params:
        assert_array_equal(again[name], params[name])


def test_the_rest_comes_from_the_prior():
    model = AspectBernoulli(2, membership_prior=3)
    data, params = model.simulate(4000, params={"profiles": [[1, 0, 1], [1, 0, 0]]}, seed=0)
    assert data.column_ones[:2].tolist() == [4000, 0]
    squared = (params["memberships"][:, 0] - 0.5) ** 2
    assert squared.mean() == pytest.approx(1 / 28, abs=4 * squared.std() / np.sqrt(4000))


def test_phantoms_are_the_last_profiles():
    profiles = AspectBernoulli(3, ("presence", "absence")).simulate(6, 4, seed=0).params["profiles"]
    assert profiles[1:].tolist() == [[1] * 4, [0] * 4]


@pytest.mark.parametrize(
    ("model", "shape", "params", "message"),
    [
        (MCMM(2), (), {}, "n_observations must be"),
        (MCMM(2), (5, 0), {}, "n_attributes must be"),
        (MCMM(2), (5, 3), {"weights": [1]}, "no parameter 'weights'"),
        (MCMM(2), (5,), {"profiles": np.zeros((3, 2))}, r"shape \(3, 2\)"),
        (MCMM(2), (5,), {"profiles": [[2], [0]]}, "outside its range"),
        (MCMM(2), (5,), {"profiles": [[np.nan], [0]]}, "outside its range"),
        (AspectBernoulli(2), (1, 3), {"memberships": [[0.9, 0.9]]}, "outside its range"),
        (AspectBernoulli(2, "absence"), (5,), {"profiles": [[0.5], [0.5]]}, "pinned"),
        (BernoulliMixture(2), (1, 3), {"memberships": [[-1, 2]]}, "memberships"),
    ],
)
def test_bad_parameters_are_named(model, shape, params, message):
    with pytest.raises(ValueError, match=message):
        model.simulate(*shape, params=params)
