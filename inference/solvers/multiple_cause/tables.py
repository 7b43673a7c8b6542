"""MCMM's parameters and cells as the kernels take them.

Activities are (cause, observation) and weights (cause, attribute). The leak of noisy-or is the weight of one
more cause, which is always active and so has no activities.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ppl_models import MCMM, BinaryMatrix
from ppl_models.data.storage import read_only

from ...runtime.memory import work_values
from ..kernels.lanes import WIDTH


def joined_weights(params: Mapping[str, np.ndarray]) -> np.ndarray:
    """The weights (cause, attribute) of one draw."""
    return np.vstack([params["profiles"], params["leak"]]) if "leak" in params else params["profiles"]


def named_weights(model: MCMM, weights: Any) -> dict[str, Any]:
    """The reverse of `joined_weights`, for an array or a tensor."""
    if model.mixing == "noisy_or":
        return {"profiles": weights[:-1], "leak": weights[-1]}
    return {"profiles": weights}


def slices(size: int, step: int) -> list[slice]:
    return [slice(first, min(first + step, size)) for first in range(0, size, step)]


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
