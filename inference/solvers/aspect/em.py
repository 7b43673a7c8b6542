"""EM for Aspect Bernoulli. Memberships are held as (component, row), block by block."""

from typing import Any, NamedTuple

import numpy as np

from ...runtime.backend import Backend
from ..accelerated_em import IDLE_SLOPE, SMALLEST_SHARE, Shares, accelerate, momentum_after
from ..blocks import Blocks, Sums, library_of, on_device, on_host
from ..contract import Arrays, Ascent, Mode
from ..updaters.conjugate import Conjugate, Pull
from .slopes import Slopes, slopes

FOLD_IN_STEPS = 400
# A row is left alone once a step moves the square root of none of its memberships further than this.
SETTLED = 2e-5


class Pulls(NamedTuple):
    """The priors of the free profiles and of the memberships, and what their densities leave out."""

    columns: Pull
    rows: Pull
    constant: float = 0.0

    @classmethod
    def of(cls, columns: Conjugate, rows: Conjugate, use_prior: bool) -> "Pulls":
        constant = columns.log_normaliser() + rows.log_normaliser() if use_prior else 0.0
        return cls(columns.pull(use_prior), rows.pull(use_prior), constant)


def stepped(prior: Pull, memberships: Any, found: Slopes) -> Any:
    """`Pull.added_to` the counts that the slopes at these memberships stand for."""
    posterior = prior.added_to(memberships * (found.by_row + IDLE_SLOPE), memberships)
    if found.unsplit is not None:
        totals = (posterior * (found.unsplit != 0)).sum(0).clip(min=IDLE_SLOPE)
        posterior *= (1 + found.unsplit / totals).clip(min=SMALLEST_SHARE)
    return posterior


def find_mode(
    blocks: Blocks, backend: Backend, pulls: Pulls, n_free: int, start: Arrays, ascent: Ascent
) -> Mode:
    pinned, of_columns = (
        start["profiles"][n_free:].astype(np.float32),
        pulls.columns.at(slice(None), Backend()),
    )

    def step(state: tuple[Shares, list[Any]], momentum: float) -> tuple[float, Any]:
        columns, rows = state
        on_off = columns.ahead(momentum)
        profiles = np.concatenate([on_off[0], pinned])
        rows, (objective, by_column) = blocks.sweep(_step_rows, rows, momentum, profiles, backend)
        counts = on_off * (by_column[:, :n_free] + IDLE_SLOPE)
        objective += pulls.constant + of_columns.log_density(on_off)
        return objective, (columns.moved_to(of_columns.added_to(counts, on_off)), rows)

    free = start["profiles"][:n_free].astype(np.float32)
    memberships = start["memberships"].T.astype(np.float32, order="C")
    state = (
        Shares.at(np.stack([free, 1 - free])),
        [
            (Shares.at(on_device(memberships[:, rows], backend)), pulls.rows.at(rows, backend))
            for rows in blocks.rows
        ],
    )
    (columns, rows), momentum, trace, converged = accelerate(step, state, ascent, blocks.data.n_observed)
    params = {
        "profiles": np.concatenate([columns.ahead(momentum)[0], pinned], dtype=np.float64),
        "memberships": _joined([shares.ahead(momentum) for shares, _ in blocks.fetch(rows)]),
    }
    return Mode(params, trace, converged)


def _step_rows(
    codes: Any, state: tuple[Shares, Pull], momentum: float, profiles: np.ndarray, backend: Backend
) -> tuple[tuple[Shares, Pull], Sums]:
    shares, prior = state
    memberships = shares.ahead(momentum)
    found = slopes(codes, memberships, on_device(profiles, backend))
    moved = shares.moved_to(stepped(prior, memberships, found))
    return (moved, prior), (found.log_likelihood + prior.log_density(memberships), on_host(found.by_column))


def fold_in(blocks: Blocks, backend: Backend, profiles: np.ndarray, prior: Pull) -> np.ndarray:
    """The memberships' mode (observation, component), given the profiles."""
    states = [(rows.stop - rows.start, prior.at(rows, backend)) for rows in blocks.rows]
    return _joined(blocks.fetch(blocks.sweep(_settle_rows, states, profiles.astype(np.float32), backend)[0]))


def _settle_rows(
    codes: Any, state: tuple[int, Pull], profiles: np.ndarray, backend: Backend
) -> tuple[Any, Sums]:
    """Each row has a momentum and a stopping point of its own, so that no row affects another."""
    (n_rows, prior), profiles = state, on_device(profiles, backend)
    shares = Shares.at(on_device(np.ones((len(profiles), n_rows), np.float32), backend))
    library = library_of(shares.roots)
    streak = library.zeros_like(shares.roots[0])
    moving = streak == 0
    for _ in range(FOLD_IN_STEPS):
        memberships = shares.ahead(momentum_after(streak))
        moved = shares.moved_to(stepped(prior, memberships, slopes(codes, memberships, profiles)))
        pull = moved.roots - memberships**0.5
        streak = (streak + 1) * ((pull * (moved.roots - shares.roots)).sum(0) > 0)
        shares = Shares(library.where(moving, moved.roots, shares.roots), shares.roots)
        moving &= (abs(pull) > SETTLED).any(0)
        if not moving.any():
            break
    return shares.ahead(0.0), ()


def _joined(blocks: list[Any]) -> np.ndarray:
    memberships = np.concatenate([on_host(block).T for block in blocks], dtype=np.float64)
    return np.ascontiguousarray(memberships / memberships.sum(1, keepdims=True))
