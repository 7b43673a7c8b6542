"""The wide layout: a line for each observation and a column for each attribute, or the reverse."""

import re

import numpy as np
import pandas as pd

from ..labels import listed
from ..matrix import BinaryMatrix
from .cells import BLANK, Cells
from .grid import Grid, find_column, find_grid
from .metadata import metadata_frame
from .options import Options
from .spellings import Spellings
from .values import Values

_NAMES_LABELS = re.compile(
    r"(.*[ _.])?id|index|name|label|site|sample|subject|user|unnamed: 0", re.IGNORECASE
)


def read_wide(cells: Cells, options: Options) -> tuple[BinaryMatrix, bool]:
    """Return the matrix, and whether the file lists only presences: a wide one never does."""
    grid, spellings = find_grid(cells, options), Spellings(options, cells.separator)
    names = None
    if _has_header(grid, options, spellings):
        names, grid = grid.split_header()
    else:
        cells.notes.append("no header: the first line is data")
    grid.refuse_short_lines(options)
    texts = [""] * grid.ids.shape[1] if names is None else cells.texts[names].tolist()
    label_column = _find_label_column(grid, texts, names is not None, options, spellings)
    grid = _without_spacers(grid, label_column is not None, options)

    keep = [column for column in range(len(texts)) if column != label_column]
    if not keep:
        raise ValueError("The table has labels but no other column. Check separator and layout.")
    ids = grid.ids[:, keep]
    rows = _row_labels(grid, label_column, texts)
    columns = pd.RangeIndex(len(keep)) if names is None else _column_labels(cells, names[keep])
    file_rows, file_columns, lines = rows, columns, grid.lines
    if options.transpose:
        ids, rows, columns = ids.T, columns, rows

    labels = columns.astype(str).tolist()
    described = [find_column(name, labels, "metadata") for name in options.metadata_columns]
    metadata = metadata_frame(cells, {labels[n]: ids[:, n] for n in described}, rows, options)
    attributes = np.setdiff1d(np.arange(len(columns)), described)

    def where(row: int, column: int) -> str:
        n, t = (attributes[column], row) if options.transpose else (row, attributes[column])
        return f"Row {str(file_rows[n])!r} (line {lines[n]}), column {str(file_columns[t])!r}"

    values = Values(cells, ids[:, attributes], options, where)
    values.refuse_totals(rows.astype(str).tolist(), [labels[n] for n in attributes])
    columns = columns[attributes] if described else columns
    return BinaryMatrix.from_codes(
        values.codes(), observations=rows, attributes=columns, metadata=metadata
    ), False


def _has_header(grid: Grid, options: Options, spellings: Spellings) -> bool:
    if options.header is not None:
        return options.header
    if grid.cells.header or isinstance(options.row_labels, str):
        return True
    first = grid.first_row
    names = first[1:] or first
    if not all(map(spellings.is_value, names)):
        return True
    could_be_header = all(names) and len(set(first)) == len(first)
    if not could_be_header:
        if grid.skipped_titles:
            raise grid.unclear_header()  # The "title" may be a row with a label and no marks.
        return False
    is_numbered = any(map(spellings.numbers, names))
    if not is_numbered and not np.isin(grid.ids[0, 1:], grid.ids[1:]).any() and len(first) > 1:
        return True  # Names such as x and y, above cells that are spelled otherwise.
    if _NAMES_LABELS.fullmatch(first[0]) or (not first[0] and grid.ids[1:, 0].all()):
        return True
    raise grid.unclear_header()


def _find_label_column(
    grid: Grid, names: list[str], has_header: bool, options: Options, spellings: Spellings
) -> int | None:
    if isinstance(options.row_labels, str):
        return find_column(options.row_labels, names, "row_labels")
    described = () if options.transpose else options.metadata_columns
    column = next((n for n, name in enumerate(names) if name not in described), 0)
    has_labels = options.row_labels
    if has_labels is None:
        is_unnamed = has_header and not names[column]
        has_labels = (
            grid.cells.row_labels
            or is_unnamed
            or _holds_labels(grid, column, names[column], options, spellings)
        )
    source = f"column {names[column]!r}" if names[column] else "the first column"
    grid.cells.notes.append(f"labels from {source}" if has_labels else "no labels: lines are numbered from 0")
    return column if has_labels else None


def _holds_labels(grid: Grid, column: int, name: str, options: Options, spellings: Spellings) -> bool:
    ids = grid.ids[grid.ids.any(axis=1), column]
    positions, distinct = pd.factorize(ids)
    texts = grid.cells.texts[distinct].tolist()
    is_value = np.array([spellings.is_value(text) for text in texts], dtype=bool)
    are_distinct = len(texts) == len(ids) and all(texts)
    if not is_value.all():
        # A stray value among zeros and ones is better reported as that than as repeated labels.
        return are_distinct or bool((is_value & (distinct != BLANK))[positions].mean() <= 0.5)
    if _NAMES_LABELS.fullmatch(name) and (are_distinct or options.threshold is not None):
        return True
    # In a table of one or two rows, zeros and ones are distinct by chance.
    by_chance = options.threshold is None and (
        all(map(spellings.numbers, texts)) or np.isin(ids, grid.ids[:, column + 1 :]).any()
    )
    if any(texts) and (not are_distinct or by_chance):
        return False
    raise ValueError(
        f"The first column {name!r} ({listed(texts, 3)}) may hold labels or data. "
        "Set row_labels=True or row_labels=False."
    )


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


def _row_labels(grid: Grid, column: int | None, names: list[str]) -> pd.Index:
    if column is None:
        return pd.RangeIndex(len(grid.ids))
    ids = grid.ids[:, column]
    remedy = "If that column does not hold the labels, set row_labels to the one that does, or to False."
    if not ids.all():
        raise ValueError(
            f"Line {grid.lines[np.argmin(ids)]} has no label. Give it one, or leave it out with "
            f"skip_lines. {remedy}"
        )
    labels = grid.cells.labels(ids, names[column])
    if not labels.is_unique:
        second = int(np.argmax(labels.duplicated()))
        lines = grid.lines[ids == ids[second]]
        raise ValueError(
            f"The label {str(labels[second])!r} is on lines {lines[0]} and {lines[1]}. Rename or merge "
            f"them. {remedy} For pairs or baskets, set layout; for counts with no labels, threshold."
        )
    return labels


def _column_labels(cells: Cells, ids: np.ndarray) -> pd.Index:
    if (ids == BLANK).any():
        raise ValueError("The first column has no name. Name it, or set row_labels=True if it holds labels.")
    labels = cells.labels(ids)
    if not labels.is_unique:
        raise ValueError(
            f"The header repeats {listed(labels[labels.duplicated()].unique())}. Rename or merge those "
            "columns; if the first line is data, set header=False."
        )
    return labels
