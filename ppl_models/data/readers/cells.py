"""A file's cells as numbered texts, so that each distinct text is interpreted once."""

import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from .options import Options

BLANK = 0
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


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


def _tidy(text: str) -> str:
    """Remove differences that nobody can see in a spreadsheet."""
    return unicodedata.normalize("NFC", text.replace("\N{NO-BREAK SPACE}", " ").strip())


def collect(rows: Iterable[tuple[int, Sequence[str]]], options: Options, **facts: Any) -> Cells:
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
    tidied = np.array([_tidy(text) for text in numbers], dtype=object)
    renumbered, texts = pd.factorize(tidied)
    if len(texts) == 1:
        raise ValueError("The table is empty.")
    tidy_ids = renumbered.astype(np.int32)[np.asarray(ids)]
    return Cells(texts, tidy_ids, np.asarray(lengths), np.asarray(lines), **facts)
