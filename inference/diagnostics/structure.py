"""Whether there is anything for components to explain, and whether a fit's do."""

import numpy as np

from ppl_models import BinaryMatrix

from ..posterior.axes import with_facts_of
from ..posterior.draws import Posterior, arrays_of
from ..runtime.memory import work_values
from ..solvers.cells import column_means, most_varied

FEWEST_COLUMNS = 500
# Shuffled tables pass this many of their own standard deviations about once in a thousand.
CLEAR = 4.5
SHUFFLES = 40
SCORED_DRAWS = 20


def columns_are_related(data: BinaryMatrix) -> bool:
    """Whether the columns' correlations are larger than they would be with each column shuffled.

    Any fit gains on its own cells, also in pure noise, so the question is put to the table.
    """
    rng, (n_rows, n_columns) = np.random.default_rng(0), data.shape
    columns = most_varied(data, max(FEWEST_COLUMNS, work_values() // n_rows))
    rows = np.sort(rng.permutation(n_rows)[: max(2, work_values() // len(columns))])
    step = max(1, work_values() // n_columns)
    codes = np.vstack(
        [data.codes(rows[first : first + step])[:, columns] for first in range(0, len(rows), step)]
    )
    scores = _standardised(codes)
    if scores.shape[1] < 2:
        return False
    if _far_from_independent(scores):
        return True
    found, seen = _strengths(scores), scores != 0
    by_column = np.nonzero(seen.T)[0]
    shuffled = []
    for _ in range(SHUFFLES):
        # Gaps stay where they are: rows that lack many cells would otherwise look like structure.
        scores.T[seen.T] = scores.T[seen.T][np.argsort(by_column + rng.random(len(by_column)))]
        shuffled.append(_strengths(scores))
    return bool((found - np.mean(shuffled, 0) > CLEAR * np.std(shuffled, 0) + 1e-4 * found).any())


def _standardised(codes: np.ndarray) -> np.ndarray:
    """The columns that vary, with mean 0 and length 1. A missing cell is 0."""
    seen = codes >= 0
    means = (codes == 1).sum(0) / np.maximum(seen.sum(0), 1)
    centred = ((codes - means.astype(np.float32)) * seen)[:, (means > 0) & (means < 1)]
    return centred / np.sqrt((centred**2).sum(0))


def _gram(scores: np.ndarray) -> np.ndarray:
    return (scores.T @ scores if len(scores) > scores.shape[1] else scores @ scores.T).astype(float)


def _strengths(scores: np.ndarray) -> np.ndarray:
    """The sum of squared correlations, which many weak patterns raise, and the strongest pattern."""
    gram = _gram(scores)
    return np.array([(gram**2).sum(), np.linalg.eigvalsh(gram)[-1]])


def _far_from_independent(scores: np.ndarray) -> bool:
    """A quick answer for the usual table, from the moments that independent columns give."""
    n_columns, seen = scores.shape[1], scores != 0
    row_weights = seen @ (1 / seen.sum(0))
    expected = n_columns + (row_weights**2).sum() - (1 / seen.sum(0)).sum()
    variance = 4 * (row_weights**2).sum() ** 2 / n_columns**2 + 2 * (scores**4).sum() ** 2 / len(scores)
    return bool((_gram(scores) ** 2).sum() - expected > 3 * CLEAR * np.sqrt(variance))


def gain_over_column_means(posterior: Posterior) -> float:
    """How much better the fit predicts some of its own rows than the column means do, in nats a cell."""
    data, axes = posterior.data, posterior.axes
    n_rows = max(1, work_values() // (4 * data.shape[1]))
    among = np.sort(np.random.default_rng(0).permutation(len(posterior.drawn_rows))[:n_rows])
    rows = posterior.drawn_rows[among]
    codes, solver = data.codes(rows), posterior.solver()
    estimate = {name: value[None] for name, value in arrays_of(posterior.params).items()}
    # The mean of a guide or a chain is no parameter value of its own, but one of the two predicts well.
    fitted = [
        solver.mean_probability(with_facts_of(draws, data, rows))
        for draws in (axes.at_rows(estimate, rows), axes.at_rows(posterior.pooled(SCORED_DRAWS), among))
    ]
    baseline, *scores = (
        np.log(np.where(codes == 1, ones, 1 - ones).clip(1e-12, 1))[codes >= 0].sum()
        for ones in (column_means(data), *fitted)
    )
    return float(max(scores) - baseline) / max(1, int((codes >= 0).sum()))
