"""The entry point for reading a file."""

import os
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias

import pandas as pd

from ...errors import Message, OptionError, OptionWarning
from ..description import Reading
from ..labels import is_default_numbering, listed
from ..matrix import BinaryMatrix
from .baskets import read_baskets
from .cells import Cells, Table
from .joins import metadata_of, with_empty_rows
from .keys import BY_LINE
from .lineages import of_one_rank
from .long import read_long
from .matrices import holds_matrix, read_matrix
from .options import Options, as_tuple, refusal, sentences, text_of
from .second_tables import open_second
from .sources import file_and_sheet, read_cells
from .wide import read_wide

_LAYOUTS = {"wide": read_wide, "long": read_long, "baskets": read_baskets}
_Metadata: TypeAlias = str | os.PathLike[str] | pd.DataFrame


def read_table(
    path: str | os.PathLike[str],
    *,
    layout: Literal["wide", "long", "baskets"] = "wide",
    transpose: bool | None = None,
    header: bool | None = None,
    row_labels: bool | str | Sequence[str] | None = None,
    columns: Sequence[str] | None = None,
    visits: Sequence[str] | Literal[False] | None = None,
    frequency: str | None = None,
    rank: str | int | None = None,
    metadata: _Metadata | Sequence[_Metadata] | None = None,
    attribute_metadata: _Metadata | Sequence[_Metadata] | None = None,
    join_on: str | Sequence[str] | None = None,
    keep_empty: Literal["observations", "attributes", "both", "none"] | None = None,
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
        a folder), Stata (.dta), Matrix Market (.mtx, .mtx.gz), R (.rds, .RData) or BIOM (.biom, .qza).
    layout : {"wide", "long", "baskets"}
        A line for each observation and a column for each attribute; a line for each pair of them, perhaps
        with a value; or a line for each observation that names what is present. The last two are sparse.
    transpose : bool, optional
        Swap observations and attributes, as for a table with a line for each attribute. If it is set either
        way, a long table's columns are taken in their order, whatever their names.
    header : bool, optional
        Whether the first line names the columns.
    row_labels : bool, name or list of names, optional
        Whether the first column holds labels, or the name of the column that does. Several columns, such as
        site and date, name an observation together, and are kept as metadata.
    columns : list of names, optional
        In a wide table, the columns that hold its cells. In a long one, the columns of the observation, the
        attribute and perhaps the value. Others are ignored.
    visits : list of str or False, optional
        What ends or starts the names of each visit's columns, such as [".1", ".2"]. Each visit that was made
        becomes an observation, with its site and "visit" as metadata. Other options then name the columns
        without their endings.
    frequency : str, optional
        The column that says how many observations each line of a wide table stands for.
    rank : str or int, optional
        Where attributes are lineages, the rank to keep: "s" for those that end in s__, or 2 for two parts.
    metadata, attribute_metadata : list of names, paths or DataFrames, optional
        Columns that describe the observations or the attributes, and second tables. A second table is joined
        on the labels, or through a column named before it, or by line if the table has no labels.
        "survey.xlsx#Sites" names a workbook's sheet, or an R file's object.
    join_on : list of names, optional
        The key column of a second table, or "line" to match it by line.
    keep_empty : {"observations", "attributes", "both", "none"}, optional
        Which of those that only a second table lists to keep, with every cell absent.
    threshold : float or "any", optional
        Numbers at or above it are presences, and those below it absences. "any" stands for above zero.
    true_values, false_values : list, optional
        The spellings of presence and of absence, in place of the usual ones (1, yes, true, x; 0, no, false).
        In `true_values`, "*" stands for any text that is not an absence or missing.
    missing_values : list, optional
        Spellings of a missing cell or metadata value, beside the usual ones (NA, NaN, ?). In long tables and
        baskets, also labels that stand for no observation or attribute.
    blanks : {"absent", "missing"}, optional
        What blank cells and unlisted pairs are. By default they are missing if the table also records
        absences, and absent if it holds only marks.
    skip_lines : list of int, optional
        Lines to leave out, numbered from 1 as in an editor or a spreadsheet.
    sheet : str or int, optional
        A workbook's sheet, by name or by position from 0; by default the first visible one with content.
        In an R file, the object.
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
    given = dict(locals())
    if not isinstance(given.pop("path"), str | os.PathLike):
        raise ValueError(
            f"read_table takes a path, not a {type(path).__name__}. BinaryMatrix takes tables in memory."
        )
    sources = {}
    for option in ("metadata", "attribute_metadata"):
        given[option], sources[option] = _names_and_tables(given[option])
    options, file, cells = Options(**given), Path(path).expanduser(), None
    try:
        if holds_matrix(file, options):
            cells, table = read_matrix(file, options)
        else:
            cells = read_cells(file, options)
            table = _LAYOUTS[layout](cells, options)
        if transpose:
            table = table.transposed
            cells.notes.append("then transposed")
        matrix = _described(table, sources, cells, options)
    except ValueError as error:
        # A wrong separator, sheet or quotation mark shows up as some other fault, so say how it was read.
        how, doubts = (f" ({cells.notes[0]})", _doubts(cells)) if cells else ("", [])
        raise OptionError(f"{path}{how}: ", sentences([text_of(error), *doubts])) from None
    for doubt in _doubts(cells):
        warnings.warn(OptionWarning(f"{path}: ", doubt), stacklevel=2)
    notes = [*cells.notes, *map(str, cells.doubts)]
    return matrix._read_as(Reading(tuple(dict.fromkeys(notes)), table.lists_presences))


def _doubts(cells: Cells) -> list[Message]:
    return list({str(doubt): doubt for doubt in cells.doubts}.values())


def _names_and_tables(metadata: Any) -> tuple[list[Any], list[Any]]:
    names: list[Any] = []
    tables: list[Any] = []
    for item in as_tuple(metadata):
        may_be_path = isinstance(item, str) and (item is metadata or Path(item).suffix)
        if isinstance(item, os.PathLike) or (may_be_path and file_and_sheet(item)[0].is_file()):
            tables.append(Path(item).expanduser())
        else:
            (tables if isinstance(item, pd.DataFrame | pd.Series) else names).append(item)
    return names, tables


def _described(table: Table, sources: dict[str, list[Any]], cells: Cells, options: Options) -> BinaryMatrix:
    """Join the second tables, given by option, and give all metadata their types."""
    of_rows, of_columns = (
        [open_second(source, option, cells, options) for source in sources[option]] for option in sources
    )
    known = {BY_LINE}.union(*(second.texts for second in of_rows + of_columns))
    if unknown := [name for name in options.join_on if name not in known]:
        raise refusal("{join_on} names {}, which no second table has.", listed(unknown))
    table = with_empty_rows(table, of_rows, "observations", options)
    table = with_empty_rows(table.transposed, of_columns, "attributes", options)
    table = of_one_rank(table, cells, options).transposed
    attributes = table.columns.labels
    return BinaryMatrix.from_codes(
        table.codes,
        observations=table.rows.labels,
        attributes=None if is_default_numbering(attributes) else attributes,
        metadata=metadata_of(table.rows, of_rows, cells, options),
        attribute_metadata=metadata_of(table.columns, of_columns, cells, options),
    )
