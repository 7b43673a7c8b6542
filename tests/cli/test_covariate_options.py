from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from inference import effects, load
from ppl_models import BinaryMatrix

FIT = "fit sites.csv -k 2 --metadata facts.csv --restarts 1 --draws 20 --out out -q"


@pytest.fixture
def files(run, table, blank_report):
    left = table.iloc[:, :6].sum(axis=1)
    facts = pd.DataFrame({"elev": 100 * left + np.arange(40), "soil": ["=wet", "dry"] * 20})
    facts.assign(kind=np.where(left == 6, "left", "")).to_csv("facts.csv")
    pd.DataFrame([[0.05] * 6 + [0.95] * 6], ["right"], table.columns).iloc[:, ::-1].to_csv("known.csv")
    Path("new.csv").write_text("plot,elev,soil\nlow,100,dry\nhigh,600,=wet\n")


@pytest.mark.slow
def test_a_fit_with_all_that_is_known_predicts_new_sites_from_a_file_of_covariates(run, files):
    assert run(f"{FIT} --covariates 'elev + soil' --labels kind --fixed-profiles known.csv").exit_code == 0
    result, written = load("out/fit.nc"), pd.read_csv("out/effects.csv")
    assert list(result.components) == ["left", "right"]
    np.testing.assert_allclose(result.params["profiles"].sel(component="right"), [0.05] * 6 + [0.95] * 6)
    expected = effects(result, "elev")["estimate"]
    np.testing.assert_allclose(written.query("covariate == 'elev'")["estimate"], expected, atol=1e-6)
    assert set(written.query("covariate == 'soil'")["value"]) == {"'=wet", "dry"}

    assert run("predict out --metadata new.csv --interval 0.8 --out chances.csv").exit_code == 0
    chances, new = (pd.read_csv(name, index_col=0) for name in ("chances.csv", "new.csv"))
    expected = result.predict(
        BinaryMatrix(np.full((2, 12), np.nan), metadata=new.reset_index()), interval=0.8
    )
    np.testing.assert_allclose(chances, expected, atol=1e-6)
    assert chances.loc["low", "a"] < 0.3 < 0.7 < chances.loc["high", "a"]

    run("transform out sites.csv --metadata facts.csv --interval 0.9 --out shares.csv")
    assert list(pd.read_csv("shares.csv"))[1:4] == ["left", "right", "left (lower)"]
    Path("new.csv").write_text("elev,soil\n100,dry\n600,=wet\n")
    assert run("predict out --metadata new.csv --row-labels false --out bare.csv").exit_code == 0
    np.testing.assert_allclose(pd.read_csv("bare.csv")["a"], chances["a"], atol=1e-6)
    Path("new.csv").write_text("plot,elev,soil\nlow,100,peat\n")
    assert "unknown category 'peat' in row 'low'" in run("predict out --metadata new.csv").stderr


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--covariates elve", "Did you mean 'elev'?"),
        ("""--covariates 'open("made", "w")'""", "open"),
        ("--labels knid", "Did you mean 'kind'?"),
        ("--labels kind --model logistic-pca", "use --model aspect-bernoulli or mcmm or bernoulli-mixture"),
        ("--fixed-profiles facts.csv", "--fixed-profiles must hold probabilities"),
        ("--fixed-profiles nowhere.csv", "nowhere.csv"),
    ],
)
def test_bad_input_gives_one_message_and_writes_nothing(run, files, options, words):
    before, failed = set(Path().iterdir()), run(f"{FIT} {options}")
    assert (failed.exit_code, failed.stderr.count("\n")) == (1, 1)
    assert words in failed.stderr
    assert set(Path().iterdir()) == before


def test_the_file_of_fixed_profiles_is_never_replaced(run, files):
    Path("out").mkdir()
    Path("known.csv").rename("out/profiles.csv")
    assert "is an input" in run(f"{FIT} --fixed-profiles out/profiles.csv --force").stderr
