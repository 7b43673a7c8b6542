"""A formula's factors on some rows, whose columns are read as numbers, dates or categories.

Formulaic parses the text. The checked trees are then walked here and not by formulaic, so no part of a
formula reaches ``eval``, and no name but a column's can be looked up.
"""

import ast
import difflib
from collections.abc import Callable, Iterable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..data.labels import listed, make_labels
from ..data.levels import level_names, ordered_levels
from ..errors import Option
from .bases import basis_at, learn_basis, moments
from .syntax import (
    BASES,
    CALENDAR,
    FUNCTIONS,
    MAX_COLUMNS,
    OPERATORS,
    Refusal,
    Term,
    as_written,
    callee,
    columns_in,
    key_of,
)

#: What the training rows settle, each by `key_of`. `Design.state` says what they hold.
LEARNED = ("kinds", "levels", "combinations", "ranges", "moments", "bases")
_EPOCH, _DAY = pd.Timestamp("1970-01-01").as_unit("us"), pd.Timedelta(days=1).as_unit("us")
_ISO_DATE = r"^(\d{4}-\d\d-\d\d(?:[ T][\d:.]+)?)(?:Z|[-+][\d:]+)?$"


class Rows:
    """One evaluation on some rows. Only the training rows write to ``learned``, and only plain data."""

    def __init__(
        self, metadata: pd.DataFrame, variables: tuple[str, ...], learned: dict[str, Any], training: bool
    ) -> None:
        found = {
            name: _checked_column(metadata, name, learned.get("of_columns", False)) for name in variables
        }
        self.columns = {name: column for name, (column, _) in found.items()}
        self._gaps = {name: gaps for name, (_, gaps) in found.items()}
        self.index, self.learned, self.training = metadata.index, learned, training
        self.notes: list[str] = []
        #: By key, how far each row lies past the training range, in standard deviations of an even spread.
        self.beyond: dict[str, np.ndarray] = {}
        if training and len(metadata) < 2:
            raise Refusal("A formula needs at least two rows.")

    def is_complete(self, nodes: Iterable[ast.expr]) -> np.ndarray:
        """Which rows (row,) have every value that these trees read. Only traits may be missing."""
        return ~np.any([self._gaps[name] for node in nodes for name in columns_in(node)], axis=0)

    def remembered(self, what: str, node: ast.expr, learn: Callable[[], Any]) -> Any:
        known, key = self.learned[what], key_of(node)
        if self.training and key not in known:
            known[key] = learn()
        return known[key]

    def named(self, which: Any) -> str:
        labels = self.index[np.asarray(which)]
        return f"{'row' if len(labels) == 1 else 'rows'} {listed(labels)}"

    def finite(self, name: str, values: Any) -> np.ndarray:
        values = np.broadcast_to(np.asarray(values, dtype=np.float64), len(self.index))
        if (bad := ~np.isfinite(values)).any():
            raise Refusal(
                f"{name} is not finite for {self.named(bad)}. Correct the values, leave those rows out of "
                "the table, or use a transform that suits them, such as log1p(x) where x can be 0."
            )
        return values

    def factor(self, node: ast.expr, drop_first: bool) -> dict[str, np.ndarray]:
        """Return a factor's columns by name, each of shape (row,)."""
        if (source := self.category_in(node)) is not None:
            levels, codes = self.codes(source)
            name = ast.unparse(source)
            return {f"{name}[{level}]": codes == at for at, level in enumerate(levels) if at >= drop_first}
        if isinstance(node, ast.Call) and callee(node) in BASES:
            x = self.number(node.args[0])
            state = self.remembered("bases", node, lambda: learn_basis(node, x, self.learned["format_2"]))
            name = ast.unparse(node)
            return {f"{name}[{at}]": each for at, each in enumerate(basis_at(callee(node), x, state).T, 1)}
        return {ast.unparse(node): self.number(node)}

    def category_in(self, node: ast.expr) -> ast.expr | None:
        if isinstance(node, ast.Call) and callee(node) == "C":
            return node.args[0]
        return node if isinstance(node, ast.Name) and self.kind(node) == "categories" else None

    def kind(self, node: ast.Name) -> str:
        return self.remembered("kinds", node, lambda: _kind_of(self.columns[node.id]))

    def is_date(self, node: ast.Name) -> bool:
        """As in the training rows, because new rows may bring their dates as text."""
        if self.training and _holds_dates(self.columns[node.id]):
            self.kind(node)
        return self.learned["kinds"].get(key_of(node)) == "dates"

    def codes(self, node: ast.expr) -> tuple[list[str], np.ndarray]:
        name = ast.unparse(node)
        values = self.columns[node.id] if isinstance(node, ast.Name) else pd.Series(self.number(node))
        levels = self.remembered("levels", node, lambda: _levels_of(name, values))
        labels = pd.Index(level_names(values), dtype=object)
        found = pd.Index(levels, dtype=object).get_indexer(labels)
        if (found < 0).any():
            raise Refusal(
                f"{name!r} has the unknown category {listed(labels[found < 0].unique())} in "
                f"{self.named(found < 0)}. Use one that the training rows had "
                f"({listed(levels)}), or fit again with these rows."
            )
        return levels, found

    def note_new_combinations(self, term: Term) -> None:
        sources = [source for source in map(self.category_in, term) if source is not None]
        if len(sources) > 1:
            cells = list(zip(*(self.codes(each)[1].tolist() for each in sources), strict=True))
            together = ast.Tuple(list(sources), ast.Load())
            known = self.remembered("combinations", together, lambda: sorted(map(list, set(cells))))
            seen = set(map(tuple, known))
            if any(new := [cell not in seen for cell in cells]):
                names = listed(map(ast.unparse, sources))
                self.notes.append(f"No training row combines {names} as in {self.named(new)}.")

    def number(self, node: ast.expr) -> np.ndarray:
        """Evaluate a checked tree to float64 of shape (row,)."""
        values: Any
        match node:
            case ast.Name():
                values = self.measured(node)
            case ast.Constant(constant):
                values = constant
            case ast.Compare(ast.Name() as left, [op], [ast.Constant(str(text))]):
                values = OPERATORS[type(op)](*self.comparable(left, op, text))
            case ast.UnaryOp(op, operand):
                values = OPERATORS[type(op)](self.number(operand))
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                values = OPERATORS[type(op)](self.number(left), self.number(right))
            case ast.Call(args=arguments) if callee(node) in FUNCTIONS:
                values = FUNCTIONS[callee(node)](*map(self.number, arguments))
            case ast.Call(args=[ast.Name(name)]) if callee(node) in CALENDAR:
                values = self.ranged(node, CALENDAR[callee(node)](_dates(self.columns[name])))
            case ast.Call(args=[inner]):
                values = self.number(inner)
                if callee(node) != "I":
                    mean, sd = self.remembered("moments", inner, lambda: _plain_moments(values))
                    values = (values - mean) / ((sd or np.inf) if callee(node) == "scale" else 1)
        return self.finite(ast.unparse(node), values)

    def comparable(self, node: ast.Name, op: ast.cmpop, text: str) -> tuple[Any, Any]:
        """A column and a quoted date or level, both as numbers."""
        if self.is_date(node) or not isinstance(op, ast.Eq | ast.NotEq):
            return _days(self.columns[node.id]), _days(pd.Series([text], name=node.id))
        levels, codes = self.codes(node)
        if text not in levels:
            raise Refusal(f"{node.id!r} is never {text!r}. Use one of {listed(levels)}.")
        return codes, levels.index(text)

    def measured(self, node: ast.Name) -> np.ndarray:
        column = self.columns[node.id]
        if self.is_date(node):
            return self.ranged(node, _days(column), lambda days: f"{_EPOCH + days * _DAY:%Y-%m-%d}")
        if not _holds_numbers(column):
            raise Refusal(
                f"{node.id!r} must hold numbers, but holds {listed(column.unique(), 3)}. Store them as "
                f"numbers, or write C({as_written(node)}) if they are categories."
            )
        values = column.to_numpy()
        if values.dtype in (np.float16, np.float32) and not self.learned["format_2"]:
            # Widened as it stands, a float32 0.7 would fail x >= 0.7.
            values = values.astype(str)
        return self.ranged(node, values)

    def ranged(self, node: ast.expr, values: Any, show: Callable[[float], str] = "{:g}".format) -> np.ndarray:
        name = repr(ast.unparse(node))
        values = self.finite(name, values)
        low, high = self.remembered("ranges", node, lambda: [float(values.min()), float(values.max())])
        # A grid from one end of the range to the other may overshoot by a rounding error.
        slack = 1e-9 * high - 1e-9 * low
        if (outside := (values < low - slack) | (values > high + slack)).any():
            self.beyond[key_of(node)] = (values - values.clip(low, high)) * 12**0.5 / ((high - low) or 1)
            span = f"{show(low)} to {show(high)}"
            self.notes.append(f"{name} is outside the training range, {span}, in {self.named(outside)}.")
        return values


