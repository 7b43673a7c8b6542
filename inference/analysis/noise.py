"""The probability that a cell is truly 1, given what was recorded."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ppl_models import BinaryMatrix

from ..posterior.prediction import draws_by_block, require_table
from ..posterior.roles import has_aspects
from ..result import Fit
from ..runtime.memory import work_values
from ..solvers.contract import Arrays
from .phantom import phantom_kinds, renormalised

NOISE_DRAWS = 400
# Work arrays of this many values stay in the processor's cache.
CACHED_VALUES = 2**16


def denoise(result: Fit, new_rows: Any = None) -> pd.DataFrame:
    """P(true value = 1 | what was recorded) for every cell (observation, attribute), averaged over draws.

    Under Aspect Bernoulli a recorded value is doubted only as far as a phantom may have written it, and a
    missing cell gets its probability without the phantoms. Other models have no account of noise, so they
    return their reconstruction of each row: from the mode under `EM` and `MAP`, or else `Fit.predict`.

    Parameters
    ----------
    result
        A fit.
    new_rows
        A table (n, attribute) to clean instead of the training rows; see `Fit.transform`.

    Warns
    -----
    UserWarning
        If an Aspect Bernoulli fit has no phantom, so that every recorded value is returned as it is.
    """
    is_phantom = phantom_kinds(result) != ""
    rows = result._units_of(new_rows)
    table = result.data if rows is None else rows
    require_table(table.shape, "Denoised values")
    if has_aspects(result.model) and not is_phantom.any():
        warnings.warn(
            "This fit has no phantom, so denoise changes no recorded cell. Use suspect_cells or "
            "result.predict(), or pin a phantom with phantoms=('absence',).",
            stacklevel=2,
        )
        values = result.predict(rows).to_numpy()
        codes = table.codes()
        return pd.DataFrame(np.where(codes < 0, values, codes), table.observations, table.attributes)
    if not is_phantom.any():
        return _reconstructed(result, rows)
    truth, values = Truth(result, is_phantom), np.empty(table.shape)
    for block, codes, draws in truth.blocks(rows):
        values[block] = truth.mean(draws, codes)
    return pd.DataFrame(values, table.observations, table.attributes, copy=False)


def _reconstructed(result: Fit, rows: BinaryMatrix | None) -> pd.DataFrame:
    """From the mode where there is one: the draws around it blur each row with its other explanations."""
    if result.run.kind == "around_mode":
        mode = result.params.expand_dims(chain=1, draw=1)
        result = replace(result, posterior=mode, run=replace(result.run, kind="point"))
    return result.predict(rows)


class Truth:
    """P(truly 1) of cells. With no component marked in ``is_phantom`` it is the model's plain P(x = 1)."""

    def __init__(self, result: Fit, is_phantom: np.ndarray) -> None:
        self._result, self._is_phantom = result, is_phantom
        self._solver = result._core.solver()

    def blocks(self, rows: BinaryMatrix | None = None) -> Iterator[tuple[np.ndarray, np.ndarray, Arrays]]:
        """Yield positions (n,), codes (n, T) and those rows' draws. No ``rows`` means the training rows."""
        table = self._result.data if rows is None else rows
        for block, draws in draws_by_block(self._result._core, rows, NOISE_DRAWS):
            yield block, table.codes(block), draws

    def each(self, draws: Arrays, codes: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the probabilities (draw, n, T) of a few draws at a time."""
        step = max(1, min(CACHED_VALUES, work_values()) // codes.size)
        for first in range(0, len(draws["profiles"]), step):
            some = {name: value[first : first + step] for name, value in draws.items()}
            if self._is_phantom.any():
                yield truly_one(some["memberships"], some["profiles"], self._is_phantom, codes)
            else:
                yield self._solver.probability(some).clip(0, 1)

    def mean(self, draws: Arrays, codes: np.ndarray) -> np.ndarray:
        """The mean (n, T) over the draws."""
        if not self._is_phantom.any():
            return self._solver.mean_probability(draws).clip(0, 1)
        total = np.zeros(codes.shape)
        for chances in self.each(draws, codes):
            total += chances.sum(0)
        return total / len(draws["profiles"])


def truly_one(
    memberships: np.ndarray, profiles: np.ndarray, is_phantom: np.ndarray, codes: np.ndarray
) -> np.ndarray:
    """P(truly 1 | code) of shape (..., n, T), from memberships (..., n, K) and profiles (..., K, T).

    A cell's true value is drawn from the real aspects. With the phantoms' share of the row, a phantom
    writes over it.
    """
    memberships, profiles = memberships.astype(float), profiles.astype(float)
    real, noise = memberships[..., ~is_phantom], memberships[..., is_phantom]
    clean = (renormalised(real) @ profiles[..., ~is_phantom, :]).clip(0, 1)
    kept, written_one = real.sum(-1, keepdims=True), noise @ profiles[..., is_phantom, :]
    written_zero = np.maximum(noise.sum(-1, keepdims=True) - written_one, 0)
    overwritten = np.where(codes == 1, written_one, written_zero)
    if_one = clean * (overwritten + kept * (codes == 1))
    either = if_one + (1 - clean) * (overwritten + kept * (codes == 0))
    # A value that the parameters rule out altogether stands as it was recorded.
    chances = np.where(codes < 0, clean, codes)
    return np.divide(if_one, either, out=chances, where=(either > 0) & (codes >= 0))
