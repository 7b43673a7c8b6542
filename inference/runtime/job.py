"""The seed, workers and progress bar of one call."""

import sys
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from numbers import Integral
from typing import Any, Self, TypeVar
from zlib import crc32

import joblib
import numpy as np

from ppl_models.arguments import whole_number
from ppl_models.errors import Option, OptionError

from .isolation import SERIAL_BLAS, default_settings

Result = TypeVar("Result")

SECONDS_BETWEEN_LINES = 30.0


class Abandoned(Exception):
    """Raised in a worker thread after the fit that started it has ended, by Ctrl-C for one."""


class _Lines:
    """Stands in for a bar where standard error is a file: a plain line at the start, and now and then."""

    def __init__(self, label: str, total: float | None) -> None:
        self._label, self.total, self.n, self._status = label, total, 0.0, ""
        self._began = self._told = time.monotonic()
        print(label, file=sys.stderr, flush=True)

    def set_postfix_str(self, status: str, refresh: bool) -> None:
        self._status = f", {status}" * bool(status)

    def update(self, amount: float) -> None:
        self.n, now = self.n + amount, time.monotonic()
        if now - self._told < SECONDS_BETWEEN_LINES:
            return
        self._told, elapsed = now, now - self._began
        line = f"{self._label}: {timedelta(seconds=round(elapsed))} so far"
        if self.total and self.n:
            left = timedelta(seconds=round(elapsed * max(0, self.total / self.n - 1)))
            line += f", {self.n / self.total:.0%} done, about {left} left"
        print(line + self._status, file=sys.stderr, flush=True)

    def close(self) -> None:
        pass


class Progress:
    """A bar on standard error or in a notebook, and how work in other threads learns that it should stop.

    A copy sent to another process is silent.
    """

    def __init__(self, label: str = "", total: float | None = None, show: bool = False) -> None:
        self._closed = False
        self._bar: Any = None
        if show and not (sys.stderr.isatty() or "ipykernel" in sys.modules):
            self._bar = _Lines(label, total)
        elif show:
            with warnings.catch_warnings():
                # Without ipywidgets tqdm warns, and then draws a good text bar.
                warnings.filterwarnings("ignore", "IProgress not found")
                from tqdm.auto import tqdm

            layout = (
                "{desc}: {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left{postfix}" if total else None
            )
            self._bar = tqdm(desc=label, total=total, leave=False, bar_format=layout, miniters=0)

    def advance(self, amount: float = 1, status: str | None = None) -> None:
        if self._closed:
            raise Abandoned
        if self._bar is not None:
            if status is not None:
                self._bar.set_postfix_str(status, refresh=False)
            self._bar.update(amount)

    def expect(self, amount: float, status: str) -> None:
        """Move the end, so that this much work is left."""
        if self._bar is not None:
            self._bar.total = self._bar.n + amount
        self.advance(0, status)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed = True
        if self._bar is not None:
            self._bar.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return Progress, ()


@dataclass(frozen=True)
class Job:
    seed: int
    show_progress: bool = False
    n_jobs: int = 1
    #: False where only predictions or a verdict are wanted, which settle long before intervals do.
    needs_intervals: bool = True
    #: True for a fold of a comparison, whose luck the other folds even out.
    is_one_of_many: bool = False

    @classmethod
    def checked(cls, seed: int | None, progress: bool, n_jobs: int | None) -> "Job":
        """From a user's arguments: no seed means a fresh one, and no n_jobs means every core."""
        if seed is None:
            seed = int(np.random.default_rng().integers(2**32))
        return cls(whole_number("seed", seed, minimum=0), bool(progress), _cores(n_jobs))

    def rng(self, purpose: str, index: int = 0) -> np.random.Generator:
        """A stream of its own for each purpose and index, so that no result depends on the order of work."""
        sequence = np.random.SeedSequence(self.seed, spawn_key=(crc32(purpose.encode()), index))
        return np.random.default_rng(sequence)

    def progress(self, label: str, total: float | None) -> Progress:
        return Progress(label, total, self.show_progress)

    def threads_each(self, n_tasks: int) -> int:
        """The threads that each of several simultaneous tasks may use."""
        return max(1, self.n_jobs // n_tasks)

    def spread(
        self, function: Callable[..., Result], tasks: Sequence[tuple[Any, ...]], prefer: str = "threads"
    ) -> list[Result]:
        """Call a function on each tuple of arguments through joblib, whose backend a user may have set."""
        backend, _ = joblib.parallel.get_active_backend(prefer=prefer)
        on_cluster = type(backend).__name__ == "DaskDistributedBackend"
        workers = joblib.Parallel(-1 if on_cluster else min(self.n_jobs, len(tasks)), prefer=prefer)
        return list(workers(joblib.delayed(_Shielded(function))(*task) for task in tasks))


class _Shielded:
    """A worker process may have run the user's own tasks before, and kept their settings."""

    def __init__(self, function: Callable[..., Any]) -> None:
        # A cluster's dashboard lists tasks by this name.
        self.function, self.__name__ = function, getattr(function, "__name__", "task")

    def __call__(self, *arguments: Any) -> Any:
        with default_settings(), SERIAL_BLAS:
            return self.function(*arguments)


def _cores(n_jobs: Any) -> int:
    """As in joblib, -1 is every core and -2 all but one."""
    if n_jobs is None:
        return joblib.cpu_count()
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise OptionError(
            Option("n_jobs"),
            f" must be a whole number of cores, or -1 for all and -2 for all but one, not {n_jobs!r}.",
        )
    count = int(n_jobs)
    return count if count > 0 else max(1, joblib.cpu_count() + 1 + count)
