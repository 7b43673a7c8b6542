"""Tables that a model could have produced, reduced to the statistics that `check` compares."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from ppl_models import BinaryMatrix, Model

from ..axes import Axes, with_derived
from ..draws import estimate
from ..methods.draw_counts import count_draws
from ..methods.modes import _draws_around
from ..prediction import draws_by_block, training_positions
from ..result import Fit
from ..runtime.isolation import isolated_pyro
from ..runtime.job import Job
from ..runtime.memory import require, work_values
from ..solvers import solver_for
from ..solvers.contract import Arrays
from ..solvers.generic.solver import Solver, as_tensors

# Pairs are formed among this many columns, those that vary most.
MOST_PAIRED = 200
N_BINS = 10


class Chances(NamedTuple):
    """P(x = 1) of shape (n, T) in one replicate, for the rows at positions (n,) with these codes (n, T)."""

    replicate: int
    rows: np.ndarray
    codes: np.ndarray
    ones: np.ndarray


class Statistic(NamedTuple):
    """Counts (1 + replicate, unit), the data's first, for units such as rows or pairs."""

    units: pd.Index
    counts: np.ndarray


def posterior_chances(
    result: Fit, table: BinaryMatrix, n_replicates: int, rng: np.random.Generator
) -> Iterator[Chances]:
    solver = solver_for(result.model, table)
    if result.run.kind == "point":
        blocks = _draws_around_estimate(result, solver, n_replicates, rng)
    else:
        blocks = draws_by_block(result, table, n_replicates)
    for rows, draws in blocks:
        codes = table.codes(rows)
        for replicate in range(n_replicates):
            draw = {name: value[replicate % len(value)] for name, value in draws.items()}
            yield Chances(replicate, rows, codes, _cell_chances(solver, draw, len(rows), rng))


def _draws_around_estimate(
    result: Fit, solver: Solver, limit: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, Arrays]]:
    """Make the draws that the fit skipped: on its own cells, a mode looks miscalibrated under any model."""
    model, table, axes = solver.model, solver.data, Axes(solver.model)
    mode = axes.at_rows(estimate(result), training_positions(result, table))
    n_draws = count_draws(None, limit, model, table)
    chain = _draws_around(solver, mode, n_draws, Job(int(rng.integers(2**32))))
    draws = with_derived(model, table, {name: value[0] for name, value in chain.items()})
    for block in table.row_blocks(work_values()):
        yield np.arange(block.start, block.stop), axes.at_rows(draws, block)


def prior_chances(
    model: Model, table: BinaryMatrix, n_replicates: int, rng: np.random.Generator
) -> Iterator[Chances]:
    solver = solver_for(model, table)

    def sample(per_row: bool, shape: tuple[int, ...]) -> Arrays:
        with isolated_pyro(rng):
            return {
                name: each.with_pinned(each.site_prior(model.n_components, table.shape[1]).sample(shape))
                .double()
                .numpy()
                for name, each in model.parameters().items()
                if each.per_row == per_row
            }

    for replicate in range(n_replicates):
        shared = sample(False, ())
        for block in table.row_blocks(work_values()):
            rows = np.arange(block.start, block.stop)
            draw = shared | sample(True, (len(rows),))
            yield Chances(replicate, rows, table.codes(block), _cell_chances(solver, draw, len(rows), rng))


def _cell_chances(solver: Solver, draw: Arrays, n_rows: int, rng: np.random.Generator) -> np.ndarray:
    with torch.no_grad():
        params = solver.model.draw_discrete(as_tensors(draw), n_rows, rng)
    return solver.probability({name: value.numpy()[None] for name, value in params.items()})[0]


