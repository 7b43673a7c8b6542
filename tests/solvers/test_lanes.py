import numpy as np
from numba import njit
from scipy import stats

from inference.solvers.kernels.lanes import WIDTH, exp, load, log, random_stream, store, total, uniform


@njit
def run_all(values, stream):
    logs, exps, uniforms, summed = np.empty_like(values), np.empty_like(values), np.empty_like(values), 0.0
    for at in range(0, len(values), WIDTH):
        store(logs, at, log(load(values, at)))
        store(exps, at, exp(load(logs, at)))
        store(uniforms, at, uniform(stream))
        summed += total(load(logs, at))
    return logs, exps, uniforms, summed


def test_vector_functions_match_numpy():
    values = np.geomspace(1e-30, 1e20, 4000 * WIDTH, dtype=np.float32)
    logs, exps, uniforms, summed = run_all(values, random_stream(np.random.default_rng(0)))
    np.testing.assert_allclose(logs, np.log(values.astype(float)), rtol=1e-6, atol=1e-7)
    np.testing.assert_allclose(exps, np.exp(logs.astype(float)), rtol=1e-5)
    np.testing.assert_allclose(summed, logs.sum(dtype=float), rtol=1e-6)
    assert 0 < uniforms.min() < uniforms.max() < 1
    assert stats.kstest(uniforms, "uniform").pvalue > 1e-3
    neighbours = np.corrcoef(np.hstack([uniforms.reshape(-1, WIDTH)[lag : lag - 2] for lag in (0, 1)]).T)
    assert np.abs(neighbours - np.eye(2 * WIDTH)).max() < 5 / np.sqrt(4000)
