"""Space, time, groups and traits, as a user meets them. No table here comes from the model's prior."""

import numpy as np
import pandas as pd
import pytest
import torch
from pyro import poutine
from pyro.infer import Predictive
from scipy import special, stats

import inference as analyses
from inference import EM, MAP, NUTS, SVI, BinaryDecomposition, Fit, Gibbs, compare, fit, load, plots
from ppl_models import MCMM, AspectBernoulli, BernoulliMixture, BinaryMatrix

pytestmark = pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")

N_ROWS, N_COLUMNS = 150, 30
QUICK = {"seed": 0, "progress": False}
SHORT = Gibbs(1, 40, 100, thin=2)
RANGE = "gp(x, y)_range"


def east_share(x, y):
    return special.expit(3 * np.sin(x / 25 - 2) + (y - 50) / 40)


@pytest.fixture(scope="module")
def survey():
    """Two communities. Heavy species keep to the eastern one, and a farm shifts its plots a little."""
    rng = np.random.default_rng(0)
    sites = pd.DataFrame(rng.uniform(0, 100, (N_ROWS, 2)), columns=["x", "y"])
    sites = sites.assign(farm=rng.choice(list("abcdef"), N_ROWS), year=rng.integers(2001, 2010, N_ROWS))
    sites = sites.assign(soil=rng.choice(["lime", "peat", "sand"], N_ROWS), noise=rng.normal(size=N_ROWS))
    east = special.expit(special.logit(east_share(sites["x"], sites["y"])) + 1.5 * (sites["soil"] == "peat"))
    east = rng.beta(8 * east, 8 * (1 - east))[:, None]
    species = pd.DataFrame({"mass": rng.normal(size=N_COLUMNS), "hue": rng.normal(size=N_COLUMNS)})
    species["family"] = rng.choice(list("pqrs"), N_COLUMNS)
    is_heavy = (species["mass"] > 0).to_numpy()
    cells = rng.random((N_ROWS, N_COLUMNS)) < 0.05 + 0.75 * np.where(is_heavy, east, 1 - east)
    return BinaryMatrix(cells, metadata=sites, attribute_metadata=species)


@pytest.fixture(scope="module")
def spatial(survey):
    result = fit(AspectBernoulli(2, covariates="soil + noise + gp(x, y) + (1|farm)"), survey, SHORT, **QUICK)
    heavy = result.params["profiles"].to_numpy()[:, survey.attribute_metadata["mass"] > 0].mean(1)
    return result.rename_components(np.where(heavy == heavy.max(), "east", "west"))


def unvisited(like, **columns):
    metadata = pd.DataFrame({"soil": "lime", "noise": 0.0, "farm": "a", "year": 2003} | columns)
    return BinaryMatrix(pd.DataFrame(np.nan, metadata.index, like.attributes), metadata=metadata)


def widths(table):
    return (table["upper"] - table["lower"]).to_numpy()


def test_the_field_is_found(spatial):
    points = pd.DataFrame(np.random.default_rng(1).uniform(5, 95, (60, 2)), columns=["x", "y"]).assign(
        soil="lime"
    )
    found = analyses.effects(spatial, ["x", "y", "soil"], values=points).query("component == 'east'")
    truth = east_share(points["x"], points["y"]).to_numpy()
    assert np.abs(found["estimate"] - truth).mean() < 0.08
    assert list(found) == ["component", "x", "y", "soil", "estimate", "lower", "upper"]
    assert len(analyses.effects(spatial, ["x", "y"])) == 2 * 41**2


def test_far_from_all_sites_the_field_is_its_prior(spatial):
    places = pd.DataFrame({"x": [90, 1e4, 1e6, -1e6], "y": 50})
    found = analyses.effects(spatial, ["x", "y"], values=places).query("component == 'east'")
    assert widths(found)[1] > 3 * widths(found)[0]
    np.testing.assert_allclose(found["estimate"].iloc[2], found["estimate"].iloc[3], atol=1e-6)


def test_units_and_origin_change_only_the_ranges_units(survey):
    metres = survey.metadata.assign(x=lambda rows: 1024 * rows["x"], y=lambda rows: 1024 * rows["y"] + 2**22)
    tables, model = (survey, BinaryMatrix(survey, metadata=metres)), AspectBernoulli(2, covariates="gp(x, y)")
    near, far = (
        fit(model, each, Gibbs(1, 40, 200, thin=2), **QUICK).summary(RANGE).iloc[0] for each in tables
    )
    assert near["lower"] < far["estimate"] / 1024 < near["upper"]
    assert 30 < near["estimate"] < 400


