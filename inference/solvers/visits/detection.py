"""All that decides detection: as it stands in some parameters, and as a chain moves it."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit, logit

from ppl_models import BinaryMatrix, detection
from ppl_models.bound import Bound
from ppl_models.data.facts import facts_of
from ppl_models.detection import ABUNDANCE, PERSISTENCE
from ppl_models.terms import Local, linear

from ..contract import Arrays, prefixed
from ..kernels.lanes import WIDTH, padded
from ..regression.effects import Effects, Part
from ..regression.families import LOGIT_LIMIT, Lead
from ..regression.laws import whitened
from ..regression.sampler import Regression
from ..updaters import Conjugate
from .records import SLOPES, Odds, Records

FIRST_ABUNDANCE = (0.5, 0.5)
FIRST_STEP, LONGEST_STEP, ADAPTATION, ACCEPTANCE = 0.1, 3.0, 0.3, 0.4


class Detection:
    """The species' log-odds, and three sets of terms: the shared, each species' own, the traits' slopes."""

    def __init__(self, bound: Bound, sites: BinaryMatrix, params: Arrays) -> None:
        terms, facts = bound.suited.terms, facts_of(sites)
        self.shared = Effects([term for term in terms if not term.use.axis], facts, 1, params)
        self.own = Effects(
            [term for term in terms if term.use.axis == "attribute"], facts, sites.shape[1], params
        )
        self.effort = (
            facts.get("effort", facts["hits"][..., :0])
            .reshape(facts["hits"][..., 0].size, -1)
            .astype(np.float32)
        )
        self.of_traits = Effects(
            [term for term in terms if not term.is_of_rows], {}, self.effort.shape[1], params
        )
        #: The second holds the abundance's effect and its persistence.
        self.logits, self.abundance = np.zeros(sites.shape[1]), np.zeros(2)
        self.hold(params)

    def hold(self, params: Arrays) -> None:
        self.logits[:] = logit(params["detection"].astype(float)).clip(-LOGIT_LIMIT, LOGIT_LIMIT)
        self.abundance[:] = params.get(ABUNDANCE, 0), params.get(PERSISTENCE, 1)
        for effects in self.shared, self.own, self.of_traits:
            effects.hold(params)

    def by_traits(self) -> np.ndarray:
        """What the traits add to `Odds.by_species`."""
        return (
            self.effort @ padded(self.of_traits.pull(), 0)
            if self.of_traits.width
            else np.zeros((), np.float32)
        )

    def odds(self) -> Odds:
        by_species = np.empty((len(self.effort), len(logits := padded(self.logits, 0))), np.float32)
        by_species[:] = logits + self.by_traits() + (self.own.lanes() if self.own.width else 0)
        shifts = np.broadcast_to(self.shared.pull()[0], len(self.effort)).astype(np.float32)
        return Odds(by_species, shifts, *self.abundance)


class _OfSpecies(NamedTuple):
    """The `Family` of each species' own log-odds. The last is its level, under Betas (2, column)."""

    records: Records
    chances: np.ndarray
    held: Odds
    betas: np.ndarray

    def _odds(self, predictors: np.ndarray) -> Odds:
        return self.held._replace(by_species=predictors[:-1] + self.held.by_species)

    def slopes(self, predictors: np.ndarray) -> np.ndarray:
        alpha, beta = padded(self.betas, 0)
        by_slot = self.records(self.chances, self._odds(predictors), SLOPES)[1][0]
        return np.vstack([by_slot, alpha - (alpha + beta) * expit(predictors[-1])])

    def heights(self, predictors: np.ndarray) -> np.ndarray:
        levels = predictors[-1, : self.records.n_columns].astype(float)
        return self.records(self.chances, self._odds(predictors))[0] + log_beta(self.betas, levels)


class _OfVisits(NamedTuple):
    """The `Family` of the shifts that all species share."""

    records: Records
    chances: np.ndarray
    held: Odds

    def _odds(self, predictors: np.ndarray) -> Odds:
        return self.held._replace(shifts=predictors[:, 0].copy())

    def slopes(self, predictors: np.ndarray) -> np.ndarray:
        by_species = self.records(self.chances, self._odds(predictors), SLOPES)[1][0]
        return by_species @ np.eye(1, WIDTH, dtype=np.float32).repeat(by_species.shape[1], 0)

    def heights(self, predictors: np.ndarray) -> np.ndarray:
        return self.records(self.chances, self._odds(predictors))[0].sum(keepdims=True)


