import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import torch
from pyro import poutine

from inference import EM, MAP, SVI, Gibbs, fit
from ppl_models import MCMM, AspectBernoulli, BernoulliMixture

pytestmark = [pytest.mark.arviz, pytest.mark.filterwarnings("ignore::UserWarning")]


@pytest.fixture(scope="module")
def az():
    import arviz

    return arviz


def elpd(loo):
    return float(loo.elpd if hasattr(loo, "elpd") else loo.elpd_loo)


def test_arviz_summarises_a_fit_as_we_do(az, by_gibbs):
    theirs = az.summary(by_gibbs.idata, var_names=["profiles"], round_to="none")
    ours = by_gibbs.summary("profiles")
    assert list(theirs.index) == list(ours.index)
    np.testing.assert_allclose(theirs["mean"].astype(float), ours["estimate"], atol=1e-5)
    # In float32 ArviZ breaks the tie between the two draws beside the median, by rounding.
    exact = az.rhat(by_gibbs.posterior[["profiles"]].astype(float))["profiles"]
    np.testing.assert_allclose(exact.to_numpy().ravel(), ours["r_hat"], atol=1e-6)


def test_draws_around_a_mode_are_marked(by_em):
    assert by_em.idata["posterior"].attrs["draws"] == "around_mode"


def test_pointwise_values_cover_the_observed_cells(by_em, sites):
    idata = by_em.to_arviz(log_likelihood=True, posterior_predictive=True, draws=50)
    posterior, cells = idata["posterior"], sites.to_frame().to_numpy()
    chances = (posterior["memberships"].to_numpy().astype(float) @ posterior["profiles"].to_numpy())[
        ..., ~np.isnan(cells)
    ]
    recorded = cells[~np.isnan(cells)]
    np.testing.assert_array_equal(idata["observed_data"]["x"], recorded)
    np.testing.assert_allclose(
        np.exp(idata["log_likelihood"]["x"]), np.where(recorded, chances, 1 - chances), atol=1e-6
    )
    replicates = idata["posterior_predictive"]["x"].to_numpy()
    assert replicates.shape == (1, 50, sites.n_observed)
    assert np.corrcoef(replicates.mean((0, 1)), chances.mean((0, 1)))[0, 1] > 0.97


@pytest.mark.slow
def test_totals_are_the_sums_of_the_replicated_cells(az, by_em, sites):
    cells, totals = (by_em.to_arviz(posterior_predictive=kind, draws=20) for kind in (True, "totals"))
    summed = cells["posterior_predictive"]["x"].astype(int).groupby("cell_attribute").sum()
    drawn = totals["posterior_predictive"]
    np.testing.assert_array_equal(drawn["column_totals"].sel(attribute=summed["cell_attribute"]), summed)
    np.testing.assert_array_equal(drawn["row_totals"].sum("observation"), summed.sum("cell_attribute"))
    np.testing.assert_array_equal(totals["observed_data"]["row_totals"], sites.to_frame().sum(axis=1))


@pytest.mark.slow
@pytest.mark.parametrize("log_likelihood", [True, "rows"])
def test_one_object_serves_loo_and_the_plots_of_the_totals(az, by_em, log_likelihood):
    both = by_em.to_arviz(log_likelihood=log_likelihood, posterior_predictive="totals", draws=50)
    assert elpd(az.loo(both)) == elpd(az.loo(by_em.to_arviz(log_likelihood=log_likelihood, draws=50)))
    plt.close("all")
    (az.plot_ppc if hasattr(az, "plot_ppc") else az.plot_ppc_dist)(both)
    assert [bool(panel.lines) for panel in plt.gcf().axes] == [True, True]
    plt.close("all")


@pytest.mark.parametrize(
    "asked", [{"log_likelihood": "row"}, {"log_likelihood": "totals"}, {"posterior_predictive": "rows"}]
)
def test_an_unknown_kind_of_group_is_refused(by_em, asked):
    with pytest.raises(ValueError, match=f"{next(iter(asked))} must be True, False or"):
        by_em.to_arviz(**asked)


@pytest.mark.parametrize("model", [AspectBernoulli(2), BernoulliMixture(2)], ids=repr)
def test_the_log_likelihood_by_rows_is_that_of_each_row_with_a_cell(az, model, sites):
    cells = sites.to_frame().astype(float)
    cells.iloc[3] = np.nan
    idata = fit(model, cells, EM(1, 50), seed=0, progress=False).to_arviz(log_likelihood="rows")
    draws = {name: each.to_numpy()[0].astype(float) for name, each in idata["posterior"].data_vars.items()}
    x = cells.to_numpy()

    def chance_of_rows(chances):
        return np.where(np.isnan(x), 1, np.where(x == 1, chances, 1 - chances)).prod(-1)

    if "weights" in draws:
        expected = (draws["weights"][..., None] * chance_of_rows(draws["profiles"][:, :, None])).sum(1)
    else:
        expected = chance_of_rows(draws["memberships"] @ draws["profiles"])
    found, has_cell = idata["log_likelihood"]["x"], cells.notna().any(axis=1).to_numpy()
    assert list(found["observation"]) == list(cells.index[has_cell])
    np.testing.assert_allclose(found[0], np.log(expected)[:, has_cell], atol=1e-4)
    assert np.isfinite(elpd(az.loo(idata)))


