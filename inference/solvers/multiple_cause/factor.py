"""One of a chain's two factors: the activities of the rows, or the weights of the columns."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import betaln, expit, logit

from ppl_models.mcmm import MIXING_FUNCTIONS

from ...runtime.backend import Backend
from ...runtime.memory import budget
from ..cells import Cells
from ..contract import Arrays, prefixed
from ..kernels.lanes import WIDTH, padded
from ..kernels.row_generator import RowGenerator
from ..regression.families import LOGIT_LIMIT
from ..updaters import Conjugate
from ..updaters.activities import ActivitiesFromLogits, HeldActivities
from ..updaters.conjugate import NEVER
from .metropolis import Values, log_priors, neighbour_sets, turn_together, unit_gains, update_units, votes_of
from .proposals import FULL, SILENT, Laws
from .sparse_kernels import moments_of, sparse_gains, update_sparse_units
from .tables import cells_of, read_blocks, slices

# Enough work for one call to outweigh its overhead.
TASK_CELLS = 2**16
TASKS_A_THREAD = 2
#: Unsigned weights turn together only up to this many rows. With more, that is hardly ever accepted.
MOST_TURNING_ROWS = 500
#: From this many rows on, the doubtful ones get most of the turns.
MANY_UNITS = 512
#: A start's value this near 0 or 1 is that value, where the prior allows it.
NEAR = 1e-6
#: For a value that one cell tells of.
FIRST_STEP = 12.0


class Factor:
    """The sampled values (cause, unit) of the rows of a table. Any further causes are always active.

    ``updaters`` are those of its parameters. To skip the zeros, the table must be held sparsely.
    """

    def __init__(
        self,
        mixing: str,
        cells: Cells,
        backend: Backend,
        values: np.ndarray,
        updaters: list[Conjugate],
        n_causes: int,
        rng: RowGenerator,
    ) -> None:
        self.mixing, (self.table, self.skips_zeros), self._backend = (
            MIXING_FUNCTIONS.index(mixing),
            cells,
            backend,
        )
        self.updaters, self.prior, self.low, self._rng = updaters, updaters[0], updaters[0].low, rng.common
        self.n_units, self._is_of_rows = self.table.shape[0], self.prior.place.parameter.per_row
        self._kept: list[tuple[int, np.ndarray]] = []
        self.read_prior()
        logits = padded(self.logits_of(values), 0)
        own = np.ones((n_causes, logits.shape[1]), np.float32)
        own[: len(values)] = self.values_of(logits)
        # Twice the prior's standard deviation, where that is narrow.
        steps = np.minimum(1.5, 2 * np.sqrt((1 / self.laws.parts[:2]).sum(0).max(1, keepdims=True)))
        self._values = Values(logits, steps * np.ones_like(logits), own, rng.streams())

    def shorten_steps(self, other: np.ndarray) -> None:
        """To what the other factor's values allow, so that a tall table needs no longer tuning."""
        sizes = (other[: len(self.logits), : self.table.shape[1]] ** 2).sum(1, keepdims=True)
        np.minimum(self._values.steps, FIRST_STEP / np.sqrt(1 + sizes), out=self._values.steps)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_kept": []}

    def read_prior(self) -> None:
        each, humps = [updater.laws() for updater in self.updaters], self.prior.humps
        width = max(laws.shape[2] for laws in each)
        parts = np.empty((5, sum(laws.shape[1] for laws in each), width + -width % WIDTH), np.float32)
        first = 0
        for laws in each:
            own = parts[:, first : first + laws.shape[1]]
            own[..., :width], own[..., width:], first = laws, laws[..., -1:], first + laws.shape[1]
        pair = np.zeros((3, 2), np.float32)
        pair[:2, : 2 * bool(humps.size)], pair[2, : humps.shape[1]] = humps[:2], humps[2]
        self.laws = Laws(
            parts,
            float(self.low),
            pair,
            each[0].shape[1] * bool(humps.size),
            isinstance(self.prior, HeldActivities),
        )

    def logits_of(self, values: np.ndarray) -> np.ndarray:
        """Of the first causes' values (cause, unit)."""
        shares = (np.asarray(values, np.float64) - self.low) / (1 - self.low)
        logits = logit(shares.clip(expit(-LOGIT_LIMIT), expit(LOGIT_LIMIT)))
        has_zero, has_one = self.laws.parts[2:4, : len(values)].max(2, keepdims=True) > NEVER
        return np.select(
            [has_zero & (np.abs(values) < NEAR), has_one & (values > 1 - NEAR)], [SILENT, FULL], logits
        )

    def values_of(self, logits: np.ndarray) -> np.ndarray:
        """As the likelihood sees them."""
        shares = expit(logits.clip(-LOGIT_LIMIT, LOGIT_LIMIT))
        return np.where(np.isinf(logits), logits > 0, self.low + (1 - self.low) * shares)

    @property
    def logits(self) -> np.ndarray:
        return self._values.logits[:, : self.n_units]

    @property
    def packed(self) -> np.ndarray:
        """The values (cause, padded unit) of all causes, as kernels take them."""
        return self._values.own

    def values(self) -> np.ndarray:
        shares = expit(self.logits, dtype=np.float64)
        return np.where(self.logits == SILENT, 0, self.low + (1 - self.low) * shares) if self.low else shares

    def assign(self, cause: int, logits: Any) -> None:
        """Give a cause these values (unit,), and the share that they suggest."""
        self.logits[cause] = logits
        self.packed[cause, : self.n_units] = self.values_of(self.logits[cause])
        if isinstance(self.prior, ActivitiesFromLogits):
            self.prior.suit(cause, self.logits[cause])
            self.read_prior()

    def collapsing(self) -> np.ndarray:
        """What each cause's (cause,) log prior gains when the share that `assign` sets is integrated out."""
        return (
            self.prior.collapsing(self.logits)
            if isinstance(self.prior, ActivitiesFromLogits)
            else np.zeros(len(self.logits))
        )

    def log_priors(self) -> np.ndarray:
        """The log density (cause, unit) of the log-odds, or the log chance of a 0 or 1."""
        normalisers = betaln(
            *self.laws.parts[:2, :, : self.n_units if self.laws.parts.shape[2] > WIDTH else WIDTH]
        )
        found = log_priors(self._values.logits, self.laws)[:, : self.n_units].astype(float)
        return found - (normalisers if normalisers.shape == found.shape else normalisers[:, :1])

    def state(self) -> Arrays:
        return self._values._asdict() | prefixed("prior", self.prior.state())

    def update_prior(self, causes: slice | np.ndarray, tuning: bool) -> None:
        """Given these causes' values. The leak's prior is never learned."""
        if self.prior.state():
            self.prior.update(self.logits[causes], tuning)
            self.read_prior()

    def move_with_prior(self, n_causes: int, score: Callable[[], float], tuning: bool) -> None:
        """``score`` gives the log-likelihood of the values as they stand in `packed`."""

        def scored(logits: np.ndarray) -> float:
            self.packed[:n_causes, : self.n_units] = self.values_of(logits)
            return score()

        self.prior.move_with(self.logits[:n_causes], scored, tuning)
        self.packed[:n_causes, : self.n_units] = self.values_of(self.logits[:n_causes])
        self.read_prior()

    def update(self, other: np.ndarray, causes: np.ndarray, adaptation: float, climbs: bool = False) -> None:
        """Those of these causes, and any leak. ``other`` is the other factor's `packed`."""
        n_cells, has_leak = self.table.shape[1], len(self.updaters) > 1
        own = np.append(causes, len(self.logits) - 1) if has_leak else causes
        settings = self.laws, own, float(adaptation), climbs
        if self.skips_zeros:
            self._sparsely(update_sparse_units, other, self._values, *settings)
            return
        votes = votes_of(other, n_cells)
        self._densely(update_units, self._values, votes, *settings)
        if len(causes) > 1 and (self._is_of_rows or self.low < 0 or n_cells <= MOST_TURNING_ROWS):
            sets = neighbour_sets(
                other,
                n_cells,
                causes,
                self._rng.random((max(1, len(causes) // (2 if self.n_units < MANY_UNITS else 8)), 4)),
            )
            # Without a leak, a column that never varies needs some causes that cover all rows, or the others.
            sets[0, causes] |= self.laws.low < 0
            self._densely(turn_together, self._values, votes, self.laws, sets, climbs)

    def gains(self, other: np.ndarray, causes: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """What a unit's log-likelihood gains (cause, node, unit) if its value of a cause is each node."""
        gains = np.empty((len(causes), len(nodes), self.packed.shape[1]), np.float32)
        settings = causes, nodes.astype(np.float32), gains
        if self.skips_zeros:
            self._sparsely(sparse_gains, other, self.packed, *settings)
        else:
            self._densely(unit_gains, self.packed, votes_of(other, self.table.shape[1]), *settings)
        return gains[..., : self.n_units]

    def _parts(self, n_units: int) -> list[slice]:
        shortest = max(TASK_CELLS // self.table.shape[1], n_units // (TASKS_A_THREAD * self._backend.threads))
        return slices(n_units, n_units if self._backend.threads == 1 else shortest + WIDTH - shortest % WIDTH)

    def _sparsely(self, kernel: Callable[..., None], other: np.ndarray, *arguments: Any) -> None:
        cells, moments = (
            self.table.stored_codes,
            moments_of(other[:, : self.table.shape[1]].astype(np.float64)),
        )
        theirs = other.T.copy()
        self._backend.map(
            lambda part: kernel(cells_of(cells, part), moments, part.start, theirs, *arguments),
            self._parts(self.n_units),
        )

    def _densely(self, kernel: Callable[..., None], *arguments: Any) -> None:
        def run(first: int, codes: np.ndarray, part: slice) -> None:
            kernel(self.mixing, codes, first, (part.start, part.stop), *arguments)

        for first, codes in self._by_cell():
            self._backend.map(partial(run, first, codes), self._parts(codes.shape[1]))

    def _by_cell(self) -> Iterable[tuple[int, np.ndarray]]:
        """Blocks of units: the first one, and their codes (cell, padded unit)."""
        if self._kept:
            return self._kept
        blocks = ((units.start, padded(codes.T, -1, np.int8)) for units, codes in read_blocks(self.table))
        if self.table.shape[0] * self.table.shape[1] <= budget() // 32:
            self._kept = list(blocks)
        return self._kept or blocks
