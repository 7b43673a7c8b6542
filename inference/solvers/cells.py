"""A table as solvers read it: every cell, or where it is nearly empty its ones and missing cells alone."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ppl_models import BinaryMatrix
from ppl_models.data.facts import facts_of, with_facts
from ppl_models.data.storage import FEWEST_COLUMNS, MOST_STORED

from .kernels.lanes import aligned_zeros, inlined

# What a stored cell, a row and a column cost a sweep that skips the zeros, in cells of a dense sweep.
ENTRY_CELLS, ROW_CELLS, COLUMN_CELLS = 8, 150, 150
# Up to this many cells, a pass through all of them takes about a second.
MOST_LISTED_CELLS = 2**27


def n_stored(data: BinaryMatrix) -> int:
    """The number of ones and missing cells."""
    return data.n_ones + data.shape[0] * data.shape[1] - data.n_observed


def is_nearly_empty(data: BinaryMatrix) -> bool:
    """The cells decide, and not the way in which they are held."""
    n_rows, n_columns = data.shape
    return n_columns >= FEWEST_COLUMNS and n_stored(data) <= MOST_STORED * n_rows * n_columns


def is_kept_as_entries(data: BinaryMatrix) -> bool:
    """Whether files hold or describe the table by its ones and missing cells alone."""
    return data.shape[0] * data.shape[1] > MOST_LISTED_CELLS and is_nearly_empty(data)


class Cells(NamedTuple):
    """A table, and whether the work follows its ones and missing cells alone. `Solver` decides that."""

    data: BinaryMatrix
    skips_zeros: bool = False

    @property
    def cost(self) -> "Cost":
        n_rows, n_columns = self.data.shape
        if not self.skips_zeros:
            return Cost(n_rows, n_columns, 0)
        return Cost(n_rows, ROW_CELLS + ENTRY_CELLS * n_stored(self.data) // n_rows, COLUMN_CELLS * n_columns)

    def read(self, rows: slice | np.ndarray = slice(None)) -> Any:
        """The codes of some rows: a CSR array if the zeros are skipped, and else a NumPy array."""
        return self.data._sparse_codes(rows) if self.skips_zeros else self.data.codes(rows)

    def in_memory(self, rows: slice | np.ndarray = slice(None)) -> BinaryMatrix:
        """Some rows with their facts, and without their labels."""
        return with_facts(BinaryMatrix.from_codes(self.read(rows)), facts_of(self.data, rows))


class Cost(NamedTuple):
    """The work of a sweep, in cells of a dense one: that of a mean row, and that of all the columns."""

    n_rows: int
    row: int
    columns: int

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


def filled(codes: Any, means: np.ndarray) -> Any:
    """Dense or CSR codes as numbers, with its column's mean for each missing cell."""
    if sparse.issparse(codes):
        values = np.where(codes.data < 0, means[codes.indices], 1).astype(means.dtype)
        return sparse.csr_array((values, codes.indices, codes.indptr), codes.shape)
    return np.where(codes < 0, means, codes)


def column_means(data: BinaryMatrix) -> np.ndarray:
    """P(x = 1), of shape (attribute,). Half a one and half a zero keep it off the boundary."""
    return (data.column_ones + 0.5) / (data.column_observed + 1)


def most_varied(data: BinaryMatrix, count: int) -> np.ndarray:
    """The positions (count,) of the columns whose rarer value is the most common, in that order."""
    rarer = np.minimum(data.column_ones, data.column_observed - data.column_ones)
    return np.argsort(-rarer, kind="stable")[:count]
