"""Files that are never seen half written."""

import glob
import math
import os
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, which replaces ``path`` in one step if the block succeeds."""
    target = Path(path).expanduser().resolve()
    if target.is_dir():
        raise ValueError(f"{path} is a folder. Give the name of a file.")
    target.parent.mkdir(parents=True, exist_ok=True)
    began = time.time()
    temporary = target.with_name(f".{target.name}.{uuid4().hex[:8]}.partial")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(target)
        remove_partial(target, began)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        with suppress(OSError):
            temporary.unlink()


def remove_partial(target: Path, before: float = math.inf) -> None:
    """Delete what killed processes had written of this file. One that changed since ``before`` is in use."""
    for partial in target.parent.glob(f".{glob.escape(target.name)}.{'[0-9a-f]' * 8}.partial"):
        with suppress(OSError):
            if partial.stat().st_mtime < before:
                partial.unlink()


def remembered(folder: Path | None, name: str, work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """The arrays that some work gives, from the folder if it has them. A failing disk costs only time."""
    if folder is None:
        return work()
    path = folder / f"{name}.npz"
    with suppress(OSError, EOFError, ValueError, zipfile.BadZipFile), np.load(path) as archive:
        return dict(archive)
    arrays = work()
    with suppress(OSError), replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, **arrays)
    return arrays
