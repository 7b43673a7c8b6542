"""The folder of results. At every moment it has files of one run only, and no finished fit is lost."""

import errno
import shlex
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from ..result import Fit, load
from ..runtime.files import remove_partial
from ..storage.saving import as_bytes
from .messages import spelled
from .outputs import CHECKPOINT, FIT, RESULT_FILES, check_free

LOCK = ".ppl-models.lock"
#: A run keeps its finished fits in a folder of this name and its own, until it has ended well.
UNFINISHED = ".ppl-models-unfinished-"
#: This file in that folder says that the earlier results are gone, so that any there now are the run's own.
CLEARED = "cleared"
# Smaller pieces than this would be too many.
SMALLEST_PIECE = 1024


@dataclass(frozen=True)
class Folder:
    out: Path
    work: Path
    #: Everything that counts as a result, with the fit first.
    files: list[Path]

    @property
    def has_own_results(self) -> bool:
        return (self.work / CLEARED).exists()

    def other_runs(self) -> list[Path]:
        return [work for work in self.out.glob(f"{UNFINISHED}*") if work != self.work]

    def finished_fit(self) -> Fit | None:
        """What the same command fitted before it was stopped."""
        places = [self.work / FIT] + [self.out / FIT] * self.has_own_results
        return next((load(place) for place in places if place.exists()), None)

    def write(self, result: Fit, writers: Mapping[str, Callable[[Path], object]]) -> None:
        """Save the fit, remove the earlier results, and only then put this run's in their place."""
        try:
            self._save(result)
        except KeyboardInterrupt:
            # The fit may have taken hours, so it takes a second Ctrl-C to discard it.
            self._save(result)
            raise KeyboardInterrupt(self._kept()) from None
        try:
            self._replace_fit()
            for name, write in writers.items():
                write(self.out / name)
        except KeyboardInterrupt:
            raise KeyboardInterrupt(self._kept()) from None
        except (OSError, ValueError, MemoryError) as error:
            raise ValueError(f"{_cause(error)}. {self._kept()}") from None

    def _save(self, result: Fit) -> None:
        if (self.work / FIT).exists() or (self.has_own_results and (self.out / FIT).exists()):
            return
        try:
            result.save(self.work / FIT)
        except OSError as error:
            reason = f"The fit could not be saved in {self.out}: {error.strerror or error}."
            raise ValueError(f"{reason} {_rescue(as_bytes(result))}") from None

    def _replace_fit(self) -> None:
        if not (self.work / FIT).exists():
            return
        for work in self.other_runs():
            shutil.rmtree(work)
        # The earlier fit goes last, since its other files can be made from it.
        for path in reversed(self.files):
            path.unlink(missing_ok=True)
        (self.work / CLEARED).touch()
        (self.work / FIT).replace(self.out / FIT)

    def _kept(self) -> str:
        saved = self.work / FIT if (self.work / FIT).exists() else self.out / FIT
        return f"The fit is saved as {saved}, and the same command goes on from it to write the rest."


@contextmanager
def claimed(
    out: Path, run: str, force: bool, others: Sequence[str] = (), keeps: Sequence[str] = ()
) -> Iterator[Folder]:
    """Hold a folder for a run, whose name must differ from that of any run with another fit.

    ``others`` names further files of results, and ``keeps`` those that outlast it. The
    system releases the lock of a command that is killed.
    """
    folder = Folder(
        out,
        out / f"{UNFINISHED}{run}",
        [out / name for name in (*RESULT_FILES, *others) if name not in keeps],
    )
    check_free(folder.files, force=True)
    new_folders = [each for each in (out, *out.parents) if not each.exists()]
    out.mkdir(parents=True, exist_ok=True)
    try:
        with _locked(out):
            if not force:
                _check_nothing_is_replaced(folder)
            for path in (*folder.files, out / CHECKPOINT):
                remove_partial(path)
            yield folder
            shutil.rmtree(folder.work, ignore_errors=True)
    finally:
        for empty in folder.work, *new_folders:
            with suppress(OSError):
                empty.rmdir()


@contextmanager
def _locked(out: Path) -> Iterator[None]:
    try:
        held = FileLock(out / LOCK).acquire(timeout=0)
    except Timeout:
        raise ValueError(
            f"Another command is writing in {out}. Wait for it, or choose another --out."
        ) from None
    with held:
        try:
            yield
        finally:
            # Windows refuses this, and there filelock removes the file itself.
            with suppress(OSError):
                (out / LOCK).unlink()


def _check_nothing_is_replaced(folder: Folder) -> None:
    check_free(folder.files, force=folder.has_own_results)
    for work in folder.other_runs():
        if (work / FIT).exists():
            raise ValueError(
                f"{work / FIT} is the finished fit of another command, which was stopped. Run that command "
                "again to write its results, or add --force to discard it, or choose another --out."
            )


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return spelled(error).rstrip(".") or "The memory ran out"


def _rescue(content: memoryview) -> str:
    """Keep a fit wherever there is room, and say where. A temporary folder is last, as it gets emptied."""
    for write in _write_whole, _write_pieces:
        for find_place in Path.cwd, Path.home, tempfile.gettempdir:
            with suppress(OSError, RuntimeError):
                folder = Path(tempfile.mkdtemp(prefix="ppl-models-rescued-", dir=find_place()))
                try:
                    return write(content, folder)
                except OSError:
                    shutil.rmtree(folder)
    return "Nor could it be in the current, home or temporary folder."


def _write_whole(content: memoryview, folder: Path) -> str:
    (folder / FIT).write_bytes(content)
    return (
        f"It is kept as {folder / FIT}, and `ppl-models report {shlex.quote(str(folder))}` writes its report."
    )


def _write_pieces(content: memoryview, folder: Path) -> str:
    """For a limit on the size of every file, up to which an unbuffered write goes without an error."""
    for number in count(1):
        with (folder / f"{FIT}.{number:07}").open("wb", buffering=0) as piece:
            size = piece.write(content)
        if not (content := content[size:]):
            break
        if size < SMALLEST_PIECE:
            raise OSError(errno.EFBIG, "File too large")
    return (
        f"It is kept in {number} pieces. Where files may be larger, join them with "
        f"`cat {shlex.quote(str(folder / FIT))}.* > {FIT}`, and `ppl-models report {FIT}` writes its report."
    )
