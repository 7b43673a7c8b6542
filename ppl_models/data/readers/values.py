"""Turn a table's cells into codes, and refuse whatever could be read in two ways."""

from collections.abc import Callable

import numpy as np

from ..labels import listed
from ..storage import MISSING
from .advice import FOR_COUNTS, SAY_WHAT, Columns, Kind, set_aside
from .cells import Cells
from .options import Options
from .spellings import ANY_TEXT, Meaning, Spellings

_LISTS = "true_values, false_values or missing_values"
_CODES = {Meaning.PRESENT: 1, Meaning.CROSS: 1, Meaning.MISSING: MISSING}
_KINDS = {
    Meaning.BLANK: Kind.BLANK,
    Meaning.MISSING: Kind.MISSING,
    Meaning.PRESENT: Kind.MARK,
    Meaning.CROSS: Kind.MARK,
    Meaning.UNKNOWN: Kind.WORD,
}


class Values:
    """The data cells of one table, checked together.

    `ids` has shape (N, T), and `where(row, column)` names a cell for a message. A wide table also
    gives the `labels` of its N lines and T columns.
    """

    def __init__(
        self,
        cells: Cells,
        ids: np.ndarray,
        options: Options,
        where: Callable[[int, int], str],
        labels: tuple[list[str], list[str]] | None = None,
    ) -> None:
        self._cells, self._ids, self._options, self._where = cells, ids, options, where
        self._labels, self._spellings = labels, Spellings(options, cells.separator)
        is_used = np.zeros(len(cells.texts), dtype=bool)
        is_used[ids] = True
        self._found: dict[Meaning, list[int]] = {meaning: [] for meaning in Meaning}
        for text_id in np.flatnonzero(is_used).tolist():
            self._found[self._spellings.meaning(cells.texts[text_id])].append(text_id)
        self._refuse_unknown()
        self._refuse_ambiguous()
        if options.threshold is not None:
            self._refuse_totals()
            self._doubt_threshold()
        # Where the table holds asterisks, they are what true_values names.
        takes_any_text = ANY_TEXT in options.true_values and ANY_TEXT not in cells.texts
        if (
            takes_any_text
            and labels
            and not options.columns
            and (names := Columns(self._kinds(), labels[1]).remarks())
        ):
            cells.doubts.append(set_aside(names, "looks like remarks, and was read as presences"))

    @property
    def has_blanks(self) -> bool:
        return bool(self._found[Meaning.BLANK])

    @property
    def records_absences(self) -> bool:
        return any(self._found[meaning] for meaning in (Meaning.ABSENT, Meaning.DASH, Meaning.MINUS_ONE))

    def are(self, meaning: Meaning) -> np.ndarray:
        """Mark the cells of one meaning, in shape (N, T)."""
        return np.isin(self._ids, self._found[meaning])

    def meaning_of_blanks(self) -> str:
        if self._options.blanks:
            return self._options.blanks
        if self.has_blanks and self._found[Meaning.BELOW] and not self.records_absences:
            raise ValueError(
                f"{self._first(self._found[Meaning.BLANK])}, which may be a count of zero or a score that is "
                "not known. Set blanks to 'absent' or 'missing'."
            )
        return "missing" if self.records_absences else "absent"

    def codes(self) -> np.ndarray:
        """Return int8 codes of shape (N, T), and note how they were read."""
        blanks, threshold = self.meaning_of_blanks(), self._options.threshold
        code_of = np.zeros(len(self._cells.texts), dtype=np.int8)
        for meaning, code in {**_CODES, Meaning.BLANK: MISSING if blanks == "missing" else 0}.items():
            code_of[self._found[meaning]] = code
        kinds = {
            "present": self._texts(Meaning.PRESENT, Meaning.CROSS),
            "absent": self._texts(Meaning.ABSENT, Meaning.BELOW, Meaning.DASH, Meaning.MINUS_ONE),
            "missing": self._texts(Meaning.MISSING),
        }
        parts = [f"{kind}: {listed(texts, 4)}" for kind, texts in kinds.items() if texts]
        self._cells.notes.append(
            "; ".join(
                parts
                if threshold is None
                else [f"threshold {threshold:{'' if threshold == 'any' else 'g'}}", *parts]
            )
            or "every cell is blank"
        )
        if self.has_blanks:
            self._cells.notes.append(f"blanks were read as {blanks}")
        return code_of[self._ids]

    def _refuse_totals(self) -> None:
        """Under a threshold, a row or column of totals would pass for data."""
        for labels, ids in zip(self._labels or (), (self._ids, self._ids.T), strict=False):
            for position in (n for n, label in enumerate(labels) if _is_total(label) and len(labels) > 2):
                number_of = np.array([(*self._spellings.numbers(text), 0.0)[0] for text in self._cells.texts])
                totals = number_of[ids[position]]
                if totals.any() and np.allclose(sum(number_of[line] for line in ids), 2 * totals):
                    raise ValueError(
                        f"{labels[position]!r} holds the sums of the other cells. Leave it out with "
                        f"drop={[labels[position]]}, or else a line with skip_lines and a column by "
                        "naming it in metadata."
                    )

    def _texts(self, *meanings: Meaning) -> list[str]:
        return [self._cells.texts[text_id] for meaning in meanings for text_id in self._found[meaning]]

    def _first(self, text_ids: list[int]) -> str:
        row, column = divmod(int(np.argmax(np.isin(self._ids, text_ids))), self._ids.shape[1])
        text = self._cells.texts[self._ids[row, column]]
        return f"{self._where(row, column)} " + (f"holds {text[:80]!r}" if text else "is blank")

    def _kinds(self) -> np.ndarray:
        """Return each cell's `Kind`, in shape (N, T)."""
        kind_of = np.zeros(len(self._cells.texts), dtype=np.int8)
        for meaning, text_ids in self._found.items():
            kind_of[text_ids] = [self._kind(self._cells.texts[text_id], meaning) for text_id in text_ids]
        return kind_of[self._ids]

    def _kind(self, text: str, meaning: Meaning) -> Kind:
        numbers = () if self._spellings.declared(text) else self._spellings.numbers(text)
        if numbers and meaning is not Meaning.MINUS_ONE:
            return {0.0: Kind.ZERO, 1.0: Kind.MARK}.get(numbers[-1], Kind.QUANTITY)
        return _KINDS.get(meaning, Kind.ZERO)

    def _refuse_unknown(self) -> None:
        if not (unknown := self._found[Meaning.UNKNOWN]):
            return
        texts = self._texts(Meaning.UNKNOWN)
        others = f" (nor are {listed(text[:80] for text in texts[1:])})" if len(texts) > 1 else ""
        if self._labels:
            kinds, (rows, columns) = self._kinds(), self._labels
            lines = Columns(kinds.T, rows).descriptive() if self._options.transpose else []
            remedy = Columns(kinds, columns).remedy(
                lines, lacks_labels=rows == list(map(str, range(len(rows))))
            )
        else:
            counts = f"For counts or scores, {FOR_COUNTS}. " * any(map(self._spellings.numbers, texts))
            remedy = f"{counts}{SAY_WHAT}."
            if self._options.layout == "long":
                remedy += (
                    " If the column holds no values, name it in metadata or leave it out of columns; "
                    "leave out lines that are not data with skip_lines."
                )
        raise ValueError(
            f"{self._first(unknown[:1])}, which is not a presence, an absence or a missing "
            f"value{others}. {remedy}"
        )

    def _doubt_threshold(self) -> None:
        found, threshold, doubts = self._found, self._options.threshold, self._cells.doubts
        advice = "To count everything above zero, set threshold='any'."
        has_absences = self.records_absences or found[Meaning.BELOW]
        if found[Meaning.BELOW] and not found[Meaning.PRESENT]:
            doubts.append(f"No cell reaches threshold={threshold}. {advice}")
        elif found[Meaning.BELOW] and threshold == 1:
            doubts.append(f"{self._first(found[Meaning.BELOW])}, which threshold=1 reads as absent. {advice}")
        elif not has_absences and (0,) in map(self._spellings.numbers, self._texts(Meaning.PRESENT)):
            doubts.append(f"With threshold={threshold}, a 0 is a presence too. {advice}")
        elif self._labels and not (has_absences or self.has_blanks):
            doubts.append(
                "Every cell reaches the threshold. Raise threshold, or if the numbers are codes, use "
                f"{_LISTS}."
            )
        if self._labels and not self._options.columns:
            kinds, (rows, columns) = self._kinds(), self._labels
            names = Columns(kinds, columns).descriptive()
            names += Columns(kinds.T, rows).descriptive() if self._options.transpose else []
            if names:
                doubts.append(set_aside(names, "is hardly ever 0, like a year, a coordinate or a total"))

    def _refuse_ambiguous(self) -> None:
        found, present = self._found, self._texts(Meaning.PRESENT)
        if found[Meaning.GROUPED]:
            raise ValueError(
                f"{self._first(found[Meaning.GROUPED])}, whose mark may be decimal or may group thousands. "
                "Set decimal to '.' or ','."
            )
        rivals = {
            Meaning.MINUS_ONE: self._texts(Meaning.ABSENT, Meaning.DASH),
            Meaning.CROSS: present,
            Meaning.DASH: self._texts(Meaning.ABSENT),
        }
        for meaning, texts in rivals.items():
            if found[meaning] and texts:
                raise ValueError(
                    f"{self._first(found[meaning])}, and the table also holds {listed(texts, 2)}, so its "
                    f"meaning is unclear. Say what each value means with {_LISTS}."
                )
        if found[Meaning.DASH] and present != ["+"]:
            raise ValueError(
                f"{self._first(found[Meaning.DASH])}, which may be an absence or a missing cell. "
                "Put it in false_values or missing_values."
            )
        negative = [text_id for text_id in found[Meaning.ABSENT] if self._is_negative(text_id)]
        if len(negative) == 1 and (self._options.cutoff or 0) > 0:
            raise ValueError(
                f"{self._first(negative)}, the only negative value, which may stand for a missing cell. "
                "Put it in missing_values or false_values."
            )

    def _is_negative(self, text_id: int) -> bool:
        text = self._cells.texts[text_id]
        return min(self._spellings.numbers(text), default=0) < 0 and not self._spellings.declared(text)


def _is_total(label: str) -> bool:
    return bool({"total", "totals", "sum", "all"} & set(label.casefold().strip(":").split()))
