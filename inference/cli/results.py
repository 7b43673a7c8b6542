"""The folder of results: one command writes in it at a time, and a finished fit always reaches it."""

import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path

import pandas as pd
from filelock import FileLock, Timeout

from ..result import Fit
from .outputs import COMPARISON, CORRECTED, FIT, REPORT, SUSPECTS, check_free, check_not_inputs, write_csv

TABLES = ("components.csv", "profiles.csv", "memberships.csv", "top_attributes.csv", SUSPECTS)
SURVEY_TABLES = ("detectability.csv", "richness.csv")
EFFECTS = "effects.csv"
RESULT_FILES = (FIT, COMPARISON, *TABLES, CORRECTED, *SURVEY_TABLES, EFFECTS, REPORT)
LOCK = ".ppl-models.lock"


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
