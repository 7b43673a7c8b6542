"""Ready-made tables in the folder that PPL_MODELS_DATA names. Nothing is ever written there."""

import os
import re
from pathlib import Path

import pandas as pd

from ..data import BinaryMatrix, read_table
from ..data.labels import listed
from .images import pixel_names

_VARIABLE = "PPL_MODELS_DATA"


def find_local(relative_path: str) -> Path | None:
    folder = os.environ.get(_VARIABLE)
    path = Path(folder).expanduser() / relative_path if folder else None
    return path if path and path.is_file() else None


def local(name: str) -> BinaryMatrix:
    """Read a table from the folder that the environment variable ``PPL_MODELS_DATA`` names.

    Parameters
    ----------
    name : str
        The table is ``NAME.csv.gz``: a header, row labels in the first column, and blanks for missing cells.
        ``NAME.rows.csv``, if there is one, holds its metadata, and ``NAME.columns.csv`` its traits.

    Returns
    -------
    BinaryMatrix of shape (N, T)
        Columns named ``r00c00``, ``r00c01`` and so on give it an `image_shape`.
    """
    path = find_local(f"{name}.csv.gz")
    if path is None:
        raise ValueError(_why_not_found(name))
    rows, columns = (find_local(f"{name}.{axis}.csv") for axis in ("rows", "columns"))
    matrix = read_table(
        path, header=True, row_labels=True, blanks="missing", metadata=rows, attribute_metadata=columns
    )
    return BinaryMatrix(matrix, image_shape=_image_shape(matrix.attributes))


def _why_not_found(name: str) -> str:
    folder = os.environ.get(_VARIABLE)
    if not folder:
        return f"Set the environment variable {_VARIABLE} to the folder that holds {name}.csv.gz."
    tables = sorted(path.name.removesuffix(".csv.gz") for path in Path(folder).expanduser().glob("*.csv.gz"))
    return (
        f"There is no {name}.csv.gz in {folder}, the folder that {_VARIABLE} names. "
        f"Tables there: {listed(tables, 30) or 'none'}."
    )


def _image_shape(attributes: pd.Index) -> tuple[int, int] | None:
    last_pixel = re.fullmatch(r"r(\d{2,3})c(\d{2,3})", str(attributes[-1]))
    if last_pixel is None:
        return None
    shape = int(last_pixel[1]) + 1, int(last_pixel[2]) + 1
    return shape if list(attributes) == pixel_names(shape) else None
