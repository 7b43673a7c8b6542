"""The wide layout: a line for each observation and a column for each attribute, or the reverse."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ..encoding import check_shape
from ..labels import is_default_numbering, listed
from ..matrix import BinaryMatrix
from .cells import BLANK, Cells
from .grid import Grid, find_column, find_grid
from .label_column import NAMES_LABELS, find_label_column, row_labels, starts_with_line_numbers
from .metadata import metadata_frame
from .options import Options
from .placeholders import doubt_wide_labels
from .spellings import Spellings
from .values import Values


def read_wide(cells: Cells, options: Options) -> tuple[BinaryMatrix, bool]:
    """Return the matrix, and whether the file lists only presences: a wide one never does."""
    grid, spellings = find_grid(cells, options), Spellings(options, cells.separator)
    header = None
    if _has_header(grid, options, spellings):
        header, grid = grid.split_header(allow_unnamed=bool(options.columns))
    else:
        cells.notes.append("no header: the first line is data")
    grid.refuse_short_lines(options)
    if header is not None and starts_with_line_numbers(
        grid, cells.texts[header].tolist(), options, spellings
    ):
        cells.notes.append("left out the first column, which only numbers the lines")
        header, grid, cells.row_labels = header[1:], replace(grid, ids=grid.ids[:, 1:]), None
    names = [""] * grid.ids.shape[1] if header is None else cells.texts[header].tolist()
    label_column = find_label_column(grid, names, header is not None, options, spellings)
    grid = _without_spacers(grid, label_column is not None, options)

    others = np.array([column for column in range(len(names)) if column != label_column], dtype=np.intp)
    if not len(others):
        raise ValueError("The table has labels but no other column. Check separator and layout.")
    other_names = [str(n) if header is None else names[column] for n, column in enumerate(others)]
    grid = _without_dropped_lines(grid, label_column, other_names, options)
    rows = row_labels(grid, label_column, names)
    row_names = rows.astype(str).tolist()
    chosen = _chosen_columns(cells, other_names, row_names, options)

    # Each fact about the observations is a column, or in a transposed table a line.
    lines: np.ndarray = np.arange(len(rows))
    if options.transpose:
        wanted = [name for name in options.metadata_columns if name in row_names]
        facts = {name: grid.ids[row_names.index(name), others[chosen]] for name in wanted}
        lines = np.setdiff1d(lines, [row_names.index(name) for name in wanted])
        places = {}
    else:
        places = {name: find_column(name, other_names, "metadata") for name in options.metadata_columns}
        facts = {name: grid.ids[:, others[place]] for name, place in places.items()}
    rows = rows[lines] if len(lines) < len(rows) else rows
    if header is not None:
        # Beside a metadata column's name, names such as 101 stay text.
        columns = _column_labels(cells, header[others[[*chosen, *places.values()]]])[: len(chosen)]
    else:
        columns = pd.RangeIndex(len(others)) if len(chosen) == len(others) else pd.Index(chosen)
    labels = rows.astype(str).tolist(), columns.astype(str).tolist()
    doubt_wide_labels(cells, [*labels[0], *labels[1]], options)

    def where(row: int, column: int) -> str:
        return f"Row {labels[0][row]!r} (line {grid.lines[lines[row]]}), column {labels[1][column]!r}"

    check_shape((len(rows), len(columns)))
    codes = Values(cells, grid.ids[np.ix_(lines, others[chosen])], options, where, labels).codes()
    if options.transpose:
        codes, rows, columns = codes.T, columns, rows
    return BinaryMatrix.from_codes(
        codes,
        observations=rows,
        attributes=None if is_default_numbering(columns) else columns,
        metadata=metadata_frame(cells, facts, rows, options),
    ), False


def _without_dropped_lines(grid: Grid, label_column: int | None, names: list[str], options: Options) -> Grid:
    labels = [] if label_column is None else grid.cells.texts[grid.ids[:, label_column]].tolist()
    dropped = set(options.drop) - set(names)
    if unknown := sorted(dropped - set(labels)):
        raise ValueError(
            f"drop names {listed(unknown)}, which is neither a row's label nor among {listed(names, 12)}."
        )
    dropped |= {""} & set(options.missing_values)
    return grid.rows(np.array([label not in dropped for label in labels])) if dropped and labels else grid


def _chosen_columns(cells: Cells, names: list[str], row_names: list[str], options: Options) -> list[int]:
    """Return the positions, among `names`, of the columns that hold the table's cells."""
    described = list(options.metadata_columns)
    if options.transpose and (described := [name for name in described if name not in row_names]):
        for name in described:
            find_column(name, names + row_names, "metadata")
        cells.notes.append(f"left out {listed(described)}: metadata describes observations, not attributes")
    chosen = [find_column(name, names, "columns") for name in options.columns] or range(len(names))
    left_out = {*described, *options.drop}
    return [column for column in chosen if names[column] not in left_out]


def _has_header(grid: Grid, options: Options, spellings: Spellings) -> bool:
    if options.header is not None:
        return options.header
    if grid.cells.header or isinstance(options.row_labels, str):
        return True
    first = grid.first_row
    names = first[1:] or first
    if not all(map(spellings.is_value, names)):
        return True
    if any(name in names and not name.isdigit() for name in options.columns):
        return True
    could_be_header = all(names) and len(set(first)) == len(first)
    if not could_be_header:
        if grid.skipped_titles:
            raise grid.unclear_header()  # The "title" may be a row with a label and no marks.
        return False
    is_numbered = any(map(spellings.numbers, names))
    if not is_numbered and not np.isin(grid.ids[0, 1:], grid.ids[1:]).any() and len(first) > 1:
        return True  # Names such as x and y, above cells that are spelled otherwise.
    if NAMES_LABELS.fullmatch(first[0]) or (not first[0] and grid.ids[1:, 0].all()):
        return True
    raise grid.unclear_header()


def _without_spacers(grid: Grid, has_labels: bool, options: Options) -> Grid:
    is_filled = grid.ids.any(axis=1)
    # Without labels, a line of separators may be an observation with nothing in it.
    may_be_data = ~is_filled & ~grid.is_short & (not has_labels)
    if may_be_data.any() and options.blanks is None and not grid.cells.header:
        line = grid.lines[np.argmax(may_be_data)]
        if line < grid.lines[is_filled][-1]:
            raise ValueError(
                f"Line {line} is blank, and may be an observation or a gap. Keep it by setting blanks to "
                "'absent' or 'missing', or leave it out with skip_lines."
            )
        grid.cells.notes.append(f"left out blank lines from line {line} on; setting blanks keeps them")
        return grid.without_blank_rows()
    return grid if is_filled.all() else grid.rows(is_filled | may_be_data)


def _column_labels(cells: Cells, ids: np.ndarray) -> pd.Index:
    if (ids == BLANK).any():
        raise ValueError("The first column has no name. Name it, or set row_labels=True if it holds labels.")
    labels = cells.labels(ids)
    if not labels.is_unique:
        raise ValueError(
            f"The header repeats {listed(labels[labels.duplicated()].unique())}. Rename or merge those "
            "columns, or set drop or set columns to leave them out; if the first line is data, set "
            "header=False."
        )
    return labels
