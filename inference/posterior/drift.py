"""Predictions from covariates alone, beyond the range of the training rows.

There the components need not be those that the table showed. So each attribute's log-odds take a random
walk. Over each standard deviation of the covariates it gains the variance that they have within the range.
"""

import numpy as np
from scipy.special import expit, logit, ndtri

from ppl_models import BinaryMatrix
from ppl_models.data.facts import facts_of

from ..solvers.contract import as_tensors
from .draws import Posterior, evenly_spaced

MOST_ROWS = 500
EDGE = 1e-9
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(21)


class Drift:
    """For some rows, whose units have these places (n,). A unit with cells of its own does not drift."""

    def __init__(self, posterior: Posterior, units: BinaryMatrix, places: np.ndarray) -> None:
        bound, distances = posterior.bound, np.zeros(len(places))
        if bound.covariates and not bound.of_format_2:
            distances = (bound.covariates.distances(units.metadata) * (units.row_observed == 0))[places]
        self._rows = np.flatnonzero(distances)
        self._variances = distances[self._rows, None] * (_within_range(posterior) if distances.any() else 0)

    def blur(self, chances: np.ndarray) -> None:
        """Average the chances (n, attribute) over the walk, in place."""
        odds, sd = logit(chances[self._rows]), np.sqrt(self._variances)
        chances[self._rows] = np.average([expit(odds + node * sd) for node in NODES], 0, WEIGHTS)

    def widen(self, ends: np.ndarray, interval: float) -> np.ndarray:
        """Add the walk to the intervals (2, n, attribute), in place."""
        lower, upper = logit(ends[:, self._rows].clip(EDGE, 1 - EDGE))
        half = np.sqrt((upper - lower) ** 2 / 4 + ndtri((1 + interval) / 2) ** 2 * self._variances)
        ends[:, self._rows] = expit([(lower + upper) / 2 - half, (lower + upper) / 2 + half])
        return ends


def _within_range(posterior: Posterior) -> np.ndarray:
    """The variance (attribute,) of the log-odds that the training rows' covariates predict."""
    bound, estimate = posterior.bound.community, posterior.estimate()
    shared = as_tensors(
        {
            name: estimate[name][None]
            for name in bound.variables
            if name in estimate and not posterior.axes.per_row(name)
        }
    )
    facts = facts_of(posterior.data, evenly_spaced(posterior.data.shape[0], MOST_ROWS))
    shares = bound.expected_memberships(shared, as_tensors({"covariates": facts["covariates"]}))
    return bound.probability(shared | {"memberships": shares})[0].logit(EDGE).var(0).numpy()
