"""The likelihood of a survey's records with presence and abundance summed out, and its slopes, in one pass."""

from typing import Any, NamedTuple

import numpy as np

from ppl_models import BinaryMatrix
from ppl_models.data.facts import facts_of

from ..aspect.slopes import FLOOR
from ..kernels.lanes import (
    WIDTH,
    aligned_zeros,
    exp,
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
from ..regression.families import LOGIT_LIMIT

#: What a pass gives beside the log-likelihood.
NOTHING, STATES, SLOPES, CURVATURES = range(4)


class Odds(NamedTuple):
    """A slot's log-odds of detection are ``by_species`` (site x slot, padded column) plus its ``shifts``.

    They are lower by half the ``abundance`` where the species is scarce, and higher where it is plentiful.
    """

    by_species: np.ndarray
    shifts: np.ndarray
    abundance: float


class Records:
    """``chances`` are the community's probabilities, float32 (site, padded column)."""

    def __init__(self, sites: BinaryMatrix) -> None:
        facts, self.n_columns = facts_of(sites), sites.shape[1]
        self.codes = sites.codes()
        self.hits, self.tries = (padded(facts[name], 0, np.int16) for name in ("hits", "tries"))
        self.n_slots = self.hits.shape[0] * self.hits.shape[1]

    def __call__(
        self, chances: np.ndarray, odds: Odds, wanted: int = NOTHING
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each column's log-likelihood (column,), and what else is ``wanted``.

        `STATES` are the records' likelihoods (3, site, padded column) where a species is absent, scarce and
        plentiful, over their mixture's. `SLOPES` (1, site x slot, padded column) are those in the log-odds,
        and `CURVATURES` follows them with those of the complete likelihood.
        """
        by_cell, more = _scored(
            self.hits, self.tries, chances, odds.by_species, odds.shifts, float(odds.abundance), wanted
        )
        return by_cell.sum(0, float)[: self.n_columns], more

    def signs(self, odds: Odds) -> np.ndarray:
        """Of shape (2, site, attribute), as `SummedChain` takes them. Detection alone decides them."""
        return self.signs_in(self(np.full(self.hits[:, 0].shape, 0.5, np.float32), odds, STATES)[1])

    def signs_in(self, states: np.ndarray) -> np.ndarray:
        """A cell's likelihood is quadratic in its probability, and so that of two cells which are linear."""
        absent, scarce, plentiful = states[..., : self.n_columns]
        is_seen, top = self.codes > 0, np.maximum(np.maximum(scarce, plentiful), absent).clip(min=FLOOR)
        scarce, plentiful = scarce / top, plentiful / top
        # Unseen, it is 1 - found P - gap P^2 = (1 - first P) (1 + second P).
        found, gap = (1 - scarce).clip(0), (scarce - plentiful).clip(0)
        first = (found + np.sqrt(found**2 + 4 * gap)) / 2
        second = first - found
        return np.where(
            is_seen, [np.ones_like(top), plentiful - scarce], [-first.clip(max=1), second / (1 + second)]
        )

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
    wanted: int,
) -> tuple[Any, ...]:
    (n_sites, n_slots, width), factor = hits.shape, np.exp(min(abundance, LOGIT_LIMIT))
    shape = (3, n_sites) if wanted == STATES else (max(wanted - 1, 0), n_sites * n_slots)
    by_cell, more = np.empty_like(chances), np.empty((*shape, width), np.float32)
    odds, size = aligned_zeros(n_slots * WIDTH), shape[1] * width
    for site in range(n_sites):
        for column in range(0, width, WIDTH):
            low, high, gain, n_hits = spread(0), spread(0), spread(0), spread(0)
            for slot in range(n_slots):
                row = site * n_slots + slot
                at = row * width + column
                value = smaller(
                    larger(load(logits, at) + (shifts[row] - abundance / 2), -LOGIT_LIMIT), LOGIT_LIMIT
                )
                store(odds, slot * WIDTH, exp(value))
                low -= load(tries, at) * log(1 + load(odds, slot * WIDTH))
                high -= load(tries, at) * log(1 + load(odds, slot * WIDTH) * factor)
                gain += load(hits, at) * value
                n_hits += load(hits, at)
            high += n_hits * min(abundance, LOGIT_LIMIT)
            top, cell = where(n_hits > 0, larger(low, high), 0), site * width + column
            absent, scarce, plentiful, chance = (
                where(n_hits > 0, 0, spread(1)),
                exp(low - top),
                exp(high - top),
                load(chances, cell),
            )
            whole = larger((1 - chance) * (absent + chance * scarce) + chance * chance * plentiful, FLOOR)
            store(by_cell, cell, log(whole) + top + gain)
            if wanted == STATES:
                store(more, cell, absent / whole)
                store(more, size + cell, scarce / whole)
                store(more, 2 * size + cell, plentiful / whole)
            elif wanted > STATES:
                scarce, plentiful = (
                    scarce * chance * (1 - chance) / whole,
                    plentiful * chance * chance / whole,
                )
                for slot in range(n_slots):
                    at, own = (site * n_slots + slot) * width + column, load(odds, slot * WIDTH)
                    hard, easy, n_tries = own / (1 + own), own * factor / (1 + own * factor), load(tries, at)
                    store(more, at, load(hits, at) - n_tries * (scarce * hard + plentiful * easy))
                    if wanted == CURVATURES:
                        store(
                            more,
                            size + at,
                            n_tries * (scarce * hard * (1 - hard) + plentiful * easy * (1 - easy)),
                        )
    return by_cell, more