def test_degrees_are_kilometres_across_the_date_line():
    rows = pd.DataFrame({"lon": [179.5, -179.5, 179.5, 179.5], "lat": [60, 60, 61, 60]})
    bound = AspectBernoulli(2, covariates="gp(lon, lat, degrees=True)").bind(
        BinaryMatrix(np.eye(4), metadata=rows)
    )
    np.testing.assert_allclose(
        np.unique(bound.terms[0].knots.distances.round(3)), [0, 55.6, 111.2, 123.9], atol=0.1
    )


def test_the_prior_of_a_field_and_of_a_group_is_as_the_manual_states(float64):
    rows = pd.DataFrame({"year": [1.0, 2, 4, 4, 8], "farm": list("aabbc")})
    model, table = MCMM(2, covariates="gp(year) + (1|farm)"), BinaryMatrix(np.eye(5), metadata=rows)
    with poutine.seed(rng_seed=0):
        trace = poutine.trace(model).get_trace(like=table)
    trace.compute_log_prob()
    value = {name: site["value"].numpy() for name, site in trace.nodes.items() if "log_prob" in site}
    knots = model.bind(table).terms[0].knots.points
    scaled = 12**0.5 * np.abs(knots - knots.T) / value["gp(year)_range"]
    covariance = value["gp(year)_amplitude"] ** 2 * (
        0.9999 * (1 + 0.85 * scaled) * np.exp(-scaled) + 1e-4 * np.eye(4)
    )
    at_knots, elsewhere = value["gp(year)"][:, :-1], value["gp(year)"][:, -1]
    expected = {
        "gp(year)": stats.multivariate_normal(cov=covariance).logpdf(at_knots).sum()
        + stats.norm(0, value["gp(year)_amplitude"]).logpdf(elsewhere).sum(),
        "gp(year)_range": stats.lognorm(1.2, 1.5, 7 / 4).logpdf(value["gp(year)_range"]),
        "1|farm": stats.norm(0, value["1|farm_scale"]).logpdf(value["1|farm"]).sum(),
        "1|farm_scale": stats.lognorm(1.2, 0, np.exp(-0.5)).logpdf(value["1|farm_scale"]),
    }
    assert {name: trace.nodes[name]["log_prob"].item() for name in expected} == pytest.approx(expected)
    prior = trace.nodes["memberships"]["fn"].base_dist
    pull = at_knots[:, (rows[["year"]].to_numpy() == knots.T).argmax(1)] + value["1|farm"][:, [0, 0, 1, 1, 2]]
    np.testing.assert_allclose((prior.concentration1 / prior.concentration0).log(), pull.T, atol=1e-9)


def test_a_new_place_is_kriged_from_the_knots():
    rows = pd.DataFrame({"year": [0.0, 1, 3, 4, 6]})
    term = AspectBernoulli(2, covariates="gp(year)").bind(BinaryMatrix(np.eye(5), metadata=rows)).terms[0]
    new, knots, reach = np.array([2.2, 7, 30]), term.knots.points[:, 0], 4.0
    scaled = 12**0.5 * np.abs(np.r_[knots, new][:, None] - knots) / reach
    among, across = np.split((1 + 0.85 * scaled) * np.exp(-scaled), [5])
    weights = np.linalg.solve(among, across.T).T
    given = {
        term.fact: torch.tensor(term.facts(pd.DataFrame({"year": new}))),
        term.range: torch.tensor(reach),
    }
    found = term.pull(given | {term.coefficient: torch.eye(6)})
    np.testing.assert_allclose(found, np.c_[weights, np.sqrt(1 - (weights * across).sum(1))], atol=0.015)


def test_a_new_level_is_predicted_less_surely_than_a_known_one():
    rng = np.random.default_rng(0)
    farm, is_east = np.arange(120) % 12, np.arange(20) < 10
    east = special.expit(rng.normal(0, 2, 12))[farm, None]
    table = BinaryMatrix(
        rng.random((120, 20)) < 0.05 + 0.8 * np.where(is_east, east, 1 - east),
        metadata=pd.DataFrame({"farm": farm}),
    )
    result = fit(AspectBernoulli(2, covariates="(1|farm)"), table, SHORT, **QUICK)
    known, new = widths(analyses.effects(result, "farm", values=[3, 99]))[:2]
    assert known < 0.3 < 0.6 < new
    assert 0.8 < result.summary("1|farm_scale")["estimate"].item() < 3


def test_nested_groups_tell_a_sites_plot_from_its_namesake_elsewhere():
    rows = pd.DataFrame({"site": list("aaaabbbb"), "plot": [1, 1, 2, 2] * 2})
    bound = AspectBernoulli(2, covariates="(1 | site/plot) + (1|site)").bind(
        BinaryMatrix(np.eye(8), metadata=rows)
    )
    assert {term.coefficient: term.labels[:-1] for term in bound.terms} == {
        "1|site": ("a", "b"),
        "1|site:plot": ("a:1", "a:2", "b:1", "b:2"),
    }


