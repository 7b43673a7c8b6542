"""Writing a fit to one netCDF file. docs/reference.md describes the file."""

import io
import json
import os
from dataclasses import asdict
from typing import Any

import h5netcdf
import numpy as np
import xarray as xr

from ppl_models import BinaryMatrix
from ppl_models.description import described

from ..runtime.files import replacing
from ..runtime.memory import work_values
from ..solvers.cells import is_kept_as_entries
from .contents import FURTHER, Contents
from .metadata import metadata_group

FORMAT_VERSION = 3
VERSION_ATTRIBUTE = "ppl_models_format"
RECORD_ATTRIBUTE = "ppl_models_record"


def save(result: Contents, path: str | os.PathLike[str]) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(as_bytes(result))


def as_bytes(result: Contents) -> memoryview:
    """The file is made in memory, because HDF5 crashes the process after a write to the disk has failed."""
    data = result.bound.table
    attributes = {
        VERSION_ATTRIBUTE: FORMAT_VERSION,
        RECORD_ATTRIBUTE: json.dumps(described(_record(result))),
    }
    groups = {
        "posterior": result.posterior,
        "sample_stats": result.sample_stats,
        "estimate": result.params,
        "learned_priors": result.priors,
        **{name: getattr(result, name) for name in FURTHER},
        "trace": xr.Dataset({"objective": (("iteration", "run"), result.trace.to_numpy())}),
        "metadata": metadata_group(data.metadata),
        "attribute_metadata": metadata_group(data.attribute_metadata),
        "entries": _entries_group(data) if is_kept_as_entries(data) else xr.Dataset(),
        "encoder": xr.Dataset(
            {
                name: ([f"{name}_axis_{axis}" for axis in range(value.ndim)], value)
                for name, value in result.encoder.items()
            }
        ),
    }
    tree = xr.DataTree.from_dict(
        {name: group for name, group in groups.items() if group.data_vars}
        | {
            "observed_data": xr.Dataset(
                coords={"observation": data.observations.to_numpy(), "attribute": data.attributes.to_numpy()}
            )
        }
    )
    tree.attrs = attributes
    image = io.BytesIO()
    tree.to_netcdf(image, engine="h5netcdf")
    if not groups["entries"].data_vars:
        with h5netcdf.File(image, "a") as file:
            _write_cells(file["observed_data"], data)
    return image.getbuffer()


def _record(result: Contents) -> dict[str, Any]:
    data = result.bound.table
    return {
        "model": result.bound.model,
        "bases": result.bound.bases.state(),
        "found": result.bound.known.found,
        "n_components": result.bound.n_components,
        "method": {"class": type(result.method).__name__, "arguments": result.method.settings()},
        "seed": result.seed,
        "run": asdict(result.run),
        "versions": result.versions,
        "data": {
            "storage": data.storage,
            "density": data.density,
            "image_shape": data.image_shape,
            "axis_names": [data.observations.name, data.attributes.name],
            "metadata_columns": list(data.metadata.columns),
            "reading": asdict(data._reading),
        },
    }


def _entries_group(data: BinaryMatrix) -> xr.Dataset:
    codes = data._sparse_codes()
    return xr.Dataset(
        {"code": ("entry", codes.data), "column": ("entry", codes.indices), "start": ("bound", codes.indptr)}
    )


def _write_cells(group: Any, data: BinaryMatrix) -> None:
    """Write block by block, so that a sparse or Dask table is never dense as a whole."""
    blocks = data.row_blocks(work_values())
    cells = group.create_variable(
        "x",
        ("observation", "attribute"),
        np.int8,
        fillvalue=np.int8(-1),
        chunks=(blocks[0].stop, data.shape[1]),
        compression="gzip",
        compression_opts=1,
    )
    for rows in blocks:
        cells[rows] = data.codes(rows)
