"""The move that merges components and splits them afresh."""

from functools import partial

import numpy as np
import pytest

from inference import Gibbs, fit
from inference.solvers import solver_for
from inference.solvers.aspect import chains, resplit
from ppl_models import AspectBernoulli
from tests.solvers.test_samplers import (
    GAMMA,
    MOST_STANDARD_ERRORS,
    TINY,
    TINY_MODELS,
    chances_under_two_humps,
    standard_errors_off,
)

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def always_tries(monkeypatch):
    monkeypatch.setattr(chains, "RESPLIT_CHANCE", 1)


@pytest.fixture
def seen_at_once(monkeypatch):
    """A draw shows what a few such moves make of the chain's state, with no other move to hide a fault."""

    def draw(chain):
        chain.cross(3)
        return {
            "memberships": chain._memberships[:, :3].T.copy(),
            "profiles": chain._chances[0, :, :3].copy(),
        }

    monkeypatch.setattr(chains.SummedChain, "draw", draw)


def plant_always_taken(monkeypatch):
    whole = resplit.allocate
    monkeypatch.setattr(
        resplit, "allocate", lambda own, is_kept, *rest: whole(own, is_kept, *rest) - 99 * is_kept
    )


def plant_wrong_shares(monkeypatch):
    whole = resplit.allocate
    monkeypatch.setattr(resplit, "allocate", lambda *given: whole(*given[:3], 3 * given[3], *given[4:]))


@pytest.mark.parametrize(
    ("model", "plant"), [(TINY_MODELS[0], None), (TINY_MODELS[1], None), (TINY_MODELS[0], plant_wrong_shares)]
)
def test_it_keeps_the_exact_posterior_unless_a_bug_is_planted(model, plant, seen_at_once, monkeypatch):
    if plant:
        plant(monkeypatch)
    assert (standard_errors_off(solver_for(model.bind(TINY)), 4000) > MOST_STANDARD_ERRORS) == bool(plant)


def test_so_it_does_for_three_components_under_two_humps(seen_at_once):
    bound = AspectBernoulli(3, membership_prior=GAMMA).bind(TINY)
    solver = solver_for(bound)
    solver.chain = partial(solver.chain, priors="per_component")
    assert standard_errors_off(solver, 4000, exact=chances_under_two_humps(bound)) < MOST_STANDARD_ERRORS


def visits_to_modes(n_sweeps):
    """Three groups of rows, alike but for their columns, under two components: which one is left alone."""
    model, cells = AspectBernoulli(2, (), (0.2, 0.2), 0.02), np.eye(3).repeat(8, 0).repeat(8, 1)
    result = fit(model, cells, Gibbs(1, 0, n_sweeps // 10, thin=10), seed=0, progress=False)
    means = result.posterior["memberships"].to_numpy()[0, ..., 0].reshape(-1, 3, 8).mean(2)
    alone = np.abs(means - np.median(means, 1, keepdims=True)).argmax(1)
    return np.bincount(alone, minlength=3) / len(alone)


@pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")
def test_a_chain_spends_equal_time_in_equal_modes_that_no_other_move_leaves(monkeypatch):
    # About 200 crossings leave each share with a standard error of 0.04.
    np.testing.assert_allclose(visits_to_modes(8000), 1 / 3, atol=0.15)
    monkeypatch.setattr(chains, "RESPLIT_CHANCE", 0)
    assert visits_to_modes(4000).max() == 1


@pytest.mark.parametrize("planted", [False, True])
def test_it_leaves_a_poor_mode_and_stays_in_the_best_one(planted, monkeypatch):
    """The start spends two components on one group of rows, and one on the two others."""
    if planted:
        plant_always_taken(monkeypatch)
    rng, groups = np.random.default_rng(0), np.arange(3).repeat(30)
    cells = rng.random((90, 45)) < 0.1 + 0.7 * np.eye(3)[groups].repeat(15, 1)
    shares = np.eye(3)[np.where(groups == 0, np.arange(90) % 2, 2)].clip(1e-6, 1)
    start = {"memberships": shares, "profiles": shares.T @ cells / shares.sum(0)[:, None]}
    chain = solver_for(AspectBernoulli(3, (), (1, 1), 0.02).bind(cells)).chain(start, rng)
    found = []
    for _ in range(300):
        chain.cross(1)
        classes = chain._memberships[:, :90].argmax(0)
        found.append(((classes[:, None] == classes) == (groups[:, None] == groups)).mean() > 0.97)
    assert all(found[-200:]) != planted
