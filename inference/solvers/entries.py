"""Tables that are nearly all zeros, and the form in which kernels take their other cells."""

from typing import Any, NamedTuple

import numpy as np

from ppl_models import BinaryMatrix
from ppl_models.data.storage import FEWEST_COLUMNS, MOST_STORED

from .lanes import aligned_zeros, inlined

# What a stored cell, a row and a column cost a sweep that skips the zeros, in cells of a dense sweep.
ENTRY_CELLS, ROW_CELLS, COLUMN_CELLS = 8, 150, 150
# Up to this many cells, a pass through all of them takes about a second.
MOST_LISTED_CELLS = 2**27


def n_stored(data: BinaryMatrix) -> int:
    """The number of ones and missing cells."""
    return data.n_ones + data.shape[0] * data.shape[1] - data.n_observed


def is_nearly_empty(data: BinaryMatrix) -> bool:
    """Whether to skip the zeros. The cells decide, and not the way in which they are held."""
    n_rows, n_columns = data.shape
    return n_columns >= FEWEST_COLUMNS and n_stored(data) <= MOST_STORED * n_rows * n_columns


def is_kept_as_entries(data: BinaryMatrix) -> bool:
    """Whether files hold or describe the table by its ones and missing cells alone."""
    return data.shape[0] * data.shape[1] > MOST_LISTED_CELLS and is_nearly_empty(data)


def in_memory(data: BinaryMatrix, rows: slice | np.ndarray) -> Any:
    """The codes of some rows, as a CSR array if the table is nearly empty."""
    return data._sparse_codes(rows) if is_nearly_empty(data) else data.codes(rows)


class Cost(NamedTuple):
    """The work of a sweep, in cells of a dense one: that of a mean row, and that of all the columns."""

    n_rows: int
    row: int
    columns: int

    @classmethod
    def of(cls, data: BinaryMatrix, skips_zeros: bool) -> "Cost":
        n_rows, n_columns = data.shape
        if not skips_zeros:
            return cls(n_rows, n_columns, 0)
        return cls(n_rows, ROW_CELLS + ENTRY_CELLS * n_stored(data) // n_rows, COLUMN_CELLS * n_columns)

    @property
    def cells(self) -> int:
        return self.n_rows * self.row + self.columns

    def rows_within(self, cells: float) -> int:
        """How many rows that much work allows. Rows that cost less than the columns would save little."""
        return int(max(cells, self.columns) / self.row)


class Entries(NamedTuple):
    """The ones and missing cells of some rows, in the order of a CSR array.

    Row n has the entries from ``starts[n]`` up to ``starts[n + 1]``. Entry i has the code ``codes[i]`` and
    lies in the column ``columns[slots[i]]``, so that work arrays need room only for the columns in use.
    """

    starts: np.ndarray
    slots: np.ndarray
    codes: np.ndarray
    columns: np.ndarray


def entries_of(block: Any) -> Entries:
    """From a CSR array of codes. Indices are unsigned, which spares kernels the test for a negative one."""
    in_use = np.zeros(block.shape[1], bool)
    in_use[block.indices] = True
    slots = (np.cumsum(in_use) - 1).astype(np.uint32)[block.indices]
    return Entries(block.indptr.astype(np.uint64), slots, np.array(block.data), np.flatnonzero(in_use))


@inlined
def by_slot(values: Any, columns: Any, width: int) -> Any:
    """Values (component, attribute) as a flat array (slot, width), so that a column's lie together."""
    result = aligned_zeros(len(columns) * width)
    for slot in range(len(columns)):
        for k in range(len(values)):
            result[slot * width + k] = values[k, columns[slot]]
    return result
