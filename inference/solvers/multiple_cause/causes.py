"""Moves that change a cause as a whole: birth, death and rebirth of one, and the split and merge of two.

A launch is a good guess at the causes that is made without looking at their present values: from a row that
the others explain badly, or within the rows where either of two is active. A last draw of each value from its
conditional makes the proposal, whose density is then known both ways (after Jain and Neal).
"""

from collections.abc import Sequence

import numpy as np

from ppl_models import MCMM

from ...runtime.backend import Backend
from ..cells import Cells
from ..updaters.activities import ActivitiesFromLogits
from ..updaters.weights import WeightsFromLogits
from .conditionals import Conditionals
from .factor import Factor
from .likelihood import Likelihood
from .proposals import FULL, SILENT
from .tables import named_weights, read_blocks

N_SCANS = 2
#: A newborn's first row is among this share that is explained worst. It says so much of the row's residual.
WORST_SHARE, BOLDNESS = 0.2, 0.7

#: Of some causes: their activities (cause, row) and weights (cause, column), as log-odds.
State = tuple[np.ndarray, np.ndarray]


class Causes:
    """A chain's two factors, seen cause by cause."""

    def __init__(
        self,
        model: MCMM,
        cells: Cells,
        backend: Backend,
        rows: Factor,
        columns: Factor,
        rng: np.random.Generator,
    ) -> None:
        self._model, self._cells, self._likelihood, self._rng = model, cells, Likelihood(model, backend), rng
        self.rows, self.columns, bound = rows, columns, rows.prior.place.bound
        #: Those that no label defines.
        self.free = np.arange(len(bound.known.labelled), bound.n_components)
        learns = isinstance(rows.prior, ActivitiesFromLogits) and isinstance(columns.prior, WeightsFromLogits)
        self.may_jump = learns and len(self.free) > 0

    def by_row(self) -> np.ndarray:
        """The log-likelihood (row,)."""
        (data, skips), weights = self._cells, self.columns.packed[:, : self.columns.n_units]
        activities = self.rows.packed[: len(self.rows.logits), : self.rows.n_units]
        blocks = data.stored_codes if skips else read_blocks(data)
        return self._likelihood.compiled(blocks, activities, weights, False)[0].totals

    def log_likelihood(self) -> float:
        return float(self.by_row().sum())

    def rows_of(self, causes: Sequence[int]) -> np.ndarray:
        """A mask (row,) of those where any is active."""
        return self.rows.logits[list(causes)].max(0, initial=SILENT) > SILENT

    def state(self, causes: Sequence[int]) -> State:
        return self.rows.logits[list(causes)], self.columns.logits[list(causes)]

    def assign(self, causes: Sequence[int], state: State) -> None:
        for factor, values in zip((self.rows, self.columns), state, strict=True):
            for cause, logits in zip(causes, values, strict=True):
                factor.assign(cause, logits)

    def silence(self, *causes: int) -> None:
        for cause in causes:
            self.rows.assign(cause, SILENT)
            self.columns.assign(cause, SILENT)

    def launch(self, causes: Sequence[int], n_used: int, within: np.ndarray | None = None) -> None:
        """Guess the first ``n_used`` of these causes, to cover the rows ``within``. Silence any other."""
        self.silence(*causes)
        if not n_used:
            return
        if within is None:
            self._seed(causes[0])
        else:
            self._divide(causes[:n_used], np.flatnonzero(within))
        for _ in range(N_SCANS):
            self._scan(causes[:n_used], n_used, within)

    def _seed(self, cause: int) -> None:
        losses = self.by_row() / self._cells.data.row_observed.clip(1)
        anchor = np.argsort(losses, kind="stable")[int(self._rng.random() * WORST_SHARE * len(losses))]
        self._from_residual(cause, anchor)
        gains = self._gains([cause])[0]
        count = int(np.exp(self._rng.uniform(np.log(2), np.log(max(2, len(gains) / 2)))))
        self.rows.assign(cause, np.where(gains >= np.sort(gains)[-count:][0], FULL, SILENT))

    def _divide(self, causes: Sequence[int], rows: np.ndarray) -> None:
        owners = np.full(self.rows.n_units, -1)
        owners[rows] = 0
        if len(causes) > 1:
            for cause, anchor in zip(causes, self._rng.choice(rows, 2, replace=len(rows) < 2), strict=True):
                self._from_residual(cause, anchor)
            owners[rows] = self._gains(causes).argmax(0)[rows]
        for place, cause in enumerate(causes):
            self.rows.assign(cause, np.where(owners == place, FULL, SILENT))

    def _from_residual(self, cause: int, row: int) -> None:
        params = named_weights(self._model, self.columns.packed[:, : self.columns.n_units])
        params["memberships"] = self.rows.packed[: len(self.rows.logits), row][None]
        chances = self._likelihood.mean_probability({name: each[None] for name, each in params.items()})[0]
        codes = self._cells.data.codes(slice(row, row + 1))[0]
        weights = (BOLDNESS * (codes - chances) * (codes >= 0)).clip(self.columns.low)
        self.columns.assign(cause, self.columns.logits_of(weights[None])[0])

    def _gains(self, causes: Sequence[int]) -> np.ndarray:
        """What each row gains (cause, row) from the cause in full."""
        return self.rows.gains(self.columns.packed, np.array(causes), np.ones(1))[:, 0]

    def _scan(
        self, causes: Sequence[int], n_used: int, within: np.ndarray | None, goal: State | None = None
    ) -> float:
        """Draw the weights and then the activities, or take the ``goal``. Return the log density of that."""
        density = 0.0
        for side, (factor, other) in (1, (self.columns, self.rows)), (0, (self.rows, self.columns)):
            for place, cause in enumerate(causes[: len(causes) if side else n_used]):
                law = Conditionals(factor, other, cause)
                if within is not None and not side:
                    law.restrict(within, place == n_used - 1 and ~self.rows_of(causes[:place]))
                logits = law.draw(self._rng).astype(np.float32) if goal is None else goal[side][place]
                density += law.log_density(logits)
                factor.assign(cause, logits)
        return density

    def _height(self, causes: Sequence[int]) -> float:
        """The log posterior but for a constant, with these causes' shares integrated out."""
        of_each = (factor.log_priors().sum(1) + factor.collapsing() for factor in (self.rows, self.columns))
        return self.log_likelihood() + sum(each[list(causes)].sum() for each in of_each)

    def jump(self) -> bool:
        """One exact move, and whether it was taken. The shares must be drawn afresh after it.

        Of one or two causes, an idle last one comes into use. One in use falls idle or is drawn anew.
        """
        rng = self._rng
        causes = rng.choice(self.free, min(len(self.free), int(rng.integers(1, 3))), replace=False).tolist()
        *others, last = (bool(self.rows_of([cause]).any()) for cause in causes)
        if not all(others):
            return False
        source, within = len(others) + last, self.rows_of(causes) if others else None
        target = len(causes) - (last and rng.random() < 0.5)
        old, before = self.state(causes), self._height(causes)
        self.launch(causes, source, within)
        backward = self._scan(causes, source, within, old)
        self.launch(causes, target, within)
        forward = self._scan(causes, target, within)
        gain = self._height(causes) - before + backward - forward + np.log(2) * (source - target)
        is_as_meant = all(self.rows_of([cause]).any() for cause in causes[:target])
        if not (is_taken := bool(is_as_meant and -rng.standard_exponential() < gain)):
            self.assign(causes, old)
        return is_taken
