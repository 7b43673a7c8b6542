"""A table in blocks of rows, wherever they live: in memory, on a GPU, on disk or on a Dask cluster."""

from collections.abc import Callable, Iterable
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from ppl_models import BinaryMatrix
from ppl_models.data.storage import sparse_rows

from ..runtime.backend import Backend
from ..runtime.memory import budget, work_values
from .cells import Cells, entries_of, n_stored

#: Sums over a block's rows: floats and NumPy arrays.
Sums = tuple[Any, ...]
#: Maps a block's prepared codes, its state and shared arguments to its next state and its sums.
Step = Callable[..., tuple[Any, Sums]]

# Below this many cells a block does not repay the waking of a thread.
SMALL_BLOCK = 2**18
GPU_BLOCK = 2**25
# Blocks are added up in this many fixed groups, so that rounding does not depend on the threads.
GROUPS = 32
# Every block of entries pays for all the columns, so its rows should cost this many times as much.
ROWS_TO_COLUMNS = 4
LONGEST_LINE = 10


def on_device(array: np.ndarray, backend: Backend) -> Any:
    """A NumPy array for compiled code, or else a tensor on the backend's device."""
    return array if backend.compiled else torch.tensor(array, device=backend.device)


def on_host(array: Any) -> np.ndarray:
    return array.cpu().numpy() if isinstance(array, torch.Tensor) else array


def library_of(array: Any) -> Any:
    return torch if isinstance(array, torch.Tensor) else np


def even_slices(size: int, count: int) -> list[slice]:
    count = min(count, size)
    return [slice(size * part // count, size * (part + 1) // count) for part in range(count)]


def blocks_of(cells: Cells, backend: Backend, prepare: Callable[[np.ndarray], Any] = np.asarray) -> "Blocks":
    """``prepare`` turns a block's int8 codes (n, T) into the form that steps take.

    Where the zeros are skipped, steps take `Entries`.
    """
    data = cells.data
    if not cells.skips_zeros:
        return (DaskBlocks if data.storage == "dask" else Blocks)(data, backend, prepare)
    if data.storage == "dask":
        return DaskEntryBlocks(data, backend, _entries_of_any)
    return EntryBlocks(data, backend, entries_of)


def _entries_of_any(block: Any) -> Any:
    return entries_of(sparse_rows(block))


class Blocks:
    def __init__(self, data: BinaryMatrix, backend: Backend, prepare: Callable[[np.ndarray], Any]) -> None:
        self.data, self._backend, self._prepare = data, backend, prepare
        self.rows = self._cut()
        self._keeps = self._has_room()
        self._kept: dict[int, Any] = {}

    def _has_room(self) -> bool:
        return self.data.shape[0] * self.data.shape[1] <= budget() // 16 or self.data.storage == "dense"

    def _read(self, rows: slice) -> Any:
        return self.data.codes(rows)

    def _cut(self) -> list[slice]:
        n_rows, n_cells = self.data.shape[0], self.data.shape[0] * self.data.shape[1]
        size = min(max(n_cells // 8, SMALL_BLOCK), work_values() // 2)
        count = -(-n_cells // (size if self._backend.device == "cpu" else GPU_BLOCK))
        return even_slices(n_rows, count + count % 2 if count > 1 else 1)

    def _codes(self, index: int) -> Any:
        codes = self._kept.get(index)
        if codes is None:
            codes = self._prepare(self._read(self.rows[index]))
            if self._keeps:
                self._kept[index] = codes
        return codes

    def sweep(self, step: Step, states: list[Any], *shared: Any) -> tuple[list[Any], Sums]:
        """Take a step in every block. Returns the blocks' new states, and their sums added up."""
        following: list[Any] = [None] * len(states)

        def one(index: int) -> Sums:
            following[index], sums = step(self._codes(index), states[index], *shared)
            return sums

        size = -(-len(states) // GROUPS)
        groups = [range(first, min(first + size, len(states))) for first in range(0, len(states), size)]
        return following, _added(self._backend.map(lambda group: _added(map(one, group)), groups))

    def fetch(self, states: list[Any]) -> list[Any]:
        return states

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_kept": {}}


class EntryBlocks(Blocks):
    def _has_room(self) -> bool:
        return 5 * n_stored(self.data) <= budget()

    def _read(self, rows: slice) -> Any:
        return self.data._sparse_codes(rows)

    def _cut(self) -> list[slice]:
        cost = Cells(self.data, skips_zeros=True).cost
        size = max(min(cost.cells // 8, work_values()), ROWS_TO_COLUMNS * cost.columns, 4 * SMALL_BLOCK)
        count = round(cost.n_rows * cost.row / size)
        return even_slices(cost.n_rows, count + count % 2 if count > 1 else 1)


class DaskBlocks(Blocks):
    """Each state stays on the worker that has its block. Only the shared arguments and the sums travel.

    Steps are pure functions, so the scheduler can replay those of a worker that is lost. For that it keeps
    every step that led to a state, so now and then the states go by way of the client, and begin a new line.
    """

    def _array(self) -> Any:
        return self.data.stored_codes

    def _cut(self) -> list[slice]:
        self._chunks = self._array().to_delayed().ravel()
        edges = np.cumsum([0, *self.data.stored_codes.chunks[0]])
        return [slice(*pair) for pair in pairwise(edges.tolist())]

    def sweep(self, step: Step, states: list[Any], *shared: Any) -> tuple[list[Any], Sums]:
        import dask

        if (n_steps := getattr(states, "n_steps", 0)) >= LONGEST_LINE:
            states, n_steps = self.fetch(states), 0
        arguments = dask.delayed((step, self._prepare, shared), traverse=False)
        steps = [
            dask.delayed(_take_step)(chunk, dask.delayed(state, traverse=False), arguments)
            for chunk, state in zip(self._chunks, states, strict=True)
        ]
        sums, *following = dask.persist(
            dask.delayed(_added)([each[1] for each in steps]), *(each[0] for each in steps)
        )
        return _Line(following, n_steps + 1), sums.compute()

    def fetch(self, states: list[Any]) -> list[Any]:
        import dask

        return list(dask.compute(*states, traverse=False))


class DaskEntryBlocks(DaskBlocks):
    def _array(self) -> Any:
        return self.data._store.held


class _Line(list):
    """States, and the number of steps that the scheduler keeps behind them."""

    def __init__(self, states: Iterable[Any], n_steps: int) -> None:
        super().__init__(states)
        self.n_steps = n_steps


def _take_step(codes: np.ndarray, state: Any, arguments: tuple[Any, ...]) -> tuple[Any, Sums]:
    step, prepare, shared = arguments
    return step(prepare(codes), state, *shared)


def _added(sums: Iterable[Sums]) -> Sums:
    return reduce(lambda left, right: tuple(a + b for a, b in zip(left, right, strict=True)), sums)
