import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from inference import EM, SVI, Gibbs, check
from ppl_models import AspectBernoulli, BinaryMatrix

STATISTICS = ["row sums", "column sums", "pairwise co-occurrence", "calibration"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "method", [EM(), EM(draws=0), Gibbs(2, 100, 100, thin=2)], ids=["em", "point", "gibbs"]
)
@pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")
def test_the_planted_model_passes_and_too_few_components_fail(quiet_fit, planted, method):
    data = planted(4).data
    right, wrong = (check(quiet_fit(AspectBernoulli(k), data, method)) for k in (4, 3))
    assert list(right.index) == STATISTICS
    assert right["ok"].all()
    assert not wrong.loc["pairwise co-occurrence", "ok"]


@pytest.mark.long
def test_a_guides_own_error_does_not_fail_the_planted_model_on_a_large_table(quiet_fit):
    data = AspectBernoulli(3, (), (0.3, 2), 0.2).simulate(3000, 60, seed=0).data
    assert check(quiet_fit(AspectBernoulli(3), data, SVI()), draws=100)["ok"].all()


def test_the_worst_row_column_and_pair_are_named(sure_of, planted):
    data, params = planted(2, (200, 40))
    cells = data.to_frame().add_prefix("genus ").add_prefix("site ", axis=0)
    cells["genus 7"] = np.random.default_rng(0).permutation(cells["genus 7"])
    cells["genus 8"] = cells["genus 7"]
    params["profiles"][:, 7:9] = cells["genus 7"].mean()
    cells["genus 20"] = 1 - cells["genus 20"].mean().round()
    cells.loc["site 5"] = 1
    worst = check(sure_of(AspectBernoulli(2), cells, params))["worst"]
    assert worst["row sums"].startswith("site 5 (z = +")
    assert worst["column sums"].startswith("genus 20 (")
    assert worst["pairwise co-occurrence"].startswith("genus 7 & genus 8 (z = +")


@pytest.mark.slow
def test_one_row_far_out_is_named_but_raises_no_alarm(sure_of, planted):
    data, params = planted(2, (3000, 60))
    cells = data.to_frame()
    cells.loc[5] = 1
    found = check(sure_of(AspectBernoulli(2), cells, params))
    rows = found.loc["row sums"]
    assert rows["observed"] <= rows["upper"]
    assert (rows["ok"], rows["verdict"]) == (True, "is off for 1 of 3,000 rows")
    assert "'5' has 60 ones" in found.attrs["advice"]


@pytest.mark.parametrize("draws", [10, 250])
def test_the_verdict_follows_from_the_figures_beside_it(planted, draws):
    data = planted(2, (20, 8)).data
    found = pd.concat(
        check(AspectBernoulli(2, profile_prior=(0.5, beta)), data, draws=draws) for beta in (0.5, 1.5, 5)
    )
    within = (found["observed"] <= found["upper"] + 1e-9) & (found["largest_z"] <= found["z_limit"] + 1e-9)
    assert set(found["ok"]) == {True, False}
    assert list(found["ok"]) == list(within) == list(found["p_value"] > max(0.01, 1 / (draws + 1)))


def test_an_overconfident_model_fails_calibration(sure_of, planted):
    data, params = planted(2)
    overconfident = params | {"profiles": params["profiles"].round().clip(0.02, 0.98)}
    verdicts = [check(sure_of(AspectBernoulli(2), data, each))["ok"] for each in (params, overconfident)]
    assert [each["calibration"] for each in verdicts] == [True, False]


def test_a_single_column_has_no_pair_to_fail(sure_of):
    wrong = sure_of(
        AspectBernoulli(1), np.ones((30, 1)), {"profiles": [[0.1]], "memberships": np.ones((30, 1))}
    )
    found = check(wrong, draws=10)["ok"]
    assert (found["pairwise co-occurrence"], found["column sums"]) == (True, False)


@pytest.mark.slow
def test_p_values_are_uniform_when_the_data_come_from_the_prior():
    model = AspectBernoulli(2, profile_prior=(0.5, 1), membership_prior=0.5)
    p_values = pd.DataFrame(
        check(model, model.simulate(20, 8, seed=seed).data, draws=19, seed=seed)["p_value"]
        for seed in range(60)
    )
    assert (np.abs(p_values.mean() - 0.525) < 4 * np.sqrt(1 / 12 / 60)).all()


def test_a_prior_that_cannot_give_the_table_fails(planted):
    found = check(AspectBernoulli(3, profile_prior=(1, 30)), planted(3, (60, 30)).data, draws=50)
    assert not found["ok"].any()


def test_the_seed_alone_fixes_the_result(fit_at, planted):
    data, params = planted(2, (30, 10))
    thin = BinaryMatrix(sparse.csr_array(data.codes()))
    dense_fit, sparse_fit = (fit_at(AspectBernoulli(2), each, params) for each in (data, thin))
    pd.testing.assert_frame_equal(check(dense_fit), check(sparse_fit))
    assert not check(dense_fit).equals(check(dense_fit, seed=1))


def test_the_advice_tells_of_a_sample_of_rows(noisy):
    assert "a random 15 of the 40 rows" in check(noisy, max_rows=15).attrs["advice"]
    assert "a random" not in check(noisy).attrs["advice"]


def test_bad_calls_are_explained(noisy):
    for arguments in (noisy.model,), (noisy, noisy.data), ("fit.nc",):
        with pytest.raises(ValueError, match=r"check\(model, data\)"):
            check(*arguments)
    with pytest.raises(ValueError, match="draws"):
        check(noisy, draws=1)
