"""Files that are written whole or not at all, and CSV that a spreadsheet will not run."""

import csv
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TextIO

import pandas as pd

from ..runtime.files import replacing

FIT = "fit.nc"
REPORT = "report.html"
COMPARISON = "comparison.csv"
CHECKPOINT = "checkpoint.npz"
DECIMALS = 6
FORMULA_STARTS = ("=", "+", "-", "@")


def check_free(paths: Iterable[Path], force: bool) -> None:
    """Refuse, before any work, places that hold earlier results or cannot be written."""
    for path in paths:
        if path.is_dir():
            raise ValueError(f"{path} is a folder, but a file is to be written there. Choose another --out.")
        if path.exists() and not force:
            raise ValueError(f"{path} already exists. Add --force to replace it, or choose another --out.")
        nearest = next(folder for folder in path.absolute().parents if folder.exists())
        try:
            TemporaryFile(dir=nearest).close()
        except OSError as error:
            raise ValueError(f"Cannot write in {nearest}: {error.strerror}. Choose another --out.") from None


def _as_text(value: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula, even in quotes, but not after an apostrophe."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(FORMULA_STARTS) else value


def write_blocks(blocks: Iterable[pd.DataFrame], stream: TextIO) -> None:
    """Write tables with the same columns as one, with any named index as the first column."""
    for place, block in enumerate(blocks):
        table = block.round(DECIMALS).rename(index=_as_text, columns=_as_text)
        for column in table.select_dtypes(exclude=["number", "bool"]):
            table[column] = table[column].map(_as_text)
        # Quoting keeps "a;=1+1" in one cell where the spreadsheet splits at semicolons.
        table.rename_axis(index=_as_text(block.index.name)).to_csv(
            stream,
            header=place == 0,
            index=block.index.name is not None,
            quoting=csv.QUOTE_NONNUMERIC,
            lineterminator="\n",
        )


def write_csv(blocks: Iterable[pd.DataFrame], path: Path) -> None:
    # Excel reads UTF-8 only behind a byte order mark.
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8-sig", newline="") as stream:
        write_blocks(blocks, stream)


def by_observation(table: pd.DataFrame) -> pd.DataFrame:
    """Give the row labels a heading, so that they are written."""
    return table.rename_axis(index=table.index.name or "observation")
