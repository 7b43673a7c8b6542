"""The updaters of `TwoHumps`. Given which hump each value has, its prior is a Beta."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaln, expit, log_expit, logit

from ppl_models.priors import TwoHumps
from ppl_models.priors.humps import LEAST_CONCENTRATION, SHARE_COUNT

from ..cells import Cells, is_nearly_empty
from ..contract import Arrays
from ..kernels.lanes import padded, random_stream
from ..regression.families import Choices, Lead
from ..regression.sampler import SHORTENING, Regression
from . import hump_moves as moves
from . import hump_paths as paths
from .conjugate import Conjugate, Place, beta_worth

#: A leap costs about as much as a sweep of this many rows, and a sweep's overhead this many cells.
ROWS_PER_LEAP, OVERHEAD_CELLS = 15, 20_000
#: With fewer leaps than the second, a path would hardly move the weights, and leaves them to single steps.
FEWEST_LEAPS, LEAPS_FOR_WEIGHTS, MOST_LEAPS = 3, 8, 32
#: In the standard deviations that the others leave a value. Along their ridges they reach much further.
PATH_LENGTH, FIRST_STEP, LONGEST_STEP = 10.0, 0.25, 0.7
TARGET_ACCEPTANCE = 0.7
#: The share of each new measurement in the steps' shape and length, while they are tuned.
ADAPTATION = 0.1
EVIDENCE = slice(paths.LOW, paths.HIGH + 1)
#: The place of each weight's spread.
SPREADS = np.array([[moves.SPREAD], [moves.SPREAD], [moves.ODDS_SPREAD]])


class HeldHumps(Conjugate):
    """For an ascent, which takes the Beta with the humps' mean and variance.

    A sharp hump would hold values wherever they began, and empty the components that have few rows.
    """

    def _read(self, law: Any) -> None:
        mean = law.mean.numpy()
        self._concentration = np.stack([mean, 1 - mean]) * beta_worth(mean, law.variance.numpy())


class Raised(NamedTuple):
    """Humps whose means are larger by a ``factor``, with their values' log-odds (component, column)."""

    factor: float
    point: np.ndarray
    odds: np.ndarray
    #: In the log density of the prior and its values, with the Jacobian.
    gain: float


