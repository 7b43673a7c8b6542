"""The folder of results, and CSV that a spreadsheet will not run."""

import csv
import io
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile
from typing import TextIO

import pandas as pd
from filelock import FileLock, Timeout

from ppl_models.data.labels import guarded

from ..result import Fit
from ..runtime.files import replacing

FIT = "fit.nc"
REPORT = "report.html"
COMPARISON = "comparison.csv"
SUSPECTS = "suspect_cells.csv"
CORRECTED = "corrected.csv"
CHECKPOINT = "checkpoint.npz"
DECIMALS = 6
TABLES = ("components.csv", "profiles.csv", "memberships.csv", "top_attributes.csv", SUSPECTS)
SURVEY_TABLES = ("detectability.csv", "richness.csv")
EFFECTS = "effects.csv"
RESULT_FILES = (FIT, COMPARISON, *TABLES, CORRECTED, *SURVEY_TABLES, EFFECTS, REPORT)
LOCK = ".ppl-models.lock"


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


@contextmanager
def claimed(out: Path, force: bool) -> Iterator[None]:
    """Hold a folder that is free for results. The system releases the lock of a command that is killed."""
    files = [out / name for name in RESULT_FILES]
    check_free(files, force=True)
    new_folders = [folder for folder in (out, *out.parents) if not folder.exists()]
    out.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(out / LOCK).acquire(timeout=0)
    except Timeout:
        raise ValueError(
            f"Another command is writing in {out}. Wait for it, or choose another --out."
        ) from None
    try:
        with held:
            try:
                check_free(files, force)
                yield
            finally:
                # Windows refuses this, and there filelock removes the file itself.
                with suppress(OSError):
                    (out / LOCK).unlink()
    finally:
        with suppress(OSError):
            for folder in new_folders:
                folder.rmdir()


def write_all(
    out: Path,
    result: Fit,
    tables: dict[str, Callable[[], pd.DataFrame]],
    write_report: Callable[[Path], object],
) -> None:
    """Save the fit first, since all else can be made from it. Each file is whole or absent."""
    diverted: dict[Path, Path] = {}

    def put(name: str, write: Callable[[Path], object]) -> Path:
        path = out / name
        try:
            write(path)
        except OSError:
            if not path.exists():
                raise
            # On Windows, a file that is open in another program cannot be replaced.
            others = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
            other = next(other for other in others if not other.exists())
            write(other)
            diverted[path] = other
        return diverted.get(path, path)

    try:
        saved = put(FIT, result.save)
    except KeyboardInterrupt:
        # The fit may have taken hours, so it takes a second Ctrl-C to discard it.
        saved, is_interrupted = put(FIT, result.save), True
    else:
        is_interrupted = False
    kept = f"The fit is saved, and `ppl-models report {shlex.quote(str(saved))} --force` writes its report."
    try:
        # Those of an earlier run would be taken for this fit's.
        for name in RESULT_FILES[1:]:
            with suppress(OSError):
                (out / name).unlink()
        if is_interrupted:
            raise KeyboardInterrupt
        for name, table in tables.items():
            put(name, partial(write_csv, [table()]))
        put(REPORT, write_report)
    except KeyboardInterrupt:
        raise KeyboardInterrupt(kept) from None
    except (OSError, ValueError, MemoryError) as error:
        raise ValueError(f"{str(getattr(error, 'strerror', None) or error).rstrip('.')}. {kept}") from None
    stale = [f"{path} (this run's is {other})" for path, other in diverted.items()]
    stale += [str(out / COMPARISON)] * (COMPARISON not in tables and (out / COMPARISON).exists())
    if stale:
        raise ValueError(
            f"Still from an earlier run, perhaps because another program has it open: {'; '.join(stale)}. "
            "Close it, and replace or delete it."
        )
