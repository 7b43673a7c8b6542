"""What one cell's text means, taken by itself."""

import math
import re
import unicodedata
from enum import Enum, auto

from .options import Options

ANY_TEXT = "*"
PRESENT_WORDS = frozenset({"true", "t", "yes", "y", "present", "+", "✓", "✔", "•"})
ABSENT_WORDS = frozenset({"false", "f", "no", "n", "absent"})
MISSING_WORDS = frozenset({"na", "n/a", "nan", "null", "?", ".", "#n/a", "<na>", "\\n"})
_CROSSES = frozenset({"x", "\N{MULTIPLICATION SIGN}"})
_DASHES = frozenset({"-", "\N{EN DASH}", "\N{MINUS SIGN}"})
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.ASCII | re.IGNORECASE)
_SPACED = re.compile(r"[+-]?[1-9]\d{0,2}( \d{3})+([.,]\d+)?", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?", re.ASCII)


class Meaning(Enum):
    PRESENT = auto()
    ABSENT = auto()
    MISSING = auto()
    BLANK = auto()
    BELOW = auto()  # above zero, but under the threshold
    UNKNOWN = auto()
    # The rest depend on what else the table holds.
    CROSS = auto()
    DASH = auto()
    MINUS_ONE = auto()
    GROUPED = auto()  # such as 1,000, where the threshold lies between its two readings


def read_numbers(text: str, decimal: str | None, separator: str | None) -> tuple[float, ...]:
    """Return the numbers that a text may stand for: none, one, or two where "1,000" is either 1 or 1000."""
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    if _SPACED.fullmatch(text):
        text = text.replace(" ", "")
    if separator is None and "," not in text:
        decimal = "."  # The numbers in a workbook or a Parquet file have no mark of their own.
    readings = []
    if _NUMBER.fullmatch(text) and {".": ",", ",": ".", None: " "}[decimal] not in text:
        readings.append(float(text.replace(",", ".")))
    # Points group thousands only where commas are decimal, and such files are separated by semicolons.
    grouped = _GROUPED.fullmatch(text)
    if grouped and grouped[1] != (decimal or ("." if separator != ";" else None)):
        readings.append(float(text.replace(grouped[1], "").replace(",", ".")))
    return tuple(filter(math.isfinite, readings))


class Spellings:
    """The meanings of texts under one set of options."""

    def __init__(self, options: Options, separator: str | None) -> None:
        self._options, self._separator = options, separator
        self._declared: dict[str | float, Meaning] = {}
        given = [
            *((text, Meaning.PRESENT) for text in options.true_values),
            *((text, Meaning.ABSENT) for text in options.false_values),
            *((text, Meaning.MISSING) for text in options.missing_values),
        ]
        for text, meaning in given:
            self._declared.update(dict.fromkeys([text.casefold(), *self.numbers(text)[:1]], meaning))
        # Exact spellings come last and so win, in case "A" and "a" were given different meanings.
        self._declared.update(given)

    def numbers(self, text: str) -> tuple[float, ...]:
        return read_numbers(text, self._options.decimal, self._separator)

    def declared(self, text: str) -> Meaning | None:
        keys: list[str | float] = [text, text.casefold(), *self.numbers(text)[:1]]
        return next((self._declared[key] for key in keys if key in self._declared), None)

    def meaning(self, text: str) -> Meaning:
        meaning = self._spelled_meaning(text)
        return (
            Meaning.PRESENT
            if meaning is Meaning.UNKNOWN and ANY_TEXT in self._options.true_values
            else meaning
        )

    def _spelled_meaning(self, text: str) -> Meaning:
        if declared := self.declared(text):
            return declared
        options, word, numbers = self._options, text.casefold(), self.numbers(text)
        if not text:
            return Meaning.BLANK
        if word in MISSING_WORDS:
            return Meaning.MISSING
        if options.cutoff is not None and numbers:
            return _against_threshold(numbers, options.cutoff)
        # A list of the user's replaces the usual one: with true_values=["2"], a 1 is not a presence.
        if not options.true_values and (options.cutoff is None or 0 < options.cutoff <= 1):
            if word in PRESENT_WORDS or numbers[:1] == (1,):
                return Meaning.PRESENT
            if word in _CROSSES:
                return Meaning.CROSS
        if not options.false_values:
            if word in ABSENT_WORDS or numbers == (0,):
                return Meaning.ABSENT
            if word in _DASHES:
                return Meaning.DASH
            if numbers[:1] == (-1,):
                return Meaning.MINUS_ONE
        return Meaning.UNKNOWN

    def is_value(self, text: str) -> bool:
        """Tell a value from a name or a label. Where any text is a presence, only spelled ones count."""
        return self._spelled_meaning(text) is not Meaning.UNKNOWN


def _against_threshold(numbers: tuple[float, ...], threshold: float) -> Meaning:
    if min(numbers) >= threshold:
        return Meaning.PRESENT
    if max(numbers) >= threshold:
        return Meaning.GROUPED
    return Meaning.BELOW if max(numbers) > 0 else Meaning.ABSENT
