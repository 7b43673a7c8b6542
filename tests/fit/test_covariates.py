"""Covariates, labels and fixed profiles as a user meets them."""

import json

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import sparse
from scipy.special import softmax
from sklearn.naive_bayes import BernoulliNB

from inference import (
    EM,
    MAP,
    NUTS,
    SVI,
    BinaryDecomposition,
    Gibbs,
    check,
    compare,
    denoise,
    effects,
    expand_query,
    fit,
    load,
    plots,
    report,
)
from ppl_models import MCMM, AspectBernoulli, BernoulliMixture, BinaryMatrix, RepeatVisits, datasets

pytestmark = pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")

NAMES, SLOPES = ["alpine", "forest", "meadow"], np.array([2.0, 0.0, -2.0])
PROFILES = pd.DataFrame(0.05 + 0.85 * np.kron(np.eye(3), np.ones(8)), NAMES, [f"sp{n}" for n in range(24)])
FOREST = PROFILES.loc[["forest"]]
QUICK = EM(restarts=1, draws=30)


@pytest.fixture(scope="module")
def sites():
    rng = np.random.default_rng(0)
    elev = np.linspace(-1.5, 1.5, 120)
    shares = np.array([rng.dirichlet(0.3 * np.exp(SLOPES * each)) for each in elev])
    cells = pd.DataFrame(rng.random((120, 24)) < shares @ PROFILES.to_numpy(), columns=PROFILES.columns)
    cells = cells.astype(float).mask(rng.random(cells.shape) < 0.05).rename(index="plot {}".format)
    is_named = (shares.max(1) > 0.9) & (rng.random(120) < 0.3)
    metadata = {
        "elev": 1500 + 500 * elev,
        "soil": rng.choice(["lime", "$peat$"], 120),
        "kind": np.where(is_named, np.array(NAMES)[shares.argmax(1)], None),
        "strongest": np.array(NAMES)[shares.argmax(1)],
    }
    return BinaryMatrix(cells, metadata=pd.DataFrame(metadata, cells.index))


def quiet_fit(model, data, method=QUICK):
    return fit(model, data, method, seed=0, progress=False, n_jobs=1)


def unvisited(**columns):
    metadata = pd.DataFrame(columns).rename(index="new {}".format)
    return BinaryMatrix(pd.DataFrame(np.nan, metadata.index, PROFILES.columns), metadata=metadata)


@pytest.fixture(scope="module")
def result(sites):
    return quiet_fit(
        AspectBernoulli(3, covariates="elev + soil", labels="kind"), sites, Gibbs(2, 50, 100, thin=1)
    )


def concentrations(result, elev, soil):
    """Of shape (draw, component), straight from the model's own draws."""
    draws, known = result.posterior.assign(result.raw_posterior), result.data.metadata
    is_lime = known["soil"] == "lime"
    terms = (
        (elev - known["elev"].mean()) / known["elev"].std(ddof=0),
        ((soil == "lime") - is_lime.mean()) / is_lime.std(ddof=0),
    )
    slopes = draws["covariate_effect"].sel(covariate=["elev", "soil[lime]"]).to_numpy()
    return (draws["membership_alpha"].to_numpy() * np.exp(slopes @ terms)).reshape(-1, 3)


def expected_shares(result, elev, soil):
    return softmax(np.log(concentrations(result, elev, soil)), 1)


@pytest.mark.slow
@pytest.mark.arviz
def test_effects_are_the_draws_expected_shares_averaged_over_the_other_covariates(result, sites):
    found = effects(result, "elev", values=[900], interval=0.8)
    draws = np.mean([expected_shares(result, 900, soil) for soil in sites.metadata["soil"]], 0)
    assert list(found) == ["component", "value", "estimate", "lower", "upper"]
    assert list(found["component"]) == NAMES
    expected = [draws.mean(0), *np.quantile(draws, (0.1, 0.9), axis=0)]
    np.testing.assert_allclose(found.iloc[:, 2:].T, expected, rtol=1e-4)


