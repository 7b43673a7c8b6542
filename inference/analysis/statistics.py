"""The things that `check` counts, in a table and in its replicates."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from ppl_models import BinaryMatrix

from ..runtime.memory import require, work_values
from ..solvers.cells import most_varied
from .replicates import Chances

# Pairs are formed among this many columns, those that vary most.
MOST_PAIRED = 200
N_BINS = 10
EDGES = np.sin(np.linspace(0, np.pi / 2, N_BINS + 1)) ** 2
# Added to each column's squared residuals, so that a few stray ones in a rare column make no pattern.
LEAST_NOISE = 5.0
# A guide's draws miss by about this much in log-odds even under the right model, which a large table shows.
GUIDE_ERROR = 0.1


class Statistic(NamedTuple):
    """Counts (1 + replicate, unit), the data's first, for units such as rows or pairs.

    Attributes
    ----------
    misfit
        Of shape (1 + replicate,), where there is a sharper summary than the counts' z-scores.
    cells, out_of
        Of shape (unit,): the cells that a bin's count is of; and the records that a count's error is
        weighed by, where one unit alone can matter.
    size
        The misfit as a share that a user can weigh.
    is_one_sided
        Whether a low count is no fault.
    """

    units: pd.Index
    counts: np.ndarray
    misfit: np.ndarray | None = None
    cells: np.ndarray | None = None
    out_of: np.ndarray | None = None
    size: float = np.nan
    is_one_sided: bool = False


def replicate_statistics(
    table: BinaryMatrix, source: Iterable[Chances], n_replicates: int, kind: str, rng: np.random.Generator
) -> dict[str, Statistic]:
    """Draw each replicate with the table's own missing cells, and count the same things in all.

    ``kind`` is that of the fit's draws, or "prior".
    """
    n_tables, fitted = 1 + n_replicates, kind != "prior"
    require(32 * n_tables * sum(table.shape), f"{n_replicates:,} replicates' sums", "Lower draws or max_rows")
    row_sums, column_sums = (np.zeros((n_tables, size)) for size in table.shape)
    pairs, calibration = _Pairs(table, n_tables), _Calibration(n_replicates)
    pattern = _LeftoverPattern(pairs.columns, n_replicates)
    for replicate, rows, codes, chances in source:
        recorded, observed = codes == 1, codes >= 0
        drawn = (rng.random(codes.shape, np.float32) < chances) & observed
        for index, ones in [(1 + replicate, drawn)] + [(0, recorded)] * (replicate == 0):
            row_sums[index, rows] = ones.sum(1, dtype=np.int32)
            column_sums[index] += ones.sum(0, dtype=np.int32)
            pairs.add(index, ones, observed)
        if fitted:
            pattern.add(replicate, chances, recorded, drawn, observed)
        # A prior tells no cell from another, so all share one forecast and one bin.
        forecast = chances if fitted else np.full(codes.shape, table.density)
        calibration.add(replicate, forecast, recorded, drawn, observed)
    if kind == "variational":
        calibration.loosen(rng)
    rarer = max(min(row_sums[0].sum(), table.n_observed - row_sums[0].sum()), 1)
    of_pairs, of_bins = pairs.statistic(), calibration.statistic(fitted)
    if fitted and len(pairs.columns) > 1:
        strength, size = pattern.strength()
        of_pairs = of_pairs._replace(misfit=strength, size=size)
    return {
        "row sums": Statistic(table.observations, row_sums, size=_beyond_chance(row_sums) / rarer),
        "column sums": Statistic(table.attributes, column_sums, size=_beyond_chance(column_sums) / rarer),
        "pairwise co-occurrence": of_pairs,
        "calibration": of_bins._replace(
            size=np.abs(of_bins.counts[0] - of_bins.counts[1:].mean(0)).sum() / rarer
        ),
    }


def _beyond_chance(counts: np.ndarray) -> float:
    """The counts' typical error that the replicates do not have, times their number."""
    excess = (counts[0] - counts[1:].mean(0)) ** 2 - counts[1:].var(0)
    return float(np.sqrt(max(excess.mean(), 0)) * counts.shape[1])


class _Pairs:
    """Rows that have both of two attributes, set to the data's totals of those two columns."""

    def __init__(self, table: BinaryMatrix, n_tables: int) -> None:
        n_paired = min(MOST_PAIRED, max(2, int((work_values() * 4 / n_tables) ** 0.5)))
        self.columns = np.sort(most_varied(table, n_paired))
        self._names, square = table.attributes[self.columns], (len(self.columns),) * 2
        self._both_ones, self._one_and_seen = np.zeros((2, n_tables, *square), np.float32)
        self._both_seen = np.zeros(square)

    def add(self, index: int, ones: np.ndarray, observed: np.ndarray) -> None:
        paired, seen = (cells[:, self.columns].astype(np.float32) for cells in (ones, observed))
        self._both_ones[index] += paired.T @ paired
        self._one_and_seen[index] += paired.T @ seen
        if index == 0:
            self._both_seen += seen.T @ seen

    def statistic(self) -> Statistic:
        first, second = np.triu_indices(len(self.columns), 1)
        by_chance = self._one_and_seen[:, first, second] / np.maximum(self._both_seen[first, second], 1)
        by_chance = by_chance * self._one_and_seen[:, second, first]
        counts = self._both_ones[:, first, second] - by_chance + by_chance[0]
        names = zip(self._names[first], self._names[second], strict=True)
        return Statistic(pd.Index([f"{one} & {other}" for one, other in names]), counts)


