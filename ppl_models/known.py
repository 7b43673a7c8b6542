"""Components that are known beforehand: by some of their rows, or by their profiles."""

from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .data.labels import listed, make_labels, positions_of
from .data.levels import level_names
from .errors import Option, OptionError

PHANTOM_PROFILES = {"absence": 0.0, "presence": 1.0}


@dataclass(frozen=True)
class Labels:
    """A metadata column, and the labels that it had in a training table.

    ``renamed`` pairs the names that components were given later with their labels.
    """

    column: str
    levels: tuple[str, ...]
    renamed: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, column: str, metadata: pd.DataFrame) -> "Labels":
        if column not in metadata:
            near = get_close_matches(column, metadata.columns, 1)
            known = f"it has {listed(metadata.columns, 10)}" if len(metadata.columns) else "there is none"
            raise OptionError(
                Option("labels", column),
                f" must name a column of the table's metadata, but {known}. ",
                *(
                    [f"Did you mean {near[0]!r}?"]
                    if near
                    else ["Give the table ", Option("metadata"), " with that column."]
                ),
            )
        values = metadata[column][_has_label(metadata[column])]
        if values.empty:
            raise OptionError(
                f"No row has a label in {column!r}. Label some rows, or leave out ", Option("labels"), "."
            )
        is_numeric = pd.api.types.is_numeric_dtype(values.astype(object).infer_objects())
        names = level_names(values)
        return cls(
            column, tuple(dict.fromkeys(names[np.argsort(np.array(list(values)) if is_numeric else names)]))
        )

    def places(self, metadata: pd.DataFrame) -> np.ndarray:
        """Each row's position (row,) among the levels: -1 with no label, as all have without the column."""
        found = np.full(len(metadata), -1)
        if self.column not in metadata:
            return found
        rows = np.flatnonzero(_has_label(metadata[self.column]))
        names = pd.Index(level_names(metadata[self.column].iloc[rows]), dtype=object)
        if torn := [new for new, old in self.renamed if new != old and new in self.levels and new in names]:
            raise ValueError(
                f"The label {listed(torn)} was one component's in training, and is another's name now. Leave "
                "it blank in these rows, or give the components names that are no other's label."
            )
        levels = {level: place for place, level in enumerate(self.levels)}
        levels |= {new: self.levels.index(old) for new, old in self.renamed}
        found[rows] = [levels.get(name, -1) for name in names]
        if (unknown := found[rows] < 0).any():
            raise OptionError(
                Option("labels", self.column),
                f" has the unknown label {listed(names[unknown].unique())} in rows "
                f"{listed(metadata.index[rows[unknown]])}. Use one that the training rows had "
                f"({listed(self.levels)}), or leave it blank.",
            )
        return found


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
            raise OptionError(
                Option("fixed_profiles"),
                " must be a DataFrame with a row for each known component and a column for "
                f"each attribute, not {kind}.",
            )
        components = make_labels(given.index, given.shape[0], "fixed profile").astype(str)
        attributes = make_labels(given.columns, given.shape[1], "fixed profiles' column")
        values = given.apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
        if len(bad := np.argwhere(~((values >= 0) & (values <= 1)))):
            row, column = bad[0]
            raise OptionError(
                Option("fixed_profiles"),
                f" must hold probabilities from 0 to 1, but has {given.iat[row, column]} for "
                f"{components[row]!r} and {attributes[column]!r} ({len(bad):,} such in all). Correct them.",
            )
        return cls(tuple(components), tuple(attributes.tolist()), tuple(map(tuple, values.tolist())))

    def in_order_of(self, attributes: pd.Index) -> "FixedProfiles":
        """With a table's columns, found by name."""
        places = positions_of(attributes, pd.Index(self.attributes))
        if (places < 0).any():
            raise OptionError(
                Option("fixed_profiles"),
                f" lacks {(places < 0).sum():,} of the table's {len(places):,} attributes: "
                f"{listed(attributes[places < 0])}. Columns are matched by name, and it has "
                f"{listed(self.attributes, 3)}. Add them, or leave them out of the table.",
            )
        values = np.array(self.values)[:, places].tolist()
        return FixedProfiles(self.components, tuple(attributes.tolist()), tuple(map(tuple, values)))

    def __repr__(self) -> str:
        return f"<profiles of {listed(self.components)}>"


