"""The options of `read_table`, checked once, and the messages that name them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, fields
from numbers import Integral, Real
from string import Formatter
from typing import Any

import pandas as pd

from ...errors import Message, Option, OptionError


def message(template: str, /, *parts: Any, **values: Any) -> Message:
    """Fill each ``{}`` with the next of `parts`. ``{name}`` is that option, with its entry in `values`."""
    pieces: list[Any] = []
    formatter, remaining = Formatter(), iter(parts)
    for text, name, spec, conversion in formatter.parse(template):
        pieces.append(text)
        if name is not None:
            part = Option(name, values.get(name, ...)) if name else next(remaining)
            is_spelled_later = isinstance(part, Option | Message)
            pieces.append(
                part if is_spelled_later else format(formatter.convert_field(part, conversion), spec or "")
            )
    return Message(*pieces)


def refusal(template: str, /, *parts: Any, **values: Any) -> OptionError:
    return OptionError(message(template, *parts, **values))


def sentences(parts: Iterable[str | Message]) -> Message:
    return Message(*[piece for part in parts for piece in (" ", part)][1:])


def text_of(error: Exception) -> str | Message:
    return error if isinstance(error, Message) else str(error)


def as_tuple(values: Any) -> tuple[Any, ...]:
    """Let one value stand for a list of one."""
    if values is None:
        return ()
    is_many = isinstance(values, Iterable) and not isinstance(values, str | pd.DataFrame | pd.Series)
    return tuple(values) if is_many else (values,)


def as_texts(values: Any) -> tuple[str, ...]:
    return tuple(str(value).strip() for value in as_tuple(values))


_CHOICES = {
    "layout": ("wide", "long", "baskets"),
    "blanks": ("absent", "missing", None),
    "decimal": (".", ",", None),
    "keep_empty": ("observations", "attributes", "both", "none", None),
}
_LAYOUTS = {
    "columns": ("wide", "long"),
    "visits": ("wide", "long"),
    "threshold": ("wide", "long"),
    "true_values": ("wide", "long"),
    "false_values": ("wide", "long"),
    "attribute_metadata": ("wide", "long"),
    "frequency": ("wide",),
    "split": ("long", "baskets"),
}


@dataclass
class Options:
    """As `read_table` takes them, but `metadata` and `attribute_metadata` hold only names, and no tables."""

    layout: str = "wide"
    transpose: bool | None = None
    header: bool | None = None
    row_labels: bool | tuple[str, ...] | None = None
    columns: tuple[str, ...] = ()
    visits: bool | tuple[str, ...] | None = None
    frequency: str | None = None
    rank: str | int | None = None
    metadata: tuple[str, ...] = ()
    attribute_metadata: tuple[str, ...] = ()
    join_on: tuple[str, ...] = ()
    keep_empty: str | None = None
    threshold: float | str | None = None
    true_values: tuple[str, ...] = ()
    false_values: tuple[str, ...] = ()
    missing_values: tuple[str, ...] = ()
    blanks: str | None = None
    skip_lines: tuple[int, ...] = ()
    sheet: str | int | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    max_megabytes: float = 256
    drop: tuple[str, ...] = ()
    split: str | None = None
    quotes: bool = True

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name == "skip_lines":
                self.skip_lines = as_tuple(value)
            elif field.default == ():
                setattr(self, field.name, as_texts(value))
            elif field.name in ("row_labels", "visits") and isinstance(value, Iterable):
                setattr(self, field.name, as_texts(value) or None)
        self._check_each()
        self._check_together()

    def _check_each(self) -> None:
        def require(name: str, holds: bool, expected: str) -> None:
            if not holds:
                raise refusal("{} must be {}, not {!r}.", Option(name), expected, getattr(self, name))

        for name, choices in _CHOICES.items():
            require(name, getattr(self, name) in choices, " or ".join(map(repr, filter(None, choices))))
        threshold, separator, size, marks = self.threshold, self.separator, self.max_megabytes, self.marks
        is_long, is_number = self.layout == "long", isinstance(threshold, Real) and math.isfinite(threshold)
        require("header", isinstance(self.header, bool | None), "True or False")
        require("quotes", isinstance(self.quotes, bool), "True or False")
        require("row_labels", isinstance(self.row_labels, bool | tuple | None), "True, False or column names")
        require("row_labels", not (is_long and isinstance(self.row_labels, bool)), "names in a long table")
        require("columns", not is_long or len(self.columns) in (0, 2, 3), "observation, attribute and value")
        require("columns", len(set(self.columns)) == len(self.columns), "different names")
        require(
            "visits", not self.visits or (len(set(marks)) > 1 and all(marks)), "endings such as .1 and .2"
        )
        require("frequency", isinstance(self.frequency, str | None), "a column's name")
        require("split", isinstance(self.split, str | None) and self.split != "", "the text between answers")
        require("threshold", threshold in (None, "any") or is_number, "a number or 'any'")
        require("separator", separator is None or (len(str(separator)) == 1), "one character")
        require("skip_lines", all(isinstance(n, Integral) and n > 0 for n in self.skip_lines), "lines from 1")
        require("max_megabytes", isinstance(size, Real) and 0 < size < math.inf, "a positive number")

    def _check_together(self) -> None:
        spellings = [*set(self.true_values), *set(self.false_values), *set(self.missing_values)]
        if repeated := [text for text in spellings if spellings.count(text) > 1]:
            raise refusal(
                "{!r} is in more than one of {true_values}, {false_values} and {missing_values}.", repeated[0]
            )
        for name in self.given:
            if self.layout not in _LAYOUTS.get(name, [self.layout]):
                raise refusal(
                    "{} does not apply to {layout}. Leave it out.", Option(name), layout=self.layout
                )
            if self.transpose and name in ("visits", "frequency"):
                raise refusal(
                    "{} needs the observations in lines, not {transpose}.", Option(name), transpose=True
                )
        if both := set(self.drop) & {*self.columns, *self.label_names, *self.described, self.frequency}:
            raise refusal("{drop} names {!r}, which another option asks for. Name it only once.", min(both))

    @property
    def given(self) -> list[str]:
        return [field.name for field in fields(self) if getattr(self, field.name) != field.default]

    @property
    def label_names(self) -> tuple[str, ...]:
        return self.row_labels if isinstance(self.row_labels, tuple) else ()

    @property
    def marks(self) -> tuple[str, ...]:
        """What tells one visit's columns from another's."""
        return self.visits if isinstance(self.visits, tuple) else ()

    @property
    def described(self) -> tuple[str, ...]:
        return *self.metadata, *self.attribute_metadata

    @property
    def set_aside(self) -> set[str | None]:
        """The names of the columns that hold no cells."""
        return {*self.described, *self.drop, self.frequency}

    @property
    def cutoff(self) -> float | None:
        """The lowest number that is a presence."""
        return math.ulp(0) if isinstance(self.threshold, str) else self.threshold

    @property
    def max_bytes(self) -> int:
        return int(self.max_megabytes * 1e6)

    def check_bytes(self, n_bytes: int) -> None:
        if n_bytes > self.max_bytes:
            raise refusal(
                "The table takes more than {:g} MB unpacked. Raise {max_megabytes}, or give BinaryMatrix a "
                "sparse matrix or a Dask array.",
                self.max_megabytes,
            )

    def check_cells(self, n_cells: int) -> None:
        # In a CSV file a cell takes two bytes: a digit and a separator.
        self.check_bytes(2 * n_cells)
