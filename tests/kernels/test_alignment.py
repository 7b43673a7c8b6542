import numpy as np
from scipy.stats import ortho_group

from inference.diagnostics.agreement import agreement, chain_groups
from inference.posterior.alignment import Components
from ppl_models import AspectBernoulli, LogisticPCA


def noisy_draws(params, rng, n_draws=200):
    return {name: value + rng.normal(0, 0.02, (2, n_draws, *value.shape)) for name, value in params.items()}


def test_switched_labels_are_undone_and_pinned_ones_stay():
    model, rng = AspectBernoulli(5, phantoms=("absence",)), np.random.default_rng(0)
    truth = model.simulate(30, 20, seed=0).params | {"membership_alpha": np.arange(5.0)}
    draws = noisy_draws(truth, rng)
    switched = {name: value.copy() for name, value in draws.items()}
    for place in np.ndindex(2, 200):
        order = [*rng.permutation(4), 4]
        for name, axis in [("profiles", 0), ("memberships", 1), ("membership_alpha", 0)]:
            switched[name][place] = draws[name][place].take(order, axis)
    scores = rng.normal(size=(2, 200))
    Components(model.bind(np.eye(30, 20))).align(switched)
    assert agreement(switched, scores).is_good
    Components(model.bind(np.eye(30, 20))).align(switched, truth)
    for name in draws:
        np.testing.assert_array_equal(switched[name], draws[name])


def test_rotations_are_undone():
    model, rng = LogisticPCA(3), np.random.default_rng(0)
    truth = model.simulate(30, 20, seed=0).params
    draws = noisy_draws(truth, rng)
    turns = ortho_group.rvs(3, 400, random_state=rng).reshape(2, 200, 3, 3)
    draws["memberships"], draws["profiles"] = draws["memberships"] @ turns, turns.mT @ draws["profiles"]
    Components(model.bind(np.eye(30, 20))).align(draws, truth)
    np.testing.assert_allclose(draws["profiles"].mean((0, 1)), truth["profiles"], atol=0.01)


def test_alignment_does_not_hide_a_real_disagreement():
    model, rng = AspectBernoulli(4), np.random.default_rng(0)
    draws = noisy_draws(model.simulate(30, 20, seed=0).params, rng)
    assert chain_groups(draws["memberships"]) == [[0, 1]]
    draws["memberships"][1, :, :, 2] = draws["memberships"][1, :, ::-1, 2]
    Components(model.bind(np.eye(30, 20))).align(draws)
    assert agreement(draws, rng.normal(size=(2, 200))).r_hat > 1.5
    assert chain_groups(draws["memberships"]) == [[0], [1]]


def test_one_slow_value_among_many_is_found():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(4, 100, 5000))
    values[0, :, 4321] += 2
    assert agreement({"values": values}, rng.normal(size=(4, 100)), n_judged=10).r_hat > 1.2