@dataclass(frozen=True)
class Known:
    """What is known of the components.

    They come in this order: those named by a label alone, the other sampled ones, those with fixed profiles,
    and phantoms. The first ``n_found`` phantoms were found in the table, and the user pinned the others.
    """

    n_components: int
    phantoms: tuple[str, ...] = ()
    fixed: FixedProfiles | None = None
    labels: Labels | None = None
    n_found: int = field(default=0, kw_only=True)

    def __post_init__(self) -> None:
        parts = {"labels": self.labelled, "fixed profiles": self.fixed_names, "phantoms": self.phantoms}
        if (needed := sum(map(len, parts.values()))) > self.n_components:
            counted = " and ".join(f"the {kind} ({listed(names)})" for kind, names in parts.items() if names)
            raise OptionError(
                Option("n_components", self.n_components), f" counts {counted}. Use at least {needed}."
            )

    @property
    def fixed_names(self) -> tuple[str, ...]:
        return self.fixed.components if self.fixed else ()

    @property
    def labelled(self) -> tuple[str, ...]:
        """The labels that have no fixed profile of their name."""
        levels = self.labels.levels if self.labels else ()
        return tuple(level for level in levels if level not in self.fixed_names)

    @property
    def n_real(self) -> int:
        """The number of components that are no pinned phantom."""
        return self.n_components - len(self.phantoms)

    @property
    def n_free(self) -> int:
        """The number of components whose profiles are sampled."""
        return self.n_real - len(self.fixed_names)

    @property
    def n_nameless(self) -> int:
        """The number of components of which nothing is known."""
        return self.n_free - len(self.labelled)

    @property
    def names(self) -> dict[int, str]:
        """Those of the components that labels or fixed profiles define, by position."""
        return dict(enumerate(self.labelled)) | dict(zip(count(self.n_free), self.fixed_names))

    @property
    def label_places(self) -> list[int]:
        """The component of each label."""
        places = {name: place for place, name in self.names.items()}
        return [places[level] for level in self.labels.levels] if self.labels else []

    @property
    def pinned(self) -> tuple[float | tuple[float, ...], ...]:
        """The profiles of the last components, as `Parameter` takes them."""
        return *(self.fixed.values if self.fixed else ()), *(PHANTOM_PROFILES[kind] for kind in self.phantoms)

    @property
    def component_labels(self) -> list[int] | list[str]:
        """Known components have their names, and the others their positions, or later numbers if taken."""
        names, places = self.names, range(self.n_components)
        if not names:
            return list(places)
        spare = (name for name in map(str, count(self.n_components)) if name not in names.values())
        return [
            names[place] if place in names else next(spare) if str(place) in names.values() else str(place)
            for place in places
        ]

    def members(self, metadata: pd.DataFrame) -> np.ndarray:
        """One-hot int8 of shape (row, component). A row with no label has zeros."""
        places = self.labels.places(metadata) if self.labels else np.full(len(metadata), -1)
        return np.eye(self.n_components + 1, self.n_components, dtype=np.int8)[[*self.label_places, -1]][
            places
        ]

    @property
    def found(self) -> tuple[str, ...]:
        return self.phantoms[: self.n_found]

    def with_found(self, kinds: tuple[str, ...]) -> "Known":
        size = self.n_components + max(0, len(kinds) - self.n_nameless)
        return replace(
            self, n_components=size, phantoms=(*kinds, *self.phantoms), n_found=self.n_found + len(kinds)
        )

    def renamed(self, names: list[str]) -> "Known":
        """With these names (component,) as further labels for the components that have one."""
        if not self.labels:
            return self
        pairs = zip((names[place] for place in self.label_places), self.labels.levels, strict=True)
        return replace(self, labels=replace(self.labels, renamed=tuple(pairs)))
