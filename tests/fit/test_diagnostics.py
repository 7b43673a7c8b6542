from dataclasses import replace

import numpy as np
import pytest

from inference import EM, ConvergenceWarning, Gibbs, fit
from ppl_models import AspectBernoulli

pytestmark = pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")


def with_restarts(result, objectives, distances):
    return replace(
        result, run=replace(result.run, restart_objectives=objectives, restart_distances=distances)
    )


def test_sound_fits_pass_and_say_what_their_intervals_are(by_em, by_gibbs):
    assert (by_em.diagnostics().ok, by_gibbs.diagnostics().ok) == (True, True)
    assert "8 of 8 restarts reached the best mode" in str(by_em.diagnostics())
    assert "one chain" in str(by_em.diagnostics())
    assert "R-hat" not in str(by_em.diagnostics())
    assert "one chain" not in str(by_gibbs.diagnostics())


def test_a_lone_best_restart_and_a_close_rival_are_problems(by_em):
    [lone] = with_restarts(by_em, (-10.0, -50.0), (0.0, 0.3)).diagnostics().problems
    assert "Only 1 of 2" in lone
    [rival] = with_restarts(by_em, (-10.0, -10.0, -11.0), (0.0, 0.0, 0.3)).diagnostics().problems
    assert "rival mode" in rival
    assert with_restarts(by_em, (-10.0, -10.0, -50.0), (0.0, 0.0, 0.3)).diagnostics().ok


def test_duplicate_components_are_named(by_em):
    params = by_em.params.copy(deep=True)
    params["profiles"][2] = params["profiles"][0] * 0.98
    assert "duplicates (0 and 2)" in replace(by_em, params=params).diagnostics().problems[0]


def test_short_chains_are_not_called_converged(sites):
    for draws in 2, 15:
        result = fit(AspectBernoulli(3), sites, Gibbs(chains=2, tune=0, draws=draws), seed=0, progress=False)
        assert not result.run.converged
        assert "Not converged" in result.diagnostics().problems[0]


@pytest.mark.slow
def test_surplus_components_empty_out_and_are_reported():
    data = AspectBernoulli(3, profile_prior=(0.3, 0.3), membership_prior=0.3).simulate(200, 100, seed=0).data
    result = fit(AspectBernoulli(6), data, Gibbs(chains=2, thin=2), seed=0, progress=False)
    assert result.params["memberships"].mean("observation")[3:].sum() < 0.05
    assert any("empty (3, 4, 5)" in problem for problem in result.diagnostics().problems)


def test_no_draws_means_no_intervals(sites):
    result = fit(AspectBernoulli(3), sites, EM(restarts=1, draws=0), seed=0, progress=False)
    assert np.isnan(result.summary()[["sd", "lower", "upper"]]).all(axis=None)
    assert "no intervals" in str(result.diagnostics())


def test_the_warning_of_a_short_run_names_the_users_own_line():
    with pytest.warns(ConvergenceWarning, match=r"did not converge\. The ") as caught:
        fit(AspectBernoulli(2), np.eye(8, 5), Gibbs(2, 2, 10), seed=0, progress=False)
    assert caught[0].filename == __file__
