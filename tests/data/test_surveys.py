"""A survey's files as they are kept, read in Python and on the command line."""

import ast
import json
import re
import shlex
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from inference import EM, fit, load
from ppl_models import AspectBernoulli, RepeatVisits, read_table

SURVEYS = Path(__file__).parent / "inputs" / "surveys"
CASES = [
    pytest.param(case, id=f"{n}-{case['file']}")
    for n, case in enumerate(json.loads((SURVEYS / "cases.json").read_text()))
]


class InPython:
    def __init__(self, case):
        self.case, self.options = case, dict(case["options"])

    def read(self):
        """The table, or None if it is refused, and the text of all messages."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                table = read_table(self.case["file"], **self.options)
            except ValueError as error:
                return None, str(error)
        if model := dict(self.case.get("model", {})):
            size = model.pop("n_components")
            model = (
                RepeatVisits(AspectBernoulli(size), **model)
                if "site" in model
                else AspectBernoulli(size, **model)
            )
            table = fit(model, table, EM(restarts=1, draws=10), seed=0, progress=False).data
        return table, " ".join(str(each.message) for each in caught)

    def spelled(self, word):
        return word

    def follow(self, message, name):
        self.options[name] = ast.literal_eval(re.search(rf"set {name}=(\[.*?\]|'.*?'|True)", message)[1])


class OnTheCommandLine:
    def __init__(self, case, out, command):
        self.command = command
        self.out, options = out, case["options"] | case.get("model", {})
        self.words = ["fit", case["file"], "-k", str(options.pop("n_components", 2)), "--out", str(out)]
        self.words += ["--method", "em", "--restarts", "1", "--draws", "10", "--force", "--quiet"]
        for name, value in options.items():
            for each in value if isinstance(value, list) else [value]:
                self.words += [f"--{name.replace('_', '-')}", *([] if each is True else [str(each)])]

    def read(self):
        with warnings.catch_warnings(action="always"):
            done = self.command(self.words)
        said = [line for line in done.stderr.splitlines() if self.words[1] in line or "Error" in line]
        return None if done.exit_code else load(self.out / "fit.nc").data, " ".join(said)

    def spelled(self, word):
        return word.replace("missing_values", "--missing-values")

    def follow(self, message, name):
        flag = f"--{name.replace('_', '-')}"
        self.words += shlex.split(re.search(rf"set ({flag}.*?)(;| or |\.$|\. [A-Z])", message)[1])


@pytest.fixture(params=["python", pytest.param("command", marks=pytest.mark.slow)])
def user(request, case, command, blank_report, tmp_path, monkeypatch):
    monkeypatch.chdir(SURVEYS)
    return InPython(case) if request.param == "python" else OnTheCommandLine(case, tmp_path, command)


def clean(name, **options):
    return pd.read_csv(SURVEYS / name, index_col=0, **options)


@pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")
@pytest.mark.parametrize("case", CASES)
def test_a_survey_gives_its_table_at_once_or_by_following_the_advice(case, user):
    table, message = user.read()
    assert [word for word in case.get("message_mentions", []) if user.spelled(word) not in message] == []
    for name in case.get("advice", []):
        user.follow(message, name)
        table, message = user.read()
    assert message == ""
    cells = table.to_frame()
    if "equals" in case:
        expected = clean(case["equals"])
        assert sorted(cells.columns) == sorted(expected.columns)
        assert list(cells.index) == list(expected.index)
        assert_array_equal(cells[expected.columns], expected)
    if "cells_equal" in case:
        expected = clean(case["cells_equal"])
        cells.columns = cells.columns.str.replace(r".*s__", "", regex=True)
        assert cells.shape == expected.shape
        assert_array_equal(cells[expected.columns], expected)
    if "metadata_equals" in case:
        expected = clean(case["metadata_equals"], dtype=dict.fromkeys(case.get("metadata_distinct", []), str))
        assert_frame_equal(
            table.metadata[expected.columns], expected, check_names=False, check_index_type=False
        )
    for name, count in case.get("metadata_distinct", {}).items():
        assert table.metadata[name].nunique() == count


@pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")
def test_a_date_from_a_file_has_one_slope():
    visits = read_table(SURVEYS / "visits_dated.csv", metadata=["site", "date"])
    model = RepeatVisits(AspectBernoulli(2), effort="date")
    assert (
        fit(model, visits, EM(restarts=1, draws=10), seed=0, progress=False).params["detection_effect"].size
        == 1
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")
def test_the_swiss_survey_gives_one_fit_in_every_layout(shared_data, tmp_path, monkeypatch):
    cells = pd.read_csv(shared_data / "mhb2014_visits.csv.gz", index_col=0)
    rows = pd.read_csv(shared_data / "mhb2014_visits.rows.csv", index_col=0)
    traits = shared_data / "mhb2014_visits.columns.csv"
    visit, effort = ["site", "visit"], ["date", "duration_min"]
    by_visit = pd.concat([rows[visit + effort], cells], axis=1).set_index(visit)
    records = by_visit[cells.columns].rename_axis(columns="species").stack()
    in_columns = by_visit.unstack()
    monkeypatch.chdir(tmp_path)
    rows.groupby("site")[["elev", "forest"]].first().sample(frac=1, random_state=0).to_csv("sites.csv")
    by_visit.to_csv("by_visit.csv")
    by_visit[effort].to_csv("visits.csv")
    records[records == 1].index.to_frame().to_csv("records.csv", index=False)
    in_columns.set_axis([f"{name}.{number}" for name, number in in_columns], axis=1).to_csv("in_columns.csv")

    with warnings.catch_warnings(action="error"):
        tables = [
            read_table("by_visit.csv", row_labels=visit, metadata=[*effort, "sites.csv"]),
            read_table("in_columns.csv", visits=[".1", ".2", ".3"], metadata=[*effort, "sites.csv"]),
            read_table(
                "records.csv",
                layout="long",
                row_labels=visit,
                metadata=["visits.csv", "sites.csv"],
                attribute_metadata=traits,
                keep_empty="both",
            ),
        ]
    model = RepeatVisits(AspectBernoulli(3, covariates="elev + forest"), effort="date + log(duration_min)")
    fits = [fit(model, table, EM(restarts=1, draws=10), seed=0, progress=False) for table in tables]
    described = [*visit, *effort, "elev", "forest"]
    for table, result in zip(tables, fits, strict=True):
        assert_frame_equal(
            table.to_frame(), cells.set_axis(tables[0].observations).astype(float), check_names=False
        )
        assert_array_equal(table.metadata[described], rows[described])
        for name, values in result.params.items():
            np.testing.assert_allclose(values, fits[0].params[name], atol=1e-6)
