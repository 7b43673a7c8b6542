"""Noisy-or without the zeros, against the model's own likelihood and exact posteriors."""

import numpy as np
import pytest
import torch

from inference.runtime.backend import Backend
from inference.solvers import solver_for
from inference.solvers.contract import Ascent
from inference.solvers.generic.coordinates import Coordinates
from inference.solvers.multiple_cause import factor
from inference.solvers.multiple_cause.sparse_kernels import moments_of, silences
from ppl_models import MCMM
from tests.solvers.multiple_cause import test_mcmm_chain as exact

MODEL = MCMM(3, "noisy_or", (0.3, 1.0), (0.3, 0.6))


@pytest.fixture(autouse=True)
def skip_zeros(monkeypatch):
    monkeypatch.setattr("inference.solvers.generic.solver.is_nearly_empty", lambda _: True)


def test_the_binned_series_is_exact_to_rounding_for_any_values():
    near = np.geomspace(1e-7, 1, 200)
    x, y = np.r_[0, near, 1 - near, 1], np.r_[0, 1 / 3, near / 2, 1 - near, 1 - 2.0**-24]
    for own, other in (x, y), (y, x):
        totals, (slopes,) = silences(own[None], moments_of(other[None]))
        np.testing.assert_allclose(totals, np.log1p(-own[:, None] * other).sum(1), rtol=1e-9)
        np.testing.assert_allclose(slopes, -(other / (1 - own[:, None] * other)).sum(1), rtol=1e-8)


def test_the_value_and_gradient_are_the_models(simulated):
    data, params = simulated(MODEL, 400, 7)
    params = {name: params[name].astype(float).clip(1e-6, 1 - 1e-6) for name in MODEL.parameters()}
    found = []
    for backend in Backend(threads=2), Backend(compiled=False):
        solver = solver_for(MODEL.bind(data), backend=backend)
        assert solver.cells.skips_zeros == backend.compiled
        leaves = {name: torch.tensor(value, requires_grad=True) for name, value in params.items()}
        value = solver.log_likelihood(leaves, solver.cells.read(np.arange(400)))
        found.append([value.detach(), *torch.autograd.grad(value, list(leaves.values()))])
    for one, other in zip(*found, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-6, atol=1e-4)


def test_the_ascent_is_that_of_the_dense_path(simulated):
    data, _ = simulated(MODEL, 60, 25)
    solvers = [solver_for(MODEL.bind(data), backend=Backend(compiled=compiled)) for compiled in (True, False)]
    start = solvers[0].start(np.random.default_rng(0))
    one, other = (solver.find_mode(start, Ascent(max_iterations=10)).trace for solver in solvers)
    np.testing.assert_allclose(one, other, rtol=1e-6)


@pytest.mark.parametrize("planted", [False, True])
def test_the_chain_matches_a_posterior_found_by_quadrature(planted, monkeypatch):
    if planted:
        monkeypatch.setattr(factor, "moments_of", lambda values: moments_of(0.8 * values))
    assert (exact.tiny_errors(exact.tiny_model("noisy_or")).max() > exact.TOLERANCE) == planted


def test_the_row_chain_matches_quadrature_with_missing_cells(simulated):
    exact.test_row_chain_follows_the_weights_and_hyperparameters_that_it_holds(simulated, "noisy_or")


def test_threads_do_not_change_the_chain(simulated):
    data, draws = simulated(MODEL, 70, 40)[0], []
    for threads in 1, 3:
        solver, rng = (
            solver_for(MODEL.bind(data), backend=Backend(threads=threads)),
            np.random.default_rng(0),
        )
        moving = solver.chain(solver.start(rng), rng)
        moving.sweep(3)
        draws.append(moving.draw()["profiles"])
    np.testing.assert_array_equal(*draws)


@pytest.mark.parametrize("held", [{}, {"profile_alpha": np.ones(2), "profile_beta": np.ones(2)}])
def test_the_bounds_of_signed_weights_are_on_the_fits_device(held, monkeypatch):
    # Torch's "meta" device stands in for a GPU. Its tensors have no values to validate.
    monkeypatch.setattr(torch.distributions.Distribution, "_validate_args", False)
    support = Coordinates(MCMM(2).bind(np.eye(5)), "meta", held).priors["profiles"].support.base_constraint
    assert support.lower_bound.device.type == support.upper_bound.device.type == "meta"