def test_the_bands_follow_the_true_gradient_and_an_idle_covariate_does_nothing(result):
    found = effects(result, "elev", interval=0.99)
    truth = softmax(np.outer(SLOPES, np.linspace(-1.5, 1.5, 41)), 0).ravel()
    assert found["estimate"].to_numpy() == pytest.approx(truth, abs=0.15)
    by_soil = effects(result, "soil").groupby("component")
    assert (by_soil["lower"].max() < by_soil["upper"].min()).all()


@pytest.mark.arviz
def test_a_row_without_cells_is_predicted_from_its_covariates(result):
    new = unvisited(elev=[2200.0], soil=["lime"])
    profiles = result.posterior["profiles"].to_numpy().reshape(-1, 3, 24)
    expected = np.einsum("dk,dkt->dt", expected_shares(result, 2200, "lime"), profiles).mean(0)
    np.testing.assert_allclose(result.predict(new).iloc[0], expected, rtol=1e-4)


@pytest.mark.arviz
def test_covariates_and_some_cells_give_the_posterior_that_importance_sampling_does(result):
    new, rng = unvisited(elev=1700 + np.arange(20) / 100, soil=["lime"] * 20), np.random.default_rng(0)
    cells, seen = new.to_frame(), [0, 1, 16, 17]
    cells.iloc[:, seen] = [0, 0, 1, 1]
    profiles, expected = result.posterior["profiles"].to_numpy().reshape(-1, 3, 24), []
    for gamma, profile in zip(concentrations(result, 1700, "lime"), profiles, strict=True):
        ones = rng.dirichlet(gamma, 3000) @ profile
        weights = np.abs([1, 1, 0, 0] - ones[:, seen]).prod(1)
        expected.append(weights @ ones / weights.sum())
    found = result.predict(BinaryMatrix(cells, metadata=new.metadata)).mean()
    np.testing.assert_allclose(found, np.mean(expected, 0), atol=0.02)
    assert found["sp20"] > result.predict(new)["sp20"].mean() + 0.2


def assert_recovers(result, sites, low="meadow", high="alpine"):
    curves = effects(result, "elev", values=[800, 2200]).pivot(
        index="value", columns="component", values="estimate"
    )
    assert curves.loc[800, low] > 0.6 > 0.3 > curves.loc[2200, low]
    assert curves.loc[2200, high] > 0.6 > 0.3 > curves.loc[800, high]
    chances = result.predict(unvisited(elev=[800, 2200]))
    assert chances.iloc[0, 16:].mean() > 0.5 > chances.iloc[1, 16:].mean()


METHODS = {
    "EM": QUICK,
    "torch": EM(restarts=1, draws=0, compiled=False),
    "likelihood": EM(restarts=1, draws=0, use_prior=False),
    "Gibbs": Gibbs(1, 30, 30, thin=1),
    "batches": SVI(steps=40, batch_size=32, restarts=1, draws=30),
    "amortized": pytest.param(
        SVI(steps=300, guide="amortized", restarts=1, draws=30), marks=pytest.mark.long
    ),
    "NUTS": pytest.param(NUTS(1, 60, 30, max_tree_depth=4), marks=pytest.mark.long),
}


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS.values(), ids=list(METHODS))
@pytest.mark.parametrize("kind", [AspectBernoulli, BernoulliMixture])
def test_all_that_is_known_holds_under_every_method_and_is_saved(kind, method, sites, tmp_path):
    phantoms = {"phantoms": "absence"} if kind is AspectBernoulli else {}
    known = {"covariates": "elev", "labels": "kind", "fixed_profiles": FOREST.iloc[:, ::-1]}
    result = quiet_fit(kind(3 + len(phantoms), **known, **phantoms), sites, method)
    assert list(result.components[:3]) == ["alpine", "meadow", "forest"]
    np.testing.assert_allclose(result.params["profiles"].sel(component="forest"), FOREST.iloc[0], rtol=1e-6)
    shares, labels = result.transform(sites).iloc[:, :3], sites.metadata["kind"].dropna()
    assert min(shares.loc[row, label] / shares.loc[row].sum() for row, label in labels.items()) > 0.999
    assert (shares.idxmax(axis=1) == sites.metadata["strongest"]).mean() > 0.85
    assert_recovers(result, sites)
    result.save(tmp_path / "fit.nc")
    again, new = load(tmp_path / "fit.nc"), unvisited(elev=[1000])
    assert again.model == result.model
    pd.testing.assert_frame_equal(again.predict(new), result.predict(new))


