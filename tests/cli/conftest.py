import shlex

import numpy as np
import pytest

from ppl_models import AspectBernoulli


@pytest.fixture(scope="session")
def table():
    profiles = np.kron(np.eye(2), np.ones(6)) * 0.9 + 0.05
    data = AspectBernoulli(2, membership_prior=0.2).simulate(40, params={"profiles": profiles}, seed=0).data
    rows = ["=1+1", "007", "Çorum;=2", *(f"site {n}" for n in range(37))]
    columns = ["@SUM(A1)", "-x", *"abcdefghij"]
    return data.to_frame().astype(int).set_axis(rows).set_axis(columns, axis=1).rename_axis("+site")


@pytest.fixture
def run(command, table, tmp_path, monkeypatch):
    """Run a command line in a folder that holds sites.csv."""
    monkeypatch.chdir(tmp_path)
    table.to_csv("sites.csv")
    return lambda line: command(shlex.split(line))
