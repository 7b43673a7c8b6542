"""The samplers of Aspect Bernoulli that visit every cell.

The aspects of the zeros say little, yet they pin a row's memberships and a column's profiles to their last
values. So aspects are drawn only to update the learned priors, and rows and columns then move without them.
"""

from typing import Any

import numpy as np
from scipy.special import expit

from ppl_models import BinaryMatrix

from ..blocks import Blocks, Sums
from ..contract import Arrays
from ..kernels.draws import log_gammas
from ..kernels.lanes import (
    WIDTH,
    add_to,
    aligned_zeros,
    kernel,
    load,
    load_one,
    padded,
    random_stream,
    spread,
    store,
    total,
    uniform,
    where,
)
from ..updaters import Priors
from .following import Following
from .fullness import Fullness, has_ridge
from .resplit import resplit
from .summed_moves import move_columns, move_rows

#: A round moves at most this many real components, chosen at random, so its cost stays linear in K.
MOST_LINES = 6
ROUNDS = 2
#: Of a try at another mode for each sweep. It costs about as much as a sweep.
RESPLIT_CHANCE = 1 / 16
NO_LINES = np.empty(0, np.int64)


class Counts:
    """What the samplers keep: the cells counted by aspect, from which the parameters are drawn."""

    def __init__(self, start: Arrays, priors: Priors, n_free: int, rng: np.random.Generator) -> None:
        """The profiles of all but the first ``n_free`` components stay as they are."""
        (n_rows, size), n_columns = start["memberships"].shape, start["profiles"].shape[1]
        self.shape, self.priors, self.n_free, self.rng = (n_rows, n_columns), priors, n_free, rng
        self.fixed = start["profiles"][n_free:]
        self.by_row, self.by_column = (
            padded(np.zeros((size, n_rows)), 0),
            padded(np.zeros((2, size, n_columns)), 0),
        )

    def draw(self) -> Arrays:
        (n_rows, n_columns), profiles = self.shape, self.fixed
        memberships = self.priors.rows.draw(self.by_row[:, :n_rows], self.rng)
        if self.n_free:
            free = self.priors.columns.draw(self.by_column[:, : self.n_free, :n_columns], self.rng)
            profiles = np.concatenate([free[0], self.fixed])
        return {"profiles": profiles, "memberships": memberships.T} | self.priors.learned()

    def resume(self) -> None:
        self.priors.resume()


def as_priors(params: Arrays) -> tuple[np.ndarray, np.ndarray]:
    profiles = params["profiles"]
    return padded(params["memberships"].T, 1), padded(np.stack([profiles, 1 - profiles]), 1)


class StreamingChain(Counts):
    """For tables too large to keep aspects: draws them block by block from the parameters, and counts."""

    def __init__(
        self, blocks: Blocks, start: Arrays, priors: Priors, n_free: int, rng: np.random.Generator
    ) -> None:
        super().__init__(start, priors, n_free, rng)
        self._blocks, self._params = (
            blocks,
            {name: start[name].astype(float) for name in ("profiles", "memberships")},
        )

    def sweep(self, n_sweeps: int, *, tuning: bool = False) -> None:
        for _ in range(n_sweeps):
            memberships, profiles = self._params["memberships"], self._params["profiles"]
            states = [(memberships[rows], random_stream(self.rng)) for rows in self._blocks.rows]
            by_row, (self.by_column,) = self._blocks.sweep(_count_block, states, profiles)
            self.by_row = np.concatenate(self._blocks.fetch(by_row), axis=1)
            self.priors.update(self.by_row, self.by_column, tuning)
            self._params = super().draw()

    def draw(self) -> Arrays:
        return dict(self._params)

    def state(self) -> Arrays:
        return {name: self._params[name] for name in ("profiles", "memberships")} | self.priors.state()


def _count_block(codes: np.ndarray, state: tuple[Any, Any], profiles: np.ndarray) -> tuple[np.ndarray, Sums]:
    memberships, stream = state
    row_prior, column_prior = as_priors({"memberships": memberships, "profiles": profiles})
    by_row, by_column = np.zeros_like(row_prior), np.zeros_like(column_prior)
    count_aspects(padded(codes, -1, np.int8), row_prior, column_prior, by_row, by_column, stream.copy())
    return by_row[:, : len(memberships)], (by_column,)


