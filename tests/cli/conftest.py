import shlex

import numpy as np
import pytest
from typer.testing import CliRunner

from inference.cli.commands import app
from ppl_models import AspectBernoulli


@pytest.fixture(scope="session")
def table():
    profiles = np.kron(np.eye(2), np.ones(6)) * 0.9 + 0.05
    data = AspectBernoulli(2, membership_prior=0.2).simulate(40, params={"profiles": profiles}, seed=0).data
    rows = ["=1+1", "007", "Çorum;=2", *(f"site {n}" for n in range(37))]
    columns = ["@SUM(A1)", "-x", *"abcdefghij"]
    return data.to_frame().astype(int).set_axis(rows).set_axis(columns, axis=1).rename_axis("+site")


@pytest.fixture
def run(table, tmp_path, monkeypatch):
    """Run a command line in a folder that holds sites.csv."""
    monkeypatch.chdir(tmp_path)
    table.to_csv("sites.csv")
    return lambda line: CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)


@pytest.fixture
def blank_report(monkeypatch):
    """Drawing the figures takes longer than all else, so tests of other things leave it out."""
    monkeypatch.setattr("inference.cli.training.report", lambda result, path, **_: path.write_text("page"))
