"""The labelled table of 0-1 data that every model and method takes."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from ..errors import Option, OptionError
from .budget import require
from .description import Reading, describe
from .encoding import BadCell, as_table, check_shape, encode
from .foreign import split_labels
from .labels import is_default_numbering, join_metadata, listed, make_labels, positions_of
from .storage import MISSING, Counts, Store, make_store, read_only, row_slices


class BinaryMatrix:
    """An immutable table of presences, absences and missing cells, with N observations and T attributes.

    Parameters
    ----------
    data : table of shape (N, T)
        A DataFrame (pandas or Dask), xarray or Arrow table, NumPy array (masked or not), nested list, torch
        tensor, SciPy sparse matrix, Dask array or another `BinaryMatrix`. Cells are 0, 1, or NaN for missing.
        Sparse input stays sparse, and a Dask array stays lazy after one pass that checks it. Anything else is
        copied.
    observations : sequence of shape (N,), optional
    attributes : sequence of shape (T,), optional
        Unique labels; by default those of `data`, or else 0, 1, 2 and so on. Labels become strings unless
        they are all integers.
    metadata : DataFrame, optional
        Facts about the observations, joined by label. Those that it leaves out get missing values, with a
        warning.
    attribute_metadata : DataFrame, optional
        Facts about the attributes, such as species' traits, joined by label in the same way.
    image_shape : (int, int), optional
        Height and width, when each row is an image stored row by row.

    Raises
    ------
    ValueError
        For any other value in a cell, an empty table, other than two dimensions, or a repeated label.
    """

    _store: Store

    def __init__(
        self,
        data: Any,
        *,
        observations: Iterable[Any] | None = None,
        attributes: Iterable[Any] | None = None,
        metadata: pd.DataFrame | None = None,
        attribute_metadata: pd.DataFrame | None = None,
        image_shape: tuple[int, int] | None = None,
    ) -> None:
        self._reading: Reading = Reading()
        if isinstance(data, BinaryMatrix):
            observations = make_labels(_given(observations, data.observations), data.shape[0], "row")
            metadata = _given(metadata, data.metadata.set_axis(observations))
            attributes = _given(attributes, data._given_attributes)
            names = make_labels(attributes, data.shape[1], "column")
            attribute_metadata = _given(attribute_metadata, data.attribute_metadata.set_axis(names))
            image_shape = _given(image_shape, data.image_shape)
            self._label(data.shape, observations, attributes, metadata, attribute_metadata, image_shape)
            self._store, self._reading = make_store(data._store.held), data._reading
            self._counts = data._counts
            return
        cells, rows, columns = split_labels(data)
        table = as_table(cells)
        observations, attributes = _given(observations, rows), _given(attributes, columns)
        self._label(table.shape, observations, attributes, metadata, attribute_metadata, image_shape)
        try:
            self._store = make_store(encode(table))
            # Counting is also the pass that checks a lazy table.
            self._counts = self._store.count()
        except BadCell as cell:
            raise cell.explain(self._observations, self._attributes) from None

    @classmethod
    def from_codes(
        cls,
        codes: Any,
        *,
        observations: Iterable[Any] | None = None,
        attributes: Iterable[Any] | None = None,
        metadata: pd.DataFrame | None = None,
        attribute_metadata: pd.DataFrame | None = None,
        image_shape: tuple[int, int] | None = None,
    ) -> BinaryMatrix:
        """Wrap int8 codes of shape (N, T), as in `stored_codes`, without copying or checking their values."""
        check_shape(codes.shape)
        matrix = cls.__new__(cls)
        matrix._label(codes.shape, observations, attributes, metadata, attribute_metadata, image_shape)
        matrix._store, matrix._reading = make_store(codes), Reading()
        return matrix

    def _label(
        self,
        shape: Any,
        observations: Any,
        attributes: Any,
        metadata: Any,
        attribute_metadata: Any,
        image_shape: Any,
    ) -> None:
        self._observations = make_labels(observations, shape[0], "row")
        self._attributes = make_labels(attributes, shape[1], "column")
        # An array's columns are only in an order, whereas a DataFrame's 0, 1, 2 may be their names.
        self._given_attributes = None if attributes is None else self._attributes
        self._metadata = join_metadata(metadata, self._observations)
        self._attribute_metadata = join_metadata(attribute_metadata, self._attributes, "attribute_metadata")
        self._image_shape = _checked_image_shape(image_shape, shape[1])

    def _read_as(self, reading: Reading) -> BinaryMatrix:
        """Record how a matrix that has just been made was read."""
        self._reading = reading
        return self

    @cached_property
    def _counts(self) -> Counts:
        return self._store.count()

    @property
    def shape(self) -> tuple[int, int]:
        """(N, T)."""
        return len(self._observations), len(self._attributes)

    @property
    def observations(self) -> pd.Index:
        """Row labels, of shape (N,)."""
        return self._observations.view()

    @property
    def attributes(self) -> pd.Index:
        """Column labels, of shape (T,)."""
        return self._attributes.view()

    @property
    def has_attribute_labels(self) -> bool:
        """False when the columns were only numbered by default."""
        return not is_default_numbering(self._attributes)

    @property
    def metadata(self) -> pd.DataFrame:
        """A copy of the facts about the observations: N rows, and perhaps no columns."""
        return self._metadata.copy()

    @property
    def attribute_metadata(self) -> pd.DataFrame:
        """A copy of the facts about the attributes: T rows, and perhaps no columns."""
        return self._attribute_metadata.copy()

    @property
    def image_shape(self) -> tuple[int, int] | None:
        """Height and width of the image that each row holds, if it is one."""
        return self._image_shape

    @property
    def storage(self) -> str:
        """How the cells are held: "dense", "sparse" or "dask"."""
        return self._store.kind

    @property
    def stored_codes(self) -> Any:
        """All the `codes` as they are held: a read-only ndarray, CSR or Dask array of shape (N, T)."""
        return self._store.codes

    @property
    def row_ones(self) -> np.ndarray:
        """Presences in each row, of shape (N,)."""
        return read_only(self._counts.row_ones)

    @property
    def row_observed(self) -> np.ndarray:
        """Cells that are not missing in each row, of shape (N,)."""
        return read_only(self._counts.row_observed)

    @property
    def column_ones(self) -> np.ndarray:
        """Presences in each column, of shape (T,)."""
        return read_only(self._counts.column_ones)

    @property
    def column_observed(self) -> np.ndarray:
        """Cells that are not missing in each column, of shape (T,)."""
        return read_only(self._counts.column_observed)

    @property
    def n_ones(self) -> int:
        """The number of presences."""
        return int(self.column_ones.sum())

    @property
    def n_observed(self) -> int:
        """The number of cells that are not missing."""
        return int(self.column_observed.sum())

    @property
    def density(self) -> float:
        """The share of ones among the observed cells, or 0.5 if there are none."""
        return self.n_ones / self.n_observed if self.n_observed else 0.5

    def codes(self, rows: slice | np.ndarray = slice(None)) -> np.ndarray:
        """Return n rows, given as a slice or as positions of shape (n,), in a new int8 array of shape (n, T).

        A presence is 1, an absence 0 and a missing cell -1.
        """
        return self._store.read(rows if isinstance(rows, slice) else _positions(rows, self.shape[0], "row"))

    def _sparse_codes(self, rows: slice | np.ndarray = slice(None)) -> Any:
        """`codes` as a CSR array, which is never dense as a whole."""
        return self._store.read_sparse(rows)

    def row_blocks(self, max_cells: int) -> list[slice]:
        """Cut the rows into slices of at most `max_cells` cells, or of one row where a row has more."""
        return row_slices(self.shape, max_cells)

    def to_frame(self) -> pd.DataFrame:
        """Return a dense float DataFrame of shape (N, T), with NaN in missing cells."""
        n_rows, n_columns = self.shape
        require(
            8 * n_rows * n_columns,
            f"A DataFrame of {n_rows:,} x {n_columns:,} cells",
            "Convert some rows at a time, such as data.take(slice(0, 10_000)).to_frame()",
        )
        codes = self.codes()
        values = np.where(codes == MISSING, np.nan, codes)
        return pd.DataFrame(values, index=self.observations, columns=self.attributes, copy=False)

    def take(self, rows: slice | np.ndarray) -> BinaryMatrix:
        """Return the rows at a slice or at distinct positions of shape (n,), with their metadata."""
        rows = rows if isinstance(rows, slice) else _positions(rows, self.shape[0], "row")
        return self._with_codes(self._store.take(rows), self._metadata.iloc[rows])._read_as(self._reading)

    def __getitem__(self, rows: Any) -> BinaryMatrix:
        """`take`, in the spelling that scikit-learn's splitters use: ``matrix[rows, ...]``."""
        if isinstance(rows, tuple):
            if len(rows) != 2 or rows[1] is not Ellipsis:
                raise ValueError("A BinaryMatrix is indexed by rows alone. For cells, index its to_frame().")
            rows = rows[0]
        is_mask = np.shape(rows) == self.shape[:1] and np.asarray(rows).dtype == bool
        return self.take(np.flatnonzero(rows) if is_mask else rows)

    # Python would otherwise iterate through __getitem__, and pandas take a matrix for a list.
    __iter__ = None

    def without_cells(self, rows: np.ndarray, columns: np.ndarray) -> BinaryMatrix:
        """Return a copy with n cells missing; `rows` and `columns` are their positions, of shape (n,)."""
        rows, columns = _positions(rows, self.shape[0], "row"), _positions(columns, self.shape[1], "column")
        if len(rows) != len(columns):
            raise ValueError(f"Give a row and a column for each cell, not {len(rows)} and {len(columns)}.")
        return self._with_codes(self._store.without_cells(rows, columns), self._metadata)

    def match_columns(self, new_rows: Any) -> BinaryMatrix:
        """Return new rows as a matrix of shape (n, T) with this one's columns and their metadata.

        Parameters
        ----------
        new_rows : table with n rows, or a Series for one row
            Columns are matched by name, and unknown ones are an error. Those that are lacking become missing
            cells, or absences if the rows came from a file that lists presences. Unlabelled columns are
            matched by position, so there must be T of them. A DataFrame's columns 0, 1, 2 count as unlabelled
            unless this matrix has columns of those names.
        """
        if isinstance(new_rows, pd.Series):
            new_rows = new_rows.to_frame().T
        new = new_rows if isinstance(new_rows, BinaryMatrix) else BinaryMatrix(new_rows)
        codes = new._store.held
        if not (new.has_attribute_labels or self._has_columns_named(new._given_attributes)):
            if new.shape[1] != self.shape[1]:
                raise ValueError(
                    f"The new rows have {new.shape[1]} unlabelled columns, but {self.shape[1]} are needed. "
                    "Give every column in order, or label them."
                )
        elif not new.attributes.equals(self.attributes):
            unknown = new.attributes[positions_of(new.attributes, self.attributes) < 0]
            if len(unknown):
                raise ValueError(
                    f"The new rows have unknown columns: {listed(unknown, 10)}. Drop or rename them; "
                    f"the known columns are {listed(self.attributes)}."
                )
            fill = 0 if new._reading.lists_presences else MISSING
            codes = new._store.select_columns(positions_of(self.attributes, new.attributes), fill)
        return self._with_codes(codes, new._metadata)._read_as(new._reading)

    def _has_columns_named(self, names: pd.Index | None) -> bool:
        return (
            names is not None
            and self.has_attribute_labels
            and positions_of(names, self._attributes).min() >= 0
        )

    def _with_codes(self, codes: Any, metadata: pd.DataFrame) -> BinaryMatrix:
        return BinaryMatrix.from_codes(
            codes,
            observations=metadata.index,
            attributes=self._given_attributes,
            metadata=metadata,
            attribute_metadata=self._attribute_metadata,
            image_shape=self._image_shape,
        )

    def __repr__(self) -> str:
        return describe(self, self._reading)


def _given(value: Any, default: Any) -> Any:
    return default if value is None else value


def _positions(positions: Any, size: int, axis: str) -> np.ndarray:
    array = np.asarray(positions)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise ValueError(
            f"Give {axis}s as a list of integer positions; np.flatnonzero turns a mask into one."
        )
    if array.size and not (-size <= array.min() and array.max() < size):
        raise ValueError(f"A {axis} position is out of range: they run from 0 to {size - 1}.")
    return array.astype(np.intp) % size


def _checked_image_shape(shape: Any, n_columns: int) -> tuple[int, int] | None:
    if shape is None:
        return None
    is_pair = np.shape(shape) == (2,) and all(isinstance(side, Integral) and int(side) > 0 for side in shape)
    if not is_pair or int(shape[0]) * int(shape[1]) != n_columns:
        raise OptionError(
            Option("image_shape"), f" must be a height and a width whose product is {n_columns}, not {shape}."
        )
    return int(shape[0]), int(shape[1])
