"""The fits and checkpoints that releases wrote must open whole, and answer as they did.

A release's folder was written by that release. Never edit it or write it anew.
"""

import hashlib
import json
import runpy
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from inference import SVI, denoise, fit, load, suspect_cells, top_attributes
from ppl_models import AspectBernoulli

HERE = Path(__file__).parent
LATEST, FIRST, FORMAT_1 = HERE / "7f37f89", HERE / "87c3e2b", HERE / "format_1"
cases = SimpleNamespace(**runpy.run_path(str(LATEST / "cases.py")))

# A mode is found only to the optimiser's tolerance, though it has no spread between seeds.
MODE_TOLERANCE = 1e-3

pytestmark = [
    pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore:This fit has no phantom"),
]


def named(path):
    return path.relative_to(HERE).as_posix()


def recorded(path):
    """The groups of a file of answers, and what it says of the fit."""
    groups = {}
    with np.load(path) as file:
        for entry in set(file) - {"described"}:
            group, name = entry.split("/")
            groups.setdefault(group, {})[name] = file[entry]
        return groups, json.loads(str(file["described"]))


def described(result):
    return {
        "model": type(result.model).__name__,
        "method": type(result.method).__name__,
        "components": result.components.tolist(),
        "phantoms": list(getattr(result.model, "phantoms", ())),
    }


def assert_within_monte_carlo_error(answers, means, spreads):
    """A spread is the farthest that any of the release's 16 seeds lay from their mean."""
    assert answers.keys() == means.keys()
    for name, mean in means.items():
        np.testing.assert_array_equal(np.isnan(answers[name]), np.isnan(mean), name)
        assert cases.distance(answers[name], mean) <= 2 * spreads[name] + MODE_TOLERANCE, name


@pytest.mark.arviz
@pytest.mark.parametrize("path", sorted(HERE.rglob("*.nc")), ids=named)
def test_a_fit_has_every_value_of_its_file_also_when_saved_again(path, tmp_path):
    result = load(path)
    result.save(tmp_path / "again.nc")
    parts = {"posterior": "posterior", "estimate": "params", "learned_priors": "priors"}
    with xr.open_datatree(path, engine="h5netcdf", phony_dims="sort") as file:
        for each in result, load(tmp_path / "again.nc"):
            for group in file.children.keys() & {*parts, "sample_stats"}:
                for name, stored in file[group].data_vars.items():
                    xr.testing.assert_equal(getattr(each, parts.get(group, group))[name], stored)
            np.testing.assert_array_equal(each.trace, file["trace/objective"])
            assert each.seed == json.loads(file.attrs["ppl_models_record"])["seed"]
    assert "fitted to" in repr(result)
    assert len(result.summary()) >= result.params["profiles"].size
    assert len(top_attributes(result, 2)) == 2 * len(result.components)


@pytest.mark.slow
@pytest.mark.parametrize("is_saved_again", [False, True], ids=["as_released", "saved_again"])
@pytest.mark.parametrize("case", cases.FITS)
def test_a_fit_of_7f37f89_answers_as_it_did(case, is_saved_again, tmp_path):
    result = load(LATEST / "fits" / f"{case}.nc")
    if is_saved_again:
        result.save(tmp_path / "again.nc")
        result = load(tmp_path / "again.nc")
    expected, description = recorded(LATEST / "fits" / f"{case}.npz")
    data, new = cases.table(cases.MODELS[case.split("-")[0]][0])
    assert described(result) == description
    np.testing.assert_array_equal(result.data.to_frame(), data.to_frame())
    if not case.endswith("-read"):
        pd.testing.assert_frame_equal(result.data.metadata, data.metadata)
    settled = cases.settled_answers(result)
    assert settled.keys() == expected["settled"].keys()
    for name, answer in expected["settled"].items():
        np.testing.assert_allclose(settled[name], answer, rtol=1e-5, atol=1e-5, err_msg=name)
    assert_within_monte_carlo_error(cases.new_row_answers(result, new), expected["new"], expected["spread"])


def as_if_written_here(path, units):
    """Format 2's digest holds least-squares residuals, whose last bits follow the processor's BLAS kernel."""
    with np.load(path) as file:
        entries = dict(file)
    record, parts = json.loads(str(entries["record"])), (units.codes(), *units.facts.values())
    record["data"]["cells"] = hashlib.sha256(b"".join(each.tobytes() for each in parts)).hexdigest()
    np.savez(path, **entries | {"record": json.dumps(record)})


