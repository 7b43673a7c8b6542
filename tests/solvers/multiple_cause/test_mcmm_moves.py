"""Each move of the default priors' chain, alone, against the joint law of the Pyro program.

A draw of priors, parameters and cells stays one under a right move. Errors are in standard errors.
"""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

from inference.solvers import solver_for
from inference.solvers.multiple_cause import causes, factor, search
from inference.solvers.multiple_cause.conditionals import Conditionals
from inference.solvers.multiple_cause.metropolis import turn_together, votes_of
from inference.solvers.updaters import activities
from ppl_models import MCMM, BinaryMatrix

TOLERANCE = 4.0
N_ROWS, N_COLUMNS = 6, 4


def drawn(mixing, size, count):
    """Chains that stand at a draw from the prior, each on cells from that draw."""
    bound, rng = MCMM(size, mixing).bind(np.indices((40, N_COLUMNS)).sum(0) % 2), np.random.default_rng(0)
    torch.manual_seed(0)
    for _ in range(count):
        truth = bound.draw([*bound.learned, *bound.parameters], {}, N_ROWS)
        codes = (rng.random((N_ROWS, N_COLUMNS)) < bound.probability(truth).numpy()).astype(np.int8)
        codes[0, 0] = -1
        solver = solver_for(bound).on(BinaryMatrix.from_codes(codes))
        yield solver.chain({name: each.numpy() for name, each in truth.items()}, rng, "per_component")


def statistics(chain):
    draw = chain.draw()
    rows, weights = draw.pop("memberships"), draw.pop("profiles")
    in_use = (rows > 0).any(0)
    found = [in_use.sum(), (rows > 0).mean(), (rows == 1).mean(), rows.mean(), rows[:, 0] @ rows[:, 1]]
    found += [(weights == 0).mean(), weights.mean(), (weights**2).mean(), (weights**2).mean(1) @ in_use]
    found += [chain.causes.log_likelihood(), draw["active_share"] @ rows.mean(0)]
    return np.array(found + [np.tanh(each / 2).mean() for each in draw.values()])


def largest_error(move, mixing, size=2, count=500):
    changes = []
    for chain in drawn(mixing, size, count):
        before = statistics(chain)
        move(chain)
        changes.append(statistics(chain) - before)
    assert np.mean(np.any(changes, 1)) > 0.2
    return (np.abs(np.mean(changes, 0)) / stats.sem(changes).clip(1e-9)).max()


def sweeps(chain):
    for _ in range(10):
        chain.update_values(0.0)
        chain.update_priors(False)
        chain.columns.move_with_prior(len(chain.alive), chain.causes.log_likelihood, False)


def jumps(chain):
    for _ in range(3):
        chain.causes.jump()
        chain.update_priors(False)


def turns(chain):
    for _ in range(10):
        chain.update_values(0.0)


@pytest.fixture
def only_turns(monkeypatch):
    monkeypatch.setattr(factor, "update_units", lambda *_: None)


@pytest.fixture(autouse=True)
def busy_causes(monkeypatch):
    """Under the product's own prior, most causes of so small a table would be idle."""
    for module in "ppl_models.priors.activities", activities.__name__:
        monkeypatch.setattr(f"{module}.ACTIVE_PRIOR", (0.6, 1.0))
    monkeypatch.setattr("inference.solvers.updaters.weights.FIRST_LENGTH", 1.0)


@pytest.mark.slow
def test_sweeps_keep_the_joint_law(mixing):
    assert largest_error(sweeps, mixing, 3) < TOLERANCE


@pytest.mark.slow
def test_so_they_do_without_the_zeros(monkeypatch):
    monkeypatch.setattr("inference.solvers.generic.solver.is_nearly_empty", lambda _: True)
    assert largest_error(sweeps, "noisy_or", 3) < TOLERANCE


@pytest.mark.slow
def test_a_level_that_moves_without_asking_the_cells_is_exposed(monkeypatch):
    def blind(chain):
        for _ in range(10):
            chain.columns.prior.update(chain.columns.logits)
            chain.columns.move_with_prior(len(chain.alive), lambda: 0.0, False)

    assert largest_error(blind, "sigmoid", 3) > TOLERANCE


@pytest.mark.slow
@pytest.mark.parametrize("mixing", ["signed", "noisy_or"])
def test_turning_together_keeps_the_joint_law(mixing, only_turns):
    assert largest_error(turns, mixing, 4) < TOLERANCE


