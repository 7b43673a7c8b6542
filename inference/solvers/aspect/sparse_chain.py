"""The sampler for nearly empty tables. It is exact, and its work follows the ones.

Ones get aspects as usual, and so do the zeros of the few "heavy" columns. All other zeros come down to the
rare events of `zero_events` and the factor exp(-sum s.h). For a column that is a power of 1 - a. For a row
it is exp(-s.c), which is in proportion to exp(s.(max c - c)), a sum over Poisson counts. The rows'
prior is updated through those, and in every sweep `sparse_moves` moves the rows without them.
"""

from typing import Any, NamedTuple

import numpy as np

from ...runtime.backend import Backend
from ..blocks import Sums, blocks_of
from ..cells import Cells, Entries
from ..contract import Arrays
from ..kernels.draws import log_gammas, poissons
from ..kernels.lanes import padded, random_stream
from ..updaters import SWEEPS_PER_PRIOR_UPDATE, Priors
from ..updaters.shares import SharesFromCounts
from .sparse_counts import assign_ones, assign_zeros, sums_over_zeros
from .sparse_moves import Proposal, move_shares, reassign, shifts_for, zeros_of_rows
from .sparse_slopes import presence_phantom
from .zero_events import Events, draw_events, move_involved, tally

# The product of two values stays a normal float32, and 1 - a keeps a digit.
LIMITS = (1e-18, 1 - 1e-6)
# A column's zeros get aspects if more than this share of them would propose an event, which costs far more.
MOST_EVENTS = 0.005
# So do they in a sweep in which this many imagined cells of one aspect are all ones. Every other value has
# then seen a zero, which keeps it from 1, where an event would have millions of members.
TRIAL_CELLS = 8
# So many imagined cells hold a profile value still, to within rounding, while its prior moves.
HOLDING_CELLS = 10**9


class Counted(NamedTuple):
    """A block's ``aspects`` (entry,), and counts (component, row): of ones and events, and of heavy zeros."""

    aspects: np.ndarray
    counts: np.ndarray
    of_heavy: np.ndarray


