"""How well each of the modes that chains lie in predicts."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.special import logsumexp

from ppl_models.data.facts import facts_of
from ppl_models.model import cells_from_codes, cells_log_likelihood

from ..posterior.draws import Posterior, arrays_of, evenly_spaced
from ..solvers.generic.solver import as_tensors

SCORED_CELLS = 100_000
SCORED_DRAWS = 100


class ModeScore(NamedTuple):
    """In nats a cell: a mode's log loss, and the standard error of its excess over the best mode's."""

    chains: list[int]
    loss: float
    se: float


def score_modes(posterior: Posterior, groups: list[list[int]]) -> list[ModeScore]:
    """Best first. Each chain is scored alone, so that a larger group gains nothing from its draws."""
    data = posterior.data
    n_rows = max(2, SCORED_CELLS // data.shape[1])
    rows = np.sort(np.random.default_rng(0).permutation(data.shape[0])[:n_rows])
    losses = np.array(
        [np.mean([_row_losses(posterior, chain, rows) for chain in group], 0) for group in groups]
    )
    n_cells = max(1, int(data.row_observed[rows].sum()))
    errors = (losses - losses[losses.sum(1).argmin()]).std(1) * np.sqrt(len(rows))
    scores = map(ModeScore, groups, losses.sum(1) / n_cells, errors / n_cells)
    return sorted(scores, key=lambda score: score.loss)


@torch.no_grad()
def _row_losses(posterior: Posterior, chain: int, rows: np.ndarray) -> np.ndarray:
    """The loss (row,) of predicting each cell from all others, by truncated importance sampling.

    The log-likelihood itself would favour the mode that overfits most.
    """
    kept = evenly_spaced(posterior.draws.sizes["draw"], SCORED_DRAWS)
    draws = {name: value[chain, kept] for name, value in arrays_of(posterior.draws).items()}
    draws = posterior.axes.at_rows(draws, rows)
    codes, facts = posterior.data.codes(rows), facts_of(posterior.data, rows)
    x, n_draws = cells_from_codes(codes), len(draws["profiles"])
    scores = np.empty((n_draws, *codes.shape), np.float32)
    for index in range(n_draws):
        params = as_tensors({name: value[index] for name, value in draws.items()} | facts)
        scores[index] = np.where(codes < 0, 0, cells_log_likelihood(posterior.model, params, x).numpy())
    scores = scores.clip(min=-50)
    weights = np.minimum(-scores, logsumexp(-scores, 0) - np.float32(np.log(n_draws) / 2))
    return (logsumexp(weights, 0) - logsumexp(weights + scores, 0)).sum(1, dtype=float)