@pytest.mark.parametrize("kind", [AspectBernoulli, BernoulliMixture])
def test_loo_is_exact_and_trusted_where_fixed_profiles_settle_a_cell(az, kind):
    rng = np.random.default_rng(0)
    profiles = pd.DataFrame(rng.uniform(0.05, 0.95, (2, 6)), ["a", "b"])
    profiles[0], profiles[1] = 0.3, 0.0
    cells = rng.random((20, 6)) < rng.dirichlet([0.5, 0.5], 20) @ profiles.to_numpy()
    method = Gibbs(chains=2, draws=200, thin=1)
    result = fit(kind(2, fixed_profiles=profiles), cells, method, seed=0, progress=False, n_jobs=1)
    loo = az.loo(result.to_arviz(log_likelihood=True), pointwise=True)
    pointwise, k = (
        each.to_numpy().reshape(cells.shape)
        for each in (loo.elpd_i if hasattr(loo, "elpd_i") else loo.loo_i, loo.pareto_k)
    )
    np.testing.assert_allclose(pointwise[:, 0], np.log(np.where(cells[:, 0], 0.3, 0.7)), atol=1e-6)
    assert (k[:, :2] < 0.5).all()


@pytest.mark.slow
def test_loo_and_compare_prefer_the_planted_model(az, by_gibbs, sites):
    others = {
        "one aspect": (AspectBernoulli(1), EM()),
        "two classes": (BernoulliMixture(2), Gibbs(chains=2, draws=100, thin=1)),
        "one cause": (MCMM(1), MAP(restarts=1)),
        "two aspects": (AspectBernoulli(2), SVI(draws=200)),
    }
    fits = {
        name: fit(model, sites, method, seed=0, progress=False) for name, (model, method) in others.items()
    }
    scored = {
        name: each.to_arviz(log_likelihood=True) for name, each in (fits | {"planted": by_gibbs}).items()
    }
    assert np.isfinite(elpd(az.loo(scored["planted"])))
    assert az.compare(scored).index[0] == "planted"


@pytest.mark.slow
def test_arviz_draws_its_predictive_and_trace_plots(az, by_gibbs):
    idata = by_gibbs.to_arviz(posterior_predictive=True, draws=20)
    plt.close("all")
    (az.plot_ppc_pava if hasattr(az, "plot_ppc_pava") else az.plot_ppc)(idata)
    az.plot_trace(idata, var_names=["membership_alpha"])
    assert len(plt.get_fignums()) == 2
    plt.close("all")


def test_arviz_alone_opens_a_saved_fit(az, by_gibbs, sites, tmp_path):
    by_gibbs.save(tmp_path / "fit.nc")
    opened = az.from_netcdf(tmp_path / "fit.nc")
    np.testing.assert_array_equal(opened["posterior"]["profiles"], by_gibbs.posterior["profiles"])
    np.testing.assert_array_equal(opened["observed_data"]["x"], sites.to_frame())
    assert len(az.summary(opened, var_names=["membership_alpha"])) == 3


@pytest.mark.slow
def test_the_prior_plots_and_psens_work(az, by_gibbs):
    idata = by_gibbs.to_arviz(
        log_likelihood="rows", posterior_predictive="totals", prior=True, log_prior=True
    )
    assert set(idata["prior"].data_vars) == set(idata["log_prior"].data_vars) == set(by_gibbs.posterior)
    if hasattr(az, "plot_ppc"):
        az.plot_dist_comparison(idata, var_names=["high_share"])
        az.plot_ppc(idata, group="prior", num_pp_samples=5)
        found = az.psens(idata, var_names=["high_share"], component="prior")
    else:
        az.plot_prior_posterior(idata, var_names=["high_share"])
        az.plot_ppc_dist(idata, group="prior_predictive", num_samples=5)
        found = az.psense(idata, var_names=["high_share"], group="prior")["high_share"]
    plt.close("all")
    assert np.isfinite(found).all()


@pytest.mark.parametrize("kind", [AspectBernoulli, BernoulliMixture, MCMM])
def test_the_log_prior_is_the_programs_and_the_prior_follows_the_covariates(sites, kind):
    model = kind(2, profile_prior=(2, 2), membership_prior=3, covariates="age")
    result = fit(model, sites, Gibbs(1, 2, 2), seed=0, progress=False)
    idata = result.to_arviz(prior=True, log_prior=True)
    values = {
        name: torch.tensor(result.posterior.assign(result.raw_posterior)[name].values[0, 1])
        for name in idata["log_prior"].data_vars
    }
    trace = poutine.trace(poutine.condition(model.hierarchical, values)).get_trace(sites)
    trace.compute_log_prob()
    for name in values:
        assert idata["log_prior"][name][0, 1].item() == pytest.approx(
            trace.nodes[name]["log_prob_sum"].item(), rel=1e-3
        )
    shares, effect = (idata["prior"][name].values[0] for name in ("memberships", "covariate_effect"))
    rise = (shares[:, 30:] - shares[:, :30]).mean(1)
    assert np.corrcoef(rise @ [1, -1], effect[..., 0] @ [1, -1])[0, 1] > 0.7
    assert idata["prior_predictive"]["x"].shape == (1, 100, sites.n_observed)
