"""The outputs' names, checks of their places, and CSV that a spreadsheet will not run."""

import csv
import io
import sys
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryFile
from typing import TextIO

import pandas as pd

from ppl_models.data.labels import guarded

from ..runtime.files import replacing

FIT = "fit.nc"
REPORT = "report.html"
COMPARISON = "comparison.csv"
SUSPECTS = "suspect_cells.csv"
CORRECTED = "corrected.csv"
CHECKPOINT = "checkpoint.npz"
DECIMALS = 6
METHODS = "methods.txt"
TABLES = (
    "components.csv",
    "profiles.csv",
    "memberships.csv",
    "profile_intervals.csv",
    "membership_intervals.csv",
    "top_attributes.csv",
)
FURTHER_TABLES = (
    "performance.csv",
    "performance_by_attribute.csv",
    "performance_by_observation.csv",
    "ordination.csv",
    "phantoms.csv",
    "noise_share.csv",
    "checks.csv",
    "check_counts.csv",
    "chains.csv",
    "trace.csv",
)
SURVEY_TABLES = (
    "detectability.csv",
    "richness.csv",
    "occupancy.csv",
    "next_visit.csv",
    "visits_needed.csv",
    "detection_curves.csv",
    "occupancy_by_year.csv",
)
TERM_TABLES = (
    "effects.csv",
    "contrasts.csv",
    "responses.csv",
    "importance.csv",
    "scales.csv",
    "map.csv",
    "map_richness.csv",
)
RESULT_FILES = (
    FIT,
    COMPARISON,
    *TABLES,
    SUSPECTS,
    CORRECTED,
    *FURTHER_TABLES,
    *SURVEY_TABLES,
    *TERM_TABLES,
    METHODS,
    REPORT,
)


def check_not_inputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse to replace an input under any of its names, or to add files to a folder that is read whole."""
    sources = [source for source in inputs if source.exists()]
    for path in outputs:
        for source in sources:
            if path.exists() and path.samefile(source):
                raise ValueError(f"{path} is an input of this command. Choose another --out.")
            if source.is_dir() and source.resolve() in path.resolve().parents:
                raise ValueError(
                    f"{path} lies in {source}, which is an input of this command. Choose another --out."
                )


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


def write_blocks(blocks: Iterable[pd.DataFrame], stream: TextIO) -> None:
    """Write tables with the same columns as one, with any named index as the first column."""
    for place, block in enumerate(blocks):
        table = block.round(DECIMALS).rename(index=guarded, columns=guarded)
        for column in table.select_dtypes(exclude=["number", "bool"]):
            table[column] = table[column].map(guarded)
        # Quoting keeps "a;=1+1" in one cell where the spreadsheet splits at semicolons.
        table.rename_axis(index=guarded(block.index.name)).to_csv(
            stream,
            header=place == 0,
            index=block.index.name is not None,
            quoting=csv.QUOTE_NONNUMERIC,
            lineterminator="\n",
        )


def print_csv(blocks: Iterable[pd.DataFrame]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        # A program is reading, and needs the labels whole whatever the console's encoding is.
        sys.stdout.reconfigure(encoding="utf-8")
    write_blocks(blocks, sys.stdout)


def write_csv(blocks: Iterable[pd.DataFrame], path: Path) -> None:
    # Excel reads UTF-8 only behind a byte order mark.
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8-sig", newline="") as stream:
        write_blocks(blocks, stream)


def by_observation(table: pd.DataFrame) -> pd.DataFrame:
    """Give the row labels a heading, so that they are written."""
    return table.rename_axis(index=table.index.name or "observation")


def check_apart(out: Path, inputs: list[Path]) -> None:
    check_not_inputs([out / name for name in RESULT_FILES], inputs)
