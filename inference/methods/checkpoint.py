"""The checkpoint file of SVI and Gibbs. docs/reference.md describes the format."""

import hashlib
import json
import os
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ppl_models import BinaryMatrix
from ppl_models.bound import Bases, Bound
from ppl_models.data.facts import facts_of
from ppl_models.description import NOT_SAVED, described, rebuilt
from ppl_models.errors import Message, Option, OptionError

from ..runtime.files import replacing
from ..runtime.job import Job
from ..runtime.memory import work_values
from ..solvers.cells import Cells, is_kept_as_entries
from ..solvers.contract import Arrays

FORMAT_VERSION = 3
VERSION_ENTRY = "ppl_models_checkpoint"
REMEDY = Message(" Give another path for ", Option("checkpoint"), ", or delete the file to start afresh.")
#: Formats 1 and 2 have one digest, of the cells and then these facts.
FACTS_OF_FORMAT_2 = {
    True: ("covariates", "labels", "effort"),
    False: ("hits", "tries", "effort", "covariates", "labels"),
}


@dataclass(frozen=True)
class Checkpoint:
    """A file, and the run that it must belong to: its method, bound model and decisive settings."""

    method: str
    path: Path
    bound: Bound
    settings: dict[str, Any]
    _failures_told: set[int | None] = field(default_factory=set)

    @cached_property
    def _identity(self) -> dict[str, dict[str, Any]]:
        bound, data, model = self.bound, self.bound.data, described(self.bound.model)
        if bound.known.fixed:
            inner = model["arguments"].get("model", model)
            inner["arguments"]["fixed_profiles"] = described(bound.known.fixed)
        digests = {_cells_key(data): _digest(_cells(data, is_kept_as_entries(data)))}
        digests |= {name: _digest([value]) for name, value in facts_of(data).items()}
        return {
            "data": {"shape": list(data.shape)} | digests,
            "model": {"class": model["class"]} | model["arguments"],
            "settings": described(self.settings),
        }

    def write(self, record: dict[str, Any], arrays: Arrays, fitted: Bound) -> None:
        """``fitted`` is the bound model with the phantoms that were found, and without idle causes."""
        record = record | {
            "bases": fitted.bases.state(),
            "found": fitted.known.found,
            "n_components": fitted.n_components,
        }
        entries: dict[str, Any] = {
            VERSION_ENTRY: FORMAT_VERSION,
            "record": json.dumps({"method": self.method} | self._identity | record),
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

    def read(self) -> tuple[Bound, dict[str, Any], Arrays]:
        """The bound model that was being fitted, the record, and the arrays."""
        version, record, arrays = _opened(self.path, self.method, with_arrays=True)
        if (method := record.get("method", "SVI")) != self.method:
            raise self.mismatch("method", f"it is {method} there, and {self.method} here")
        for subject in ("model", "settings"):
            # Only what the file names is compared, so that a later release may add arguments.
            for name, saved in record[subject].items():
                if not _agrees(saved, present := self._identity[subject].get(name)):
                    raise self.mismatch(
                        subject, Option(name), f" is {saved!r:.80} there, and {present!r:.80} here"
                    )
        self._check_data(record["data"], version)
        if version < 3:
            return _fitted_in_format_2(self.bound, record["plan"]), record, arrays
        held = rebuilt(record["plan"].get("priors", {}))
        return (
            _with_arguments(self.bound, held)
            .with_found(tuple(record["found"]))
            .of_size(record["n_components"]),
            record,
            arrays,
        )

    def _check_data(self, saved: dict[str, Any], version: int) -> None:
        bound, present = self.bound, self._identity["data"]
        if saved["shape"] != present["shape"]:
            raise self.mismatch("data", f"the shape is {saved['shape']} there, and {present['shape']} here")
        if version < 3:
            facts = facts_of(bound.data)
            if "labels" in facts:
                facts["labels"] = facts["labels"][:, bound.known.label_places]
            more = [facts[name] for name in FACTS_OF_FORMAT_2[bound.rows_are_units] if name in facts]
            key = "cells" if "cells" in saved else "entries"
            if saved[key] != _digest(chain(_cells(bound.data, key == "entries"), more)):
                raise self.mismatch(
                    "data",
                    "the cells"
                    + " or the rows' metadata" * bool(more)
                    + " have changed"
                    + ", or an earlier release wrote it on another kind of processor" * bool(bound.terms),
                )
        elif changed := [name for name in saved if saved[name] != present.get(name)]:
            what = "cells" if changed[0] in ("entries", "hits", "tries") else changed[0]
            raise self.mismatch("data", f"the {what} {'has' if what == 'effort' else 'have'} changed")

    def check_shapes(self, saved: Arrays, present: Arrays) -> None:
        for name in sorted((saved.keys() | present.keys()) - {"trace"}):
            if name not in saved or name not in present or saved[name].shape != present[name].shape:
                raise self.mismatch("guide", f"{name.partition('/')[2]!r} is missing or has another shape")

    def mismatch(self, subject: str, *detail: str | Option) -> ValueError:
        return OptionError(
            f"The checkpoint {self.path} differs from this run in its {subject}: ", *detail, ".", REMEDY
        )


def path_of(checkpoint: str | os.PathLike[str]) -> Path:
    return Path(checkpoint).expanduser()


def bases_in(checkpoint: str | os.PathLike[str] | None, method: str) -> Bases:
    """Those of the run that wrote the file, if there is one."""
    if checkpoint is None or not path_of(checkpoint).exists():
        return Bases()
    bases = Bases.restored(_opened(path_of(checkpoint), method, with_arrays=False)[1].get("bases"))
    # The table's own labels, so that changed ones are told as such.
    return replace(bases, labels=None)


def resumed_seed(job: Job, seed: int) -> tuple[Job, tuple[str, ...]]:
    """The job with a checkpoint's seed, and what to tell the user of that."""
    note = f"The run went on from a checkpoint made with the seed {seed}, and kept that seed."
    return replace(job, seed=seed), (note,) * (seed != job.seed)


def check_arguments(checkpoint: Any, every: int | None) -> None:
    if not (checkpoint is None or isinstance(checkpoint, str | os.PathLike)):
        raise OptionError(Option("checkpoint"), f" must be the path of a file, not {checkpoint!r}.")
    if every and checkpoint is None:
        raise OptionError(
            Option("checkpoint_every"), " needs a file to write: pass ", Option("checkpoint"), " too."
        )


def _opened(path: Path, method: str, with_arrays: bool) -> tuple[int, dict[str, Any], Arrays]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            version, record = int(archive[VERSION_ENTRY]), json.loads(str(archive["record"]))
            arrays = {
                name: archive[name]
                for name in archive
                if with_arrays and name not in (VERSION_ENTRY, "record")
            }
    except (zipfile.BadZipFile, IsADirectoryError, EOFError, KeyError, ValueError) as error:
        raise OptionError(
            f"{path} is not a whole {method} checkpoint: it is truncated, damaged or another kind of file "
            f"({error}).",
            REMEDY,
        ) from error
    if version > FORMAT_VERSION:
        raise ValueError(
            f"The checkpoint {path} has format version {version}, which is newer than the {FORMAT_VERSION} "
            "that this release reads. Upgrade ppl-models."
        )
    return version, record, arrays


def _agrees(saved: Any, present: Any) -> bool:
    if isinstance(saved, dict) and isinstance(present, dict):
        return all(name == "module" or _agrees(value, present.get(name)) for name, value in saved.items())
    # Formats 1 and 2 hold the name of the type of an argument that is no plain value.
    return saved == present or (present == NOT_SAVED and isinstance(saved, str))


def _fitted_in_format_2(bound: Bound, plan: dict[str, Any]) -> Bound:
    """The plan has the arguments that differed from the user's: phantoms, or in format 1 priors."""
    changed = rebuilt(plan.get("model", plan.get("priors")))
    phantoms = changed.pop("phantoms", ())
    plan["priors"] = changed
    return _with_arguments(bound, changed).with_found(phantoms[: len(phantoms) - len(bound.known.phantoms)])


def _with_arguments(bound: Bound, arguments: dict[str, Any]) -> Bound:
    return replace(bound, model=replace(bound.model, **arguments)) if arguments else bound


def _cells_key(data: BinaryMatrix) -> str:
    return "entries" if is_kept_as_entries(data) else "cells"


def _cells(data: BinaryMatrix, by_entries: bool) -> Iterator[np.ndarray]:
    if by_entries:
        codes = Cells(data, skips_zeros=True).read().sorted_indices()
        return (part.astype("<i8") for part in (codes.indptr, codes.indices, codes.data))
    return map(data.codes, data.row_blocks(work_values()))


def _digest(parts: Iterable[np.ndarray]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part.tobytes())
    return digest.hexdigest()
