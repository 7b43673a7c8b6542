"""EM for Aspect Bernoulli. Memberships are held as (component, row), block by block."""

from typing import Any, NamedTuple

import numpy as np

from ppl_models import AspectBernoulli, BinaryMatrix

from ...runtime.backend import Backend
from ..accelerated_em import (
    IDLE_SLOPE,
    SMALLEST_SHARE,
    Shares,
    accelerate,
    log_dirichlet,
    log_normaliser,
    momentum_after,
)
from ..blocks import Blocks, Sums, library_of, on_device, on_host
from ..contract import Arrays, Ascent, Mode
from ..sampled_priors import ConjugatePriors
from .slopes import Slopes, slopes

FOLD_IN_STEPS = 400
# A row is left alone once a step moves the square root of none of its memberships further than this.
SETTLED = 2e-5


class RowPrior(NamedTuple):
    """The memberships' prior as EM uses it. See `ConjugatePriors`; maximum likelihood has zeros."""

    gamma: Any
    signal: float | None
    n_real: int

    @classmethod
    def of(cls, priors: ConjugatePriors, use_prior: bool) -> "RowPrior":
        if use_prior:
            return cls(priors.of_rows().astype(np.float32), priors.signal, priors.n_real)
        if priors.members is None:
            return cls(np.zeros((len(priors.gamma), 1), np.float32), None, priors.n_real)
        # Labels are data, so they hold under maximum likelihood too.
        gamma = np.zeros((len(priors.gamma), priors.members.shape[1]), np.float32)
        gamma[: priors.n_real] = priors.of_rows()[: priors.n_real] * priors.members.any(0)
        return cls(gamma, None if priors.signal is None else 0.0, priors.n_real)

    def at(self, rows: slice, backend: Backend) -> "RowPrior":
        return self._replace(
            gamma=on_device(self.gamma[:, rows] if self.gamma.shape[1] > 1 else self.gamma, backend)
        )

    def log_density(self, memberships: Any) -> float:
        """Of memberships (component, row) in softmax coordinates, but for the normaliser."""
        library, real = library_of(memberships), slice(self.n_real)
        if self.gamma.shape[1] > 1:
            # A label's concentration would magnify the rounding of a share near 1.
            memberships = library.asarray(memberships, dtype=library.float64)
            memberships = memberships / memberships.sum(0)
        density = (self.gamma * library.log(memberships)).sum(dtype=library.float64)
        if self.signal is not None:
            excess = self.signal - self.gamma[real].sum(0, dtype=library.float64)
            density += (excess * library.log(memberships[real].sum(0))).sum()
        return float(density)

    def added_to(self, counts: Any) -> Any:
        """What the best memberships (component, row) are proportional to, given expected counts."""
        posterior = counts + self.gamma
        if self.signal is not None:
            inner = posterior[: self.n_real]
            inner *= (counts[: self.n_real].sum(0) + self.signal) / inner.sum(0)
        return posterior

    def stepped(self, memberships: Any, found: Slopes) -> Any:
        """`added_to` the counts that the slopes at these memberships stand for."""
        posterior = self.added_to(memberships * (found.by_row + IDLE_SLOPE))
        if found.unsplit is not None:
            totals = (posterior * (found.unsplit != 0)).sum(0).clip(min=IDLE_SLOPE)
            posterior *= (1 + found.unsplit / totals).clip(min=SMALLEST_SHARE)
        return posterior


def find_mode(
    model: AspectBernoulli,
    data: BinaryMatrix,
    blocks: Blocks,
    backend: Backend,
    start: Arrays,
    ascent: Ascent,
) -> Mode:
    priors = ConjugatePriors(model, data, start)
    n_free, row_prior = priors.n_free, RowPrior.of(priors, ascent.use_prior)
    pinned = start["profiles"][n_free:].astype(np.float32)
    profile_counts = priors.of_columns().astype(np.float32) * ascent.use_prior
    constant = log_normaliser(priors.of_columns()) + priors.log_normaliser_of_rows(data.shape[0])

    def step(state: tuple[Shares, list[Any]], momentum: float) -> tuple[float, Any]:
        columns, rows = state
        on_off = columns.ahead(momentum)
        profiles = np.concatenate([on_off[0], pinned])
        rows, (objective, by_column) = blocks.sweep(_step_rows, rows, momentum, profiles, backend)
        if ascent.use_prior:
            objective += constant + log_dirichlet(on_off, profile_counts)
        return objective, (
            columns.moved_to(on_off * (by_column[:, :n_free] + IDLE_SLOPE) + profile_counts),
            rows,
        )

    free = start["profiles"][:n_free].astype(np.float32)
    memberships = start["memberships"].T.astype(np.float32, order="C")
    state = (
        Shares.at(np.stack([free, 1 - free])),
        [
            (Shares.at(on_device(memberships[:, rows], backend)), row_prior.at(rows, backend))
            for rows in blocks.rows
        ],
    )
    (columns, rows), momentum, trace, converged = accelerate(step, state, ascent, data.n_observed)
    params = {
        "profiles": np.concatenate([columns.ahead(momentum)[0], pinned], dtype=np.float64),
        "memberships": _joined([shares.ahead(momentum) for shares, _ in blocks.fetch(rows)]),
    }
    return Mode(params, trace, converged)


def _step_rows(
    codes: Any, state: tuple[Shares, RowPrior], momentum: float, profiles: np.ndarray, backend: Backend
) -> tuple[tuple[Shares, RowPrior], Sums]:
    shares, prior = state
    memberships = shares.ahead(momentum)
    found = slopes(codes, memberships, on_device(profiles, backend))
    moved = shares.moved_to(prior.stepped(memberships, found))
    return (moved, prior), (found.log_likelihood + prior.log_density(memberships), on_host(found.by_column))


def fold_in(blocks: Blocks, backend: Backend, profiles: np.ndarray, prior: RowPrior) -> np.ndarray:
    """The memberships' mode (observation, component), given the profiles."""
    states = [(rows.stop - rows.start, prior.at(rows, backend)) for rows in blocks.rows]
    return _joined(blocks.fetch(blocks.sweep(_settle_rows, states, profiles.astype(np.float32), backend)[0]))


def _settle_rows(
    codes: Any, state: tuple[int, RowPrior], profiles: np.ndarray, backend: Backend
) -> tuple[Any, Sums]:
    """Each row has a momentum and a stopping point of its own, so that no row affects another."""
    (n_rows, prior), profiles = state, on_device(profiles, backend)
    shares = Shares.at(on_device(np.ones((len(profiles), n_rows), np.float32), backend))
    library = library_of(shares.roots)
    streak = library.zeros_like(shares.roots[0])
    moving = streak == 0
    for _ in range(FOLD_IN_STEPS):
        memberships = shares.ahead(momentum_after(streak))
        moved = shares.moved_to(prior.stepped(memberships, slopes(codes, memberships, profiles)))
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
