"""Parts of a table held out from a fit."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ppl_models import BinaryMatrix
from ppl_models.errors import Option, OptionError

from ..runtime.memory import work_values
from ..solvers.cells import is_nearly_empty

# A fold scores at most this many cells. More would add little precision, and fill a sparse table with gaps.
MOST_CELLS = 1_000_000
# Integrating a row's memberships out costs far more for each cell.
MOST_CELLS_IN_ROWS = 100_000
FEWEST_ROWS, FEWEST_COLUMNS = 100, 10
# A smaller share of the cells is drawn without a look at the others.
FEW = 0.1


class CellFold(NamedTuple):
    """Held-out cells, each array of shape (cell,), in the order of their rows."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    def training(self, data: BinaryMatrix) -> BinaryMatrix:
        return data.without_cells(self.rows, self.columns)


class RowFold(NamedTuple):
    """Held-out rows, of shape (n,)."""

    rows: np.ndarray

    def training(self, data: BinaryMatrix) -> BinaryMatrix:
        return data.take(np.setdiff1d(np.arange(data.shape[0]), self.rows))


class BlockFold(NamedTuple):
    """Rows (n,) that are predicted from their metadata alone, among those (m,) that are held out."""

    rows: np.ndarray
    held: np.ndarray

    def training(self, data: BinaryMatrix) -> BinaryMatrix:
        return RowFold(self.held).training(data)


