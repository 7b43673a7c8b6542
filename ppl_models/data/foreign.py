"""The labels of tables from xarray, Arrow, Polars and Dask, none of which is imported here."""

import sys
from typing import Any

import pandas as pd


def _is_a(data: Any, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(data, getattr(sys.modules[module], name))


def split_labels(data: Any) -> tuple[Any, pd.Index | None, pd.Index | None]:
    """Return a table's cells (N, T), and its row and column labels, or None where it has none."""
    if isinstance(data, pd.DataFrame):
        return data, data.index, data.columns
    if _is_a(data, "xarray", "DataArray") and data.ndim == 2:
        if data.dims == ("attribute", "observation"):
            data = data.T
        rows, columns = map(data.indexes.get, data.dims)
        return data.data, sound_labels(rows), columns
    if _is_a(data, "xarray", "Dataset") and len(data.sizes) == 1:
        frame = data.to_dataframe()[list(data.data_vars)]
    elif _is_a(data, "dask.dataframe", "DataFrame"):
        frame = data.compute()
    elif hasattr(data, "to_pandas") and len(getattr(data, "shape", ())) == 2:
        frame = data.to_pandas()
    else:
        return data, None, None
    return frame, sound_labels(frame.index), frame.columns


def sound_labels(labels: pd.Index | None) -> pd.Index | None:
    """Dask numbers each partition's rows from 0, and xarray lets a coordinate repeat: those are no labels."""
    return labels if labels is not None and labels.is_unique and not labels.to_flat_index().hasnans else None
