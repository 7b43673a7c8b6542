"""Repeat visits, from the likelihood to the report."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse, special

from inference import (
    EM,
    MAP,
    NUTS,
    SVI,
    Gibbs,
    check,
    compare,
    denoise,
    detectability,
    expand_query,
    fit,
    load,
    occupancy,
    recovery_check,
    report,
    richness,
    suspect_cells,
)
from ppl_models import MCMM, AspectBernoulli, BernoulliMixture, BinaryMatrix, LogisticPCA, RepeatVisits

pytestmark = pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")

MODEL = RepeatVisits(AspectBernoulli(2), site="square", effort="log(hours)")


def quiet_fit(model, data, method):
    return fit(model, data, method, seed=0, progress=False, n_jobs=1)


@pytest.fixture(scope="module")
def survey():
    """120 sites with one to four visits of unequal effort, in no order, with missing cells; and the truth."""
    rng = np.random.default_rng(0)
    present = rng.random((120, 25)) < rng.dirichlet([0.3, 0.3], 120) @ rng.beta(0.5, 0.7, (2, 25))
    sites, detection = rng.permutation(np.repeat(np.arange(120), [1, 2, 3, 4] * 30)), rng.beta(4, 4, 25)
    log_hours = rng.normal(size=len(sites))
    log_hours = (log_hours - log_hours.mean()) / log_hours.std()
    found = special.expit(special.logit(detection) + 0.8 * log_hours[:, None])
    cells = pd.DataFrame(present[sites] & (rng.random(found.shape) < found), dtype=float).rename(
        index="v{}".format
    )
    metadata = pd.DataFrame(
        {"square": [f"Q{site}" for site in sites], "hours": np.exp(log_hours), "height": sites}, cells.index
    )
    data = BinaryMatrix(cells.mask(rng.random(cells.shape) < 0.05), metadata=metadata)
    return data, pd.DataFrame(present).rename(index="Q{}".format), detection


@pytest.fixture(scope="module")
def result(survey):
    return quiet_fit(MODEL, survey[0], Gibbs(2, 100, 200, thin=3))


def test_the_likelihood_sums_presence_out(survey):
    data = survey[0].take(slice(40))
    units, rng = MODEL.bind(data).data, np.random.default_rng(0)
    params = {"memberships": rng.dirichlet([1, 1], units.shape[0]), "profiles": rng.random((2, 25))}
    params |= {"detection": rng.random(25), "detection_effect": np.array([0.7])}
    hours = np.log(data.metadata["hours"].to_numpy())
    found = special.expit(
        special.logit(params["detection"]) + 0.7 * ((hours - hours.mean()) / hours.std())[:, None]
    )
    chances, codes, expected = params["memberships"] @ params["profiles"], data.codes(), np.zeros(units.shape)
    for (place, site), is_there in product(enumerate(units.observations), (0, 1)):
        own = (data.metadata["square"] == site).to_numpy()
        ones = is_there * found[own]
        records = np.select([codes[own] == 1, codes[own] == 0], [ones, 1 - ones], 1).prod(0)
        expected[place] += (chances[place] if is_there else 1 - chances[place]) * records
    tensors = {
        name: torch.tensor(value, dtype=torch.float64) for name, value in (params | units.facts).items()
    }
    np.testing.assert_allclose(
        MODEL.bind(data).cell_log_likelihood(tensors, torch.tensor(units.to_frame().to_numpy(float))),
        np.log(expected),
        atol=1e-9,
    )


@pytest.mark.slow
def test_detection_richness_and_what_was_missed_are_recovered(survey, result):
    _, present, detection = survey
    rates, totals, cleaned = detectability(result), richness(result), denoise(result)
    assert ((rates["lower"] <= detection) & (detection <= rates["upper"])).mean() >= 0.75
    assert result.summary("detection_effect").loc[
        "detection_effect[log(hours)]", "estimate"
    ] == pytest.approx(0.8, abs=0.15)
    assert present.sum(axis=1).loc[totals.index].between(totals["lower"], totals["upper"]).mean() > 0.85
    assert (totals["estimate"] - totals["recorded"]).sum() == pytest.approx(
        present.sum(axis=None) - totals["recorded"].sum(), rel=0.15
    )
    np.testing.assert_allclose(cleaned.sum(axis=1), totals["estimate"])
    unseen = occupancy(result).set_index(["observation", "attribute"])
    np.testing.assert_allclose(unseen["probability"], cleaned.stack().loc[unseen.index])
    top = suspect_cells(result, 5)
    assert set(top["ranked_by"]) == {"probability of noise"}
    np.testing.assert_allclose(
        top[["lower", "upper"]],
        unseen.loc[list(zip(top["observation"], top["attribute"], strict=True)), ["lower", "upper"]],
    )


@pytest.mark.slow
def test_a_blank_visit_is_predicted_from_its_sites_other_visits(survey, result):
    data = survey[0]
    rows = data.take(np.array([5, 2]))
    blank = BinaryMatrix(np.full(rows.shape, np.nan), metadata=rows.metadata.reset_index(drop=True))
    pd.testing.assert_frame_equal(result.predict(rows), result.predict().iloc[[5, 2]])
    np.testing.assert_allclose(result.predict(blank), result.predict(rows))
    assert list(result.transform(blank).index) == list(rows.metadata["square"])


def test_a_seen_species_is_predicted_by_its_own_detection(survey):
    data = survey[0]
    result = quiet_fit(replace(MODEL, site_detection=False), data, Gibbs(1, 10, 20, thin=1))
    draws, (site, hours) = result.posterior.astype(float), data.metadata[["square", "hours"]].iloc[5]
    seen = data.to_frame()[data.metadata["square"] == site].max() == 1
    slopes = (draws["detection_effect"] + draws["detection_slopes"]).sum("term")
    found = special.expit(special.logit(draws["detection"]) + slopes * np.log(hours)).mean(("chain", "draw"))
    np.testing.assert_allclose(result.predict().iloc[5][seen], found[seen.to_numpy()], atol=1e-5)


def test_a_visit_that_was_not_made_needs_no_effort(survey, tmp_path):
    made = survey[0].take(slice(60))
    cells, metadata = made.to_frame().copy(), made.metadata.copy()
    cells.loc["unmade"], metadata.loc["unmade", "square"] = np.nan, metadata["square"].iloc[0]
    planned = BinaryMatrix(cells, metadata=metadata)
    with_it, without = (quiet_fit(MODEL, table, EM(1, 0)) for table in (planned, made))
    np.testing.assert_allclose(with_it.predict()[:-1], without.predict(), atol=1e-4)
    with_it.save(tmp_path / "fit.nc")
    alone = load(tmp_path / "fit.nc").predict(planned.take(slice(60, 61)))
    np.testing.assert_allclose(alone, with_it.predict()[-1:])
    cells.iloc[-1, 0] = 0
    with pytest.raises(ValueError, match="'hours' is missing for 1 of 61 rows: 'unmade'"):
        quiet_fit(MODEL, BinaryMatrix(cells, metadata=metadata), EM(1, 0))


def test_a_new_site_is_folded_in(survey, result):
    data = survey[0]
    rows = data.take(np.flatnonzero(data.metadata["square"] == "Q3"))
    moved = BinaryMatrix(
        rows,
        observations=list("abcd"),
        metadata=rows.metadata.set_axis(list("abcd")).assign(
            square="new", hours=lambda m: m["hours"] * 1.001
        ),
    )
    assert np.abs(denoise(result, moved).loc["new"] - denoise(result).loc["Q3"]).max() < 0.1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("community", "method"),
    [
        (AspectBernoulli(2), EM(2, 20)),
        (AspectBernoulli(3, "absence"), Gibbs(1, 10, 20)),
        (AspectBernoulli(2), SVI(60, 60, 20, restarts=1)),
        (AspectBernoulli(2), NUTS(1, 8, 8, max_tree_depth=2)),
        (LogisticPCA(1), MAP(1, 10, max_iterations=30)),
        (AspectBernoulli(2), SVI(30, draws=10, restarts=1, guide="amortized")),
    ],
    ids=lambda value: type(value).__name__,
)
def test_every_method_fits_it_and_the_fit_comes_back_whole(survey, community, method, tmp_path):
    data = survey[0]
    result = quiet_fit(RepeatVisits(community, "square", effort="log(hours)"), data, method)
    assert list(result.params["observation"]) == list(data.metadata["square"].unique())
    frame, chances = data.to_frame(), result.predict()
    assert ((chances - frame) ** 2).mean(axis=None) < ((frame.mean() - frame) ** 2).mean(axis=None)
    result.save(tmp_path / "fit.nc")
    loaded = load(tmp_path / "fit.nc")
    assert (loaded.model, repr(loaded)) == (result.model, repr(result))
    pd.testing.assert_frame_equal(denoise(loaded), denoise(result))
    pd.testing.assert_frame_equal(loaded.data.to_frame(), frame)


@pytest.mark.slow
def test_sparse_visits_give_the_same_fit(survey):
    cells, metadata = survey[0].to_frame().to_numpy(), survey[0].metadata.reset_index(drop=True)
    dense, thin = (
        quiet_fit(MODEL, BinaryMatrix(each, metadata=metadata), EM(1, 0))
        for each in (cells, sparse.csr_array(cells))
    )
    assert dense.params.identical(thin.params)


@pytest.mark.slow
@pytest.mark.parametrize(("holdout", "unit"), [("cells", "visits"), ("rows", "sites")])
def test_compare_prefers_the_model_that_made_the_survey(survey, holdout, unit):
    models = [AspectBernoulli(2), RepeatVisits(AspectBernoulli(1), "square"), MODEL]
    found = compare(models, survey[0], EM(1, 30), folds=2, holdout=holdout, seed=0, progress=False, n_jobs=1)
    assert found["log_loss"].idxmin() == 2
    assert found["model"][2] == "RepeatVisits(AspectBernoulli(2), site='square', effort='log(hours)')"
    assert found.attrs["holdout"] == unit


@pytest.mark.slow
@pytest.mark.arviz
def test_checks_queries_and_the_report_work_on_sites(survey, result, tmp_path):
    assert check(result, draws=100)["ok"].all()
    assert len(check(MODEL, survey[0], draws=10)) == 4
    assert len(expand_query(result, [0], 3)) == 3
    assert (
        result.to_arviz(log_likelihood=True, draws=5)["log_likelihood"]["x"].shape[-1]
        == result.core.data.n_observed
    )
    quick = quiet_fit(MODEL, survey[0], EM(1, 30))
    assert recovery_check(quick, 0.5, progress=False, n_jobs=1)["auc"].idxmax() == "probability of noise"
    page = report(quick, tmp_path / "report.html", order_by="height").read_text()
    assert "expected to have missed" in page
    assert "Not shown" not in page


def test_a_simulated_survey_records_only_what_is_present():
    data, truth = RepeatVisits(AspectBernoulli(2)).simulate(
        400, 3, params={"detection": [0.2, 0.5, 0.9]}, seed=0, visits=2
    )
    present = truth["present"][data.metadata["site"]]
    assert not data.codes()[~present].any()
    np.testing.assert_allclose(data.column_ones / present.sum(0), [0.2, 0.5, 0.9], atol=0.1)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (
            lambda data: fit(MODEL, data.take(np.flatnonzero(~data.metadata["square"].duplicated()))),
            "visited twice",
        ),
        (lambda data: fit(MODEL, data.to_frame()), "site='square'.*metadata"),
        (
            lambda data: fit(
                MODEL, BinaryMatrix(data, metadata=data.metadata.replace({"square": {"Q0": None}}))
            ),
            "missing for the visits",
        ),
        (lambda data: fit(RepeatVisits(AspectBernoulli(2), "square", effort="hour"), data), "hours"),
        (lambda data: fit(RepeatVisits(MCMM(2), "square"), data, Gibbs()), "MAP, SVI, NUTS"),
        (lambda data: RepeatVisits(BernoulliMixture(2)), "takes AspectBernoulli"),
        (lambda data: RepeatVisits(4), "model must be"),
        (lambda data: RepeatVisits(AspectBernoulli(2, "absence", effort="hours")), "give it to RepeatVisits"),
        (lambda data: denoise(quiet_fit(MODEL, data, EM(1, 0)), detection=0.5), "measure it themselves"),
        (lambda data: detectability(quiet_fit(AspectBernoulli(1), data, EM(1, 0))), "RepeatVisits"),
        (lambda data: richness(quiet_fit(AspectBernoulli(1), data, EM(1, 0))), "no account"),
    ],
)
def test_what_cannot_work_says_why(survey, call, words):
    with pytest.raises(ValueError, match=words):
        call(survey[0])


def test_sites_that_are_float32_keep_the_names_that_they_print_as():
    metadata = pd.DataFrame({"site": np.float32([1.1, 1.1, 2.7])})
    sites = RepeatVisits(AspectBernoulli(2), "site").bind(BinaryMatrix(np.eye(3), metadata=metadata)).data
    assert list(sites.observations) == ["1.1", "2.7"]
