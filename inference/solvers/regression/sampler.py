"""Hamiltonian paths of a regression's coefficients, and Metropolis steps of their priors' scales.

Where a component is absent from a range of rows the density is far from normal, and single steps shaped by
its curvature are seldom accepted. Paths move the white values, whose prior is standard normal.
"""

import math

import numpy as np
from scipy import sparse

from ..contract import Arrays, prefixed
from ..kernels.lanes import padded
from .effects import Effects, Part
from .families import Family, Lead
from .laws import Move, coloured, diagonal_of, whitened
from .leapfrogs import entries_of, leap, predict
from .metric import Metric

#: In posterior standard deviations.
PATH_LENGTH, LONGEST_STEP = 2.0, 0.9
MOST_LEAPS = 40
#: A path's step is the tuned one times exp(-this x a standard exponential), so that none is stuck for long.
SHORTENING = 0.35
PATH_ACCEPTANCE, SCALE_ACCEPTANCE, ADAPTATION = 0.75, 0.4, 0.4
FIRST_SCALE_STEP = 0.2
#: Rounds that bring effects from 0 to where the evidence puts them, before the evidence can follow the zeros.
FIRST_ROUNDS = 24
#: While tuning, the metric is fitted ever more seldom, to the squared slopes of about so many rounds.
MOST_ROUNDS_BETWEEN, MEMORY = 128, 16
#: Stands in for the sd of an intercept whose prior is part of the evidence.
FLAT_SD = 2.0
#: Far from the posterior, a row's slope can be too steep to square.
STEEPEST = 1e4


