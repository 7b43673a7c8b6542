"""The columns of numbers that a formula makes of a table's metadata.

Formulaic parses the text. The checked trees are then walked here and not by formulaic, so no part of a
formula reaches ``eval``, and no name but a column's can be looked up.
"""

import ast
import itertools
import math
import warnings
from typing import Any

import numpy as np
import pandas as pd

from ..data.labels import listed, spelled
from .bases import basis_at, learn_basis, moments
from .columns import checked_column, holds_categories, holds_numbers, levels_of
from .syntax import BASES, FUNCTIONS, MAX_COLUMNS, OPERATORS, Refusal, Term, callee, columns_in, parse


def checked_formula(argument: str, text: Any) -> str:
    """Return ``text`` itself if it is an allowed formula, or raise a ValueError that names ``argument``."""
    parse(argument, text)
    return text


def variables_of(argument: str, text: str) -> tuple[str, ...]:
    """Return the metadata columns that a formula uses."""
    used = (name for term in parse(argument, text) for factor in term for name in columns_in(factor))
    return tuple(dict.fromkeys(used))


class Design:
    """A formula with the levels, knots, means and scales of its training rows. It never changes.

    Parameters
    ----------
    argument : str
        What messages call the formula, such as ``"covariates"``.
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
    variables : tuple of str
        The metadata columns used.
    """

    def __init__(self, argument: str, text: str, metadata: pd.DataFrame, apart: bool = False) -> None:
        self._formula = parse(argument, text)
        self._argument, self._text = argument, str(text)
        self.variables = variables_of(argument, text)
        self._learned: dict[tuple[str, str], Any] = {}
        try:
            names, owners, raw = self._expand(_Rows(metadata, self.variables, self._learned, training=True))
            self._mean, self._sd = moments(raw)
            self._kept = _independent((raw - self._mean) / self._sd)
            for position, term in enumerate(self._formula):
                if position not in owners[self._kept]:
                    raise Refusal(_why_redundant(term, raw[:, owners == position], len(self._kept)))
        except Refusal as refusal:
            raise refusal.of(argument, text) from None
        self.terms: tuple[str, ...] = tuple(names[each] for each in self._kept)
        self._mixing = np.eye(len(self.terms))
        if apart:
            used = [{name for factor in term for name in columns_in(factor)} for term in self._formula]
            self._mixing = _residuals(
                ((raw - self._mean) / self._sd)[:, self._kept], owners[self._kept], used
            )

    def matrix(self, metadata: pd.DataFrame) -> np.ndarray:
        """Return float64 of shape (row, term), less the training rows' mean and over their sd (ddof 0).

        Values outside the training range get a warning. There ``cr`` and ``bs`` go on in a straight
        line, and ``cc`` repeats.
        """
        try:
            rows = _Rows(metadata, self.variables, self._learned, training=False)
            raw = self._expand(rows)[2]
        except Refusal as refusal:
            raise refusal.of(self._argument, self._text) from None
        for note in dict.fromkeys(rows.notes):
            warnings.warn(f"{self._argument}: {note} Results there are extrapolated.", stacklevel=2)
        # Not BLAS, whose rounding of a row depends on the rows that come with it.
        columns = ((raw - self._mean) / self._sd)[:, self._kept]
        mixed = np.zeros(columns.shape)
        for source, target in np.argwhere(self._mixing):
            mixed[:, target] += self._mixing[source, target] * columns[:, source]
        return mixed

    def is_category(self, variable: str) -> bool:
        """Whether a column enters by its levels, so that it has no values between those that it had."""
        return ("levels", ast.dump(ast.Name(variable, ast.Load()))) in self._learned

    def _expand(self, rows: "_Rows") -> tuple[list[str], np.ndarray, np.ndarray]:
        """Return each column's name, the position of its term, and its values as (row, column)."""
        names: list[str] = []
        owners, columns = [], []
        present = {frozenset(term) for term in ((), *self._formula)}
        # Whatever is not finite is refused with its rows, which says more than NumPy's warning.
        with np.errstate(all="ignore"):
            for position, term in enumerate(self._formula):
                # As in R, a category loses its first level only if the rest of the term is a term too.
                factors = [rows.factor(each, frozenset(term) - {each} in present) for each in term]
                if len(names) + math.prod(map(len, factors)) > MAX_COLUMNS:
                    raise Refusal(f"There are over {MAX_COLUMNS} columns. Use fewer terms or categories.")
                rows.note_new_combinations(term)
                for parts in itertools.product(*(each.items() for each in factors)):
                    names.append(":".join(name for name, _ in parts))
                    owners.append(position)
                    columns.append(rows.finite(names[-1], np.prod([values for _, values in parts], axis=0)))
        return names, np.array(owners), np.column_stack(columns)


