"""Each value's posterior given all the others, with its slab cut into cells that are equally likely a priori.

Within a cell the likelihood counts as constant. That makes a proposal whose density is known, and an
estimate of each value's integral.
"""

from typing import Any

import numpy as np
from scipy import special

from .factor import Factor
from .proposals import FULL, SILENT

#: The cells of a uniform slab, and of all its humps together.
UNIFORM_CELLS, HUMPS_CELLS = 5, 16
#: The information on a value's log-odds in a typical cell of the table.
CELL_WORTH = 1 / 9


class Conditionals:
    """``logs`` (cause, outcome, unit) are the unnormalised log chances of 0, of 1, and of each cell."""

    def __init__(self, factor: Factor, other: Factor, causes: Any) -> None:
        self._factor, self._causes, laws = factor, np.atleast_1d(causes), factor.laws
        humps, n_humps = factor.prior.humps, factor.prior.humps.shape[1]
        humps = humps if n_humps else np.array([[0.0], [1], [1]])
        self._centres, self._width, shares = humps[0], humps[1, 0], humps[2]
        self._cdf, self._ppf = (special.ndtr, special.ndtri) if n_humps else (special.expit, special.logit)
        self._n_cells = HUMPS_CELLS // n_humps if n_humps else UNIFORM_CELLS
        middles = self._ppf((np.arange(self._n_cells) + 0.5) / self._n_cells)
        nodes = factor.values_of((self._centres[:, None] + self._width * middles).ravel())
        #: What the log-likelihood gains at each outcome.
        self.gains = factor.gains(other.packed, self._causes, np.r_[0, not n_humps, nodes])
        self._n_entries = np.count_nonzero(other.packed[self._causes, : other.n_units], 1)[:, None]
        self._parts = laws.parts[
            2:, self._causes, : factor.n_units if factor.n_units <= laws.parts.shape[2] else 1
        ]
        of_cells = np.log(shares / self._n_cells).repeat(self._n_cells)[:, None].astype(np.float32)
        self.logs = self.gains + np.hstack(
            [self._parts[:2].swapaxes(0, 1), self._parts[2][:, None] + of_cells]
        )

    def restrict(self, may_speak: np.ndarray, must_speak: np.ndarray | bool = False) -> "Conditionals":
        """To these units (unit,)."""
        self.logs[:, 1:, ~may_speak] = -np.inf
        self.logs[:, 0, may_speak & must_speak] = -np.inf
        return self

    def _log_totals(self) -> np.ndarray:
        top = self.logs.max(1)
        return top + np.log(np.exp(self.logs - top[:, None]).sum(1))

    def log_integrals(self) -> np.ndarray:
        """Of each value's (cause, unit) prior times its likelihood, over that at the present value.

        The cells can miss a narrow peak, which the present value lies in and Laplace's rule measures.
        """
        spread = 2 * np.pi / (CELL_WORTH * self._n_entries + self._width**-2)
        is_slab = np.isfinite(self._factor.logits[self._causes])
        return np.maximum(
            self._log_totals(), self._factor.log_priors()[self._causes] + is_slab * np.log(spread) / 2
        )

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """Log-odds (unit,) of the first cause."""
        sums = np.exp(self.logs[0] - self.logs[0].max(0), dtype=float).cumsum(0)
        outcomes = (sums <= rng.random(sums.shape[1]) * sums[-1]).sum(0)
        humps, cells = np.divmod((outcomes - 2).clip(0), self._n_cells)
        slab = self._centres[humps] + self._width * self._ppf(
            (cells + rng.random(len(cells))) / self._n_cells
        )
        return np.select([outcomes == 0, outcomes == 1], [SILENT, FULL], slab)

    def log_density(self, logits: np.ndarray) -> float:
        """Of `draw`, at these log-odds (unit,)."""
        logs, is_slab = self.logs[0], np.isfinite(logits)
        gaps = (np.where(is_slab, logits, 0) - self._centres[:, None]).astype(float) / self._width
        cells = (self._cdf(gaps) * self._n_cells).astype(int).clip(max=self._n_cells - 1)
        own = np.take_along_axis(logs, 2 + cells + self._n_cells * np.arange(len(cells))[:, None], 0)
        if self._cdf is special.ndtr:
            heights = -(gaps**2 + np.log(2 * np.pi)) / 2
        else:
            heights = special.log_expit(gaps) + special.log_expit(-gaps)
        slab = np.logaddexp.reduce(own + heights) + np.log(self._n_cells / self._width)
        found = np.where(is_slab, slab, np.where(logits > 0, logs[1], logs[0]))
        return float((found - self._log_totals()[0]).sum(dtype=float))
