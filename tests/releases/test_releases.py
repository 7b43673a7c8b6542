"""What each release promised: its calls, its manual's examples, and the files that it saved.

A release's folder was written by that release. Never edit it or write it anew.
"""

import json
import re
import runpy
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pyro
import pytest

from inference import SVI, denoise, fit, load, suspect_cells, top_attributes
from inference.posterior.prediction import fold_in
from ppl_models import AspectBernoulli, BinaryMatrix

HERE = Path(__file__).parent
RELEASES = sorted(path.parent for path in HERE.glob("*/public_api.txt"))

pytestmark = pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")


def named(path):
    return path.relative_to(HERE).as_posix()


def parts(line):
    """A line of an API list as its name, its positional arguments, and its keywords or flags."""
    if line.startswith("ppl-models "):
        _, command, first, *others = line.split()
        return f"{command} {first}", [], set(others)
    name, _, arguments = line.removesuffix(")").partition("(")
    each = re.split(r", (?![^(]*\))", arguments) if arguments else []
    star = each.index("*") if "*" in each else len(each)
    return name, each[:star], set(each[star + 1 :])


def broken(released, present):
    now = {name: rest for name, *rest in map(parts, present)}
    return [
        name
        for name, positional, keywords in map(parts, released)
        if name not in now
        or now[name][0] != positional
        or not keywords <= now[name][1]
        or any("=" not in added and not added.startswith("-") for added in now[name][1] - keywords)
    ]


@pytest.mark.parametrize("release", RELEASES, ids=named)
def test_every_released_call_is_still_there(release):
    present = runpy.run_path(str(HERE.parent / "test_public_api.py"))["public_api"]()
    assert broken((release / "public_api.txt").read_text().splitlines(), present) == []


@pytest.mark.parametrize(
    ("now", "is_broken"),
    [
        ("f(a, b=(1, 2), *, d=0, c=1)", False),
        ("g(a, b=(1, 2), *, c=1)", True),
        ("f(b=(1, 2), a, *, c=1)", True),
        ("f(a, b=(1, 2), d=0, *, c=1)", True),
        ("f(a, b=(1, 2), *, c=2)", True),
        ("f(a, b=(1, 2), *, c=1, d)", True),
    ],
)
def test_only_an_added_keyword_with_a_default_keeps_a_call(now, is_broken):
    assert bool(broken(["f(a, b=(1, 2), *, c=1)"], [now])) == is_broken


@pytest.mark.arviz
@pytest.mark.filterwarnings("ignore:This fit has no phantom")
@pytest.mark.parametrize("path", sorted(HERE.glob("*/*.nc")), ids=named)
def test_a_released_fit_opens_whole_and_answers_as_it_did(path, tmp_path):
    expected = json.loads(path.with_name("expected.json").read_text())[path.stem]
    load(path).save(tmp_path / "again.nc")
    for result in load(path), load(tmp_path / "again.nc"):
        assert repr(result.model).startswith(expected["model"].removesuffix(")"))
        sums = {name: float(value.astype(float).sum()) for name, value in result.posterior.items()}
        assert sums == pytest.approx(expected["posterior"])
        assert result.data.metadata["age"].tolist() == list(range(24))
        np.testing.assert_allclose(result.predict().iloc[0], expected["first row"], atol=1e-5)
        new_row = pd.DataFrame([[1, 1, 1, 0, 0, 0, 0, 0, 0]], ["new"], list("abcdefghi"))
        # It has the cells of a training row, so `transform` now knows it. Folded in, it is what it was.
        np.testing.assert_allclose(
            fold_in(result._core, BinaryMatrix(new_row))["memberships"][0], expected["new row"], atol=0.01
        )
        assert result.predict(new_row).iloc[0, :3].mean() > result.predict(new_row).iloc[0, 3:].mean()
        assert denoise(result).shape == (24, 9)
        assert len(suspect_cells(result, 3)) == 3
        assert len(top_attributes(result, 2)) == 2 * result.model.n_components
        assert "fitted to 24 x 9 cells" in repr(result)


@pytest.mark.parametrize("release", RELEASES, ids=named)
def test_a_released_checkpoint_goes_on_as_it_would_have(release, tmp_path):
    method = SVI(steps=40, draws=10, checkpoint=shutil.copy(release / "checkpoint.npz", tmp_path))
    table = pd.read_csv(release / "table.csv", index_col=0)
    result = fit(AspectBernoulli(4, phantoms=("absence",)), table, method, seed=0, progress=False)
    expected = json.loads((release / "resumed_trace.json").read_text())
    np.testing.assert_allclose(result.trace[0], expected, atol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("page", sorted(HERE.glob("*/manual/*.txt")), ids=named)
def test_a_released_manuals_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pyro.get_param_store().scope():
        exec(compile(page.read_text(), page.name, "exec"), {"__name__": "__main__"})
    plt.close("all")
