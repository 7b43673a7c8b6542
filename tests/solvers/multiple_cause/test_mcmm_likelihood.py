"""The kernels against the Pyro program and autograd."""

import numpy as np
import pytest
import torch
from pyro import poutine
from scipy import sparse

from inference.runtime.backend import Backend
from inference.runtime.memory import BUDGET_VARIABLE
from inference.solvers import solver_for
from inference.solvers.contract import Ascent
from ppl_models import MCMM, BinaryMatrix
from ppl_models.statement import cells_from_codes

SHAPES = [(1, 1, 1), (1, 17, 3), (19, 1, 2), (5, 3, 9), (37, 33, 5), (1100, 16, 4)]


def leaves(params, dtype):
    return {name: torch.tensor(value, dtype=dtype, requires_grad=True) for name, value in params.items()}


def program_log_likelihood(model, params, codes):
    trace = poutine.trace(poutine.condition(model, params)).get_trace(cells_from_codes(codes))
    return trace.log_prob_sum(lambda name, _: name == "x")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("n_rows", "n_columns", "n_causes"), SHAPES)
def test_value_and_gradient_match_the_program(simulated, mixing, n_rows, n_columns, n_causes, dtype):
    model = MCMM(n_causes, mixing, (1.0, 1.5), (0.8, 1.2))
    data, params = simulated(model, n_rows, n_columns)
    ours, theirs = leaves(params, dtype), leaves(params, torch.float64)
    value = solver_for(model.bind(data)).log_likelihood(ours, data.codes())
    expected = program_log_likelihood(model, theirs, data.codes())
    (3 * value).backward()
    (3 * expected).backward()
    assert value.dtype == dtype
    assert value.item() == pytest.approx(expected.item(), rel=1e-5, abs=1e-5)
    for name in params:
        np.testing.assert_allclose(ours[name].grad, theirs[name].grad, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize(("n_rows", "n_columns", "n_causes"), SHAPES)
def test_totals_and_probabilities_match_the_model(simulated, mixing, n_rows, n_columns, n_causes, compiled):
    model = MCMM(n_causes, mixing, (0.5, 0.5), (0.5, 0.5))
    data, params = simulated(model, n_rows, n_columns)
    solver = solver_for(model.bind(data), backend=Backend(compiled))
    expected = program_log_likelihood(model, leaves(params, torch.float64), data.codes()).item()
    assert solver.total_log_likelihood(params) == pytest.approx(expected, rel=1e-5, abs=1e-5)
    draws = {name: np.stack([value, value / 2, value**3]) for name, value in params.items()}
    chances = model.probability(leaves(draws, torch.float64)).detach().numpy()
    np.testing.assert_allclose(solver.probability(draws), chances, atol=2e-6)
    np.testing.assert_allclose(solver.mean_probability(draws), chances.mean(0), atol=2e-6)


def test_values_on_the_boundary_give_finite_results(mixing):
    rng = np.random.default_rng(0)
    data = BinaryMatrix(rng.integers(0, 2, (40, 30)))
    params = {"memberships": rng.integers(0, 2, (40, 3)), "profiles": rng.integers(-1, 2, (3, 30))}
    if mixing == "noisy_or":
        params |= {"profiles": abs(params["profiles"]), "leak": rng.integers(0, 2, 30)}
    model, tensors = MCMM(3, mixing), leaves(params, torch.float64)
    solver = solver_for(model.bind(data))
    value = solver.log_likelihood(tensors, data.codes())
    value.backward()
    assert value.isfinite()
    assert all(tensor.grad.isfinite().all() for tensor in tensors.values())
    chances = solver.probability({name: array[None] for name, array in params.items()})[0]
    assert ((chances > 0) & (chances < 1)).all()
    np.testing.assert_allclose(chances, model.probability(tensors).detach(), atol=1e-6)


def test_rare_events_keep_their_relative_precision():
    params = {"memberships": [[[1e-4]]], "profiles": [[[1e-3]]], "leak": [[1e-7]]}
    solver = solver_for(MCMM(1, "noisy_or").bind(BinaryMatrix([[1]])))
    chance = solver.probability({name: np.array(value) for name, value in params.items()})
    assert chance.item() == pytest.approx(2e-7, rel=1e-4)


def outcome(data, threads=1):
    """A mode, a draw and a log-likelihood: everything that reads the table in blocks."""
    model = MCMM(3)
    solver, rng = solver_for(model.bind(data), backend=Backend(threads=threads)), np.random.default_rng(0)
    start = model.simulate(*data.shape, seed=1).params
    chain = solver.chain(start, rng, "per_component")
    chain.sweep(2, tuning=True)
    return solver.find_mode(start, Ascent(max_iterations=2)).trace, chain.draw()


def test_results_do_not_depend_on_threads_storage_or_budget(monkeypatch):
    cells = MCMM(3).simulate(1100, 70, seed=0).data.codes()
    trace, draw = outcome(BinaryMatrix(cells))
    np.testing.assert_equal(outcome(BinaryMatrix(cells), threads=3), (trace, draw))
    np.testing.assert_equal(outcome(BinaryMatrix(sparse.csr_array(cells))), (trace, draw))
    monkeypatch.setenv(BUDGET_VARIABLE, "0.003")
    small_trace, small_draw = outcome(BinaryMatrix(sparse.csr_array(cells)))
    np.testing.assert_equal(small_draw, draw)
    np.testing.assert_allclose(small_trace, trace, rtol=1e-5)
