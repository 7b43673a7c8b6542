"""The printed form of a matrix: what it holds, and how it was read."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .labels import listed


@dataclass(frozen=True)
class Reading:
    """The choices that a reader made, and whether its layout lists nothing but presences."""

    notes: tuple[str, ...] = ()
    lists_presences: bool = False


def describe(matrix: Any, reading: Reading) -> str:
    n_rows, n_columns = matrix.shape
    n_missing = n_rows * n_columns - matrix.n_observed
    density = f"{matrix.density:.3g}" if matrix.n_observed else "unknown"
    lines = [
        f"BinaryMatrix: {n_rows:,} observations x {n_columns:,} attributes ({matrix.storage})",
        f"density {density} ({matrix.n_ones:,} ones); "
        f"missing cells: {n_missing:,} ({n_missing / (n_rows * n_columns):.1%})",
        f"observations: {listed(matrix.observations[:3])}{', ...' * (n_rows > 3)}",
        f"attributes: {listed(matrix.attributes[:3])}{', ...' * (n_columns > 3)}",
        *reading.notes,
        *_uninformative("rows", matrix.observations, matrix.row_ones, matrix.row_observed),
        *_uninformative("columns", matrix.attributes, matrix.column_ones, matrix.column_observed),
    ]
    if matrix.image_shape:
        lines.append("each row is an image of {} x {} pixels".format(*matrix.image_shape))
    metadata = matrix.metadata
    if metadata.shape[1]:
        lines.append(f"metadata: {listed(metadata.columns, 8)}")
        lines += _named("rows with no metadata", matrix.observations[metadata.isna().all(axis=1).to_numpy()])
    if len(traits := matrix.attribute_metadata.columns):
        lines.append(f"attribute metadata: {listed(traits, 8)}")
    return "\n  ".join(lines)


def _uninformative(axis: str, labels: pd.Index, ones: np.ndarray, observed: np.ndarray) -> list[str]:
    seen = observed > 0
    return [
        *_named(f"empty {axis} (all 0)", labels[seen & (ones == 0)]),
        *_named(f"constant {axis} (all 1)", labels[seen & (ones == observed)]),
        *_named(f"wholly missing {axis}", labels[~seen]),
    ]


def _named(kind: str, labels: pd.Index) -> list[str]:
    return [f"{kind}: {listed(labels, 3)}"] if len(labels) else []