def _checked_column(metadata: pd.DataFrame, name: str, of_columns: bool) -> tuple[pd.Series, np.ndarray]:
    """The values, and where they are missing. There the commonest one stands in."""
    source = "attribute_metadata" if of_columns else "metadata"
    if not isinstance(metadata, pd.DataFrame) or metadata.shape[1] == 0:
        raise Refusal(
            f"The column {name!r} is needed, but the table has no {source.replace('_', ' ')}. Give it ",
            Option(source),
            f", a table with {'a row for each attribute' if of_columns else 'the same row labels'}.",
        )
    names = [str(each) for each in metadata.columns]
    if name not in names:
        folded = {each.casefold(): each for each in names}
        nearest = difflib.get_close_matches(name.casefold(), folded, n=1)
        advice = (
            f"Did you mean {folded[nearest[0]]!r}?" if nearest else f"Add it, or use {listed(names, 10)}."
        )
        raise Refusal(f"The {source.replace('_', ' ')} has no column {name!r}. {advice}")
    if names.count(name) > 1:
        raise Refusal(f"The metadata has several columns called {name!r}. Rename them.")
    column = metadata.iloc[:, names.index(name)].rename(name)
    if isinstance(column.dtype, pd.SparseDtype):
        column = pd.Series(np.asarray(column), column.index, name=name)
    missing = column.isna().to_numpy(copy=True)
    if column.dtype.kind not in "biufmM":
        missing[~missing] = [not each.strip() for each in level_names(column[~missing])]
    if missing.any() and of_columns and not missing.all():
        names_of_values = pd.Series(level_names(column[~missing]))
        commonest = np.flatnonzero(~missing)[(names_of_values == names_of_values.mode()[0]).argmax()]
        column = column.iloc[np.where(missing, commonest, np.arange(len(column)))].set_axis(column.index)
    elif missing.any():
        raise Refusal(
            f"{name!r} is missing for {missing.sum():,} of {len(column):,} rows: "
            f"{listed(column.index[missing])}. Fill in the values, or leave those rows out of the table."
        )
    if column.dtype.kind == "c" or not all(map(pd.api.types.is_scalar, _objects(column))):
        raise Refusal(
            f"{name!r} holds neither numbers, dates nor categories, but values such as "
            f"{listed(column.iloc[:1])}. Give each row one plain value."
        )
    is_duration = column.dtype.kind == "m" or pd.api.types.infer_dtype(column) == "timedelta"
    return pd.to_timedelta(column) / _DAY if is_duration else column, missing