@pytest.mark.slow
@pytest.mark.parametrize(
    "method", [MAP(restarts=2, draws=30), METHODS["Gibbs"], METHODS["batches"]], ids=type
)
def test_covariates_move_the_activities_of_mcmm(method, sites):
    result = quiet_fit(MCMM(3, "noisy_or", covariates="elev"), sites, method)
    assert_recovers(result, sites, *result.params["profiles"].to_numpy()[:, [20, 4]].argmax(0))


@pytest.mark.slow
def test_repeat_visits_take_the_covariates_and_labels_of_their_sites(sites):
    rng, cells = np.random.default_rng(0), sites.to_frame()
    frame = pd.concat([cells * (rng.random(cells.shape) < 0.7) for _ in range(2)], ignore_index=True)
    metadata = pd.concat([sites.metadata.rename_axis("site").reset_index()] * 2, ignore_index=True)
    model = RepeatVisits(AspectBernoulli(3, covariates="elev", labels="kind", fixed_profiles=FOREST), "site")
    result = quiet_fit(model, BinaryMatrix(frame, metadata=metadata))
    assert effects(result, "elev", values=[2200]).set_index("component").loc["alpine", "estimate"] > 0.6
    chances = result.predict(unvisited(elev=[2200], site=["summit"]), interval=0.9)
    assert chances["estimate"].iloc[0, :8].mean() == pytest.approx(0.7 * 0.85, abs=0.1)
    assert (chances["lower"] < chances["upper"]).all(axis=None)
    assert denoise(result).shape == sites.shape
    assert result.diagnostics().notes
    metadata.loc[3, "elev"] = 0
    with pytest.raises(ValueError, match="'elev' differs between the visits to the sites 'plot 3'"):
        quiet_fit(model, BinaryMatrix(frame, metadata=metadata))


@pytest.mark.long
def test_a_nearly_empty_sparse_table_takes_them_too(sites):
    cells = sparse.hstack([sparse.csr_array(sites.to_frame().fillna(0)), sparse.eye_array(120, 2000)])
    table = BinaryMatrix(cells.tocsr(), metadata=sites.metadata.reset_index(drop=True))
    result = quiet_fit(AspectBernoulli(3, covariates="elev", labels="kind"), table)
    assert effects(result, "elev", values=[2200]).set_index("component")["estimate"].idxmax() == "alpine"


def test_profiles_may_all_be_fixed(sites):
    result = quiet_fit(AspectBernoulli(3, fixed_profiles=PROFILES), sites)
    assert (result.transform(sites).idxmax(axis=1) == sites.metadata["strongest"]).mean() > 0.85


@pytest.mark.slow
@pytest.mark.parametrize("holdout", ["cells", "rows"])
def test_compare_prefers_the_covariate_that_matters(sites, holdout):
    few = BinaryMatrix(sites.to_frame().iloc[:, ::3], metadata=sites.metadata)
    models = [AspectBernoulli(3, covariates=each) for each in ("soil", "elev")]
    scores = compare(models, few, QUICK, folds=2, holdout=holdout, seed=0, progress=False, n_jobs=1)
    assert list(scores["recommended"]) == [False, True]


