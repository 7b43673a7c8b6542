"""A file's cells as numbered texts, so that each distinct text is interpreted once."""

import datetime
import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..labels import unguarded
from .options import Options

BLANK = 0
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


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
    doubts: list[str] = field(default_factory=list)  # what may have been misread; each becomes a warning
    merged: dict[Merge, int] = field(default_factory=dict)  # the id of each merged cell's text

    def are(self, texts: Collection[str]) -> np.ndarray:
        """Mark these among the distinct texts, in shape (V,)."""
        return pd.Index(self.texts, dtype=object).isin(list(map(_tidy, texts)))

    def number(self, texts: Iterable[str]) -> np.ndarray:
        """Return the ids of further texts, adding those that are new."""
        n_known = len(self.texts)
        ids, self.texts = pd.factorize(np.array([*self.texts, *map(_tidy, texts)], dtype=object))
        return ids[n_known:].astype(np.int32)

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

    def labels(self, ids: np.ndarray, name: str | None = None) -> pd.Index:
        """Labels are text as written, unless all are integers that would be written back the same."""
        texts = self.texts[ids].tolist()
        if all(map(_PLAIN_INTEGER.fullmatch, texts)):
            return pd.Index(np.array(texts, dtype=np.int64), name=name or None)
        return pd.Index(texts, name=name or None)


def as_text(value: Any) -> str:
    """Spell a typed value as a person would have written it in a text file."""
    if value is None:
        return ""
    if isinstance(value, float | np.floating):
        return str(value).removesuffix(".0")
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime.datetime) else str(value)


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