class SummedChain(Counts):
    """Three bytes a cell."""

    def __init__(
        self, data: BinaryMatrix, start: Arrays, priors: Priors, n_free: int, rng: np.random.Generator
    ) -> None:
        super().__init__(start, priors, n_free, rng)
        self._stream = random_stream(rng)
        codes = data.codes()
        self.restart(codes[None], signs_of(codes)[None], start)
        self._logs = np.zeros((len(self.by_row) + 1, self.by_row.shape[1]), np.float32)
        self._odds = np.zeros_like(self._chances[0, : self.n_free])
        self._row_prior = np.ones_like(self._logs)
        self._column_prior = np.ones_like(self._chances[:, : self.n_free], order="C")
        self._fullness = Fullness(priors, rng) if has_ridge(priors, self.fixed) else None
        self._count()
        self._draw_parameters()

    def restart(self, codes: np.ndarray, signs: np.ndarray, params: Arrays) -> None:
        """Go on from these parameters. Aspects are drawn for the ``codes`` (layer, row, column).

        The moves see ``signs`` of that shape. With P a cell's probability, a negative one stands for the
        likelihood 1 + sign P, and a positive one for 1 - sign (1 - P). So a zero is -1 and a missing cell 0.
        """
        self._memberships, self._chances = as_priors(params)
        self._codes = padded(codes, -1, np.int8)
        self._by_rows = np.concatenate([in_groups(layer) for layer in signs], 1)
        self._by_columns = np.concatenate([in_groups(layer.T) for layer in signs], 1)

    def sweep(self, n_sweeps: int, *, tuning: bool = False) -> None:
        for _ in range(n_sweeps):
            self._count()
            self.priors.update(self.by_row, self.by_column, tuning)
            self._draw_parameters()
            self._move_fullness(tuning)
            for _ in range(ROUNDS):
                self._move_rows(self._row_lines())
                self._move_columns(self.rng.permutation(self.n_free)[:MOST_LINES])
            if self.priors.rows.leads_shares:
                self._move_terms(tuning)

    def cross(self, n_sweeps: int) -> None:
        n_movable = min(self.n_free, self.priors.rows.n_real)
        if n_movable > 1 and all(each.is_exact for each in self.priors):
            for _ in range(self.rng.binomial(n_sweeps, RESPLIT_CHANCE)):
                merged = self.rng.permutation(n_movable)[: self.rng.integers(2, 4)]
                resplit(self._codes[0], self._memberships, self._chances, merged, self.priors, self.rng)

    def draw(self) -> Arrays:
        n_rows, n_columns = self.shape
        shares = self._memberships[:, :n_rows].astype(np.float64)
        profiles = np.concatenate([expit(self._odds[:, :n_columns], dtype=np.float64), self.fixed])
        return {"profiles": profiles, "memberships": (shares / shares.sum(0)).T} | self.priors.learned()

    def state(self) -> Arrays:
        own = {"memberships": self._memberships, "chances": self._chances, "stream": self._stream}
        return own | self.priors.state() | (self._fullness.state() if self._fullness else {})

    @property
    def _n_inner(self) -> int:
        return len(self.by_row) if self.priors.rows.signal is None else self.priors.rows.n_real

    def _count(self) -> None:
        state = self._memberships, self._chances, self.by_row, self.by_column
        self.by_row[:], self.by_column[:] = 0, 0
        for layer in self._codes:
            count_aspects(layer, *state, self._stream)

    def _for_layers(self, values: np.ndarray) -> np.ndarray:
        return values if len(self._codes) == 1 else np.tile(values, len(self._codes))

    def _read_priors(self) -> None:
        rows = self.priors.rows
        self._row_prior[:-1, : self.shape[0]], self._row_prior[-1] = rows.concentration(), rows.signal or 1
        self._summed_prior = self.priors.columns.summed()

    def _draw_parameters(self) -> None:
        self._read_priors()
        shapes = self._row_prior.copy()
        shapes[:-1] += self.by_row
        shapes[-1] += self.by_row[: self._n_inner].sum(0)
        self._logs = log_gammas(shapes, self._stream)
        self._column_prior[:, :, : self.shape[1]] = self.priors.columns.concentration()
        ones, zeros = log_gammas(self._column_prior + self.by_column[:, : self.n_free], self._stream)
        self._odds = ones - zeros
        self._settle_rows()
        self._settle_columns()

    def _move_fullness(self, tuning: bool) -> None:
        n_rows, n_columns = self.shape
        values = self._codes[..., :n_columns], self._logs[:, :n_rows], self._odds[:, :n_columns]
        if self._fullness and self._fullness.move(*values, tuning):
            self._read_priors()
            self._settle_rows()
            self._settle_columns()

    def _move_terms(self, tuning: bool) -> None:
        rows, n_rows = self.priors.rows, self.shape[0]

        def concentrations() -> np.ndarray:
            gamma = rows.concentration()
            return gamma if rows.signal is None else np.vstack([gamma, np.full(n_rows, rows.signal)])

        logs = self._logs[: len(gamma := concentrations()), :n_rows]
        family = Following(self._by_rows, self._chances[0], logs, gamma, self._n_inner, self.rng)
        rows.move_with_shares(family, tuning)
        logs[:] = family.logs(concentrations())
        self._row_kernel(NO_LINES)

    def _row_lines(self) -> np.ndarray:
        n_inner = self._n_inner
        # Two shares have one degree of freedom, and a single one has none.
        count = min(MOST_LINES, n_inner if n_inner > 2 else n_inner - 1)
        lines = np.arange(len(self.by_row))
        self.rng.shuffle(lines[:n_inner])
        return lines if count == n_inner else np.concatenate([lines[:count], lines[n_inner:]])

    def _move_rows(self, lines: np.ndarray) -> None:
        if self.priors.rows.is_exact:
            return self._row_kernel(lines)
        for line in lines:
            self._row_kernel(line[None])
            self._settle_rows()

    def _move_columns(self, lines: np.ndarray) -> None:
        if self.priors.columns.is_exact:
            return self._column_kernel(lines)
        for line in lines:
            self._column_kernel(line[None])
            self._settle_columns()

    def _settle_rows(self) -> None:
        """Let the prior judge the latest move. With no line to move, a kernel just fills in the shares."""
        logs = self._logs[:-1, : self.shape[0]]
        logs[:] = self.priors.rows.accepted(logs)
        self._row_kernel(NO_LINES)

    def _settle_columns(self) -> None:
        if not self.priors.columns.is_exact:
            odds = self._odds[:, : self.shape[1]]
            odds[:] = np.subtract(*self.priors.columns.accepted(np.stack([odds, 0 * odds])))
        self._column_kernel(NO_LINES)

    def _row_kernel(self, lines: np.ndarray) -> None:
        rows = self._by_rows, self._logs, self._row_prior, self._n_inner
        move_rows(*rows, self._for_layers(self._chances[0]), lines, self._stream, self._memberships)

    def _column_kernel(self, lines: np.ndarray) -> None:
        columns = self._by_columns, self._odds, self._summed_prior
        move_columns(*columns, self._for_layers(self._memberships), lines, self._stream, self._chances)


