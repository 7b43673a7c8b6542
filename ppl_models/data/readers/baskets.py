"""The basket layout: a line for each observation, naming the attributes that are present."""

import numpy as np
import pandas as pd

from ..labels import listed
from ..matrix import BinaryMatrix
from .cells import BLANK, Cells
from .grid import find_column
from .metadata import metadata_frame
from .options import Options
from .pairs import from_pairs, number_labels, split_cells
from .placeholders import are_left_out, dropping_labels

# In fewer lines than this, items that occur only once are no sign of a header or of labels.
_ENOUGH_LINES = 4


def read_baskets(cells: Cells, options: Options) -> tuple[BinaryMatrix, bool]:
    """Return the matrix, and whether the file lists only presences: baskets always do."""
    entries = _filled_cells(cells, options)
    names, top = [str(number + 1) for number in range(cells.lengths.max())], 0
    if _has_header(cells, entries, options):
        top = entries["row"].iloc[0] + 1
        header, entries = entries[entries["row"] < top], entries[entries["row"] >= top]
        if entries.empty:
            raise ValueError("The table is empty: nothing follows the header.")
        written = dict(zip(header["column"], cells.texts[header["id"]], strict=True))
        names = [written.get(column, "") for column in range(len(names))]
    rows = entries["row"].unique()
    if top and (lacking := [name for name in options.metadata_columns if name not in names]):
        raise ValueError(
            f"metadata names {listed(lacking)}, but the header on line {cells.lines[top - 1]} has "
            f"{listed(filter(None, names), 12)}. If that line is a title, leave it out with skip_lines."
        )
    described = {name: find_column(name, names, "metadata") for name in options.metadata_columns}
    dropped = [column for column, name in enumerate(names) if top and name in options.drop]
    if isinstance(options.row_labels, str) and options.row_labels and not names[0]:
        dropped.append(0)  # The line numbers that R and pandas write.
    options = dropping_labels(cells, names if top else [], options)
    items = entries[~entries["column"].isin([*described.values(), *dropped])]

    def column_ids(column: int) -> np.ndarray:
        found = entries[entries["column"] == column]
        return found.set_index("row")["id"].reindex(rows, fill_value=BLANK).to_numpy()

    label_column = _find_label_column(cells, items, names, [*described.values(), *dropped], options)
    if label_column is not None:
        rows = rows[~are_left_out(cells, column_ids(label_column), options)]
        observations = _labels(cells, rows, column_ids(label_column))
        items = items[(items["column"] != label_column) & items["row"].isin(rows)]
    else:
        if options.blanks == "absent":
            rows = np.arange(top, len(cells.lengths))
        _refuse_gaps(cells, rows, options)
        observations = pd.RangeIndex(len(rows))
    _doubt_classes(cells, items, names, len(rows))

    sources, ids = split_cells(cells, items["id"].to_numpy(), options)
    is_item = (ids != BLANK) & ~are_left_out(cells, ids, options)
    positions = np.searchsorted(rows, items["row"].to_numpy()[sources[is_item]])
    columns, attributes = number_labels(cells, ids[is_item])
    _refuse_packed_cells(positions, attributes, options)
    cells.notes.append("baskets: each line lists what is present")
    pairs = pd.DataFrame({"row": positions, "column": columns, "code": np.ones(len(columns), dtype=np.int8)})
    facts = {name: column_ids(column) for name, column in described.items()}
    metadata = metadata_frame(cells, facts, observations, options)
    return from_pairs(cells, pairs, metadata, attributes, "absent", options), True


def _filled_cells(cells: Cells, options: Options) -> pd.DataFrame:
    """The row, column and id of every cell that is not blank."""
    if cells.merged:
        rectangle = cells.rectangle(options)
        cells.fill_merged(rectangle, cells.lines)
        rows, columns = np.nonzero(rectangle)
        return pd.DataFrame({"row": rows, "column": columns, "id": rectangle[rows, columns]})
    places = np.flatnonzero(cells.ids)
    rows = np.repeat(np.arange(len(cells.lengths)), cells.lengths)[places]
    starts = np.cumsum(cells.lengths) - cells.lengths
    return pd.DataFrame({"row": rows, "column": places - starts[rows], "id": cells.ids[places]})


