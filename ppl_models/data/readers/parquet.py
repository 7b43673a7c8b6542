"""Parquet, as a file or a folder."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd

from ..labels import is_default_numbering, listed
from .cells import Cells
from .frames import frame_cells
from .options import Options, refusal

_DASKS_UNNAMED_INDEX = "__null_dask_index__"
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def read_parquet(path: Path, options: Options) -> Cells:
    import pyarrow as pa

    files = _parts(path) if path.is_dir() else [path]
    try:
        _check_parts(files, options)
        frames = [_read_part(file, file.relative_to(path).parts[:-1]) for file in files]
    except pa.ArrowException as error:
        what = (
            "folder does not hold only whole Parquet files"
            if path.is_dir()
            else "file is not a whole Parquet file"
        )
        raise ValueError(f"The {what} ({error}). Write it again.") from error
    for file, frame in zip(files, frames, strict=True):
        if len(odd := frame.columns.symmetric_difference(frames[0].columns, sort=False)):
            raise ValueError(
                f"{file.name} and {files[0].name} differ in the columns {listed(odd)}. "
                "Keep the parts of one table in the folder, or read one file."
            )
    is_numbered = all(frame.index.name is None and is_default_numbering(frame.index) for frame in frames)
    return frame_cells(pd.concat(frames, ignore_index=is_numbered), options, "read from Parquet")


def _parts(folder: Path) -> list[Path]:
    """A folder's files, with part 2 before part 10, and without the bookkeeping that writers leave."""
    files = [
        file
        for file in folder.rglob("*")
        if file.is_file() and not any(name.startswith(("_", ".")) for name in file.relative_to(folder).parts)
    ]
    if not files:
        raise ValueError("The folder holds no Parquet files. Give the name of a file.")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda number: number[0].zfill(20), str(file)))


def _check_parts(files: list[Path], options: Options) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    n_cells = n_bytes = 0
    for path in files:
        with pq.ParquetFile(path) as file:
            extent = file.metadata
            n_cells += extent.num_rows * extent.num_columns
            n_bytes += sum(extent.row_group(n).total_byte_size for n in range(extent.num_row_groups))
            options.check_cells(n_cells)
            options.check_bytes(n_bytes)
            if nested := [column.name for column in file.schema_arrow if pa.types.is_nested(column.type)]:
                raise refusal(
                    "Column {} holds lists. Explode it, and set {layout}.", listed(nested), layout="long"
                )


def _read_part(path: Path, folders: tuple[str, ...]) -> pd.DataFrame:
    import pyarrow.parquet as pq

    schema = pq.read_schema(path)
    # As dictionaries, a long text that repeats is held once.
    with pq.ParquetFile(path, read_dictionary=schema.names) as file:
        frame = file.read().to_pandas(integer_object_nulls=True)
    # A folder named site=007 holds a column. pyarrow would make that the number 7, and put it last.
    written: list[Any] = [column["name"] for column in (schema.pandas_metadata or {}).get("columns", [])]
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
    keys = {unquote(name): unquote(value) for name, value in pairs}
    places = {name: written.index(name) if name in written else n for n, name in enumerate(keys)}
    for name in sorted(keys.keys() - set(frame.columns), key=places.__getitem__):
        frame.insert(min(places[name], frame.shape[1]), name, keys[name].replace(_NULL_PARTITION, ""))
    return frame.rename_axis(index=None) if frame.index.name == _DASKS_UNNAMED_INDEX else frame
