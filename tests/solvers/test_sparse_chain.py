"""The chain that skips the zeros, forced on tables small enough to solve, and with planted bugs."""

import numpy as np
import pytest
from scipy import stats

from inference.solvers import solver_for
from inference.solvers.aspect import sparse_chain
from inference.solvers.aspect.chains import StreamingChain
from inference.solvers.kernels.draws import poissons
from inference.solvers.kernels.lanes import random_stream
from ppl_models import AspectBernoulli
from tests.solvers.test_samplers import (
    ALPHA,
    BETA,
    GAMMA,
    LEARNERS,
    MOST_STANDARD_ERRORS,
    TINY,
    TINY_MODELS,
    calibration_p_value,
    exact_chances,
    standard_errors_off,
)


@pytest.fixture(autouse=True)
def skip_zeros(monkeypatch):
    """In all columns but those that have few, or a value near 1."""
    monkeypatch.setattr("inference.solvers.generic.solver.is_nearly_empty", lambda _: True)
    monkeypatch.setattr(sparse_chain, "MOST_EVENTS", np.inf)


def plant_no_events(monkeypatch):
    """Take a zero's probability for exp(-s.h)."""
    draw = sparse_chain.draw_events
    monkeypatch.setattr(
        sparse_chain, "draw_events", lambda *given: draw(*given[:3], 0 * given[3], *given[4:])
    )


def plant_no_stand_ins(monkeypatch):
    monkeypatch.setattr(sparse_chain, "poissons", lambda rates, *_: 0 * rates)
    monkeypatch.setattr(sparse_chain.SparseChain, "_move_rows", lambda *_: None)


def plant_other_rates(monkeypatch):
    """Let the ones change their aspects under rates that the Metropolis step does not expect."""
    whole = sparse_chain.reassign
    monkeypatch.setattr(sparse_chain, "reassign", lambda *given: whole(*given[:5], given[5] ** -3, given[6]))


def plant_no_heavy_zeros(monkeypatch):
    move = sparse_chain.move_shares
    monkeypatch.setattr(sparse_chain, "move_shares", lambda own, heavy, *rest: move(own, heavy[:0], *rest))


@pytest.mark.slow
@pytest.mark.parametrize("model", TINY_MODELS[:2], ids=repr)
def test_the_chain_matches_the_exact_posterior(model):
    assert standard_errors_off(solver_for(model.bind(TINY)), 8000) < MOST_STANDARD_ERRORS


@pytest.mark.slow
def test_so_it_does_with_heavy_columns_and_a_phantoms_own_rate(monkeypatch):
    monkeypatch.setattr(sparse_chain, "MOST_EVENTS", 0.1)
    learned = {"membership_alpha": np.array([GAMMA, GAMMA, 2.0]), "signal_alpha": np.array(8.0)}
    solver = solver_for(AspectBernoulli(3, "absence", (ALPHA, BETA)).bind(TINY))
    exact = exact_chances(solver.bound.model, own_rate=(2.0, 8.0))
    assert standard_errors_off(solver, 4000, learned, exact) < MOST_STANDARD_ERRORS


@pytest.mark.parametrize("plant", [plant_no_events, plant_no_stand_ins])
def test_the_exact_posterior_exposes_a_planted_bug(plant, monkeypatch):
    plant(monkeypatch)
    assert standard_errors_off(solver_for(TINY_MODELS[1].bind(TINY)), 8000) > MOST_STANDARD_ERRORS


@pytest.mark.slow
@pytest.mark.parametrize(
    ("most_events", "plant"),
    [(np.inf, None), (0, None), (np.inf, plant_other_rates), (0, plant_no_heavy_zeros)],
)
def test_the_moves_with_the_zeros_summed_out_are_exact_by_themselves(most_events, plant, monkeypatch):
    monkeypatch.setattr(sparse_chain, "MOST_EVENTS", most_events)
    monkeypatch.setattr(sparse_chain.SparseChain, "_draw_rows", lambda *_: None)
    if plant:
        plant(monkeypatch)
    off = standard_errors_off(solver_for(TINY_MODELS[1].bind(TINY)), 4000)
    assert (off > MOST_STANDARD_ERRORS) == bool(plant), off


# Most columns of these worlds are heavy, so a fault in the events takes a longer test to show.
THOROUGH = {"n_worlds": 1600, "n_sweeps": 36}


@pytest.mark.long
@pytest.mark.parametrize("model", LEARNERS[:3], ids=repr)
def test_the_chain_is_calibrated_with_sampled_priors(model):
    assert calibration_p_value(model, "per_component", **THOROUGH) > 1e-3


@pytest.mark.long
def test_calibration_exposes_a_planted_bug(monkeypatch):
    plant_no_events(monkeypatch)
    assert calibration_p_value(LEARNERS[0], "per_component", **THOROUGH) < 1e-3


@pytest.mark.parametrize("rate", [0.01, 0.8, 7, 59, 200])
def test_poisson_counts_follow_their_distribution(rate):
    rates = np.tile(np.float32([rate, 0, 30, 1e-20]), 40_000)
    counts = poissons(rates, random_stream(np.random.default_rng(0)), 0).reshape(-1, 4)
    points = np.arange(300)
    found = (counts[:, 0, None] <= points).mean(0)
    assert np.abs(found - stats.poisson.cdf(points, rate)).max() < 2 / np.sqrt(len(counts))
    assert not counts[:, 1::2].any()


def test_the_chain_for_large_dense_tables_makes_every_sweep(monkeypatch):
    monkeypatch.setattr("inference.solvers.generic.solver.is_nearly_empty", lambda _: False)
    monkeypatch.setattr("inference.solvers.aspect.solver.budget", lambda: 0)
    solver = solver_for(TINY_MODELS[0].bind(TINY))
    start = solver.start(np.random.default_rng(0))
    at_once, singly = (solver.chain(start, np.random.default_rng(1)) for _ in range(2))
    at_once.sweep(3)
    for _ in range(3):
        singly.sweep(1)
    assert isinstance(at_once, StreamingChain)
    np.testing.assert_array_equal(at_once.draw()["profiles"], singly.draw()["profiles"])
