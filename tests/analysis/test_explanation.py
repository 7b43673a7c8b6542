import numpy as np
import pytest

from inference import MAP, explain_cell
from ppl_models import MCMM, AspectBernoulli, BernoulliMixture, LogisticPCA, RepeatVisits


def test_an_aspects_share_is_its_posterior_probability_of_writing_the_cell(noisy):
    row, column = np.argwhere(noisy.data.codes() == 0)[3]
    draws = noisy.posterior.isel(chain=0, observation=row, attribute=column)
    joint = draws["memberships"] * (1 - draws["profiles"])
    expected = joint / joint.sum("component")
    found = explain_cell(noisy, row, column, interval=0.5)
    assert found.attrs["value"] == 0
    assert found["share"].is_monotonic_decreasing
    np.testing.assert_allclose(found["share"].sort_index(), expected.mean("draw"), atol=1e-5)
    np.testing.assert_allclose(found["upper"].sort_index(), expected.quantile(0.75, "draw"), atol=1e-5)


def test_the_cause_that_speaks_for_the_value_explains_it(fit_at):
    weights = [[1, -1, 0, 1], [0, 0, 0, 1], [1, 1, 1, 0]]
    result = fit_at(MCMM(3), [[1, 0, 1, 1]] * 2, {"profiles": weights, "memberships": [[1, 0.9, 0]] * 2})
    shares = [explain_cell(result, 0, column)["share"][[0, 1, 2, "(none)"]] for column in range(4)]
    np.testing.assert_allclose(
        shares, [[1, 0, 0, 0], [1, 0, 0, 0], [0, 0, 0, 1], [1 / 1.9, 0.9 / 1.9, 0, 0]], atol=1e-5
    )


def test_under_noisy_or_the_leak_gets_the_ones_for_which_no_cause_fired(fit_at):
    params = {"profiles": [[0.6, 0], [0.5, 0]], "memberships": [[1, 0.4]] * 2, "leak": [0.2, 0.2]}
    found = explain_cell(fit_at(MCMM(2, "noisy_or"), [[1, 0]] * 2, params), 1, 0)
    silent = 0.4 * 0.8
    assert found.loc["(none)", "share"] == pytest.approx(silent * 0.2 / (1 - silent * 0.8), abs=1e-5)


@pytest.mark.parametrize(
    "model", [BernoulliMixture(2), LogisticPCA(2), RepeatVisits(AspectBernoulli(2), "site")], ids=repr
)
@pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")
def test_other_models_share_out_the_whole_cell(quiet_fit, model):
    result = quiet_fit(model, model.simulate(12, 6, seed=0).data, MAP(1, 0, max_iterations=20))
    found = explain_cell(result, result.params["observation"].item(2), 3, value=1)
    assert found["share"].sum() == pytest.approx(1, abs=1e-5)


def test_bad_calls_are_explained(noisy):
    with pytest.raises(ValueError, match="attribute must be one label among"):
        explain_cell(noisy, 0, "zebra")
    with pytest.raises(ValueError, match="value must be 0 or 1"):
        explain_cell(noisy, 0, 0, value=2)
