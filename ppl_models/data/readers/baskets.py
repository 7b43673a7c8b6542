"""The basket layout: a line for each observation, naming the attributes that are present."""

import numpy as np
import pandas as pd

from ..labels import listed
from ..matrix import BinaryMatrix
from .cells import BLANK, Cells
from .options import Options
from .pairs import from_pairs, number_labels

# In fewer lines than this, items that occur only once are no sign of a header or of labels.
_ENOUGH_LINES = 4


def read_baskets(cells: Cells, options: Options) -> tuple[BinaryMatrix, bool]:
    """Return the matrix, and whether the file lists only presences: baskets always do."""
    is_filled = cells.ids != BLANK
    rows, ids = np.repeat(np.arange(len(cells.lengths)), cells.lengths)[is_filled], cells.ids[is_filled]
    top = rows[0] + 1 if _has_header(cells, rows, ids, options) else 0
    if top:
        rows, ids = rows[rows >= top], ids[rows >= top]
        if not len(ids):
            raise ValueError("The table is empty: nothing follows the header.")
    is_first = np.diff(rows, prepend=-1) > 0
    if _has_labels(cells, ids, is_first, options):
        observations = _labels(cells, rows[is_first], ids[is_first], is_filled)
        rows, ids = (np.cumsum(is_first) - 1)[~is_first], ids[~is_first]
    elif options.blanks == "absent":
        rows, observations = rows - top, pd.RangeIndex(len(cells.lengths) - top)
    else:
        _refuse_gaps(cells, rows, options)
        rows, observations = np.cumsum(is_first) - 1, pd.RangeIndex(is_first.sum())
    columns, attributes = number_labels(cells, ids)
    _refuse_packed_cells(rows, attributes, options)
    cells.notes.append("baskets: each line lists what is present")
    pairs = pd.DataFrame({"row": rows, "column": columns, "code": np.ones(len(rows), dtype=np.int8)})
    return from_pairs(cells, pairs, pd.DataFrame(index=observations), attributes, "absent", options), True


def _stand_apart(ids: np.ndarray, is_suspect: np.ndarray) -> bool:
    """Tell whether the suspects occur once each, in a file whose other items mostly recur."""
    is_single = np.bincount(ids)[ids] == 1
    return bool(is_single[is_suspect].all() and not is_suspect.all() and is_single[~is_suspect].mean() < 0.7)


def _has_header(cells: Cells, rows: np.ndarray, ids: np.ndarray, options: Options) -> bool:
    if options.header is not None or cells.header:
        return bool(options.header or cells.header)
    is_top = rows == rows[0]
    if np.count_nonzero(np.diff(rows)) + 1 >= _ENOUGH_LINES and _stand_apart(ids, is_top):
        raise ValueError(
            f"Line {cells.lines[rows[0]]} ({listed(cells.texts[ids[is_top]], 3)}) shares nothing with the "
            "other lines, and may be a header or a basket. Set header=True or header=False, "
            "or leave it out with skip_lines."
        )
    return False


def _has_labels(cells: Cells, ids: np.ndarray, is_first: np.ndarray, options: Options) -> bool:
    if options.row_labels is not None or cells.row_labels:
        return bool(options.row_labels or cells.row_labels)
    if is_first.sum() >= _ENOUGH_LINES and _stand_apart(ids, is_first):
        raise ValueError(
            f"The first cells ({listed(cells.texts[ids[is_first][:3]])}) occur nowhere else, and may be "
            "labels or items. Set row_labels=True or row_labels=False."
        )
    return False


def _labels(cells: Cells, rows: np.ndarray, ids: np.ndarray, is_filled: np.ndarray) -> pd.Index:
    starts = (np.cumsum(cells.lengths) - cells.lengths)[rows]
    if not is_filled[starts].all():
        line = cells.lines[rows[np.argmin(is_filled[starts])]]
        raise ValueError(f"Line {line} has no label. Give it one, or leave it out with skip_lines.")
    return cells.labels(ids)


def _refuse_gaps(cells: Cells, rows: np.ndarray, options: Options) -> None:
    gaps = np.flatnonzero(np.diff(rows) > 1)
    if len(gaps) and options.blanks is None:
        raise ValueError(
            f"Line {cells.lines[rows[gaps[0]] + 1]} is blank, and may be an empty basket or a gap. "
            "Set blanks to 'absent' to keep such lines as baskets, or to 'missing' to leave them out."
        )


def _refuse_packed_cells(rows: np.ndarray, attributes: pd.Index, options: Options) -> None:
    if options.separator is None and np.diff(rows).all():
        packed = attributes[attributes.astype(str).str.contains("[,;|]")]
        if len(packed):
            raise ValueError(
                f"Every basket is one cell, and {listed(packed, 1)} looks like several items. Give each item "
                "a cell of its own; if it is one item, confirm by setting separator."
            )
