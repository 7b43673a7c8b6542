"""Tables that are nearly all zeros, and the form in which kernels take their other cells."""

from typing import Any, NamedTuple

import numpy as np

from ppl_models import BinaryMatrix

#: Work follows the ones in a table with this many columns, and at most this share of ones and missing cells.
FEWEST_COLUMNS, MOST_STORED = 500, 0.04
# What a stored cell and a row then cost, in cells of a dense sweep.
ENTRY_CELLS, ROW_CELLS = 8, 150


def n_stored(data: BinaryMatrix) -> int:
    """The number of ones and missing cells."""
    return data.n_ones + data.shape[0] * data.shape[1] - data.n_observed


def is_nearly_empty(data: BinaryMatrix) -> bool:
    """Whether to skip the zeros. The cells decide, and not the way in which they are held."""
    n_rows, n_columns = data.shape
    return n_columns >= FEWEST_COLUMNS and n_stored(data) <= MOST_STORED * n_rows * n_columns


def row_cost(data: BinaryMatrix) -> int:
    """What a mean row adds to a sweep that skips the zeros, in cells of a dense sweep."""
    return ROW_CELLS + ENTRY_CELLS * n_stored(data) // data.shape[0]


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
