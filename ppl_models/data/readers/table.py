"""The entry point for reading a file."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias

import pandas as pd

from ..description import Reading
from ..matrix import BinaryMatrix
from .baskets import read_baskets
from .long import read_long
from .metadata import joined_metadata
from .options import Options, as_texts, as_tuple
from .sources import read_cells
from .wide import read_wide

_LAYOUTS = {"wide": read_wide, "long": read_long, "baskets": read_baskets}
_Metadata: TypeAlias = str | os.PathLike[str] | pd.DataFrame


def read_table(
    path: str | os.PathLike[str],
    *,
    layout: Literal["wide", "long", "baskets"] = "wide",
    transpose: bool = False,
    header: bool | None = None,
    row_labels: bool | str | None = None,
    columns: Sequence[str] | None = None,
    metadata: _Metadata | Sequence[_Metadata] | None = None,
    threshold: float | None = None,
    true_values: Iterable[Any] | None = None,
    false_values: Iterable[Any] | None = None,
    missing_values: Iterable[Any] | None = None,
    blanks: Literal["absent", "missing"] | None = None,
    skip_lines: Iterable[int] | None = None,
    sheet: str | int | None = None,
    separator: str | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str = "utf-8",
    max_megabytes: float = 256,
) -> BinaryMatrix:
    """Read a table of presences and absences from a file.

    Options left at None are worked out from the file. Print the result to see how it was read.

    Parameters
    ----------
    path : str or Path
        Delimited text, plain or gzip (.gz), an Excel workbook (.xlsx, .xlsm) or Parquet (.parquet, .pq).
    layout : {"wide", "long", "baskets"}
        A line for each observation and a column for each attribute; a line for each pair of them, perhaps
        with a value; or a line for each observation that names what is present. The last two are sparse.
    transpose : bool
        Swap observations and attributes, as for a table with a line for each attribute.
    header : bool, optional
        Whether the first line names the columns.
    row_labels : bool or str, optional
        Whether the first column holds labels, or the name of the column that does.
    columns : two or three names, optional
        In a long table, the columns of the observation, the attribute and the value. Others are ignored.
    metadata : list of names, path or DataFrame, optional
        Columns that describe the observations, or a second table that is joined by label. A list may mix
        names with `Path` objects and DataFrames.
    threshold : float, optional
        Numbers at or above it are presences, and those below it absences.
    true_values, false_values : list, optional
        The spellings of presence and of absence, in place of the usual ones (1, yes, true, x; 0, no, false).
    missing_values : list, optional
        Spellings of a missing cell, beside the usual ones (NA, NaN, ?).
    blanks : {"absent", "missing"}, optional
        What blank cells and unlisted pairs are. By default they are missing if the table also records
        absences, and absent if it holds only marks.
    skip_lines : list of int, optional
        Lines to leave out, numbered from 1 as in an editor or a spreadsheet.
    sheet : str or int, optional
        A workbook's sheet, by name or by position from 0; by default the first visible one with content.
    separator : str, optional
        The character between cells. A space stands for any run of spaces and tabs.
    decimal : {".", ","}, optional
        The decimal mark.
    encoding : str
        The encoding of a text file.
    max_megabytes : float
        A file that is larger when unpacked, or at two bytes a cell, is refused.

    Returns
    -------
    BinaryMatrix of shape (N, T)

    Raises
    ------
    ValueError
        If the file cannot be read, or can be read in two ways. The message names the place and the remedy.
    """
    if not isinstance(path, str | os.PathLike):
        raise ValueError(
            f"read_table takes a path, not a {type(path).__name__}. BinaryMatrix takes tables in memory."
        )
    metadata_columns, second_tables = _split_metadata(metadata)
    options = Options(
        layout=layout,
        transpose=transpose,
        header=header,
        row_labels=row_labels,
        columns=as_texts(columns),
        metadata_columns=metadata_columns,
        threshold=threshold,
        true_values=as_texts(true_values),
        false_values=as_texts(false_values),
        missing_values=as_texts(missing_values),
        blanks=blanks,
        skip_lines=as_tuple(skip_lines),
        sheet=sheet,
        separator=separator,
        decimal=decimal,
        encoding=encoding,
        max_megabytes=max_megabytes,
    )
    notes: list[str] = []
    try:
        cells = read_cells(Path(path).expanduser(), options)
        notes = cells.notes
        matrix, lists_presences = _LAYOUTS[layout](cells, options)
        if second_tables:
            matrix = BinaryMatrix(matrix, metadata=joined_metadata(matrix, second_tables, options))
    except ValueError as error:
        # A wrong separator or sheet shows up as some other fault, so say which was used.
        how = f" ({notes[0]})" if notes else ""
        raise ValueError(f"{path}{how}: {error}") from None
    if transpose:
        notes.append("then transposed")
    return matrix._read_as(Reading(tuple(notes), lists_presences))


def _split_metadata(metadata: Any) -> tuple[tuple[str, ...], list[Path | pd.DataFrame]]:
    if isinstance(metadata, str) and Path(metadata).expanduser().is_file():
        metadata = Path(metadata)
    names, tables = [], []
    for item in as_tuple(metadata):
        if isinstance(item, os.PathLike | pd.DataFrame | pd.Series):
            tables.append(Path(item).expanduser() if isinstance(item, os.PathLike) else item)
        else:
            names.append(item)
    return as_texts(names), tables
