"""An exact account of the zeros that visits almost none of them.

With h = -log(1 - a), a zero has the probability 1 - s.a = exp(-s.h) exp(g), where

    g = sum over j >= 2 of (s.a^j - (s.a)^j) / j = sum over j >= 2 of E[mean_i a[z_i]^j - prod_i a[z_i]] / j

for j aspects z_i drawn from s. The first factor multiplies out over all cells, into powers of 1 - a and an
exponential in s. Each term of g is positive, since a mean is at least a geometric mean, so exp(g) is the sum
over all outcomes of a Poisson process of events (j, z). Events are rarer than ones by a factor of about a.

An event is proposed at the rate s_k a_k^j / j by a leading aspect k, which draws j - 1 partners from s. It
is kept with the probability `remainder`. So it adds j counts to its row, and j ones to its leader's profile
value. Only the remainder is not conjugate.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...runtime.kernels import uncounted
from ..cells import Entries
from ..kernels.lanes import inlined, kernel

# The random walk's step on a logit, in standard deviations of the conjugate part.
STEP = 2.0


class Events(NamedTuple):
    """``columns`` and ``leaders`` are (event,). ``members`` (event, component) counts its aspects."""

    columns: np.ndarray
    leaders: np.ndarray
    members: np.ndarray


@inlined
def _uniform() -> float:
    # Numba keeps a generator of its own for each thread, apart from NumPy's.
    return np.random.random()  # noqa: NPY002


@uncounted
def remainder(members: Any, values: Any) -> float:
    """One less the ratio of the geometric to the plain mean of the members' values to the power j."""
    order, peak = 0, 0.0
    for k in range(len(members)):
        order += members[k]
        peak = max(peak, values[k] * (members[k] > 0))
    product, powers = 1.0, 0.0
    for k in range(len(members)):
        if members[k]:
            ratio = values[k] / peak
            product *= ratio if members[k] == 1 else ratio ** members[k]
            powers += members[k] * (ratio * ratio if order == 2 else ratio**order)
    return max(1 - product * order / powers, 0.0)


@inlined
def _pick(cumulative: Any) -> int:
    return min(np.searchsorted(cumulative, _uniform() * cumulative[-1], side="right"), len(cumulative) - 1)


@inlined
def _order(value: float) -> int:
    """A draw of j >= 2 in proportion to value^j / j."""
    while value > 0.5:
        order = np.random.logseries(value)  # noqa: NPY002
        if order > 1:
            return order
    left, order, power = _uniform() * (-math.log1p(-value) - value), 2, value * value
    while left > power / order and power > 1e-18:
        left, order, power = left - power / order, order + 1, power * value
    return order


@inlined
def _add_partners(members: Any, count: int, cumulative: Any) -> None:
    if count <= len(members):
        for _ in range(count):
            members[_pick(cumulative)] += 1
        return
    # A value near 1 can lead millions.
    for k in range(len(members) - 1, -1, -1):
        joined = np.random.binomial(count, 1 - cumulative[k - 1] / cumulative[k]) if k and count else count  # noqa: NPY002
        members[k] += joined
        count -= joined


@uncounted
def _is_entry(entries: Entries, row: int, column: int) -> bool:
    low, high = np.intp(entries.starts[row]), np.intp(entries.starts[row + 1])
    while low < high:
        middle = (low + high) // 2
        found = entries.columns[entries.slots[middle]]
        if found == column:
            return True
        low, high = (middle + 1, high) if found < column else (low, middle)
    return False


@kernel
def draw_events(
    entries: Entries,
    shares: np.ndarray,
    by_column: np.ndarray,
    rates: np.ndarray,
    counts: np.ndarray,
    seed: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The fields of `Events` for the zeros of some rows, whose ``counts`` (component, row) they add to.

    ``by_column`` holds the profiles (attribute, component), and ``rates`` (component, attribute) the running
    sums of h - a over the columns that take part.
    """
    np.random.seed(seed)  # noqa: NPY002
    size, n_rows = shares.shape
    totals, leading, joining = rates[:, -1].copy(), np.empty(size), np.empty(size)
    found, n_found = np.zeros((64, size + 2), np.int32), 0
    wait = -math.log1p(-_uniform())
    for row in range(n_rows):
        rate, share = 0.0, 0.0
        for k in range(size):
            rate, share = rate + shares[k, row] * totals[k], share + shares[k, row]
            leading[k], joining[k] = rate, share
        wait -= rate
        while wait < 0:
            wait -= math.log1p(-_uniform())
            leader = _pick(leading)
            column = _pick(rates[leader])
            members = found[n_found, 2:]
            members[:] = 0
            members[leader] = 1
            _add_partners(members, _order(by_column[column, leader]) - 1, joining)
            if _uniform() < remainder(members, by_column[column]) and not _is_entry(entries, row, column):
                for k in range(size):
                    counts[k, row] += members[k]
                found[n_found, 0], found[n_found, 1] = column, leader
                n_found += 1
                if n_found == len(found):
                    found = np.concatenate((found, found))
    return found[:n_found, 0].copy(), found[:n_found, 1].copy(), found[:n_found, 2:].copy()


@kernel
def tally(events: Events, ones: np.ndarray) -> np.ndarray:
    """Add the leaders' ones to counts (component, attribute). Return a mask of the values in any event."""
    involved = np.zeros(ones.shape, np.bool_)
    for event in range(len(events.columns)):
        for k in range(len(ones)):
            ones[events.leaders[event], events.columns[event]] += events.members[event, k]
            involved[k, events.columns[event]] |= events.members[event, k] > 0
    return involved


@kernel
def move_involved(
    events: Events, by_column: np.ndarray, betas: np.ndarray, proposals: np.ndarray, limits: Any, seed: int
) -> None:
    """Metropolis steps for the values (attribute, component) that are in events, sorted by column.

    The target is Beta(``betas``) times the events' remainders. ``proposals`` (free component, attribute) are
    draws of that Beta. A random walk follows, for values whose many events pull them away from it.
    """
    np.random.seed(seed)  # noqa: NPY002
    columns, members = events.columns, events.members
    present, trial, first = np.empty(len(columns)), np.empty(len(columns)), 0
    own = np.empty(len(columns), np.intp)
    while first < len(columns):
        column, stop = columns[first], first
        values = by_column[column]
        while stop < len(columns) and columns[stop] == column:
            present[stop] = remainder(members[stop], values)
            stop += 1
        for k in range(len(proposals)):
            n_own = 0
            for event in range(first, stop):
                own[n_own] = event
                n_own += members[event, k] > 0
            alpha, beta = betas[0, k, column], betas[1, k, column]
            for move in range(min(n_own, 2)):
                old, ratio = values[k], 1.0
                new = proposals[k, column]
                if move:
                    odds = math.exp(STEP * math.sqrt(1 / alpha + 1 / beta) * (2 * _uniform() - 1))
                    new = old * odds / (1 - old + old * odds)
                    if not limits[0] < new < limits[1]:
                        continue
                    ratio = math.exp(alpha * math.log(new / old) + beta * math.log1p((old - new) / (1 - old)))
                values[k] = new
                for event in own[:n_own]:
                    trial[event] = remainder(members[event], values)
                    ratio *= trial[event] / present[event]
                if _uniform() < ratio:
                    for event in own[:n_own]:
                        present[event] = trial[event]
                else:
                    values[k] = old
        first = stop
