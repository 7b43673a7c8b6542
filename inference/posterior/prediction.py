"""Memberships and probabilities for the rows of a fit, and for new ones."""

from collections.abc import Iterator

import numpy as np

from ppl_models import BinaryMatrix
from ppl_models.data.facts import facts_of, row_keys
from ppl_models.priors import Shares

from ..runtime.backend import Backend
from ..runtime.job import Job
from ..runtime.memory import budget, require, work_values
from ..solvers.contract import Arrays, as_tensors
from ..solvers.kernels.row_generator import RowGenerator
from .axes import with_derived, with_facts_of
from .draws import Posterior

PREDICTION_DRAWS = 1000
NEW_ROW_DRAWS = 200
NEW_ROW_WARM_UP = 25
NEW_ROW_SWEEPS = 2
#: A field's coefficients are scaled anew for each block of rows, so blocks have few draws and many rows.
DRAWS_AT_ONCE = 25
#: For blocks whose cells are not computed.
ANY_CELLS = 2**62


def training_positions(
    posterior: Posterior, rows: BinaryMatrix, keys: np.ndarray | None = None
) -> np.ndarray:
    """For each row (n,), the position of a training row that is just like it, or -1.

    The label only chooses among several such rows, so a row's place or name never changes what it is.
    """
    keys, known = row_keys(rows, work_values()) if keys is None else keys, posterior.row_keys
    distinct, firsts = np.unique(known, return_index=True)
    alike = firsts[np.searchsorted(distinct, keys).clip(max=len(distinct) - 1)]
    named = posterior.data.observations.get_indexer(rows.observations)
    return np.where((named >= 0) & (known[named] == keys), named, np.where(known[alike] == keys, alike, -1))


def fold_in(posterior: Posterior, rows: BinaryMatrix) -> Arrays:
    """The fit's shared estimate, with the parameters of these rows fitted to it. Rows do not interact."""
    shared = posterior.axes.shared(posterior.estimate())
    if posterior.encode:
        blocks = [posterior.encode(rows.codes(block)) for block in rows.row_blocks(work_values())]
        own = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    else:
        backend = Backend(threads=Job.checked(0, False, None).n_jobs)
        own = posterior.solver(rows, backend).fold_in(shared, posterior.use_prior)
    return with_derived(posterior.bound, rows, shared | own)


def memberships(posterior: Posterior, rows: BinaryMatrix) -> np.ndarray:
    """Memberships (n, component): the fit's own for rows like its training rows, and else as `Run` says."""
    positions = training_positions(posterior, rows)
    found, new = posterior.reported.params["memberships"].to_numpy()[positions], np.flatnonzero(positions < 0)
    if len(new) and posterior.run.estimate == "mean":
        for block, draws in draws_by_block(posterior, rows.take(new), NEW_ROW_DRAWS):
            found[new[block]] = posterior.as_reported(draws).mean(0, dtype=float)
    elif len(new):
        floor = posterior.noise().floor(posterior.params["memberships"].to_numpy()[None])
        mode = fold_in(posterior, rows.take(new))["memberships"]
        found[new] = posterior.as_reported({"memberships": mode[None], "floor": floor})[0]
    return found


