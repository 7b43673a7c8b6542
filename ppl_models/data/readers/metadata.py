"""Facts about the observations, from columns of the table or from a second table."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from ..labels import join_metadata
from ..matrix import BinaryMatrix
from .cells import Cells
from .grid import find_grid
from .options import Options
from .sources import read_cells
from .spellings import MISSING_WORDS, read_numbers

# Codes such as 007, and identifiers too long for a float, would not come back as they were written.
_NOT_A_QUANTITY = re.compile(r"0\d+|\d{16,}")


def metadata_frame(
    cells: Cells, columns: dict[str, np.ndarray], index: pd.Index, options: Options
) -> pd.DataFrame:
    """Give each column of text ids, of shape (N,), the type that its texts allow."""
    return pd.DataFrame({name: _typed(cells, ids, options) for name, ids in columns.items()}, index=index)


def _typed(cells: Cells, ids: np.ndarray, options: Options) -> np.ndarray:
    positions, distinct = pd.factorize(ids)
    texts = cells.texts[distinct]
    is_missing = np.array([not text or text.casefold() in MISSING_WORDS for text in texts])
    readings = [read_numbers(text, options.decimal, cells.separator) for text in texts[~is_missing]]
    if not all(readings) or any(map(_NOT_A_QUANTITY.fullmatch, texts)):
        # Among words, only a blank is missing: NA may be Namibia.
        return np.where(texts == "", None, texts)[positions]
    # One number such as 9,7 shows that the mark in 16,500 is decimal too.
    shows_mark = any(len(reading) == 1 and reading[0] % 1 for reading in readings)
    for text, reading in zip(texts[~is_missing], readings, strict=True):
        if len(reading) > 1 and not shows_mark:
            raise ValueError(
                f"The mark in the metadata value {text!r} may be decimal or may group thousands. "
                "Set decimal to '.' or ','."
            )
    numbers = np.full(len(texts), np.nan)
    numbers[~is_missing] = [reading[0] for reading in readings]
    are_whole = (numbers % 1 == 0).all() and (abs(numbers) < 2**53).all()
    return (numbers.astype(np.int64) if are_whole else numbers)[positions]


def joined_metadata(
    matrix: BinaryMatrix, tables: list[Path | pd.DataFrame], options: Options, doubts: list[str]
) -> pd.DataFrame:
    """Return the matrix's own metadata beside that of each second table."""
    parts, observations = [matrix.metadata], matrix.observations
    for table in tables:
        frame = read_metadata(table, observations, options, doubts) if isinstance(table, Path) else table
        parts.append(join_metadata(frame, observations))
    return pd.concat(parts, axis=1)


def read_metadata(
    path: Path,
    observations: pd.Index,
    table_options: Options,
    table_doubts: list[str],
    role: str = "metadata",
) -> pd.DataFrame:
    """A file's typed columns, labelled by the one that has the name of ``observations``, or the first."""
    options = Options(
        decimal=table_options.decimal,
        encoding=table_options.encoding,
        quotes=table_options.quotes,
        max_megabytes=table_options.max_megabytes,
    )
    try:
        cells = read_cells(path, options)
        header, grid = find_grid(cells, options).split_header()
        grid = grid.without_blank_rows()
        names = cells.texts[header].tolist()
        if len(set(names)) < len(names):
            raise ValueError("Two columns have the same name. Rename one.")
        if grid.is_short.any():
            raise ValueError(f"Line {grid.lines[np.argmax(grid.is_short)]} has too few cells. Complete it.")
        key = names.index(observations.name) if observations.name in names else 0
        is_numbered = (
            len(names) > 2 and not names[key] and all(map(str.isdigit, cells.texts[grid.ids[:, key]]))
        )
        if is_numbered and not observations.astype(str).isin(cells.texts[grid.ids[:, key]]).any():
            key = 1  # The line numbers that R and pandas write come before the labels.
        table_doubts.extend(f"{role} {path}: {doubt}" for doubt in cells.doubts)
        columns = {name: grid.ids[:, n] for n, name in enumerate(names) if n != key and name}
        return metadata_frame(cells, columns, cells.labels(grid.ids[:, key]), options)
    except ValueError as error:
        raise ValueError(f"{role} {path}: {error}") from None
