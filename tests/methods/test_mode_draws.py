from dataclasses import replace

import pytest
from scipy.signal import lfilter

from inference import EM, Gibbs, fit
from ppl_models import AspectBernoulli, BinaryMatrix

DATA = BinaryMatrix(AspectBernoulli(2, profile_prior=(0.3, 0.3)).simulate(40, 30, seed=0).data)


def test_a_chain_that_stays_too_short_is_a_problem():
    result = fit(AspectBernoulli(2), DATA, EM(), seed=0, progress=False, n_jobs=1)
    assert result.diagnostics().ok
    profiles = result.posterior["profiles"]
    slow = lfilter([0.01], [1, -0.99], profiles - profiles.mean("draw"), axis=1) + profiles.values.mean(1)
    slowed = replace(result, posterior=result.posterior.assign(profiles=profiles.copy(data=slow)))
    [problem] = slowed.diagnostics().problems
    assert "too narrow" in problem
    assert "draws=1600" in problem
    assert "commonest" not in problem


@pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")
def test_a_slow_chain_on_many_rare_attributes_is_told_to_narrow_the_table():
    model = AspectBernoulli(2, profile_prior=(0.05, 5), membership_prior=0.2)
    baskets = model.simulate(300, 600, seed=0).data
    result = fit(model, baskets, Gibbs(chains=1, tune=0, draws=12, thin=1), seed=0, progress=False)
    assert "commoner attributes" in result.diagnostics().problems[0]


@pytest.mark.parametrize(("many", "is_told"), [(100, True), (10**6, False)])
def test_few_draws_are_judged_where_a_large_table_leaves_no_room_for_more(many, is_told, monkeypatch):
    monkeypatch.setattr("inference.diagnostics.verdict.MANY_VALUES", many)
    model = AspectBernoulli(3, profile_prior=(1, 1), membership_prior=1)
    result = fit(model, model.simulate(1000, 12, seed=0).data, EM(1, 20), seed=0, progress=False)
    assert any("too narrow" in problem for problem in result.diagnostics().problems) == is_told