def signs_of(codes: np.ndarray) -> np.ndarray:
    return np.where(codes < 0, 0, 2 * codes - 1).astype(np.int8)


def in_groups(signs: np.ndarray) -> np.ndarray:
    """As (group of rows, padded column, lane)."""
    signs = padded(padded(signs, 0, signs.dtype.type).T, 0, signs.dtype.type)
    return np.ascontiguousarray(signs.reshape(len(signs), -1, WIDTH).transpose(1, 0, 2))


@kernel
def count_aspects(
    codes: np.ndarray,
    memberships: np.ndarray,
    chances: np.ndarray,
    by_row: np.ndarray,
    by_column: np.ndarray,
    stream: np.ndarray,
) -> None:
    """Add to ``by_row`` and ``by_column`` for the ``codes`` (row, padded column).

    ``memberships`` and ``by_row`` are (component, padded row). The ``chances`` of a one and of a zero, and
    ``by_column``, are (2, component, padded column).
    """
    (n_components, height), width, zeros = memberships.shape, codes.shape[1], chances[0].size
    cumulative, tally = aligned_zeros(n_components * WIDTH), aligned_zeros(n_components * WIDTH)
    for row in range(len(codes)):
        for column in range(0, width, WIDTH):
            x, running = load(codes, row * width + column), spread(0)
            for k in range(n_components):
                at = k * width + column
                chance = where(x > 0, load(chances, at), load(chances, zeros + at))
                running += load_one(memberships, k * height + row) * chance
                store(cumulative, k * WIDTH, running)
            # A cell that no aspect can explain in float32 goes to the last one.
            target, waiting = running * uniform(stream), where(x < 0, 0, 1)
            for k in range(n_components):
                taken = waiting
                if k < n_components - 1:
                    taken = where(load(cumulative, k * WIDTH) > target, waiting, 0)
                waiting -= taken
                add_to(tally, k * WIDTH, taken)
                add_to(by_column, k * width + column, taken * x)
                add_to(by_column, zeros + k * width + column, taken - taken * x)
        for k in range(n_components):
            by_row[k, row] += total(load(tally, k * WIDTH))
            store(tally, k * WIDTH, spread(0))
