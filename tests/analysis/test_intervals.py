"""``interval=`` against quantiles of the draws, and against quadrature for a new row."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from inference import EM, Gibbs, clean_memberships, expand_query, fit, noise_share
from ppl_models import AspectBernoulli

pytestmark = pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")

PROFILES = pd.DataFrame(0.05 + 0.85 * np.kron(np.eye(2), np.ones(6)), ["a", "b"], list("cdefghijklmn"))


@pytest.fixture(scope="module")
def cells():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        rng.random((50, 12)) < rng.dirichlet([1, 1, 1], 50)[:, :2] @ PROFILES.to_numpy(),
        columns=PROFILES.columns,
    )


@pytest.fixture(scope="module")
def result(cells):
    return fit(AspectBernoulli(3, "absence"), cells, Gibbs(1, 50, 200, thin=1), seed=0, progress=False)


def assert_summarises(table, draws):
    expected = draws.mean(0), *np.quantile(draws, (0.1, 0.9), axis=0)
    for part, values in zip(("estimate", "lower", "upper"), expected, strict=True):
        np.testing.assert_allclose(table[part], values, atol=1e-5)


def test_the_bounds_are_quantiles_of_the_draws(result, cells):
    shares, profiles = (
        result.raw_posterior[name].to_numpy()[0].astype(float) for name in ("memberships", "profiles")
    )
    assert_summarises(result.transform(cells, interval=0.8), result.posterior["memberships"].to_numpy()[0])
    assert_summarises(result.predict(interval=0.8), shares @ profiles)
    clean = shares[..., :2] / shares[..., :2].sum(-1, keepdims=True)
    assert_summarises(clean_memberships(result, interval=0.8), clean)
    level = np.quantile(shares[..., 2], 0.025, axis=1, keepdims=True)
    lost = ((shares[..., 2] - level) / (1 - level)).clip(min=0)
    assert_summarises(noise_share(result, interval=0.8).xs("absence", axis=1, level=1), lost)
    np.testing.assert_allclose(result.posterior["memberships"][0, ..., 2], lost, atol=1e-6)
    np.testing.assert_allclose(result.posterior["profiles"][0], profiles * (1 - level[..., None]), atol=1e-6)


def test_the_estimates_are_the_answers_without_an_interval(result):
    pd.testing.assert_frame_equal(result.predict(interval=0.5)["estimate"], result.predict())
    pd.testing.assert_frame_equal(noise_share(result, interval=0.5)["estimate"], noise_share(result))
    found = expand_query(result, "c d", top=3, interval=0.9)
    pd.testing.assert_series_equal(found["estimate"], expand_query(result, "c d", top=3), check_names=False)
    assert ((found["lower"] < found["estimate"]) & (found["estimate"] < found["upper"])).all()


def test_a_new_rows_interval_matches_quadrature(cells):
    model = AspectBernoulli(2, membership_prior=0.7, fixed_profiles=PROFILES)
    result = fit(model, cells, EM(restarts=1), seed=0, progress=False)
    row = np.array([1, 1, 1, 0, *[np.nan] * 4, 0, 0, 0, 1])
    shares = stats.beta.ppf((np.arange(4000) + 0.5) / 4000, 0.7, 0.7)
    ones = np.c_[shares, 1 - shares] @ PROFILES.to_numpy()
    weights = np.nanprod(row * ones + (1 - row) * (1 - ones), 1).cumsum()
    exact = np.interp([0.1, 0.9], weights / weights[-1], shares)
    copies = pd.DataFrame([row] * 50, columns=cells.columns)
    found = result.transform(copies, interval=0.8).xs("a", axis=1, level=1).mean()
    assert found[["lower", "upper"]].to_numpy() == pytest.approx(exact, abs=0.02)


def test_without_draws_the_bounds_are_missing_and_a_bad_interval_is_refused(result, cells):
    point = fit(AspectBernoulli(2), cells, EM(restarts=1, draws=0), seed=0, progress=False)
    assert point.transform(cells, interval=0.9)["lower"].isna().all(axis=None)
    for ask in result.predict, lambda **given: noise_share(result, **given):
        with pytest.raises(ValueError, match="interval"):
            ask(interval=90)
