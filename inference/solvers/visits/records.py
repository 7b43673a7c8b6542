"""The likelihood of a survey's records with presence summed out, and its slopes, in one pass."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from ppl_models import BinaryMatrix
from ppl_models.data.facts import facts_of

from ..aspect.slopes import FLOOR
from ..contract import Arrays
from ..kernels.lanes import (
    WIDTH,
    add_to,
    exp,
    inlined,
    kernel,
    larger,
    load,
    log,
    padded,
    smaller,
    spread,
    store,
    total,
    where,
)
from ..regression.families import LOGIT_LIMIT


class Terms(NamedTuple):
    """With P the community's probability, P * on is P(present | records), and (1 - P) * off the rest.

    The slopes and curvatures of the complete likelihood in the log-odds of detection are summed for each
    column (2, attribute), and for each slot (2, site, slot).
    """

    by_column: np.ndarray
    on: np.ndarray
    off: np.ndarray
    column_slopes: np.ndarray
    slot_slopes: np.ndarray


class Records:
    def __init__(self, sites: BinaryMatrix) -> None:
        facts, self.n_columns = facts_of(sites), sites.shape[1]
        self.codes = sites.codes()
        self.hits, self.tries = (padded(facts[name], 0, np.int16) for name in ("hits", "tries"))
        self.effort = facts.get("effort", np.zeros((*self.hits.shape[:2], 0)))

    def __call__(
        self, memberships: np.ndarray, profiles: np.ndarray, logits: np.ndarray, effect: np.ndarray
    ) -> Terms:
        chances = memberships.astype(np.float32) @ padded(profiles, 0)
        offsets = (self.effort * effect).sum(-1).astype(np.float32)
        *by_attribute, slot_slopes = _terms(self.hits, self.tries, chances, padded(logits, 0), offsets)
        return Terms._make([*(each[..., : self.n_columns] for each in by_attribute), slot_slopes])

    def signs(self, logits: np.ndarray, effect: np.ndarray) -> np.ndarray:
        """Of shape (site, attribute), as `SummedChain.restart` takes them. Detection alone decides them."""
        return self.signs_in(
            self(np.ones((len(self.codes), 1)), np.full((1, self.n_columns), 0.5), logits, effect)
        )

    def signs_in(self, terms: Terms) -> np.ndarray:
        missed = np.divide(terms.on, terms.off, out=np.ones_like(terms.on), where=self.codes == 0)
        return np.where(self.codes > 0, np.float32(1), missed - 1)

    def rough_detection(self) -> np.ndarray:
        """The share (attribute,) of further visits that found a species again, drawn towards a half."""
        hits, tries = (each.sum(1)[:, : self.n_columns] for each in (self.hits, self.tries))
        return (((hits - 1) * (hits > 0)).sum(0) + 1) / (((tries - 1) * (hits > 0)).sum(0) + 2)


def detection_of(params: Arrays) -> tuple[np.ndarray, np.ndarray]:
    """The log-odds (attribute,), and the effect (term,) of effort on them."""
    logits = logit(params["detection"].astype(float)).clip(-LOGIT_LIMIT, LOGIT_LIMIT)
    return logits, params.get("detection_effect", np.zeros(0)).astype(float)


@inlined
def _logit(logits: np.ndarray, column: int, offset: float) -> Any:
    return smaller(larger(load(logits, column) + offset, -LOGIT_LIMIT), LOGIT_LIMIT)


@kernel
def _terms(
    hits: np.ndarray, tries: np.ndarray, chances: np.ndarray, logits: np.ndarray, offsets: np.ndarray
) -> tuple[Any, ...]:
    n_sites, n_slots, width = hits.shape
    on, off = np.empty_like(chances), np.empty_like(chances)
    by_column, column_slopes = np.zeros(width, np.float32), np.zeros((2, width), np.float32)
    slot_slopes, odds = np.zeros((2, n_sites, n_slots)), np.empty(n_slots * WIDTH, np.float32)
    for site in range(n_sites):
        for column in range(0, width, WIDTH):
            log_missed, gain, n_hits, n_tries = spread(0), spread(0), spread(0), spread(0)
            for slot in range(n_slots):
                at, value = (
                    (site * n_slots + slot) * width + column,
                    _logit(logits, column, offsets[site, slot]),
                )
                store(odds, slot * WIDTH, exp(value))
                log_missed -= load(tries, at) * log(1 + load(odds, slot * WIDTH))
                gain += load(hits, at) * value
                n_hits += load(hits, at)
                n_tries += load(tries, at)
            chance, missed = load(chances, site * width + column), exp(log_missed)
            likelihood = larger(where(n_hits > 0, chance, (1 - chance) + chance * missed), FLOOR)
            add_to(by_column, column, log(likelihood) + where(n_hits > 0, log_missed + gain, 0))
            inverse = where(n_tries > 0, 1 / likelihood, 0)
            store(on, site * width + column, where(n_hits > 0, inverse, inverse * missed))
            store(off, site * width + column, where(n_hits > 0, 0, inverse))
            present = where(n_hits > 0, 1, chance * missed * inverse)
            for slot in range(n_slots):
                at, rest = (site * n_slots + slot) * width + column, 1 / (1 + load(odds, slot * WIDTH))
                expected = present * load(tries, at) * load(odds, slot * WIDTH) * rest
                slope, curvature = load(hits, at) - expected, expected * rest
                add_to(column_slopes, column, slope)
                add_to(column_slopes, width + column, curvature)
                slot_slopes[0, site, slot] += total(slope)
                slot_slopes[1, site, slot] += total(curvature)
    return by_column.astype(np.float64), on, off, column_slopes, slot_slopes
