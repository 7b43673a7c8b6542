"""Detection that follows the season, the observer and abundance, and the answers that rest on it."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import special

from inference import (
    EM,
    MAP,
    NUTS,
    SVI,
    Gibbs,
    check,
    detectability,
    fit,
    load,
    next_visit,
    occupancy,
    plots,
    report,
    richness,
    visits_needed,
)
from ppl_models import MCMM, AspectBernoulli, BinaryMatrix, RepeatVisits

pytestmark = pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")

QUICK = {"seed": 0, "progress": False}
SHORT = Gibbs(1, 60, 150, thin=2)
SITE = ["point", "year"]
N_POINTS, N_SPECIES = 50, 24


@pytest.fixture(scope="module")
def survey():
    """Four visits in each of three years. Species 0 arrives late, species 1 declines, and Kim finds less."""
    rng = np.random.default_rng(0)
    visits = pd.DataFrame(product(range(N_POINTS), (2001, 2002, 2003), range(4)), columns=[*SITE, "visit"])
    visits["date"] = 20 * visits["visit"] + rng.integers(20, size=len(visits))
    visits["observer"] = rng.choice(["Ada", "Bo", "Kim", "Lu"], len(visits))
    chances = rng.dirichlet([0.4, 0.4], 3 * N_POINTS) @ rng.beta(0.6, 0.8, (2, N_SPECIES))
    chances[:, 0], chances[:, 1] = 0.8, np.tile([0.9, 0.5, 0.1], N_POINTS)
    present, logits = (
        rng.random(chances.shape) < chances,
        np.tile(rng.normal(0, 0.7, N_SPECIES), (len(visits), 1)),
    )
    logits[:, 0] = (visits["date"] - 45) / 8
    detection = special.expit(logits - (visits[["observer"]].to_numpy() == "Kim"))
    cells = present.repeat(4, 0) & (rng.random(logits.shape) < detection)
    traits = pd.DataFrame({"mass": rng.lognormal(size=N_SPECIES)})
    return BinaryMatrix(cells, metadata=visits, attribute_metadata=traits), present, detection


@pytest.fixture(scope="module")
def seasonal(survey):
    return fit(
        RepeatVisits(AspectBernoulli(2), SITE, effort="date + (1|observer)"), survey[0], SHORT, **QUICK
    )


def test_a_sites_likelihood_is_the_sum_over_all_that_may_be_there(float64):
    records, dates = np.array([[1, 0], [0, 0], [1, 0], [0, 1]]), np.array([-1.0, 1, -1, 1])
    table = BinaryMatrix(records, metadata=pd.DataFrame({"site": list("aaab"), "date": dates}))
    bound = RepeatVisits(AspectBernoulli(1), effort="date").bind(table)
    values = {
        "memberships": [[1.0]] * 2,
        "profiles": [[0.7, 0.4]],
        "detection": [0.3, 0.6],
        "detection_effect": [0.5],
        "detection_slopes": [[0.2], [-0.9]],
        "detection_1|site": [0.4, -0.3, 9.0],
        "abundance_effect": 2.0,
        "abundance_persistence": 0.25,
    }
    params = {
        name: torch.tensor(each, dtype=torch.float64) for name, each in (values | bound.data.facts).items()
    }
    found = bound.cell_log_likelihood(params, torch.tensor(bound.data.codes(), dtype=torch.float64))[0].exp()
    for species, chance in enumerate(values["profiles"][0]):
        logits = (
            special.logit(values["detection"][species])
            + (0.5 + values["detection_slopes"][species][0]) * dates[:3]
            + 0.4
        )
        total = (1 - chance) * (not records[:3, species].any())
        for lasting, *flags in product((0, 1), repeat=7):
            is_kept, own = np.reshape(flags, (2, 3))
            draws, detection = (
                np.r_[lasting, own],
                special.expit(logits + 2 * (np.where(is_kept, lasting, own) - 0.5)),
            )
            weight = np.where(draws, chance, 1 - chance).prod() * np.where(is_kept, 0.25, 0.75).prod()
            total += chance * weight * np.where(records[:3, species], detection, 1 - detection).prod()
        assert found[species].item() == pytest.approx(total)


def test_a_late_arrival_has_its_own_curve(seasonal):
    curves = detectability(seasonal, "date", values=[10, 70]).pivot(
        index="attribute", columns="value", values="estimate"
    )
    assert curves.loc[0, 10] < 0.1 < 0.8 < curves.loc[0, 70]
    assert (curves[70] - curves[10]).drop(0).abs().mean() < 0.08
    axes = plots.detectability(seasonal, "date")
    assert axes[0].get_title("left") == "0"
    np.testing.assert_allclose(axes[0].lines[0].get_ydata(), detectability(seasonal, "date", 0)["estimate"])


def test_the_poor_observer_is_found(seasonal):
    by_observer = detectability(seasonal, "observer").groupby("value")["estimate"].mean()
    assert by_observer["Kim"] < by_observer.drop("Kim").min() - 0.1


def test_detectability_and_richness_hold_the_truth(seasonal, survey):
    _, present, detection = survey
    found, counts = detectability(seasonal).iloc[1:], richness(seasonal)
    assert np.abs(found["estimate"] - detection.mean(0)[1:])[found["sites"] > 30].mean() < 0.05
    assert ((counts["lower"] <= present.sum(1)) & (present.sum(1) <= counts["upper"])).mean() > 0.85
    assert counts.index[4] == "1 2002"


def test_occupancy_by_year_is_corrected_for_detection(seasonal, survey):
    found = occupancy(seasonal, by="year")
    truth = survey[1].reshape(N_POINTS, 3, -1).mean(0).T.ravel()
    assert np.abs(found["estimate"] - truth).mean() < 0.6 * np.abs(found["recorded"] - truth).mean()
    assert ((found["lower"] - 1e-9 <= truth) & (truth <= found["upper"] + 1e-9)).mean() > 0.8
    assert plots.occupancy(seasonal, "year")[0].get_title("left") == "1"
    with pytest.raises(ValueError, match="one value for each site"):
        occupancy(seasonal, by="date")


def test_the_next_visit_finds_what_was_expected_of_it(survey):
    table = survey[0]
    is_next = (table.metadata["visit"] == 2).to_numpy()
    before = table.take(np.flatnonzero(table.metadata["visit"] < 2))
    result = fit(RepeatVisits(AspectBernoulli(2), SITE, effort="date"), before, SHORT, **QUICK)
    new = ((table.codes()[is_next] == 1) & (result.core.data.codes() == 0)).sum(1)
    found = next_visit(result, effort={"date": 39})
    assert abs(found["estimate"].sum() - new.sum()) < 4 * new.sum() ** 0.5
    assert ((found["lower"] <= new) & (new <= found["upper"])).mean() > 0.85


def test_the_visits_needed_follow_from_bayes_rule(sure_of):
    table = BinaryMatrix([[0, 0, 1], [0, 0, 0]], metadata=pd.DataFrame({"site": ["a", "a"]}))
    params = {"memberships": [[1.0]], "profiles": [[0.5, 0.9, 0.02]], "detection": [0.5, 0.01, 0.2]}
    result = sure_of(RepeatVisits(AspectBernoulli(1), site_detection=False), table, params)
    # Odds of 1 fall below 1 to 19 after five halvings, and 0.8 to the 14th is the first power under 0.05.
    assert visits_needed(result)[["to_rule_out", "to_find"]].to_numpy().tolist() == [
        [5, 5],
        [np.inf, np.inf],
        [0, 14],
    ]
    assert visits_needed(result, "a")["to_rule_out"].to_dict() == {0: 3, 1: np.inf}
    assert next_visit(result)["estimate"].item() == pytest.approx(0.2 * 0.5 + 0.01 * 0.88209 / 0.98209)


def test_check_sees_a_seasonal_species_and_names_the_remedy(survey, seasonal):
    blind = check(fit(RepeatVisits(AspectBernoulli(2), SITE), survey[0], SHORT, **QUICK), draws=100)
    assert blind.loc["order of visits", "verdict"] == "fails for 1 of 24 columns"
    assert "effort='gp(date)'" in blind.attrs["advice"]
    assert (
        check(seasonal, draws=100)
        .loc[["order of visits", "detection histories", "withheld visits"], "ok"]
        .all()
    )


def test_traits_in_the_effort_explain_the_slopes():
    rng, n_visits = np.random.default_rng(0), 120
    traits, date = pd.DataFrame({"migrant": np.arange(40) % 2}), rng.normal(size=n_visits)
    cells = rng.random((n_visits, 40)) < special.expit(1.5 * np.outer(date, traits["migrant"]))
    cells = np.where(np.arange(40) < 2, np.nan, cells)
    table = BinaryMatrix(
        cells,
        metadata=pd.DataFrame({"site": np.arange(n_visits) // 3, "date": date}),
        attribute_metadata=traits,
    )
    result = fit(RepeatVisits(AspectBernoulli(1), effort="date * migrant"), table, SHORT, **QUICK)
    resident, migrant = detectability(result, "date", [0, 1], values=[-1, 1])["estimate"].diff()[1::2]
    assert abs(resident) < 0.1 < 0.45 < migrant


METHODS = [
    MAP(2, 20, max_iterations=50),
    EM(2, 0),
    SVI(30, 20, 20, restarts=2),
    NUTS(1, 4, 4, max_tree_depth=2),
]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("community", "method"),
    [
        *product([AspectBernoulli(2, covariates="gp(year)", traits="log(mass)")], METHODS),
        (MCMM(2), METHODS[0]),
    ],
)
def test_all_of_it_works_under_every_method_and_is_saved(survey, community, method, tmp_path):
    model = RepeatVisits(community, SITE, effort="visit + gp(date) + (1|observer)")
    result = fit(model, survey[0].take(slice(60)), method, n_jobs=1, **QUICK)
    result.save(tmp_path / "fit.nc")
    new = survey[0].take(slice(56, 66))
    pd.testing.assert_frame_equal(load(tmp_path / "fit.nc").predict(new), result.predict(new))
    assert detectability(result, "date", values=[30])["estimate"].between(0, 1).all()
    assert (next_visit(result)["estimate"] >= 0).all()


@pytest.mark.slow
def test_the_report_shows_curves_years_and_the_next_visit(seasonal, tmp_path):
    page = report(seasonal, tmp_path / "report.html").read_text("utf-8")
    assert all(words in page for words in ("changes most with date", "a species, by year", "one more visit"))
    assert "Not shown" not in page
