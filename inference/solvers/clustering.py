"""Starting profiles: the means of clusters of rows, found in the table's leading principal components."""

from typing import Any

import numpy as np
from scipy.sparse.linalg import aslinearoperator

from ppl_models import BinaryMatrix

from ..runtime.memory import work_values
from .baseline import column_means
from .entries import Cost

ROWS_PER_CLUSTER = 20
SPARE_DIRECTIONS = 6
POWER_STEPS = 2
LLOYD_STEPS = 8
SEED_CANDIDATES = 4


class RowSample:
    """Some of a table's rows (all of a small table's), as cells and as points in a few dimensions."""

    def __init__(
        self,
        data: BinaryMatrix,
        n_dimensions: int,
        rng: np.random.Generator,
        most_cells: float = np.inf,
        skips_zeros: bool = False,
    ) -> None:
        n_rows, n_columns = data.shape
        affordable = Cost.of(data, skips_zeros).rows_within(min(most_cells, 1.5 * work_values()))
        size = min(n_rows, max(ROWS_PER_CLUSTER * n_dimensions, affordable))
        self.rows = np.sort(rng.choice(n_rows, size, replace=False))
        self.codes = data._sparse_codes(self.rows) if skips_zeros else data.codes(self.rows)
        self.means = column_means(data).astype(np.float32)
        if skips_zeros:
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
    filled = codes.astype(np.float32)
    filled.data = np.where(codes.data > 0, 1, means[codes.indices])
    level = aslinearoperator(np.ones((codes.shape[0], 1), np.float32)) @ aslinearoperator(means[None])
    return aslinearoperator(filled) - level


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
