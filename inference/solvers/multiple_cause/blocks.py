"""Reading a table in fixed blocks of rows."""

from collections.abc import Iterator

import numpy as np

from ppl_models import BinaryMatrix

from ...runtime.memory import work_values
from ..lanes import WIDTH


def slices(size: int, step: int) -> list[slice]:
    return [slice(first, min(first + step, size)) for first in range(0, size, step)]


def read_blocks(table: BinaryMatrix) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield rows and their C-contiguous codes. Each block starts at a multiple of WIDTH."""
    n_rows, n_columns = table.shape
    for rows in slices(n_rows, WIDTH * max(1, work_values() // (WIDTH * n_columns))):
        yield rows, np.ascontiguousarray(table.codes(rows))


def transposed(table: BinaryMatrix) -> BinaryMatrix:
    """The table with its columns as rows, as sparse or as lazy as it was."""
    return BinaryMatrix.from_codes(table.stored_codes.T)