class SparseChain:
    def __init__(
        self,
        cells: Cells,
        backend: Backend,
        start: Arrays,
        priors: Priors,
        n_free: int,
        rng: np.random.Generator,
    ) -> None:
        """The profiles of all but the first ``n_free`` components stay as they are."""
        self.priors, self.rng, self._backend, self._n_free = priors, rng, backend, n_free
        self._data, self._blocks = cells.data, blocks_of(cells, backend)
        self._profiles = start["profiles"].astype(np.float64)
        self._profiles[:n_free] = self._profiles[:n_free].clip(*LIMITS)
        memberships = start["memberships"].T.astype(np.float32).clip(min=LIMITS[0])
        self._memberships = [np.ascontiguousarray(memberships[:, rows]) for rows in self._blocks.rows]
        presence = presence_phantom(self._profiles[priors.rows.n_real :])
        self._presence = None if presence is None else priors.rows.n_real + presence
        self._choose_heavy()

    def sweep(self, n_sweeps: int, *, tuning: bool = False) -> None:
        for done in range(n_sweeps):
            moves_priors = done % SWEEPS_PER_PRIOR_UPDATE == 0
            if tuning and done % SWEEPS_PER_PRIOR_UPDATE == 0:
                self._choose_heavy()
            streaks = self._draw_heavy()
            light = self._light()
            rates = np.cumsum(-np.log1p(-light) - light, axis=1)
            profiles = self._profiles.astype(np.float32)
            shared = profiles, self._heavy, np.ascontiguousarray(light.T), rates, self._presence
            states = self._with_seeds(self._memberships)
            counted, (by_column, events) = self._blocks.sweep(_count_block, states, *shared)
            if self._n_free:
                by_column += np.stack([streaks, streaks < TRIAL_CELLS])
                self._draw_profiles(by_column, events, moves_priors, tuning)
            counted, hazards = self._blocks.fetch(counted), -np.log1p(-self._light()).astype(np.float32)
            if moves_priors:
                self._draw_rows(counted, hazards, tuning)
            self._move_rows(counted, hazards)

    def draw(self) -> Arrays:
        shares = np.hstack(self._memberships, dtype=np.float64)
        return {
            "profiles": self._profiles.copy(),
            "memberships": (shares / shares.sum(0)).T,
        } | self.priors.learned()

    def state(self) -> Arrays:
        blocks = {f"memberships/{place}": block for place, block in enumerate(self._memberships)}
        return blocks | {"profiles": self._profiles, "heavy": self._always_heavy} | self.priors.state()

    def resume(self) -> None:
        self.priors.resume()

    def _with_seeds(self, *parts: list[Any]) -> list[tuple[Any, ...]]:
        return [(*each, int(self.rng.integers(2**32))) for each in zip(*parts, strict=True)]

    def _light(self) -> np.ndarray:
        """The profiles as the events see them: with zeros for the heavy columns and the presence phantom."""
        light = self._profiles.clip(max=LIMITS[1])
        light[:, self._heavy] = 0
        if self._presence is not None:
            light[self._presence] = 0
        return light

    def _choose_heavy(self) -> None:
        """Any choice is exact, provided that it does not follow the state once tuning is over."""
        self._heavy, n_rows = np.empty(0, np.int64), self._data.shape[0]
        use, light = sum(block.sum(1) for block in self._memberships) / n_rows, self._light()
        n_zeros = self._data.column_observed - self._data.column_ones
        # The few zeros of a column would be lost to rounding in the difference of two large sums.
        self._always_heavy = (use @ (-np.log1p(-light) - light) > MOST_EVENTS) | (n_zeros < n_rows // 2)

    def _draw_heavy(self) -> np.ndarray:
        """Imagine cells of each value up to the first zero. Return their ones (component, attribute)."""
        levels, streaks = 1 - self.rng.random(self._profiles.shape), np.zeros(self._profiles.shape, np.int8)
        if self._presence is not None:
            levels[self._presence] = 1
        begun = np.nonzero(levels < self._profiles)
        streaks[begun] = (
            levels[begun][:, None] < self._profiles[begun][:, None] ** np.arange(1, 1 + TRIAL_CELLS)
        ).sum(1)
        self._heavy = np.flatnonzero(self._always_heavy | (streaks == TRIAL_CELLS).any(0))
        return streaks

    def _draw_profiles(
        self, counts: np.ndarray, by_block: list[Events], moves_priors: bool, tuning: bool
    ) -> None:
        joined = Events(*map(np.concatenate, zip(*by_block, strict=True)))
        order = np.argsort(joined.columns, kind="stable")
        events, free = Events(*(part[order] for part in joined)), self._profiles[: self._n_free]
        involved = tally(events, counts[0])[: self._n_free]
        if moves_priors and self.priors.columns.state():
            self._update_column_priors(counts, np.nonzero(involved), tuning)
        betas = counts[:, : self._n_free] + self.priors.columns.concentration()
        proposals = _dirichlet(betas, random_stream(self.rng))[0].astype(np.float64).clip(*LIMITS)
        np.copyto(free, proposals, where=~involved)
        by_column = np.ascontiguousarray(self._profiles.T)
        move_involved(events, by_column, betas, proposals, LIMITS, int(self.rng.integers(2**32)))
        free[:] = by_column.T[: self._n_free]

    def _update_column_priors(self, counts: np.ndarray, involved: tuple[Any, ...], tuning: bool) -> None:
        """The update integrates the profiles out, which the remainders of events do not allow."""
        ones, held = self.rng.binomial(HOLDING_CELLS, self._profiles[involved]), padded(counts, 0)
        places = (slice(None), *involved)
        held[places] = sides = np.stack([ones, HOLDING_CELLS - ones]) + counts[places]
        self.priors.columns.update(held, tuning)
        self._profiles[involved] = np.clip(
            self.rng.beta(*sides + self.priors.columns.concentration()[places]), *LIMITS
        )

    def _draw_rows(self, counted: list[Counted], hazards: np.ndarray, tuning: bool) -> None:
        """With the Poisson counts, the shares are conjugate, and their prior can move without them."""
        states = self._with_seeds(self._memberships, [each.counts + each.of_heavy for each in counted])
        by_row = self._blocks.fetch(self._blocks.sweep(_complete_block, states, hazards, self._presence)[0])
        if isinstance(self.priors.rows, SharesFromCounts):
            self._update_row_priors(self.priors.rows, np.hstack(by_row), tuning)
        self._draw_memberships(by_row)

    def _move_rows(self, counted: list[Counted], hazards: np.ndarray) -> None:
        rows, gamma = self.priors.rows, self.priors.rows.concentration().astype(np.float32)
        profiles = self._profiles[: rows.n_real].astype(np.float32)
        costs = hazards[: rows.n_real].copy()
        costs[:, self._heavy] = profiles[:, self._heavy]
        gammas = [gamma[:, block] if gamma.shape[1] > 1 else gamma for block in self._blocks.rows]
        states = self._with_seeds(self._memberships, counted, gammas)
        shared = profiles, costs, self._heavy, self._presence, rows.signal
        self._memberships = self._blocks.fetch(self._blocks.sweep(_move_block, states, *shared)[0])

    def _update_row_priors(self, rows: SharesFromCounts, counts: np.ndarray, tuning: bool) -> None:
        """Under a presence phantom, each row's power of 1 - r is first written as a sum over more counts."""
        if self._presence is None:
            return rows.update(counts, tuning)
        shares = _without(np.hstack(self._memberships, dtype=np.float64), self._presence)
        kept = np.delete(np.hstack(self._memberships), self._presence, 0).sum(0).clip(1e-6, 1)
        power = self._data.row_observed - counts.sum(0, dtype=np.int64)
        more = self.rng.multinomial(power.clip(min=0), shares.T).T.astype(np.float32)
        more[self._presence, power < 0] = self.rng.negative_binomial(-power[power < 0], kept[power < 0])
        if self.priors.rows.signal is None:
            return rows.update(counts + more, tuning)
        unsplit, more[: self.priors.rows.n_real] = more[: self.priors.rows.n_real].sum(0), 0
        return rows.update(counts + more, tuning, unsplit)

    def _draw_memberships(self, by_row: list[np.ndarray]) -> None:
        gamma, n_real, signal = (
            self.priors.rows.concentration().astype(np.float32),
            self.priors.rows.n_real,
            self.priors.rows.signal,
        )

        def draw(task: tuple[slice, np.ndarray, int]) -> np.ndarray:
            rows, counts, seed = task
            stream = random_stream(np.random.default_rng(seed))
            shapes = outer = counts + (gamma[:, rows] if gamma.shape[1] > 1 else gamma)
            if signal is not None:
                outer = np.vstack([counts[:n_real].sum(0) + np.float32(signal), shapes[n_real:]])
            if self._presence is None:
                shares = _dirichlet(outer, stream)
            else:
                place = self._presence - len(shapes) + len(outer)
                others, power = np.delete(outer, place, 0), self._data.row_observed[rows] - counts.sum(0)
                kept, written = _dirichlet(np.stack([others.sum(0) + power, outer[place]]), stream)
                shares = np.insert(kept * _dirichlet(others, stream), place, written, 0)
            if signal is not None:
                shares = np.vstack([shares[0] * _dirichlet(shapes[:n_real], stream), shares[1:]])
            return np.maximum(shares, np.float32(LIMITS[0]), order="C")

        self._memberships = self._backend.map(draw, self._with_seeds(self._blocks.rows, by_row))


def _dirichlet(shapes: np.ndarray, stream: np.ndarray) -> np.ndarray:
    """Draws in float32 along the first axis."""
    logs = log_gammas(padded(shapes, 1), stream)[..., : shapes.shape[-1]]
    logs -= logs.max(0)
    weights = np.exp(np.maximum(logs, np.float32(np.log(LIMITS[0])), out=logs))
    return np.divide(weights, weights.sum(0), out=weights)


def _without(memberships: np.ndarray, presence: int | None) -> np.ndarray:
    """The shares (component, row) among all but the presence phantom."""
    if presence is None:
        return memberships
    shares = memberships * (np.arange(len(memberships)) != presence)[:, None]
    return shares / shares.sum(0)


def _count_block(
    entries: Entries,
    state: tuple[np.ndarray, int],
    profiles: np.ndarray,
    heavy: np.ndarray,
    light: np.ndarray,
    rates: np.ndarray,
    presence: int | None,
) -> tuple[Counted, Sums]:
    (memberships, seed), shares = state, _without(state[0], presence)
    stream = random_stream(np.random.default_rng(seed))
    aspects, by_row, by_column = assign_ones(entries, memberships, shares, profiles, stream)
    counted = Counted(aspects, by_row, np.zeros_like(by_row))
    assign_zeros(entries, heavy, memberships, profiles, stream, counted.of_heavy, by_column[1])
    return counted, (by_column, [Events(*draw_events(entries, shares, light, rates, by_row, seed))])


def _move_block(
    entries: Entries,
    state: tuple[np.ndarray, Counted, np.ndarray, int],
    profiles: np.ndarray,
    hazards: np.ndarray,
    heavy: np.ndarray,
    presence: int | None,
    signal: float | None,
) -> tuple[np.ndarray, Sums]:
    """The shares move among all but the presence phantom, whose own stays."""
    (memberships, (aspects, counts, _), gamma, seed), n_real = state, len(profiles)
    stream, n_rows = random_stream(np.random.default_rng(seed)), memberships.shape[1]
    moving = [k for k in range(len(memberships)) if k != presence]
    shares = padded(_without(memberships, presence)[moving], 1)
    gamma, counts = padded(np.broadcast_to(gamma, counts.shape), 1)[moving], padded(counts, 0)[moving]
    costs, is_zero = zeros_of_rows(entries, hazards, heavy, shares.shape[1])
    costs, of_real = padded(costs, 0), (gamma[:n_real], counts[:n_real])
    rates = costs * shares[:n_real].sum(0)
    shifts = shifts_for(rates, *of_real)
    reassign(entries, aspects, profiles, *of_real, rates + shifts, stream)
    proposal = Proposal(np.add(*of_real), costs, shifts, is_zero)
    outer = gamma[n_real:] + counts[n_real:]
    if len(outer):
        outer = np.vstack([counts[:n_real].sum(0) + (signal or gamma[:n_real].sum(0)), outer])
    move_shares(proposal, np.ascontiguousarray(profiles[:, heavy].T), outer, shares, stream)
    moved = np.maximum(shares[:, :n_rows], np.float32(LIMITS[0]))
    if presence is None:
        return moved, ()
    moved = np.maximum(moved * memberships[moving].sum(0), np.float32(LIMITS[0]))
    return np.insert(moved, presence, memberships[presence], 0), ()


def _complete_block(
    entries: Entries, state: tuple[np.ndarray, np.ndarray, int], hazards: np.ndarray, presence: int | None
) -> tuple[np.ndarray, Sums]:
    """Add the Poisson counts that stand for exp(-s.c)."""
    (memberships, counts, seed), costs = state, sums_over_zeros(entries, hazards)
    rates = padded(_without(memberships, presence) * (costs.max(0) - costs), 0)
    return counts + poissons(rates, random_stream(np.random.default_rng(seed)), seed)[
        :, : counts.shape[1]
    ], ()