@pytest.mark.slow
@pytest.mark.parametrize("case", cases.CHECKPOINTS)
def test_a_checkpoint_of_7f37f89_keeps_its_work_and_goes_on(case, tmp_path):
    model, data, method, new = cases.call(case)
    path = shutil.copy(LATEST / "checkpoints" / f"{case}.npz", tmp_path)
    if case.startswith("interactions"):
        as_if_written_here(path, model.bind(data).data)
    unused = shutil.copy(path, tmp_path / "unused.npz")
    result = fit(model, data, cases.going_on(method, path), seed=3, progress=False, n_jobs=1)
    expected, description = recorded(LATEST / "resumed" / f"{case}.npz")
    assert described(result) | {"length": len(result.trace)} == description
    kept = cases.kept_part(result, len(expected["kept"]["trace"]))
    for name, values in expected["kept"].items():
        np.testing.assert_array_equal(kept[name], values, name)
    if isinstance(method, SVI):
        # That release gave the guide's own draws, which today takes an early stop.
        last = replace(cases.going_on(method, unused), callback=lambda step, _: step == len(result.trace))
        result = fit(model, data, last, seed=3, progress=False, n_jobs=1)
    answers = cases.resumed_answers(result, new)
    # The release's 16 runs drew their new rows from one stream, so its spread lacks that error. Add it.
    others = [cases.numbers({0: replace(result, seed=seed).predict(new)})[0] for seed in range(3)]
    expected["spread"]["predict new"] += max(cases.distance(each, np.mean(others, 0)) for each in others)
    assert_within_monte_carlo_error(answers, expected["resumed"], expected["spread"])


@pytest.mark.parametrize("path", sorted(FIRST.glob("*.nc")), ids=named)
def test_a_fit_of_87c3e2b_answers_as_it_did(path):
    expected, result = json.loads((FIRST / "expected.json").read_text())[path.stem], load(path)
    assert repr(result.model).startswith(expected["model"].removesuffix(")"))
    assert result.data.metadata["age"].tolist() == list(range(24))
    np.testing.assert_allclose(result.predict().iloc[0], expected["first row"], atol=1e-5)
    # The recorded row has the cells of a training row, and so now gets that row's memberships and no mode.
    new_row = pd.DataFrame([[1, 1, 1, 0, 0, 0, 0, 0, 0]], ["new"], list("abcdefghi"))
    assert result.transform(new_row).to_numpy().argmax() == np.argmax(expected["new row"])
    assert result.predict(new_row).iloc[0, :3].mean() > result.predict(new_row).iloc[0, 3:].mean()
    assert denoise(result).shape == (24, 9)
    assert len(suspect_cells(result, 3)) == 3


def test_a_checkpoint_of_87c3e2b_goes_on_as_it_would_have(tmp_path):
    method = SVI(steps=40, draws=10, checkpoint=shutil.copy(FIRST / "checkpoint.npz", tmp_path))
    table = pd.read_csv(FIRST / "table.csv", index_col=0)
    result = fit(AspectBernoulli(4, phantoms=("absence",)), table, method, seed=0, progress=False)
    expected = json.loads((FIRST / "resumed_trace.json").read_text())
    np.testing.assert_allclose(result.trace[0], expected, atol=0.01)


@pytest.mark.parametrize("path", sorted(FORMAT_1.glob("*.nc")), ids=named)
def test_a_fit_of_format_1_answers_as_it_did(path):
    expected, result = json.loads((FORMAT_1 / "expected.json").read_text())[path.name], load(path)
    assert [type(result.model).__name__, type(result.method).__name__] == expected["made by"]
    assert list(result.components) == expected["components"]
    assert result.data.metadata["group"].tolist() == list("aabbccdd")
    np.testing.assert_allclose(result.predict().iloc[0], expected["first row"], atol=1e-5)
    new_row = pd.DataFrame({"u": [1], "v": [0], "w": [1]}, ["new"])
    np.testing.assert_allclose(result.transform(new_row).iloc[0], expected["new row"], atol=0.01)


def test_a_checkpoint_of_format_1_keeps_its_steps_and_goes_on(tmp_path):
    path = shutil.copy(FORMAT_1 / "checkpoint_format_1.npz", tmp_path)
    with np.load(path) as file:
        trace = file["trace"]
    table = [[1, 1, 0, 0], [1, 1, np.nan, 0], [0, 0, 1, 1], [0, 1, 1, 1], [1, 0, 0, 0], [0, 0, 1, 0]]
    method = SVI(steps=20, batch_size=4, draws=100, restarts=1, checkpoint=path)
    result = fit(AspectBernoulli(2), np.array(table), method, seed=0, progress=False, n_jobs=1)
    assert (len(trace), len(result.trace)) == (10, 20)
    np.testing.assert_array_equal(result.trace[0][:10], trace)
