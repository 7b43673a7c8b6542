"""The programs keep what is known of the rows, and their site "x" is a distribution like any other."""

import numpy as np
import pandas as pd
import pytest
import torch
from pyro import poutine
from pyro.infer import Predictive, TraceEnum_ELBO
from pyro.infer.autoguide import AutoNormal, init_to_mean
from torch.testing import assert_close

from ppl_models import MCMM, AspectBernoulli, BernoulliMixture, BinaryMatrix, LogisticPCA, RepeatVisits

ROWS = pd.DataFrame(
    {
        "elev": [-1, 1] * 3,
        "hours": [1, 4, 2, 8, 3, 5],
        "site": list("ababac"),
        "kind": ["p", "q"] + [None] * 4,
    }
)
WITH_FACTS = {
    "covariates": AspectBernoulli(2, covariates="elev"),
    "effort": AspectBernoulli(3, "absence", effort="hours"),
    "labels": AspectBernoulli(2, labels="kind"),
    "mixture": BernoulliMixture(2, covariates="elev"),
    "mcmm": MCMM(2, covariates="elev"),
    "visits": RepeatVisits(AspectBernoulli(2, covariates="elev"), effort="hours"),
}
each_with_facts = pytest.mark.parametrize("model", WITH_FACTS.values(), ids=WITH_FACTS)
N_DRAWS = 2000


@pytest.fixture
def table(x):
    return BinaryMatrix(x, metadata=ROWS)


def replicated(program, table, **sites):
    """The mean (row, attribute) of replicates under these values."""
    draws = {name: torch.tensor(each).expand(N_DRAWS, *np.shape(each)) for name, each in sites.items()}
    return Predictive(program, draws, parallel=True)(like=table)["x"].mean(0)


def assert_near(found, expected):
    assert (found - torch.tensor(expected)).abs().max() < 4 * (0.25 / N_DRAWS) ** 0.5


@each_with_facts
def test_the_rows_facts_cannot_be_lost_silently(model, x):
    with pytest.raises(ValueError, match="like=table"):
        model(shape=(6, 4))
    for program in model, model.hierarchical, getattr(model, "enumerated", model):
        with pytest.raises(ValueError, match="metadata"):
            program(x)


@each_with_facts
@pytest.mark.parametrize("parallel", [False, True])
def test_predictive_replicates_a_tables_rows(model, table, parallel):
    for program in model, model.hierarchical:
        guide = AutoNormal(program, init_loc_fn=init_to_mean)
        guide(table)
        draws = Predictive(program, guide=guide, num_samples=3, parallel=parallel)(table)
        draws = {name: each for name, each in draws.items() if name not in ("x", "labels")}
        # MCMC's draws lack the axis of length 1 that stands for the plate of rows.
        bare = {name: each if name == "memberships" else each.squeeze(1) for name, each in draws.items()}
        for each in draws, bare:
            tables = Predictive(program, each, parallel=parallel)(like=table)["x"]
            assert tables.shape == (3, *model.bind(table).data.shape)


def test_a_surveys_replicates_count_each_sites_visits():
    table = BinaryMatrix(np.eye(6, 4), metadata=ROWS)
    found = replicated(
        RepeatVisits(AspectBernoulli(1), site_detection=False),
        table,
        profiles=[[0.8] * 4],
        detection=[0.3] * 4,
    )
    assert_near(found, [[0.8 * (1 - 0.7**visits)] for visits in (3, 2, 1)])


@pytest.mark.parametrize("kind", [AspectBernoulli, BernoulliMixture])
def test_replicates_follow_the_covariates(kind, table):
    sites = {
        "profiles": [[0.999] * 4, [0.001] * 4],
        "covariate_effect": [[1.0], [-1.0]],
        "weights": [0.5, 0.5],
    }
    found = replicated(kind(2, covariates="elev"), table, **sites)
    assert_near(found, 1 / (1 + np.exp(-2 * ROWS[["elev"]].to_numpy())))


@pytest.mark.parametrize("name", ["covariates", "effort", "labels"])
def test_the_enumerated_program_has_the_plain_ones_density(name, table, float64):
    model = WITH_FACTS[name]
    trace = poutine.trace(model).get_trace(table)
    sites = {name: trace.nodes[name]["value"] for name in trace.stochastic_nodes if name != "observation"}
    sites["memberships"] = sites["memberships"].unsqueeze(-2)
    loss = TraceEnum_ELBO(max_plate_nesting=2).loss(
        poutine.condition(model.enumerated, sites), lambda _: None, table
    )
    assert -loss == pytest.approx(trace.log_prob_sum().item())


def test_conditioning_on_x_gives_the_density_of_that_table(model, x, draw_sites, float64):
    def log_joint(program, *data, **options):
        return poutine.trace(poutine.condition(program, sites)).get_trace(*data, **options).log_prob_sum()

    sites, cells = draw_sites(model, 6, 4), x.nan_to_num(0)
    # Unset priors follow the share of ones, which this other table has too.
    other = cells.flip(0, 1)
    assert_close(log_joint(poutine.condition(model, {"x": other}), like=cells), log_joint(model, other))
    if model.uses_factor:
        with pytest.raises(ValueError, match="is a factor"):
            log_joint(poutine.condition(model, {"x": other}), cells)
    else:
        assert_close(log_joint(poutine.condition(model, {"x": other}), cells), log_joint(model, other))


@pytest.mark.parametrize("kind", [AspectBernoulli, BernoulliMixture, LogisticPCA])
def test_unconditioning_draws_another_table_and_scores_that(kind, x, float64):
    model = kind(2) if kind is LogisticPCA else kind(2, profile_prior=(1, 1))
    trace = poutine.trace(poutine.uncondition(model)).get_trace(x.nan_to_num(0))
    sites = {name: trace.nodes[name]["value"] for name in model.parameters()}
    drawn = trace.nodes["x"]["value"]
    assert not torch.equal(drawn, x.nan_to_num(0))
    assert_close(
        trace.log_prob_sum(), poutine.trace(poutine.condition(model, sites)).get_trace(drawn).log_prob_sum()
    )
