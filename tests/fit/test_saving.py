import json
import signal
import subprocess
import sys
from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import sparse

from inference import EM, fit, load
from ppl_models import AspectBernoulli, BinaryMatrix

pytestmark = pytest.mark.arviz


@pytest.fixture
def saved(by_em, tmp_path):
    by_em.save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


def test_a_fit_comes_back_whole(by_gibbs, tmp_path):
    named = by_gibbs.rename_components(["früh", "=1+1", "$x$"])
    named.save(tmp_path / "new folder" / "fit.nc")
    loaded = load(str(tmp_path / "new folder" / "fit.nc"))
    for part in "params", "priors", "posterior", "sample_stats":
        xr.testing.assert_identical(getattr(loaded, part), getattr(named, part))
    pd.testing.assert_frame_equal(loaded.trace, named.trace)
    pd.testing.assert_frame_equal(loaded.data.to_frame(), named.data.to_frame())
    assert (repr(loaded), repr(loaded.data), loaded.versions) == (
        repr(named),
        repr(named.data),
        named.versions,
    )
    loaded.save(tmp_path / "new folder" / "fit.nc")
    assert [path.name for path in (tmp_path / "new folder").iterdir()] == ["fit.nc"]


def test_sparse_cells_odd_labels_and_metadata_of_every_type_come_back(tmp_path):
    labels = ["", "NA", "1.0", "Çandir\n北"]
    metadata = pd.DataFrame(
        {
            "age": [1 / 3, np.nan, 2, 3],
            "count": pd.array([1, None, 3, 4], "Int64"),
            "kind": pd.Categorical(["b", "a", None, "b"], ["b", "a"], ordered=True),
            "dug": pd.to_datetime(["2001-02-03", None, "1999-01-01", "2020-02-02"]),
            "binned": pd.cut([1, 5, np.nan, 9], 2),
            "quantile": pd.qcut([1.5, 2, 3, 4], 2),
            "observer": pd.Categorical([3, 1, 3, None], [3, 1, 2]),
            7: [True, False, True, True],
        },
        labels,
    )
    cells = sparse.csr_array([[1, 0, np.nan, 0], [0, 0, 0, 1], [1, 1, 0, 0], [0, 1, 0, 0]])
    data = BinaryMatrix(
        cells, observations=labels, attributes=[9, -1, 4, 2], metadata=metadata, image_shape=(2, 2)
    )
    fit(AspectBernoulli(2), data, EM(draws=0), seed=2**70, progress=False).save(tmp_path / "fit.nc")
    loaded = load(tmp_path / "fit.nc")
    assert (loaded.data.storage, loaded.data.image_shape, loaded.seed) == ("sparse", (2, 2), 2**70)
    pd.testing.assert_frame_equal(loaded.data.to_frame(), data.to_frame())
    pd.testing.assert_frame_equal(loaded.data.metadata, data.metadata)


@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.99])
def test_a_truncated_file_is_named_as_such(saved, kept):
    saved.write_bytes(saved.read_bytes()[: int(kept * saved.stat().st_size)])
    with pytest.raises(ValueError, match="truncated"):
        load(saved)


def test_foreign_files_are_refused(tmp_path):
    (tmp_path / "table.nc").write_text("a,b\n0,1\n")
    with pytest.raises(ValueError, match="another kind of file"):
        load(tmp_path / "table.nc")
    xr.Dataset({"x": ("n", [1.0])}).to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    with pytest.raises(ValueError, match="not a fit saved by ppl-models"):
        load(tmp_path / "other.nc")
    with pytest.raises(FileNotFoundError):
        load(tmp_path / "none.nc")


def test_a_newer_format_asks_for_an_upgrade(saved):
    with h5py.File(saved, "a") as file:
        file.attrs["ppl_models_format"] = 99
    with pytest.raises(ValueError, match=r"version 99.*Upgrade"):
        load(saved)


def test_an_unknown_model_must_be_supplied(saved, by_em):
    with h5py.File(saved, "a") as file:
        record = json.loads(file.attrs["ppl_models_record"])
        record["model"] |= {"module": "their_package", "class": "Theirs"}
        file.attrs["ppl_models_record"] = json.dumps(record)
    with pytest.raises(ValueError, match="Theirs from their_package"):
        load(saved)
    with pytest.raises(ValueError, match="3 components"):
        load(saved, model=replace(by_em.model, n_components=2))
    assert load(saved, model=by_em.model).params.identical(by_em.params)


KILLED_SAVE = """
import os, signal, sys
from inference import load
from inference.storage import saving
saving._write_cells = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
load(sys.argv[1]).rename_components(["a", "b", "c"]).save(sys.argv[1])
"""


@pytest.mark.slow
def test_a_process_killed_while_saving_leaves_the_earlier_file(saved, by_em):
    assert subprocess.run([sys.executable, "-c", KILLED_SAVE, saved]).returncode == -signal.SIGKILL
    assert load(saved).params.identical(by_em.params)
