"""The path that skips the zeros, against the dense one in plain torch."""

import numpy as np
import pytest
import torch
from scipy import sparse

from inference.runtime.backend import Backend
from inference.solvers import solver_for
from inference.solvers.aspect.sparse_slopes import SLOPE_ERROR
from inference.solvers.contract import Ascent
from ppl_models import AspectBernoulli, BinaryMatrix
from ppl_models.data.facts import row_keys

PLAIN = Backend(compiled=False)
PHANTOMS = [(), ("absence",), ("absence", "presence")]


def world(size=4, phantoms=(), shape=(300, 520)):
    """A few common columns among many rare ones, and 1% of the cells missing."""
    rng = np.random.default_rng(0)
    profiles = rng.beta(0.2, 16, (size, shape[1])).clip(min=1e-6)
    profiles[:, :5] = rng.uniform(0, 0.95, (size, 5))
    shares = rng.dirichlet(np.full(size, 0.3), shape[0]).clip(min=1e-6)
    for place, kind in enumerate(phantoms, size - len(phantoms)):
        profiles[place] = kind == "presence"
        shares[:, place] *= 0.003 if kind == "presence" else 1
    shares /= shares.sum(1, keepdims=True)
    codes = (rng.random(shape) < shares @ profiles).astype(np.int8)
    codes[rng.random(shape) < 0.01] = -1
    model = AspectBernoulli(size, phantoms, (0.2, 16), 0.3)
    return model, BinaryMatrix.from_codes(codes), {"memberships": shares, "profiles": profiles}


def value_and_slopes(solver, params):
    leaves = {name: torch.tensor(value, requires_grad=True) for name, value in params.items()}
    value = solver.log_likelihood(leaves, solver.cells.read(np.arange(solver.data.shape[0])))
    by_row, by_column = (each.numpy() for each in torch.autograd.grad(value, list(leaves.values())))
    return float(value.detach()), by_row - by_row[:, :1], by_column


@pytest.mark.parametrize("phantoms", PHANTOMS)
@pytest.mark.parametrize("size", [4, 19, 30])
def test_the_error_is_within_its_stated_bound(size, phantoms):
    model, data, params = world(size, phantoms)
    solver = solver_for(model.bind(data))
    assert solver.cells.skips_zeros
    found, exact = (
        value_and_slopes(solver, params),
        value_and_slopes(solver_for(model.bind(data), backend=PLAIN), params),
    )
    chances, is_zero, n_free = (
        params["memberships"] @ params["profiles"],
        data.codes() == 0,
        model.known.n_free,
    )
    of_zeros = -np.log1p(-chances[is_zero]).sum()
    assert -1e-6 * abs(exact[0]) < found[0] - exact[0] < SLOPE_ERROR / 3 * of_zeros
    weights = is_zero / (1 - chances)
    by_row = (weights @ params["profiles"][:n_free].T).max(1, keepdims=True)
    assert (np.abs(found[1] - exact[1]) < SLOPE_ERROR * by_row + 1e-5 * np.abs(exact[1])).all()
    by_column = SLOPE_ERROR * params["memberships"].T @ weights + 1e-5 * np.abs(exact[2])
    assert (np.abs(found[2] - exact[2]) < by_column)[:n_free].all()


@pytest.mark.parametrize("use_prior", [True, False])
@pytest.mark.parametrize("phantoms", PHANTOMS)
def test_em_ends_where_the_dense_path_cannot_improve(phantoms, use_prior):
    model, data, params = world(5, phantoms)
    mode = solver_for(model.bind(data)).find_mode(params, Ascent(use_prior, tolerance=1e-9))
    further = solver_for(model.bind(data), backend=PLAIN).find_mode(mode.params, Ascent(use_prior, 100, 1e-9))
    assert mode.converged
    assert further.trace[0] == pytest.approx(mode.trace[-1], rel=2e-5)
    assert further.trace[-1] - further.trace[0] < 0.5


def test_neither_storage_nor_threads_change_the_mode(monkeypatch):
    monkeypatch.setattr("inference.solvers.blocks.SMALL_BLOCK", 2**10)
    monkeypatch.setattr("inference.solvers.blocks.ROWS_TO_COLUMNS", 0)
    model, data, params = world()
    held = BinaryMatrix.from_codes(sparse.csr_array(data.codes()))
    one, other = (
        solver_for(model.bind(table), backend=Backend(threads=threads)).find_mode(
            params, Ascent(max_iterations=20)
        )
        for table, threads in ((data, 1), (held, 3))
    )
    np.testing.assert_array_equal(one.params["memberships"], other.params["memberships"])


def test_a_folded_row_and_its_key_do_not_depend_on_the_others():
    model, data, params = world()
    gappy = BinaryMatrix.from_codes(np.vstack([data.codes()[:3], np.full((3, data.shape[1]), -1, np.int8)]))
    alone, together = (
        solver_for(model.bind(data), rows).fold_in(params)["memberships"] for rows in (gappy, data)
    )
    np.testing.assert_allclose(alone[:3], together[:3], atol=1e-5)
    np.testing.assert_allclose(alone[3:], 0.25, atol=1e-3)
    exact = solver_for(model.bind(data), backend=PLAIN).fold_in(params)["memberships"]
    np.testing.assert_allclose(together, exact, atol=0.02)
    keys = row_keys(data, 2000)
    assert len(set(keys)) == data.shape[0]
    np.testing.assert_array_equal(row_keys(gappy, 10**6)[:3], keys[:3])