def test_a_gibbs_checkpoint_resumes_to_the_draws_of_an_unbroken_run(sites, tmp_path):
    model = AspectBernoulli(3, covariates="elev", labels="kind", fixed_profiles=FOREST)
    quiet_fit(model, sites, Gibbs(1, 5, 5, thin=1, checkpoint=tmp_path / "run"))
    resumed, whole = (
        quiet_fit(model, sites, Gibbs(1, 5, 10, thin=1, checkpoint=path)) for path in (tmp_path / "run", None)
    )
    xr.testing.assert_equal(resumed.posterior, whole.posterior)


@pytest.mark.slow
def test_the_estimator_reads_a_frames_covariates_but_never_the_labels_of_new_rows(sites):
    frame = sites.to_frame().join(sites.metadata[["elev", "kind"]])
    estimator = BinaryDecomposition(
        AspectBernoulli(3, covariates="elev", labels="kind"), QUICK, random_state=0
    )
    shares = estimator.fit(frame).transform(frame)
    np.testing.assert_array_equal(estimator.transform(frame.assign(kind="forest")), shares)
    assert estimator.transform(frame.assign(elev=2200))[:, 0].mean() > shares[:, 0].mean()
    assert estimator.score(frame) > estimator.score(frame.assign(elev=frame["elev"].to_numpy()[::-1]))


def test_labels_that_the_cells_do_not_follow_are_a_problem(sites, result):
    assert "would still go to their own" in " ".join(result.diagnostics().notes)
    metadata = pd.DataFrame({"team": [*"abc" * 8, *[None] * 96]}).sample(frac=1, random_state=0)
    shuffled = BinaryMatrix(sites, metadata=metadata.set_axis(sites.observations))
    assert "may mislead" in " ".join(
        quiet_fit(AspectBernoulli(3, labels="team"), shuffled).diagnostics().problems
    )


def test_the_plot_draws_the_table(result):
    curves, ax = effects(result, "elev"), plots.effects(result, "elev")
    np.testing.assert_allclose(np.concatenate([line.get_ydata() for line in ax.lines]), curves["estimate"])
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert (band.min(), band.max()) == (curves["lower"][:41].min(), curves["upper"][:41].max())
    plt.close(ax.figure)