class Regression:
    """Samples some `Effects` in place, with the ``lead`` values that the mask ``learns`` (block, n) marks."""

    def __init__(
        self,
        effects: Effects,
        lead: Lead,
        learns: np.ndarray,
        rng: np.random.Generator,
        most_leaps: int = MOST_LEAPS,
        length: float = PATH_LENGTH,
    ) -> None:
        self._most_leaps, self._length = most_leaps, length
        self.effects, self._rng, self._n_lead = effects, rng, len(lead.means)
        basis = effects.design.copy()
        basis.resize(len(lead.design), effects.width)
        design = sparse.hstack([sparse.csr_array(lead.design), basis], "csr")
        self._design = entries_of(design)
        self._lead_root = np.minimum(lead.sds, np.where(np.isinf(lead.sds), FLAT_SD, np.inf))
        self._centres = np.r_[lead.means, np.zeros(effects.width)].astype(np.float32)
        self._precisions = np.tile(
            np.r_[np.isfinite(lead.sds), np.ones(effects.width)], (len(effects.values), 1)
        )
        self._moves = padded(np.c_[learns, effects.moves].T, 0) > 0
        self._metric = Metric(self._moves, self._n_lead + effects.n_coupled)
        self._by_row = np.zeros((design.shape[0], self._moves.shape[1]), np.float32)
        self._steps = np.full(len(effects.values), LONGEST_STEP * (1 + self._moves.sum() / 4) ** -0.25)
        self._lengths = [np.full(part.law.n_slots, FIRST_SCALE_STEP) for part in effects.parts]
        #: The rounds of tuning so far, and -1 before there is any metric.
        self._n_tuned = np.array(-1)

    def update(self, family: Family, lead: np.ndarray, tuning: bool = False) -> np.ndarray:
        """Return the next lead values (block, n)."""
        effects, is_first = self.effects, not self.effects.values[self.effects.moves].any()
        values, tuning = np.c_[lead, effects.values], tuning or is_first
        for _ in range(FIRST_ROUNDS if is_first else 1):
            for law, columns, blocks in effects.parts:
                law.redraw(values[blocks, self._shifted(columns)], self._rng)
                self._precisions[blocks, self._shifted(columns)] = law.weights
            values, heights = self._travelled(family, values, tuning)
            for part, lengths in zip(effects.parts, self._lengths, strict=True):
                if effects.moves[part.blocks, part.columns].all():
                    for move in part.law.moves(self._rng):
                        values, heights = self._rescaled(family, values, heights, part, move, lengths, tuning)
        effects.values[:] = values[:, self._n_lead :]
        return values[:, : self._n_lead]

    def state(self) -> Arrays:
        own = {"by_row": self._by_row, "steps": self._steps, "n_tuned": self._n_tuned}
        own |= {f"lengths/{at}": each for at, each in enumerate(self._lengths)}
        return self.effects.state() | own | prefixed("metric", self._metric.state())

    def _shifted(self, columns: slice) -> slice:
        return slice(self._n_lead + columns.start, self._n_lead + columns.stop)

    def _predictors(self, values: np.ndarray) -> np.ndarray:
        return predict(*self._design, padded(values.T, 0))

    def _tune_metric(self, family: Family, slopes: np.ndarray, roots: list[np.ndarray], tuning: bool) -> None:
        if tuning:
            self._n_tuned[...] = done = max(int(self._n_tuned), 0) + 1
            self._by_row += (_squared(slopes) - self._by_row) / min(done, MEMORY)
            if not (done & (done - 1) and done % MOST_ROUNDS_BETWEEN):
                self._metric.fit(self._design, self._by_row, roots)
        elif self._n_tuned < 0:
            # Outside tuning, no coefficient may steer its own steps.
            self._n_tuned[...], usual = 0, np.tile(self._centres, (len(self._steps), 1))
            self._metric.fit(self._design, _squared(family.slopes(self._predictors(usual))), roots)

    def _travelled(self, family: Family, values: np.ndarray, tuning: bool) -> tuple[np.ndarray, np.ndarray]:
        """The values (block, column) after one path, and their heights."""
        rng, roots = self._rng, [self._lead_root, *(law.root(law.logs) for law, _, _ in self.effects.parts)]
        edges = np.cumsum(list(map(len, roots)))[:-1]
        white = np.hstack(list(map(whitened, roots, np.split(values - self._centres, edges, 1))))
        predictors = self._predictors(values)
        slopes, heights = family.slopes(predictors), family.heights(predictors)
        self._tune_metric(family, slopes, roots, tuning)
        steps = self._steps * math.exp(-SHORTENING * rng.standard_exponential())
        n_leaps = min(
            math.ceil(self._length * rng.uniform(0.6, 1.2) / np.median(self._steps)), self._most_leaps
        )
        push = rng.standard_normal(self._moves.shape, np.float32) * self._moves
        trial, momenta, whole = padded(white.T, 0), push.copy(), padded(steps, 0)
        prior = *_as_triangle(roots), self._centres, padded(self._precisions.T, 0)
        held = *self._design, *prior, self._metric.starts, self._metric.shapes, self._metric.stretch(roots)
        # A path may run off to values that are not finite, and is then refused.
        with np.errstate(all="ignore"):
            for done in range(n_leaps):
                predictors = leap(slopes, trial, momenta, whole if done else whole / 2, whole, *held)
                slopes = family.slopes(predictors)
            leap(slopes, trial, momenta, whole / 2, 0 * whole, *held)
            reached, ends = family.heights(predictors), trial.T[: len(values)].astype(float)
            gains = ((white**2 - ends**2) * self._precisions).sum(1)
            gains += (push**2 - momenta**2).sum(0, float)[: len(values)]
            gain = np.nan_to_num(
                reached - heights + (gains if len(heights) > 1 else gains.sum()) / 2, nan=-np.inf
            )
            wins = -rng.standard_exponential(len(gain)) < gain
            if wins.any():
                moved = self._centres + np.hstack(list(map(coloured, roots, np.split(ends, edges, 1))))
                values = np.where(wins[:, None] & self._moves.T[: len(values)], moved, values)
        if tuning:
            # A step that still followed the last few paths would be left too long or too short by chance.
            rate = ADAPTATION / math.sqrt(1 + self._n_tuned / MEMORY)
            factors = np.exp(rate * (np.exp(gain.clip(max=0)) - PATH_ACCEPTANCE))
            self._steps[:] = np.minimum(self._steps * factors, LONGEST_STEP)
        return values, np.where(wins, reached, heights)

    def _rescaled(
        self,
        family: Family,
        values: np.ndarray,
        heights: np.ndarray,
        part: Part,
        move: Move,
        lengths: np.ndarray,
        tuning: bool,
    ) -> tuple[np.ndarray, np.ndarray]:
        """A step of a term's scales. The less the rows say of a coefficient, the more it follows them."""
        law, columns, blocks = part.law, self._shifted(part.columns), part.blocks
        logs = law.logs + move.direction * lengths[move.slot] * self._rng.standard_normal()
        old, new, trial, reached = law.root(law.logs), law.root(logs), values, heights
        white = whitened(old, values[blocks, columns])
        if move.keeps_values:
            moved, factors = whitened(new, values[blocks, columns]), diagonal_of(old) / diagonal_of(new)
        else:
            before, after = (self._metric.spread(diagonal_of(each), columns).T[blocks] for each in (old, new))
            moved, factors, trial = white * after / before, after / before, values.copy()
            trial[blocks, columns] = coloured(new, moved)
            reached = family.heights(self._predictors(trial))
        gain = (reached - heights).sum() + law.log_prior(logs) - law.log_prior(law.logs)
        gain += (law.weights * (white**2 - moved**2) / 2 + np.log(factors)).sum()
        if is_taken := -self._rng.standard_exponential() < gain:
            law.logs[:], values, heights = logs, trial, reached
        lengths[move.slot] *= math.exp(tuning * ADAPTATION * (is_taken - SCALE_ACCEPTANCE))
        return values, heights


def _squared(slopes: np.ndarray) -> np.ndarray:
    return np.fmin(np.abs(slopes), STEEPEST) ** 2


def _as_triangle(roots: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The roots along a diagonal, as `leap` takes them."""
    lengths = [np.arange(len(each)) * (each.ndim - 1) + 1 for each in roots]
    entries = [each if each.ndim == 1 else each[np.tri(len(each), dtype=bool)] for each in roots]
    return np.cumsum(np.concatenate([[0], *lengths])), np.concatenate(entries, dtype=np.float32)
