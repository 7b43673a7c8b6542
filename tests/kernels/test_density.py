"""The density that the methods use, against the model's own program."""

from dataclasses import dataclass

import pandas as pd
import pyro
import pytest
import torch
from pyro import poutine

from inference.solvers import solver_for
from ppl_models import AspectBernoulli, BinaryMatrix, LogisticPCA, RepeatVisits

FACTS = pd.DataFrame({"hours": [1, 4, 2, 8, 3, 5], "site": list("aabbbc")})
WITH_FACTS = [
    AspectBernoulli(3, "absence", effort="hours"),
    AspectBernoulli(3, "absence", (1, 1), 0.5, effort="hours"),
    RepeatVisits(AspectBernoulli(2), "site", effort="log(hours)"),
    RepeatVisits(LogisticPCA(2), "site"),
]


@pytest.fixture(autouse=True)
def isolated_pyro():
    with pyro.get_param_store().scope(), poutine.seed(rng_seed=0):
        yield


def random_point(solver):
    """The density of the methods, free coordinates, and the values of the sites there."""
    density = solver.density({}, learns=True)
    coordinates = density.coordinates
    free = {
        name: torch.randn_like(coordinates.centre(name, solver.data.shape[0]))
        for name in coordinates.parameters
    }
    return density, free, {name: coordinates.transforms[name](point) for name, point in free.items()}


def assert_methods_aim_at_the_program(model, table):
    bound = model.bind(table)
    density, free, sites = random_point(solver_for(bound))
    expected = poutine.trace(poutine.condition(model.hierarchical, sites)).get_trace(table).log_prob_sum()
    for name, transform in density.coordinates.transforms.items():
        expected += transform.log_abs_det_jacobian(free[name], sites[name]).sum()
    assert density(free, [])[1].item() == pytest.approx(expected.item(), rel=1e-9)


def test_the_density_that_methods_use_is_the_programs(model, x, float64):
    assert_methods_aim_at_the_program(model, BinaryMatrix(x))


@pytest.mark.parametrize("model", WITH_FACTS, ids=repr)
def test_the_same_holds_with_facts_about_the_rows(model, x, float64):
    assert_methods_aim_at_the_program(model, BinaryMatrix(x, metadata=FACTS))


@dataclass(frozen=True)
class ByCells(LogisticPCA):
    def cell_log_likelihood(self, params, x):
        return 2 * super().cell_log_likelihood(params, x)


@dataclass(frozen=True)
class ByRows(LogisticPCA):
    def row_log_likelihood(self, params, x):
        return 2 * super().row_log_likelihood(params, x)


@dataclass(frozen=True)
class ByObserving(LogisticPCA):
    def observe(self, params, x):
        with poutine.scale(scale=2.0):
            super().observe(params, x)


@dataclass(frozen=True)
class ByFactor(LogisticPCA):
    def observe(self, params, x):
        pyro.factor("x", 2 * self.row_log_likelihood(params, x))


@pytest.mark.parametrize("kind", [ByCells, ByRows, ByObserving, ByFactor])
def test_a_likelihood_changed_in_any_one_place_is_changed_everywhere(kind, x, float64):
    model, sites = kind(2), random_point(solver_for(LogisticPCA(2).bind(x)))[2]
    expected = 2 * LogisticPCA(2).cell_log_likelihood(sites, x)
    trace = poutine.trace(poutine.condition(model, sites)).get_trace(x)
    trace.compute_log_prob()
    torch.testing.assert_close(trace.nodes["x"]["log_prob"], expected.sum(1))
    torch.testing.assert_close(model.bind(x).row_log_likelihood(sites, x), expected.sum(1))
    torch.testing.assert_close(model.bind(x).cell_log_likelihood(sites, x), expected)
    arrays = {name: value.numpy() for name, value in sites.items()}
    assert solver_for(model.bind(x)).total_log_likelihood(arrays) == pytest.approx(expected.sum().item())
    assert_methods_aim_at_the_program(model, BinaryMatrix(x))
