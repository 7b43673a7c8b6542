"""Starting profiles: the means of clusters of rows, made to agree with what is known."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.sparse.linalg import aslinearoperator

from ppl_models import BinaryMatrix
from ppl_models.data.facts import facts_of
from ppl_models.known import Known

from ..runtime.memory import work_values
from .cells import Cells, column_means, filled
from .contract import Arrays

ROWS_PER_CLUSTER = 20
SPARE_DIRECTIONS = 6
POWER_STEPS = 2
LLOYD_STEPS = 8
SEED_CANDIDATES = 4
# A labelled component's first profile is the mean of its rows and of this many rows like its cluster.
CLUSTER_ROWS = 5.0
MOST_ROWS_OF_A_LABEL = 2000


class RowSample:
    """Some of a table's rows (all of a small table's), as cells and as points in a few dimensions."""

    def __init__(
        self,
        cells: Cells,
        n_dimensions: int,
        rng: np.random.Generator,
        most_cells: float = np.inf,
    ) -> None:
        data = cells.data
        n_rows, n_columns = data.shape
        affordable = cells.cost.rows_within(min(most_cells, 1.5 * work_values()))
        size = min(n_rows, max(ROWS_PER_CLUSTER * n_dimensions, affordable))
        self.rows = np.sort(rng.choice(n_rows, size, replace=False))
        self.codes = cells.read(self.rows)
        self.means = column_means(data).astype(np.float32)
        if sparse.issparse(self.codes):
            self._centred = _less_means(self.codes, self.means)
        else:
            self._centred = np.subtract(self.codes, self.means, dtype=np.float32)
            if data.n_observed < n_rows * n_columns:
                self._centred[self.codes < 0] = 0
        # A randomised SVD. scikit-learn's is no faster and takes 1.1 s to import, scipy's `svds` takes 2 to 4
        # times as long on large tables, and torch's draws from the generator that all threads share.
        basis = rng.standard_normal((n_columns, n_dimensions + SPARE_DIRECTIONS), np.float32)
        for _ in range(POWER_STEPS + 1):
            basis = np.linalg.qr(self._centred.T @ (self._centred @ basis))[0]
        points = self._centred @ basis
        self.points = points @ np.linalg.eigh(points.T @ points)[1][:, -n_dimensions:]

    def clusters(self, n_clusters: int, rng: np.random.Generator, by_angle: bool) -> np.ndarray:
        """One-hot assignments (cluster, row) by k-means. ``by_angle`` ignores how far out a row lies."""
        points = self.points
        if by_angle:
            points = points / np.sqrt((points**2).sum(1, keepdims=True) + np.float32(1e-12))
        return _k_means(points, n_clusters, rng)

    def profiles(self, assignments: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Cluster means (cluster, attribute), drawn in from 0 and 1 and jittered so that no two are equal."""
        offsets = assignments @ self._centred / (assignments.sum(1, keepdims=True) + 1)
        profiles = (self.means + 0.9 * offsets).clip(1e-4, 1 - 1e-4)
        return profiles + 0.05 * profiles * (1 - profiles) * rng.uniform(-1, 1, profiles.shape)


def _less_means(codes: Any, means: np.ndarray) -> Any:
    """A CSR array less its columns' means, with 0 for a missing cell, as an operator that is never dense."""
    level = aslinearoperator(np.ones((codes.shape[0], 1), np.float32)) @ aslinearoperator(means[None])
    return aslinearoperator(filled(codes, means)) - level


def _k_means(points: np.ndarray, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    """Lloyd's algorithm from greedy k-means++ seeds.

    scikit-learn's takes 1.6 s to import, and sets the whole process's BLAS threads while it runs. scipy's
    seeds lead to worse modes (by 1,000 nats for a mixture of 15 on digits_mfeat), and from these seeds its
    steps make a large table's clustering 2 to 3 times as slow on two cores.
    """
    lengths = (points**2).sum(1)

    def distances(centres: np.ndarray) -> np.ndarray:
        return (centres**2).sum(1, keepdims=True) - 2 * centres @ points.T + lengths

    seeds = [int(rng.integers(len(points)))]
    nearest = distances(points[seeds])[0]
    for _ in range(1, n_clusters):
        weights = nearest.clip(min=0).astype(float) + 1e-12
        candidates = rng.choice(len(points), SEED_CANDIDATES, p=weights / weights.sum())
        outcomes = np.minimum(nearest, distances(points[candidates]))
        chosen = outcomes.sum(1).argmin()
        seeds.append(candidates[chosen])
        nearest = outcomes[chosen]
    centres = points[seeds]
    for _ in range(LLOYD_STEPS):
        assignments = (distances(centres).argmin(0) == np.arange(n_clusters)[:, None]).astype(np.float32)
        sizes = assignments.sum(1, keepdims=True)
        centres = np.where(sizes > 0, assignments @ points / sizes.clip(min=1), centres)
    return assignments


def with_fixed_profiles(start: Arrays, known: Known) -> Arrays:
    """Put the fixed profiles in their places, each instead of the component that is most like it."""
    if not known.fixed:
        return start
    fixed = np.array(known.fixed.values)
    nearest = _nearest(fixed, start["profiles"][: known.n_real])
    start = _reordered(start, np.r_[np.delete(np.arange(known.n_real), nearest), nearest])
    start["profiles"][known.n_free : known.n_real] = fixed
    return start


def with_labels(start: Arrays, known: Known, data: BinaryMatrix) -> Arrays:
    """Give each label the component that is most like its rows, and draw that one towards them.

    An ascent or a chain would not swap two components for the sake of a few labelled rows.
    """
    if "labels" not in facts_of(data) or not (n_labels := len(known.labelled)):
        return start
    members = facts_of(data)["labels"].T[: known.n_real] > 0
    ones, observed = np.zeros((2, n_labels, data.shape[1]))
    step = max(1, work_values() // data.shape[1])
    for place in range(n_labels):
        rows = np.flatnonzero(members[place])[:MOST_ROWS_OF_A_LABEL]
        for first in range(0, len(rows), step):
            codes = data.codes(rows[first : first + step])
            ones[place] += (codes == 1).sum(0)
            observed[place] += (codes >= 0).sum(0)
    free = start["profiles"][: known.n_free]
    nearest = _nearest((ones + free.mean(0)) / (observed + 1), free)
    start = _reordered(start, np.r_[nearest, np.delete(np.arange(known.n_free), nearest)])
    clusters = start["profiles"][:n_labels]
    clusters[:] = (ones + CLUSTER_ROWS * clusters) / (observed + CLUSTER_ROWS)
    if "memberships" in start:
        # The rows must choose afresh among the new profiles.
        start["memberships"][:] = 1 / known.n_components
        labelled = members.any(0)
        start["memberships"][labelled, : known.n_real] *= np.where(members[:, labelled].T, known.n_real, 1e-6)
    return start


def _nearest(wanted: np.ndarray, profiles: np.ndarray) -> np.ndarray:
    """For each wanted profile, the position of one of ``profiles`` (component, attribute) of its own."""
    roots = np.sqrt(profiles)
    return linear_sum_assignment((roots**2).sum(1) - 2 * np.sqrt(wanted) @ roots.T)[1]


def _reordered(start: Arrays, leading: np.ndarray) -> Arrays:
    order = np.r_[leading, len(leading) : len(start["profiles"])].astype(int)
    return {name: value.take(order, int(name == "memberships")) for name, value in start.items()}
