from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from inference import Fit
from ppl_models import AspectBernoulli, BinaryMatrix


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
    sites = {"profiles": profiles[:-1], "memberships": memberships}
    if draws:
        sites = {name: np.tile(value, (draws, 1, 1)) for name, value in sites.items()}
        sites["profiles"] *= rng.uniform(0.8, 1.05, sites["profiles"].shape)
    result = Fit.from_draws(AspectBernoulli(n_components, "absence"), data, sites)
    # As if from three restarts of unequal length, so that plots need no real fitting.
    trace = pd.DataFrame([pd.Series(-100 - gap - 1000 / np.arange(1, 40 + gap) ** 2) for gap in (0, 3, 7)]).T
    return replace(result, trace=trace, run=replace(result.run, kind="around_mode" if draws else "point"))


@pytest.fixture(scope="session")
def planted():
    return planted_fit


@pytest.fixture(scope="session")
def small():
    return planted_fit(30, 12, 4)
