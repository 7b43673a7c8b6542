"""The solver of repeat visits around Aspect Bernoulli, and its EM. Presence and aspects are missing data."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from ppl_models import BinaryMatrix
from ppl_models.data.facts import facts_of, with_facts

from ...runtime.backend import Backend
from ..accelerated_em import IDLE_SLOPE, Shares, accelerate
from ..aspect.chains import SummedChain
from ..aspect.em import Pulls
from ..aspect.solver import AspectSolver
from ..contract import Arrays, Ascent, Chain, Mode, PriorLearning, RowChain
from ..generic.solver import Solver
from ..kernels.lanes import padded
from ..kernels.row_generator import RowGenerator
from ..regression.families import LOGIT_LIMIT
from ..updaters import FROM_LOGITS, Conjugate, Place, has_updater, held, sampled
from .chain import SiteChain, SurveyChain
from .detection import Detection
from .records import EXPECTED, Records, chances_of

# Detection has no closed M-step under effort, so it takes one Newton step, of at most this length.
LONGEST_STEP = 1.0
LEAST_CURVATURE = 1e-6


class VisitsSolver(Solver):
    """The table has a row for each site. Starts are those of the species that were ever seen."""

    sweep_passes = 16
    usual_tolerance = 1e-7

    @cached_property
    def _records(self) -> Records:
        return Records(self.data)

    @cached_property
    def _community(self) -> AspectSolver:
        community = self.bound.community
        facts = {name: each for name, each in facts_of(self.data).items() if name in facts_of(community.data)}
        return AspectSolver(
            community, with_facts(BinaryMatrix(self.data), facts), Backend(threads=self.backend.threads)
        )

    @cached_property
    def _detection(self) -> Place:
        return Place(self.bound, "detection", self.data)

    @cached_property
    def _precisions(self) -> np.ndarray:
        """Of the effect (term,) of effort."""
        has_effort = "detection_effect" in self.bound.parameters
        return (
            self.bound.prior_of("detection_effect", {}).variance.numpy() ** -1.0
            if has_effort
            else np.empty(0)
        )

    def _first_detection(self) -> Arrays:
        n_terms = len(self._precisions)
        return {"detection": self._records.rough_detection()} | (
            {"detection_effect": np.zeros(n_terms)} if n_terms else {}
        )

    def start(self, rng: np.random.Generator, attempt: int = 0) -> Arrays:
        return self._community.start(rng, attempt) | self._first_detection()

    def promising_start(
        self,
        rng: np.random.Generator,
        attempt: int = 0,
        use_prior: bool = True,
        learned: Arrays | None = None,
    ) -> Arrays:
        return self._community.promising_start(rng, attempt, use_prior, learned) | self._first_detection()

    def em_mode(self, start: Arrays, ascent: Ascent) -> Mode:
        if not (self.backend.compiled and self._detection.is_conjugate):
            return self._ascend(start, ascent)
        pulls, start = self._community.pulls(start, ascent.use_prior)
        priors = pulls, held(self._detection, start), self._precisions
        return find_mode(
            self._records,
            Detection(self.bound, self.data, start),
            *priors,
            self.bound.known.n_free,
            start,
            ascent,
        )

    def gibbs_chain(self, start: Arrays, rng: np.random.Generator, priors: PriorLearning) -> Chain:
        if not has_updater(self._detection, FROM_LOGITS):
            return self._hamiltonian_chain(start, rng, priors)
        inner = self._community
        community = SummedChain(
            inner.data, start, inner.priors(start, rng, priors), self.bound.known.n_free, rng
        )
        detection = sampled(self._detection, start, priors, rng, FROM_LOGITS)
        learned = set() if priors == "fixed" else set(self.bound.read)
        return SurveyChain(
            self._records, Detection(self.bound, self.data, start), community, start, detection, learned
        )

    def row_chain(self, start: Arrays, rng: RowGenerator) -> RowChain:
        inner = self._community
        if not inner.rows.is_conjugate:
            return super().row_chain(start, rng)
        return SiteChain(
            self._records, Detection(self.bound, self.data, start), start, held(inner.rows, start), rng
        )

    def total_log_likelihood(self, params: Arrays) -> float:
        chances = chances_of(params["memberships"], params["profiles"])
        return float(self._records(chances, Detection(self.bound, self.data, params).odds())[0].sum())


def find_mode(
    records: Records,
    values: Detection,
    pulls: Pulls,
    detection: Conjugate,
    precisions: np.ndarray,
    n_free: int,
    start: Arrays,
    ascent: Ascent,
) -> Mode:
    weight, pinned = float(ascent.use_prior), start["profiles"][n_free:]
    constant = pulls.constant + weight * (
        detection.log_normaliser() + np.log(precisions / (2 * np.pi)).sum() / 2
    )
    of_detection, precisions = weight * detection.concentration()[:, 0], weight * precisions
    logits, effect = values.logits.copy(), start.get("detection_effect", np.zeros(0)).astype(float)
    values.hold(start | {"detection": np.full(len(logits), 0.5), "detection_effect": 0 * effect})
    rest, real = values.odds(), np.s_[..., : records.n_columns]

    def step(state: tuple[Any, ...], momentum: float) -> tuple[float, Any]:
        *shares, effect = state
        on_off, memberships, found_missed = (each.ahead(momentum) for each in shares)
        profiles, logits = np.concatenate([on_off[0], pinned]), np.log(found_missed[0] / found_missed[1])
        shifts = rest.shifts + values.effort @ effect.astype(np.float32)
        odds = rest._replace(by_species=rest.by_species + padded(logits, 0), shifts=shifts)
        heights, expected = records(chances_of(memberships.T, profiles), odds, EXPECTED)
        slopes, (on, off) = expected[:2][real], expected[2:, :: records.hits.shape[1]][real]
        objective = heights.sum() + pulls.rows.log_density(memberships) + pulls.columns.log_density(on_off)
        objective += constant + (of_detection * np.log(found_missed)).sum() - precisions @ effect**2 / 2
        free, chances = memberships[:n_free].astype(np.float32), profiles.astype(np.float32)
        by_column = np.stack([free @ on, free @ off])
        by_row = chances @ on.T + (1 - chances) @ off.T
        slope = slopes[0].sum(0) + of_detection[0] - of_detection.sum(0) * found_missed[0]
        curvature = slopes[1].sum(0) + of_detection.sum(0) * found_missed.prod(0) + LEAST_CURVATURE
        logits = (logits + (slope / curvature).clip(-LONGEST_STEP, LONGEST_STEP)).clip(
            -LOGIT_LIMIT, LOGIT_LIMIT
        )
        return objective, (
            shares[0].moved_to(pulls.columns.added_to(on_off * (by_column + IDLE_SLOPE), on_off)),
            shares[1].moved_to(pulls.rows.added_to(memberships * (by_row + IDLE_SLOPE), memberships)),
            shares[2].moved_to(expit([logits, -logits])),
            _moved_effect(effect, values.effort, slopes.sum(2, float), precisions),
        )

    free = start["profiles"][:n_free]
    starts = np.stack([free, 1 - free]), start["memberships"].T, expit([logits, -logits])
    state = (*map(Shares.at, starts), effect)
    (*shares, effect), momentum, trace, converged = accelerate(
        step, state, ascent, int((records.codes >= 0).sum())
    )
    on_off, memberships, found_missed = (each.ahead(momentum) for each in shares)
    params = {
        "profiles": np.concatenate([on_off[0], pinned]),
        "memberships": np.ascontiguousarray(memberships.T),
        "detection": found_missed[0],
    }
    return Mode(params | ({"detection_effect": effect} if len(effect) else {}), trace, converged)


def _moved_effect(
    effect: np.ndarray, design: np.ndarray, slot_slopes: np.ndarray, precision: np.ndarray
) -> np.ndarray:
    if not len(effect):
        return effect
    slopes, curvatures = slot_slopes
    information = design.T * curvatures @ design + np.diag(precision + LEAST_CURVATURE)
    # Half a step: the detections move at the same time, and the two steps together must not overshoot.
    return (
        effect
        + np.linalg.solve(information, slopes @ design - precision * effect).clip(-LONGEST_STEP, LONGEST_STEP)
        / 2
    )