class _LeftoverPattern:
    """The largest eigenvalue of the residuals' co-occurrence, each column in units of its expected noise.

    A missing component shifts thousands of pairs a little, all in one pattern. A sum of squares loses that
    among the pairs' own noise. A replicate's residuals are from its own draw, and so are noise alone. The
    data's are from the posterior mean, which under the right model leaves no more than that.
    """

    def __init__(self, columns: np.ndarray, n_replicates: int) -> None:
        self._columns, self._n_replicates = columns, n_replicates
        self._products = np.zeros((1 + n_replicates, len(columns), len(columns)), np.float32)
        #: The sums over rows of 1, of the posterior mean and of its square, for each column.
        self._moments = np.zeros((3, len(columns)))
        self._block_total: np.ndarray | float = 0.0

    def add(
        self, replicate: int, chances: np.ndarray, recorded: np.ndarray, drawn: np.ndarray, seen: np.ndarray
    ) -> None:
        """Take in one replicate of a block of rows. All of a block's replicates come in turn."""
        expected = chances[:, self._columns] * seen[:, self._columns]
        self._add_residuals(1 + replicate, drawn, expected)
        self._block_total = expected + (self._block_total if replicate else 0)
        if replicate == self._n_replicates - 1:
            self._add_residuals(0, recorded, mean := self._block_total / self._n_replicates)
            self._moments += np.sum([seen[:, self._columns], mean, mean**2], 1)

    def _add_residuals(self, index: int, ones: np.ndarray, expected: np.ndarray) -> None:
        residuals = (ones[:, self._columns] - expected).astype(np.float32)
        self._products[index] += residuals.T @ residuals

    def strength(self) -> tuple[np.ndarray, float]:
        """The eigenvalues, and the data's excess as a share of that with all that the fit explains."""
        noise, (count, total, squares) = self._products[1:].mean(0).diagonal() + LEAST_NOISE, self._moments
        found = np.linalg.eigvalsh(self._products / np.sqrt(np.outer(noise, noise)))[:, -1].astype(float)
        left, explained = (
            max(found[0] - found[1:].mean(), 1e-9),
            ((squares - total**2 / count.clip(1)) / noise).sum(),
        )
        return found, left / (left + max(explained, 0))


class _Calibration:
    """Ones in bins of the forecast, which are narrower near 0 and 1.

    Each draw bins the cells by its own forecast. The posterior mean would not do: it leans towards the
    very cell that it forecasts, as no replicate's does.
    """

    def __init__(self, n_replicates: int) -> None:
        self._sums = np.zeros((4, n_replicates, N_BINS))

    def add(
        self, replicate: int, forecast: np.ndarray, recorded: np.ndarray, drawn: np.ndarray, seen: np.ndarray
    ) -> None:
        # Nearly all cells of a sparse table are in the lowest bin, so it gets what the others leave.
        high = np.flatnonzero((forecast >= EDGES[1]) & seen)
        values = forecast.take(high)
        angle = np.arcsin(np.sqrt(values.clip(0, 1), dtype=np.float32))
        bins = (angle * (2 * N_BINS / np.pi)).astype(np.intp).clip(1, N_BINS - 1)
        sums = np.array(
            [
                np.bincount(bins, None, N_BINS),
                np.bincount(bins, values, N_BINS),
                np.bincount(bins[recorded.take(high)], None, N_BINS),
                np.bincount(bins[drawn.take(high)], None, N_BINS),
            ],
            float,
        )
        n_seen, n_recorded, n_drawn = map(np.count_nonzero, (seen, recorded, drawn))
        sums[:, 0] = [n_seen, forecast.sum(where=seen, dtype=float), n_recorded, n_drawn] - sums.sum(1)
        self._sums[:, replicate] += sums

    def loosen(self, rng: np.random.Generator) -> None:
        """Give each replicate's bins a random error of the size that is no fault of the model."""
        sizes, expected, _, drawn = self._sums
        drawn += rng.normal(0, GUIDE_ERROR, drawn.shape) * expected * (1 - expected / np.maximum(sizes, 1))

    def statistic(self, fitted: bool) -> Statistic:
        sizes, expected, recorded, drawn = self._sums
        counts = np.vstack([recorded.mean(0), drawn - expected + expected.mean(0)])
        names = [f"P {EDGES[i]:.2f} to {EDGES[i + 1]:.2f}" if fitted else "all cells" for i in range(N_BINS)]
        used = sizes.sum(0) > 0
        return Statistic(pd.Index(names)[used], counts[:, used], cells=sizes.mean(0)[used])