def _residuals(columns: np.ndarray, owners: np.ndarray, used: list[set[str]]) -> np.ndarray:
    """The matrix that takes standardised columns to their standardised residuals, of shape (term, term)."""
    mixing = np.eye(len(owners))
    for owner in np.unique(owners):
        own, earlier = owners == owner, [each < owner and used[each] <= used[owner] for each in owners]
        if any(earlier):
            mixing[np.ix_(earlier, own)] = -np.linalg.lstsq(columns[:, earlier], columns[:, own], None)[0]
            mixing[:, own] /= (columns @ mixing[:, own]).std(0)
    return mixing


class _Rows:
    """One evaluation on some rows. Only the training rows write to ``learned``."""

    def __init__(
        self, metadata: pd.DataFrame, variables: tuple[str, ...], learned: dict[Any, Any], training: bool
    ) -> None:
        self.columns = {name: checked_column(metadata, name) for name in variables}
        self.index, self.learned, self.training = metadata.index, learned, training
        self.notes: list[str] = []
        if training and len(metadata) < 2:
            raise Refusal("A formula needs at least two rows.")

    def remembered(self, what: str, node: ast.expr, learn: Any) -> Any:
        key = what, ast.dump(node)
        if self.training and key not in self.learned:
            self.learned[key] = learn()
        return self.learned[key]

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
            state = self.remembered("basis", node, lambda: learn_basis(node, x))
            name = ast.unparse(node)
            return {f"{name}[{at}]": each for at, each in enumerate(basis_at(callee(node), x, state).T, 1)}
        return {ast.unparse(node): self.number(node)}

    def category_in(self, node: ast.expr) -> ast.expr | None:
        if isinstance(node, ast.Call) and callee(node) == "C":
            return node.args[0]
        if isinstance(node, ast.Name):
            column = self.columns[node.id]
            return node if self.remembered("is category", node, lambda: holds_categories(column)) else None
        return None

    def codes(self, node: ast.expr) -> tuple[list[str], np.ndarray]:
        name = ast.unparse(node)
        values = self.columns[node.id] if isinstance(node, ast.Name) else pd.Series(self.number(node))
        levels = self.remembered("levels", node, lambda: levels_of(name, values))
        positions, distinct = pd.factorize(values)
        labels = pd.Index([spelled(each) for each in distinct], dtype=object)
        found = pd.Index(levels, dtype=object).get_indexer(labels)
        if (found < 0).any():
            raise Refusal(
                f"{name!r} has the unknown category {listed(labels[found < 0])} in "
                f"{self.named(found[positions] < 0)}. Use one that the training rows had "
                f"({listed(levels)}), or fit again with these rows."
            )
        return levels, found[positions]

    def note_new_combinations(self, term: Term) -> None:
        sources = [source for source in map(self.category_in, term) if source is not None]
        if len(sources) > 1:
            cells = list(zip(*(self.codes(each)[1].tolist() for each in sources), strict=True))
            seen = self.remembered("cells", ast.Tuple(list(sources), ast.Load()), lambda: set(cells))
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
            case ast.Compare(left, [op], [ast.Constant(str(level))]):
                levels, codes = self.codes(left)
                if level not in levels:
                    raise Refusal(f"{ast.unparse(left)!r} is never {level!r}. Use one of {listed(levels)}.")
                values = OPERATORS[type(op)](codes, levels.index(level))
            case ast.UnaryOp(op, operand):
                values = OPERATORS[type(op)](self.number(operand))
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                values = OPERATORS[type(op)](self.number(left), self.number(right))
            case ast.Call(args=arguments) if callee(node) in FUNCTIONS:
                values = FUNCTIONS[callee(node)](*map(self.number, arguments))
            case ast.Call(args=[inner]):
                values = self.number(inner)
                if callee(node) != "I":
                    mean, sd = self.remembered("moments", inner, lambda: moments(values, ddof=1))
                    values = (values - mean) / (sd if callee(node) == "scale" else 1)
        return self.finite(ast.unparse(node), values)

    def measured(self, node: ast.Name) -> np.ndarray:
        column = self.columns[node.id]
        if not holds_numbers(column):
            raise Refusal(
                f"{node.id!r} must hold numbers, but holds text such as {listed(column.unique(), 3)}. "
                "Convert it with pd.to_numeric."
            )
        values = self.finite(repr(node.id), column.to_numpy(dtype=np.float64))
        low, high = self.remembered("range", node, lambda: (values.min(), values.max()))
        # A grid from one end of the range to the other may overshoot by a rounding error.
        slack = 1e-9 * high - 1e-9 * low
        if (outside := (values < low - slack) | (values > high + slack)).any():
            self.notes.append(
                f"{node.id!r} is outside the training range, {low:g} to {high:g}, in {self.named(outside)}."
            )
        return values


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
