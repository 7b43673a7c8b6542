"""Check the values of an in-memory or lazy table and turn them into int8 codes."""

import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .storage import (
    BLOCK_CELLS,
    MISSING,
    NO_CELLS,
    has_sparse_blocks,
    in_whole_rows,
    is_dask_array,
    row_slices,
)


class BadCell(ValueError):
    """A value that is not 0, 1 or NaN. The arguments are the value and its row and column positions."""

    def explain(self, observations: pd.Index, attributes: pd.Index) -> ValueError:
        value, row, column = self.args
        if isinstance(value, str):
            remedy = (
                "Convert the text to 0 and 1, move the column to metadata, or let read_table read the file."
            )
        else:
            remedy = (
                "Turn counts or scores into presences first (data >= 1, say), and write missing cells as NaN."
            )
        return ValueError(
            f"Cells must be 0, 1 or NaN, but row {str(observations[row])!r}, column "
            f"{str(attributes[column])!r} holds {repr(value) if isinstance(value, str) else value}. {remedy}"
        )


def as_table(data: Any) -> Any:
    """Return a DataFrame, or a NumPy, SciPy or Dask array, with two dimensions and at least one cell."""
    if isinstance(data, str | os.PathLike):
        raise ValueError(f"{str(data)!r} is not a table. To read a file, use read_table.")
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(data, torch.Tensor):
        data = _from_tensor(data)
    elif is_dask_array(data):
        if np.isnan(data.shape).any():
            data = data.copy().compute_chunk_sizes()
    elif isinstance(data, list | tuple):
        data = _from_rows(data)
    elif not (isinstance(data, pd.DataFrame | np.ma.MaskedArray) or sparse.issparse(data)):
        data = np.asarray(data)
    check_shape(data.shape)
    return data


def check_shape(shape: tuple[int, ...]) -> None:
    if 0 in shape:
        raise ValueError(
            f"The table is empty: its shape is {shape}. It needs at least one row and one column."
        )
    if len(shape) != 2:
        raise ValueError(
            f"A table has two dimensions, observations by attributes, but the shape is {shape}. Pass a "
            "DataFrame, array, tensor or sparse matrix; write one row as [row], and flatten each image."
        )


def _from_tensor(tensor: Any) -> Any:
    tensor = tensor.detach().cpu()
    if tensor.is_floating_point() and tensor.element_size() < 4:
        tensor = tensor.float()  # NumPy has no bfloat16, and SciPy no float16.
    if str(tensor.layout) == "torch.strided":
        return tensor.numpy()
    check_shape(tuple(tensor.shape))
    cells = tensor.to_sparse_coo().coalesce()
    return sparse.coo_array((cells.values().numpy(), tuple(cells.indices().numpy())), tuple(cells.shape))


def _from_rows(rows: Any) -> np.ndarray:
    widths = [len(row) if pd.api.types.is_list_like(row) else 1 for row in rows]
    for position, width in enumerate(widths):
        if width != widths[0]:
            raise ValueError(
                f"Row {position} has {width} cells but row 0 has {widths[0]}. "
                "Make the rows equally long, with NaN for missing cells."
            )
    array = np.array(rows)
    # One string among numbers would turn them all into strings, and the wrong cell would be blamed.
    return array if array.dtype.kind in "biuf" else np.array(rows, dtype=object)


def encode(table: Any) -> Any:
    """Return new codes for a table from `as_table`, or raise `BadCell`.

    A Dask array stays lazy, so it raises only when its codes are computed.
    """
    if is_dask_array(table):
        if has_sparse_blocks(table):
            return in_whole_rows(table).map_blocks(_encode_sparse_block, meta=NO_CELLS)
        return in_whole_rows(table).map_blocks(_encode_dask_block, meta=np.empty((0, 0), np.int8))
    if sparse.issparse(table):
        return _encode_sparse(table)
    return _encode_frame(table) if isinstance(table, pd.DataFrame) else _encode_array(table)


def _encode_values(values: np.ndarray, locate: Callable[..., tuple[int, int]]) -> np.ndarray:
    """Encode an array of any shape; ``locate`` maps a position in it to the table's row and column."""
    masked, values = np.ma.getmask(values), np.asarray(np.ma.getdata(values))
    if values.dtype.kind not in "biuf":
        values = values.astype(object)
    missing = pd.isna(values) | masked
    if values.dtype == object:
        values = np.where(missing, 0, values)  # pd.NA cannot be compared.
    ones = values == 1
    valid = ones | (values == 0) | missing
    if not valid.all():
        position = np.unravel_index(np.argmin(valid), valid.shape)
        raise BadCell(values[position], *locate(*position))
    codes = ones.astype(np.int8)
    codes[missing] = MISSING
    return codes


def _encode_array(array: Any, first_row: int = 0) -> np.ndarray:
    codes = np.empty(array.shape, dtype=np.int8)
    for rows in row_slices(array.shape, BLOCK_CELLS):
        block = array.iloc[rows].to_numpy() if isinstance(array, pd.DataFrame) else array[rows]
        codes[rows] = _encode_values(block, lambda n, t, start=first_row + rows.start: (start + n, t))
    return codes


def _encode_dask_block(block: Any, block_info: Any = None) -> np.ndarray:
    first_row = block_info[0]["array-location"][0][0]
    return _encode_array(block.toarray() if sparse.issparse(block) else block, first_row)


def _encode_sparse_block(block: Any, block_info: Any = None) -> sparse.csr_array:
    return _encode_sparse(block, block_info[0]["array-location"][0][0])


def _encode_frame(frame: pd.DataFrame) -> Any:
    dtypes = set(frame.dtypes)
    if len(dtypes) == 1 and isinstance(next(iter(dtypes)), np.dtype):
        return _encode_array(frame)
    columns = (_encode_column(column, position) for position, (_, column) in enumerate(frame.items()))
    if any(isinstance(dtype, pd.SparseDtype) for dtype in dtypes):
        return sparse.vstack([sparse.csr_array(column[None]) for column in columns], format="csr").T.tocsr()
    return np.stack(list(columns), axis=1)


def _encode_column(column: pd.Series, position: int) -> np.ndarray:
    return _encode_values(column.to_numpy(), lambda row: (row, position))


def _encode_sparse(matrix: Any, first_row: int = 0) -> sparse.csr_array:
    table = sparse.csr_array(matrix)
    if not table.has_canonical_format:
        table = table.copy()
        table.sum_duplicates()

    def locate(entry: int) -> tuple[int, int]:
        return first_row + int(np.searchsorted(table.indptr, entry, side="right")) - 1, table.indices[entry]

    data = np.empty(table.nnz, dtype=np.int8)
    for entries in row_slices((table.nnz, 1), BLOCK_CELLS):
        data[entries] = _encode_values(table.data[entries], lambda n, start=entries.start: locate(start + n))
    codes = sparse.csr_array((data, table.indices[: table.nnz].copy(), table.indptr.copy()), table.shape)
    codes.eliminate_zeros()
    return codes
