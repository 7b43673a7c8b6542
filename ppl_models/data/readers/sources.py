"""Open a file of any supported format and return its cells."""

import datetime
import gzip
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..labels import is_default_numbering, listed
from .cells import Cells, collect
from .delimited import split_text
from .options import Options

_WORKBOOKS, _PARQUET = (".xlsx", ".xlsm"), (".parquet", ".pq")
_UNSUPPORTED = (".xls", ".xlsb", ".ods", ".numbers", ".zip", ".bz2", ".xz", ".json")


def read_cells(path: Path, options: Options) -> Cells:
    suffix = path.suffix.lower()
    if suffix in _UNSUPPORTED:
        raise ValueError(
            f"{suffix} files cannot be read. Save the table as .csv, .csv.gz, .xlsx or .parquet."
        )
    if options.sheet is not None and suffix not in _WORKBOOKS:
        raise ValueError("sheet applies only to Excel workbooks (.xlsx).")
    try:
        options.check_bytes(path.stat().st_size)
        if suffix in _WORKBOOKS:
            return _read_workbook(path, options)
        return _read_parquet(path, options) if suffix in _PARQUET else _read_text(path, options)
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
        reason = getattr(error, "strerror", None) or error
        raise ValueError(
            f"The file cannot be read ({reason}). Check its name, and that it is whole."
        ) from error


def _read_text(path: Path, options: Options) -> Cells:
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        content = file.read(options.max_bytes + 1)
    options.check_bytes(len(content))
    remedy = "Set encoding to the one it was saved in, such as 'cp1252' or 'utf-16'."
    try:
        text = content.decode(options.encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"The file is not {options.encoding} text ({error}). {remedy}") from None
    if "\0" in text:
        raise ValueError(f"The file is not {options.encoding} text (it holds NUL bytes). {remedy}")
    return split_text(text, options)


def _as_text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float | np.floating):
        return str(value).removesuffix(".0")
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime.datetime) else str(value)


def _read_workbook(path: Path, options: Options) -> Cells:
    from openpyxl import load_workbook

    with zipfile.ZipFile(path) as archive:
        options.check_bytes(sum(member.file_size for member in archive.infolist()))
    try:
        with (
            closing(load_workbook(path, read_only=True)) as formulas,
            closing(load_workbook(path, read_only=True, data_only=True)) as results,
        ):
            name = _choose_sheet(formulas.worksheets, options.sheet)
            others = [other for other in formulas.sheetnames if other != name]
            note = f"read from sheet {name!r}" + (f"; sheet can choose {listed(others)}" if others else "")
            return collect(_sheet_rows(formulas[name], results[name]), options, notes=[note])
    except (KeyError, SyntaxError) as error:  # A missing part of the archive, or broken XML.
        raise ValueError(f"The workbook is damaged ({error}). Save it again, as .xlsx or .csv.") from error


def _choose_sheet(sheets: list[Any], wanted: str | int | None) -> str:
    names = [sheet.title for sheet in sheets]
    if wanted is None:
        for sheet in sheets:
            sheet.reset_dimensions()
            if sheet.sheet_state == "visible" and any(v is not None for row in sheet.values for v in row):
                return sheet.title
        raise ValueError(f"Every visible sheet is empty. sheet can choose among {listed(names, 20)}.")
    if wanted in names:
        return str(wanted)
    if isinstance(wanted, int) and 0 <= wanted < len(names):
        return names[wanted]
    raise ValueError(f"There is no sheet {wanted!r}. Set sheet to one of {listed(names, 20)}.")


def _sheet_rows(formulas: Any, results: Any) -> Iterator[tuple[int, list[str]]]:
    # Some programs write a wrong extent, which would cut the table short.
    formulas.reset_dimensions()
    results.reset_dimensions()
    result_rows = enumerate(results.iter_rows(), 1)
    for line, row in enumerate(formulas.iter_rows(), 1):
        if any(cell.data_type == "f" for cell in row):
            result_row = next(cells for number, cells in result_rows if number == line)
            for cell, result in zip(row, result_row, strict=True):
                if cell.data_type == "f" and result.value is None and result.data_type == "n":
                    raise ValueError(
                        f"Cell {cell.coordinate} holds a formula with no saved result. "
                        "Open the workbook in a spreadsheet program and save it again."
                    )
            row = result_row
        yield line, [_as_text(cell.value) for cell in row]


def _read_parquet(path: Path, options: Options) -> Cells:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            extent = file.metadata
            options.check_cells(extent.num_rows * extent.num_columns)
            options.check_bytes(
                sum(extent.row_group(n).total_byte_size for n in range(extent.num_row_groups))
            )
            if nested := [column.name for column in file.schema_arrow if pa.types.is_nested(column.type)]:
                raise ValueError(f"Column {listed(nested)} holds lists. Explode it, and use layout='long'.")
            # As dictionaries, a long text that repeats is held once.
            names = file.schema_arrow.names
        frame = pq.read_table(path, read_dictionary=names).to_pandas(integer_object_nulls=True)
    except pa.ArrowException as error:
        raise ValueError(f"The file is not a whole Parquet file ({error}). Write it again.") from error
    header = [_as_text(name) for name in frame.columns]
    columns = [_column_texts(column) for _, column in frame.items()]
    has_index = frame.index.name is not None or not is_default_numbering(frame.index)
    if has_index:
        levels = [_column_texts(frame.index.get_level_values(n)) for n in range(frame.index.nlevels)]
        header, columns = [*map(_as_text, frame.index.names), *header], levels + columns
    rows = enumerate(chain([header], zip(*columns, strict=True)), 1)
    return collect(rows, options, header=True, row_labels=has_index or None, notes=["read from Parquet"])


def _column_texts(column: pd.Series | pd.Index) -> np.ndarray:
    numbers, values = pd.factorize(column)
    # factorize numbers a null -1, which picks the blank at the end.
    return np.array([*map(_as_text, values), ""], dtype=object)[numbers]
