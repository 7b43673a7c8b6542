"""Opening a saved fit."""

import json
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr
from scipy import sparse

from ppl_models import BinaryMatrix, Model
from ppl_models.data.description import Reading
from ppl_models.data.storage import row_slices, sparse_rows

from ..methods.pairing import METHODS
from ..posterior.draws import arrays_of
from ..posterior.run import Run
from ..runtime.memory import work_values
from .contents import Contents
from .metadata import read_metadata
from .migrations import priors_of_format_1
from .saving import FORMAT_VERSION, NOT_SAVED, RECORD_ATTRIBUTE, VERSION_ATTRIBUTE

# A sparse cell takes five bytes, against one for every cell of a dense table.
SPARSE_DENSITY = 0.2


def read(path: str | os.PathLike[str], model: Model | None) -> Contents:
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


def _read(tree: xr.DataTree, record: dict[str, Any], model: Model | None) -> Contents:
    def group(name: str) -> xr.Dataset:
        dataset = tree[name].to_dataset().load().drop_encoding() if name in tree.children else xr.Dataset()
        for variable in dataset.variables.values():
            variable.attrs.pop("_FillValue", None)
        return dataset

    posterior = group("posterior")
    trace = pd.DataFrame(group("trace")["objective"].to_numpy())
    data = _read_data(tree["observed_data"], group, record["data"])
    # Format 1 has one model, which was also the one that was fitted.
    reported, declared, target = (
        _rebuilt_model(saved) if model is None else _checked_model(model, saved, group("estimate"))
        for saved in (record.get(role, record["model"]) for role in ("model", "declared", "target"))
    )
    priors = group("learned_priors") if "target" in record else priors_of_format_1(posterior, target)
    return Contents(
        model=reported,
        method=METHODS[record["method"]["class"]](**_with_tuples(record["method"]["arguments"])),
        data=data,
        seed=record["seed"],
        params=group("estimate"),
        posterior=posterior,
        sample_stats=group("sample_stats").assign_coords({dim: posterior[dim] for dim in ("chain", "draw")}),
        trace=trace.rename_axis(index="iteration", columns="run"),
        run=Run(**_with_tuples(record["run"])),
        versions=record["versions"],
        priors=priors.assign_coords({dim: posterior[dim] for dim in ("attribute", "component")}),
        _declared=declared,
        _target=target._bound_to(data),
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
    return namesakes[-1](**_arguments(saved))


def _arguments(saved: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _rebuilt_model(value)
        if isinstance(value, dict) and value.keys() == saved.keys()
        else _with_tuples(value)
        for name, value in saved["arguments"].items()
    }


def _checked_model(model: Model, saved: dict[str, Any], estimate: xr.Dataset) -> Model:
    """The user's model, with the saved values of those arguments that a fit may have settled."""
    n_components = estimate.sizes["component"]
    if not isinstance(model, Model) or model.n_components != n_components:
        raise ValueError(f"model must be a {saved['class']} with {n_components} components, not {model!r}.")
    is_whole = type(model).__qualname__ == saved["class"] and NOT_SAVED not in json.dumps(saved["arguments"])
    return replace(model, **_arguments(saved)) if is_whole else model


def _read_codes(observed: Any, entries: xr.Dataset, saved: dict[str, Any]) -> Any:
    shape = observed.sizes["observation"], observed.sizes["attribute"]
    if entries.data_vars:
        codes = sparse.csr_array(
            tuple(entries[name].to_numpy() for name in ("code", "column", "start")), shape
        )
        # Kernels index by these unchecked.
        codes.check_format()
        return codes.toarray() if saved["storage"] == "dense" else codes
    if saved["storage"] == "sparse" or (saved["storage"] == "dask" and saved["density"] < SPARSE_DENSITY):
        blocks = row_slices(shape, work_values())
        return sparse.vstack([sparse_rows(observed["x"][rows].to_numpy()) for rows in blocks], format="csr")
    return observed["x"].to_numpy()


def _read_data(observed: Any, group: Callable[[str], xr.Dataset], saved: dict[str, Any]) -> BinaryMatrix:
    observations, attributes = (
        pd.Index(observed[dim].to_numpy().tolist(), name=name)
        for dim, name in zip(("observation", "attribute"), saved["axis_names"], strict=True)
    )
    data = BinaryMatrix.from_codes(
        _read_codes(observed, group("entries"), saved),
        observations=observations,
        attributes=attributes,
        metadata=read_metadata(group("metadata"), observations, saved["metadata_columns"]),
        attribute_metadata=read_metadata(group("attribute_metadata"), attributes),
        image_shape=saved["image_shape"],
    )
    return data._read_as(Reading(**_with_tuples(saved["reading"])))
