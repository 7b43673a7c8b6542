"""The three ways of holding int8 codes: 1 for a presence, 0 for an absence and -1 for a missing cell."""

import sys
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

MISSING = -1
BLOCK_CELLS = 2**22
#: Zeros are worth skipping among this many columns, with at most this share of ones and missing cells.
FEWEST_COLUMNS, MOST_STORED = 500, 0.04
#: What tells Dask that blocks are sparse.
NO_CELLS = sparse.csr_array((0, 0), dtype=np.int8)


class Counts(NamedTuple):
    row_ones: np.ndarray
    row_observed: np.ndarray
    column_ones: np.ndarray
    column_observed: np.ndarray


def is_dask_array(data: Any) -> bool:
    # Nobody holds a Dask array without having imported Dask, which is optional.
    module = sys.modules.get("dask.array")
    return module is not None and isinstance(data, module.Array)


def row_slices(shape: tuple[int, ...], max_cells: int) -> list[slice]:
    n_rows, n_columns = shape
    step = max(1, int(max_cells) // n_columns)
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


def in_whole_rows(array: Any) -> Any:
    """Rechunk a Dask array so that every block holds whole rows."""
    return array if array.numblocks[1] == 1 else array.rechunk({0: "auto", 1: -1})


def sparse_rows(block: Any, rows: slice | np.ndarray = slice(None)) -> sparse.csr_array:
    """Some rows of a dense or sparse array of codes."""
    if sparse.issparse(block):
        return block[rows]
    positions = np.arange(len(block))[rows]
    parts = row_slices((max(1, len(positions)), block.shape[1]), BLOCK_CELLS)
    return sparse.vstack([_stored_cells(block[positions[part]]) for part in parts], format="csr")


def _stored_cells(block: np.ndarray) -> sparse.csr_array:
    # SciPy's own conversion takes several times as long, since it searches in two dimensions.
    places = np.flatnonzero(block != 0).astype(np.int32)
    starts = places.searchsorted(np.arange(len(block) + 1) * block.shape[1]).astype(np.int32)
    return sparse.csr_array((block.ravel()[places], places % block.shape[1], starts), block.shape)


def _count_block(block: np.ndarray) -> Counts:
    ones, observed = block == 1, block != MISSING
    return Counts(ones.sum(axis=1), observed.sum(axis=1), ones.sum(axis=0), observed.sum(axis=0))


def _count_sparse_block(block: sparse.csr_array) -> Counts:
    n_rows, n_columns = block.shape
    rows = np.repeat(np.arange(n_rows), np.diff(block.indptr))
    ones, missing = block.data == 1, block.data == MISSING
    return Counts(
        np.bincount(rows[ones], minlength=n_rows),
        n_columns - np.bincount(rows[missing], minlength=n_rows),
        np.bincount(block.indices[ones], minlength=n_columns),
        n_rows - np.bincount(block.indices[missing], minlength=n_columns),
    )


def _combine(blocks: list[Counts]) -> Counts:
    row_ones, row_observed, column_ones, column_observed = zip(*blocks, strict=True)
    totals = np.concatenate(row_ones), np.concatenate(row_observed), sum(column_ones), sum(column_observed)
    return Counts(*(np.asarray(total, dtype=np.int64) for total in totals))


def _select_columns(block: np.ndarray, sources: np.ndarray, fill: int) -> np.ndarray:
    return np.where(sources >= 0, block[:, sources], np.int8(fill))


def _hide_cells(
    block: np.ndarray, rows: np.ndarray, columns: np.ndarray, block_info: Any = None
) -> np.ndarray:
    start = block_info[0]["array-location"][0][0] if block_info else 0
    inside = (rows >= start) & (rows < start + len(block))
    hidden = block.copy()
    hidden[rows[inside] - start, columns[inside]] = MISSING
    return hidden


class DenseStore:
    """Codes in a NumPy array. The other stores have the same methods. Each can be made from its ``held``."""

    kind = "dense"

    def __init__(self, codes: Any) -> None:
        self.codes: Any = read_only(np.ascontiguousarray(codes, dtype=np.int8))
        self.held = self.codes

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle forgets that an array was read-only.
        return type(self), (self.codes,)

    def read(self, rows: slice | np.ndarray) -> np.ndarray:
        return self.codes[rows].copy() if isinstance(rows, slice) else self.codes[rows]

    def read_sparse(self, rows: slice | np.ndarray) -> sparse.csr_array:
        return sparse_rows(self.codes, rows)

    def take(self, rows: slice | np.ndarray) -> Any:
        return self.codes[rows]

    def count(self) -> Counts:
        return _combine(
            [_count_block(self.codes[rows]) for rows in row_slices(self.codes.shape, BLOCK_CELLS)]
        )

    def without_cells(self, rows: np.ndarray, columns: np.ndarray) -> Any:
        return _hide_cells(self.codes, rows, columns)

    def select_columns(self, sources: np.ndarray, fill: int) -> Any:
        """Take column ``sources[t]`` as column t, or a column of ``fill`` where that is -1."""
        return _select_columns(self.codes, sources, fill)


class SparseStore:
    """Codes in a CSR array that stores presences and missing cells."""

    kind = "sparse"

    def __init__(self, codes: Any) -> None:
        self.codes = sparse.csr_array(codes, dtype=np.int8)
        if not (self.codes.has_canonical_format and self.codes.data.all()):
            self.codes = self.codes.copy()
            self.codes.sum_duplicates()
            self.codes.eliminate_zeros()
        for part in ("data", "indices", "indptr"):
            setattr(self.codes, part, read_only(getattr(self.codes, part)))
        self.held = self.codes

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.codes,)

    def read(self, rows: slice | np.ndarray) -> np.ndarray:
        return self.codes[rows].toarray()

    def read_sparse(self, rows: slice | np.ndarray) -> sparse.csr_array:
        return self.codes[rows]

    take = read_sparse

    def count(self) -> Counts:
        n_rows = self.codes.shape[0]
        blocks = row_slices((n_rows, self.codes.nnz // n_rows + 1), BLOCK_CELLS // 8)
        return _combine([_count_sparse_block(self.codes[rows]) for rows in blocks])

    def without_cells(self, rows: np.ndarray, columns: np.ndarray) -> Any:
        hidden = self._mask(rows, columns, self.codes.shape)
        return self.codes - self.codes.multiply(hidden) - hidden

    def select_columns(self, sources: np.ndarray, fill: int) -> Any:
        n_rows, n_columns = self.codes.shape
        found, lacking = np.flatnonzero(sources >= 0), np.flatnonzero(sources < 0)
        selected = self.codes @ self._mask(sources[found], found, (n_columns, len(sources)))
        if fill == 0 or len(lacking) == 0:
            return selected
        one_row = self._mask(np.zeros_like(lacking), lacking, (1, len(sources))) * np.int8(fill)
        return selected + one_row[np.zeros(n_rows, dtype=np.intp)]

    @staticmethod
    def _mask(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
        # Booleans, so that a cell named twice is still 1.
        return sparse.csr_array((np.ones(len(rows), dtype=bool), (rows, columns)), shape).astype(np.int8)


class DaskStore:
    """Codes in a lazy Dask array whose blocks hold whole rows."""

    kind = "dask"

    def __init__(self, codes: Any) -> None:
        self.codes = self.held = in_whole_rows(codes).astype(np.int8)

    def take(self, rows: slice | np.ndarray) -> Any:
        return self.codes[rows]

    def read(self, rows: slice | np.ndarray) -> np.ndarray:
        return np.array(self.codes[rows].compute(), order="C")

    def read_sparse(self, rows: slice | np.ndarray) -> sparse.csr_array:
        import dask

        blocks = self.codes[rows].to_delayed().ravel()
        return sparse.vstack(dask.compute(*map(dask.delayed(sparse_rows), blocks)), format="csr")

    def count(self) -> Counts:
        import dask

        blocks = self.codes.to_delayed().ravel()
        return _combine(list(dask.compute(*(dask.delayed(_count_block)(block) for block in blocks))))

    def without_cells(self, rows: np.ndarray, columns: np.ndarray) -> Any:
        return self.codes.map_blocks(_hide_cells, rows=rows, columns=columns, meta=np.empty((0, 0), np.int8))

    def select_columns(self, sources: np.ndarray, fill: int) -> Any:
        chunks = (self.codes.chunks[0], (len(sources),))
        return self.codes.map_blocks(
            _select_columns, sources=sources, fill=fill, chunks=chunks, meta=np.empty((0, 0), np.int8)
        )


class SparseDaskStore:
    """Codes in a lazy Dask array, ``held``, of CSR blocks with whole rows. ``codes`` has dense blocks."""

    kind = "dask"

    def __init__(self, codes: Any) -> None:
        self.held = codes
        self.codes = codes.map_blocks(sparse.csr_array.toarray, meta=np.empty((0, 0), np.int8))

    def read(self, rows: slice | np.ndarray) -> np.ndarray:
        return self.read_sparse(rows).toarray()

    def read_sparse(self, rows: slice | np.ndarray) -> sparse.csr_array:
        import dask

        return _stacked(dask.compute(*self.take(rows).to_delayed().ravel()))

    def take(self, rows: slice | np.ndarray) -> Any:
        """Dask's own indexing would join the pieces with NumPy."""
        import dask
        import dask.array as da

        (n_rows, n_columns), edges = self.held.shape, np.cumsum([0, *self.held.chunks[0]])
        positions = np.arange(n_rows)[rows]
        order = np.argsort(positions, kind="stable")
        by_block = np.split(positions[order], positions[order].searchsorted(edges[1:-1]))
        pieces = [
            (dask.delayed(sparse_rows)(block, own - first), len(own))
            for block, first, own in zip(self.held.to_delayed().ravel(), edges, by_block, strict=False)
            if len(own)
        ]
        if not pieces:
            pieces = [(dask.delayed(sparse.csr_array)((0, n_columns), dtype=np.int8), 0)]
        elif (np.diff(positions) < 0).any():
            pieces = [(dask.delayed(_stacked)([piece for piece, _ in pieces], np.argsort(order)), len(order))]
        return da.concatenate(
            [da.from_delayed(piece, (size, n_columns), meta=NO_CELLS) for piece, size in pieces]
        )

    def count(self) -> Counts:
        import dask

        return _combine(
            list(dask.compute(*map(dask.delayed(_count_sparse_block), self.held.to_delayed().ravel())))
        )

    def without_cells(self, rows: np.ndarray, columns: np.ndarray) -> Any:
        return self.held.map_blocks(_hide_sparse_cells, rows=rows, columns=columns, meta=NO_CELLS)

    def select_columns(self, sources: np.ndarray, fill: int) -> Any:
        chunks = (self.held.chunks[0], (len(sources),))
        return self.held.map_blocks(
            _select_sparse_columns, sources=sources, fill=fill, chunks=chunks, meta=NO_CELLS
        )


def _stacked(blocks: Any, rows: slice | np.ndarray = slice(None)) -> sparse.csr_array:
    return sparse.vstack(blocks, format="csr")[rows]


def _hide_sparse_cells(block: Any, rows: np.ndarray, columns: np.ndarray, block_info: Any = None) -> Any:
    start, stop = block_info[0]["array-location"][0]
    inside = (rows >= start) & (rows < stop)
    return SparseStore(SparseStore(block).without_cells(rows[inside] - start, columns[inside])).codes


def _select_sparse_columns(block: Any, sources: np.ndarray, fill: int) -> Any:
    return SparseStore(SparseStore(block).select_columns(sources, fill)).codes


def has_sparse_blocks(array: Any) -> bool:
    return sparse.issparse(array._meta)


Store = SparseDaskStore | DenseStore | SparseStore | DaskStore


def make_store(codes: Any) -> Store:
    if is_dask_array(codes):
        return SparseDaskStore(codes) if has_sparse_blocks(codes) else DaskStore(codes)
    return SparseStore(codes) if sparse.issparse(codes) else DenseStore(codes)
