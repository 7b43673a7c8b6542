"""Row and column labels that survive a trip through netCDF, and metadata joined on them."""

import re
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from ..errors import Option, OptionError, OptionWarning

# HDF5 strings end at a NUL, and a lone surrogate has no UTF-8 form.
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
# A spreadsheet runs a cell that starts like a formula, even in quotes, but not after an apostrophe.
_LIKE_A_FORMULA = re.compile(r"'*\s*[=+@-]")


def listed(items: Iterable[Any], most: int = 5) -> str:
    """Quote the first few items for a message."""
    names = [repr(str(item)) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def spelled(value: Any) -> str:
    """Spell a level so that 7, 7.0 and "7" agree, since a file or a join may change a column's type."""
    whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value) if whole else value)


def widened(column: pd.Series) -> pd.Series:
    """Let a float32 0.7 become the float64 0.7 that it prints as, and not 0.699999988."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.rename_categories(pd.Index(widened(pd.Series(column.cat.categories))))
    dtype = getattr(column.dtype, "numpy_dtype", column.dtype)
    if not (isinstance(dtype, np.dtype) and dtype.kind == "f" and dtype.itemsize < 8):
        return column
    distinct, places = np.unique(column.to_numpy(dtype, na_value=np.nan), return_inverse=True)
    return pd.Series(distinct.astype(str).astype(float)[places], column.index, name=column.name)


def guarded(label: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run, or that `unguarded` would shorten."""
    return f"'{label}" if isinstance(label, str) and _LIKE_A_FORMULA.match(label) else label


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and _LIKE_A_FORMULA.match(text) else text


def is_default_numbering(labels: pd.Index) -> bool:
    return isinstance(labels, pd.RangeIndex) and labels.start == 0 and labels.step == 1


def make_labels(labels: Any, size: int, axis: str) -> pd.Index:
    """Return ``size`` unique strings or integers; ``axis`` is what messages call one of the things named."""
    if labels is None:
        return pd.RangeIndex(size)
    if not pd.api.types.is_list_like(labels, allow_sets=False):
        raise ValueError(f"The {axis} labels must be an ordered list with one label for each {axis}.")
    index = labels if isinstance(labels, pd.Index) else pd.Index(labels, tupleize_cols=False)
    if len(index) != size:
        raise ValueError(f"There are {len(index):,} labels for {size:,} {axis}s. Give one for each {axis}.")
    index = _as_storable(index, axis)
    if not index.is_unique:
        repeated = index[index.duplicated()].unique()
        raise ValueError(
            f"Repeated {axis} label: {listed(repeated)}. Give each {axis} a label of its own, "
            "or merge those that are the same."
        )
    return index


def _as_storable(index: pd.Index, axis: str) -> pd.Index:
    name = None if index.name is None else str(index.name)
    if isinstance(index, pd.RangeIndex):
        return index.rename(name)
    index = index.to_flat_index()
    if index.hasnans:
        position = int(np.argmax(index.isna()))
        raise ValueError(f"The {axis} at position {position} has no label. Name it, or drop it.")
    if index.inferred_type == "integer" and int(index.min()) >= -(2**63) and int(index.max()) < 2**63:
        return pd.Index(index.to_numpy(dtype=np.int64, copy=True), name=name)
    index = index.astype(str) if isinstance(index, pd.DatetimeIndex) else widened(pd.Series(index))
    texts = [" / ".join(map(str, label)) if isinstance(label, tuple) else str(label) for label in index]
    if unstorable := list(filter(_UNSTORABLE.search, texts)):
        raise ValueError(
            f"The {axis} label {listed(unstorable)} holds a character that cannot be saved. Rename it."
        )
    return pd.Index(texts, name=name)


def positions_of(wanted: pd.Index, among: pd.Index) -> np.ndarray:
    """Find each wanted label, compared as text so that 7 is "7"; -1 where it is absent."""
    if wanted.dtype != among.dtype:
        wanted, among = wanted.astype(str), among.astype(str)
    positions = among.get_indexer(wanted)
    if (positions < 0).any() and wanted.inferred_type == "string":
        # One side may have come through our own CSV files, by a reader that keeps their apostrophes.
        plain_wanted, plain_among = wanted.map(unguarded), among.map(unguarded)
        if plain_wanted.is_unique and plain_among.is_unique:
            return np.where(positions < 0, plain_among.get_indexer(plain_wanted), positions)
    return positions


def join_metadata(metadata: Any, labels: pd.Index, option: str = "metadata") -> pd.DataFrame:
    """Order a table's rows by label. Labels that it leaves out get missing values, and a warning."""
    axis, name = "column" if option == "attribute_metadata" else "row", Option(option)
    if metadata is None:
        return pd.DataFrame(index=labels)
    if isinstance(metadata, pd.Series):
        metadata = metadata.to_frame()
    if not isinstance(metadata, pd.DataFrame):
        raise OptionError(
            name, f" must be a DataFrame indexed by the {axis} labels, not a {type(metadata).__name__}."
        )
    if metadata.shape[1] == 0:
        return pd.DataFrame(index=labels)
    if is_default_numbering(metadata.index) and labels.name in metadata.columns:
        metadata = metadata.set_index(labels.name)
    keys = make_labels(metadata.index, len(metadata), "metadata row")
    positions = positions_of(labels, keys)
    lacking = labels[positions < 0]
    remedy = f"Index it by the table's {axis} labels."
    if len(lacking) == len(labels):
        has = f"it has {listed(keys, 3) or 'no rows'}, and the table has {listed(labels, 3)}"
        raise OptionError("The ", name, f" has none of the {axis} labels: {has}. {remedy}")
    if len(lacking) and is_default_numbering(keys):
        # Joined to rows labelled from 1, a table that is merely numbered from 0 would be off by one.
        raise OptionError("The ", name, f" is only numbered from 0, and lacks {listed(lacking, 3)}. {remedy}")
    if len(lacking):
        unused = listed(keys.delete(positions[positions >= 0]), 3)
        remedy = f"Check its spelling of {unused}, which no {axis} has." if unused else "Add them."
        lacks = f"{len(lacking):,} of {len(labels):,} {axis}s, which get missing values: {listed(lacking, 3)}"
        warnings.warn(OptionWarning("The ", name, f" lacks {lacks}. {remedy}"), stacklevel=4)
    joined = metadata.reset_index(drop=True).reindex(positions).copy()
    joined.index = labels
    joined.columns = make_labels(metadata.columns, metadata.shape[1], "metadata column").astype(str)
    return joined


def chosen_positions(wanted: Any, labels: pd.Index, argument: str) -> np.ndarray:
    """The positions (n,) of the labels that a user asked for."""
    asked = pd.Index(list(wanted) if pd.api.types.is_list_like(wanted) else [wanted]).unique()
    positions = positions_of(asked, labels)
    if not len(positions) or (positions < 0).any():
        raise ValueError(
            f"{argument} must be among {listed(labels)}, not {listed(asked[positions < 0]) or []}."
        )
    return positions
