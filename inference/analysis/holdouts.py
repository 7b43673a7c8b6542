"""What a comparison holds out, and how a fit to the rest is scored on it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ppl_models import BinaryMatrix
from ppl_models.arguments import one_of
from ppl_models.bound import Bound
from ppl_models.data.labels import listed
from ppl_models.data.storage import row_slices
from ppl_models.errors import Option, OptionError

from ..posterior.prediction import PREDICTION_DRAWS, draws_by_block, draws_of_all_rows
from ..posterior.screening import probability_at
from ..posterior.visits import recorded_probability
from ..result import Fit
from ..runtime.job import Job
from ..runtime.memory import work_values
from ..solvers.cells import column_means
from . import splits
from .evidence import SMALLEST_CHANCE, row_log_evidence
from .places import named_places, space_of
from .splits import FEW, BlockFold, CellFold, RowFold

HOLDOUTS = ("cells", "rows", "blocks", "groups", "columns")
BLOCKS_A_FOLD = 4

Fold = CellFold | RowFold | BlockFold
By = str | Sequence[str] | None


class Holdout(NamedTuple):
    """Losses are summed by line, a row or else a column. ``unit_of`` (line,) joins dependent ones."""

    name: str
    folds: Sequence[Fold]
    unit_of: np.ndarray

    def n_cells(self, table: BinaryMatrix) -> np.ndarray:
        """Those that are scored in each line (line,)."""
        lines = np.concatenate([self._lines(fold) for fold in self.folds])
        counts = np.bincount(lines, minlength=len(self.unit_of))
        return counts if isinstance(self.folds[0], CellFold) else counts * table.row_observed

    def losses(self, fold: Fold, table: BinaryMatrix, result: Fit, job: Job) -> tuple[np.ndarray, ...]:
        """Each line's (line,) under a fit to the fold's training part, and under its column means."""
        means = np.where(result.data.column_observed, column_means(result.data), result.data.density)
        if isinstance(fold, CellFold):
            found = [
                cell_losses(fold.values, chances)
                for chances in (predict_cells(result, fold), means[fold.columns])
            ]
        else:
            rows = table.take(fold.rows)
            baseline = [
                cell_losses(rows.codes(block), means).sum(1) for block in rows.row_blocks(work_values())
            ]
            own = -_evidence(result, rows, job) if isinstance(fold, RowFold) else _loss_unseen(result, rows)
            found = [own, np.concatenate(baseline)]
        return tuple(np.bincount(self._lines(fold), each, len(self.unit_of)) for each in found)

    def _lines(self, fold: Fold) -> np.ndarray:
        return fold.columns if self.name == "columns" and isinstance(fold, CellFold) else fold.rows


def held_out(
    holdout: str, by: By, bounds: list[Bound], table: BinaryMatrix, n_folds: int, rng: np.random.Generator
) -> Holdout:
    if one_of("holdout", holdout, HOLDOUTS) not in ("blocks", "groups") and by is not None:
        raise OptionError(
            Option("by"),
            " applies to ",
            Option("holdout", "blocks"),
            " and ",
            Option("holdout", "groups"),
            ".",
        )
    if holdout == "columns":
        return Holdout(holdout, splits.column_folds(table, n_folds, rng), np.arange(table.shape[1]))
    sites = next(
        (pd.factorize(each.unit_labels(table))[0] for each in bounds if not each.rows_are_units), None
    )
    if holdout in ("blocks", "groups"):
        block_of = (
            _blocks(by, bounds, table.metadata, n_folds)
            if holdout == "blocks"
            else _groups(by, bounds, table.metadata)
        )
        if sites is not None:
            # A site's visits stay together.
            block_of = block_of[np.unique(sites, return_index=True)[1]][sites]
        return Holdout(holdout, splits.block_folds(table, block_of, holdout, n_folds, rng), block_of)
    if sites is None:
        folds = (splits.row_folds if holdout == "rows" else splits.cell_folds)(table, n_folds, rng)
        return Holdout(holdout, folds, np.arange(table.shape[0]))
    if holdout == "rows":
        return Holdout("sites", splits.site_folds(table, sites, n_folds, rng), sites)
    return Holdout("visits", splits.visit_folds(table, sites, n_folds, rng), sites)


def _blocks(by: By, bounds: list[Bound], metadata: pd.DataFrame, n_folds: int) -> np.ndarray:
    places = space_of(bounds, metadata) if by is None else named_places("by", by, metadata)
    if places is None:
        raise OptionError(
            Option("holdout", "blocks"),
            " needs the rows' coordinates or times. Name them, as in ",
            Option("by", ["x", "y"]),
            ".",
        )
    points = places.points(metadata)
    if (is_lost := ~np.isfinite(points).all(1)).any():
        raise ValueError(
            f"Blocks need {listed(places.columns)}, which the rows {listed(metadata.index[is_lost])} lack."
        )
    return splits.compact_blocks(points, BLOCKS_A_FOLD * n_folds)


def _groups(by: By, bounds: list[Bound], metadata: pd.DataFrame) -> np.ndarray:
    groups = [each.variables for bound in bounds if bound.covariates for each in bound.covariates.groups]
    names = list(groups[0] if by is None and groups else by if isinstance(by, list | tuple) else [by])
    if not names or not all(isinstance(name, str) and name in metadata for name in names):
        raise OptionError(
            Option("holdout", "groups"),
            " needs a metadata column that names them. Give ",
            Option("by"),
            f" one of {listed(metadata.columns, 10)}."
            if len(metadata.columns)
            else ", and the table its metadata.",
        )
    return metadata.groupby(names, dropna=False, observed=True, sort=False).ngroup().to_numpy()


def _loss_unseen(result: Fit, rows: BinaryMatrix) -> np.ndarray:
    """Each row's (n,), when it is predicted from its metadata alone. Its label is part of the answer."""
    labels = result.bound.known.labels
    metadata = rows.metadata.drop(columns=[labels.column] if labels else [])
    blank = BinaryMatrix.from_codes(
        np.full(rows.shape, -1, np.int8),
        observations=rows.observations,
        attributes=rows.attributes,
        metadata=metadata,
    )
    return cell_losses(rows.codes(), result.predict(blank).to_numpy()).sum(1)


