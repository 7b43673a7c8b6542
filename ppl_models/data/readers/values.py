"""What a table's cells mean, taken together. What has two readings is refused."""

from collections.abc import Callable

import numpy as np

from ..labels import listed
from ..storage import MISSING
from .advice import FOR_COUNTS, SAY_WHAT, Columns, Kind, set_aside
from .cells import UNKNOWN, Cells, as_text
from .options import Options, message, refusal, sentences
from .spellings import ANY_TEXT, Meaning, Spellings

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
            raise refusal(
                "{}, which may be a count of zero or a score that is not known. Set {blanks} to 'absent' or "
                "'missing'.",
                self._first(self._found[Meaning.BLANK]),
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
        if threshold is not None:
            parts.insert(0, f"threshold {as_text(threshold)}")
        self._cells.notes.append("; ".join(parts) or "every cell is blank")
        self._cells.missing_texts = kinds["missing"]
        if self._labels and UNKNOWN in kinds["missing"] and not (kinds["absent"] or self.has_blanks):
            self._cells.doubt(
                "No cell is an absence. If the missing values stand for absences, set {blanks}.",
                blanks="absent",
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
                    raise refusal(
                        "{!r} holds the sums of the other cells. Leave it out with {drop}, or else a line "
                        "with {skip_lines} and a column by naming it in {metadata}.",
                        labels[position],
                        drop=[labels[position]],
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
            counts = [FOR_COUNTS] * any(map(self._spellings.numbers, texts))
            remedy = sentences([*counts, SAY_WHAT])
            if self._options.layout == "long":
                aside = (
                    "{} If the column holds no values, name it in {metadata} or leave it out of {columns}. "
                    "If it helps to name an observation, as a date beside a site, give both in {row_labels}."
                )
                remedy = message(aside, remedy)
        problem = "{}, which is not a presence, an absence or a missing value{}. {}"
        raise refusal(problem, self._first(unknown[:1]), others, remedy)

    def _doubt_threshold(self) -> None:
        found, threshold, doubt = self._found, self._options.threshold, self._cells.doubt
        advice = message("To count everything above zero, set {threshold}.", threshold="any")
        has_absences = self.records_absences or found[Meaning.BELOW]
        if found[Meaning.BELOW] and not found[Meaning.PRESENT]:
            doubt("No cell reaches {threshold}. {}", advice, threshold=threshold)
        elif found[Meaning.BELOW] and threshold == 1:
            doubt(
                "{}, which {threshold} reads as absent. {}",
                self._first(found[Meaning.BELOW]),
                advice,
                threshold=1,
            )
        elif not has_absences and (0,) in map(self._spellings.numbers, self._texts(Meaning.PRESENT)):
            doubt("With {threshold}, a 0 is a presence too. {}", advice, threshold=threshold)
        elif self._labels and not (has_absences or self.has_blanks):
            doubt("Every cell reaches the threshold. Raise {threshold}, unless they are codes. {}", SAY_WHAT)
        if self._labels and not self._options.columns:
            kinds, (rows, columns) = self._kinds(), self._labels
            names = Columns(kinds, columns).descriptive(counts_all=not found[Meaning.BELOW])
            names += Columns(kinds.T, rows).descriptive() if self._options.transpose else []
            if names:
                why = "is hardly ever 0 or stands beside 0-1 columns, like a year, a coordinate or a total"
                self._cells.doubts.append(set_aside(names, why))

    def _refuse_ambiguous(self) -> None:
        found, present = self._found, self._texts(Meaning.PRESENT)
        if found[Meaning.GROUPED]:
            raise refusal(
                "{}, whose mark may be decimal or may group thousands. Set {decimal} to '.' or ','.",
                self._first(found[Meaning.GROUPED]),
            )
        rivals = {
            Meaning.MINUS_ONE: self._texts(Meaning.ABSENT, Meaning.DASH),
            Meaning.CROSS: present,
            Meaning.DASH: self._texts(Meaning.ABSENT),
        }
        for meaning, texts in rivals.items():
            if found[meaning] and texts:
                problem = "{}, and the table also holds {}, so its meaning is unclear. {}"
                raise refusal(problem, self._first(found[meaning]), listed(texts, 2), SAY_WHAT)
        either = (
            "{}, {}which may be an absence or a missing cell. Put it in {false_values} or {missing_values}."
        )
        if found[Meaning.DASH] and present != ["+"]:
            raise refusal(either, self._first(found[Meaning.DASH]), "")
        negative = [text_id for text_id in found[Meaning.ABSENT] if self._is_negative(text_id)]
        if len(negative) == 1 and (self._options.cutoff or 0) > 0:
            raise refusal(either, self._first(negative), "the only negative value, ")

    def _is_negative(self, text_id: int) -> bool:
        text = self._cells.texts[text_id]
        return min(self._spellings.numbers(text), default=0) < 0 and not self._spellings.declared(text)


def _is_total(label: str) -> bool:
    return bool({"total", "totals", "sum", "all"} & set(label.casefold().strip(":").split()))