class _OfSlopes(NamedTuple):
    """The `Family` of the species' whole slopes, normal with these precisions (attribute, term)."""

    totals: np.ndarray
    precisions: np.ndarray

    def _gaps(self, predictors: np.ndarray) -> np.ndarray:
        return self.totals - predictors[:, : self.totals.shape[1]]

    def slopes(self, predictors: np.ndarray) -> np.ndarray:
        return padded(self._gaps(predictors) * self.precisions, 0)

    def heights(self, predictors: np.ndarray) -> np.ndarray:
        return -(self._gaps(predictors) ** 2 * self.precisions).sum(0) / 2


def log_beta(betas: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """The log density (column,) of log-odds, but for its constant."""
    return (betas * log_expit([logits, -logits])).sum(0)


def _reflected(value: float, most: float) -> float:
    return most - abs(most - value % (2 * most))


class DetectionMoves:
    """Updates a `Detection` given the community's chances. Values that are not among ``learned`` are held."""

    def __init__(
        self,
        records: Records,
        values: Detection,
        prior: Conjugate,
        learned: set[str],
        rng: np.random.Generator,
    ) -> None:
        self._records, self._values, self._prior, self._learned, self._rng = (
            records,
            values,
            prior,
            learned,
            rng,
        )
        n_slots, (n_columns, n_terms) = records.n_slots, (records.n_columns, values.effort.shape[1])
        leads = {
            "own": (values.own, Lead.of_odds(n_slots), np.ones((n_columns, 1), bool)),
            "shared": (values.shared, Lead(np.empty((n_slots, 0)), (), ()), np.ones((1, 0), bool)),
            "traits": (
                values.of_traits,
                Lead(np.ones((n_columns, 1)), (0.0,), (linear.EFFECT_SD,)),
                np.ones((n_terms, 1), bool),
            ),
        }
        for effects, _, _ in leads.values():
            for law, columns, _ in effects.parts:
                effects.moves[:, columns] &= law.term.is_parameter or law.term.coefficient in learned
        self._regressions = {
            name: Regression(*each, rng) for name, each in leads.items() if each[0].moves.any()
        }
        #: For the abundance's effect and persistence, and then for each shared term's level.
        self._steps = np.full(2 + len(values.shared.parts), FIRST_STEP)
        #: How far each species' level falls as that effect rises, to explain its records as well.
        self._falls = np.zeros(n_columns)
        if ABUNDANCE in learned and not values.abundance[0]:
            values.abundance[:] = FIRST_ABUNDANCE

    def update(self, chances: np.ndarray, tuning: bool) -> None:
        values, regressions, betas = self._values, self._regressions, self._prior.concentration()[:, 0]
        if "own" in regressions:
            family = _OfSpecies(
                self._records,
                chances,
                values.odds()._replace(by_species=values.by_traits()),
                betas,
            )
            values.logits[:] = regressions["own"].update(family, values.logits[:, None], tuning)[:, 0]
            for part in values.own.parts:
                self._share_out(part, tuning)
        if "shared" in regressions:
            regressions["shared"].update(
                _OfVisits(self._records, chances, values.odds()), np.empty((1, 0)), tuning
            )
        self._trade_levels(chances, betas, tuning)

    def learned(self) -> Arrays:
        values = self._values
        found = values.shared.learned() | values.own.learned() | values.of_traits.learned()
        found |= {ABUNDANCE: np.array(values.abundance[0]), PERSISTENCE: np.array(values.abundance[1])}
        return {
            name: each for name, each in found.items() if name in self._learned or name == "detection_effect"
        }

    def state(self) -> Arrays:
        found = {
            "logits": self._values.logits,
            "abundance": self._values.abundance,
            "steps": self._steps,
            "falls": self._falls,
        }
        for name, regression in self._regressions.items():
            found |= prefixed(name, regression.state())
        return found

    def _share_out(self, own: Part, tuning: bool) -> None:
        """Keep each species' whole coefficients, all that the records see, and redraw their mean."""
        values, rng = self._values, self._rng
        shared = next(part for part in values.shared.parts if part.law.term.fact == own.law.term.fact)
        mean, root = values.shared.values[0, shared.columns], own.law.root(own.law.logs)
        totals = values.own.values[:, own.columns] + mean
        usual = shared.law.root(shared.law.logs)
        if root.ndim > 1:
            each, usual = (whitened(side, np.eye(len(mean))) for side in (root, usual))
            pull = each @ (each.T @ totals.sum(0) + math.sqrt(len(totals)) * rng.standard_normal(len(mean)))
            pull += usual @ rng.standard_normal(len(mean))
            mean[:] = np.linalg.solve(len(totals) * each @ each.T + usual @ usual.T, pull)
        elif "traits" in self._regressions:
            family = _OfSlopes(totals + values.of_traits.pull().T, own.law.weights / root**2)
            mean[:] = self._regressions["traits"].update(family, mean[:, None], tuning)[:, 0]
            totals = family.totals - values.of_traits.pull().T
        else:
            weights = own.law.weights / root**2
            precision = weights.sum(0) + usual**-2
            mean[:] = rng.normal((weights * totals).sum(0) / precision, precision**-0.5)
        values.own.values[:, own.columns] = totals - mean

    def _follow_abundance(self, chances: np.ndarray) -> None:
        values, is_seen = self._values, self._records.codes > 0
        plentiful = ((chances[:, : is_seen.shape[1]] * is_seen).sum(0) + 0.5) / (is_seen.sum(0) + 1)
        found = expit(values.logits + np.array([[-0.5], [0.5]]) * values.abundance[0])
        low, high = found * (1 - found) * [1 - plentiful, plentiful]
        self._falls += ADAPTATION * ((high - low) / (high + low) / 2 - self._falls)

    def _trade_levels(self, chances: np.ndarray, betas: np.ndarray, tuning: bool) -> None:
        """Move the abundance's effect, and each shared term's level, against the species' own levels."""
        values, records, rng, odds = self._values, self._records, self._rng, self._values.odds()
        height = records(chances, odds)[0].sum() + log_beta(betas, values.logits).sum()

        def is_taken(slot: int, trial: Odds, fall: np.ndarray, gain: float) -> bool:
            nonlocal odds, height
            trial = trial._replace(by_species=odds.by_species - padded(fall, 0))
            reached = records(chances, trial)[0].sum() + log_beta(betas, values.logits - fall).sum()
            if wins := -rng.standard_exponential() < reached - height + gain:
                values.logits[:], odds, height = values.logits - fall, trial, reached
            self._steps[slot] = min(
                self._steps[slot] * math.exp(tuning * ADAPTATION * (wins - ACCEPTANCE)), LONGEST_STEP
            )
            return bool(wins)

        if ABUNDANCE in self._learned:
            if tuning:
                self._follow_abundance(chances)
            new = _reflected(
                odds.abundance + self._steps[0] * rng.standard_normal(), detection.MOST_ABUNDANCE
            )
            if is_taken(0, odds._replace(abundance=new), (new - odds.abundance) * self._falls, 0.0):
                values.abundance[0] = new
            new = _reflected(odds.persistence + self._steps[1] * rng.standard_normal(), 1)
            if is_taken(1, odds._replace(persistence=new), 0 * self._falls, 0.0):
                values.abundance[1] = new
        for slot, (law, columns, _) in enumerate(values.shared.parts, 2):
            if isinstance(law.term, Local) and values.shared.moves[0, columns].all():
                step, old = self._steps[slot] * rng.standard_normal(), values.shared.values.copy()
                values.shared.values[0, columns.start : columns.stop - 1] += step
                before, after = (
                    whitened(law.root(law.logs), each[:, columns]) for each in (old, values.shared.values)
                )
                trial = odds._replace(shifts=values.shared.pull()[0].astype(np.float32))
                if not is_taken(
                    slot, trial, np.full(records.n_columns, step), (before**2 - after**2).sum() / 2
                ):
                    values.shared.values[:] = old
