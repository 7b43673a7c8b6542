"""Predictions for single visits, from the draws of their sites."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from ppl_models import BinaryMatrix
from ppl_models.data.labels import positions_of
from ppl_models.detection import log_odds, log_states, mixed
from ppl_models.survey import Survey

from ..runtime.memory import work_values
from ..solvers.contract import Arrays, as_tensors
from .draws import Posterior
from .intervals import bounds, sampling_new_rows
from .prediction import draws_by_block, require_table
from .truth import NOISE_DRAWS, Truth


def survey_of(posterior: Posterior) -> Survey:
    if not isinstance(posterior.bound, Survey):
        raise ValueError("Only repeat visits measure detection. Fit RepeatVisits(model, site=...).")
    return posterior.bound


class SiteDraw(NamedTuple):
    """One draw for some sites, with their facts, and the community's ``chances`` (site, attribute)."""

    survey: Survey
    params: dict[str, torch.Tensor]
    chances: torch.Tensor

    def states(self) -> np.ndarray:
        """P(absent, scarce or plentiful | the site's records), of shape (3, site, attribute)."""
        return log_states(self.survey.suited.terms, self.params, self.chances).softmax(0).numpy()

    def detection(
        self, facts: dict[str, torch.Tensor], sites: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """P(recorded | scarce or plentiful), (2, n, m, attribute), on visits (n, m, ...) to sites (n,)."""
        shared = {name: each for name, each in self.params.items() if name in self.survey.variables}
        found = log_odds(self.survey.suited.terms, shared | facts).sigmoid()
        return mixed(found, shared, self.chances[sites]).numpy()


def site_draws(posterior: Posterior, draws: Arrays) -> Iterator[SiteDraw]:
    """Each of some sites' draws (draw, ...), which come with their facts."""
    survey, truth, tensors = survey_of(posterior), Truth(posterior), as_tensors(draws)
    for index in range(len(draws["profiles"])):
        chances = truth.chances({name: value[index : index + 1] for name, value in draws.items()})[0]
        yield SiteDraw(
            survey, {name: each[index] for name, each in tensors.items()}, torch.tensor(chances).double()
        )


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
    survey, table = survey_of(posterior), posterior.data if sites is None else sites
    site_of, facts = positions_of(survey.unit_labels(visits), table.observations), survey.visit_facts(visits)

    def chances(draws: Arrays, rows: np.ndarray, among: np.ndarray) -> Iterator[np.ndarray]:
        own = as_tensors({name: each[rows, None] for name, each in facts.items()})
        for draw in site_draws(posterior, draws):
            yield (draw.states()[1:, among] * draw.detection(own, among)[:, :, 0]).sum(0)

    for block, draws in draws_by_block(posterior, sites, NOISE_DRAWS, cells):
        among = np.full(table.shape[0], -1)
        among[block] = np.arange(len(block))
        rows = np.flatnonzero(among[site_of] >= 0)
        yield rows, len(draws["profiles"]), chances(draws, rows, among[site_of[rows]])