@pytest.mark.parametrize("model", [AspectBernoulli, BernoulliMixture])
def test_a_species_without_records_is_predicted_from_its_traits(survey, model):
    traits = survey.attribute_metadata
    hidden, lacking = traits["mass"].abs().nlargest(4).index, traits["mass"].abs().nsmallest(2).index
    traits.loc[lacking, ["mass", "family"]] = np.nan
    cells = survey.to_frame()
    cells[hidden] = np.nan
    table = BinaryMatrix(cells, attribute_metadata=traits)
    result = fit(model(2, traits="mass + hue + (1|family)"), table, SHORT, **QUICK)
    chances, truth = result.predict()[hidden], survey.to_frame()[hidden]
    assert chances.corrwith(truth).min() > 0.3
    assert chances.std().min() > 0.1
    assert result.params["profiles"].shape == (2, N_COLUMNS)
    rises = analyses.effects(result, "mass", values=[-1, 1]).groupby("component")["estimate"].diff().dropna()
    assert rises.min() < -0.2 < 0.2 < rises.max()
    assert analyses.importance(result).index[0] == "mass"


def test_the_terms_are_ranked_and_contrasted(spatial):
    shares = analyses.importance(spatial)
    assert list(shares.index[:2]) == ["gp(x, y)", "soil"]
    assert shares["estimate"].sum() == pytest.approx(1)
    assert shares.loc[["noise", "1|farm"], "upper"].max() < 0.05
    assert analyses.importance(spatial, by="attribute").sum(axis=1).to_numpy() == pytest.approx(1)
    gaps = analyses.contrasts(spatial, "soil").set_index(["component", "value", "against"]).loc["east"]
    assert gaps.loc[("peat", "lime"), "lower"] > 0 > gaps.loc[("sand", "peat"), "upper"]
    levels = analyses.effects(spatial, "soil").set_index(["component", "value"]).loc["east", "estimate"]
    assert gaps.loc[("sand", "lime"), "estimate"] == pytest.approx(levels["sand"] - levels["lime"])


@pytest.mark.parametrize("model", [AspectBernoulli, BernoulliMixture, MCMM])
def test_a_response_is_the_prediction_of_an_unvisited_site(survey, model):
    result = fit(model(2, covariates="gp(x, y) + (1|farm)"), survey, SHORT, **QUICK)
    sites = unvisited(survey, x=[10.0, 80], y=[30.0, 60])
    expected, points = result.predict(sites), sites.metadata[["x", "y", "farm"]]
    found = analyses.responses(result, list(points), values=points)
    np.testing.assert_allclose(
        found["estimate"], expected.to_numpy().T.ravel(), atol=0.08 if model is MCMM else 1e-5
    )
    total = analyses.responses(result, list(points), values=points, total=True)
    np.testing.assert_allclose(total["estimate"], found.groupby("x")["estimate"].sum(), rtol=0.02)
    assert expected.diff().iloc[1].abs().mean() > 0.3


EVERYTHING = {"covariates": "soil + gp(x, y) + gp(year) + (1|farm)", "traits": "mass + (1|family)"}
MODELS = {
    "aspects": AspectBernoulli(3, "absence", effort="noise + gp(noise) + (1|farm)", **EVERYTHING),
    "mixture": BernoulliMixture(2, **EVERYTHING),
    "mcmm": MCMM(2, covariates=EVERYTHING["covariates"]),
}
METHODS = [
    MAP(2, 20),
    MAP(2, 0),
    SVI(30, 20, 20, restarts=2),
    Gibbs(2, 5, 10, thin=1),
    NUTS(1, 4, 4, max_tree_depth=2),
]


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS, ids=lambda method: f"{type(method).__name__}-{method.draws}")
@pytest.mark.parametrize("name", MODELS)
def test_every_term_works_under_every_method_and_is_saved(survey, name, method, tmp_path):
    result = fit(MODELS[name], survey.take(slice(40)), method, n_jobs=1, **QUICK)
    result.save(tmp_path / "fit.nc")
    new = survey.take(slice(40, 44))
    for rows in new, unvisited(survey, x=[-50.0, 50], y=50.0, farm="z", noise=0.1):
        pd.testing.assert_frame_equal(load(tmp_path / "fit.nc").predict(rows), result.predict(rows))
        assert result.predict(rows).stack().between(0, 1).all()
    assert analyses.importance(result)["estimate"].sum() == pytest.approx(1)
    assert result.priors[RANGE] > 0


def test_a_checkpoint_goes_on_as_an_unbroken_run(survey, tmp_path):
    table, model = survey.take(slice(40)), MODELS["aspects"]
    for draws in 3, 6:
        resumed = fit(model, table, Gibbs(1, 3, draws, thin=1, checkpoint=tmp_path / "c.npz"), **QUICK)
    whole = fit(model, table, Gibbs(1, 3, 6, thin=1), **QUICK)
    np.testing.assert_array_equal(
        resumed.sample_stats["total_log_likelihood"], whole.sample_stats["total_log_likelihood"]
    )


