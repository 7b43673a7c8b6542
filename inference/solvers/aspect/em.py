"""EM for Aspect Bernoulli. Memberships are held as (component, row), block by block."""

from typing import Any

import numpy as np

from ppl_models import AspectBernoulli, BinaryMatrix

from ...runtime.backend import Backend
from ..accelerated_em import IDLE_SLOPE, Shares, accelerate, log_dirichlet, log_normaliser, momentum_after
from ..blocks import Blocks, Sums, library_of, on_device, on_host
from ..contract import Arrays, Ascent, Mode
from .slopes import slopes

FOLD_IN_STEPS = 400
# A row is left alone once a step moves the square root of none of its memberships further than this.
SETTLED = 2e-5


def find_mode(
    model: AspectBernoulli,
    data: BinaryMatrix,
    blocks: Blocks,
    backend: Backend,
    start: Arrays,
    ascent: Ascent,
) -> Mode:
    n_free = model.n_components - len(model.phantoms)
    pinned = start["profiles"][n_free:].astype(np.float32)
    profile_prior = np.array(model.profile_prior) * ascent.use_prior
    profile_counts = profile_prior.astype(np.float32)[:, None, None]
    gamma = float(np.prod(model.membership_prior or ())) * ascent.use_prior
    constant = data.shape[0] * log_normaliser(np.full(model.n_components, gamma)) if gamma else 0.0

    def step(state: tuple[Shares, list[Any]], momentum: float) -> tuple[float, Any]:
        columns, rows = state
        on_off = columns.ahead(momentum)
        profiles = np.concatenate([on_off[0], pinned])
        rows, (objective, by_column) = blocks.sweep(_step_rows, rows, momentum, profiles, gamma, backend)
        if ascent.use_prior:
            objective += constant + log_dirichlet(on_off, profile_prior)
        return objective, (
            columns.moved_to(on_off * (by_column[:, :n_free] + IDLE_SLOPE) + profile_counts),
            rows,
        )

    free = start["profiles"][:n_free].astype(np.float32)
    memberships = start["memberships"].T.astype(np.float32, order="C")
    state = (
        Shares.at(np.stack([free, 1 - free])),
        [Shares.at(on_device(memberships[:, rows], backend)) for rows in blocks.rows],
    )
    (columns, rows), momentum, trace, converged = accelerate(step, state, ascent, data.n_observed)
    params = {
        "profiles": np.concatenate([columns.ahead(momentum)[0], pinned], dtype=np.float64),
        "memberships": _joined([shares.ahead(momentum) for shares in blocks.fetch(rows)]),
    }
    return Mode(params, trace, converged)


def _step_rows(
    codes: Any, shares: Shares, momentum: float, profiles: np.ndarray, gamma: float, backend: Backend
) -> tuple[Shares, Sums]:
    memberships = shares.ahead(momentum)
    objective, by_row, by_column = slopes(codes, memberships, on_device(profiles, backend))
    if gamma:
        library = library_of(memberships)
        objective += gamma * float(library.log(memberships).sum(dtype=library.float64))
    return shares.moved_to(memberships * (by_row + IDLE_SLOPE) + gamma), (objective, on_host(by_column))


def fold_in(blocks: Blocks, backend: Backend, profiles: np.ndarray, gamma: np.ndarray) -> np.ndarray:
    """The memberships' mode (observation, component), given profiles and concentrations (component,)."""
    sizes = [rows.stop - rows.start for rows in blocks.rows]
    arrays = profiles.astype(np.float32), gamma.astype(np.float32)[:, None]
    return _joined(blocks.fetch(blocks.sweep(_settle_rows, sizes, *arrays, backend)[0]))


def _settle_rows(
    codes: Any, n_rows: int, profiles: np.ndarray, gamma: np.ndarray, backend: Backend
) -> tuple[Any, Sums]:
    """Each row has a momentum and a stopping point of its own, so that no row affects another."""
    profiles, gamma = on_device(profiles, backend), on_device(gamma, backend)
    shares = Shares.at(on_device(np.ones((len(profiles), n_rows), np.float32), backend))
    library = library_of(shares.roots)
    streak = library.zeros_like(shares.roots[0])
    moving = streak == 0
    for _ in range(FOLD_IN_STEPS):
        memberships = shares.ahead(momentum_after(streak))
        moved = shares.moved_to(
            memberships * (slopes(codes, memberships, profiles).by_row + IDLE_SLOPE) + gamma
        )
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
