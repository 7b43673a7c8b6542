"""The memberships of rows under profiles that are held. Each row has its own random numbers."""

import numpy as np

from ...runtime.kernels import uncounted
from ..cells import Entries, entries_of
from ..contract import Arrays
from ..kernels.lanes import (
    WIDTH,
    add_to,
    aligned_zeros,
    kernel,
    larger,
    load,
    load_one,
    padded,
    spread,
    store,
    uniform,
    where,
)
from ..kernels.row_generator import RowGenerator, next_poisson, next_uniform
from ..updaters import Conjugate
from .chains import in_groups

NO_ASPECT = -1
#: Zeros get no aspects in a column whose values are all below this. Two terms of the series of log(1 - p)
#: are then within 0.4% of it.
LIGHT = 0.1


class _Rows:
    def __init__(self, start: Arrays, prior: Conjugate, rng: RowGenerator) -> None:
        self._prior, self._rng, self._shares = prior, rng.rows_last(), start["memberships"].T.astype(float)

    def hold(self, shared: Arrays) -> None:
        self._prior.hold(shared)
        self._profiles = np.ascontiguousarray(shared["profiles"].T, np.float32)

    def _concentrations(self) -> tuple[np.ndarray, int, float]:
        """Of shape (component, row); and how many components share a total, and its concentration."""
        gamma, signal = np.broadcast_to(self._prior.concentration(), self._shares.shape), self._prior.signal
        return padded(gamma, 1), 0 if signal is None else self._prior.n_real, signal or 0.0


class CollapsedRows(_Rows):
    """Keeps every cell's aspect, with the memberships integrated out. ``signs`` are as for `SummedChain`."""

    def __init__(self, signs: np.ndarray, start: Arrays, prior: Conjugate, rng: RowGenerator) -> None:
        super().__init__(start, prior, rng)
        self.hold(start)
        self._streams = rng.streams()
        self.restart(signs, self._shares)

    def restart(self, signs: np.ndarray, shares: np.ndarray) -> None:
        """Draw the aspects of other cells, under these memberships (component, row)."""
        self._signs, self._counts = in_groups(signs), padded(0 * shares, 0)
        self._aspects = np.full(self._signs.shape, NO_ASPECT, np.int16)
        self._redraw((padded(shares + 1e-20, 1), 0, 0.0), 0, 1)

    def sweep(self, n_sweeps: int, *, tuning: bool = False) -> None:
        self._redraw(self._concentrations(), 1, n_sweeps)

    def draw(self) -> Arrays:
        return {"memberships": self._prior.draw(self._counts[:, : self._shares.shape[1]], self._rng).T}

    def _redraw(self, prior: tuple[np.ndarray, int, float], collapsed: int, n_sweeps: int) -> None:
        state = self._aspects, self._counts, self._streams
        _redraw(self._signs, self._profiles, *state, *prior, collapsed, n_sweeps)


@kernel
def _redraw(
    signs: np.ndarray,
    profiles: np.ndarray,
    aspects: np.ndarray,
    counts: np.ndarray,
    streams: np.ndarray,
    prior: np.ndarray,
    n_inner: int,
    signal: float,
    collapsed: int,
    n_sweeps: int,
) -> None:
    """Each lane is a row. If ``collapsed`` is 0, ``prior`` holds the memberships themselves."""
    (size, height), counted = counts.shape, spread(collapsed)
    own, gamma = aligned_zeros(size * WIDTH), aligned_zeros(size * WIDTH)
    cumulative = aligned_zeros(size * WIDTH)
    for group in range(len(signs)):
        inner_prior = spread(0)
        for k in range(size):
            store(own, k * WIDTH, load(counts, k * height + group * WIDTH))
            store(gamma, k * WIDTH, load(prior, k * height + group * WIDTH))
            inner_prior += load(gamma, k * WIDTH) * (k < n_inner)
        stream = streams[group]
        for step in range(n_sweeps * len(profiles)):
            column = step % len(profiles)
            cell = (group * signs.shape[1] + column) * WIDTH
            sign, old, label, n_inside = load(signs, cell), load(aspects, cell), spread(0), spread(0)
            for k in range(size):
                add_to(own, k * WIDTH, where(old == label, -1, 0))
                n_inside += load(own, k * WIDTH) * (k < n_inner)
                label += 1
            nesting = (n_inside + signal) / (n_inside + inner_prior) if n_inner else spread(1)
            running, floor = spread(0), 1 - larger(sign, 0)
            for k in range(size):
                share = counted * load(own, k * WIDTH) + load(gamma, k * WIDTH)
                chance = floor + sign * load_one(profiles, column * size + k) + 1e-15
                running += (share * nesting if k < n_inner else share) * chance
                store(cumulative, k * WIDTH, running)
            target, new, label = running * uniform(stream), spread(0), spread(0)
            for k in range(size - 1):
                new += where(load(cumulative, k * WIDTH) < target, 1, 0)
            new = where(sign == 0, NO_ASPECT, new)
            store(aspects, cell, new)
            for k in range(size):
                add_to(own, k * WIDTH, where(new == label, 1, 0))
                label += 1
        for k in range(size):
            store(counts, k * height + group * WIDTH, load(own, k * WIDTH))


