"""The recorded cells that are most likely to be wrong."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from ppl_models.arguments import one_of, share, whole_number
from ppl_models.data.storage import row_slices

from ..posterior.intervals import bounds
from ..posterior.screening import high_patches
from ..posterior.truth import NOISE_DRAWS, Truth
from ..result import Fit
from ..runtime.isolation import default_settings
from ..runtime.memory import require, work_values
from ..solvers.contract import Arrays
from .arguments import truth_of

#: The value that was recorded, for each kind of error.
ERRORS = {"false absence": 0, "added presence": 1}
BY_PHANTOM, BY_MODEL = "probability of noise", "model probability"
# Beyond this many cells times draws, cells are screened at the posterior mean before any draw is used.
MOST_TERMS = 2e8
# So many more are kept for each that is wanted, since the draws may rank them otherwise.
SPARE_SHARE, MOST_SPARE = 9, 10_000


@default_settings()
def suspect_cells(
    result: Fit,
    top: int = 20,
    *,
    kind: str | None = None,
    interval: float = 0.9,
    detection: float | None = None,
) -> pd.DataFrame:
    """List the likeliest false absences and added presences.

    Parameters
    ----------
    result
        A fit.
    top
        The number of cells.
    kind
        "false absence" or "added presence". None stands for the kinds that the fit has a phantom for, or,
        if it has no phantom, for half of each.
    interval
        The probability between "lower" and "upper", which are NaN for a fit without draws.
    detection
        As for `denoise`, whose level of noise this shares; ``attrs["level"]`` says what that is.

    Returns
    -------
    DataFrame
        A row for each cell, likeliest first: "observation", "attribute", "recorded", "kind", "probability",
        "lower", "upper" and "ranked_by". Where a phantom or repeat visits account for the kind, "ranked_by"
        is "probability of noise": the probability that the recorded value is wrong. Otherwise it is "model
        probability": how strongly the model expected the other value, which is no chance of an error.
    """
    truth, top = truth_of(result, detection), whole_number("top", top)
    interval = share("interval", interval)
    explained = [name for name, recorded in ERRORS.items() if truth.noise.explains(recorded)]
    kinds = (explained or list(ERRORS)) if kind is None else [one_of("kind", kind, ERRORS)]
    found = _likeliest([Suspicion(result, name, detection=detection) for name in kinds], top, interval)
    found.attrs["level"] = str(truth.noise.level)
    return found


@default_settings()
def surprising_cells(result: Fit, top: int) -> pd.DataFrame:
    """As `suspect_cells`, by the model's own probability, which calls no cell wrong."""
    return _likeliest([Suspicion(result, name, use_phantoms=False) for name in ERRORS], top, 0.9)


def _likeliest(suspicions: list["Suspicion"], top: int, interval: float) -> pd.DataFrame:
    found = pd.concat([each.worst(top, interval) for each in suspicions])
    if all(each.ranked_by == BY_MODEL for each in suspicions):
        # The rarer value always surprises the model more, and would fill the whole list.
        found = found.sort_index(kind="stable").head(top)
    return found.sort_values("probability", ascending=False, kind="stable").head(top).reset_index(drop=True)


