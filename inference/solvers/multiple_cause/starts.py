"""Starting points: parts that tend to appear together, from a rough non-negative factorisation."""

import numpy as np

from ppl_models import MCMM, BinaryMatrix

from ...runtime.memory import work_values
from ..baseline import column_means
from ..contract import Arrays
from .blocks import read_blocks

SAMPLE_ROWS = 2000
ROUNDS = 40
TINY = 1e-9


def make_start(model: MCMM, data: BinaryMatrix, rng: np.random.Generator, attempt: int) -> Arrays:
    n_rows, n_columns = data.shape
    size = min(n_rows, SAMPLE_ROWS, max(1, work_values() // n_columns))
    means = column_means(data)
    sample = _filled(data.codes(np.sort(rng.choice(n_rows, size, replace=False))), means)
    rounds = ROUNDS if attempt == 0 else int(rng.integers(2, ROUNDS))
    loads, parts = rng.random((size, model.n_components)), rng.random((model.n_components, n_columns))
    for _ in range(rounds):
        loads = _improved(loads, sample @ parts.T, parts @ parts.T)
        parts = _improved(parts.T, sample.T @ loads, loads.T @ loads).T
    full = np.quantile(loads, 0.95, axis=0) + TINY
    shares = (loads / full).clip(0, 1)
    profiles = (shares.T @ sample + 0.5 * means) / (shares.sum(0)[:, None] + 0.5)
    overlaps = np.vstack([_filled(codes, means) @ parts.T for _, codes in read_blocks(data)])
    loads = np.ones_like(overlaps)
    for _ in range(rounds):
        loads = _improved(loads, overlaps, parts @ parts.T)
    start = {"memberships": (loads / full).clip(0.05, 0.95)}
    if model.mixing == "noisy_or":
        return start | {"profiles": (parts * full[:, None]).clip(0.02, 0.95), "leak": means / 4}
    return start | {"profiles": (2 * profiles - 1) * (0.9 if model.mixing == "signed" else 0.3)}


def _filled(codes: np.ndarray, means: np.ndarray) -> np.ndarray:
    return np.where(codes < 0, means, codes)


def _improved(factor: np.ndarray, overlaps: np.ndarray, gram: np.ndarray) -> np.ndarray:
    """One multiplicative update for squared error (Lee and Seung)."""
    return factor * (overlaps + TINY) / (factor @ gram + TINY)
