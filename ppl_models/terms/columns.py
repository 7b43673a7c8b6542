"""A metadata column as a formula reads it: complete, and either numbers or categories."""

import difflib
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..data.labels import listed, spelled
from .syntax import MAX_COLUMNS, Refusal


def checked_column(metadata: pd.DataFrame, name: str) -> pd.Series:
    if not isinstance(metadata, pd.DataFrame) or metadata.shape[1] == 0:
        raise Refusal(
            f"The column {name!r} is needed, but the table has no metadata. Give it metadata=, a DataFrame "
            "indexed by the row labels."
        )
    names = [str(each) for each in metadata.columns]
    if name not in names:
        folded = {each.casefold(): each for each in names}
        nearest = difflib.get_close_matches(name.casefold(), folded, n=1)
        advice = (
            f"Did you mean {folded[nearest[0]]!r}?" if nearest else f"Add it, or use {listed(names, 10)}."
        )
        raise Refusal(f"The metadata has no column {name!r}. {advice}")
    if names.count(name) > 1:
        raise Refusal(f"The metadata has several columns called {name!r}. Rename them.")
    column = metadata.iloc[:, names.index(name)].rename(name).infer_objects()
    missing = column.isna().to_numpy()
    if column.dtype.kind not in "biuf":
        missing = missing | (column.astype(str).str.strip() == "").to_numpy(dtype=bool)
    if missing.any():
        raise Refusal(
            f"{name!r} is missing for {missing.sum():,} of {len(column):,} rows: "
            f"{listed(column.index[missing])}. Fill in the values, or leave those rows out of the table."
        )
    if column.dtype.kind in "mMc" or not all(map(pd.api.types.is_scalar, _objects(column))):
        raise Refusal(
            f"{name!r} holds neither plain numbers nor categories, but {column.dtype}. Convert it, "
            "such as a date to its day of the year."
        )
    return column


def _objects(column: pd.Series) -> Any:
    """Return the values whose types the dtype does not vouch for."""
    return () if column.dtype.kind in "biuf" else column if column.dtype == object else column.unique()


def holds_numbers(column: pd.Series) -> bool:
    return all(isinstance(each, Real | np.bool_) for each in _objects(column))


def holds_categories(column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    if holds_numbers(column):
        return False
    texts = column.astype(str)
    numeric = pd.to_numeric(texts.str.replace(",", "."), errors="coerce").notna().to_numpy()
    if texts[numeric].nunique() > texts[~numeric].nunique():
        others = f"correct {listed(texts[~numeric].unique())} in rows {listed(texts.index[~numeric])} and "
        raise Refusal(
            f"{column.name!r} holds numbers stored as text, such as {listed(texts[numeric].iloc[:1])}. "
            f"Either {'' if numeric.all() else others}convert it with pd.to_numeric, or write "
            f"C({column.name}) if they are categories."
        )
    return True


def levels_of(name: str, values: pd.Series) -> list[str]:
    if isinstance(values.dtype, pd.CategoricalDtype) and values.cat.categories.dtype.kind in "biuf":
        # Parquet keeps the order of text categories only, and a saved fit must get the same columns.
        values = values.astype(values.cat.categories.dtype)
    if isinstance(values.dtype, pd.CategoricalDtype):
        ordered = list(values.cat.remove_unused_categories().cat.categories)
    else:
        ordered = sorted(values.unique(), key=None if values.dtype.kind in "biuf" else spelled)
    levels = list(dict.fromkeys(map(spelled, ordered)))
    if len(levels) == 1:
        raise Refusal(f"{name!r} is constant: {levels[0]!r} in all {len(values):,} rows. Leave it out.")
    if len(levels) > MAX_COLUMNS or len(levels) == len(values) > 10:
        raise Refusal(
            f"{name!r} has {len(levels):,} categories in {len(values):,} rows, too many to learn from. "
            "Merge them, or leave it out."
        )
    return levels