@pytest.mark.slow
@pytest.mark.parametrize("planted", [False, True])
def test_the_doubtful_rows_turns_match_enumeration(planted, monkeypatch):
    """Turns alone take each row back and forth between its two causes."""
    if planted:
        monkeypatch.setattr(
            "inference.solvers.multiple_cause.doubtful.votes_of", lambda each, n: votes_of(each**2, n)
        )
    profiles, row = np.array([[0.5, 0.4, 0], [0, 0.9, 0.9]]), np.array([1, 1, 1])
    start = {"memberships": np.tile([1.0, 0], (1024, 1)), "profiles": profiles, "leak": np.full(3, 0.2)}
    start |= {"active_share": np.array([0.3, 0.5]), "graded_share": np.full(2, 1e-7)}
    chain = solver_for(MCMM(2, "noisy_or").bind(np.tile(row, (1024, 1)))).chain(
        start, np.random.default_rng(0)
    )
    shares = []
    for _ in range(300):
        chain._doubtful.turn(chain.columns.packed, chain.alive)
        shares.append(chain.rows.values()[0, :64].mean())
    odds = (1 - 0.8 * (1 - profiles)).prod(1) * [0.3 * 0.5, 0.7 * 0.5]
    assert (abs(np.mean(shares) - odds[0] / odds.sum()) > TOLERANCE * stats.sem(shares)) == planted
    assert (chain.rows.values()[:, 64:] == [[1], [0]]).all()


@pytest.mark.slow
def test_turns_without_their_hastings_ratio_are_exposed(only_turns, monkeypatch):
    monkeypatch.setattr(factor, "turn_together", lambda *given: turn_together(*given[:-1], True))
    assert largest_error(turns, "signed", 4, 200) > TOLERANCE


@pytest.mark.slow
@pytest.mark.parametrize("mixing", ["signed", pytest.param("noisy_or", marks=pytest.mark.long)])
def test_births_deaths_splits_and_merges_keep_the_joint_law(mixing):
    assert largest_error(jumps, mixing, count=700) < TOLERANCE


@pytest.mark.slow
@pytest.mark.parametrize("n_causes", [1, 2], ids=["birth and death", "split and merge"])
def test_a_jump_that_forgets_its_way_back_is_exposed(n_causes, monkeypatch):
    scan = causes.Causes._scan

    def forgetful(self, chosen, n_used, within, goal=None):
        return scan(self, chosen, n_used, within, goal) * (goal is None or len(chosen) != n_causes)

    monkeypatch.setattr(causes.Causes, "_scan", forgetful)
    assert largest_error(jumps, "signed", count=700) > TOLERANCE


def test_a_conditional_has_the_density_that_it_claims(mixing):
    """Over its own draws, the prior's density over that one has the mean 1."""
    chain = list(drawn(mixing, 2, 3))[-1]
    for own, other in (chain.rows, chain.columns), (chain.columns, chain.rows):
        law, ratios = Conditionals(own, other, 0), []
        law.logs -= 0.8 * law.gains
        for _ in range(1000):
            own.logits[0] = law.draw(chain.rng)
            ratios.append(np.exp(own.log_priors()[0].sum() - law.log_density(own.logits[0])))
        assert abs(np.mean(ratios) - 1) < TOLERANCE * stats.sem(ratios) + 1e-4 < 0.2


@pytest.fixture
def stuck():
    """Three causes, of which the chain has one twice and lacks another."""
    rng, profiles = np.random.default_rng(0), 0.9 * np.eye(3).repeat(8, 1)
    rows = 1.0 * (rng.random((300, 3)) < 0.3)
    cells = rng.random((300, 24)) < 1 - 0.98 * (1 - rows @ profiles)
    halves = rows[:, :1] * (np.arange(300)[:, None] % 2 == [0, 1])
    start = {
        "memberships": np.c_[halves, rows[:, 1]],
        "profiles": profiles[[0, 0, 1]],
        "leak": np.full(24, 0.1),
    }
    chain = solver_for(MCMM(3, "noisy_or").bind(pd.DataFrame(cells))).chain(start, rng, "per_component")

    def has_all():
        return (np.abs(chain.draw()["profiles"][:, None] - profiles).mean(2).min(0) < 0.05).all()

    return chain, has_all


@pytest.mark.slow
def test_jumps_free_a_chain_that_is_stuck(stuck):
    chain, has_all = stuck
    assert not has_all()
    for _ in range(100):
        chain.causes.jump()
        chain.update_priors(True)
        chain.update_values(0.1)
    assert has_all()


def test_so_does_the_search(stuck):
    chain, has_all = stuck
    search.Search(chain, 100).improve()
    assert has_all()
