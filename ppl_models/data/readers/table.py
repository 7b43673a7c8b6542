"""The entry point for reading a file."""

import os
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias

import pandas as pd

from ..description import Reading
from ..matrix import BinaryMatrix
from .baskets import read_baskets
from .long import read_long
from .matrix_market import is_matrix_market, read_matrix_market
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
    threshold: float | Literal["any"] | None = None,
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
    drop: Sequence[str] | None = None,
    split: str | None = None,
    quotes: bool = True,
) -> BinaryMatrix:
    """Read a table of presences and absences from a file.

    Options left at None are worked out from the file. Print the result to see how it was read.

    Parameters
    ----------
    path : str or Path
        Delimited text, plain or gzip (.gz), a workbook (.xlsx, .xlsm, .xls, .ods), Parquet (.parquet, .pq or
        a folder), Stata (.dta) or Matrix Market (.mtx, .mtx.gz).
    layout : {"wide", "long", "baskets"}
        A line for each observation and a column for each attribute; a line for each pair of them, perhaps
        with a value; or a line for each observation that names what is present. The last two are sparse.
    transpose : bool
        Swap observations and attributes, as for a table with a line for each attribute.
    header : bool, optional
        Whether the first line names the columns.
    row_labels : bool or str, optional
        Whether the first column holds labels, or the name of the column that does.
    columns : list of names, optional
        In a wide table, the columns that hold its cells. In a long one, the columns of the observation, the
        attribute and perhaps the value. Others are ignored.
    metadata : list of names, path or DataFrame, optional
        Columns that describe the observations, or a second table that is joined by label. A list may mix
        names with `Path` objects and DataFrames. A column that describes a transposed table's attributes
        is left out.
    threshold : float or "any", optional
        Numbers at or above it are presences, and those below it absences. "any" stands for above zero.
    true_values, false_values : list, optional
        The spellings of presence and of absence, in place of the usual ones (1, yes, true, x; 0, no, false).
        In `true_values`, "*" stands for any text that is not an absence or missing.
    missing_values : list, optional
        Spellings of a missing cell, beside the usual ones (NA, NaN, ?). In long tables and baskets, also
        labels that stand for no observation or attribute.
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
    drop : list of names, optional
        Columns to leave out. A name that no column has is the label of an observation or attribute.
    split : str, optional
        In long tables and baskets, the mark between several attributes in one cell.
    quotes : bool
        False reads quotation marks as plain text.

    Returns
    -------
    BinaryMatrix of shape (N, T)

    Raises
    ------
    ValueError
        If the file cannot be read, or can be read in two ways. The message names the place and the remedy.

    Warns
    -----
    UserWarning
        If the file was read, but perhaps not as it was meant. The message names the option to set.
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
        drop=as_texts(drop),
        split=split,
        quotes=quotes,
    )
    file, cells = Path(path).expanduser(), None
    try:
        if is_matrix_market(file, options):
            cells, matrix, lists_presences = read_matrix_market(file, options)
        else:
            cells = read_cells(file, options)
            matrix, lists_presences = _LAYOUTS[layout](cells, options)
        if second_tables:
            matrix = BinaryMatrix(
                matrix, metadata=joined_metadata(matrix, second_tables, options, cells.doubts)
            )
    except ValueError as error:
        # A wrong separator, sheet or quotation mark shows up as some other fault, so say how it was read.
        how, doubts = (f" ({cells.notes[0]})", cells.doubts) if cells else ("", [])
        raise ValueError(" ".join([f"{path}{how}: {error}", *dict.fromkeys(doubts)])) from None
    doubts = list(dict.fromkeys(cells.doubts))
    for doubt in doubts:
        warnings.warn(f"{path}: {doubt}", stacklevel=2)
    notes = [*cells.notes, *["then transposed"] * bool(transpose), *doubts]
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
