"""All that a results section needs comes from commands: names, the fit, and each number in a file."""

import re
from base64 import b64decode
from html import unescape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from inference import load

FIT = "fit sites.csv --metadata facts.csv --restarts 2 --draws 40 --out out -q"


@pytest.fixture
def facts(run, table):
    left = table.iloc[:, :6].sum(axis=1)
    pd.DataFrame({"elev": 100 * left + np.arange(40), "soil": ["wet", "dry"] * 20}).to_csv("facts.csv")


def report_rows():
    for row in re.findall(r"<tr>(<td.*?)</tr>", Path("out/report.html").read_text(encoding="utf-8")):
        yield [(unescape(text), "number" in kind) for kind, text in re.findall(r"<td([^>]*)>(.*?)</td>", row)]


def is_in_a_file(row, files):
    """Whether one line of one file has all its numbers, to the digits shown, and its first label."""
    label = next((text.removesuffix(" (absence phantom)") for text, is_number in row if not is_number), None)
    for file in files:
        numbers = file.select_dtypes("number")
        matches = np.ones(len(file), bool)
        for text in (text for text, is_number in row if is_number and text):
            slack = 0.51 * 10.0 ** -len(text.partition(".")[2])
            matches &= ((numbers - float(text.replace(",", ""))).abs() <= slack).any(axis=1)
        names = file[matches].astype(str).to_numpy().ravel()
        if matches.any() and (
            label is None or any(str(name).lstrip("'").startswith(label.split(", ...")[0]) for name in names)
        ):
            return True
    return False


@pytest.mark.slow
def test_each_number_in_the_report_is_in_a_file_and_names_reach_them_all(run, facts):
    done = run(f"{FIT} -k 3,4 --folds 2 --phantoms absence --covariates 'elev + (1|soil)'")
    assert done.exit_code == 0, done.stderr
    assert "AspectBernoulli with 3 components is recommended" in done.stdout
    assert re.search(r"explains \d+% of the deviance", done.stdout)
    before, comparison = load("out/fit.nc"), Path("out/comparison.csv").read_bytes()
    written = sorted(Path("out").iterdir())

    assert run("name out '0=wet meadow' 1=scree").exit_code == 0
    assert sorted(Path("out").iterdir()) == written
    assert Path("out/comparison.csv").read_bytes() == comparison
    after = load("out/fit.nc")
    assert list(after.components) == ["wet meadow", "scree", "2"]
    np.testing.assert_array_equal(after.posterior["profiles"], before.posterior["profiles"])

    files = {path.stem: pd.read_csv(path) for path in Path("out").glob("*.csv")}
    of_components = [name for name, file in files.items() if "component" in file and name != "phantoms"]
    assert len(of_components) >= 8
    assert [name for name in of_components if "wet meadow" not in set(files[name]["component"])] == []
    assert "wet meadow" in files["memberships"]
    assert "share of wet meadow" in files["chains"]
    page = Path("out/report.html").read_text(encoding="utf-8")
    drawings = [b64decode(text).decode() for text in re.findall(r'src="data:.*?,(.*?)"', page)]
    assert sum("wet meadow" in each for each in drawings) >= 7
    assert not any("Component 0" in each for each in drawings)

    rows = list(report_rows())
    assert len(rows) > 20
    assert [row for row in rows if not is_in_a_file(row, files.values())] == []
    assert not is_in_a_file([("scree", False), ("0.123", True), ("0.987", True)], files.values())
    paragraph = Path("out/methods.txt").read_text(encoding="utf-8").split("\n\n")[0]
    assert paragraph in unescape(page)
    assert "2 candidates, with 3 to 4 components, by 2-fold cross-validation over cells" in paragraph
    assert not re.search(
        r"\(result|_alpha", paragraph + " ".join(re.findall(r'<p class="(?:aside|problem)">.*', page))
    )

    leading, intervals = (
        files["top_attributes"],
        files["profile_intervals"].set_index(["component", "attribute"]),
    )
    assert (leading["lead"] > 0).all()
    assert set(leading["component"]) == {"wet meadow", "scree"}
    expected = intervals.loc[pd.MultiIndex.from_frame(leading[["component", "attribute"]])]
    np.testing.assert_allclose(leading[list(intervals)], expected, atol=2e-6)
    listed = (
        files["components"].set_index("component").loc["scree", "what sets it apart"].lstrip("'").split(", ")
    )
    assert leading.query("component == 'scree'")["attribute"].str.lstrip("'").tolist()[:5] == listed


@pytest.mark.parametrize(
    ("names", "words"),
    [("a b c", "Give 2 different names"), ("a a", "Give 2 different"), ("7=a", "no component 7")],
)
def test_bad_names_change_nothing(run, facts, blank_report, names, words):
    run(f"{FIT} -k 2")
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    failed = run(f"name out {names}")
    assert (failed.exit_code, words in failed.stderr) == (1, True)
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before


def test_a_log_gets_plain_lines_with_an_estimate(run, facts, blank_report, monkeypatch):
    monkeypatch.setattr("inference.runtime.job.SECONDS_BETWEEN_LINES", 0)
    log = run(f"{FIT.removesuffix(' -q')} -k 2").stderr
    assert re.search(r"^Drawing around the mode: [\d:]+ so far, 50% done, about [\d:]+ left$", log, re.M)
    assert not re.search(r"[\r\x1b|]", log)
