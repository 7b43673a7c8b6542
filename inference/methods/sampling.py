"""Chains that advance together, and the draws that they have kept so far."""

import os
import time
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..posterior.axes import Axes, with_derived
from ..runtime.job import Job, Progress
from ..solvers.contract import Arrays, Chain, CrossesModes, prefixed
from ..solvers.generic.solver import Solver
from .method import keep_draw

LOG_LIKELIHOOD = "total_log_likelihood"
SECONDS_BETWEEN_CHECKPOINTS = 30.0
RETUNING = 20
REBUILT = (
    "The checkpoint's sampler is not this run's, as after an upgrade or under another memory budget. The "
    "chains went on from their last draws, which is as valid but differs from an unbroken run."
)


@dataclass
class Sampling:
    """A chain makes the same calls however its work is cut into legs, so checkpoints change no draw."""

    solver: Solver
    chains: list[Chain]
    #: Where each chain began, or its last draw: what it takes to build a chain like it.
    places: list[Arrays]
    thin: int
    #: The draws that each chain has yet to discard, is to keep, and has kept.
    n_tune: int
    n_draws: int
    n_kept: int = 0
    #: Arrays (chain, draw, ...), of which the first ``n_kept`` draws are filled in.
    draws: Arrays = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    #: The positions of the rows whose draws are kept, if not all.
    rows: np.ndarray | None = None

    @property
    def n_left(self) -> int:
        return self.n_tune + self.n_draws - self.n_kept

    @property
    def sweeps_left(self) -> int:
        """In all chains."""
        return len(self.chains) * self.n_left * self.thin

    def finish(
        self, progress: Progress, job: Job, save: Callable[[], None] | None, every: int | None
    ) -> None:
        """Make the draws that are left, and ``save`` after so many of them, or else by the clock."""
        length, saved_at = every or (1 if save else self.n_left), time.monotonic()
        while self.n_left:
            began = time.monotonic()
            self._advance(min(length, self.n_left), job, progress)
            now = time.monotonic()
            if save and (every or not self.n_left or now - saved_at >= SECONDS_BETWEEN_CHECKPOINTS):
                save()
                saved_at = time.monotonic()
            if not every and now - began < SECONDS_BETWEEN_CHECKPOINTS / 10:
                length *= 2

    def spread_out(self, thin: int, n_dropped: int = 0) -> None:
        """Go on with more sweeps a draw. Of the draws not dropped, some stay, that far apart on average."""
        kept = np.arange((self.n_kept - 1) * self.thin, n_dropped * self.thin - 1, -thin)[::-1] // self.thin
        for value in self.draws.values():
            value[:, : len(kept)] = value[:, kept]
        self.thin, self.n_kept = thin, len(kept)

    def _advance(self, length: int, job: Job, progress: Progress) -> None:
        n_tune = min(length, self.n_tune)
        settings = self.thin, n_tune, length - n_tune, self.rows, progress, os.getpid()
        legs = job.spread(_leg, [(self.solver, chain, *settings) for chain in self.chains])
        for index, (chain, drawn, place) in enumerate(legs):
            self.chains[index], self.places[index] = chain, place or self.places[index]
            for name in list(drawn):
                self._keep(name, index, drawn.pop(name))
        self.n_tune, self.n_kept = self.n_tune - n_tune, self.n_kept + length - n_tune

    def _keep(self, name: str, chain: int, values: np.ndarray) -> None:
        if name not in self.draws:
            self.draws[name] = np.empty((len(self.chains), self.n_draws, *values.shape[1:]), values.dtype)
        self.draws[name][chain, self.n_kept : self.n_kept + len(values)] = values

    def state(self) -> tuple[dict[str, Any], Arrays]:
        """A record that JSON can hold, and arrays."""
        arrays = {f"draws/{name}": value[:, : self.n_kept] for name, value in self.draws.items()}
        for index, (chain, place) in enumerate(zip(self.chains, self.places, strict=True)):
            arrays |= prefixed(f"state/{index}", chain.state()) | prefixed(f"place/{index}", place)
        arrays |= {} if self.rows is None else {"rows": self.rows}
        counts = {name: getattr(self, name) for name in ("thin", "n_tune", "n_draws", "n_kept")}
        generators = [chain.rng.bit_generator.state for chain in self.chains]
        return counts | {"notes": self.notes, "chains": generators}, arrays

    @classmethod
    def resumed(
        cls, solver: Solver, record: dict[str, Any], arrays: Arrays, n_draws: int, n_tune: int, job: Job
    ) -> "Sampling":
        """From `state`, with room for this many draws. ``n_tune`` is the length of a whole warm-up."""
        sampling = cls(
            solver, [], [], record["thin"], record["n_tune"], n_draws, notes=tuple(record["notes"])
        )
        for index, generator in enumerate(record["chains"]):
            place, rng = _under(f"place/{index}/", arrays), job.rng(f"chain at {record['n_kept']}", index)
            start = {name: place[name].astype(float) for name in solver.bound.variables if name in place}
            chain = solver.chain(start, rng, "per_component")
            if not _restored(chain, _under(f"state/{index}/", arrays), generator):
                sampling.notes += (REBUILT,) * (REBUILT not in sampling.notes)
                # Before the first draw the place is still the start. Later only the proposals need tuning.
                sampling.n_tune = min(n_tune, RETUNING) if record["n_kept"] else n_tune
            sampling.chains.append(chain)
            sampling.places.append(place)
        for name, value in _under("draws/", arrays).items():
            for index, values in enumerate(value):
                sampling._keep(name, index, values)
        sampling.n_kept, sampling.rows = record["n_kept"], arrays.get("rows")
        return sampling


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(prefix): value for name, value in arrays.items() if name.startswith(prefix)}


def _restored(chain: Chain, saved: Arrays, generator: Any) -> bool:
    """Give a chain the saved state, if that is one of its kind. Format 2 has none."""
    own = chain.state()
    if {name: each.shape for name, each in own.items()} != {name: each.shape for name, each in saved.items()}:
        return False
    for name, value in own.items():
        value[...] = saved[name]
    chain.rng.bit_generator.state = generator
    chain.resume()
    return True


def _leg(
    solver: Solver,
    chain: Chain,
    thin: int,
    n_tune: int,
    n_draws: int,
    rows: np.ndarray | None,
    progress: Progress,
    process: int,
) -> tuple[Chain, Arrays, Arrays]:
    """The chain, its draws (draw, ...) at the ``rows``, and the whole of its last one."""
    if process != os.getpid():
        # joblib hands large arrays to a process as read-only maps, and kernels write to a chain's unchecked.
        chain = deepcopy(chain)
    crosses = isinstance(chain, CrossesModes) and chain.cross

    def advance(tuning: bool) -> None:
        if crosses:
            crosses(thin)
        chain.sweep(thin, tuning=tuning)
        progress.advance(thin)

    for _ in range(n_tune):
        advance(tuning=True)
    if not n_draws:
        return chain, {}, {}
    kept, axes, log_likelihood = Arrays(), Axes(solver.bound), np.empty(n_draws)
    for index in range(n_draws):
        advance(tuning=False)
        draw = chain.draw()
        keep_draw(kept, draw if rows is None else axes.at_rows(draw, rows), index, n_draws)
        log_likelihood[index] = solver.total_log_likelihood(draw)
    return chain, with_derived(solver.bound, solver.data, kept) | {LOG_LIKELIHOOD: log_likelihood}, draw
