"""Predictions for single visits, from the draws of their sites."""

from collections.abc import Iterator

import numpy as np

from ppl_models import BinaryMatrix
from ppl_models.data.labels import positions_of
from ppl_models.repeat_visits import Survey, detection, presence

from ..runtime.memory import work_values
from ..solvers.contract import Arrays
from .draws import Posterior
from .intervals import bounds, sampling_new_rows
from .prediction import draws_by_block, require_table
from .truth import NOISE_DRAWS, Truth


def recorded_probability(
    posterior: Posterior, visits: BinaryMatrix, sites: BinaryMatrix | None
) -> np.ndarray:
    """P(a visit records a 1 | all visits of its site), of shape (visit, attribute).

    ``sites`` are the units that hold those visits. None stands for the training sites.
    """
    require_table(visits.shape, "Predictions")
    mean = np.zeros(visits.shape)
    for rows, n_draws, chances in _by_block(posterior, visits, sites):
        mean[rows] = sum(chances) / n_draws
    return mean


def recorded_bounds(
    posterior: Posterior, visits: BinaryMatrix, sites: BinaryMatrix | None, interval: float
) -> np.ndarray:
    """The interval of `recorded_probability`, of shape (2, visit, attribute)."""
    require_table((6 * visits.shape[0], visits.shape[1]), "Predictions with intervals")
    ends, cells = np.zeros((2, *visits.shape)), max(1, work_values() // (4 * NOISE_DRAWS))
    for rows, _, chances in _by_block(sampling_new_rows(posterior), visits, sites, cells):
        ends[:, rows] = bounds(np.array(list(chances)), interval)
    return ends


def _by_block(
    posterior: Posterior, visits: BinaryMatrix, sites: BinaryMatrix | None, cells: int | None = None
) -> Iterator[tuple[np.ndarray, int, Iterator[np.ndarray]]]:
    """Yield the positions (n,) of some sites' visits, the number of draws, and each draw's chances (n, T)."""
    survey, truth, table = posterior.bound, Truth(posterior), posterior.data if sites is None else sites
    assert isinstance(survey, Survey)
    site_of = positions_of(survey.unit_labels(visits), table.observations)
    effort = survey.effort_of(visits)

    def chances(
        draws: Arrays, codes: np.ndarray, rows: np.ndarray, among: np.ndarray
    ) -> Iterator[np.ndarray]:
        for index in range(len(draws["profiles"])):
            draw = {name: value[index : index + 1] for name, value in draws.items()}
            recorded = detection(draw, None if effort is None else effort[rows])[0]
            yield presence(draw, codes, truth.chances(draw))[0, among] * recorded

    for block, draws in draws_by_block(posterior, sites, NOISE_DRAWS, cells):
        among = np.full(table.shape[0], -1)
        among[block] = np.arange(len(block))
        rows = np.flatnonzero(among[site_of] >= 0)
        yield rows, len(draws["profiles"]), chances(draws, table.codes(block), rows, among[site_of[rows]])
