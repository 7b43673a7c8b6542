"""The alternating ascent and folding in."""

import numpy as np
import pytest

from inference.runtime.backend import Backend
from inference.solvers import solver_for
from inference.solvers.contract import Ascent
from inference.solvers.generic.solver import Solver
from inference.solvers.multiple_cause import ascent
from ppl_models import MCMM, BinaryMatrix


def first_mode(solver, **settings):
    return solver.find_mode(solver.start(np.random.default_rng(0)), Ascent(**settings))


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("use_prior", [True, False])
def test_trace_rises_to_the_objective_of_the_result(simulated, mixing, use_prior, compiled):
    model = MCMM(3, mixing, (0.7, 1.3), (0.4, 0.9))
    data, _ = simulated(model, 30, 21)
    solver, reported = solver_for(model.bind(data), backend=Backend(compiled)), []
    mode = first_mode(solver, use_prior=use_prior, max_iterations=15, tolerance=1e-12, report=reported.append)
    assert not mode.converged
    assert reported == list(mode.trace)
    # Strictly, since a trace that only held on to its best value would hide a step downhill.
    assert (np.diff(mode.trace) > 0).all()
    reference = Solver(model.bind(data), data, Backend()).find_mode(
        mode.params, Ascent(use_prior, max_iterations=0)
    )
    assert mode.trace[-1] == pytest.approx(reference.trace[0], rel=1e-5)


def test_the_end_is_a_mode_that_lbfgs_cannot_improve(simulated, mixing):
    model = MCMM(2, mixing, (1.0, 1.0), (1.0, 1.0))
    data, _ = simulated(model, 20, 15)
    mode = first_mode(solver_for(model.bind(data)), tolerance=1e-9)
    assert mode.converged
    assert (np.diff(mode.trace) >= 0).all()
    polished = Solver(model.bind(data), data, Backend()).find_mode(mode.params, Ascent(max_iterations=20))
    assert polished.trace[-1] - mode.trace[-1] < 0.05


def test_plain_torch_takes_the_same_steps(simulated, mixing):
    model = MCMM(3, mixing)
    data, _ = simulated(model, 30, 21)
    compiled, plain = (
        first_mode(solver_for(model.bind(data), backend=Backend(flag)), max_iterations=5)
        for flag in (True, False)
    )
    np.testing.assert_allclose(compiled.trace, plain.trace, rtol=1e-4)


@pytest.mark.parametrize("compiled", [True, False])
def test_fold_in_finds_each_rows_mode_by_itself(simulated, mixing, compiled):
    model = MCMM(2, mixing, (1.0, 1.0), (2.0, 3.0))
    data, params = simulated(model, 18, 40)
    del params["memberships"]
    found = solver_for(model.bind(data), backend=Backend(compiled)).fold_in(params)["memberships"]
    expected = Solver(model.bind(data), data, Backend()).fold_in(params)["memberships"]
    np.testing.assert_allclose(found, expected, atol=2e-3)
    alone = solver_for(model.bind(data.take(slice(17, 18))), backend=Backend(compiled)).fold_in(params)[
        "memberships"
    ]
    np.testing.assert_allclose(alone, found[17:], atol=1e-7)


def test_fold_in_follows_sampled_hyperparameters():
    solver = solver_for(MCMM(2).bind(BinaryMatrix([[np.nan] * 3])))
    shared = {"profiles": np.zeros((2, 3)), "membership_alpha": [1.0, 6.0], "membership_beta": [3.0, 2.0]}
    np.testing.assert_allclose(solver.fold_in(shared)["memberships"], [[0.25, 0.75]], atol=1e-3)


def assert_usable(solver):
    mode = first_mode(solver, max_iterations=10)
    chain = solver.chain(mode.params, np.random.default_rng(0), "per_component")
    chain.sweep(20, tuning=True)
    draw = chain.draw()
    assert np.isfinite(mode.trace).all()
    for params in (mode.params, draw, draw | solver.fold_in(draw)):
        assert all(np.isfinite(value).all() for value in params.values())
        assert np.isfinite(solver.total_log_likelihood(params))
        assert params["memberships"].min() >= 0
        assert max(params["memberships"].max(), abs(params["profiles"]).max()) <= 1


@pytest.mark.parametrize("prior", [(1e-6, 1e-6), (1e-6, 1e6), (1e6, 1e-6), (1e6, 1e6)])
def test_extreme_priors_stay_finite(simulated, mixing, prior):
    data, _ = simulated(MCMM(3), 12, 9)
    assert_usable(solver_for(MCMM(8, mixing, prior, prior).bind(data)))


@pytest.mark.parametrize(
    "cells", [[[1]], np.zeros((4, 3)), np.ones((1, 5)), np.full((3, 2), np.nan), [[1, np.nan], [np.nan] * 2]]
)
def test_degenerate_tables_stay_finite(mixing, cells):
    assert_usable(solver_for(MCMM(6, mixing).bind(cells)))


def test_a_round_that_steps_downhill_is_undone(simulated, mixing, monkeypatch):
    model = MCMM(3, mixing)
    solver = solver_for(model.bind(simulated(model, 30, 21)[0]))
    near = first_mode(solver, max_iterations=10)
    # So near the mode, steps of this length are sure to overshoot.
    monkeypatch.setattr(ascent, "FIRST_LENGTH", ascent.LONGEST)
    held = solver.find_mode(near.params, Ascent(max_iterations=1))
    assert held.trace[1] == held.trace[0]
    for name, value in near.params.items():
        np.testing.assert_allclose(held.params[name], value, atol=1e-9)
    assert solver.find_mode(near.params, Ascent()).trace[-1] > near.trace[-1]


def test_ascents_in_threads_match_those_in_turn(simulated, mixing):
    model = MCMM(3, mixing)
    solver = solver_for(model.bind(simulated(model, 30, 21)[0]))

    def trace(seed):
        start = solver.start(np.random.default_rng(seed), seed)
        return list(solver.find_mode(start, Ascent(max_iterations=20)).trace)

    assert Backend(threads=3).map(trace, range(3)) == [trace(seed) for seed in range(3)]
