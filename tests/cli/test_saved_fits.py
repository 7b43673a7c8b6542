from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from inference import EM, denoise, fit, load
from ppl_models import AspectBernoulli


@pytest.fixture
def result(run, table):
    result = fit(AspectBernoulli(3, "absence"), table, EM(1, 10), seed=0, progress=False, n_jobs=1)
    result.save("out/fit.nc")
    return result


def test_transform_matches_columns_by_name_and_says_what_is_lacking(run, table, result):
    new = table.iloc[5:9, :1:-1].rename(index="new {}".format)
    new.to_csv("new.csv")
    done = run("transform out new.csv")
    printed = pd.read_csv(StringIO(done.stdout), index_col=0)
    assert list(printed.index) == list(new.index)
    np.testing.assert_allclose(printed, result.transform(new), atol=1e-6)
    assert "lacks 2 of 12 attributes, which count as missing" in done.stderr


def test_labels_outside_the_consoles_encoding(command, table, result, blank_report):
    printed = command(["transform", "out", "sites.csv"], "ascii")
    assert '"Çorum;=2"' in printed.stdout
    line = "fit sites.csv -k 2 --restarts 1 --draws 0 --jobs 1 -q --out Łódź"
    assert "\\u0141" in command(line.split(), "ascii").stdout


@pytest.mark.parametrize("file", ["", "sites.csv"])
def test_denoise_writes_block_by_block(run, result, file, monkeypatch):
    monkeypatch.setattr("inference.cli.applying.work_values", lambda: 100)
    assert run(f"denoise out/fit.nc {file} --out clean.csv").exit_code == 0
    np.testing.assert_allclose(pd.read_csv("clean.csv", index_col=0), denoise(result), atol=1e-6)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("transform sites.csv sites.csv", "not a whole saved fit"),
        ("report nowhere", "There is no file nowhere"),
        ("transform out other.csv", "unknown columns: 'zebra'"),
        ("transform out sites.csv --out other.csv", "--force"),
        ("denoise out sites.csv --out sites.csv --force", "is an input"),
        ("transform out sites.csv --metadata other.csv --out other.csv --force", "is an input"),
        ("report out --out out/fit.nc --force", "is an input"),
        ("suspects out --above 50", "--above must be a probability"),
        ("suspects out --out out/fit.nc --force", "is an input"),
        ("denoise out --transpose", "--transpose says how to read a FILE"),
    ],
)
def test_bad_input_gives_one_message_and_changes_nothing(run, table, result, line, words):
    table.rename(columns={"a": "zebra"}).to_csv("other.csv")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    failed = run(line)
    assert (failed.exit_code, failed.stdout, failed.stderr.count("\n")) == (1, "", 1)
    assert words in failed.stderr
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


def test_repeat_visits_go_from_a_file_to_tables_of_sites(run, table, blank_report):
    table.assign(square=[f"Q{n // 2}" for n in range(40)], hours=range(1, 41)).to_csv("visits.csv")
    line = "fit visits.csv -k 2 --metadata square --metadata hours --site square --effort 'log(hours)'"
    assert run(f"{line} --restarts 1 --draws 20 --out out -q").exit_code == 0
    result = load("out/fit.nc")
    assert (result.model.site, result.model.effort) == ("square", "log(hours)")
    assert len(pd.read_csv("out/memberships.csv")) == len(pd.read_csv("out/richness.csv")) == 20
    assert len(pd.read_csv("out/detectability.csv")) == 12
    assert "Repeat visits set the level" in run("denoise out --out clean.csv").stderr
    np.testing.assert_allclose(pd.read_csv("clean.csv", index_col=0), denoise(result), atol=1e-4)


def test_a_known_detection_reaches_denoise(run, blank_report):
    run("fit sites.csv -k 2 --restarts 1 --draws 20 --out out -q")
    assert "record 50%" in run("denoise out --detection 0.5 --out clean.csv").stderr
    expected = denoise(load("out/fit.nc"), detection=0.5)
    np.testing.assert_allclose(pd.read_csv("clean.csv", index_col=0), expected, atol=1e-4)
