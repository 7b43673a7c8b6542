"""What the plain call gives, on tables that are not drawn from the model's prior."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from inference import EM, MAP, SVI, BinaryDecomposition, Gibbs, compare, effects, fit, load, phantoms, report
from ppl_models import MCMM, AspectBernoulli, BernoulliMixture, BinaryMatrix, LogisticPCA

pytestmark = pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")
BLOCKS = np.eye(3).repeat(15, 1)


def quiet_fit(*arguments):
    return fit(*arguments, seed=0, progress=False, n_jobs=1)


def drawn(shares, profiles, loss=0.0):
    rng = np.random.default_rng(0)
    return rng.random((len(shares), profiles.shape[1])) < (1 - rng.uniform(0, loss, (len(shares), 1))) * (
        shares @ profiles
    )


def shares_of(concentration, n_rows=200):
    return np.random.default_rng(1).dirichlet([concentration] * 3, n_rows)


@pytest.mark.parametrize(
    "method", [None, EM(), pytest.param(SVI(), marks=pytest.mark.slow)], ids=["default", "EM", "SVI"]
)
@pytest.mark.parametrize(("low", "high"), [(0.1, 0.7), (0, 1)])
def test_profiles_are_at_0_and_1_only_where_the_truth_is(low, high, method):
    truth = low + (high - low) * BLOCKS
    result = quiet_fit(AspectBernoulli(3), drawn(shares_of(0.15), truth), method)
    order = (truth @ result.params["profiles"].to_numpy().T).argmax(1)
    lower, upper = np.quantile(result.posterior["profiles"][:, :, order], (0.05, 0.95), axis=(0, 1))
    assert ((lower - 0.01 <= truth) & (truth <= upper + 0.01)).mean() >= 0.85
    assert np.abs(result.params["profiles"][order] - truth).mean() < 0.03


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mixing", "idle", "active"), [("signed", -0.6, 0.6), ("signed", -1, 1), ("noisy_or", 0, 0.6)]
)
def test_weights_are_at_their_bounds_only_where_the_truth_is(mixing, idle, active):
    rng, model = np.random.default_rng(0), MCMM(2, mixing)
    truth = rng.choice([idle, active], (2, 40)).astype(float)
    params = {"profiles": truth, "memberships": 1.0 * (rng.random((150, 2)) < 0.4)}
    params |= {"leak": np.full(40, 0.03)} if mixing == "noisy_or" else {}
    result = quiet_fit(model, model.simulate(150, 40, params=params, seed=0).data, MAP(restarts=2))
    order = (truth @ result.params["profiles"].to_numpy().T).argmax(1)
    lower, upper = np.quantile(result.posterior["profiles"][:, :, order], (0.05, 0.95), axis=(0, 1))
    assert ((lower - 0.01 <= truth) & (truth <= upper + 0.01)).mean() >= 0.85
    assert np.abs(result.params["profiles"][order] - truth).mean() < 0.08


@pytest.mark.parametrize(
    ("model", "most_terms", "chosen"),
    [
        (AspectBernoulli(3), 10**6, Gibbs),
        (BernoulliMixture(3), 10**6, Gibbs),
        (AspectBernoulli(3), 10**3, EM),
        pytest.param(LogisticPCA(2), 10**6, SVI, marks=pytest.mark.slow),
    ],
)
def test_the_method_follows_the_size_is_told_and_repeats_the_fit(model, most_terms, chosen, monkeypatch):
    monkeypatch.setattr("inference.solvers.generic.solver.Solver.most_sampled_terms", most_terms)
    cells = drawn(np.eye(3).repeat(15, 0), 0.1 + 0.8 * BLOCKS[:, ::2])
    result = quiet_fit(model, cells)
    assert type(result.method) is chosen
    assert f"{chosen.__name__} was chosen" in str(result.diagnostics())
    assert quiet_fit(model, cells, result.method).posterior.identical(result.posterior)
    assert BinaryDecomposition(model, random_state=0).fit(cells).result_.method == result.method


@pytest.mark.parametrize("model", [AspectBernoulli(4), MCMM(3)], ids=["aspects", "causes"])
def test_what_is_read_by_default_is_the_centre_of_its_interval(model):
    cells = drawn(shares_of(0.3, 70), 0.05 + 0.6 * BLOCKS, loss=0.7)
    result = quiet_fit(model, cells[:60], MAP(restarts=2))
    np.testing.assert_allclose(
        result.params["profiles"].values.ravel(), result.summary("profiles")["estimate"]
    )
    for rows in cells[:60], cells[60:]:
        np.testing.assert_allclose(
            result.transform(rows), result.transform(rows, interval=0.9)["estimate"], atol=1e-6
        )


def test_beside_a_phantom_profiles_are_those_of_the_fullest_rows(tmp_path):
    result = quiet_fit(AspectBernoulli(4), drawn(np.eye(3).repeat(60, 0), 0.8 * BLOCKS, loss=0.6), EM())
    highs = result.params["profiles"].max("component")
    assert highs.mean() == pytest.approx(0.8, abs=0.05)
    rebuilt = result.params["memberships"].to_numpy() @ result.params["profiles"].to_numpy()
    np.testing.assert_allclose(rebuilt, result.predict(), atol=0.05)
    assert "Some rows have far fewer ones" in str(result.diagnostics())
    result.save(tmp_path / "fit.nc")
    again = load(tmp_path / "fit.nc")
    assert again.params.identical(result.params)
    assert again.mode.identical(result.mode)
    new = np.eye(2, 45)
    np.testing.assert_array_equal(again.transform(new), result.transform(new))


@pytest.fixture(scope="module")
def along_a_slope():
    rng = np.random.default_rng(0)
    elev = rng.uniform(-1.7, 1.7, 200)
    shares = np.array([rng.dirichlet(2 * each) for each in softmax(np.outer(elev, [-1.5, 0, 1.5]), 1)])
    table = BinaryMatrix(drawn(shares, 0.1 + 0.7 * BLOCKS), metadata=pd.DataFrame({"elev": elev}))
    return quiet_fit(AspectBernoulli(3, covariates="elev"), table, EM())


def test_a_coefficient_excludes_zero_on_the_side_to_which_its_share_moves(along_a_slope):
    table = along_a_slope.summary("covariate_effect")
    change = effects(along_a_slope, "elev", values=[-1, 1])["estimate"].diff().to_numpy()[1::2]
    assert table["upper"].iloc[change.argmin()] < -0.5 < 0.5 < table["lower"].iloc[change.argmax()]
    assert sorted(table["estimate"]) == pytest.approx([-1.5, 0, 1.5], abs=0.4)


@pytest.mark.filterwarnings("ignore:.*outside the training range")
def test_predictions_grow_less_sure_beyond_the_training_range(along_a_slope):
    edge = along_a_slope.data.metadata["elev"].max()
    sites = pd.DataFrame({"elev": edge + np.array([0, 0.01, 1, 4])})
    found = along_a_slope.predict(BinaryMatrix(np.full((4, 45), np.nan), metadata=sites), interval=0.9)
    widths = (found["upper"] - found["lower"]).mean(axis=1)
    assert np.abs(found["estimate"].iloc[1] - found["estimate"].iloc[0]).max() < 0.005
    assert widths[0] < widths[2] < widths[3]
    assert found["estimate"].iloc[3].max() < found["estimate"].iloc[2].max()
    assert ((found["lower"] <= found["estimate"]) & (found["estimate"] <= found["upper"])).all(axis=None)


@pytest.mark.parametrize("loss", [0, 0.9])
def test_labels_that_name_every_component_get_a_phantom_if_rows_differ_in_fullness(loss, tmp_path):
    groups = np.arange(240) % 3
    labels = pd.DataFrame(
        {"group": pd.Series(list("abc")).iloc[groups].where(np.arange(240) < 24).to_numpy()}
    )
    table = BinaryMatrix(drawn(np.eye(3)[groups], 0.2 + 0.6 * BLOCKS, loss), metadata=labels)
    result = quiet_fit(AspectBernoulli(3, labels="group"), table, EM(restarts=2))
    assert len(result.components) - 3 == len(phantoms(result)) == bool(loss)
    assert (result.params["memberships"].to_numpy()[:, :3].argmax(1) == groups).mean() > 0.9
    result.save(tmp_path / "fit.nc")
    np.testing.assert_array_equal(load(tmp_path / "fit.nc").predict(), result.predict())


def test_the_report_repeats_the_warnings_of_a_comparison(tmp_path):
    cells = drawn(np.eye(3).repeat(15, 0), 0.1 + 0.8 * BLOCKS)
    with pytest.warns(UserWarning, match="largest tried") as caught:
        table = compare(
            [AspectBernoulli(k) for k in (1, 2, 3)], cells, EM(1, 20), folds=2, seed=0, progress=False
        )
    result = quiet_fit(AspectBernoulli(3), cells, EM(2, 20))
    page = report(result, tmp_path / "report.html", comparison=pd.DataFrame(table.to_dict())).read_text()
    assert all(str(each.message) in page for each in caught)
