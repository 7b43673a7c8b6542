"""Opening a saved fit."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from ppl_models import BinaryMatrix, Model
from ppl_models.bound import Bases, Bound
from ppl_models.data.description import Reading
from ppl_models.data.storage import row_slices, sparse_rows
from ppl_models.description import is_whole, rebuilt

from ..methods.choice import METHODS
from ..methods.given import Given
from ..posterior.draws import arrays_of
from ..posterior.run import Run
from ..runtime.memory import work_values
from .contents import FURTHER, Contents
from .metadata import read_metadata
from .saving import FORMAT_VERSION, RECORD_ATTRIBUTE, VERSION_ATTRIBUTE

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
    bound, method = _bound(record, model, data), record["method"]
    priors = group("learned_priors")
    if "learned_priors" not in tree.children:
        # Format 1 has only the draws of any that were sampled. Those that it lacks take their usual values.
        sampled = [name for name in bound.learned if name in posterior]
        priors = xr.Dataset(
            {name: posterior[name].mean(("chain", "draw"), dtype=np.float64) for name in sampled}
        )
    return Contents(
        bound=bound.renamed(list(map(str, posterior["component"].to_numpy()))),
        method=(METHODS | {"Given": Given})[method["class"]](**rebuilt(method["arguments"])),
        seed=record["seed"],
        params=group("estimate"),
        posterior=posterior,
        sample_stats=group("sample_stats").assign_coords({dim: posterior[dim] for dim in ("chain", "draw")}),
        trace=trace.rename_axis(index="iteration", columns="run"),
        run=Run(**rebuilt(record["run"])),
        versions=record["versions"],
        priors=priors.assign_coords({dim: posterior[dim] for dim in ("attribute", "component")}),
        **{name: group(name) for name in FURTHER},
        encoder=arrays_of(group("encoder")),
    )


def _bound(record: dict[str, Any], given: Model | None, data: BinaryMatrix) -> Bound:
    """Format 2 has the model as "declared", and with found phantoms as "target". Format 1 has one."""
    saved = record.get("declared", record["model"])
    model = _rebuilt_model(saved) if given is None else _checked_model(given, saved)
    bound = model.bind(data, Bases.restored(record.get("bases")))
    fitted = record.get("target", saved)["arguments"].get("phantoms", ())
    found = record.get("found", fitted[: len(fitted) - len(bound.known.phantoms)])
    bound = bound.with_found(tuple(found))
    return bound.of_size(record.get("n_components", bound.n_components))


def _rebuilt_model(saved: dict[str, Any]) -> Model:
    with suppress(LookupError):
        if is_whole(saved):
            return rebuilt(saved)
    raise ValueError(
        f"The fit is of the model {saved['class']} from {saved['module']}, which cannot be rebuilt here. "
        f"Import that class and those of its priors first, or call load(path, model={saved['class']}(...))."
    )


def _checked_model(model: Model, saved: dict[str, Any]) -> Model:
    """The user's model, with the saved arguments if the file has them all."""
    size = saved["arguments"].get("model", saved)["arguments"].get("n_components")
    if not isinstance(model, Model) or size not in (None, model.n_components):
        raise ValueError(f"model must be a {saved['class']} with {size} components, not {model!r}.")
    with suppress(LookupError):
        if type(model).__qualname__ == saved["class"] and is_whole(saved):
            return replace(model, **rebuilt(saved["arguments"]))
    return model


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
    return data._read_as(Reading(**rebuilt(saved["reading"])))