def _objects(column: pd.Series) -> Any:
    """Return the values whose types the dtype does not vouch for."""
    return () if column.dtype.kind in "biuf" else column if column.dtype == object else column.unique()


def _holds_numbers(column: pd.Series) -> bool:
    return all(isinstance(each, Real | np.bool_) for each in _objects(column))


def _holds_dates(column: pd.Series) -> bool:
    return column.dtype.kind == "M" or pd.api.types.infer_dtype(column) in ("date", "datetime", "datetime64")


def _dates(column: pd.Series) -> pd.DatetimeIndex:
    """Read dates or their ISO texts by the clock on the wall, whatever the time zone."""
    codes, texts = pd.factorize(level_names(column))
    local = pd.Series(texts, dtype=object).str.extract(_ISO_DATE, expand=False)
    dates = pd.DatetimeIndex(pd.to_datetime(local, format="ISO8601", errors="coerce"))
    if dates.hasnans:
        others = listed(texts[dates.isna()], 3)
        raise Refusal(f"{column.name!r} must hold dates, not {others}. Write a date as 2024-05-31.")
    return dates.as_unit("us")[codes]


def _days(column: pd.Series) -> np.ndarray:
    return ((_dates(column) - _EPOCH) / _DAY).to_numpy()


def _plain_moments(values: np.ndarray) -> list[float]:
    """The mean and sd, which is 0 for a constant: JSON has no infinity."""
    return [float(each) if np.isfinite(each) else 0.0 for each in moments(values, ddof=1)]


def _kind_of(column: pd.Series) -> str:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "categories"
    if _holds_dates(column):
        return "dates"
    if _holds_numbers(column):
        return "numbers"
    texts = pd.Series(level_names(column), column.index, dtype=object)
    numeric = pd.to_numeric(texts.str.replace(",", "."), errors="coerce").notna().to_numpy()
    if texts[numeric].nunique() > texts[~numeric].nunique():
        others = f"correct {listed(texts[~numeric].unique())} in rows {listed(texts.index[~numeric])} and "
        raise Refusal(
            f"{column.name!r} holds numbers stored as text, such as {listed(texts[numeric].iloc[:1])}. "
            f"Either {'' if numeric.all() else others}store them as numbers, or write "
            f"C({as_written(ast.Name(str(column.name)))}) if they are categories."
        )
    return "categories"


def _levels_of(name: str, values: pd.Series) -> list[str]:
    levels = ordered_levels(values)
    # Levels become the labels of coefficients, so what a file cannot hold is refused before the fit.
    make_labels(pd.Index(levels, dtype=object), len(levels), f"{name} category")
    if len(levels) == 1:
        raise Refusal(f"{name!r} is constant: {levels[0]!r} in all {len(values):,} rows. Leave it out.")
    if len(levels) > MAX_COLUMNS or len(levels) == len(values) > 10:
        raise Refusal(
            f"{name!r} has {len(levels):,} categories in {len(values):,} rows, too many to learn from. "
            "Merge them, or leave it out."
        )
    return levels
