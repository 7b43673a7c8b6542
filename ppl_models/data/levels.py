"""A metadata column read as categories: each value's name, and the order of the names."""

from datetime import datetime
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from .labels import spelled


def level_names(column: pd.Series) -> np.ndarray:
    """Name each value, whatever the column's type. None may be missing. Returns text of shape (row,)."""
    codes, values = _distinct(column)
    return np.array([_name(each) for each in values], dtype=object)[codes]


def ordered_levels(column: pd.Series) -> list[str]:
    """The distinct `level_names`: in a Categorical's own order, or else numbers by size and then text."""
    values = _distinct(column)[1]
    if not isinstance(column.dtype, pd.CategoricalDtype):
        values.sort(key=lambda each: (0, _plain(each)) if _is_number(each) else (1, _name(each)))
    return list(dict.fromkeys(map(_name, values)))


def _distinct(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    if column.dtype == object:
        # Hashing would take True for 1, and call both by the name of whichever came first.
        return np.arange(len(column)), list(column)
    if isinstance(column.dtype, pd.CategoricalDtype):
        used = column.cat.remove_unused_categories().cat
        codes, values = used.codes.to_numpy(), used.categories
    else:
        codes, values = pd.factorize(column)
    # An Index would hand out float32 as Python's floats, which have more digits.
    return codes, list(np.asarray(values) if values.dtype.kind == "f" else values)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real | Decimal | np.bool_)


def _plain(number: Any) -> Any:
    return number.item() if isinstance(number, np.generic) else number


def _name(value: Any) -> str:
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime) else spelled(value)
