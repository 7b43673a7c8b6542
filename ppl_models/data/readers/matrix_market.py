"""Matrix Market files, which hold numbers and no labels."""

import io
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..matrix import BinaryMatrix
from .cells import Cells, as_text
from .options import Options
from .pairs import from_pairs
from .sources import read_text
from .values import Values

_APPLICABLE = {"transpose", "threshold", "true_values", "false_values", "missing_values", "blanks"}
_APPLICABLE |= {"encoding", "max_megabytes"}


def is_matrix_market(path: Path, options: Options) -> bool:
    # Below its preamble, such a file can also be read as a long table.
    return path.name.lower().endswith((".mtx", ".mtx.gz")) and options.layout == "wide"


def read_matrix_market(path: Path, options: Options) -> tuple[Cells, BinaryMatrix, bool]:
    """Return the distinct values, the matrix, and whether cells that the file does not list are absences."""
    for field in fields(options):
        if field.name not in _APPLICABLE and getattr(options, field.name) != field.default:
            name = field.name.removesuffix("_columns")
            raise ValueError(
                f"{name} applies to named columns or lines, which Matrix Market lacks. Leave it out."
            )
    if options.cutoff is not None and options.cutoff <= 0:
        raise ValueError(
            "threshold must be above 0, or every unlisted cell is a presence. Try threshold='any'."
        )
    entries = _entries(read_text(path, options), options)
    positions, numbers = pd.factorize(entries.data, use_na_sentinel=False)
    texts = np.array(["", *map(as_text, numbers)], dtype=object)
    nothing = np.empty(0, dtype=np.int32)
    cells = Cells(texts, nothing, nothing, nothing, notes=["read from Matrix Market; no labels"])
    values = Values(
        cells,
        positions[:, None] + 1,
        options,
        lambda n, _: f"Row {entries.row[n] + 1}, column {entries.col[n] + 1}",
    )
    pairs = pd.DataFrame({"row": entries.row, "column": entries.col, "code": values.codes().ravel()})
    unlisted, rows = options.blanks or "absent", pd.DataFrame(index=pd.RangeIndex(entries.shape[0]))
    return (
        cells,
        from_pairs(cells, pairs, rows, pd.RangeIndex(entries.shape[1]), unlisted, options),
        unlisted == "absent",
    )


def _entries(text: str, options: Options) -> sparse.coo_array:
    from scipy.io import mminfo, mmread

    content = text.strip().replace("\r\n", "\n").replace("\r", "\n").encode() + b"\n"

    def parsed(read: Callable[[io.BytesIO], Any]) -> Any:
        try:
            return read(io.BytesIO(content))
        except (ValueError, OverflowError) as error:
            raise ValueError(
                f"The file is not a whole Matrix Market file ({error}). Write it again."
            ) from error

    n_rows, n_columns, n_entries, _, kind, _ = parsed(mminfo)
    # However few the entries, each row and column has its counts, of eight bytes each.
    options.check_bytes(max(2 * n_entries, 8 * (n_rows + n_columns)))
    table = parsed(mmread)
    if not sparse.issparse(table):
        return sparse.coo_array((table.ravel(), np.indices(table.shape).reshape(2, -1)), table.shape)
    entries = sparse.coo_array(table, dtype=bool if kind == "pattern" else None)
    entries.sum_duplicates()
    return entries
