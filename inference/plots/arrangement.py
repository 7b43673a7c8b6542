"""Which rows and attributes a plot shows, and in what order."""

import re
from typing import Any

import numpy as np
import pandas as pd

from ppl_models import BinaryMatrix
from ppl_models.data.labels import join_metadata, listed, positions_of

from ..analysis.phantom import phantom_kinds
from ..result import Fit


def by_strongest(values: np.ndarray) -> np.ndarray:
    """An order (n,) for items (n, component): by their strongest component, and then by its strength."""
    return np.lexsort((-values.max(1), values.argmax(1)))


def distinctive_attributes(profiles: np.ndarray, count: int) -> np.ndarray:
    """Positions (count,) of attributes, which components take turns to pick by their lead over the rest."""
    lead = profiles - (profiles.mean(0) if len(profiles) > 1 else 0)
    ranks = np.argsort(np.argsort(-lead, axis=1, kind="stable"), axis=1)
    # A component picks only among the attributes in which it is the strongest.
    turn = np.take_along_axis(ranks, lead.argmax(0)[None], 0)[0]
    return np.argsort(turn, kind="stable")[:count]


def chosen_positions(wanted: Any, labels: pd.Index, argument: str) -> np.ndarray:
    """The positions (n,) of the labels that a user asked for."""
    asked = pd.Index(list(wanted) if pd.api.types.is_list_like(wanted) else [wanted]).unique()
    positions = positions_of(asked, labels)
    if not len(positions) or (positions < 0).any():
        raise ValueError(
            f"{argument} must be among {listed(labels)}, not {listed(asked[positions < 0]) or []}."
        )
    return positions


def is_phantom(result: Fit) -> np.ndarray:
    """A mask of shape (component,)."""
    return phantom_kinds(result) != ""


def row_order(result: Fit, order_by: Any = None) -> np.ndarray:
    """Positions (observation,) sorted by a fact about the rows, or else by their strongest real component."""
    order = by_strongest(result.params["memberships"].to_numpy()[:, ~is_phantom(result)])
    return order if order_by is None else sorted_by(row_facts(result._core.data, order_by, "order_by"), order)


def sorted_by(facts: pd.Series, order: np.ndarray) -> np.ndarray:
    """Sort positions by their facts. Ties keep their order, and rows without a value come last."""
    codes, values = pd.factorize(facts, sort=True)
    ranks = np.arange(len(values) + 1)
    if values.inferred_type == "string":
        ranks[sorted(ranks[:-1], key=lambda place: _natural(values[place]))] = np.arange(len(values))
    return order[np.argsort(ranks[codes[order]], kind="stable")]


def _natural(text: str) -> list[Any]:
    """A key that puts "MN2" before "MN10"."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]+)", text))]


def row_facts(data: BinaryMatrix, source: Any, argument: str) -> pd.Series:
    """A metadata column (observation,), given by its name or as a Series that is joined by label."""
    if isinstance(source, pd.Series):
        return join_metadata(source, data.observations).iloc[:, 0].rename(source.name)
    metadata = data.metadata
    if not isinstance(source, str) or source not in metadata:
        raise ValueError(
            f"{argument} must be a metadata column ({listed(metadata.columns, 10) or 'the data have none'}), "
            f"or in Python a Series indexed by the row labels, not {source!r:.60}."
        )
    return metadata[source]


def check_facts(data: BinaryMatrix, **sources: Any) -> None:
    for argument, source in sources.items():
        if source is not None:
            row_facts(data, source, argument)