@pytest.mark.long
def test_the_other_analyses_and_the_report_take_such_a_fit(result, tmp_path):
    assert set(expand_query(result, "sp0 sp1", top=5).index) < set(PROFILES.columns[:8])
    assert len(check(result))
    report(result, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "expected membership by soil" in page
    assert "known members" in page


def changed(sites, **columns):
    return BinaryMatrix(sites, metadata=sites.metadata.assign(**columns))


@pytest.mark.parametrize(
    ("options", "columns", "message"),
    [
        ({"covariates": "elev"}, {"elev": [np.nan, *range(119)]}, "'elev'.*'plot 0'"),
        ({"covariates": "elev"}, {"elev": 3}, "elev.*constant"),
        ({"covariates": "elve"}, {}, "'elve'.*Did you mean 'elev'"),
        ({"covariates": "__import__('os').getcwd()"}, {}, "covariates="),
        ({"labels": "knid"}, {}, "Did you mean 'kind'"),
        ({"labels": "kind"}, {"kind": None}, "No row has a label"),
        ({"labels": "kind", "phantoms": "absence"}, {}, "Use at least 4"),
        ({"labels": ["a", "b"]}, {}, "name of a metadata column"),
        ({"fixed_profiles": FOREST.iloc[:, 1:]}, {}, "lacks 1 of the table's 24 attributes: 'sp0'"),
        ({"fixed_profiles": 2 * FOREST}, {}, "1.8 for 'forest' and 'sp8'"),
        ({"fixed_profiles": FOREST.to_numpy()}, {}, "must be a DataFrame"),
    ],
)
def test_bad_input_is_named(sites, options, columns, message):
    with pytest.raises(ValueError, match=message):
        quiet_fit(AspectBernoulli(3, **options), changed(sites, **columns))


def test_bad_new_rows_and_bad_questions_are_named(result, sites):
    for rows, message in [
        (unvisited(elev=[900, 900], soil=["lime", "clay"]), "unknown category 'clay' in row 'new 1'"),
        (unvisited(elev=[900, None], soil=["lime", "lime"]), "'elev'.*'new 1'"),
        (unvisited(elev=[900]), "'soil'"),
        (unvisited(elev=[900], soil=["lime"], kind=["bog"]), "unknown label 'bog' in rows 'new 0'"),
    ]:
        with pytest.raises(ValueError, match=message):
            result.predict(rows)
    with pytest.warns(UserWarning, match="'elev'.*'new 0'.*extrapolated"):
        result.predict(unvisited(elev=[4000], soil=["lime"]))
    with pytest.raises(ValueError, match="Did you mean 'elev'"):
        effects(result, "elve")
    with pytest.raises(ValueError, match="no covariates"):
        effects(quiet_fit(AspectBernoulli(2), sites), "elev")


@pytest.mark.parametrize("guide", ["normal", "low_rank", "amortized"])
@pytest.mark.parametrize("kind", [AspectBernoulli, BernoulliMixture])
def test_svi_needs_no_free_profile(sites, kind, guide):
    result = quiet_fit(kind(3, fixed_profiles=PROFILES), sites, SVI(20, draws=10, restarts=1, guide=guide))
    np.testing.assert_allclose(result.params["profiles"], PROFILES, atol=1e-6)
    assert (
        result.params["memberships"].to_pandas().idxmax(axis=1) == sites.metadata["strongest"]
    ).mean() > 0.8


@pytest.mark.parametrize("kind", [AspectBernoulli, BernoulliMixture])
def test_new_rows_may_carry_a_components_new_name_or_its_old_one(sites, kind, tmp_path):
    renamed = quiet_fit(kind(3, labels="kind"), sites).rename_components({"alpine": "high"})
    renamed.save(tmp_path / "fit.nc")
    for result in renamed, load(tmp_path / "fit.nc"), renamed.rename_components({"forest": "wood"}):
        assert (result.transform(unvisited(kind=["high", "alpine"]))["high"] > 0.99).all()
    with pytest.raises(ValueError, match="unknown label 'low'"):
        renamed.transform(unvisited(kind=["low"]))


def test_a_formula_in_a_saved_fit_is_checked_like_any_other(result, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result.save("fit.nc")
    with xr.open_datatree("fit.nc", engine="h5netcdf", mask_and_scale=False) as tree:
        record = json.loads(tree.load().attrs["ppl_models_record"])
    record["model"]["arguments"]["covariates"] = "open('made', 'w')"
    tree.attrs["ppl_models_record"] = json.dumps(record)
    tree.to_netcdf("edited.nc", engine="h5netcdf")
    with pytest.raises(ValueError, match="covariates="):
        load("edited.nc")
    assert not (tmp_path / "made").exists()


@pytest.mark.long
def test_three_faunas_peak_at_different_ages(shared_data):
    model = AspectBernoulli(4, "absence", covariates="cr(age_ma, df=5)")
    curves = effects(quiet_fit(model, datasets.local("paleo_273x202"), EM()), "age_ma", clean=True)
    peaks = curves.loc[curves.groupby("component")["estimate"].idxmax()].sort_values("value")
    assert peaks["value"].diff().min() > 4
    assert peaks["lower"].min() > 0.6


@pytest.mark.long
def test_a_tenth_of_the_labels_classify_the_posts_as_well_as_naive_bayes(shared_data):
    posts = datasets.local("news4_full")
    groups, codes = posts.metadata["group"], posts.codes()
    is_given = np.random.default_rng(0).permutation(len(groups)) < len(groups) // 10
    table = BinaryMatrix(posts, metadata=groups.where(is_given).to_frame())
    result = quiet_fit(AspectBernoulli(5, "absence", labels="group"), table, EM(draws=0))
    ours = result.transform(table)[groups.unique()].idxmax(axis=1)
    theirs = BernoulliNB().fit(codes[is_given], groups[is_given]).predict(codes)
    assert (ours == groups)[~is_given].mean() >= (theirs == groups)[~is_given].mean()
