"""Starting points: parts that tend to appear together, from a rough non-negative factorisation."""

from typing import Any

import numpy as np
from scipy import sparse

from ppl_models import MCMM, BinaryMatrix

from ...runtime.memory import work_values
from ..baseline import column_means
from ..contract import Arrays
from ..entries import Cost
from .blocks import read_blocks, skips_zeros

SAMPLE_ROWS = 2000
ROUNDS = 40
TINY = 1e-9


def make_start(model: MCMM, data: BinaryMatrix, rng: np.random.Generator, attempt: int) -> Arrays:
    n_rows, n_columns = data.shape
    skips, means = skips_zeros(model, data), column_means(data)
    affordable = max(1, Cost.of(data, skips).rows_within(work_values()))
    size = min(n_rows, affordable if skips else min(SAMPLE_ROWS, affordable))
    rows = np.sort(rng.choice(n_rows, size, replace=False))
    sample = _filled(data._sparse_codes(rows) if skips else data.codes(rows), means)
    rounds = ROUNDS if attempt == 0 else int(rng.integers(2, ROUNDS))
    loads, parts = rng.random((size, model.n_components)), rng.random((model.n_components, n_columns))
    for _ in range(rounds):
        loads = _improved(loads, sample @ parts.T, parts @ parts.T)
        parts = _improved(parts.T, sample.T @ loads, loads.T @ loads).T
    full = np.quantile(loads, 0.95, axis=0) + TINY
    shares = (loads / full).clip(0, 1)
    profiles = (shares.T @ sample + 0.5 * means) / (shares.sum(0)[:, None] + 0.5)
    blocks = [data._sparse_codes()] if skips else (codes for _, codes in read_blocks(data))
    overlaps = np.vstack([_filled(codes, means) @ parts.T for codes in blocks])
    loads = np.ones_like(overlaps)
    for _ in range(rounds):
        loads = _improved(loads, overlaps, parts @ parts.T)
    start = {"memberships": (loads / full).clip(0.05, 0.95)}
    if model.mixing == "noisy_or":
        least = np.minimum(0.02, means) if skips else 0.02
        return start | {"profiles": (parts * full[:, None]).clip(least, 0.95), "leak": means / 4}
    return start | {"profiles": (2 * profiles - 1) * (0.9 if model.mixing == "signed" else 0.3)}


def _filled(codes: Any, means: np.ndarray) -> Any:
    if sparse.issparse(codes):
        values = np.where(codes.data < 0, means[codes.indices], 1)
        return sparse.csr_array((values, codes.indices, codes.indptr), codes.shape)
    return np.where(codes < 0, means, codes)


def _improved(factor: np.ndarray, overlaps: np.ndarray, gram: np.ndarray) -> np.ndarray:
    """One multiplicative update for squared error (Lee and Seung)."""
    return factor * (overlaps + TINY) / (factor @ gram + TINY)
