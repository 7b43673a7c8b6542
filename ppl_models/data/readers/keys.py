"""Which column of a second table is the key, and which of its lines each row gets."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...errors import Option
from ..labels import is_default_numbering, listed, positions_of, unguarded
from .advice import names_observations
from .cells import BETWEEN_PARTS, Axis, as_text
from .options import Options
from .second_tables import SecondTable, column_like, kinship_of
from .spellings import MISSING_WORDS

BY_LINE = "line"
#: A column may be the key if this share of its values differ, and it finds this share of what the best finds.
_NEARLY = 0.8
_NAMES_A_COUNTER = re.compile(r"|x|\.\.\.1|unnamed: 0|index|row|id|objectid|o?fid|oid_?", re.IGNORECASE)
_NUMBER = re.compile(r"-?[\d.,]+")


class Key(NamedTuple):
    """A `column` of a second table, and the fact that it would be joined through; None for the labels."""

    column: str
    fact: str | None
    n_found: int
    kinship: int  # 2 if the two have one name, 1 if their names have one subject
    is_sure: bool  # whether more than numbers agree


def with_label_column(second: SecondTable, axis: Axis) -> SecondTable:
    """Where labels are made of parts, make them in a second table that has all of those."""
    columns = [column_like(part, second.texts) for part in axis.parts]
    if not (columns and all(columns) and axis.is_labelled):
        return second
    labels = [BETWEEN_PARTS.join(parts) if all(parts) else "" for parts in second.texts[columns].to_numpy()]
    return second._replace(
        texts=second.texts.assign(**{str(axis.labels.name): np.array(labels, dtype=object)})
    )


def find_key(second: SecondTable, axis: Axis, facts: pd.DataFrame, options: Options) -> Key | None:
    """The one column that holds the labels, or the values of a fact such as the site; None to go by line.

    A shared name decides. Without one the values do, and two columns that would do are refused.
    """
    chosen = [name for name in options.join_on if name in second.texts]
    is_by_line, labels = BY_LINE in options.join_on and not chosen, listed(axis.labels, 3)
    keys = [key for key in _candidates(second, chosen, axis, facts) if key.is_sure or not is_by_line]
    if not keys:
        if is_by_line or not (axis.is_labelled or chosen or _has_own_order(second)):
            return None
        raise second.refusal(
            "None of its columns {} has the table's labels, such as {}. If it describes sites or the like, "
            "first name their column in {metadata}, and give its own in {} if that has another name. If "
            "the two match line by line, set {join_on}. A table of the attributes goes in "
            "{attribute_metadata}.",
            *(listed(chosen or second.texts, 8), labels, Option("join_on")),
            join_on=[BY_LINE],
        )
    best = _only_key(second, keys, facts)
    if best.n_found and not (chosen or best.is_sure or _is_no_chance(second, best, axis, facts)):
        raise second.refusal(
            "Its column {!r} matches labels such as {}, but perhaps by chance, as in a table that is only "
            "numbered. If it is the key, set {}; if the two match line by line, {}. If it describes sites "
            "or the like, first name their column in {metadata}.",
            *(best.column, labels, Option("join_on", [best.column]), Option("join_on", [BY_LINE])),
        )
    return best


def _has_own_order(second: SecondTable) -> bool:
    """A DataFrame's index is its labels, and lines that are numbered out of order have been sorted since."""
    first = second.texts.iloc[:, 0]
    return not _counts_lines(first) and (second.values is not None or _is_numbering(first))


def _only_key(second: SecondTable, keys: list[Key], facts: pd.DataFrame) -> Key:
    if any(key.fact is None and key.is_sure and key.n_found == len(facts) for key in keys):
        keys = [key for key in keys if key.fact is None]
    best = max(keys, key=lambda key: (key.kinship, key.n_found))
    # Any program may number its lines under a name such as "id".
    name_decides = not (_NAMES_A_COUNTER.fullmatch(best.column) and _counts_lines(second.texts[best.column]))
    lines = _lines(second, best, facts)
    for key in keys:
        if key.n_found >= _NEARLY * best.n_found and (key.kinship == best.kinship or not name_decides):
            other = _lines(second, key, facts)
            if ((other != lines) & (other >= 0) & (lines >= 0)).any():
                raise second.refusal(
                    "Both {!r} and {!r} could be the key, and they match different lines. Set {} or {}.",
                    best.column,
                    key.column,
                    *(Option("join_on", [each.column]) for each in (best, key)),
                )
    return best


def _is_no_chance(second: SecondTable, key: Key, axis: Axis, facts: pd.DataFrame) -> bool:
    """Whether numbers that agree with the labels, under another name, are those labels."""
    texts, is_found = second.texts[key.column], _lines(second, key, facts) >= 0
    if second.values is not None and key.column == second.texts.columns[0]:
        # pandas numbers from 0 a DataFrame that has no labels.
        return bool(is_found.all() or not (_counts_lines(texts) and texts.iloc[0] == "0"))
    if not _is_numbering(texts):
        return bool(is_found.mean() >= _NEARLY)
    # Labels with no name, as R writes them, contradict no column's name.
    is_counter = key.column and axis.is_labelled and _NAMES_A_COUNTER.fullmatch(key.column)
    return bool(is_found.all() and not axis.labels.name and not is_counter)


