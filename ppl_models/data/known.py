"""Components that are known beforehand: by some of their rows, or by their profiles."""

from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .labels import listed, make_labels, positions_of, spelled


class BoundLabels(str):
    """A metadata column's name, with the labels of a training table. It is saved and compared as text."""

    levels: tuple[str, ...]

    @classmethod
    def of(cls, column: str, metadata: pd.DataFrame) -> "BoundLabels":
        if column not in metadata:
            near = get_close_matches(column, metadata.columns, 1)
            known = f"it has {listed(metadata.columns, 10)}" if len(metadata.columns) else "there is none"
            raise ValueError(
                f"labels={column!r} must name a column of the table's metadata, but {known}. "
                + (f"Did you mean {near[0]!r}?" if near else "Pass BinaryMatrix(table, metadata=...).")
            )
        values = metadata[column][_has_label(metadata[column])]
        if values.empty:
            raise ValueError(f"No row has a label in {column!r}. Label some rows, or leave out labels.")
        labels = cls(column)
        is_numeric = pd.api.types.is_numeric_dtype(values.astype(object).infer_objects())
        ordered = sorted(values.unique(), key=None if is_numeric else spelled)
        labels.levels = tuple(dict.fromkeys(map(spelled, ordered)))
        return labels

    def matrix(self, metadata: pd.DataFrame) -> np.ndarray:
        """One-hot int8 of shape (row, level). A row with no label has zeros, as all do without the column."""
        one_hot = np.zeros((len(metadata), len(self.levels)), np.int8)
        if str(self) not in metadata:
            return one_hot
        rows = np.flatnonzero(_has_label(metadata[str(self)]))
        names = pd.Index([spelled(each) for each in metadata[str(self)].iloc[rows]], dtype=object)
        places = pd.Index(self.levels, dtype=object).get_indexer(names)
        if (places < 0).any():
            raise ValueError(
                f"labels={str(self)!r} has the unknown label {listed(names[places < 0].unique())} in rows "
                f"{listed(metadata.index[rows[places < 0]])}. Use one that the training rows had "
                f"({listed(self.levels)}), or leave it blank."
            )
        one_hot[rows, places] = 1
        return one_hot


def _has_label(column: pd.Series) -> np.ndarray:
    return (column.notna() & (column.astype(str).str.strip() != "")).to_numpy(dtype=bool)


class FixedProfiles(NamedTuple):
    """A DataFrame (component, attribute) in a form that can be hashed, compared and saved as JSON."""

    components: tuple[str, ...]
    attributes: tuple[Any, ...]
    values: tuple[tuple[float, ...], ...]

    @classmethod
    def of(cls, given: Any) -> "FixedProfiles":
        if isinstance(given, cls):
            return given
        if isinstance(given, tuple) and len(given) == len(cls._fields) and isinstance(given[0], tuple):
            given = pd.DataFrame(list(given[2]), list(given[0]), list(given[1]))
        if not isinstance(given, pd.DataFrame) or given.empty:
            kind = "an empty one" if isinstance(given, pd.DataFrame) else type(given).__name__
            raise ValueError(
                "fixed_profiles must be a DataFrame with a row for each known component and a column for "
                f"each attribute, not {kind}."
            )
        components = make_labels(given.index, given.shape[0], "fixed profile").astype(str)
        attributes = make_labels(given.columns, given.shape[1], "fixed profiles' column")
        values = given.apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
        if len(bad := np.argwhere(~((values >= 0) & (values <= 1)))):
            row, column = bad[0]
            raise ValueError(
                f"fixed_profiles must hold probabilities from 0 to 1, but has {given.iat[row, column]} for "
                f"{components[row]!r} and {attributes[column]!r} ({len(bad):,} such in all). Correct them."
            )
        return cls(tuple(components), tuple(attributes.tolist()), tuple(map(tuple, values.tolist())))

    def in_order_of(self, attributes: pd.Index) -> "FixedProfiles":
        """With a table's columns, found by name."""
        places = positions_of(attributes, pd.Index(self.attributes))
        if (places < 0).any():
            raise ValueError(
                f"fixed_profiles lacks {(places < 0).sum():,} of the table's {len(places):,} attributes: "
                f"{listed(attributes[places < 0])}. Columns are matched by name, and it has "
                f"{listed(self.attributes, 3)}. Add them, or leave them out of the table."
            )
        values = np.array(self.values)[:, places].tolist()
        return FixedProfiles(self.components, tuple(attributes.tolist()), tuple(map(tuple, values)))

    def __repr__(self) -> str:
        return f"<profiles of {listed(self.components)}>"