class SparseRows(_Rows):
    """For nearly empty rows, given as a CSR array.

    The light zeros give the factor exp(-s.c - s'Ms / 2). Its first part is a sum over Poisson counts, as in
    `sparse_chain`, and a Metropolis step accounts for the second.
    """

    def __init__(self, codes: object, start: Arrays, prior: Conjugate, rng: RowGenerator) -> None:
        super().__init__(start, prior, rng)
        self._entries = entries_of(codes)
        self.hold(start)

    def hold(self, shared: Arrays) -> None:
        super().hold(shared)
        self._is_heavy = shared["profiles"].max(0) > LIGHT
        light = self._profiles * ~self._is_heavy[:, None]
        self._sums, self._products = light.sum(0, dtype=float), (light.T @ light).astype(float)

    def sweep(self, n_sweeps: int, *, tuning: bool = False) -> None:
        table, prior = (self._entries, self._profiles, self._is_heavy), self._concentrations()
        cost = _second_terms(*table, self._products, self._shares)
        for _ in range(n_sweeps):
            counts = _counts(*table, self._sums, self._shares, *prior, self._rng.states)
            trial = self._prior.draw(counts, self._rng)
            trial_cost = _second_terms(*table, self._products, trial)
            wins = trial_cost - cost < self._rng.standard_exponential(len(cost))
            self._shares, cost = np.where(wins, trial, self._shares), np.where(wins, trial_cost, cost)

    def draw(self) -> Arrays:
        return {"memberships": self._shares.T}


@kernel
def _second_terms(
    entries: Entries, profiles: np.ndarray, is_heavy: np.ndarray, products: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    (starts, slots, _, columns), (size, n_rows) = entries, shares.shape
    terms = np.zeros(n_rows)
    for row in range(n_rows):
        for k in range(size):
            for j in range(size):
                terms[row] += shares[k, row] * shares[j, row] * products[k, j] / 2
        for slot in slots[starts[row] : starts[row + 1]]:
            chance = 0.0
            for k in range(size * (not is_heavy[columns[slot]])):
                chance += shares[k, row] * profiles[columns[slot], k]
            terms[row] -= chance * chance / 2
    return terms


@uncounted
def _aspect(weights: np.ndarray, profile: np.ndarray, is_one: bool, level: float, room: np.ndarray) -> int:
    running = 0.0
    for k in range(len(weights)):
        running += weights[k] * ((profile[k] if is_one else 1 - profile[k]) + 1e-30)
        room[k] = running
    found = 0
    for k in range(len(weights) - 1):
        found += room[k] < level * running
    return found


@kernel
def _counts(
    entries: Entries,
    profiles: np.ndarray,
    is_heavy: np.ndarray,
    sums: np.ndarray,
    shares: np.ndarray,
    prior: np.ndarray,
    n_inner: int,
    signal: float,
    states: np.ndarray,
) -> np.ndarray:
    """Draw aspects and Poisson counts, and then the aspects again with the shares integrated out.

    That pass runs either way with equal chances, which makes the whole step reversible.
    """
    (starts, slots, codes, columns), (size, n_rows), heavy = entries, shares.shape, np.flatnonzero(is_heavy)
    counts, weights, room = np.zeros((size, n_rows)), np.empty(size), np.empty(size)
    cells, aspects = np.empty(len(profiles), np.int64), np.empty(len(profiles), np.int64)
    stored_by = np.full(len(profiles), -1)
    for row in range(n_rows):
        costs, n_cells = sums.copy(), 0
        for entry in range(starts[row], starts[row + 1]):
            column = columns[slots[entry]]
            stored_by[column] = row
            for k in range(size * (not is_heavy[column])):
                costs[k] -= profiles[column, k]
            if codes[entry] > 0:
                cells[n_cells], n_cells = column, n_cells + 1
        n_ones, highest = n_cells, costs.max()
        for column in heavy:
            if stored_by[column] != row:
                cells[n_cells], n_cells = column, n_cells + 1
        for k in range(size):
            weights[k] = shares[k, row]
            counts[k, row] = next_poisson(states, row, weights[k] * (highest - costs[k]))
        for at in range(n_cells):
            aspects[at] = _aspect(weights, profiles[cells[at]], at < n_ones, next_uniform(states, row), room)
            counts[aspects[at], row] += 1
        is_forward = next_uniform(states, row) < 0.5
        for step in range(n_ones):
            at, n_inside, inner_prior = step if is_forward else n_ones - 1 - step, 0.0, 0.0
            counts[aspects[at], row] -= 1
            for k in range(n_inner):
                n_inside, inner_prior = n_inside + counts[k, row], inner_prior + prior[k, row]
            nesting = (n_inside + signal) / (n_inside + inner_prior) if n_inner else 1.0
            for k in range(size):
                weights[k] = (counts[k, row] + prior[k, row]) * (nesting if k < n_inner else 1.0)
            aspects[at] = _aspect(weights, profiles[cells[at]], True, next_uniform(states, row), room)
            counts[aspects[at], row] += 1
    return counts
