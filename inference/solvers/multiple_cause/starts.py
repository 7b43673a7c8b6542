"""A first guess at the causes: parts that tend to appear together, from a non-negative factorisation."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from ppl_models import MCMM

from ...runtime.memory import work_values
from ..cells import Cells, column_means, filled
from ..contract import Arrays
from .tables import read_blocks

SAMPLE_ROWS = 2000
ROUNDS = 40
TINY = 1e-9
#: Values this near 0 or 1 are taken for it.
NEAR = 0.15


def make_start(model: MCMM, n_causes: int, cells: Cells, rng: np.random.Generator, attempt: int) -> Arrays:
    data, skips = cells
    (n_rows, n_columns), means = data.shape, column_means(data)
    affordable = max(1, cells.cost.rows_within(work_values()))
    size = min(n_rows, affordable if skips else min(SAMPLE_ROWS, affordable))
    rows = np.sort(rng.choice(n_rows, size, replace=False))
    sample = filled(cells.read(rows), means)
    rounds = ROUNDS if attempt == 0 else int(rng.integers(2, ROUNDS))
    loads, parts = rng.random((size, n_causes)), rng.random((n_causes, n_columns))
    for _ in range(rounds):
        loads = _improved(loads, sample @ parts.T, parts @ parts.T)
        parts = _improved(parts.T, sample.T @ loads, loads.T @ loads).T
    full = np.quantile(loads, 0.95, axis=0) + TINY
    shares = (loads / full).clip(0, 1)
    profiles = (shares.T @ sample + 0.5 * means) / (shares.sum(0)[:, None] + 0.5)
    blocks = [cells.read()] if skips else (codes for _, codes in read_blocks(data))
    overlaps = np.vstack([filled(codes, means) @ parts.T for codes in blocks])
    loads = np.ones_like(overlaps)
    for _ in range(rounds):
        loads = _improved(loads, overlaps, parts @ parts.T)
    start = {"memberships": (loads / full).clip(0.05, 0.95)}
    if model.mixing == "noisy_or":
        least = np.minimum(0.02, means) if skips else 0.02
        return start | {"profiles": (parts * full[:, None]).clip(least, 0.95), "leak": means / 4}
    return start | {"profiles": (2 * profiles - 1) * (0.9 if model.mixing == "signed" else 0.3)}


def _improved(factor: np.ndarray, overlaps: np.ndarray, gram: np.ndarray) -> np.ndarray:
    """One multiplicative update for squared error (Lee and Seung)."""
    return factor * (overlaps + TINY) / (factor @ gram + TINY)


def sharpened(start: Arrays) -> Arrays:
    """With exact zeros and ones, as the learned priors have them."""
    activities, weights = start["memberships"], start["profiles"]
    is_faint = np.abs(weights) < NEAR * np.abs(weights).max(1, keepdims=True)
    activities = np.select([activities < NEAR, activities > 1 - NEAR], [0, 1], activities)
    return start | {"memberships": activities, "profiles": np.where(is_faint, 0, weights)}


def named_first(start: Arrays, labels: np.ndarray) -> Arrays:
    """With the cause that best marks each label's rows (row, label) in that label's place."""
    means = labels.T @ start["memberships"] / labels.sum(0).clip(1)[:, None]
    _, named = linear_sum_assignment(means - means.mean(0) * (len(means) > 1), maximize=True)
    order = np.r_[named, np.setdiff1d(np.arange(means.shape[1]), named)]
    return start | {"memberships": start["memberships"][:, order], "profiles": start["profiles"][order]}