def replicate_statistics(
    table: BinaryMatrix, source: Iterable[Chances], n_replicates: int, fitted: bool, rng: np.random.Generator
) -> dict[str, Statistic]:
    """Draw each replicate with the table's own missing cells, and count the same things in all."""
    margins, calibration = _Margins(table, 1 + n_replicates), _Calibration(n_replicates)
    for replicate, rows, codes, ones in source:
        recorded, observed = codes == 1, codes >= 0
        drawn = (rng.random(codes.shape, np.float32) < ones) & observed
        if replicate == 0:
            margins.add(0, rows, recorded, observed)
        margins.add(1 + replicate, rows, drawn, observed)
        # A prior tells no cell from another, so all share one forecast and one bin.
        forecast = ones[observed] if fitted else np.full(observed.sum(), table.density)
        calibration.add(replicate, forecast, recorded[observed], drawn[observed])
    return margins.statistics() | {"calibration": calibration.statistic(fitted)}


class _Margins:
    def __init__(self, table: BinaryMatrix, n_tables: int) -> None:
        self._table = table
        rarer = np.minimum(table.column_ones, table.column_observed - table.column_ones)
        n_paired = min(MOST_PAIRED, max(2, int((work_values() * 4 / n_tables) ** 0.5)))
        self._paired = np.sort(np.argsort(-rarer, kind="stable")[:n_paired])
        require(
            32 * n_tables * sum(table.shape), f"{n_tables - 1:,} replicates' sums", "Lower draws or max_rows"
        )
        self._rows, self._columns = (np.zeros((n_tables, size)) for size in table.shape)
        square = (len(self._paired),) * 2
        self._both_ones, self._one_and_seen = np.zeros((2, n_tables, *square), np.float32)
        self._both_seen = np.zeros(square)

    def add(self, index: int, rows: np.ndarray, ones: np.ndarray, observed: np.ndarray) -> None:
        self._rows[index, rows] = ones.sum(1)
        self._columns[index] += ones.sum(0)
        paired, seen = (cells[:, self._paired].astype(np.float32) for cells in (ones, observed))
        self._both_ones[index] += paired.T @ paired
        self._one_and_seen[index] += paired.T @ seen
        if index == 0:
            self._both_seen += seen.T @ seen

    def statistics(self) -> dict[str, Statistic]:
        first, second = np.triu_indices(len(self._paired), 1)
        # Raw co-occurrence mostly repeats the column sums, which would drown what the pairs add.
        by_chance = self._one_and_seen[:, first, second] / np.maximum(self._both_seen[first, second], 1)
        beyond_chance = self._both_ones[:, first, second] - by_chance * self._one_and_seen[:, second, first]
        names = self._table.attributes[self._paired]
        pairs = pd.Index([f"{one} & {other}" for one, other in zip(names[first], names[second], strict=True)])
        return {
            "row sums": Statistic(self._table.observations, self._rows),
            "column sums": Statistic(self._table.attributes, self._columns),
            "pairwise co-occurrence": Statistic(pairs, beyond_chance),
        }


class _Calibration:
    """Ones in bins of the forecast, which are narrower near 0 and 1.

    Each draw bins the cells by its own forecast. The posterior mean would not do: it leans towards the
    very cell that it forecasts, as no replicate's does.
    """

    def __init__(self, n_replicates: int) -> None:
        self._sums = np.zeros((4, n_replicates, N_BINS))

    def add(self, replicate: int, forecast: np.ndarray, recorded: np.ndarray, drawn: np.ndarray) -> None:
        angle = np.arcsin(np.sqrt(forecast.clip(0, 1), dtype=np.float32))
        bins = np.minimum((angle * (2 * N_BINS / np.pi)).astype(np.intp), N_BINS - 1)
        self._sums[:, replicate] += [
            np.bincount(bins, None, N_BINS),
            np.bincount(bins, forecast, N_BINS),
            np.bincount(bins[recorded], None, N_BINS),
            np.bincount(bins[drawn], None, N_BINS),
        ]

    def statistic(self, fitted: bool) -> Statistic:
        sizes, expected, recorded, drawn = self._sums
        counts = np.vstack([recorded.mean(0), drawn - expected + expected.mean(0)])
        edges = np.sin(np.linspace(0, np.pi / 2, N_BINS + 1)) ** 2
        names = [f"P {edges[i]:.2f} to {edges[i + 1]:.2f}" if fitted else "all cells" for i in range(N_BINS)]
        used = sizes.sum(0) > 0
        return Statistic(pd.Index(names)[used], counts[:, used])
