"""The options of `read_table`, checked once."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import pandas as pd


def as_tuple(values: Any) -> tuple[Any, ...]:
    """Let one value stand for a list of one."""
    if values is None:
        return ()
    is_many = isinstance(values, Iterable) and not isinstance(values, str | pd.DataFrame | pd.Series)
    return tuple(values) if is_many else (values,)


def as_texts(values: Any) -> tuple[str, ...]:
    return tuple(str(value).strip() for value in as_tuple(values))


@dataclass(frozen=True)
class Options:
    layout: str = "wide"
    transpose: bool = False
    header: bool | None = None
    row_labels: bool | str | None = None
    columns: tuple[str, ...] = ()
    metadata_columns: tuple[str, ...] = ()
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
        self._check_each()
        self._check_together()

    def _check_each(self) -> None:
        def require(name: str, holds: bool, expected: str) -> None:
            if not holds:
                raise ValueError(f"{name} must be {expected}, not {getattr(self, name)!r}.")

        separator, threshold = self.separator, self.threshold
        require("layout", self.layout in ("wide", "long", "baskets"), "'wide', 'long' or 'baskets'")
        require("blanks", self.blanks in (None, "absent", "missing"), "'absent' or 'missing'")
        require("decimal", self.decimal in (None, ".", ","), "'.' or ','")
        require("header", isinstance(self.header, bool | None), "True or False (skip_lines leaves lines out)")
        require("row_labels", isinstance(self.row_labels, bool | str | None), "True, False or a column name")
        require(
            "columns",
            self.layout != "long" or len(self.columns) in (0, 2, 3),
            "the observation, attribute and value columns",
        )
        require("quotes", isinstance(self.quotes, bool), "True or False")
        require("split", isinstance(self.split, str | None) and self.split != "", "the text between answers")
        require("columns", len(set(self.columns)) == len(self.columns), "different names")
        require(
            "threshold",
            threshold in (None, "any") or (isinstance(threshold, Real) and math.isfinite(threshold)),
            "a number or 'any'",
        )
        require(
            "separator",
            separator is None or (isinstance(separator, str) and len(separator) == 1),
            "one character",
        )
        require(
            "skip_lines",
            all(isinstance(n, Integral) and n > 0 for n in self.skip_lines),
            "line numbers from 1",
        )
        require(
            "max_megabytes",
            isinstance(self.max_megabytes, Real) and 0 < self.max_megabytes < math.inf,
            "a positive number",
        )

    def _check_together(self) -> None:
        spellings = [*set(self.true_values), *set(self.false_values), *set(self.missing_values)]
        if repeated := [text for text in spellings if spellings.count(text) > 1]:
            raise ValueError(
                f"{repeated[0]!r} is in more than one of true_values, false_values and missing_values."
            )
        if self.columns and self.layout == "baskets":
            raise ValueError("columns applies only to wide and long tables. For baskets, set drop.")
        if self.split and self.layout == "wide":
            raise ValueError("split applies only to layout='long' and layout='baskets'.")
        if both := set(self.drop) & {*self.columns, *self.metadata_columns, self.row_labels}:
            raise ValueError(f"drop names {min(both)!r}, which another option asks for. Name it only once.")
        if self.row_labels is not None and self.layout == "long":
            raise ValueError("row_labels does not apply to layout='long': name the columns with columns.")
        if self.metadata_columns and self.layout != "wide" and self.transpose:
            raise ValueError("This layout has no metadata columns. Give metadata a second table instead.")
        if self.layout == "baskets" and (self.threshold is not None or self.true_values or self.false_values):
            raise ValueError(
                "Baskets list names, not values, so threshold, true_values and false_values do not apply."
            )

    @property
    def cutoff(self) -> float | None:
        """The lowest number that is a presence."""
        return math.ulp(0) if isinstance(self.threshold, str) else self.threshold

    @property
    def max_bytes(self) -> int:
        return int(self.max_megabytes * 1e6)

    def check_bytes(self, n_bytes: int) -> None:
        if n_bytes > self.max_bytes:
            raise ValueError(
                f"The table takes more than {self.max_megabytes:g} MB unpacked. Raise max_megabytes, or give "
                "BinaryMatrix a sparse matrix or a Dask array."
            )

    def check_cells(self, n_cells: int) -> None:
        # In a CSV file a cell takes two bytes: a digit and a separator.
        self.check_bytes(2 * n_cells)