def block_folds(
    data: BinaryMatrix, block_of: np.ndarray, what: str, n_folds: int, rng: np.random.Generator
) -> list[BlockFold]:
    """Deal whole blocks into folds of like size. ``block_of`` (row,) numbers them."""
    sizes, totals, fold_of = (
        np.bincount(block_of, data.row_observed),
        np.zeros(n_folds),
        np.zeros(block_of.max() + 1, int),
    )
    _require_enough(int(np.count_nonzero(sizes)), n_folds, what)
    for block in rng.permutation(np.flatnonzero(sizes)):
        fold_of[block] = totals.argmin()
        totals[fold_of[block]] += sizes[block]
    held = [np.flatnonzero(fold_of[block_of] == fold) for fold in range(n_folds)]
    most = max(FEWEST_ROWS, MOST_CELLS // data.shape[1])
    return [BlockFold(np.sort(rng.permutation(rows)[:most]), rows) for rows in held]


def compact_blocks(points: np.ndarray, count: int) -> np.ndarray:
    """Number the points (row, dimension) by halving the fullest block in turn. A place stays whole."""
    block_of = np.zeros(len(points), int)
    for new in range(1, count):
        members = [np.flatnonzero(block_of == block) for block in range(new)]
        rows = max(members, key=lambda rows: len(rows) * np.ptp(points[rows], axis=0).any())
        along = points[rows, np.ptp(points[rows], axis=0).argmax()]
        if not np.ptp(along):
            break
        middle = np.median(along)
        block_of[rows[along > middle if middle < along.max() else along == middle]] = new
    return block_of


def column_folds(data: BinaryMatrix, n_folds: int, rng: np.random.Generator) -> list[CellFold]:
    """Deal the columns that have an observed cell, or on a large table a sample of them, into folds."""
    columns = rng.permutation(np.flatnonzero(data.column_observed))
    _require_enough(len(columns), n_folds, "columns with an observed cell")
    folds = []
    for fold in range(n_folds):
        own = np.sort(columns[fold::n_folds][: max(FEWEST_COLUMNS, MOST_CELLS // data.shape[0])])
        codes = np.vstack([data.codes(rows)[:, own] for rows in data.row_blocks(work_values())])
        rows, among = np.nonzero(codes >= 0)
        folds.append(CellFold(rows, own[among], codes[rows, among]))
    return folds


def cell_folds(data: BinaryMatrix, n_folds: int, rng: np.random.Generator) -> list[CellFold]:
    """Deal the observed cells, or on a large table a sample of them, into folds of equal size."""
    _require_enough(data.n_observed, n_folds, "observed cells")
    rate = min(1, n_folds * MOST_CELLS / data.n_observed)
    cells = (_few_cells if is_nearly_empty(data) and rate < FEW else _some_cells)(data, rate, rng)
    fold_of = rng.permutation(len(cells[0])) % n_folds
    return [CellFold(*(part[fold_of == fold] for part in cells)) for fold in range(n_folds)]


def _some_cells(data: BinaryMatrix, rate: float, rng: np.random.Generator) -> CellFold:
    places, values = [], []
    for rows in data.row_blocks(work_values()):
        codes = data.codes(rows).ravel()
        chosen = np.flatnonzero((rng.random(codes.size) < rate) & (codes >= 0))
        places.append(rows.start * data.shape[1] + chosen)
        values.append(codes[chosen])
    return CellFold(*np.divmod(np.concatenate(places), data.shape[1]), np.concatenate(values))


def _few_cells(data: BinaryMatrix, rate: float, rng: np.random.Generator) -> CellFold:
    """As `_some_cells`, by drawing the gaps between them."""
    n_cells = data.shape[0] * data.shape[1]
    places = rng.geometric(rate, int(rate * n_cells + 10 * (rate * n_cells) ** 0.5)).cumsum() - 1
    rows, columns = np.divmod(places[places < n_cells], data.shape[1])
    values = data._sparse_codes()[rows, columns]
    return CellFold(rows[values >= 0], columns[values >= 0], values[values >= 0])


def row_folds(data: BinaryMatrix, n_folds: int, rng: np.random.Generator) -> list[RowFold]:
    """Deal the rows that have an observed cell, or on a large table a sample of them, into folds."""
    rows = rng.permutation(np.flatnonzero(data.row_observed))
    _require_enough(len(rows), n_folds, "rows with an observed cell")
    most = max(FEWEST_ROWS, MOST_CELLS_IN_ROWS // data.shape[1])
    return [RowFold(np.sort(rows[fold::n_folds][:most])) for fold in range(n_folds)]


def visit_folds(
    data: BinaryMatrix, site_of: np.ndarray, n_folds: int, rng: np.random.Generator
) -> list[CellFold]:
    """Deal whole visits into folds, a site's into different ones. ``site_of`` (visit,) numbers the sites."""
    visits = rng.permutation(np.flatnonzero(data.row_observed))
    _require_enough(len(visits), n_folds, "visits with an observed cell")
    visits = visits[np.argsort(rng.permutation(site_of.max() + 1)[site_of[visits]], kind="stable")]
    return [_cells_of(data, np.sort(visits[fold::n_folds])) for fold in range(n_folds)]


def site_folds(
    data: BinaryMatrix, site_of: np.ndarray, n_folds: int, rng: np.random.Generator
) -> list[RowFold]:
    """Deal whole sites, or of a large survey a sample of them, into folds."""
    sites = rng.permutation(np.unique(site_of[data.row_observed > 0]))
    _require_enough(len(sites), n_folds, "sites with an observed cell")
    most = max(FEWEST_ROWS, MOST_CELLS_IN_ROWS // data.shape[1])
    return [RowFold(np.flatnonzero(np.isin(site_of, sites[fold::n_folds][:most]))) for fold in range(n_folds)]


def hide_visits(
    data: BinaryMatrix, site_of: np.ndarray, share: float, rng: np.random.Generator
) -> BinaryMatrix:
    """Make a share of the visits missing, from those beyond one for each site."""
    visits = rng.permutation(np.flatnonzero(data.row_observed))
    spare = np.delete(visits, np.unique(site_of[visits], return_index=True)[1])
    return _cells_of(data, np.sort(spare[: max(1, round(share * len(spare)))])).training(data)


def _cells_of(data: BinaryMatrix, rows: np.ndarray) -> CellFold:
    codes = data.codes(rows)
    among, columns = np.nonzero(codes >= 0)
    return CellFold(rows[among], columns, codes[among, columns])


def hide_presences(
    data: BinaryMatrix, count: int, rng: np.random.Generator
) -> tuple[BinaryMatrix, np.ndarray]:
    """Turn ``count`` random ones into zeros. Return the new table and their flat positions (count,)."""
    chosen = np.sort(rng.choice(data.n_ones, count, replace=False))
    codes = sparse.coo_array(data._sparse_codes(), copy=True)
    codes.sum_duplicates()
    hidden = np.flatnonzero(codes.data == 1)[chosen]
    places, codes.data[hidden] = codes.row[hidden].astype(np.int64) * data.shape[1] + codes.col[hidden], 0
    codes.eliminate_zeros()
    thinned = codes.toarray() if data.storage == "dense" else codes.tocsr()
    table = BinaryMatrix.from_codes(
        thinned, observations=data.observations, attributes=data.attributes, metadata=data.metadata
    )
    return table, places


def _require_enough(count: int, n_folds: int, what: str) -> None:
    if count < n_folds:
        raise OptionError(
            Option("folds", n_folds), f" needs as many {what}, but the table has {count}. Use fewer folds."
        )
