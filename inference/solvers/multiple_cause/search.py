"""The search for the causes that a table needs.

It begins with spare causes, which help it out of poor modes. Then it tries the moves of `Causes` and keeps
those that raise the evidence: the log-likelihood, plus each value's integral given all the others.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ..contract import Arrays
from .chain import FullChain
from .conditionals import Conditionals
from .proposals import FULL, SILENT

FIRST_SWEEPS, TRIAL_SWEEPS, ADAPTATION = 20, 3, 0.3
#: The nats of evidence that a cause must bring.
MARGIN = 3.0
#: Values can make up for one another, so integrating each alone overstates what a cause costs. In full, that
#: would drop faint causes that predict well.
COST_SHARE = 0.8
MOST_ROUNDS = 4
#: Births end after this many failures running.
PATIENCE = 4
#: Two causes are tried as one from this cosine between their weights, or between their activities.
ALIKE = 0.6
#: Where there are too many causes, this many of the weakest are tried without.
N_WEAKEST = 3


class Weighed(NamedTuple):
    """The evidence less each cause's margin, and what each living cause (cause,) adds while the rest stay."""

    total: float
    own: np.ndarray


class Search:
    """It tries at most ``n_trials`` deaths and merges. Births go on until they fail or there is no room."""

    def __init__(self, chain: FullChain, n_trials: int) -> None:
        self._chain, self._causes, self._n_left = chain, chain.causes, n_trials
        is_idle = chain.rows.logits.max(1) == SILENT
        chain.alive = np.setdiff1d(chain.alive, self._causes.free[is_idle[self._causes.free]])
        self._settle(FIRST_SWEEPS)

    def extend(self) -> None:
        """For causes that fewer rows have shown: more rows can only call for more."""
        if self._add_missing():
            self.improve()

    def improve(self) -> None:
        for _ in range(MOST_ROUNDS):
            n_changes = self._drop_redundant() + self._add_missing()
            self._settle(TRIAL_SWEEPS)
            if not n_changes:
                return

    def limit(self, size: int) -> None:
        """Give up the causes that are missed least, until there are no more than this many."""
        while len(self._chain.alive) > size:
            weakest = [
                each for each in self._chain.alive[np.argsort(self._now.own)] if each in self._causes.free
            ]
            moves = [partial(self._kill, each) for each in weakest[:N_WEAKEST]]
            self._take_best([*moves, *(partial(self._merge, *pair) for pair in self._pairs(0)[:N_WEAKEST])])

    def fill(self, size: int) -> None:
        """Add the best causes that can be found, needed or not, until there are this many."""
        while len(self._chain.alive) < size:
            self._take_best([self._bear, self._split] if len(self._living()) else [self._bear])

    def result(self, size: int | None = None) -> Arrays:
        """A draw of the living causes, followed by idle ones up to this number."""
        alive, draw = self._chain.alive, self._chain.draw()
        kept = np.r_[alive, np.setdiff1d(self._causes.free, alive)][: len(alive) if size is None else size]
        declared = self._chain.rows.prior.place.bound.variables
        return {
            name: value.take(kept, declared[name].dims.index("component"))
            if "component" in declared[name].dims
            else value
            for name, value in draw.items()
        }

    def _sweep(self, n_sweeps: int) -> None:
        for _ in range(n_sweeps):
            self._chain.update_values(ADAPTATION)
            self._chain.update_priors(True)

    def _settle(self, n_sweeps: int) -> None:
        """Sweep, and then drop the causes that add nothing."""
        self._sweep(n_sweeps)
        self._now = self._weigh()
        while len(idle := np.intersect1d(self._chain.alive[self._now.own < MARGIN], self._causes.free)):
            # Two that do one job would each seem idle beside the other.
            own = self._now.own[np.searchsorted(self._chain.alive, idle)]
            for cause in idle[np.argsort(own)][: max(1, len(idle) // 2)]:
                self._kill(cause)
            self._sweep(1)
            self._now = self._weigh()

    def _weigh(self) -> Weighed:
        rows, columns, alive = self._chain.rows, self._chain.columns, self._chain.alive
        costs, size = np.zeros(len(alive)), len(rows.logits)
        for factor, other in (rows, columns), (columns, rows):
            laws = Conditionals(factor, other, alive)
            costs += laws.log_integrals().sum(1) + factor.collapsing()[alive]
        leak = columns.packed[size:, : columns.n_units]
        of_leak = (columns.log_priors()[size:] - np.log1p(rows.n_units * leak * (1 - leak)) / 2).sum()
        total = self._causes.log_likelihood() + COST_SHARE * (costs.sum() + of_leak) - MARGIN * len(alive)
        return Weighed(total, costs - laws.gains[:, 0].sum(1, dtype=float))

    def _saved(self) -> tuple[Arrays, np.ndarray, Weighed]:
        state = {name: each.copy() for name, each in self._chain.state().items() if "streams" not in name}
        return state, self._chain.alive, self._now

    def _restore(self, state: Arrays, alive: np.ndarray, now: Weighed) -> None:
        own, self._chain.alive, self._now = self._chain.state(), alive, now
        for name, value in state.items():
            own[name][...] = value
        self._chain.resume()

    def _made(self, move: Callable[[], None]) -> None:
        move()
        self._sweep(TRIAL_SWEEPS)
        self._now = self._weigh()

    def _tried(self, move: Callable[[], None]) -> bool:
        before = self._saved()
        self._made(move)
        if not (is_better := self._now.total > before[2].total):
            self._restore(*before)
        return is_better

    def _take_best(self, moves: list[Callable[[], None]]) -> None:
        before, outcomes = self._saved(), []
        for move in moves:
            self._restore(*before)
            self._made(move)
            outcomes.append(self._saved())
        self._restore(*max(outcomes, key=lambda outcome: outcome[2].total))

    def _living(self) -> np.ndarray:
        return np.intersect1d(self._chain.alive, self._causes.free)

    def _drop_redundant(self) -> int:
        weakest, count = self._chain.alive[np.argsort(self._now.own)], 0
        singles = [(each,) for each in weakest if each in self._causes.free]
        for causes in *self._pairs(ALIKE), *singles:
            if self._n_left and np.isin(causes, self._chain.alive).all():
                self._n_left -= 1
                count += self._tried(partial(self._merge if causes[1:] else self._kill, *causes))
        return count

    def _add_missing(self) -> int:
        count = n_failures = 0
        while n_failures < PATIENCE and len(self._living()) < len(self._causes.free):
            is_better = self._tried(self._split if n_failures % 2 and len(self._living()) else self._bear)
            count, n_failures = count + is_better, 0 if is_better else n_failures + 1
        return count

    def _pairs(self, least: float) -> list[tuple[int, int]]:
        """Of causes that are at least so alike, the most alike first. No label defines the second."""
        alive, alike = self._chain.alive, np.zeros(())
        for factor in self._chain.rows, self._chain.columns:
            values = factor.packed[alive, : factor.n_units].astype(float)
            values /= np.linalg.norm(values, axis=1, keepdims=True) + 1e-30
            alike = np.maximum(alike, values @ values.T)
        firsts, seconds = np.nonzero(np.triu((alike >= least) & np.isin(alive, self._causes.free), 1))
        order = np.argsort(-alike[firsts, seconds], kind="stable")[: len(alive)]
        return list(zip(alive[firsts[order]], alive[seconds[order]], strict=True))

    def _kill(self, cause: int) -> None:
        self._causes.silence(cause)
        self._chain.alive = self._chain.alive[self._chain.alive != cause]

    def _revived(self) -> int:
        cause = int(np.setdiff1d(self._causes.free, self._chain.alive)[0])
        self._chain.alive = np.union1d(self._chain.alive, [cause])
        return cause

    def _merge(self, kept: int, other: int) -> None:
        rows, within = self._chain.rows, self._causes.rows_of([kept, other])
        activities = rows.logits[[kept, other]].max(0) if within.any() else FULL
        self._kill(other)
        rows.assign(kept, activities)
        self._chain.columns.assign(kept, Conditionals(self._chain.columns, rows, kept).draw(self._chain.rng))

    def _bear(self) -> None:
        self._causes.launch([self._revived()], 1)

    def _split(self) -> None:
        """A cause is chosen by how many values it has."""
        living, chain = self._living(), self._chain
        sizes = 1.0 + np.prod(
            [(each.logits[living] > SILENT).sum(1) for each in (chain.rows, chain.columns)], 0
        )
        cause = int(chain.rng.choice(living, p=sizes / sizes.sum()))
        within = self._causes.rows_of([cause])
        self._causes.launch([cause, self._revived()], 2, within if within.any() else ~within)
