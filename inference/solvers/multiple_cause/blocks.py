"""Reading a table in fixed blocks of rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ppl_models import MCMM, BinaryMatrix
from ppl_models.data.storage import read_only

from ...runtime.memory import work_values
from ..entries import is_nearly_empty
from ..lanes import WIDTH


def slices(size: int, step: int) -> list[slice]:
    return [slice(first, min(first + step, size)) for first in range(0, size, step)]


def skips_zeros(model: MCMM, data: BinaryMatrix) -> bool:
    """Only under noisy-or is a zero's log-probability a sum over the causes."""
    return model.mixing == "noisy_or" and is_nearly_empty(data)


def cells_of(codes: Any, units: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Some rows of a CSR array as the sparse kernels take them, without a copy of the entries."""
    return (
        codes.indptr[units.start : units.stop + 1].astype(np.int64),
        read_only(codes.indices),
        read_only(codes.data),
    )


def read_blocks(table: BinaryMatrix) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield rows and their C-contiguous codes. Each block starts at a multiple of WIDTH."""
    n_rows, n_columns = table.shape
    for rows in slices(n_rows, WIDTH * max(1, work_values() // (WIDTH * n_columns))):
        yield rows, np.ascontiguousarray(table.codes(rows))


def transposed(table: BinaryMatrix) -> BinaryMatrix:
    """The table with its columns as rows, as sparse or as lazy as it was."""
    return BinaryMatrix.from_codes(table.stored_codes.T)