class HumpsFromCounts(Conjugate):
    """The counts are float32, with their last axis padded. ``tied`` keeps one share for all components."""

    def __init__(self, place: Place, start: Arrays, tied: bool, rng: np.random.Generator) -> None:
        super().__init__(place, {})
        prior, values, self._n_columns = place.prior, place.free_values(start), place.data.shape[1]
        assert isinstance(prior, TwoHumps)
        level, gap, low, high, *spreads = (values[name] for name in prior.scalars)
        ends = np.array([[level - gap / 2], [level + gap / 2]]) * [1, -1]
        betas = np.log(LEAST_CONCENTRATION + np.array([[low], [high]])) + log_expit(ends)
        weights = np.take(spreads, [[0], [0], [1]]) * np.log([values[name] for name in prior.weights])
        arrays = np.r_[betas.ravel(), np.log(spreads)], logit(values[prior.share]), padded(weights, 0)
        size = len(arrays[1])
        self._effects, self._regression = place.effects(start, size, tied), None
        if self._effects.moves.any():
            self._regression = Regression(
                self._effects, Lead.of_odds(self._n_columns), np.ones((size, 1), bool), rng
            )
        pull = padded(np.zeros((size, self._n_columns)), 0)
        self._state = moves.State(*arrays, pull, prior.usual_level, self._n_columns, tied)
        self._rng, self._stream = rng, random_stream(rng)
        cost = Cells(place.data, is_nearly_empty(place.data)).cost.cells + OVERHEAD_CELLS
        self._most_leaps = int(np.clip(cost // (self._n_columns * ROWS_PER_LEAP), FEWEST_LEAPS, MOST_LEAPS))
        self._information = np.zeros((paths.ODDS + size,) * 2), np.zeros(arrays[2].shape)
        self._step = np.array(FIRST_STEP)
        self._is_high = padded(start["profiles"][:size] > expit(level), 0)
        self._humps = np.empty((5, *self._is_high.shape), np.float32)
        self.resume()

    def concentration(self) -> np.ndarray:
        either = np.where(self._is_high > 0, self._humps[2:4], self._humps[:2])
        return either[..., : self._n_columns].astype(float)

    def summed(self) -> np.ndarray:
        return self._humps

    def mixture(self) -> np.ndarray:
        odds = self._state.odds[:, None] + self._state.weights[2] + self._state.pull
        return np.concatenate([self._humps[:4], odds[None]])[..., : self._n_columns]

    def log_heights(self, logs: np.ndarray) -> np.ndarray:
        humps = self._humps[..., : self._n_columns]
        return np.logaddexp((humps[:2] * logs).sum(0), (humps[2:4] * logs).sum(0) + humps[4])

    def update(self, evidence: np.ndarray, tuning: bool = False) -> None:
        state, rng, is_first = self._state, self._rng, not self._information[0].any()
        if self._regression:
            columns, (low, high) = slice(self._n_columns), paths.measured(state, evidence)[EVIDENCE]
            family = Choices((high - low)[:, columns], state.weights[2, columns], SHARE_COUNT)
            state.odds[:] = self._regression.update(family, state.odds[:, None], tuning)[:, 0]
            state.pull[:, columns] = self._effects.pull()
        if is_first or (tuning and rng.random() < 1 / 3):
            for mean, found in zip(self._information, paths.information(state, evidence), strict=True):
                mean += (1 if is_first else ADAPTATION) * (found - mean)
            self._read_information()
        found = self._travel(evidence, tuning)
        moves.move_weights(state, evidence, found[EVIDENCE], found[paths.HEIGHT], self._stream)
        moves.move_unseen(state, 1 - rng.random((4, 2)))
        moves.draw_humps(state, found[EVIDENCE], self._stream, self._is_high)
        moves.humps_by_value(state, self._humps)

    def _travel(self, counts: np.ndarray, tuning: bool) -> np.ndarray:
        """Try one path, and return `paths.measured` wherever the state then is."""
        state, rng, place = self._state, self._rng, paths.place_of(self._state)
        normals = state.weights * np.exp(-place[SPREADS], dtype=np.float32)
        momenta = (
            rng.standard_normal(self._shape.root.shape[1]),
            rng.standard_normal(normals.shape, np.float32),
        )
        n_leaps = min(math.ceil(PATH_LENGTH * rng.uniform(0.6, 1.2) / self._step), self._most_leaps)
        step = float(self._step) * math.exp(-SHORTENING * rng.standard_exponential())
        trial = state._replace(point=state.point.copy(), odds=state.odds.copy(), weights=state.weights.copy())
        found = paths.measured(state, counts)
        reached = found.copy()
        gain = paths.travel(trial, counts, place, normals, momenta, self._shape, step, n_leaps, reached)
        chance = math.exp(min(gain, 0)) if math.isfinite(gain) else 0.0
        growth = math.exp(tuning * 1.5 * ADAPTATION * (chance - TARGET_ACCEPTANCE))
        self._step[...] = min(self._step * growth, LONGEST_STEP)
        if rng.random() >= chance:
            return found
        for own, new in zip(state[:3], trial[:3], strict=True):
            own[:] = new
        return reached

    def raised(self, odds: np.ndarray, step: float) -> Raised | None:
        """With ``step`` added to the high hump's log-odds. Each hump keeps its width on that scale."""
        state, is_high = self._state, self._is_high[:, : self._n_columns] > 0
        pairs = state.point[: moves.SPREAD].reshape(2, 2)
        old = pairs[:, 0] - pairs[:, 1]
        factor = math.exp(log_expit(old[1] + step) - log_expit(old[1]))
        new = np.array([logit(factor * expit(old[0])), old[1] + step])
        growth = log_expit([-old, old]) - log_expit([-new, new])
        point, humps = state.point + np.r_[growth.T.ravel(), 0, 0], np.empty_like(self._humps)
        moves.humps_by_value(state._replace(point=point), humps)
        moved = odds + np.where(is_high, step, new[0] - old[0])

        def height(point: np.ndarray, humps: np.ndarray, odds: np.ndarray) -> float:
            betas = np.where(is_high, humps[2:4, :, : self._n_columns], humps[:2, :, : self._n_columns])
            betas, logs = betas.astype(float), log_expit(odds, dtype=float)
            of_values = (betas.sum(0) * logs - betas[1] * odds - betaln(*betas)).sum()
            return of_values + moves.log_prior(point, state.usual_level)

        gain = height(point, humps, moved) - height(state.point, self._humps, odds) + growth[0, 0]
        return Raised(factor, point, moved, gain) if np.isfinite(gain) else None

    def take(self, raised: Raised) -> None:
        self._state.point[:] = raised.point
        moves.humps_by_value(self._state, self._humps)

    def learned(self) -> Arrays:
        point, odds, weights, *_ = self._state
        pairs, spreads = point[: moves.SPREAD].reshape(2, 2), np.exp(point[moves.SPREAD :])
        low, high = pairs[:, 0] - pairs[:, 1]
        scalars = (low + high) / 2, high - low, *np.exp(pairs).sum(1) - LEAST_CONCENTRATION, *spreads
        values = *scalars, *np.exp(weights[:, : self._n_columns] / spreads[[0, 0, 1], None]), expit(odds)
        return self.place.declared(
            dict(zip((*TwoHumps.scalars, *TwoHumps.weights, TwoHumps.share), values, strict=True))
            | self._effects.learned()
        )

    def state(self) -> Arrays:
        own = {name: getattr(self._state, name) for name in ("point", "odds", "weights")}
        tuned = dict(
            zip(("information", "of_weights", "step"), (*self._information, self._step), strict=True)
        )
        own |= (self._regression or self._effects).state()
        return own | tuned | {"is_high": self._is_high, "stream": self._stream}

    def resume(self) -> None:
        self._state.pull[:, : self._n_columns] = self._effects.pull()
        moves.humps_by_value(self._state, self._humps)
        self._read_information()

    def _read_information(self) -> None:
        self._shape = paths.shape_for(self._state, *self._information, self._most_leaps >= LEAPS_FOR_WEIGHTS)
