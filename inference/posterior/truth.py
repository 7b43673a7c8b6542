"""What is truly there, given what was recorded.

Raising every row's noise and every profile together leaves a table's probabilities as they are. So one table
shows only the noise beyond that of its fullest rows, and those rows are taken to have none.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from ppl_models import BinaryMatrix
from ppl_models.aspect_bernoulli import PHANTOM_PROFILES

from ..runtime.memory import work_values
from ..solvers import solver_for
from ..solvers.contract import Arrays
from ..solvers.generic.solver import as_tensors
from .draws import Posterior
from .prediction import NEW_ROW_DRAWS, draws_by_block
from .roles import has_aspects
from .screening import at_cells, probability_at

NOISE_DRAWS = 400
#: The share of the rows that set the level.
FULLEST = 0.05
# Work arrays of this many values stay in the processor's cache.
CACHED_VALUES = 2**16
TINY = 1e-30
RELATIVE_LEVEL = (
    "Noise is measured against the cleanest 5% of the rows, because one table cannot show noise that all "
    "rows share. If even those rows miss some of what is there, pass detection=, or use RepeatVisits."
)


def level_of(posterior: Posterior, detection: float | None = None) -> str:
    """A sentence on what the noise is measured against; empty where the fit has no account of noise."""
    if posterior.model._community is not posterior.model:
        return (
            "Repeat visits set the level of detection. It holds if sites do not change between visits, and "
            "counts only species that a visit could have found."
        )
    if detection is not None:
        return f"The fullest 5% of the rows are taken to record {detection:.0%} of what is there, as given."
    return RELATIVE_LEVEL if (posterior.phantom_kinds != "").any() else ""


class Truth:
    """P(truly 1) of cells. Where the fit has no account of noise, or it is not ``used``, plain P(x = 1)."""

    def __init__(self, posterior: Posterior, detection: float | None = None, used: bool = True) -> None:
        self._posterior, self._model = posterior, posterior.model
        self._solver = solver_for(self._model._community, posterior.data)
        self._has_visits = self._model._community is not self._model
        if detection is not None and (self._has_visits or not has_aspects(self._model)):
            raise ValueError(
                "detection applies to AspectBernoulli on a single table. "
                + (
                    "Repeat visits measure it themselves."
                    if self._has_visits
                    else "This model has no phantoms."
                )
            )
        self._detection = 1.0 if detection is None else detection
        #: Which components write zeros and which write ones: (component, absence or presence).
        self._writers = (posterior.phantom_kinds[:, None] == np.array(list(PHANTOM_PROFILES))) * float(used)
        self._has_phantoms = bool(self._writers.any()) or (used and detection is not None)
        self._has_visits &= used

    def explains(self, recorded: int) -> bool:
        """Whether there is an account of how this value may be wrong."""
        return bool(self._writers[:, recorded].any()) or (
            recorded == 0 and (self._has_visits or self._detection < 1)
        )

    @property
    def is_plain(self) -> bool:
        return not (self._has_phantoms or self._has_visits)

    @property
    def skips_zeros(self) -> bool:
        """Whether `at` serves, and `mean` takes some of the columns and rises with their values."""
        return self._solver.skips_zeros and self._model._community is self._model

    def all_draws(self) -> Arrays:
        """Those of `blocks`, for all the training rows."""
        draws = self._posterior.pooled(NOISE_DRAWS)
        return draws | {"floor": self._floors[len(draws["profiles"])]}

    def at(self, draws: Arrays, rows: np.ndarray, columns: np.ndarray, recorded: int) -> np.ndarray:
        """The probabilities (draw, cell) of cells that have one recorded value."""
        if not self._has_phantoms:
            return probability_at(self._model, draws, rows, columns).clip(0, 1)
        cells = at_cells(draws, rows, columns) | {"floor": draws["floor"].repeat(len(rows), 0)}
        return self._despite_phantoms(cells, np.full((1, 1), recorded)).reshape(-1, len(rows))

    def blocks(
        self, rows: BinaryMatrix | None = None, cells: int | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray, Arrays]]:
        """Yield positions (n,), codes (n, T) and those rows' draws. No ``rows`` means the training rows."""
        table = self._posterior.data if rows is None else rows
        for block, draws in draws_by_block(self._posterior, rows, NOISE_DRAWS, cells):
            yield block, table.codes(block), draws | {"floor": self._floors[len(draws["profiles"])]}

    @cached_property
    def _floors(self) -> dict[int, np.ndarray]:
        """The phantoms' shares (draw, 2) in the cleanest training rows, by the number of draws in a block."""
        floors = {}
        for limit in NOISE_DRAWS, NEW_ROW_DRAWS:
            draws = self._posterior.pooled(limit)["memberships"]
            floors[len(draws)] = np.zeros((len(draws), 2))
            if self._writers.any():
                floors[len(draws)][:] = [np.quantile(each @ self._writers, FULLEST, axis=0) for each in draws]
        return floors

    def noise(self, draws: Arrays) -> np.ndarray:
        """The chances (draw, n, 2) that a row's true 1 is erased, and that its true 0 is written over."""
        shares, floor = draws["memberships"].astype(float) @ self._writers, draws["floor"][:, None]
        kept = (1 - shares.sum(-1, keepdims=True)) / np.maximum(1 - floor.sum(-1, keepdims=True), TINY)
        return (shares - kept * floor).clip(0, 1)

    def each(self, draws: Arrays, codes: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the probabilities (draw, n, T) of a few draws at a time."""
        step = max(1, min(CACHED_VALUES, work_values()) // codes.size)
        for first in range(0, len(draws["profiles"]), step):
            some = {name: value[first : first + step] for name, value in draws.items()}
            if self._has_visits:
                present = presence(self._model, self._solver, some, codes)
                if self._has_phantoms:
                    present += (1 - present) * self._despite_phantoms(some, np.zeros_like(codes))
                yield present
            elif self._has_phantoms:
                yield self._despite_phantoms(some, codes)
            else:
                yield self._solver.probability(some).clip(0, 1)

    def mean(self, draws: Arrays, codes: np.ndarray) -> np.ndarray:
        """The mean (n, T) over the draws."""
        if self.is_plain:
            return self._solver.mean_probability(draws).clip(0, 1)
        total = np.zeros(codes.shape)
        for chances in self.each(draws, codes):
            total += chances.sum(0)
        return total / len(draws["profiles"])

    def _despite_phantoms(self, draws: Arrays, codes: np.ndarray) -> np.ndarray:
        """A cell's true value is drawn as in the cleanest rows, and then a phantom may write over it."""
        floor, is_real = draws["floor"][:, :, None], ~self._writers.any(1)
        real = renormalised(draws["memberships"][..., is_real].astype(float))
        clean = (real @ draws["profiles"][:, is_real]) * (1 - floor.sum(1, keepdims=True)) + floor[:, 1:]
        erased, added = np.moveaxis(self.noise(draws), -1, 0)[..., None]
        clean = clean.clip(0, 1)
        if self._detection < 1:
            raised = np.minimum(1, clean / self._detection)
            erased, clean = erased + (1 - erased - added) * (1 - clean / np.maximum(raised, TINY)), raised
        if_one = clean * np.where(codes == 1, 1 - erased, erased)
        either = if_one + (1 - clean) * np.where(codes == 1, added, 1 - added)
        # A value that the parameters rule out altogether stands as it was recorded.
        chances = np.where(codes < 0, clean, codes)
        return np.divide(if_one, either, out=chances, where=(either > 0) & (codes >= 0))


def presence(model: Any, community: Any, draws: Arrays, codes: np.ndarray) -> np.ndarray:
    """P(present | a site's visits), of shape (draw, site, attribute), under a model of repeat visits."""
    facts = {name: value[0] for name, value in draws.items() if name in ("tries", "effort")}
    detection = {name: value for name, value in draws.items() if name in ("detection", "detection_effect")}
    own = {name: draws[name] for name in community.model.parameters()}
    chances = as_tensors({"chances": community.probability(own)})["chances"]
    return np.where(codes == 1, 1.0, model._present_if_unseen(as_tensors(facts | detection), chances).numpy())


def renormalised(memberships: np.ndarray) -> np.ndarray:
    """Scale shares (..., component) to sum to 1. A row that is all noise gets equal ones."""
    lifted = memberships + TINY
    return lifted / lifted.sum(-1, keepdims=True)
