"""The checkpoint file of SVI and Gibbs. docs/training.md describes the format."""

import hashlib
import json
import os
import warnings
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ppl_models import BinaryMatrix, Model
from ppl_models.data.facts import facts_of
from ppl_models.model import arguments_of

from ..runtime.files import replacing
from ..runtime.memory import work_values
from ..solvers.contract import Arrays
from ..solvers.entries import is_kept_as_entries

FORMAT_VERSION = 2
VERSION_ENTRY = "ppl_models_checkpoint"
REMEDY = "Give another path for checkpoint, or delete the file to start afresh."


@dataclass(frozen=True)
class Checkpoint:
    """A file, and the run that it must belong to: its "data", "model" and "settings"."""

    method: str
    path: Path
    identity: dict[str, dict[str, Any]]
    data: BinaryMatrix
    _failures_told: set[int | None] = field(default_factory=set)

    @classmethod
    def of(
        cls, method: str, path: str, model: Model, data: BinaryMatrix, settings: dict[str, Any]
    ) -> "Checkpoint":
        identity = {
            "data": {"shape": data.shape} | _digest(data, is_kept_as_entries(data)),
            "model": {"class": type(model).__qualname__} | _arguments(model),
            "settings": settings,
        }
        return cls(method, Path(path).expanduser(), _as_stored(identity), data)

    def write(self, record: dict[str, Any], arrays: Arrays) -> None:
        entries: dict[str, Any] = {
            VERSION_ENTRY: FORMAT_VERSION,
            "record": json.dumps({"method": self.method} | self.identity | record),
        }
        entries |= arrays
        try:
            with replacing(self.path) as temporary, temporary.open("wb") as file:
                np.savez(file, **entries)
        except OSError as error:
            if error.errno not in self._failures_told:
                self._failures_told.add(error.errno)
                warnings.warn(
                    f"The checkpoint {self.path} could not be written: {error.strerror or error}. The run "
                    "goes on and will try again. If it is stopped, the work since the last one is lost.",
                    stacklevel=2,
                )

    def read(self) -> tuple[dict[str, Any], Arrays]:
        try:
            with self.path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                arrays = dict(archive)
            version, record = int(arrays.pop(VERSION_ENTRY)), json.loads(str(arrays.pop("record")))
        except (zipfile.BadZipFile, IsADirectoryError, EOFError, KeyError, ValueError) as error:
            raise ValueError(
                f"{self.path} is not a whole {self.method} checkpoint: it is truncated, damaged or another "
                f"kind of file ({error}). {REMEDY}"
            ) from error
        if version > FORMAT_VERSION:
            raise ValueError(
                f"The checkpoint {self.path} has format version {version}, which is newer than the "
                f"{FORMAT_VERSION} that this release reads. Upgrade ppl-models."
            )
        if (method := record.get("method", "SVI")) != self.method:
            raise self.mismatch("method", f"it is {method} there, and {self.method} here")
        for subject, present in self.identity.items():
            # Format 1 describes a table of any size by all its cells.
            if "cells" in record[subject].keys() - present.keys():
                present = present | _digest(self.data, by_entries=False)
            # Only what the file names is compared, so that a later release may add arguments.
            for name, saved in record[subject].items():
                if saved != present.get(name):
                    raise self.mismatch(subject, f"{name} is {saved!r} there, and {present.get(name)!r} here")
        return record, arrays

    def check_shapes(self, saved: Arrays, present: Arrays) -> None:
        for name in sorted((saved.keys() | present.keys()) - {"trace"}):
            if name not in saved or name not in present or saved[name].shape != present[name].shape:
                raise self.mismatch("guide", f"{name.partition('/')[2]!r} is missing or has another shape")

    def mismatch(self, subject: str, detail: str) -> ValueError:
        return ValueError(
            f"The checkpoint {self.path} differs from this run in its {subject}: {detail}. {REMEDY}"
        )


def _digest(data: BinaryMatrix, by_entries: bool) -> dict[str, str]:
    digest = hashlib.sha256()
    if by_entries:
        codes = data._sparse_codes().sorted_indices()
        for part in codes.indptr, codes.indices, codes.data:
            digest.update(part.astype("<i8").tobytes())
    else:
        for rows in data.row_blocks(work_values()):
            digest.update(data.codes(rows).tobytes())
    for fact in facts_of(data).values():
        digest.update(fact.tobytes())
    return {"entries" if by_entries else "cells": digest.hexdigest()}


def check_arguments(checkpoint: Any, every: int | None) -> None:
    if not (checkpoint is None or isinstance(checkpoint, str | os.PathLike)):
        raise ValueError(f"checkpoint must be the path of a file, not {checkpoint!r}.")
    if every and checkpoint is None:
        raise ValueError("checkpoint_every needs a file to write: pass checkpoint too.")


def changed_arguments(old: Model, new: Model) -> dict[str, Any]:
    before = _arguments(old)
    return {name: value for name, value in _arguments(new).items() if value != before[name]}


def _arguments(model: Model) -> dict[str, Any]:
    return _as_stored(arguments_of(model))


def _as_stored(value: Any) -> Any:
    """As it would come back from JSON. Of an object that is no array, only the type is kept."""
    text = json.dumps(
        value, default=lambda item: item.tolist() if hasattr(item, "tolist") else type(item).__name__
    )
    return json.loads(text)
