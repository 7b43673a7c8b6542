"""The basket layout: a line for each observation, naming the attributes that are present."""

import numpy as np
import pandas as pd

from ...errors import Option
from ..labels import listed, make_labels
from .advice import REMARK
from .cells import BETWEEN_PARTS, BLANK, Axis, Cells, Table, as_labels
from .grid import find_column
from .options import Options, message, refusal
from .pairs import from_pairs, number_labels, split_cells
from .placeholders import are_left_out, dropping_labels

# In fewer lines than this, items that occur only once are no sign of a header or of labels.
_ENOUGH_LINES = 4


def read_baskets(cells: Cells, options: Options) -> Table:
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
    if top and (lacking := [name for name in options.described if name not in names]):
        raise refusal(
            "{metadata} names {}, but the header on line {} has {}. If that line is a title, leave it out "
            "with {skip_lines}.",
            listed(lacking),
            cells.lines[top - 1],
            listed(filter(None, names), 12),
        )
    remarks = [
        name for name in names if REMARK.search(name) and name not in (*options.drop, *options.label_names)
    ]
    described = {name: find_column(name, names, "metadata") for name in (*options.metadata, *remarks)}
    dropped = [column for column, name in enumerate(names) if top and name in options.drop]
    if any(options.label_names) and not names[0]:
        dropped.append(0)  # The line numbers that R and pandas write.
    options = dropping_labels(cells, names if top else [], options)
    items = entries[~entries["column"].isin([*described.values(), *dropped])]

    def column_ids(column: int) -> np.ndarray:
        found = entries[entries["column"] == column]
        return found.set_index("row")["id"].reindex(rows, fill_value=BLANK).to_numpy()

    if parts := _find_label_columns(cells, items, names, [*described.values(), *dropped], options):
        rows = rows[~np.any([are_left_out(cells, column_ids(part), options) for part in parts], axis=0)]
        if not len(rows):
            raise refusal("The table is empty: {missing_values} or {drop} leave out every line.")
        ids = cells.combine(np.column_stack([column_ids(part) for part in parts]))
        if not ids.all():
            line = cells.lines[rows[np.argmin(ids)]]
            raise refusal("Line {} has no label. Give it one, or leave it out with {skip_lines}.", line)
        labels = as_labels(cells.texts[ids], BETWEEN_PARTS.join(names[part] for part in parts) * bool(top))
        labels = make_labels(labels, len(labels), "row")
        items = items[~items["column"].isin(parts) & items["row"].isin(rows)]
        described = {names[part]: part for part in parts if len(parts) > 1} | described
    else:
        if options.blanks == "absent":
            rows = np.arange(top, len(cells.lengths))
        _refuse_gaps(cells, rows, options)
        labels = pd.RangeIndex(len(rows))
    _doubt_classes(cells, items, names, len(rows))

    sources, ids = split_cells(cells, items["id"].to_numpy(), options)
    is_item = (ids != BLANK) & ~are_left_out(cells, ids, options)
    positions = np.searchsorted(rows, items["row"].to_numpy()[sources[is_item]])
    columns, attributes = number_labels(cells, ids[is_item])
    _refuse_packed_cells(positions, attributes, options)
    _doubt_remarks(cells, positions, columns, attributes)
    cells.notes.append("baskets: each line lists what is present")
    pairs = pd.DataFrame({"row": positions, "column": columns, "code": np.ones(len(columns), dtype=np.int8)})
    facts = {name: cells.texts[column_ids(column)] for name, column in described.items()}
    observations = Axis.of(labels, facts, options.label_names)
    return from_pairs(cells, pairs, observations, Axis.of(attributes), "absent", options)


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
    if options.label_names or not all(map(str.isdigit, options.metadata)):
        return True
    if np.count_nonzero(np.diff(rows)) + 1 >= _ENOUGH_LINES and _stand_apart(ids, is_top):
        raise refusal(
            "{} shares nothing with the other lines, and may be a header or a basket. Set {} or {header}, or "
            "leave it out with {skip_lines}.",
            f"Line {cells.lines[rows[0]]} ({listed(cells.texts[ids[is_top]], 3)})",
            Option("header", True),
            header=False,
        )
    return False


def _find_label_columns(
    cells: Cells, items: pd.DataFrame, names: list[str], set_aside: list[int], options: Options
) -> list[int]:
    if options.label_names:
        return [find_column(name, names, "row_labels") for name in options.label_names]
    first = min(set(range(len(names) + 1)) - set(set_aside))
    otherwise = message("{row_labels}", row_labels=False)
    if cells.row_labels:
        # The index of a filtered DataFrame only numbers its rows, and the labels may follow it.
        items, otherwise = items[items["column"] != first], message("{row_labels} to the labels' column")
    ids, is_first = items["id"].to_numpy(), np.diff(items["row"], prepend=-1) > 0
    is_open = options.row_labels is None and not (cells.row_labels and names[0])
    if is_open and is_first.sum() >= _ENOUGH_LINES and _stand_apart(ids, is_first):
        raise refusal(
            "The first cells ({}) occur nowhere else, and may be labels or items. Set {row_labels} or {}.",
            listed(cells.texts[ids[is_first][:3]]),
            otherwise,
            row_labels=True,
        )
    return [first] if (options.row_labels or cells.row_labels) and first < len(names) else []


def _refuse_gaps(cells: Cells, rows: np.ndarray, options: Options) -> None:
    gaps = np.flatnonzero(np.diff(rows) > 1)
    if len(gaps) and options.blanks is None:
        raise refusal(
            "Line {} is blank, and may be an empty basket or a gap. Set {blanks} to 'absent' to keep such "
            "lines as baskets, or to 'missing' to leave them out.",
            cells.lines[rows[gaps[0]] + 1],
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
        classes = pd.unique(ids[columns == column])
        # An item of every basket may always come first, but it does not wait for its column after blanks.
        follows_blanks = column > columns.min() and np.count_nonzero(columns == column - 1) < n_rows
        if 1 < len(classes) < n_rows or follows_blanks:
            cells.doubt(
                "Column {!r} was read as items, but {} occur in no other. If it describes the baskets, set "
                "{metadata}.",
                names[column],
                listed(cells.texts[classes], 3),
                metadata=[names[column]],
            )


def _doubt_remarks(cells: Cells, rows: np.ndarray, columns: np.ndarray, attributes: pd.Index) -> None:
    """A remark ends its basket, occurs once, and starts like a comment or is wordier than any common item."""
    texts, is_single = attributes.astype(str), np.bincount(columns) == 1
    if is_single.all():
        return
    n_words = np.asarray(texts.str.count(r"\S+"))
    is_last = np.isin(np.arange(len(texts)), columns[np.diff(rows, append=-1) != 0])
    is_prose = (n_words > n_words[~is_single].max() + 1) | texts.str.match(r"# |\(.*\)$|//")
    if remarks := texts[is_single & is_last & is_prose].tolist()[:20]:
        cells.doubt(
            "{} was read as an item. If it is a remark, set {drop}.", listed(remarks, 3), drop=remarks
        )


def _refuse_packed_cells(rows: np.ndarray, attributes: pd.Index, options: Options) -> None:
    if options.separator is None and options.split is None and np.diff(rows).all():
        packed = attributes[attributes.astype(str).str.contains("[,;|]")]
        if len(packed):
            raise refusal(
                "Every basket is one cell, and {} looks like several items. Set {split} to the mark between "
                "them; if it is one item, confirm by setting {separator}.",
                listed(packed, 1),
            )
