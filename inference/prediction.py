"""Memberships and probabilities for the rows of a fit, and for new ones."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ppl_models import BinaryMatrix

from .alignment import Components
from .axes import Axes, with_derived
from .draws import estimate, pooled_draws
from .runtime.backend import Backend
from .runtime.job import Job
from .runtime.memory import require, work_values
from .solvers import solver_for
from .solvers.contract import Arrays

if TYPE_CHECKING:
    from .result import Fit

#: The encoder's entry that takes its components to the fit's.
ENCODER_ORDER = "component_order"
PREDICTION_DRAWS = 1000
NEW_ROW_DRAWS = 200
NEW_ROW_WARM_UP = 25
NEW_ROW_SWEEPS = 2


def training_positions(result: "Fit", rows: BinaryMatrix) -> np.ndarray:
    """For each row (n,), the position of the training row with the same label and cells, or -1."""
    positions = result.data.observations.get_indexer(rows.observations)
    for block in rows.row_blocks(work_values()):
        named = block.start + np.flatnonzero(positions[block] >= 0)
        if len(named):
            differs = (rows.codes(named) != result.data.codes(positions[named])).any(1)
            positions[named[differs]] = -1
    return positions


def fold_in(result: "Fit", rows: BinaryMatrix) -> Arrays:
    """The fit's shared estimate, with the parameters of these rows fitted to it. Rows do not interact."""
    model, shared = result.model, Axes(result.model).shared(estimate(result))
    if result._encoder:
        blocks = [
            result.method._encode(model, result._encoder, rows.codes(block))
            for block in rows.row_blocks(work_values())
        ]
        own = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
        Components(model).apply(own, result._encoder[ENCODER_ORDER])
    else:
        backend = Backend(threads=Job.checked(0, False, None).n_jobs)
        own = solver_for(model, rows, backend).fold_in(shared, getattr(result.method, "use_prior", True))
    return with_derived(model, rows, shared | own)


def memberships(result: "Fit", rows: BinaryMatrix) -> np.ndarray:
    """Memberships (n, component): the fit's own for its training rows, and folded in for the others."""
    positions = training_positions(result, rows)
    found = result.params["memberships"].to_numpy()[positions]
    if len(new := np.flatnonzero(positions < 0)):
        found[new] = fold_in(result, rows.take(new))["memberships"]
    return found


def draws_by_block(
    result: "Fit", rows: BinaryMatrix | None = None, limit: int | None = None, cells: int | None = None
) -> Iterator[tuple[np.ndarray, Arrays]]:
    """Yield positions (n,) among ``rows``, and posterior draws (draw, ...) with those rows' parameters.

    No ``rows`` means the training rows. A block has at most ``cells`` cells and ``limit`` draws; new rows
    get fewer draws than training rows do.
    """
    table = result.data if rows is None else rows
    axes, draws = Axes(result.model), pooled_draws(result, limit)
    values_per_row = len(draws["profiles"]) * result.model.n_components
    step = max(1, min((cells or work_values()) // table.shape[1], work_values() // values_per_row))
    positions = np.arange(table.shape[0]) if rows is None else training_positions(result, rows)
    known, new = np.flatnonzero(positions >= 0), np.flatnonzero(positions < 0)
    for first in range(0, len(known), step):
        block = known[first : first + step]
        yield block, axes.at_rows(draws, positions[block])
    for first in range(0, len(new), step):
        block = new[first : first + step]
        yield block, _new_row_draws(result, table.take(block), min(limit or NEW_ROW_DRAWS, NEW_ROW_DRAWS))


def _new_row_draws(result: "Fit", rows: BinaryMatrix, limit: int) -> Arrays:
    """Draw the rows' parameters under each draw of the shared ones, which new rows do not inform."""
    model, start = result.model, fold_in(result, rows)
    shared = Axes(model).shared(pooled_draws(result, limit))
    n_draws = len(shared["profiles"])
    names = [name for name, parameter in model.parameters().items() if parameter.per_row]
    own = {name: np.repeat(start[name][None], n_draws, 0) for name in names}
    if names and result.run.kind != "point" and not result._encoder:
        chain = solver_for(model, rows).row_chain(start, Job(result.seed).rng("new rows"))
        chain.sweep(NEW_ROW_WARM_UP, tuning=True)
        for index in range(n_draws):
            chain.hold({name: value[index] for name, value in shared.items()})
            chain.sweep(NEW_ROW_SWEEPS)
            draw = chain.draw()
            for name in names:
                own[name][index] = draw[name]
    return with_derived(model, rows, shared | own)


def require_table(shape: tuple[int, int], what: str) -> None:
    """Refuse a float64 value for every cell of a table that is too large."""
    remedy = "Pass some rows at a time, such as result.data.take(slice(0, 10_000))"
    require(8 * shape[0] * shape[1], f"{what} for {shape[0]:,} x {shape[1]:,} cells", remedy)


def mean_probability(result: "Fit", rows: BinaryMatrix | None = None) -> np.ndarray:
    """P(x = 1) averaged over the draws, of shape (n, attribute)."""
    shape = (result.data if rows is None else rows).shape
    require_table(shape, "Predictions")
    solver, mean = solver_for(result.model, result.data), np.empty(shape)
    for block, draws in draws_by_block(result, rows, PREDICTION_DRAWS):
        mean[block] = solver.mean_probability(draws)
    return mean.clip(0, 1, out=mean)
