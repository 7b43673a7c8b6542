"""A table's metadata as a netCDF group of Parquet bytes. docs/reference.md describes the group.

netCDF has no categories, and no missing value for text or integers. Parquet in turn has no categories but
text, so each column's categories are a file of their own, and no mixed types, so objects are JSON texts.
"""

import datetime
import io
import json
import warnings
from collections.abc import Callable, Sequence
from decimal import Decimal
from fractions import Fraction
from numbers import Integral
from pathlib import Path
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
import xarray as xr

from ppl_models.data.labels import listed

_AS_JSON = " as JSON"
#: By tag: a type, the parts that a value is saved as, and what makes the value of them. A subclass comes
#: before its base. A file can name nothing else to call.
_KINDS: dict[str, tuple[Any, Callable[[Any], Any], Callable[..., Any]]] = {
    "NA": (type(pd.NA), lambda _: [], lambda: pd.NA),
    "NaT": (type(pd.NaT), lambda _: [], lambda: pd.NaT),
    "array": (
        np.ndarray,
        lambda v: [v.dtype.str, v.shape, *v.flat],
        lambda dtype, shape, *items: np.fromiter(items, dtype).reshape(shape),
    ),
    "numpy": (
        (np.number, np.bool_, np.datetime64),
        lambda v: [v.dtype.str, int(v.astype(np.int64)) if v.dtype.kind in "bmM" else str(v)],
        lambda dtype, value: np.array(value).astype(dtype)[()],
    ),
    "integer": (Integral, lambda v: [int(v)], int),
    "complex": (complex, lambda v: [v.real, v.imag], complex),
    "decimal": (Decimal, lambda v: [str(v)], Decimal),
    "fraction": (Fraction, Fraction.as_integer_ratio, Fraction),
    "bytes": ((bytes, bytearray), lambda v: [v.hex()], bytes.fromhex),
    "timestamp": (pd.Timestamp, lambda v: [v.isoformat()], pd.Timestamp),
    "datetime": (datetime.datetime, lambda v: [v.isoformat()], datetime.datetime.fromisoformat),
    "date": (datetime.date, lambda v: [v.isoformat()], datetime.date.fromisoformat),
    "time": (datetime.time, lambda v: [v.isoformat()], datetime.time.fromisoformat),
    "duration": (pd.Timedelta, lambda v: [v.to_timedelta64()], pd.Timedelta),
    "timedelta": (datetime.timedelta, lambda v: [v.days, v.seconds, v.microseconds], datetime.timedelta),
    "period": (pd.Period, lambda v: [v.ordinal, v.freqstr], lambda at, freq: pd.Period(None, freq, at)),
    "interval": (pd.Interval, lambda v: [v.left, v.right, v.closed], pd.Interval),
    "uuid": (UUID, lambda v: [str(v)], UUID),
    "path": (Path, lambda v: [str(v)], Path),
    "list": (list, list, lambda *items: list(items)),
    "tuple": (tuple, list, lambda *items: items),
    "set": (set, list, lambda *items: set(items)),
    "frozenset": (frozenset, list, lambda *items: frozenset(items)),
    "dict": (dict, dict.items, lambda *items: dict(items)),
}


def metadata_group(metadata: pd.DataFrame) -> xr.Dataset:
    """The group for a table of shape (row, column), without its labels. It is empty if there is no column."""
    if metadata.columns.empty:
        return xr.Dataset()
    group, columns = xr.Dataset(attrs={"columns": json.dumps(list(metadata.columns))}), {}
    for place, (_, column) in enumerate(metadata.reset_index(drop=True).items()):
        if isinstance(column.dtype, pd.CategoricalDtype):
            categories = pd.Series(column.cat.categories, name=column.name)
            stored = _parquet({"ordered" if column.cat.ordered else "unordered": categories})
            group[f"categories_{place}"] = f"categories_{place}_byte", stored
            column = column.cat.codes
        columns[str(place)] = column
    return group.assign(parquet=("byte", _parquet(columns)))


def read_metadata(group: xr.Dataset, labels: pd.Index, names: Sequence[str] = ()) -> pd.DataFrame | None:
    """The table of a `metadata_group`. Formats 1 and 2 keep the columns' ``names`` outside the group."""
    if not group.data_vars:
        return None
    tables = {str(name): _table(each.to_numpy()) for name, each in group.items()}
    metadata = tables.pop("parquet")
    for name, categories in tables.items():
        place = name.removeprefix("categories_")
        levels = pd.Index(categories.iloc[:, 0]).rename(None)
        metadata[place] = pd.Categorical.from_codes(metadata[place], levels, "ordered" in categories)
    columns = json.loads(group.attrs["columns"]) if "columns" in group.attrs else list(names)
    return metadata.set_axis(labels).set_axis(columns, axis=1)


def _parquet(columns: dict[str, pd.Series]) -> np.ndarray:
    stored = {}
    for key, column in columns.items():
        if isinstance(column.dtype, pd.SparseDtype):
            column = pd.Series(np.asarray(column), name=column.name)
        if _suits_parquet(column.dtype):
            stored[key] = column
            continue
        unknown: set[str] = set()
        values = column.to_numpy() if isinstance(column.dtype, np.dtype) else column
        stored[key + _AS_JSON] = pd.Series(
            [json.dumps(_encoded(each, unknown)) for each in values], dtype=str
        )
        if unknown:
            warnings.warn(
                f"The metadata column {column.name!r} holds objects of the type {listed(sorted(unknown))}, "
                "which are saved as their text, because rebuilding them would run code.",
                stacklevel=2,
            )
    return np.frombuffer(pd.DataFrame(stored).to_parquet(), np.uint8)


def _suits_parquet(dtype: Any) -> bool:
    if isinstance(dtype, pd.StringDtype):
        # Python's own strings may hold a lone surrogate, which has no UTF-8 form.
        return dtype.storage != "python"
    if isinstance(dtype, pd.IntervalDtype):
        return dtype.subtype.kind in "iuf"
    return isinstance(dtype, pd.PeriodDtype) or (dtype.kind in "biufmM" and dtype.itemsize <= 8)


def _table(stored: np.ndarray) -> pd.DataFrame:
    table = pd.read_parquet(io.BytesIO(stored.tobytes()))
    for key in table.columns[table.columns.str.endswith(_AS_JSON)]:
        values = np.fromiter((_decoded(json.loads(each)) for each in table[key]), object)
        table[key] = pd.Series(values, dtype=object)
    return table.rename(columns=lambda key: key.removesuffix(_AS_JSON))


def _encoded(value: Any, unknown: set[str]) -> Any:
    if value is None or type(value) in (str, bool, float, int):
        return value
    for tag, (kind, parts_of, _) in _KINDS.items():
        if isinstance(value, kind):
            return [tag, *(_encoded(part, unknown) for part in parts_of(value))]
    if not isinstance(value, str):
        unknown.add(type(value).__name__)
    return str(value)


def _decoded(value: Any) -> Any:
    return _KINDS[value[0]][2](*map(_decoded, value[1:])) if isinstance(value, list) else value
