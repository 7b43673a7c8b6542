"""The seed, workers and progress display of one call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar
from zlib import crc32

import joblib
import numpy as np

from ppl_models.arguments import whole_number

from .progress import Progress

Result = TypeVar("Result")


@dataclass(frozen=True)
class Job:
    seed: int
    show_progress: bool = False
    n_jobs: int = 1

    @classmethod
    def checked(cls, seed: int | None, progress: bool, n_jobs: int | None) -> "Job":
        """From a user's arguments: no seed means a fresh one, and no n_jobs or -1 means every core."""
        if seed is None:
            seed = int(np.random.default_rng().integers(2**32))
        cores = joblib.cpu_count() if n_jobs in (None, -1) else whole_number("n_jobs", n_jobs)
        return cls(whole_number("seed", seed, minimum=0), bool(progress), cores)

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
        return list(workers(joblib.delayed(function)(*task) for task in tasks))