@pytest.mark.parametrize("name", MODELS)
def test_the_program_runs_in_parallel_and_its_draws_make_a_fit(survey, name):
    table, model = survey.take(slice(20)), MODELS[name]
    with poutine.seed(rng_seed=0):
        draws = Predictive(model.hierarchical, num_samples=3, parallel=True)(like=table)
    assert Fit.from_draws(model, table, draws).posterior["gp(year)"].shape[:3] == (1, 3, model.n_components)


def test_the_estimator_takes_places_from_its_columns(survey):
    frame = survey.to_frame().rename(columns=str).join(survey.metadata[["x", "y", "farm"]])
    model = AspectBernoulli(2, covariates="gp(x, y) + (1|farm)")
    estimator = BinaryDecomposition(model=model, method=EM(2, 20), random_state=0).fit(frame[:100])
    assert estimator.score(frame[100:]) > estimator.score(frame[100:].assign(x=100 - frame["x"])) + 0.02


@pytest.mark.slow
@pytest.mark.parametrize(
    ("holdout", "by", "better"),
    [
        ("blocks", None, {"covariates": "gp(x, y)"}),
        ("groups", "farm", {"covariates": "gp(x, y)"}),
        ("columns", None, {"traits": "mass"}),
    ],
)
def test_compare_holds_out_blocks_groups_and_columns(survey, holdout, by, better):
    models = [AspectBernoulli(2), AspectBernoulli(2, **better)]
    found = compare(models, survey, EM(2, 40), folds=3, holdout=holdout, by=by, **QUICK)
    assert list(found["recommended"]) == [False, True]
    assert found["log_loss"][0] == pytest.approx(found["baseline"][0], abs=0.04)
    assert found["difference"][0] > 3 * found["se"][0]
    assert [label.get_text() for label in plots.comparison(found).get_yticklabels()] == list(found["model"])


def test_check_finds_space_that_the_model_leaves_out(survey, spatial):
    without = analyses.check(fit(AspectBernoulli(2), survey, SHORT, **QUICK), draws=100)
    assert not without.loc["correlation in space", "ok"]
    assert without.loc["correlation in time", "ok"]
    assert analyses.check(spatial, draws=100)["ok"].all()


def test_a_map_draws_the_effects(spatial):
    axes = plots.map(spatial, "x", "y", components="east", others="average")
    mesh = axes[0, 0].collections[0]
    corners = np.asarray(mesh.get_coordinates())
    centres = pd.DataFrame(((corners[:-1, :-1] + corners[1:, 1:]) / 2).reshape(-1, 2), columns=["x", "y"])
    expected = analyses.effects(spatial, ["x", "y"], values=centres).query("component == 'east'")
    np.testing.assert_allclose(mesh.get_array().ravel(), expected["estimate"], atol=1e-4)
    np.testing.assert_allclose(axes[0, 1].collections[0].get_array().ravel(), widths(expected), atol=1e-4)
    assert len(axes[0, 1].collections[1].get_offsets()) == N_ROWS


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("gp(gap, y)", "'gap' is missing for 1 of 6 rows"),
        ("gp(text, y)", "'text' must hold numbers"),
        ("gp(same, same)", "a single location"),
        ("gp(y, x, degrees=True)", "Give the longitude first"),
        ("gp(x, degrees=True)", "a longitude and then a latitude"),
        ("gp(x, y, k=10)", "needs no knots"),
        ("gp()", "1 to 3 columns"),
        ("y:gp(x)", "a term of its own"),
        ("gp(x) * y", "a term of its own"),
        ("(1|same)", "a single level"),
        ("(1|x)", "a level for each of the 6 rows"),
        ("(y|text)", "shifts the level only"),
        ("1|text", "in brackets"),
        ("(1|log(x))", "A group names columns"),
        ("(1|txt)", "Did you mean 'text'"),
    ],
)
def test_bad_places_and_groups_are_refused(formula, message):
    rows = pd.DataFrame(
        {"x": np.arange(6) + 100.0, "y": np.arange(6) ** 2, "same": 1, "text": ["N", "S"] * 3}
    )
    table = BinaryMatrix(np.eye(6), metadata=rows.assign(gap=[1, 2, 3, np.nan, 5, 6]))
    with pytest.raises(ValueError, match=message):
        AspectBernoulli(2, covariates=formula).bind(table)


def test_traits_need_attribute_metadata():
    with pytest.raises(ValueError, match="Give it attribute_metadata"):
        AspectBernoulli(2, traits="mass").bind(np.eye(3))