def _candidates(second: SecondTable, chosen: list[str], axis: Axis, facts: pd.DataFrame) -> Iterator[Key]:
    anchors: dict[str | None, set[str]] = {None: set(map(unguarded, axis.labels.astype(str).tolist()))}
    # Sites that were only numbered here must not be taken for another table's numbers.
    anchors |= {name: set(facts[name]) - {""} for name in facts if axis.is_labelled or name not in axis.parts}
    for column in chosen or second.texts:
        texts = second.texts[column][second.texts[column] != ""]
        values = set(map(unguarded, texts.unique()))
        is_distinct = len(values) >= _NEARLY * len(texts) or bool(chosen)
        for fact, wanted in anchors.items():
            kinship, found = kinship_of(column, fact or as_text(axis.labels.name)), wanted & values
            # Numbers are shared by chance.
            is_sure = bool(found and kinship) or not all(map(_NUMBER.fullmatch, found))
            if fact is None and is_default_numbering(axis.labels):
                may_be_key = found == wanted and (bool(chosen) or column == second.texts.columns[0])
            elif fact is None:
                # A column of the labels' own name is the key, even if that is to fail.
                may_be_key = kinship == 2 or bool(found and (is_distinct or kinship))
            else:
                may_be_key = is_distinct and (is_sure or bool(found and chosen))
                may_be_key |= bool(kinship and names_observations(fact))
            if may_be_key:
                is_kin = fact is None or (is_distinct and found)
                yield Key(column, fact, len(found), kinship if is_kin else 0, is_sure)


def _counts_lines(texts: Collection[str]) -> bool:
    return any(list(texts) == list(map(str, range(start, start + len(texts)))) for start in (0, 1))


def _is_numbering(texts: Collection[str]) -> bool:
    return _counts_lines(sorted(texts, key=lambda text: (len(text), text)))


def _wanted(key: Key, facts: pd.DataFrame) -> pd.Index:
    return pd.Index((facts.index.astype(str) if key.fact is None else facts[key.fact]), dtype=object)


def _lines(second: SecondTable, key: Key, facts: pd.DataFrame) -> np.ndarray:
    """The first line of the second table for each row, or -1."""
    keys = second.texts[key.column].drop_duplicates()
    keys = keys[keys != ""]
    positions, wanted = pd.factorize(_wanted(key, facts))
    return np.append(keys.index, -1)[positions_of(wanted, pd.Index(keys, dtype=object))][positions]


def lines_by_key(second: SecondTable, key: Key, facts: pd.DataFrame) -> np.ndarray:
    lines, wanted, keys = _lines(second, key, facts), _wanted(key, facts), second.texts[key.column]
    used = second.texts[keys.isin(keys.iloc[lines[lines >= 0]])]
    used = used.drop(columns="", errors="ignore") if key.column else used
    if len(repeated := (distinct := used.drop_duplicates()[key.column])[distinct.duplicated()]):
        raise second.refusal(
            "Its {!r} has {} on several lines that differ. Keep one for each, or name another column in "
            "{join_on}; if they are visits, give the columns that name a visit in {row_labels}.",
            *(key.column, listed(repeated.unique(), 3)),
        )
    unused = listed(keys[~keys.index.isin(used.index) & (keys != "")], 3)
    if (lines < 0).all():
        raise second.refusal(
            "Its {!r} has none of the table's labels: it has {}, and the table has {}. Spell them alike, "
            "or name another column in {join_on}.",
            *(key.column, unused or "none", listed(wanted, 3)),
        )
    if len(lacking := wanted[(lines < 0) & (wanted != "")]):
        second.cells.doubt(
            "{} lacks {}, which get missing values: {}. {}",
            second.title,
            f"{len(lacking):,} of {len(lines):,} rows",
            listed(lacking.unique(), 3),
            f"Check its spelling of {unused}, which no row has." if unused else "Add them.",
        )
    if 0 not in used.index and keys.iloc[0] and (names := _names_above_numbers(second.texts)):
        second.cells.doubt(
            "{}: the line with {} looks like its header. If so, delete the line above it.",
            second.title,
            listed(names),
        )
    through = f" through {key.fact!r}" if key.fact else ""
    second.cells.notes.append(f"a second table was joined{through} on its column {key.column!r}")
    return lines


def _names_above_numbers(texts: pd.DataFrame) -> list[str]:
    top, rest = texts.iloc[0], texts.iloc[1:]
    words = top[[any(map(str.isalpha, text)) and text.casefold() not in MISSING_WORDS for text in top]]
    return [word for column, word in words.items() if all(map(_NUMBER.fullmatch, rest[column]))]


def lines_by_position(second: SecondTable, axis: Axis) -> np.ndarray:
    if len(second.texts) != axis.n_written:
        raise second.refusal(
            "It has {:,} lines below its header and the table has {:,}, so they cannot be matched by line. "
            "Give both a column of labels, or the same lines.",
            *(len(second.texts), axis.n_written),
        )
    second.cells.notes.append("a second table was matched by line")
    return axis.places
