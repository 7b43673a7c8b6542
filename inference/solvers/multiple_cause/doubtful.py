"""Further turns for the few rows that have two explanations.

Among thousands of rows some always do, and they would set the length of the whole run.
"""

import numpy as np

from ..contract import Arrays
from ..kernels.lanes import WIDTH, padded
from .factor import Factor
from .metropolis import Values, neighbour_sets, turn_together, votes_of
from .proposals import SILENT

#: One row in this many gets further turns, and for each cause so many.
ONE_IN, SETS_A_CAUSE = 16, 5


class Doubtful:
    """The rows are chosen while the chain is tuned, and then stay."""

    def __init__(self, rows: Factor, rng: np.random.Generator) -> None:
        self._rows, self._rng = rows, rng
        self._chosen = np.arange(rows.n_units // (ONE_IN * WIDTH) * WIDTH * (not rows.skips_zeros))
        self._streams = rng.integers(1, 2**32, (len(self._chosen) // WIDTH, 4, WIDTH), np.uint32)
        self.resume()

    def state(self) -> Arrays:
        return {"rows": self._chosen, "streams": self._streams}

    def resume(self) -> None:
        if len(self._chosen):
            self._codes = padded(self._rows.table.codes(self._chosen).T, -1, np.int8)

    def choose(self, weights: np.ndarray, causes: np.ndarray) -> None:
        """Those in which an active cause is missed least. ``weights`` are the other factor's `packed`."""
        if len(self._chosen):
            gains = self._rows.gains(weights, causes, np.zeros(1))[:, 0]
            best = np.where(self._rows.logits[causes] > SILENT, gains, -np.inf).max(0)
            self._chosen[:] = np.sort(np.argsort(-best, kind="stable")[: len(self._chosen)])
            self.resume()

    def turn(self, weights: np.ndarray, causes: np.ndarray) -> None:
        rows, chosen, n_cells = self._rows, self._chosen, self._rows.table.shape[1]
        if not len(chosen) or len(causes) < 2:
            return
        logits, own = rows.logits.take(chosen, 1), rows.packed.take(chosen, 1)
        laws = rows.laws._replace(parts=rows.laws.parts.take(chosen % rows.laws.parts.shape[2], 2))
        sets = neighbour_sets(weights, n_cells, causes, self._rng.random((SETS_A_CAUSE * len(causes), 4)))
        values, votes = Values(logits, logits, own, self._streams), votes_of(weights, n_cells)
        turn_together(rows.mixing, self._codes, 0, (0, len(chosen)), values, votes, laws, sets, False)
        rows.logits[:, chosen], rows.packed[:, chosen] = logits, own
