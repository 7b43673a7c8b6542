"""The columns of numbers that a formula makes of a table's metadata."""

import ast
import copy
import itertools
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ..data.labels import make_labels
from ..data.levels import level_names, ordered_levels
from ..errors import Option, OptionWarning
from .bases import moments
from .places import chosen_knots, on_globe
from .rows import LEARNED, Rows
from .syntax import MAX_COLUMNS, Refusal, Term, columns_in, in_degrees, key_of, parse


def checked_formula(argument: str, text: Any) -> str:
    """Return ``text`` itself if it is an allowed formula, or raise a ValueError that names ``argument``."""
    parse(argument, text)
    return text


def variables_of(argument: str, text: str) -> tuple[str, ...]:
    """Return the metadata columns that a formula uses."""
    return parse(argument, text).variables


class Group(NamedTuple):
    """A term ``(1|...)``, with the levels of the training rows."""

    name: str
    variables: tuple[str, ...]
    levels: tuple[str, ...]


class Smooth(NamedTuple):
    """A term ``gp(...)``. Its knots (knot, dimension) are in km if it ``is_on_globe``."""

    name: str
    variables: tuple[str, ...]
    knots: np.ndarray
    is_on_globe: bool


class Design:
    """A formula with the levels, knots, means and scales of its training rows. It never changes.

    Parameters
    ----------
    argument : str
        What messages call the formula, such as ``"covariates"``. That of ``"traits"`` is over the table's
        columns, and a missing value there stands for the average one.
    text : str
        The right-hand side of a formula, such as ``"cr(elev, df=5) + C(habitat)"``.
    metadata : DataFrame of shape (row, column)
        The training rows, indexed by their labels.
    apart : bool
        Keep of each term only what earlier terms of the same metadata columns leave unexplained, such as
        the bend in ``I(x**2)``. A prior on the coefficients then does not depend on where x has its 0.

    Attributes
    ----------
    terms : tuple of str
        A name for each column of `matrix`. There is no intercept. A category is compared with its first
        level, a spline has ``df`` columns, and a column that earlier ones already span is left out.
    groups, fields : tuple
        Its terms ``(1|...)`` and ``gp(...)``, which have no part in `matrix`.
    variables : tuple of str
        The metadata columns used.
    """

    def __init__(self, argument: str, text: str, metadata: pd.DataFrame, apart: bool = False) -> None:
        self._adopt(_learned(argument, text, metadata, apart, format_2=False))

    @classmethod
    def restored(cls, state: dict[str, Any]) -> Self:
        """The design that gave this `state`. Its formula is checked like any other."""
        design = cls.__new__(cls)
        design._adopt(copy.deepcopy(state))
        return design

    @classmethod
    def of_format_2(cls, argument: str, text: str, metadata: pd.DataFrame, apart: bool = False) -> Self:
        """The design of a fit saved in format 1 or 2, which hold the training rows but no `state`.

        There the cycle of ``cc`` is the training range, float32 is widened as it stands, numbered
        categories are sorted, and objects such as dates are categories in the order of their text.
        """
        metadata = metadata.copy()
        for name, column in metadata.items():
            if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.categories.dtype.kind in "biuf":
                metadata[name] = column.cat.reorder_categories(column.cat.categories.sort_values())
            elif column.dtype == object and pd.api.types.infer_dtype(column) in ("date", "decimal"):
                metadata[name] = level_names(column)
        return cls.restored(_learned(argument, text, metadata, apart, format_2=True))

    def state(self) -> dict[str, Any]:
        """All that `matrix` needs, as plain data for JSON. Saved fits hold it, so its form is fixed.

        argument, formula, format_2
            What messages call the formula, its text, and whether it was made by `of_format_2`.
        factors
            For each term, the keys of its factors. A key is an expression as `key_of` spells it.
        kinds, levels, ranges, moments
            By key: "numbers", "dates" or "categories"; the names in order; [lowest, highest], with dates
            in days since 1970; and [mean, sd] for ``center`` and ``scale``.
        combinations
            By the key of a list of categories, the positions of the levels that occurred together.
        bases
            By key: a spline's degree and knots, bounds included, or the recurrence of ``poly``.
        kept, owners, terms, means, sds
            For each column of `matrix`: its position among all that the terms expand to, that of its term,
            its name, and its mean and sd in the training rows.
        groups, knots, of_columns
            For each group, the names of its levels; for each field, its knots; and whether it is of traits.
        mixing
            Triples [source, target, weight]. A column is the weighted sum of its standardised sources.
        """
        return copy.deepcopy(self._state)

    def _adopt(self, state: dict[str, Any]) -> None:
        self._state, argument, text = state, state["argument"], state["formula"]
        # The stored order holds, should a later formulaic expand the text in another.
        self._parsed = parsed = parse(argument, text)
        factors = {key_of(each): each for term in parsed.terms for each in term}
        self._formula = tuple(tuple(factors[key] for key in term) for term in state["factors"])
        self.argument, self.formula, self.variables = argument, text, parsed.variables
        self.terms: tuple[str, ...] = tuple(state["terms"])
        self.groups = tuple(
            Group(_group_name(names), _read_by(names), tuple(levels))
            for names, levels in zip(parsed.groups, state["groups"], strict=True)
        )
        self.fields = tuple(
            Smooth(_field_name(call), _read_by(call.args), np.array(knots), in_degrees(call))
            for call, knots in zip(parsed.fields, state["knots"], strict=True)
        )

    @property
    def sources(self) -> list[tuple[str, ...]]:
        """For each column of `matrix`, the metadata columns that it is made of."""
        return [_read_by(self._formula[owner]) for owner in self._state["owners"]]

    @contextmanager
    def _rows(self, metadata: pd.DataFrame, variables: tuple[str, ...]) -> Iterator[Rows]:
        try:
            yield Rows(metadata, variables, self._state, training=False)
        except Refusal as refusal:
            raise refusal.of(self.argument, self.formula) from None

    def levels_of(self, group: int, metadata: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Each row's level (row,), one past the last for a new one; and whether it has any."""
        names, known = self._parsed.groups[group], self.groups[group]
        with self._rows(metadata, known.variables) as rows:
            places = pd.Index(known.levels, dtype=object).get_indexer(_combined(rows, names))
        return np.where(places < 0, len(known.levels), places), rows.is_complete(names)

    def points_of(self, field: int, metadata: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Each row's place (row, dimension), in the units of the knots; and whether it has any."""
        call = self._parsed.fields[field]
        with self._rows(metadata, self.fields[field].variables) as rows:
            return _points(rows, call), rows.is_complete(call.args)

    def matrix(self, metadata: pd.DataFrame) -> np.ndarray:
        """Return float64 of shape (row, term), less the training rows' mean and over their sd (ddof 0).

        Values outside the training range get a warning. There ``cr`` and ``bs`` go on in a straight
        line, and ``cc`` repeats.
        """
        state = self._state
        with self._rows(metadata, _read_by(*self._formula)) as rows:
            raw = _expanded(self._formula, rows)[2]
        for note in dict.fromkeys(rows.notes):
            message = OptionWarning(Option(state["argument"]), f": {note} Results there are extrapolated.")
            warnings.warn(message, stacklevel=2)
        # Not BLAS, whose rounding of a row depends on the rows that come with it.
        columns = (raw[:, state["kept"]] - state["means"]) / state["sds"]
        columns[np.isnan(columns)] = 0
        mixed = np.zeros(columns.shape)
        for source, target, weight in state["mixing"]:
            mixed[:, target] += weight * columns[:, source]
        return mixed

    def distances(self, metadata: pd.DataFrame) -> np.ndarray:
        """How far (row,) the rows lie past the training range, in about the variables' own sd."""
        with self._rows(metadata, _read_by(*self._formula)) as rows:
            _expanded(self._formula, rows)
        return np.linalg.norm([np.zeros(len(metadata)), *rows.beyond.values()], axis=0)

    def is_category(self, variable: str) -> bool:
        """Whether a column enters by its levels, so that it has no values between those that it had."""
        if key_of(ast.Name(variable)) in self._state["levels"]:
            return True
        return variable in self.variables and variable not in _read_by(*self._formula, self._parsed.fields)


def _read_by(*parts: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for part in parts for tree in part for name in columns_in(tree)))


def _group_name(names: tuple[ast.Name, ...]) -> str:
    return "1|" + ":".join(each.id for each in names)


def _field_name(call: ast.Call) -> str:
    return f"gp({', '.join(map(ast.unparse, call.args))})"


def _combined(rows: Rows, names: tuple[ast.Name, ...]) -> np.ndarray:
    """Each row's level (row,) by name."""
    parts = [level_names(rows.columns[each.id]) for each in names]
    if len(parts) == 1:
        return parts[0]
    # Otherwise "a:b" and "c" would be the same level as "a" and "b:c".
    return np.array(
        [":".join(f"({each})" if ":" in each else each for each in row) for row in zip(*parts, strict=True)],
        object,
    )


def _levels(rows: Rows, names: tuple[ast.Name, ...]) -> list[str]:
    found, name = _combined(rows, names)[is_complete := rows.is_complete(names)], f"({_group_name(names)})"
    levels = ordered_levels(rows.columns[names[0].id][is_complete]) if len(names) == 1 else sorted(set(found))
    if len(levels) < 2:
        raise Refusal(
            f"{name} has a single level, {''.join(levels)!r}, in {len(found):,} rows. Leave it out."
        )
    if len(levels) == len(found):
        raise Refusal(
            f"{name} has a level for each of the {len(found):,} rows, and each row varies by itself already. "
            "Leave it out, or name a column that rows share."
        )
    # Levels become the labels of coefficients, so what a file cannot hold is refused before the fit.
    make_labels(pd.Index(levels, dtype=object), len(levels), f"{name} level")
    return levels


def _points(rows: Rows, call: ast.Call) -> np.ndarray:
    with np.errstate(all="ignore"):
        points = np.column_stack([rows.number(each) for each in call.args])
    if not in_degrees(call):
        return points
    if (is_off := (np.abs(points) > (360, 90)).any(1)).any():
        raise Refusal(
            f"{_field_name(call)} is no longitude and latitude in {rows.named(is_off)}. Give the longitude "
            "first, or leave out degrees=True for projected coordinates."
        )
    return on_globe(points)


def _learned(argument: str, text: str, metadata: pd.DataFrame, apart: bool, format_2: bool) -> dict[str, Any]:
    formula, groups, fields = parse(argument, text)
    state: dict[str, Any] = {"argument": argument, "formula": str(text), "format_2": format_2}
    state |= {"of_columns": argument.endswith("traits")} | {what: {} for what in LEARNED}
    try:
        rows = Rows(metadata, variables_of(argument, text), state, training=True)
        state["groups"] = [_levels(rows, names) for names in groups]
        state["knots"] = [
            chosen_knots(_field_name(call), _points(rows, call)[rows.is_complete(call.args)]).tolist()
            for call in fields
        ]
        names, owners, raw = _expanded(formula, rows)
        if (is_gap := np.isnan(raw)).any():
            raw = np.where(is_gap, np.nansum(raw, 0) / (~is_gap).sum(0).clip(1), raw)
        means, sds = moments(raw)
        kept = _independent(standard := (raw - means) / sds)
        for position, term in enumerate(formula):
            if position not in owners[kept]:
                raise Refusal(_why_redundant(term, raw[:, owners == position], len(kept)))
    except Refusal as refusal:
        raise refusal.of(argument, text) from None
    used = [{name for factor in term for name in columns_in(factor)} for term in formula]
    mixing = _residuals(standard[:, kept], owners[kept], used) if apart else np.eye(len(kept))
    return state | {
        "factors": [list(map(key_of, term)) for term in formula],
        "kept": kept.tolist(),
        "owners": owners[kept].tolist(),
        "terms": [names[each] for each in kept],
        "means": means[kept].tolist(),
        "sds": sds[kept].tolist(),
        "mixing": [[*place, float(mixing[*place])] for place in np.argwhere(mixing).tolist()],
    }


def _expanded(formula: tuple[Term, ...], rows: Rows) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Return each column's name, the position of its term, and its values (row, column), NaN in a gap."""
    names: list[str] = []
    owners, columns = [], [np.empty((len(rows.index), 0))]
    present = {frozenset(term) for term in ((), *formula)}
    # Whatever is not finite is refused with its rows, which says more than NumPy's warning.
    with np.errstate(all="ignore"):
        for position, term in enumerate(formula):
            # As in R, a category loses its first level only if the rest of the term is a term too.
            factors = [rows.factor(each, frozenset(term) - {each} in present) for each in term]
            if len(names) + math.prod(map(len, factors)) > MAX_COLUMNS:
                raise Refusal(f"There are over {MAX_COLUMNS} columns. Use fewer terms or categories.")
            rows.note_new_combinations(term)
            for parts in itertools.product(*(each.items() for each in factors)):
                names.append(":".join(name for name, _ in parts))
                owners.append(position)
                product = rows.finite(names[-1], np.prod([values for _, values in parts], axis=0))
                columns.append(np.where(rows.is_complete(term), product, np.nan))
    return names, np.array(owners, int), np.column_stack(columns)


def _residuals(columns: np.ndarray, owners: np.ndarray, used: list[set[str]]) -> np.ndarray:
    """The matrix that takes standardised columns to their standardised residuals, of shape (term, term)."""
    mixing = np.eye(len(owners))
    for owner in np.unique(owners):
        own, earlier = owners == owner, [each < owner and used[each] <= used[owner] for each in owners]
        if any(earlier):
            mixing[np.ix_(earlier, own)] = -np.linalg.lstsq(columns[:, earlier], columns[:, own], None)[0]
            mixing[:, own] /= (columns @ mixing[:, own]).std(0)
    return mixing


def _independent(standard: np.ndarray) -> np.ndarray:
    """Return the positions of the columns that a constant and the earlier columns do not span."""
    n_rows, n_columns = standard.shape
    found = np.empty((n_columns + 1, n_rows))
    found[0] = n_rows**-0.5
    kept: list[int] = []
    for position in range(n_columns):
        rest, span = standard[:, position] / n_rows**0.5, found[: len(kept) + 1]
        # One pass of Gram-Schmidt loses orthogonality on columns such as a year and its square.
        for _ in range(2):
            rest = rest - (span @ rest) @ span
        if (norm := np.linalg.norm(rest)) > 1e-8:
            kept.append(position)
            found[len(kept)] = rest / norm
    return np.array(kept, dtype=np.intp)


def _why_redundant(term: Term, values: np.ndarray, rank: int) -> str:
    name = ":".join(map(ast.unparse, term))
    if np.isinf(moments(values)[1]).all():
        return f"{name!r} is constant over all {len(values):,} rows. Leave it out."
    if rank == len(values) - 1:
        return f"{len(values):,} rows are too few for this many columns. Leave out {name!r}, or other terms."
    return f"{name!r} adds nothing to the terms before it, which determine it in every row. Leave it out."
