import numpy as np
import pytest
from scipy.stats import norm

from inference.methods.short_chains import draws_around
from inference.runtime.backend import Backend
from inference.runtime.job import Job
from inference.solvers import solver_for
from ppl_models import AspectBernoulli, BinaryMatrix


class Drifting:
    """Its posterior is a standard normal, and it starts three standard deviations out."""

    def __init__(self, memory):
        self.memory, self.n_sweeps = memory, 0
        self.values, self.rng = np.full((4, 100), 3.0), np.random.default_rng(0)

    def sweep(self, n_sweeps, *, tuning=False):
        kept, self.n_sweeps = self.memory**n_sweeps, self.n_sweeps + n_sweeps
        self.values = kept * self.values + np.sqrt(1 - kept**2) * self.rng.normal(size=self.values.shape)

    def draw(self):
        return {"profiles": self.values}


def coverage(chain, n_rows=1000, **job):
    solver = solver_for(AspectBernoulli(2).bind(BinaryMatrix(np.eye(n_rows, 5))), backend=Backend())
    solver.chain, solver.sweeps_per_draw = lambda *_: chain, 1
    [draws] = draws_around(solver, {}, 200, Job(0, **job))[0]["profiles"]
    assert len(np.unique(draws[:, 0, 0])) == 200
    return np.diff(norm.cdf(np.quantile(draws, (0.05, 0.95), axis=0)), axis=0).mean()


def test_a_slow_chain_runs_until_its_intervals_cover():
    assert coverage(Drifting(0.97), needs_intervals=False) < 0.78
    assert coverage(Drifting(0.97)) == pytest.approx(0.9, abs=0.02)


def test_a_quick_chain_is_not_lengthened_and_one_on_a_short_table_only_twice():
    quick, slow = Drifting(0.3), Drifting(0.97)
    assert coverage(quick) == pytest.approx(0.9, abs=0.02)
    coverage(slow, n_rows=50)
    assert (quick.n_sweeps, slow.n_sweeps) == (250, 250 + 100 * 2 + 100 * 4)
