"""What second tables add to the observations or attributes: metadata, and those with no record."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ...errors import Option
from ..labels import listed, positions_of
from .cells import UNKNOWN, Axis, Cells, Table, as_labels
from .keys import find_key, lines_by_key, lines_by_position, with_label_column
from .metadata import typed, without_missing
from .options import Options, refusal
from .second_tables import SecondTable, column_like
from .spellings import MISSING_WORDS
from .visits import VISIT, by_stem, visit_names

_TOTAL = re.compile(r"(grand )?totals?:?|sum", re.IGNORECASE)


def with_empty_rows(table: Table, seconds: Sequence[SecondTable], kind: str, options: Options) -> Table:
    """Add, as absences, the rows that only a second table lists, or else say that there are such."""
    axis, is_asked = table.rows, options.keep_empty in (kind, "both")
    may_be_lost = options.keep_empty is None and kind == "observations" and table.lists_presences
    for second in seconds if axis.is_labelled and (is_asked or may_be_lost) else ():
        second = with_label_column(second, axis)
        if (key := find_key(second, axis, axis.facts, options)) is None or key.fact is not None:
            continue
        is_label = ~second.texts[key.column].isin(["", UNKNOWN, *options.drop, *options.missing_values])
        is_label &= ~second.texts[key.column].str.fullmatch(_TOTAL)
        lines = second.texts[is_label].drop_duplicates(key.column).set_index(key.column)
        sources = positions_of(lines.index, axis.labels.astype(str).astype(object))
        if (sources < 0).all():
            continue  # The join refuses it.
        lost = f"{(sources < 0).sum():,} of {len(lines):,} {kind}: {listed(lines.index[sources < 0], 3)}"
        if is_asked:
            second.cells.notes += [f"added, with every cell absent, {lost}"] * bool((sources < 0).any())
            return _in_order_of(table, lines, sources)
        if (sources < 0).any():
            second.cells.doubt(
                "{}: no record was found for {}. To keep them as surveyed and empty, set {}; if not, {}.",
                *(second.title, lost, Option("keep_empty", kind), Option("keep_empty", "none")),
            )
        return table
    if is_asked:
        option = Option("metadata" if kind == "observations" else "attribute_metadata")
        raise refusal("{keep_empty} needs a table in {} that lists the {} by their labels.", option, kind)
    return table


def _in_order_of(table: Table, lines: pd.DataFrame, sources: np.ndarray) -> Table:
    """`sources` (K,) are the table's rows for a second table's `lines`, or -1. Its other rows come last."""
    axis, new = table.rows, np.flatnonzero(sources < 0)
    # Row -1 is a blank one, put at the end.
    order = np.r_[sources, np.setdiff1d(np.arange(len(axis.labels)), sources)]
    zeros = np.zeros((1, table.codes.shape[1]), np.int8)
    stack = partial(sparse.vstack, format="csr") if sparse.issparse(table.codes) else np.vstack
    texts = np.append(axis.labels.astype(str), "")[order]
    texts[new] = lines.index[new]
    facts = axis.facts.reset_index(drop=True).reindex(order, fill_value="")
    facts.index = as_labels(texts, axis.labels.name)
    for part in axis.parts:
        if column := column_like(part, lines):
            facts.loc[facts.index[new], part] = lines[column].to_numpy()[new]
    rows = replace(axis, facts=facts, places=np.append(axis.places, -1)[order])
    return table._replace(codes=stack([table.codes, zeros])[order], rows=rows)


def metadata_of(axis: Axis, seconds: Sequence[SecondTable], cells: Cells, options: Options) -> pd.DataFrame:
    """The axis's own facts and those of each second table, which may be joined through an earlier one's."""
    texts = axis.facts.copy()
    columns: dict[str, Any] = {name: typed(name, column, cells, options) for name, column in texts.items()}
    for second in seconds:
        second = with_label_column(second, axis)
        key = find_key(second, axis, texts, options)
        lines = lines_by_position(second, axis) if key is None else lines_by_key(second, key, texts)
        parts = axis.parts if key and key.fact is None else ()
        spent = {"", key and key.column, *(column_like(part, second.texts) for part in parts)}
        written = second.texts.to_numpy()
        for name, sources in _columns(second, texts, options).items():
            if name in spent:
                continue
            found = np.where(lines >= 0, written[lines, sources], "")
            # Sites that were only numbered give way to their names.
            if name in texts and (axis.is_labelled or name not in axis.parts):
                found = _merged(second, name, texts[name], found)
            elif second.values is not None and name in second.values:
                values = second.values[name].reindex(lines)
                texts[name], columns[name] = found, without_missing(name, values, found, cells, options).array
                continue
            whole = second.texts[name].to_numpy() if name in second.texts else None
            texts[name], columns[name] = found, typed(name, found, second.cells, options, whole)
    return pd.DataFrame(columns, index=axis.labels)


def _columns(second: SecondTable, facts: pd.DataFrame, options: Options) -> dict[str, Any]:
    """Each column's position. Those such as date.1 and date.2 are one, with a position for each row."""
    names = list(second.texts)
    stems = by_stem(names, options) if VISIT in facts else {}
    stems = {stem: columns for stem, columns in stems.items() if min(columns) >= 0}
    marked = {column for columns in stems.values() for column in columns}
    visits = pd.Index(visit_names(options)).get_indexer(facts[VISIT]) if stems else []
    plain: dict[str, Any] = {name: column for column, name in enumerate(names) if column not in marked}
    return plain | {stem: np.array(columns)[visits] for stem, columns in stems.items()}


def _merged(second: SecondTable, name: str, known: pd.Series, found: np.ndarray) -> np.ndarray:
    """Two tables may both have a column, if they agree."""
    gaps = ["", *MISSING_WORDS]
    is_gap, is_new_gap = (pd.Index(each).str.casefold().isin(gaps) for each in (known, found))
    are_equal = pd.to_numeric(known.to_numpy(), errors="coerce") == pd.to_numeric(found, errors="coerce")
    if (differs := (known.to_numpy() != found) & ~are_equal & ~is_gap & ~is_new_gap).any():
        row = int(np.argmax(differs))
        raise second.refusal(
            "Its {!r} is {!r} for {!r}, where another table has {!r}. Correct or rename one of the two.",
            *(name, found[row], str(known.index[row]), known.iloc[row]),
        )
    return np.where(is_gap & (found != ""), found, known)