def draws_by_block(
    posterior: Posterior, rows: BinaryMatrix | None = None, limit: int | None = None, cells: int | None = None
) -> Iterator[tuple[np.ndarray, Arrays]]:
    """Yield positions (n,) among ``rows``, and draws (draw, ...) with those rows' parameters and facts.

    No ``rows`` means the training rows. A block has at most ``cells`` cells and ``limit`` draws; new rows
    get fewer draws than training rows do. Each draw has the "floor" of its noise.
    """
    table, draws = posterior.data if rows is None else rows, posterior.pooled(limit)
    values_per_row = len(draws["profiles"]) * posterior.bound.n_components
    step = max(1, min((cells or work_values()) // table.shape[1], work_values() // values_per_row))
    if posterior.has_all_rows and rows is None:
        keys, positions = np.empty(0), np.arange(table.shape[0])
    else:
        keys = row_keys(table, work_values())
        # A sample's draws would be more than the other rows get, so its rows are drawn again too.
        positions = (
            training_positions(posterior, table, keys) if posterior.has_all_rows else np.full(len(keys), -1)
        )
    known, new = np.flatnonzero(positions >= 0), np.flatnonzero(positions < 0)
    for first in range(0, len(known), step):
        block = known[first : first + step]
        found = with_facts_of(posterior.axes.at_rows(draws, positions[block]), table, block)
        yield block, found | {"floor": posterior.floors(limit)}
    limit = min(limit or NEW_ROW_DRAWS, NEW_ROW_DRAWS)
    # A chain on the rows pays for all the columns in every draw, so it takes several blocks at once.
    at_once = max(
        step, work_values() // (limit * posterior.bound.n_components) * posterior.solver().cells.skips_zeros
    )
    for some in (new[first : first + at_once] for first in range(0, len(new), at_once)):
        drawn = _new_row_draws(posterior, table.take(some), keys[some], limit)
        for part in (slice(first, first + step) for first in range(0, len(some), step)):
            found = with_facts_of(posterior.axes.at_rows(drawn, part), table, some[part])
            yield some[part], found | {"floor": posterior.floors(limit)}


def draws_of_all_rows(posterior: Posterior, limit: int) -> Arrays:
    """As `Posterior.pooled`, with their "floor". Where rows must be drawn again, memory may allow fewer."""
    if posterior.has_all_rows:
        return posterior.pooled(limit) | {"floor": posterior.floors(limit)}
    affordable = budget() // (32 * posterior.params["memberships"].size)
    blocks = [
        draws for _, draws in draws_by_block(posterior, None, int(np.clip(affordable, 2, limit)), ANY_CELLS)
    ]
    shared = {name: blocks[0][name] for name in (*posterior.axes.shared(posterior.pooled(1)), "floor")}
    return shared | {
        "memberships": np.concatenate([each["memberships"] for each in blocks], 1, dtype=np.float32)
    }


def _new_row_draws(posterior: Posterior, rows: BinaryMatrix, keys: np.ndarray, limit: int | None) -> Arrays:
    """Draw the rows' parameters under each draw of the shared ones, which new rows do not inform."""
    bound, start = posterior.bound, fold_in(posterior, rows)
    shared = posterior.axes.shared(posterior.pooled(limit))
    n_draws = len(shared["profiles"])
    names = [name for name, parameter in bound.parameters.items() if parameter.per_row]
    own = {name: np.repeat(start[name][None], n_draws, 0) for name in names}
    if names and posterior.run.kind != "point" and not posterior.encode:
        # The last digits of a mode depend on the other rows, and a chain would magnify them.
        start |= {name: start[name].astype(np.float16).astype(float) for name in names}
        rng = RowGenerator.of_keys(keys, Job(posterior.seed).rng("new rows"))
        chain = posterior.solver(rows).row_chain(start, rng)
        chain.sweep(NEW_ROW_WARM_UP, tuning=True)
        for index in range(n_draws):
            chain.hold({name: value[index] for name, value in shared.items()})
            chain.sweep(NEW_ROW_SWEEPS)
            draw = chain.draw()
            for name in names:
                own[name][index] = draw[name]
    return with_derived(bound, rows, shared | own)


def require_table(shape: tuple[int, int], what: str) -> None:
    """Refuse a float64 value for every cell of a table that is too large."""
    remedy = "Pass some rows at a time, such as result.data.take(slice(0, 10_000))"
    require(8 * shape[0] * shape[1], f"{what} for {shape[0]:,} x {shape[1]:,} cells", remedy)


def mean_probability(posterior: Posterior, rows: BinaryMatrix | None = None) -> np.ndarray:
    """P(x = 1) averaged over the draws, of shape (n, attribute)."""
    shape = (posterior.data if rows is None else rows).shape
    require_table(shape, "Predictions")
    solver, mean = posterior.solver(), np.empty(shape)
    places = np.arange(shape[0])
    bound = posterior.bound
    if rows is not None and bound.has_aspects and isinstance(bound.parameters["memberships"].prior, Shares):
        blank, places = np.flatnonzero(rows.row_observed == 0), np.flatnonzero(rows.row_observed)
        mean[blank] = _expected_probability(posterior, rows, blank)
        if not len(places):
            return mean.clip(0, 1, out=mean)
        rows = rows.take(places) if len(blank) else rows
    for block, draws in draws_by_block(posterior, rows, PREDICTION_DRAWS):
        mean[places[block]] = solver.mean_probability(draws)
    return mean.clip(0, 1, out=mean)


def _expected_probability(posterior: Posterior, rows: BinaryMatrix, blank: np.ndarray) -> np.ndarray:
    """P(x = 1) of shape (blank, attribute) for rows with no cells, from their prior's mean memberships.

    Where the probability is linear in those, that leaves none of the noise that drawing them would add.
    """
    bound, solver, pooled = posterior.bound, posterior.solver(), posterior.pooled(PREDICTION_DRAWS)
    shared, n_draws = posterior.axes.shared(pooled), len(pooled["profiles"])
    step = max(1, work_values() // (8 * DRAWS_AT_ONCE * bound.n_components))
    total = np.zeros((len(blank), rows.shape[1]))
    for top in range(0, len(blank), step):
        block = blank[top : top + step]
        facts = as_tensors(facts_of(rows, block))
        for first in range(0, n_draws, DRAWS_AT_ONCE):
            draws = {name: value[first : first + DRAWS_AT_ONCE] for name, value in shared.items()}
            learned = {name: draws[name] for name in bound.latent_of("memberships") if name in draws}
            shape = len(draws["profiles"]), len(block), bound.n_components
            shares = bound.expected_memberships(as_tensors(learned), facts).expand(shape).numpy()
            total[top : top + step] += shape[0] * solver.mean_probability(draws | {"memberships": shares})
    return total / n_draws