def _evidence(result: Fit, rows: BinaryMatrix, job: Job) -> np.ndarray:
    """Each unit's log evidence, at the first (n,) of its rows."""
    found = row_log_evidence(result.core, result.bound.units(rows), job.rng("evidence"))
    return np.bincount(np.flatnonzero(~result.bound.unit_labels(rows).duplicated()), found, rows.shape[0])


def predict_cells(result: Fit, fold: CellFold) -> np.ndarray:
    if not result.bound.rows_are_units:
        visits, among = np.unique(fold.rows, return_inverse=True)
        return recorded_probability(result.core, result.data.take(visits), None)[among, fold.columns]
    solver, chances = result.core.solver(), np.empty(len(fold.rows))
    if solver.cells.skips_zeros and len(fold.rows) < FEW * result.data.n_observed:
        draws = draws_of_all_rows(result.core, PREDICTION_DRAWS)
        del draws["floor"]
        for cells in row_slices((len(chances), len(draws["profiles"])), work_values()):
            chances[cells] = probability_at(result.bound, draws, fold.rows[cells], fold.columns[cells]).mean(
                0
            )
        return chances
    for block, draws in draws_by_block(result.core, None, PREDICTION_DRAWS):
        cells = slice(*np.searchsorted(fold.rows, (block[0], block[-1] + 1)))
        chances[cells] = solver.mean_probability(draws)[fold.rows[cells] - block[0], fold.columns[cells]]
    return chances


def cell_losses(codes: np.ndarray, chances: np.ndarray) -> np.ndarray:
    return -np.log(np.where(codes == 1, chances, 1 - chances).clip(SMALLEST_CHANCE, 1)) * (codes >= 0)
