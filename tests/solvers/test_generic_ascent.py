"""The ascents that work for any model."""

import subprocess
import sys

import numpy as np
import pytest
import torch

from inference.solvers.contract import Ascent
from inference.solvers.generic.ascent import FREE_LIMIT, climb, climb_rows
from inference.solvers.generic.coordinates import Coordinates
from inference.solvers.generic.density import Density
from ppl_models import BinaryMatrix, LogisticPCA

MODEL = LogisticPCA(2, 1.0)
DATA = BinaryMatrix(np.random.default_rng(0).integers(2, size=(12, 9)))
COORDINATES = Coordinates(MODEL.bind(DATA))
WALL = 0.7


def start():
    rng = np.random.default_rng(1)
    shapes = {"profiles": (2, 9), "intercept": (9,), "memberships": (12, 2)}
    return {name: torch.tensor(rng.uniform(-0.5, 0.5, shape)) for name, shape in shapes.items()}


@pytest.mark.parametrize("failure", ["error", "value", "slope"])
def test_lbfgs_backs_away_from_where_the_density_fails(failure):
    failures = []

    class Walled(Density):
        def __call__(self, free, moving):
            rows, value, slopes = super().__call__(free, moving)
            if free["profiles"].abs().max() < WALL:
                return rows, value, slopes
            failures.append(failure)
            if failure == "error":
                raise ValueError("outside the support")
            if failure == "value":
                return rows, value * np.nan, slopes
            return rows, value, {name: slope * np.nan for name, slope in slopes.items()}

    mode = climb(Walled(DATA, COORDINATES), start(), Ascent(max_iterations=10))
    assert failures
    assert abs(mode.params["profiles"]).max() < WALL
    assert len(mode.trace) > 1
    assert (np.diff(mode.trace) > 0).all()


def test_fold_in_finds_each_rows_mode_by_itself_and_leaves_its_start_alone():
    density, free = Density(DATA, COORDINATES), start()
    found = climb_rows(density, free)
    assert all(torch.equal(free[name], value) for name, value in start().items())
    assert density(free | found, ["memberships"])[2]["memberships"].abs().max() < 1e-6
    last = Density(DATA.take(slice(11, 12)), COORDINATES)
    alone = climb_rows(last, free | {"memberships": free["memberships"][11:]})
    np.testing.assert_allclose(alone["memberships"], found["memberships"][11:], atol=1e-7)


@pytest.mark.parametrize("slope", [np.nan, np.inf, 1e-300])
def test_fold_in_stays_finite_under_any_slope(slope):
    class Tilted(Density):
        def __call__(self, free, moving):
            return None, None, {name: torch.full_like(free[name], slope) for name in moving}

    found = climb_rows(Tilted(DATA, COORDINATES), start())["memberships"]
    assert (found == (start()["memberships"] if np.isnan(slope) else FREE_LIMIT)).all()


@pytest.mark.slow
def test_no_ascent_waits_for_a_slow_import():
    script = """
import sys
import numpy as np
from inference.runtime.backend import Backend
from inference.solvers import solver_for
from inference.solvers.contract import Ascent
from ppl_models import MCMM, BernoulliMixture, BinaryMatrix, LogisticPCA

for model in (MCMM(2), BernoulliMixture(2), LogisticPCA(2)):
    solver = solver_for(model.bind(BinaryMatrix(np.eye(4))), backend=Backend(compiled=False))
    solver.fold_in(solver.find_mode(solver.start(np.random.default_rng(0)), Ascent(max_iterations=2)).params)
assert not {"sklearn", "torch._dynamo"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
