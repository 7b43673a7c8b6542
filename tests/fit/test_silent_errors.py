"""Answers that once looked right and were not."""

import pickle

import joblib
import numpy as np
import pytest
import torch

from inference import EM, MAP, NUTS, SVI, ConvergenceWarning, Gibbs, fit, top_attributes
from ppl_models import MCMM, AspectBernoulli, BernoulliMixture, LogisticPCA
from tests.examples import FirstInhibits

pytestmark = pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")

QUICK = [EM(2, 60), SVI(60, draws=60, restarts=1), Gibbs(1, 20, 60, thin=4), NUTS(1, 8, 8, max_tree_depth=2)]
NOTHING = "explain nothing beyond the column means"


def quiet_fit(model, data, method):
    return fit(model, data, method, seed=0, progress=False, n_jobs=1)


@pytest.fixture(scope="module")
def thin_rows():
    """Each row says little, so that modes and means lie far apart, and many rows are alike."""
    return AspectBernoulli(3, (), (0.2, 2.0), 0.3).simulate(150, 14, seed=0).data.codes()


def test_an_estimate_and_its_interval_come_from_the_same_draws(thin_rows):
    result = quiet_fit(AspectBernoulli(3), thin_rows, EM())
    means = result.posterior["profiles"].astype(float).mean(("chain", "draw"))
    assert np.abs(means - result.mode["profiles"]).max() > 0.05
    np.testing.assert_allclose(result.params["profiles"], means)
    np.testing.assert_allclose(result.summary("profiles")["estimate"], means.to_numpy().ravel())
    leading = top_attributes(result, 3)
    np.testing.assert_allclose(
        leading["estimate"], means.to_numpy()[leading["component"], leading["attribute"]]
    )
    for table in leading, top_attributes(result, 3, by="distinctiveness"):
        assert table["estimate"].between(table["lower"], table["upper"]).all()


@pytest.mark.parametrize("method", QUICK, ids=lambda method: type(method).__name__)
def test_a_rows_place_changes_nothing(thin_rows, method):
    result = quiet_fit(AspectBernoulli(3), thin_rows[:120], method)
    order = np.random.default_rng(0).permutation(150)
    in_place = result.transform(thin_rows).to_numpy()
    np.testing.assert_allclose(result.transform(thin_rows[order]), in_place[order], atol=1e-6)
    np.testing.assert_allclose(result.transform(thin_rows[[7]]), in_place[[7]], atol=1e-6)
    new = np.unique(1 - thin_rows[120:], axis=0)
    np.testing.assert_allclose(result.predict(new[::-1]), result.predict(new)[::-1], atol=1e-6)


def noise(seed, shape=(120, 30)):
    rng = np.random.default_rng(seed)
    return rng.random(shape) < rng.beta(0.6, 1.5, shape[1])


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (AspectBernoulli(2), MAP()),
        (AspectBernoulli(2), MAP(draws=0)),
        (MCMM(2), MAP(2, 20)),
        (BernoulliMixture(2), Gibbs(2, 20, 40)),
        (LogisticPCA(1), SVI(100, draws=20, restarts=1)),
    ],
)
def test_a_fit_of_pure_noise_says_so(model, method):
    assert any(NOTHING in problem for problem in quiet_fit(model, noise(0), method).diagnostics().problems)


def test_a_fit_that_ignores_real_structure_says_so(sites):
    result = quiet_fit(AspectBernoulli(2, (), (1e5, 1e5), 1.0), sites, EM(2, 20))
    assert any("although the columns are related" in problem for problem in result.diagnostics().problems)


@pytest.mark.slow
def test_slow_progress_is_not_convergence(sites):
    with pytest.warns(ConvergenceWarning, match="learning_rate"):
        quiet_fit(
            AspectBernoulli(3), sites, SVI(450, draws=20, guide="amortized", learning_rate=1e-5, restarts=1)
        )


@pytest.mark.slow
@pytest.mark.parametrize("method", [MAP(2, 30), SVI(150, draws=30, restarts=2)], ids=["MAP", "SVI"])
def test_components_with_roles_keep_them(method):
    model, rng = FirstInhibits(3), np.random.default_rng(0)
    data, truth = model.simulate(80, 40, params={"memberships": rng.beta([0.3, 1, 1], 1, (80, 3))}, seed=0)
    result = quiet_fit(model, data, method)
    chances = model.probability({name: torch.tensor(value) for name, value in truth.items()}).numpy()
    assert result.params["memberships"].mean("observation").argmin("component") == 0
    assert np.abs(result.predict() - chances).mean(axis=None) < 0.6 * np.abs(chances - chances.mean(0)).mean()


def test_a_fit_pickles_without_the_functions_that_cannot(sites):
    result = quiet_fit(AspectBernoulli(2), sites, SVI(5, draws=5, restarts=1, callback=lambda *_: None))
    twin = pickle.loads(pickle.dumps(result))
    assert twin.method == SVI(5, draws=5, restarts=1)
    assert twin.predict().equals(result.predict())


def test_an_estimate_alone_refuses_loo_and_keeps_to_the_budget(sites, monkeypatch):
    with pytest.raises(ValueError, match="draws=0"):
        quiet_fit(AspectBernoulli(2), sites, EM(1, 0)).to_arviz(log_likelihood=True)
    monkeypatch.setenv("PPL_MODELS_MEMORY_GB", "0.000001")
    with pytest.raises(ValueError, match="memory budget"):
        quiet_fit(AspectBernoulli(2), sites, EM(1, 0))


@pytest.mark.long
def test_chains_that_come_back_from_processes_as_read_only_maps_go_on(sites):
    method = Gibbs(2, 0, 100)
    with joblib.parallel_config(backend="loky", n_jobs=2, max_nbytes=100):
        spread = fit(AspectBernoulli(3), sites, method, seed=0, progress=False, n_jobs=2)
    assert "Each draw is 4 sweeps" not in spread.run.notes[0]
    assert spread.posterior.identical(quiet_fit(AspectBernoulli(3), sites, method).posterior)
