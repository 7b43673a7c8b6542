"""Whether rows that are near each other are more alike than the model's terms explain.

A row's own memberships would hide that, so the replicates draw them afresh from their prior.
"""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from scipy.spatial import KDTree

from ppl_models import BinaryMatrix
from ppl_models.data.facts import facts_of

from ..posterior.draws import Posterior
from ..posterior.priors import from_prior
from ..solvers.cells import most_varied
from .places import Places
from .replicates import cell_chances
from .statistics import MOST_PAIRED, Statistic

#: As many as a point of a plane has on average, if each cell of its map is the land nearest to it.
N_NEIGHBOURS = 6
FEWEST_ROWS = 10
#: The draws whose mean is what the terms alone expect.
FOR_MEAN = 50
#: Rows at one place are set this share of the extent apart, so that each has neighbours of its own.
SCATTER = 1e-9


def neighbour_statistics(
    posterior: Posterior,
    table: BinaryMatrix,
    places: dict[str, Places],
    n_replicates: int,
    rng: np.random.Generator,
) -> dict[str, Statistic]:
    """For each attribute, the sum over neighbours of their residuals' product."""
    found = {name: _pairs(each.points(table.metadata), rng) for name, each in places.items()}
    if not (pairs := {name: each for name, each in found.items() if each is not None}):
        return {}
    columns = np.sort(most_varied(table, MOST_PAIRED))
    codes, (mean, squares) = table.codes()[:, columns], np.zeros((2, table.shape[0], len(columns)))
    for chances in _fresh_chances(posterior, table, columns, FOR_MEAN, rng):
        mean, squares = mean + chances / FOR_MEAN, squares + chances**2 / FOR_MEAN
    variation = max((squares.mean(0) - mean.mean(0) ** 2).sum() * (codes >= 0).mean() ** 2, 1e-9)
    drawn = (
        rng.random(codes.shape) < each
        for each in _fresh_chances(posterior, table, columns, n_replicates, rng)
    )
    sums = {name: np.empty((1 + n_replicates, len(columns))) for name in pairs}
    for index, ones in enumerate(chain([codes == 1], drawn)):
        residuals = ((ones - mean) * (codes >= 0)).astype(np.float32)
        for name, (first, second) in pairs.items():
            sums[name][index] = (residuals[first] * residuals[second]).sum(0)
    shares = {name: each.sum(1) / len(pairs[name][0]) / variation for name, each in sums.items()}
    return {
        name: Statistic(
            table.attributes[columns],
            sums[name],
            each,
            size=np.clip(each[0] - each[1:].mean(), 0, 1),
            is_one_sided=True,
        )
        for name, each in shares.items()
    }


def _pairs(points: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """The positions (2, pair) of each row and its nearest ones, with no pair twice."""
    rows = np.flatnonzero(np.isfinite(points).all(1))
    if len(rows) < FEWEST_ROWS:
        return None
    known = points[rows] - points[rows].mean(0)
    known += SCATTER * np.abs(known).max() * rng.standard_normal(known.shape)
    near = KDTree(known).query(known, 1 + N_NEIGHBOURS)[1]
    pairs = np.stack([near[:, :1].repeat(N_NEIGHBOURS, 1).ravel(), near[:, 1:].ravel()])
    return rows[np.unique(np.sort(pairs, 0), axis=1)]


def _fresh_chances(
    posterior: Posterior, table: BinaryMatrix, columns: np.ndarray, count: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    solver, draws, facts = posterior.solver(table), posterior.axes.shared(posterior.pooled()), facts_of(table)
    for place in rng.integers(len(draws["profiles"]), size=count):
        given = {name: value[place] for name, value in draws.items()} | facts
        yield cell_chances(
            solver, from_prior(posterior.bound, True, given, table.shape[0], rng), table.shape[0], rng
        )[:, columns]
