"""From a survey's files to maps, ranked terms, occupancy and richness."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import inference as analyses
from inference import load

pytestmark = pytest.mark.slow

QUICK = "-k 2 --method em --restarts 1 --draws 20 --out out -q"
N_SITES, N_SPECIES = 60, 16


@pytest.fixture
def present(run):
    """Heavy species keep to the east."""
    rng = np.random.default_rng(0)
    sites = pd.DataFrame(rng.uniform(0, 100, (N_SITES, 2)).round(1), columns=["x", "y"]).add_prefix(
        "p", axis=0
    )
    sites.assign(soil=["lime", "peat"] * (N_SITES // 2)).rename_axis("plot").to_csv("plots.csv")
    species = pd.DataFrame({"mass": np.linspace(-1, 1, N_SPECIES)}).add_prefix("sp", axis=0)
    species.rename_axis("species").to_csv("traits.csv")
    chances = expit(np.outer(sites["x"] - 50, np.sign(species["mass"])) / 12)
    cells = pd.DataFrame(rng.random(chances.shape) < chances, sites.index, species.index).astype(int)
    cells.rename_axis("plot").to_csv("birds.csv")
    return cells


def assert_written(name, expected, query=None):
    written = pd.read_csv(f"out/{name}.csv")
    written = written.query(query) if query else written
    np.testing.assert_allclose(written["estimate"], expected["estimate"], atol=1e-6)


def test_places_and_traits_reach_the_files_and_the_report(run, present):
    files = "birds.csv --metadata plots.csv --attribute-metadata traits.csv"
    done = run(f"fit {files} --covariates 'soil + gp(x, y)' --traits mass {QUICK}")
    assert done.exit_code == 0, done.stderr
    result = load("out/fit.nc")
    assert_written("importance", analyses.importance(result), "formula == 'covariates'")
    assert_written("effects", analyses.effects(result, "mass"), "covariate == 'mass'")
    assert_written("contrasts", analyses.contrasts(result, "soil"), "covariate == 'soil'")
    assert_written("responses", analyses.responses(result, "soil"))
    assert pd.read_csv("out/importance.csv")["term"][0] == "gp(x, y)"
    assert "gp(x, y)_range" in set(pd.read_csv("out/scales.csv")["value"])
    assert (
        pd.read_csv("out/map.csv").query("component == 0")[["x", "estimate"]].corr().abs().min(axis=None)
        > 0.7
    )
    page = Path("out/report.html").read_text()
    assert [name for name in ("Maps", "Traits", "Scales") if f">{name}</h2>" not in page] == []
    assert "Not shown" not in page

    Path("new.csv").write_text("plot,x,y,soil\nwest,5,50,lime\neast,95,50,lime\n")
    assert run("predict out --metadata new.csv --out chances.csv").exit_code == 0
    west, east = pd.read_csv("chances.csv")["sp15"]
    assert west < 0.3 < 0.7 < east


def test_formulas_are_compared_on_blocks(run, present, blank_report):
    formulas = "--covariates 1 --covariates soil --covariates 'gp(x, y)'"
    done = run(f"fit birds.csv --metadata plots.csv {formulas} --holdout blocks --folds 2 {QUICK}")
    assert done.exit_code == 0, done.stderr
    assert pd.read_csv("out/comparison.csv")["recommended"].tolist() == [False, False, True]
    assert load("out/fit.nc").model.covariates == "gp(x, y)"


def test_a_survey_of_two_years_gives_occupancy_richness_and_a_report(run, present):
    rng, visits = np.random.default_rng(1), present.loc[present.index.repeat(6)]
    date, year = np.tile([10, 40, 70], 2 * N_SITES), np.tile(np.repeat([2020, 2021], 3), N_SITES)
    records = visits * (rng.random(visits.shape) < expit((date[:, None] - 40) / 25))
    records.assign(year=year, date=date).rename_axis("plot").to_csv("visits.csv")
    metadata = "--row-labels false --metadata plot --metadata year --metadata date"
    done = run(f"fit visits.csv {metadata} --site plot --site year --effort date {QUICK}")
    assert done.exit_code == 0, done.stderr
    result = load("out/fit.nc")
    assert_written("richness", analyses.richness(result))
    assert_written("next_visit", analyses.next_visit(result))
    assert_written("detection_curves", analyses.detectability(result, "date"))
    assert_written("occupancy_by_year", analyses.occupancy(result, by="year"))
    assert abs(pd.read_csv("out/occupancy_by_year.csv")["estimate"].mean() - present.mean(axis=None)) < 0.04
    assert len(pd.read_csv("out/occupancy.csv")) == (result.core.data.codes() == 0).sum()
    assert len(pd.read_csv("out/visits_needed.csv")) == N_SPECIES
    assert "Not shown" not in Path("out/report.html").read_text()
