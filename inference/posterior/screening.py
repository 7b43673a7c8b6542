"""Finding the highest cells of a nearly empty table without visiting most of them.

Under the solvers that skip zeros, a cell's probability rises with each of its column's values. So a row can
be set aside once even a column made of the largest values that are left would not be high enough.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ppl_models.joint import Joint

from ..runtime.memory import work_values
from ..solvers.contract import Arrays, as_tensors

OF_COLUMNS = ("profiles", "leak")
FIRST_COLUMNS = 64


class Patch(NamedTuple):
    """Positions of rows (n,) and columns (t,), with their cells' codes and scores (n, t)."""

    rows: np.ndarray
    columns: np.ndarray
    codes: np.ndarray
    scores: np.ndarray


def high_patches(
    score: Callable[[Arrays, np.ndarray], np.ndarray], draws: Arrays, codes: Any, least: Callable[[], Any]
) -> Iterator[Patch]:
    """Yield patches that cover every cell whose ``score``, as a zero, is above ``least()``.

    ``draws`` (draw, ...) and the CSR ``codes`` are those of the same rows. ``least`` gives one value, or one
    for each row, and may rise as the patches are taken in.
    """
    of_columns = {name: draws[name] for name in OF_COLUMNS if name in draws}
    peaks = np.vstack([value.mean(0) for value in of_columns.values()]).max(0)
    order, rows = np.argsort(-peaks, kind="stable"), np.arange(codes.shape[0])
    groups = np.split(order, [edge for step in range(32) if (edge := FIRST_COLUMNS << step) < len(order)])
    parts = [{name: value[..., group] for name, value in of_columns.items()} for group in groups]
    largest = {
        name: np.maximum.accumulate([part[name].max(-1, keepdims=True) for part in parts[::-1]])[::-1]
        for name in of_columns
    }

    def scored(rows: np.ndarray, columns: Arrays, cells: np.ndarray) -> np.ndarray:
        return score(draws | columns | {"memberships": draws["memberships"][:, rows]}, cells)

    for index, (group, part) in enumerate(zip(groups, parts, strict=True)):
        if index:
            envelope = {name: value[index] for name, value in largest.items()}
            highest = scored(rows, envelope, np.zeros((len(rows), 1), np.int8))[:, 0]
            rows = rows[highest > np.broadcast_to(least(), codes.shape[:1])[rows]]
        step = max(1, work_values() // (4 * len(group)))
        for first in range(0, len(rows), step):
            some = rows[first : first + step]
            cells = codes[some][:, group].toarray()
            yield Patch(some, group, cells, scored(some, part, cells))
        if not len(rows):
            return


def at_cells(draws: Arrays, rows: np.ndarray, columns: np.ndarray) -> Arrays:
    """Parameters whose leading axis runs over draws and then cells, each for a table of that one cell."""
    cells = {
        name: np.moveaxis(draws[name][..., columns], -1, 1)[..., None] for name in OF_COLUMNS if name in draws
    }
    cells["memberships"] = draws["memberships"][:, rows, None]
    return {name: value.reshape(-1, *value.shape[2:]) for name, value in cells.items()}


def probability_at(joint: Joint, draws: Arrays, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """P(x = 1) of shape (draw, cell)."""
    n_draws = len(draws["profiles"])
    step = max(1, work_values() // (4 * n_draws * joint.n_components))
    parts = (
        at_cells(draws, rows[at : at + step], columns[at : at + step]) for at in range(0, len(rows), step)
    )
    return np.hstack([joint.probability(as_tensors(part)).numpy().reshape(n_draws, -1) for part in parts])
