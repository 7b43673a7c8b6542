"""Opening a saved fit."""

import io
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr
from scipy import sparse

from ppl_models import BinaryMatrix, Model
from ppl_models.data.description import Reading
from ppl_models.data.storage import row_slices

from .draws import arrays_of
from .methods.gibbs import Gibbs
from .methods.method import Run
from .methods.modes import EM, MAP
from .methods.nuts import NUTS
from .methods.svi import SVI
from .result import Fit
from .runtime.memory import work_values
from .saving import FORMAT_VERSION, NOT_SAVED, RECORD_ATTRIBUTE, VERSION_ATTRIBUTE

METHODS = {method.__name__: method for method in (EM, MAP, SVI, Gibbs, NUTS)}
# A sparse cell takes five bytes, against one for every cell of a dense table.
SPARSE_DENSITY = 0.2


def load(path: str | os.PathLike[str], *, model: Model | None = None) -> Fit:
    """Open a fit that `Fit.save` wrote, in this release or an earlier one. No code in the file is run.

    Parameters
    ----------
    path
        The file. It is read whole and closed.
    model
        For a model of your own whose class is not imported, or whose arguments are not plain values.
    """
    path = Path(path).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    try:
        with xr.open_datatree(path, engine="h5netcdf", mask_and_scale=False, phony_dims="sort") as tree:
            _check_version(tree.attrs.get(VERSION_ATTRIBUTE), path)
            return _read(tree, json.loads(tree.attrs[RECORD_ATTRIBUTE]), model)
    except PermissionError:
        raise
    except (OSError, KeyError, RuntimeError, json.JSONDecodeError) as error:
        raise ValueError(
            f"{path} is not a whole saved fit: it is truncated, damaged or another kind of file ({error}). "
            "Copy it again, or repeat the fit."
        ) from error


def _check_version(version: Any, path: Path) -> None:
    if version is None:
        raise ValueError(f"{path} is a netCDF file, but not a fit saved by ppl-models. Try ArviZ or xarray.")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, which is newer than the {FORMAT_VERSION} that this "
            "release reads. Upgrade ppl-models."
        )


def _read(tree: xr.DataTree, record: dict[str, Any], model: Model | None) -> Fit:
    def group(name: str) -> xr.Dataset:
        dataset = tree[name].to_dataset().load().drop_encoding() if name in tree.children else xr.Dataset()
        for variable in dataset.variables.values():
            variable.attrs.pop("_FillValue", None)
        return dataset

    posterior = group("posterior")
    trace = pd.DataFrame(group("trace")["objective"].to_numpy())
    return Fit(
        model=_rebuilt_model(record["model"]) if model is None else _checked_model(model, record["model"]),
        method=METHODS[record["method"]["class"]](**_with_tuples(record["method"]["arguments"])),
        data=_read_data(tree["observed_data"]["x"], group("metadata"), record["data"]),
        seed=record["seed"],
        params=group("estimate"),
        posterior=posterior,
        sample_stats=group("sample_stats").assign_coords({dim: posterior[dim] for dim in ("chain", "draw")}),
        trace=trace.rename_axis(index="iteration", columns="run"),
        run=Run(**_with_tuples(record["run"])),
        versions=record["versions"],
        _encoder=arrays_of(group("encoder")),
    )


def _with_tuples(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_tuples(item) for name, item in value.items()}
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value


def _subclasses(base: Any) -> Iterator[type[Model]]:
    for subclass in base.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)


def _rebuilt_model(saved: dict[str, Any]) -> Model:
    """Look among the classes already defined: importing a module that a file names would run its code."""
    namesakes = [kind for kind in _subclasses(Model) if kind.__qualname__ == saved["class"]]
    namesakes.sort(key=lambda kind: kind.__module__ == saved["module"])
    if not namesakes or NOT_SAVED in json.dumps(saved["arguments"]):
        raise ValueError(
            f"The fit is of the model {saved['class']} from {saved['module']}, which cannot be rebuilt here. "
            f"Import that class first, or call load(path, model={saved['class']}(...))."
        )
    return namesakes[-1](**_with_tuples(saved["arguments"]))


def _checked_model(model: Model, saved: dict[str, Any]) -> Model:
    n_components = saved["arguments"]["n_components"]
    if not isinstance(model, Model) or model.n_components != n_components:
        raise ValueError(f"model must be a {saved['class']} with {n_components} components, not {model!r}.")
    return model


def _read_data(cells: Any, stored_metadata: xr.Dataset, saved: dict[str, Any]) -> BinaryMatrix:
    observations, attributes = (
        pd.Index(cells[dim].to_numpy().tolist(), name=name)
        for dim, name in zip(cells.dims, saved["axis_names"], strict=True)
    )
    if saved["storage"] == "sparse" or (saved["storage"] == "dask" and saved["density"] < SPARSE_DENSITY):
        blocks = row_slices(cells.shape, work_values())
        codes = sparse.vstack([sparse.csr_array(cells[rows].to_numpy()) for rows in blocks], format="csr")
    else:
        codes = cells.to_numpy()
    metadata = None
    if stored_metadata.data_vars:
        metadata = pd.read_parquet(io.BytesIO(stored_metadata["parquet"].to_numpy().tobytes()))
        metadata = metadata.set_axis(observations).set_axis(
            list(_with_tuples(saved["metadata_columns"])), axis=1
        )
    data = BinaryMatrix.from_codes(
        codes,
        observations=observations,
        attributes=attributes,
        metadata=metadata,
        image_shape=saved["image_shape"],
    )
    return data._read_as(Reading(**_with_tuples(saved["reading"])))
