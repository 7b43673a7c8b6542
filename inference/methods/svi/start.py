"""Where SVI starts: the best mode of several restarts, and a guide's weights from it.

A row gets one update in each pass, so weights that have far to go take hundreds of passes. Under a Beta or
Dirichlet prior they therefore begin at the shape of the conjugate posterior that has the same mode.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaincinv, expit, exprel, gammaincinv, ndtr

from ppl_models.data.facts import facts_of

from ...posterior.axes import Axes
from ...runtime.job import Job
from ...solvers.contract import Arrays, Ascent
from ...solvers.generic.solver import Solver
from ..pilot import centre_of_priors, settled_draws, some_rows
from ..searches import search_modes
from .sites import CENTRE, LOG_SCALE, N_PARTS, SKEW, STARTING_TIE, TIE, BetaSite, DirichletSite, Site

SEARCH_CELLS = 4_000_000
SEARCH_ROWS = (2000, 5000)
SEARCH_ASCENT = Ascent(max_iterations=300)
SETTLING_ROUNDS = 100
WIDEST_NORMAL = 0.5
#: The guide is matched at its median, and at this many standard deviations of its noise on either side.
REACH = 2.0
LEVELS = ndtr([-REACH, 0, REACH])[:, None, None]
# Below this count the guide's upper tail would overshoot the posterior's edge.
LEAST_COUNT = 0.15
# A cell that may belong to any of several components says less than a conjugate count, down to this share.
LEAST_WORTH = 1 / 3


class Start(NamedTuple):
    params: Arrays
    #: What the fit's `Run` says of the search, in types that JSON can hold.
    record: dict[str, Any]


def find_start(solver: Solver, priors: Arrays, restarts: int | None, with_rows: bool, job: Job) -> Start:
    """Search some of a large table's rows. Then fold in all of them if the guide starts ``with_rows``."""
    data = solver.data
    n_rows = int(np.clip(SEARCH_CELLS // data.shape[1], *SEARCH_ROWS))
    if solver.cells.skips_zeros:
        n_rows = max(n_rows, solver.cost.rows_within(SEARCH_CELLS))
    is_whole = data.shape[0] <= n_rows
    some = solver if is_whole else solver.on(data.take(some_rows(data.shape[0], n_rows, job.rng("start"))))
    search = search_modes(some, priors, SEARCH_ASCENT, restarts, job)
    start = search.best.params
    if priors:
        start = _settled(some, start, job)
    if is_whole:
        record = {
            "restart_objectives": search.objectives,
            "restart_distances": search.distances,
            "restart_similarities": search.similarities,
        }
        return Start(start, record)
    shared = Axes(solver.bound).shared(start)
    # Modes that tie on a sample need not tie on the table, so the restarts are no evidence about this fit.
    note = f"SVI started from the best of {len(search.traces)} restarts on {n_rows:,} of the rows."
    return Start(shared | solver.fold_in(shared) if with_rows else shared, {"notes": (note,)})


def _settled(solver: Solver, mode: Arrays, job: Job) -> Arrays:
    """The mean of a short chain from the mode, with each component's own priors.

    Under small concentrations the mode is a spike, and a guide that starts on it stays there.
    """
    draws = settled_draws(solver, mode, "per_component", job.rng("own priors"), job, SETTLING_ROUNDS)
    means = {name: value.mean(0) for name, value in draws.items()}
    return means | centre_of_priors(solver, draws)


def first_weights(site: Site, mode: np.ndarray, solver: Solver) -> np.ndarray:
    """Weights (rows or 1, N_PARTS, values), from a mode with the declared axes."""
    data, n_components = solver.data, solver.bound.n_components
    free = site.free(mode).cpu().numpy().reshape(len(mode) if site.parameter.per_row else 1, site.size)
    weights = np.zeros((len(free), N_PARTS, site.size))
    weights[:, TIE] = STARTING_TIE
    # The cells of the rarer value carry most of what a row or column says.
    if site.parameter.per_row:
        n_cells = rarer = np.minimum(data.row_ones, data.row_observed - data.row_ones)[:, None]
    else:
        rarer = np.minimum(data.column_ones, data.column_observed - data.column_ones).mean()
        n_cells = data.column_observed.mean() / (n_components if "attribute" in site.parameter.dims else 1)
    n_cells = n_cells * (LEAST_WORTH + (1 - LEAST_WORTH) / n_components)
    if site.parameter.per_row:
        site = site.given(site.coordinates.tensors(facts_of(data)))
    if isinstance(site, DirichletSite):
        counts = np.maximum(np.exp(free) * (n_cells + site.prior_count()), LEAST_COUNT)
        _match(weights, np.log(gammaincinv(counts, LEVELS)))
    elif isinstance(site, BetaSite):
        ones, zeros = np.maximum(expit([free, -free]) * (n_cells + site.prior_count()), LEAST_COUNT)
        _match(weights, np.log(betaincinv(ones, zeros, LEVELS) / betaincinv(zeros, ones, 1 - LEVELS)))
    else:
        weights[:, CENTRE] = free
        weights[:, LOG_SCALE] = np.log(np.minimum(np.sqrt(n_components / (1 + rarer)), WIDEST_NORMAL))
    return weights


def _match(weights: np.ndarray, quantiles: np.ndarray) -> None:
    """Set the centre, scale and skew whose draws have these quantiles (3, rows or 1, values) at `LEVELS`."""
    down, up = np.diff(quantiles, axis=0)
    skew = np.log(up / down) / REACH
    weights[:, CENTRE] = quantiles[1]
    weights[:, SKEW] = np.arctanh(skew)
    weights[:, LOG_SCALE] = np.log(up / (REACH * exprel(REACH * skew)))
