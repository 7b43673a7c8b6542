from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import sparse

from inference import fit
from inference.methods.method import Method, Outcome, Run
from ppl_models import AspectBernoulli, BinaryMatrix


@dataclass(frozen=True, eq=False)
class Planted(Method):
    """Returns given parameters, with draws jittered around them, so that plots need no real fitting."""

    params: dict
    draws: int

    def run(self, bound, job):
        rng = job.rng("jitter")
        draws = {
            name: np.tile(value, (1, self.draws, 1, 1)).astype("f4") for name, value in self.params.items()
        }
        draws["profiles"] *= rng.uniform(0.8, 1.05, draws["profiles"].shape)
        run = Run("around_mode" if self.draws else "point", "log posterior")
        traces = [-100 - gap - 1000 / np.arange(1, 40 + gap) ** 2 for gap in (0, 3, 7)]
        return Outcome(
            bound, job.seed, run, draws if self.draws else {}, traces, mode=self.params, estimate=self.params
        )


def planted_fit(n_rows, n_columns, n_components, *, draws=20, labels=None, height=0.9):
    """Blocks of attributes for the real aspects, a pinned absence phantom, and metadata."""
    rng = np.random.default_rng(0)
    n_real = n_components - 1
    own = np.arange(n_columns) % n_real == np.arange(n_components)[:, None]
    profiles = height * np.where(own, rng.uniform(0.6, 1, own.shape), 0.01)
    profiles[-1] = 0
    memberships = rng.dirichlet([0.8 / n_real] * n_real + [0.4], n_rows)
    blocks = np.array_split(memberships, 1 + n_rows // 500)
    cells = sparse.vstack([sparse.csr_array(rng.random((len(b), n_columns)) < b @ profiles) for b in blocks])
    rows = labels[:n_rows] if labels else [f"site {n}" for n in range(n_rows)]
    columns = labels[:n_columns] if labels else [f"genus {t}" for t in range(n_columns)]
    strongest = memberships[:, :-1].argmax(1)
    metadata = pd.DataFrame(
        {"age": rng.permutation(n_rows) / 2, "region": [f"r{k}" for k in strongest]}, rows
    )
    data = BinaryMatrix(cells, observations=rows, attributes=columns, metadata=metadata)
    method = Planted({"profiles": profiles, "memberships": memberships}, draws)
    return fit(AspectBernoulli(n_components, "absence"), data, method, seed=0, progress=False, n_jobs=1)


@pytest.fixture(scope="session")
def planted():
    return planted_fit


@pytest.fixture(scope="session")
def small():
    return planted_fit(30, 12, 4)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")
