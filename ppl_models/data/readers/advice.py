"""What a wide table's columns look like, so that a message can name the option that reads it right."""

import re
from enum import IntEnum

import numpy as np

from ..labels import listed

SAY_WHAT = "Say what a value means with true_values, false_values or missing_values"
FOR_COUNTS = "set threshold='any' (above zero), or set threshold to the lowest presence"
# In fewer rows than this, a column lacks zeros by chance.
_ENOUGH_ROWS = 4
_MOST_NAMED = 20
_DESCRIPTIVE_NAME = re.compile(
    r"(?<![a-z])(year|yr|month|day|date|age|(decimal)?(lat|latitude|lon|long|lng|longitude)|easting|northing"
    r"|x|y|elev|elevation|alt|altitude|depth|area|total|totals|sum|richness|id)(?![a-z])",
    re.IGNORECASE,
)
_REMARK = re.compile(r"^(remark|comment|note)s?$|timestamp", re.IGNORECASE)


class Kind(IntEnum):
    BLANK = 0
    MISSING = 1
    ZERO = 2  # any spelling of absence
    MARK = 3  # any spelling of presence
    QUANTITY = 4  # any other number
    WORD = 5  # any other text


class Columns:
    """C named columns, given the `Kind` of each cell in shape (R, C)."""

    def __init__(self, kinds: np.ndarray, names: list[str]) -> None:
        self._n_rows, self._names = len(kinds), np.array(names, dtype=object)
        self._n = {kind: np.count_nonzero(kinds == kind, axis=0) for kind in Kind}

    def descriptive(self) -> list[str]:
        """Columns of numbers that look like years, coordinates or totals, and not like counts."""
        return self._names[self._are_descriptive()].tolist()

    def _are_descriptive(self) -> np.ndarray:
        n = self._n
        share = (n[Kind.MARK] + n[Kind.QUANTITY]) / self._n_rows
        # In a table that writes no zeros, blanks stand for them.
        has_zero = n[Kind.ZERO] > 0 if n[Kind.ZERO].any() else n[Kind.BLANK] > 0
        is_full = ~has_zero & (share > 0.75) & (self._n_rows >= _ENOUGH_ROWS)
        stands_out = is_full.mean() <= 0.5 or (has_zero.any() and not n[Kind.QUANTITY][has_zero].any())
        is_named = np.array([bool(_DESCRIPTIVE_NAME.search(name)) for name in self._names], dtype=bool)
        return (n[Kind.QUANTITY] > 0) & (is_full & stands_out | is_named & (share > 0.75))

    def remarks(self) -> list[str]:
        """Where any text is a presence, the columns that look like comments and not like ticks."""
        is_full = (self._n[Kind.MARK] == self._n_rows) & (self._n_rows >= _ENOUGH_ROWS)
        return [name for name, full in zip(self._names, is_full, strict=True) if full or _REMARK.search(name)]

    def remedy(self, elsewhere: list[str], lacks_labels: bool) -> str:
        """Advise on cells that have no meaning. `elsewhere` are descriptive lines of a transposed table."""
        n, parts = self._n, []
        is_text = 2 * n[Kind.WORD] > self._n_rows - n[Kind.BLANK] - n[Kind.MISSING]
        is_ticks = is_text & (n[Kind.BLANK] > 0)
        if 2 * is_ticks.sum() >= len(is_ticks) > 1:
            parts.append("If any text in a cell is a presence, set true_values=['*'].")
            is_text &= ~is_ticks
        is_aside = is_text | self._are_descriptive()
        if is_text.sum() > (~is_aside).sum():
            parts.append(
                "If each line is a record, set layout='long' (and name the observation and the attribute in "
                "columns; for several answers in a cell, set split); if it lists items, layout='baskets'."
            )
            # The numbers in a record are dates and identifiers as often as counts.
            n = {**n, Kind.QUANTITY: np.zeros_like(n[Kind.QUANTITY])}
        if lacks_labels and len(full := self._names[n[Kind.WORD] == self._n_rows]):
            parts.append(f"If {full[0]!r} holds the labels, set row_labels={full[0]!r}.")
        if (aside := [*self._names[is_aside], *elsewhere]) and not is_aside.all():
            parts.append(set_aside(aside))
        is_counts = (n[Kind.QUANTITY] > len(elsewhere)) & (~is_aside | is_aside.all())
        if is_counts.any() and not (n[Kind.ZERO] + n[Kind.BLANK])[~is_aside].any():
            parts.append(
                "No cell is 0. If the numbers are codes, put those for present in true_values and those for "
                "absent in false_values; if they are scores, set threshold to the lowest presence."
            )
        elif is_counts.any():
            if 2 * is_counts.sum() < len(is_counts):
                parts.append(set_aside(self._names[is_counts].tolist(), "holds other numbers than 0 and 1"))
            parts.append(f"For counts, cover or proportions, {FOR_COUNTS}.")
        return " ".join([*parts, f"{SAY_WHAT}; leave out lines that are not data with skip_lines."])


def set_aside(names: list[str], why: str = "does not look like presences or counts") -> str:
    how = f"set metadata={names} or leave it out with drop={names}"
    if len(names) > _MOST_NAMED:
        how = "set metadata or set drop to those names"
    return f"What is in {listed(names, _MOST_NAMED)} {why}: if it is not an attribute, {how}."