def _stand_apart(ids: np.ndarray, is_suspect: np.ndarray) -> bool:
    """Tell whether the suspects occur once each, in a file whose other items mostly recur."""
    is_single = np.bincount(ids)[ids] == 1
    return bool(is_single[is_suspect].all() and not is_suspect.all() and is_single[~is_suspect].mean() < 0.7)


def _has_header(cells: Cells, entries: pd.DataFrame, options: Options) -> bool:
    if options.header is not None or cells.header:
        return bool(options.header or cells.header)
    rows, ids = entries["row"].to_numpy(), entries["id"].to_numpy()
    is_top = rows == rows[0]
    if isinstance(options.row_labels, str) or not all(map(str.isdigit, options.metadata_columns)):
        return True
    if np.count_nonzero(np.diff(rows)) + 1 >= _ENOUGH_LINES and _stand_apart(ids, is_top):
        raise ValueError(
            f"Line {cells.lines[rows[0]]} ({listed(cells.texts[ids[is_top]], 3)}) shares nothing with the "
            "other lines, and may be a header or a basket. Set header=True or header=False, "
            "or leave it out with skip_lines."
        )
    return False


def _find_label_column(
    cells: Cells, items: pd.DataFrame, names: list[str], set_aside: list[int], options: Options
) -> int | None:
    if isinstance(options.row_labels, str):
        return find_column(options.row_labels, names, "row_labels")
    first = min(set(range(len(names) + 1)) - set(set_aside))
    remedy = "row_labels=True or row_labels=False"
    if cells.row_labels:
        # The index of a filtered DataFrame only numbers its rows, and the labels may follow it.
        items, remedy = (
            items[items["column"] != first],
            "row_labels to their column, or to True for the index",
        )
    ids, is_first = items["id"].to_numpy(), np.diff(items["row"], prepend=-1) > 0
    is_open = options.row_labels is None and not (cells.row_labels and names[0])
    if is_open and is_first.sum() >= _ENOUGH_LINES and _stand_apart(ids, is_first):
        raise ValueError(
            f"The first cells ({listed(cells.texts[ids[is_first][:3]])}) occur nowhere else, and may be "
            f"labels or items. Set {remedy}."
        )
    return first if options.row_labels or cells.row_labels else None


def _labels(cells: Cells, rows: np.ndarray, ids: np.ndarray) -> pd.Index:
    if not ids.all():
        line = cells.lines[rows[np.argmin(ids)]]
        raise ValueError(f"Line {line} has no label. Give it one, or leave it out with skip_lines.")
    return cells.labels(ids)


def _refuse_gaps(cells: Cells, rows: np.ndarray, options: Options) -> None:
    gaps = np.flatnonzero(np.diff(rows) > 1)
    if len(gaps) and options.blanks is None:
        raise ValueError(
            f"Line {cells.lines[rows[gaps[0]] + 1]} is blank, and may be an empty basket or a gap. "
            "Set blanks to 'absent' to keep such lines as baskets, or to 'missing' to leave them out."
        )


def _doubt_classes(cells: Cells, items: pd.DataFrame, names: list[str], n_rows: int) -> None:
    """Items turn up in any column, whereas a class fills one column and stays in it."""
    ids, columns = items["id"].to_numpy(), items["column"].to_numpy()
    some_column = np.zeros(len(cells.texts), dtype=columns.dtype)
    some_column[ids] = columns
    moves = np.isin(ids, ids[some_column[ids] != columns])
    if n_rows < _ENOUGH_LINES or not moves.any():
        return
    for column in np.flatnonzero(np.bincount(columns[~moves]) == n_rows):
        if 1 < len(classes := pd.unique(ids[columns == column])) < n_rows:
            cells.doubts.append(
                f"Column {names[column]!r} was read as items, but {listed(cells.texts[classes], 3)} "
                "occur in no "
                f"other. If it describes the baskets, set metadata={[names[column]]}."
            )


def _refuse_packed_cells(rows: np.ndarray, attributes: pd.Index, options: Options) -> None:
    if options.separator is None and options.split is None and np.diff(rows).all():
        packed = attributes[attributes.astype(str).str.contains("[,;|]")]
        if len(packed):
            raise ValueError(
                f"Every basket is one cell, and {listed(packed, 1)} looks like several items. Set "
                "split to the "
                "mark between them; if it is one item, confirm by setting separator."
            )
