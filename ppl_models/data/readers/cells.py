"""A file's cells as numbered texts, so that each is interpreted once, and the table that they become."""

import datetime
import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...errors import Message
from ..labels import is_default_numbering, unguarded, widened
from .options import Options, message

BLANK = 0
#: A value that its format calls unknown, as Stata's . and R's NA. A blank may be an absence; this is not.
UNKNOWN = "<NA>"
#: What stands between the parts of a label such as "site / visit".
BETWEEN_PARTS = " / "
PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


class Merge(NamedTuple):
    """The extent of a merged cell, with both ends included. Lines count from 1, and columns from 0."""

    first_line: int
    last_line: int
    first_column: int
    last_column: int


@dataclass
class Cells:
    """R rows of any length, laid end to end."""

    texts: np.ndarray  # (V,) distinct texts; texts[BLANK] is ""
    ids: np.ndarray  # (lengths.sum(),) positions in texts
    lengths: np.ndarray  # (R,)
    lines: np.ndarray  # (R,) where each row starts in the file, from 1
    separator: str | None = None  # None for a format that delimits cells itself
    header: bool | None = None  # what the format itself says, if anything
    row_labels: bool | None = None
    notes: list[str] = field(default_factory=list)
    doubts: list[Message] = field(default_factory=list)  # what may have been misread; each becomes a warning
    merged: dict[Merge, int] = field(default_factory=dict)  # the id of each merged cell's text
    missing_texts: list[str] = field(default_factory=list)  # how the table's own missing cells are spelled

    @classmethod
    def of(cls, texts: Iterable[str], *notes: str) -> "Cells":
        """Texts that stand in no lines."""
        nothing = np.empty(0, dtype=np.int32)
        return cls(np.array(["", *texts], dtype=object), nothing, nothing, nothing, notes=list(notes))

    def doubt(self, template: str, /, *parts: Any, **values: Any) -> None:
        self.doubts.append(message(template, *parts, **values))

    def are(self, texts: Iterable[str]) -> np.ndarray:
        """Mark these among the distinct texts, in shape (V,)."""
        return pd.Index(self.texts, dtype=object).isin(list(map(_tidy, texts)))

    def number(self, texts: Iterable[str]) -> np.ndarray:
        """Return the ids of further texts, adding those that are new."""
        n_known = len(self.texts)
        ids, self.texts = pd.factorize(np.array([*self.texts, *map(_tidy, texts)], dtype=object))
        return ids[n_known:].astype(np.int32)

    def combine(self, parts: np.ndarray) -> np.ndarray:
        """Return the ids (R,) of labels made of P parts (R, P). Where a part is blank, so is the label."""
        if parts.shape[1] == 1:
            return parts[:, 0]
        positions, distinct = pd.MultiIndex.from_arrays(parts.T).factorize()
        texts = [self.texts[list(ids)] for ids in distinct]
        return self.number(BETWEEN_PARTS.join(each) if all(each) else "" for each in texts)[positions]

    def fill_merged(self, ids: np.ndarray, lines: np.ndarray) -> None:
        """Repeat each merged cell over its extent in ids (R, C), whose rows are at `lines` (R,).

        A row or column with nothing of its own only makes its neighbour larger, and stays blank.
        """
        used_rows, used_columns = np.flatnonzero(ids.any(axis=1)), np.flatnonzero(ids.any(axis=0))
        used_lines = lines[used_rows]
        for merge, text_id in self.merged.items():
            top, bottom = np.searchsorted(used_lines, [merge.first_line, merge.last_line + 1])
            left, right = np.searchsorted(used_columns, [merge.first_column, merge.last_column + 1])
            ids[np.ix_(used_rows[top:bottom], used_columns[left:right])] = text_id

    def rectangle(self, options: Options) -> np.ndarray:
        """Pad the rows with blanks to shape (R, C)."""
        width = int(self.lengths.max())
        options.check_cells(len(self.lengths) * width)
        ids = np.full((len(self.lengths), width), BLANK, dtype=self.ids.dtype)
        ids[np.arange(width) < self.lengths[:, None]] = self.ids
        return ids


