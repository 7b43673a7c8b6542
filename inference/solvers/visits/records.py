"""The likelihood of a survey's records, with presence and abundance summed out, and its slopes."""

from typing import Any, NamedTuple

import numpy as np

from ppl_models import BinaryMatrix
from ppl_models.data.facts import facts_of

from ..aspect.chains import signs_of
from ..aspect.slopes import FLOOR
from ..kernels.lanes import (
    WIDTH,
    add_to,
    aligned_zeros,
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
    where,
)
from ..kernels.row_generator import RowGenerator, next_uniform
from ..regression.families import LOGIT_LIMIT

#: What a pass gives beside the log-likelihood.
NOTHING, STATES, SLOPES, EXPECTED = range(4)
#: So many visits' chances multiply within float32.
MOST_FACTORS = 3


class Odds(NamedTuple):
    """A slot's log-odds of detection are ``by_species`` (site x slot, padded column) plus its ``shifts``.

    They are lower by half the ``abundance`` where the species is scarce, and higher where it is plentiful.
    """

    by_species: np.ndarray
    shifts: np.ndarray
    abundance: float
    persistence: float


class Records:
    """``chances`` are the community's probabilities, float32 (site, padded column)."""

    def __init__(self, sites: BinaryMatrix) -> None:
        facts, self.n_columns = facts_of(sites), sites.shape[1]
        self.codes = sites.codes()
        self.hits, self.tries = (padded(facts[name], 0, np.int16) for name in ("hits", "tries"))
        self._is_single = bool(self.tries.max() <= 1)
        self.n_slots = self.hits.shape[0] * self.hits.shape[1]

    def __call__(
        self, chances: np.ndarray, odds: Odds, wanted: int = NOTHING
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each column's log-likelihood (column,), and what else is ``wanted``.

        `STATES` (3, site, padded column) are the chances of absence and of a scarce presence, and that of
        missing a plentiful species on every visit. `SLOPES` (1, site x slot, padded column) are those in the
        log-odds. `EXPECTED` follows them with the complete likelihood's curvatures, and then in each site's
        first slot with the expected ones over the cell's probability, and the expected zeros over the rest.
        """
        by_column, more = _scored(
            self.hits, self.tries, chances, *odds[:2], *map(float, odds[2:]), self._is_single, wanted
        )
        return by_column[: self.n_columns], more

    def drawn(self, chances: np.ndarray, odds: Odds, rng: RowGenerator) -> tuple[np.ndarray, np.ndarray]:
        """Codes and signs (layer, site, attribute) for `SummedChain.restart`: presence, then abundance."""
        survey, states = (self.hits, self.tries, self.codes, chances), self(chances, odds, STATES)[1]
        codes, signs = _layers(*survey, *odds[:2], *map(float, odds[2:]), states, rng.states)
        return codes, np.concatenate([signs[None], signs_of(codes[1:])], dtype=np.float32)

    def rough_detection(self) -> np.ndarray:
        """The share (attribute,) of further visits that found a species again, drawn towards a half."""
        hits, tries = (each.sum(1)[:, : self.n_columns] for each in (self.hits, self.tries))
        return (((hits - 1) * (hits > 0)).sum(0) + 1) / (((tries - 1) * (hits > 0)).sum(0) + 2)


def chances_of(memberships: np.ndarray, profiles: np.ndarray) -> np.ndarray:
    return (memberships.astype(np.float32) @ padded(profiles, 0)).clip(0, 1)


@kernel
def _scored(
    hits: np.ndarray,
    tries: np.ndarray,
    chances: np.ndarray,
    logits: np.ndarray,
    shifts: np.ndarray,
    abundance: float,
    persistence: float,
    is_single: bool,
    wanted: int,
) -> tuple[Any, ...]:
    (n_sites, n_slots, width), factor = hits.shape, np.exp(min(abundance, LOGIT_LIMIT))
    shape = (
        (3, n_sites) if wanted == STATES else (4 if wanted == EXPECTED else wanted // 2, n_sites * n_slots)
    )
    by_column, recent, more = np.zeros(width), aligned_zeros(width), np.empty((*shape, width), np.float32)
    odds, size = aligned_zeros(n_slots * WIDTH), shape[1] * width
    for site in range(n_sites):
        for column in range(0, width, WIDTH):
            cell = site * width + column
            chance, low, high, n_hits, elusive = (
                load(chances, cell),
                spread(0),
                spread(0),
                spread(0),
                spread(0),
            )
            rest, passing, if_low, if_high = 1 - chance, chance * (1 - persistence), spread(1), spread(1)
            for slot in range(n_slots):
                at = (site * n_slots + slot) * width + column
                value = load(logits, at) + (shifts[site * n_slots + slot] - abundance / 2)
                own = exp(smaller(larger(value, -LOGIT_LIMIT), LOGIT_LIMIT))
                store(odds, slot * WIDTH, own)
                found, missed = load(hits, at), load(tries, at) - load(hits, at)
                if is_single:
                    if_low *= _chance(_outcomes(own, factor, passing), found, missed)
                    if_high *= _chance(_outcomes(own, factor, passing + persistence), found, missed)
                    if slot % MOST_FACTORS == MOST_FACTORS - 1 or slot == n_slots - 1:
                        low, high, if_low, if_high = (
                            low + log(if_low),
                            high + log(if_high),
                            spread(1),
                            spread(1),
                        )
                else:
                    low += _log_chance(_outcomes(own, factor, passing), found, missed)
                    high += _log_chance(_outcomes(own, factor, passing + persistence), found, missed)
                n_hits += found
                if wanted == STATES:
                    elusive -= missed * log(1 + own * factor)
            top, absent = where(n_hits > 0, larger(low, high), 0), where(n_hits > 0, 0, spread(1))
            low, high = exp(low - top), exp(high - top)
            whole = larger(rest * (absent + chance * low) + chance * chance * high, FLOOR)
            add_to(recent, column, log(whole) + top)
            absent, low, high = absent / whole, low / whole, high / whole
            if wanted == STATES:
                store(more, cell, rest * absent)
                store(more, size + cell, rest * chance * low)
                store(more, 2 * size + cell, exp(elusive))
            ones, zeros = rest * low + chance * high, absent
            if abundance:
                ones, zeros = ones + chance * high, zeros + chance * low
            for slot in range(n_slots * (wanted > STATES)):
                at, own = (site * n_slots + slot) * width + column, load(odds, slot * WIDTH)
                found, missed = load(hits, at), load(tries, at) - load(hits, at)
                hard, easy, slope, curvature = 1 / (1 + own), 1 / (1 + own * factor), spread(0), spread(0)
                for share, weight in (
                    (passing, rest * chance * low),
                    (passing + persistence, chance * chance * high),
                ):
                    on, off = _outcomes(own, factor, share)
                    rise = own * ((1 - share) * hard * hard + share * factor * easy * easy)
                    slope += weight * rise * (found / on - missed / off)
                    if wanted == EXPECTED:
                        curvature += weight * (found + missed) * rise * rise / (on * off)
                        ones += weight * (hard - easy) * (1 - persistence) * found / on
                        zeros += weight * (hard - easy) * (1 - persistence) * missed / off
                store(more, at, slope)
                if wanted == EXPECTED:
                    store(more, size + at, curvature)
            if wanted == EXPECTED:
                store(more, 2 * size + site * n_slots * width + column, ones)
                store(more, 3 * size + site * n_slots * width + column, zeros)
        if site % WIDTH == WIDTH - 1 or site == n_sites - 1:
            for column in range(width):
                by_column[column], recent[column] = by_column[column] + recent[column], 0
    return by_column, more


@inlined
def _outcomes(odds: Any, factor: float, plentiful: Any) -> tuple[Any, Any]:
    """The chances of a hit and of a miss, where the odds are higher by a factor with this chance."""
    hard, easy = larger(1 - plentiful, 0) * (1 / (1 + odds)), plentiful * (1 / (1 + odds * factor))
    return odds * (hard + easy * factor), hard + easy


@inlined
def _chance(outcomes: tuple[Any, Any], found: Any, missed: Any) -> Any:
    """Of one visit, or of none."""
    return where(found > 0, outcomes[0], where(missed > 0, outcomes[1], 1))


@inlined
def _log_chance(outcomes: tuple[Any, Any], found: Any, missed: Any) -> Any:
    return found * log(outcomes[0]) + missed * log(outcomes[1])


@kernel
def _layers(
    hits: np.ndarray,
    tries: np.ndarray,
    recorded: np.ndarray,
    chances: np.ndarray,
    logits: np.ndarray,
    shifts: np.ndarray,
    abundance: float,
    persistence: float,
    states: np.ndarray,
    streams: np.ndarray,
) -> tuple[Any, Any]:
    """Draw presence, and the abundances that decided a visit: others would only pin the community.

    Where none did, the moves sum presence out, and the signs (site, attribute) say how.
    """
    (n_sites, n_columns), n_slots, factor = recorded.shape, hits.shape[1], np.exp(min(abundance, LOGIT_LIMIT))
    counts, signs = np.zeros((2, n_sites, n_columns), np.int32), np.zeros(recorded.shape, np.float32)
    present, n_layers = recorded.copy(), 1
    for site in range(n_sites):
        for column in range(n_columns):
            if recorded[site, column] < 0:
                continue
            left, chance = next_uniform(streams, site) - states[0, site, column], chances[site, column]
            present[site, column], lasting, n_lasting = left >= 0, int(left >= states[1, site, column]), 0
            for slot in range(n_slots if left >= 0 and abundance else 0):
                value = logits[site * n_slots + slot, column] + shifts[site * n_slots + slot] - abundance / 2
                odds = np.exp(min(max(value, -LOGIT_LIMIT), LOGIT_LIMIT))
                gap = 1 / (1 + odds) - 1 / (1 + odds * factor)
                for visit in range(tries[site, slot, column]):
                    outcome = int(visit < hits[site, slot, column])
                    anyway = odds / (1 + odds) if outcome else 1 / (1 + odds * factor)
                    kept = gap * persistence * (outcome == lasting)
                    passing = gap * (1 - persistence) * (chance if outcome else 1 - chance)
                    level = next_uniform(streams, site) * (anyway + kept + passing)
                    n_lasting |= level < kept
                    counts[outcome, site, column] += kept <= level < kept + passing
            counts[lasting, site, column] += n_lasting
            n_drawn = counts[0, site, column] + counts[1, site, column]
            signs[site, column] = 1 if recorded[site, column] or n_drawn else states[2, site, column] - 1
            n_layers = max(n_layers, 1 + n_drawn)
    codes = np.empty((n_layers, n_sites, n_columns), np.int8)
    for layer in range(n_layers):
        for site in range(n_sites):
            for column in range(n_columns):
                n_zeros, n_ones = counts[0, site, column], counts[1, site, column]
                drawn = 1 if layer <= n_ones else 0 if layer <= n_ones + n_zeros else -1
                codes[layer, site, column] = drawn if layer else present[site, column]
    return codes, signs
