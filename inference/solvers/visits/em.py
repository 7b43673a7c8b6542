"""EM for repeat visits. Presence and the cells' aspects are the missing data."""

from typing import Any

import numpy as np
from scipy.special import expit
from scipy.stats import norm

from ppl_models.priors import EFFECT_SD

from ..accelerated_em import IDLE_SLOPE, Shares, accelerate, log_dirichlet, log_normaliser
from ..aspect.em import RowPrior
from ..contract import Arrays, Ascent, Mode
from ..sampled_priors import ConjugatePriors
from .records import LOGIT_LIMIT, Records, detection_of, detection_prior

# Detection has no closed M-step under effort, so it takes one Newton step, of at most this length.
LONGEST_STEP = 1.0
LEAST_CURVATURE = 1e-6


def find_mode(records: Records, priors: ConjugatePriors, start: Arrays, ascent: Ascent) -> Mode:
    n_free, weight, row_prior = priors.n_free, float(ascent.use_prior), RowPrior.of(priors, ascent.use_prior)
    pinned, of_columns, of_detection = start["profiles"][n_free:], priors.of_columns(), detection_prior(start)
    constant = log_normaliser(of_columns) + log_normaliser(of_detection) * records.n_columns
    constant += priors.log_normaliser_of_rows(len(records.codes))
    of_columns, of_detection = weight * of_columns, weight * of_detection[:, None]

    def step(state: tuple[Any, ...], momentum: float) -> tuple[float, Any]:
        *shares, effect = state
        on_off, memberships, found_missed = (each.ahead(momentum) for each in shares)
        profiles, logits = np.concatenate([on_off[0], pinned]), np.log(found_missed[0] / found_missed[1])
        terms = records(memberships.T, profiles, logits, effect)
        objective = terms.by_column.sum() + row_prior.log_density(memberships)
        objective += log_dirichlet(on_off, of_columns) + log_dirichlet(found_missed, of_detection)
        objective += weight * (
            constant + norm.logpdf(effect, 0, EFFECT_SD).sum() if len(effect) else constant
        )
        free, chances = memberships[:n_free].astype(np.float32), profiles.astype(np.float32)
        by_column = np.stack([free @ terms.on, free @ terms.off])
        by_row = chances @ terms.on.T + (1 - chances) @ terms.off.T
        slope = terms.column_slopes[0] + of_detection[0] - of_detection.sum() * found_missed[0]
        curvature = terms.column_slopes[1] + of_detection.sum() * found_missed.prod(0) + LEAST_CURVATURE
        logits = (logits + (slope / curvature).clip(-LONGEST_STEP, LONGEST_STEP)).clip(
            -LOGIT_LIMIT, LOGIT_LIMIT
        )
        return objective, (
            shares[0].moved_to(on_off * (by_column + IDLE_SLOPE) + of_columns),
            shares[1].moved_to(row_prior.added_to(memberships * (by_row + IDLE_SLOPE))),
            shares[2].moved_to(expit([logits, -logits])),
            _moved_effect(effect, records.effort, terms.slot_slopes, weight / EFFECT_SD**2),
        )

    (logits, effect), free = detection_of(start), start["profiles"][:n_free]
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
    effect: np.ndarray, effort: np.ndarray, slot_slopes: np.ndarray, precision: float
) -> np.ndarray:
    if not len(effect):
        return effect
    design, (slopes, curvatures) = effort.reshape(-1, len(effect)), slot_slopes.reshape(2, -1)
    information = design.T * curvatures @ design + (precision + LEAST_CURVATURE) * np.eye(len(effect))
    # Half a step: the detections move at the same time, and the two steps together must not overshoot.
    return (
        effect
        + np.linalg.solve(information, slopes @ design - precision * effect).clip(-LONGEST_STEP, LONGEST_STEP)
        / 2
    )
