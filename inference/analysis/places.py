"""Where and when a table's rows are, by the model's fields or by the names of the metadata's columns."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ppl_models.bound import Bound
from ppl_models.data.labels import listed
from ppl_models.errors import Option, OptionError
from ppl_models.terms.places import on_globe

#: In lower case. The first pairs are degrees.
DEGREES = (
    ("longitude", "latitude"),
    ("lon", "lat"),
    ("long", "lat"),
    ("decimallongitude", "decimallatitude"),
)
PLANES = (("x", "y"), ("easting", "northing"), ("coordx", "coordy"))
TIMES = ("year", "date")


class Places(NamedTuple):
    """Metadata columns that say how near rows are to each other."""

    columns: tuple[str, ...]
    are_degrees: bool = False

    @property
    def term(self) -> str:
        names = (name if name.isidentifier() else f"`{name}`" for name in self.columns)
        return f"gp({', '.join(names)}{', degrees=True' * self.are_degrees})"

    def points(self, metadata: pd.DataFrame) -> np.ndarray:
        """Of shape (row, dimension), with NaN where a value is missing."""
        values = np.column_stack([_numbers(metadata[name]) for name in self.columns])
        return on_globe(values) if self.are_degrees else values


def named_places(option: str, given: str | Sequence[str], metadata: pd.DataFrame) -> Places:
    columns = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not columns or not all(isinstance(name, str) and _is_measured(metadata, name) for name in columns):
        usable = [name for name in metadata if _is_measured(metadata, name)]
        raise OptionError(
            Option(option),
            f" must name metadata columns of numbers or dates ({listed(usable, 10) or 'there are none'}), "
            f"not {given!r:.60}.",
        )
    return Places(columns, tuple(name.casefold() for name in columns) in DEGREES)


def space_of(bounds: Iterable[Bound], metadata: pd.DataFrame) -> Places | None:
    for field in (each for bound in bounds if bound.covariates for each in bound.covariates.fields):
        if len(field.variables) > 1 and all(_is_measured(metadata, name) for name in field.variables):
            return Places(field.variables, field.is_on_globe and len(field.variables) == 2)
    known = {str(name).casefold(): name for name in metadata if _is_measured(metadata, name)}
    pair = next((pair for pair in (*DEGREES, *PLANES) if known.keys() >= set(pair)), None)
    return pair and Places(tuple(known[name] for name in pair), pair in DEGREES)


def time_of(metadata: pd.DataFrame) -> Places | None:
    names = (name for name in metadata if str(name).casefold() in TIMES or metadata[name].dtype.kind == "M")
    return next((Places((name,)) for name in names if _is_measured(metadata, name)), None)


def _is_measured(metadata: pd.DataFrame, name: str) -> bool:
    return name in metadata and metadata[name].dtype.kind in "iufM" and metadata[name].nunique() > 1


def _numbers(column: pd.Series) -> np.ndarray:
    days = (column - column.min()) / pd.Timedelta(days=1) if column.dtype.kind == "M" else column
    return days.to_numpy(float, na_value=np.nan)
