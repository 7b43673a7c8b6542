"""The attributes that each row is likeliest to have, among those that it was not seen to have."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ppl_models import BinaryMatrix
from ppl_models.arguments import whole_number

from ..posterior.draws import Posterior
from ..posterior.prediction import PREDICTION_DRAWS, draws_by_block
from ..posterior.screening import Patch, high_patches
from ..result import Fit
from ..runtime.isolation import default_settings
from ..runtime.memory import require
from .arguments import require_fit

NOT_LISTED = -1.0


@default_settings()
def top_unseen(result: Fit, new_rows: Any = None, *, top: int = 10) -> pd.DataFrame:
    """List each row's likeliest attributes among those that are 0 or missing in it.

    These are the highest such cells of ``result.predict(new_rows)``, found without making that table.

    Parameters
    ----------
    result
        A fit.
    new_rows
        A table (n, attribute), as for `Fit.predict`. None stands for the training rows.
    top
        The number of attributes for each row.

    Returns
    -------
    DataFrame
        A row for each observation and rank: "observation", "rank" (from 1), "attribute" and "probability".
    """
    require_fit(result)
    if not result.bound.rows_are_units:
        raise ValueError("Under RepeatVisits, occupancy(result) lists what each site may hold unseen.")
    rows = None if new_rows is None else result.bound.new_units(new_rows)
    table = result.data if rows is None else rows
    shape = table.shape[0], min(whole_number("top", top), table.shape[1])
    require(48 * shape[0] * shape[1], f"{shape[1]:,} attributes for each of {shape[0]:,} rows", "Lower top")
    best, columns = np.full(shape, NOT_LISTED), np.zeros(shape, np.intp)
    for patch in _patches(result.core, rows, best):
        scores = np.hstack([best[patch.rows], np.where(patch.codes == 1, NOT_LISTED, patch.scores)])
        kept = np.argpartition(-scores, shape[1] - 1, axis=1)[:, : shape[1]]
        places = np.hstack([columns[patch.rows], np.broadcast_to(patch.columns, patch.codes.shape)])
        best[patch.rows], columns[patch.rows] = (
            np.take_along_axis(each, kept, 1) for each in (scores, places)
        )
    order = np.lexsort((columns, -best))
    best, columns = (np.take_along_axis(each, order, 1) for each in (best, columns))
    row, rank = listed = np.nonzero(best != NOT_LISTED)
    return pd.DataFrame(
        {
            "observation": table.observations[row],
            "rank": 1 + rank,
            "attribute": table.attributes[columns[listed]],
            "probability": best[listed].clip(0, 1),
        }
    )


def _patches(posterior: Posterior, rows: BinaryMatrix | None, best: np.ndarray) -> Iterator[Patch]:
    """Those that may improve on ``best`` (row, rank), which the caller keeps up to date."""
    table, solver = posterior.data if rows is None else rows, posterior.solver()
    cells = table.shape[0] * table.shape[1] if solver.cells.skips_zeros else None
    for block, draws in draws_by_block(posterior, rows, PREDICTION_DRAWS, cells):
        if not solver.cells.skips_zeros:
            yield Patch(block, np.arange(table.shape[1]), table.codes(block), solver.mean_probability(draws))
            continue
        for patch in high_patches(
            lambda some, _: solver.mean_probability(some),
            draws,
            table._sparse_codes(block),
            lambda block=block: best[block].min(1),  # type: ignore[misc]
        ):
            yield patch._replace(rows=block[patch.rows])