def as_labels(texts: np.ndarray, name: str | None = None) -> pd.Index:
    """Labels are text as written, unless all are integers that would be written back the same."""
    written = texts.tolist()
    are_integers = all(map(PLAIN_INTEGER.fullmatch, written))
    return pd.Index(np.array(written, dtype=np.int64) if are_integers else written, name=name or None)


def as_text(value: Any) -> str:
    """Spell a typed value as a person would have written it in a text file."""
    if value is None:
        return ""
    if isinstance(value, float | np.floating):
        return str(value).removesuffix(".0")
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime.datetime) else str(value)


def column_texts(column: pd.Series | pd.Index, null: str = "") -> np.ndarray:
    """Spell n typed values, in shape (n,)."""
    if column.dtype == object:
        return np.where(column.isna(), null, np.array([*map(as_text, column)], dtype=object))
    numbers, values = pd.factorize(column)
    # factorize numbers a null -1, which picks the text at the end.
    return np.array([*map(as_text, widened(pd.Series(values))), null], dtype=object)[numbers]


def _tidy(text: str) -> str:
    """Remove differences that nobody can see in a spreadsheet."""
    return unicodedata.normalize("NFC", text.replace("\N{NO-BREAK SPACE}", " ").strip())


def collect(
    rows: Iterable[tuple[int, Sequence[str]]], options: Options, may_be_guarded: bool = False, **facts: Any
) -> Cells:
    """Gather (line, cells) pairs, leaving out `options.skip_lines`."""
    numbers: defaultdict[str, int] = defaultdict(count(1).__next__, {"": BLANK})
    ids, lengths, lines = array("i"), array("q"), array("q")
    skipped = set(options.skip_lines)
    for line, row in rows:
        if line not in skipped:
            ids.extend(map(numbers.__getitem__, row))
            lengths.append(len(row))
            lines.append(line)
            options.check_cells(max(len(ids), len(lines)))
    written = list(numbers)
    # Our own CSV files guard labels such as +A. A file that has both +A and '+A means two things by them.
    if may_be_guarded and len(set(plain := list(map(unguarded, written)))) == len(written):
        written = plain
    tidied = np.array([_tidy(text) for text in written], dtype=object)
    renumbered, texts = pd.factorize(tidied)
    if len(texts) == 1:
        raise ValueError("The table is empty.")
    tidy_ids = renumbered.astype(np.int32)[np.asarray(ids)]
    return Cells(texts, tidy_ids, np.asarray(lengths), np.asarray(lines), **facts)


@dataclass
class Axis:
    """The n observations or attributes of a file: their labels, and the texts that describe them."""

    facts: pd.DataFrame  # (n, F) of texts, indexed by the labels
    places: np.ndarray  # (n,) which of those in the file each one is, to match another file by line
    n_written: int
    is_labelled: bool
    parts: Sequence[str] = ()  # the facts that each label is made of, if several

    @classmethod
    def of(cls, labels: pd.Index, facts: dict[str, Any] | None = None, parts: Sequence[str] = ()) -> "Axis":
        frame, size = pd.DataFrame(facts, index=labels, dtype=object), len(labels)
        is_labelled = not is_default_numbering(labels)
        return cls(frame, np.arange(size), size, is_labelled, parts if len(parts) > 1 else ())

    @property
    def labels(self) -> pd.Index:
        return self.facts.index

    def take(self, positions: np.ndarray) -> "Axis":
        return replace(self, facts=self.facts.iloc[positions], places=self.places[positions])


class Table(NamedTuple):
    """What a layout makes of the cells."""

    codes: Any  # (N, T) int8, dense or sparse
    rows: Axis
    columns: Axis
    lists_presences: bool = False  # whether what the file does not list is absent

    @property
    def transposed(self) -> "Table":
        return self._replace(codes=self.codes.T, rows=self.columns, columns=self.rows)

    def take(self, rows: np.ndarray) -> "Table":
        return self._replace(codes=self.codes[rows], rows=self.rows.take(rows))