class Suspicion:
    """Scores the training cells for one kind of error, by the phantoms if one accounts for it."""

    def __init__(
        self, result: Fit, kind: str, use_phantoms: bool = True, detection: float | None = None
    ) -> None:
        posterior, self._kind, self._recorded = result.core, kind, ERRORS[kind]
        self._data, self._truth = posterior.data, truth_of(result, detection)
        is_explained = use_phantoms and self._truth.noise.explains(self._recorded)
        self.ranked_by = BY_PHANTOM if is_explained else BY_MODEL
        if not is_explained:
            self._truth = Truth(posterior, used=False)
        self._n_draws = min(NOISE_DRAWS, posterior.n_draws)
        self._values_per_draw = 4 * result.bound.n_components if self._truth.is_screened else 1
        self._screens = self._n_draws * np.prod(self._data.shape, dtype=float) > MOST_TERMS

    def scores(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield, by blocks of rows, the flat positions (cell,) of cells that could be wrong, and scores."""
        for block, codes, draws in self._truth.blocks():
            if self._screens:
                draws = {name: value.mean(0, keepdims=True) for name, value in draws.items()}
            places = np.flatnonzero(codes == self._recorded)
            chances = self._truth.mean(draws, codes).ravel()[places]
            yield block[0] * codes.shape[1] + places, np.abs(self._recorded - chances)

    @property
    def skips_zeros(self) -> bool:
        """Whether `at` serves, and `highest` leaves out most cells."""
        return self._truth.is_screened

    def at(self, places: np.ndarray) -> np.ndarray:
        """The `scores` (cell,) at these flat positions."""
        (rows, columns), draws = np.divmod(places, self._data.shape[1]), self._screening_draws()
        found = np.empty(len(places))
        for cells in self._in_parts(len(places), len(draws["profiles"])):
            found[cells] = self._truth.at(draws, rows[cells], columns[cells], self._recorded).mean(0)
        return np.abs(self._recorded - found)

    def worst(self, top: int, interval: float) -> pd.DataFrame:
        """The highest scores, indexed by rank."""
        data = self._data
        count = min(top + self._screens * min(top * SPARE_SHARE, MOST_SPARE + top), data.n_observed)
        require(100 * count, f"A list of {count:,} cells", "Lower top")
        rows, columns = np.divmod(self.highest(count), data.shape[1])
        found = np.empty((3, len(rows)))
        for cells in self._in_parts(len(rows), self._n_draws):
            draws = np.abs(self._recorded - self._cell_draws(rows[cells], columns[cells]))
            found[0, cells], found[1:, cells] = draws.mean(0), bounds(draws, interval)
        table = pd.DataFrame(
            {
                "observation": data.observations[rows],
                "attribute": data.attributes[columns],
                "recorded": self._recorded,
                "kind": self._kind,
                "probability": found[0],
                "lower": found[1],
                "upper": found[2],
                "ranked_by": self.ranked_by,
            }
        )
        return table.sort_values("probability", ascending=False, kind="stable", ignore_index=True).head(top)

    def _screening_draws(self) -> Arrays:
        draws = self._truth.all_draws
        return (
            {name: value.mean(0, keepdims=True) for name, value in draws.items()} if self._screens else draws
        )

    def _in_parts(self, n_cells: int, n_draws: int) -> list[slice]:
        return row_slices((n_cells, n_draws * self._values_per_draw), work_values())

    def highest(self, count: int) -> np.ndarray:
        """The flat positions (count,) of the highest scores, in rising order of position."""
        best_places, best = np.empty(0, int), np.empty(0)

        def least() -> float:
            return best.min(initial=np.inf) if len(best) == count else -1

        for places, scores in self._contenders(least) if self._truth.is_screened else self.scores():
            contends = scores > least()
            best_places, best = np.r_[best_places, places[contends]], np.r_[best, scores[contends]]
            if len(best) > count:
                kept = np.argpartition(-best, count)[:count]
                best_places, best = best_places[kept], best[kept]
        return np.sort(best_places)

    def _contenders(self, least: Callable[[], float]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """As `scores`, but leaving out most of the zeros that are no higher than ``least()``."""
        truth, codes = self._truth, self._data._sparse_codes()
        if self._recorded:
            rows, columns = (each.astype(np.int64) for each in (codes == 1).nonzero())
            yield (places := rows * codes.shape[1] + columns), self.at(places)
            return
        for patch in high_patches(truth.mean, self._screening_draws(), codes, least):
            row, column = cells_left = np.nonzero((patch.codes == 0) & (patch.scores > least()))
            yield patch.rows[row] * codes.shape[1] + patch.columns[column], patch.scores[cells_left]

    def _cell_draws(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """P(truly 1) of shape (draw, cell), for cells in the order of their rows."""
        if self._truth.is_screened:
            return self._truth.at(self._truth.all_draws, rows, columns, self._recorded)
        distinct, among = np.unique(rows, return_inverse=True)
        parts = []
        for block, codes, draws in self._truth.blocks(self._data.take(distinct)):
            inside = (among >= block[0]) & (among <= block[-1])
            cells = (slice(None), among[inside] - block[0], columns[inside])
            parts.append(np.concatenate([chances[cells] for chances in self._truth.each(draws, codes)]))
        return np.hstack(parts)
