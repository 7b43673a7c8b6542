"""A new row's answer is its own, and is that of the exact posterior."""

import numpy as np
import pandas as pd
import pytest
import torch

from inference import MAP, Fit, denoise, fit
from ppl_models import MCMM, AspectBernoulli, BernoulliMixture, BinaryMatrix, LogisticPCA, RepeatVisits

pytestmark = pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")
QUICK = MAP(restarts=1, draws=20, max_iterations=30)


def table(n_rows, n_columns, density, seed):
    rng = np.random.default_rng(seed)
    chances = rng.dirichlet([0.3] * 3, n_rows) @ rng.beta(0.5, 0.5, (3, n_columns)) * 2 * density
    cells = np.where(rng.random(chances.shape) < density / 10, np.nan, rng.random(chances.shape) < chances)
    return BinaryMatrix(cells, metadata=pd.DataFrame({"elev": rng.normal(size=n_rows).clip(-1, 1)}))


@pytest.mark.parametrize(
    ("model", "n_columns", "density"),
    [
        (AspectBernoulli(3), 20, 0.4),
        (AspectBernoulli(3, phantoms=("absence",), covariates="elev"), 20, 0.4),
        (AspectBernoulli(3), 1200, 0.005),
        (MCMM(2), 20, 0.4),
        (MCMM(2, "noisy_or"), 1200, 0.005),
        (BernoulliMixture(2), 20, 0.4),
        (LogisticPCA(2), 20, 0.4),
    ],
    ids=["aspects", "covariates", "sparse", "causes", "sparse causes", "classes", "any model"],
)
def test_a_row_gets_the_same_answer_alone_in_company_and_in_any_order(model, n_columns, density):
    result = fit(model, table(40, n_columns, density, 0), QUICK, seed=0, progress=False, n_jobs=1)
    new = table(37, n_columns, density, 1)
    together = result.predict(new, interval=0.9).to_numpy()
    for rows in np.arange(37)[::-1], np.array([20]), np.array([3, 36, 17]):
        np.testing.assert_allclose(result.predict(new.take(rows), interval=0.9), together[rows], atol=1e-6)


@pytest.fixture(scope="module")
def survey():
    data = RepeatVisits(AspectBernoulli(2)).simulate(30, 15, seed=0).data
    effort = np.random.default_rng(0).uniform(1, 3, data.shape[0])
    data = BinaryMatrix(data, metadata=data.metadata.assign(hours=effort))
    model = RepeatVisits(AspectBernoulli(2), effort="hours")
    return fit(model, data.take(slice(60)), QUICK, seed=0, progress=False, n_jobs=1), data


def relabelled(data, rows):
    some = data.take(rows)
    return BinaryMatrix(some.to_frame().reset_index(drop=True), metadata=some.metadata.reset_index(drop=True))


@pytest.mark.filterwarnings("ignore:effort")
def test_the_order_and_company_of_visits_change_nothing(survey):
    result, data = survey
    rows = np.arange(60, 90)
    together = result.predict(data.take(rows)).to_numpy()
    np.testing.assert_allclose(result.predict(relabelled(data, rows[::-1])), together[::-1], atol=1e-6)
    np.testing.assert_allclose(result.predict(data.take(rows[6:9])), together[6:9], atol=1e-6)


def test_training_visits_under_other_labels_count_once(survey):
    result, data = survey
    again = denoise(result, relabelled(data, np.array([14, 13, 30, 31, 32])))
    np.testing.assert_allclose(again, denoise(result).loc[again.index], atol=1e-6)


@pytest.mark.parametrize("n_columns", [12, 1500], ids=["dense", "nearly empty"])
@pytest.mark.parametrize("phantoms", [(), ("absence",)])
def test_new_rows_have_the_mean_that_importance_sampling_gives(n_columns, phantoms):
    rng, model = np.random.default_rng(0), AspectBernoulli(3, phantoms=phantoms)
    profiles = rng.beta(0.3, 0.3 + n_columns / 20, (3, n_columns))
    profiles[:, :4] = [[0.7, 0.1, 0.3, 0.02], [0.05, 0.6, 0.3, 0.09], [0.2, 0.01, 0.8, 0.05]]
    profiles[3 - len(phantoms) :] = 0
    training = rng.random((30, n_columns)) < profiles.mean(0)
    sites = {"profiles": profiles[: 3 - len(phantoms)], "memberships": np.full((30, 3), 1 / 3)}
    sites |= {"membership_alpha": np.array([0.4, 0.2, 0.7])} | {"signal_alpha": np.array(2.0)}
    draws = {name: torch.tensor(value).expand(200, *value.shape) for name, value in sites.items()}
    rows = (rng.random((40, n_columns)) < rng.dirichlet([0.5] * 3, 40) @ profiles).astype(float)
    rows[:, 2], rows[::2, 8:11] = np.nan, np.nan
    found = Fit.from_draws(model, training, draws).transform(rows, interval=0.9)["estimate"].to_numpy()

    shares = rng.dirichlet([0.4, 0.2, 0.7], 20_000)
    if phantoms:
        kept = rng.beta(2.0, 0.7, (20_000, 1))
        shares = np.c_[kept * rng.dirichlet([0.4, 0.2], 20_000), 1 - kept]
    chances = (shares @ profiles).clip(1e-300)
    logs = (rows == 1) @ np.log(chances).T + (rows == 0) @ np.log1p(-chances).T
    weights = np.exp(logs - logs.max(1, keepdims=True))
    errors = found - weights @ shares / weights.sum(1, keepdims=True)
    # An sd of 0.25 over about 100 effective draws leaves 0.025 in a row, and 0.004 in the mean of 40.
    assert errors.std() < 0.03
    assert np.abs(errors.mean(0)).max() < 0.012
