"""Predictions for single visits, from the draws of their sites."""

from typing import Any

import numpy as np

from ppl_models import BinaryMatrix
from ppl_models.data.labels import positions_of

from ..solvers import solver_for
from ..solvers.generic.solver import as_tensors
from .draws import Posterior
from .prediction import draws_by_block, require_table
from .truth import NOISE_DRAWS, presence


def recorded_probability(
    posterior: Posterior, visits: BinaryMatrix, sites: BinaryMatrix | None
) -> np.ndarray:
    """P(a visit records a 1 | all visits of its site), of shape (visit, attribute).

    ``sites`` are the units that hold those visits. None stands for the training sites.
    """
    require_table(visits.shape, "Predictions")
    model: Any = posterior.model
    table, community = (
        posterior.data if sites is None else sites,
        solver_for(model._community, posterior.data),
    )
    site_of = positions_of(model._unit_labels(visits), table.observations)
    effort, mean = model._effort_of(visits), np.zeros(visits.shape)
    for block, draws in draws_by_block(posterior, sites, NOISE_DRAWS):
        among = np.full(table.shape[0], -1)
        among[block] = np.arange(len(block))
        rows, codes = np.flatnonzero(among[site_of] >= 0), table.codes(block)
        facts = {} if effort is None else {"effort": effort[rows]}
        total, n_draws = np.zeros((len(rows), visits.shape[1])), len(draws["profiles"])
        for index in range(n_draws):
            draw = {name: value[index : index + 1] for name, value in draws.items()}
            shared = as_tensors(
                posterior.axes.shared({name: draw[name] for name in model.parameters()}) | facts
            )
            total += (
                presence(model, community, draw, codes)[0, among[site_of[rows]]]
                * model._detection(shared)[0].numpy()
            )
        mean[rows] = total / n_draws
    return mean
