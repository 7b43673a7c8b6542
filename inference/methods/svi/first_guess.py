"""A site's weights before training, from the mode.

A row gets one update in each pass, so weights that have far to go take hundreds of passes. Under a Beta or
Dirichlet prior they therefore begin at the shape of the conjugate posterior that has the same mode.
"""

import numpy as np
from scipy.special import betaincinv, expit, exprel, gammaincinv, ndtr

from ppl_models.data.facts import facts_of

from ...solvers.generic import Solver
from .family import CENTRE, LOG_SCALE, N_PARTS, SKEW, STARTING_TIE, TIE
from .sites import BetaSite, DirichletSite, Site

WIDEST_NORMAL = 0.5
#: The guide is matched at its median, and at this many standard deviations of its noise on either side.
REACH = 2.0
LEVELS = ndtr([-REACH, 0, REACH])[:, None, None]
# Below this count the guide's upper tail would overshoot the posterior's edge.
LEAST_COUNT = 0.15
# A cell that may belong to any of several components says less than a conjugate count, down to this share.
LEAST_WORTH = 1 / 3


def first_weights(site: Site, mode: np.ndarray, solver: Solver) -> np.ndarray:
    """Weights (rows or 1, N_PARTS, values), from a mode with the declared axes."""
    data, n_components = solver.data, solver.model.n_components
    free = site.free(mode).cpu().numpy().reshape(-1, site.size)
    weights = np.zeros((len(free), N_PARTS, site.size))
    weights[:, TIE] = STARTING_TIE
    # The cells of the rarer value carry most of what a row or column says.
    if site.parameter.per_row:
        n_cells = rarer = np.minimum(data.row_ones, data.row_observed - data.row_ones)[:, None]
    else:
        rarer = np.minimum(data.column_ones, data.column_observed - data.column_ones).mean()
        n_cells = data.column_observed.mean() / (n_components if "attribute" in site.parameter.dims else 1)
    n_cells = n_cells * (LEAST_WORTH + (1 - LEAST_WORTH) / n_components)
    if site.parameter.per_row:
        site = site.given(site.coordinates.tensors(facts_of(data)))
    if isinstance(site, DirichletSite):
        counts = np.maximum(np.exp(free) * (n_cells + site.prior_count()), LEAST_COUNT)
        _match(weights, np.log(gammaincinv(counts, LEVELS)))
    elif isinstance(site, BetaSite):
        ones, zeros = np.maximum(expit([free, -free]) * (n_cells + site.prior_count()), LEAST_COUNT)
        _match(weights, np.log(betaincinv(ones, zeros, LEVELS) / betaincinv(zeros, ones, 1 - LEVELS)))
    else:
        weights[:, CENTRE] = free
        weights[:, LOG_SCALE] = np.log(np.minimum(np.sqrt(n_components / (1 + rarer)), WIDEST_NORMAL))
    return weights


def _match(weights: np.ndarray, quantiles: np.ndarray) -> None:
    """Set the centre, scale and skew whose draws have these quantiles (3, rows or 1, values) at `LEVELS`."""
    down, up = np.diff(quantiles, axis=0)
    skew = np.log(up / down) / REACH
    weights[:, CENTRE] = quantiles[1]
    weights[:, SKEW] = np.arctanh(skew)
    weights[:, LOG_SCALE] = np.log(up / (REACH * exprel(REACH * skew)))
