"""The type of a column of metadata: numbers, dates, times or text."""

import re

import numpy as np
import pandas as pd

from ..labels import listed
from .advice import names_identifiers
from .cells import PLAIN_INTEGER, UNKNOWN, Cells
from .options import Options, refusal
from .spellings import MISSING_WORDS, Meaning, Spellings

# Codes such as 007, and identifiers too long for a float, would not come back as they were written.
_NOT_A_QUANTITY = re.compile(r"0\d+|\d{16,}")
_SUBDIVIDED = re.compile(r"[1-9]\d*([.,][1-9]\d*|E\d+)?")
_MOST_NAMED = 20
_FILL_VALUE = re.compile(r"-9{3,}([.,][09]*)?")
_TIME = re.compile(r"(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?(?: ?([ap])m)?", re.IGNORECASE)
_DAY_AND_MONTH = re.compile(r"^(\d\d?)[-/.](\d\d?)[-/.]")
_DATE = re.compile(
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[- ]?[a-z]{3,9}[- ]?\d{4}|\d\d?[- ][a-z]{3,9}[- ]\d\d"
    r"|[a-z]{3,9} \d\d?,? \d{4}|(?P<first>\d\d?)[-/.](?P<second>\d\d?)(?:[-/.]\d{4}|/\d\d))"
    r"(?:[ T]\d\d?:\d\d[\d:.]*(?: ?[ap]m)?(?P<zone>Z| ?[+-]\d\d:?\d\d)?)?",
    re.IGNORECASE,
)


def typed(
    name: str, column: np.ndarray, cells: Cells, options: Options, whole: np.ndarray | None = None
) -> np.ndarray | pd.Index:
    """Give texts (n,) the type that they allow. They may be picked from a `whole` column of a file."""
    positions, texts = pd.factorize(np.asarray(column, dtype=object))
    spellings = Spellings(options, cells.separator)
    is_named = names_identifiers(name)
    is_gap = _are_missing(name, texts, spellings, cells, is_named)
    is_missing = is_gap | [text.casefold() in MISSING_WORDS for text in texts]
    known = texts[~is_missing].tolist()
    readings = [spellings.numbers(text) for text in known]
    if all(readings) and not _are_codes(known, pd.unique(column if whole is None else whole), is_named):
        if fills := list(filter(_FILL_VALUE.fullmatch, known)):
            _doubt_missing(cells, name, fills, "a number", options)
        numbers = np.full(len(texts), np.nan)
        numbers[~is_missing] = _numbers(known, readings)
        are_whole = (numbers % 1 == 0).all() and (abs(numbers) < 2**53).all()
        return (numbers.astype(np.int64) if are_whole else numbers)[positions]
    if known and (moments := _moments(name, known, cells)) is not None:
        return moments.take(
            np.where(is_missing, -1, np.cumsum(~is_missing) - 1)[positions], fill_value=pd.NaT
        )
    words = [
        text for text, reading in zip(known, readings, strict=True) if not (reading or _DATE.fullmatch(text))
    ]
    if 0 < 2 * len(words) < len(known) and not is_named:
        _doubt_missing(cells, name, words[:_MOST_NAMED], "text, and so were its numbers or dates", options)
    # Among words, NA may be Namibia.
    if doubtful := texts[is_missing & ~is_gap].tolist():
        _doubt_missing(cells, name, doubtful, "a category", options)
    return np.where(is_gap, None, texts)[positions]


def without_missing(
    name: str, values: pd.Series, texts: np.ndarray, cells: Cells, options: Options
) -> pd.Series:
    """A DataFrame's own values (n,), which are spelled as `texts`, less those that `missing_values` names."""
    positions, distinct = pd.factorize(texts)
    is_gap = _are_missing(name, distinct, Spellings(options, None), cells, names_identifiers(name))
    is_named = is_gap & (distinct != "")
    return values.mask(is_named[positions]) if is_named.any() else values


def _doubt_missing(cells: Cells, name: str, texts: list[str], kind: str, options: Options) -> None:
    cells.doubt(
        "{} was read as {}. If it stands for none, set {missing_values}.",
        f"{listed(texts)} in the metadata {name!r}",
        kind,
        missing_values=[*options.missing_values, *texts],
    )


def _are_missing(
    name: str, texts: np.ndarray, spellings: Spellings, cells: Cells, is_label: bool
) -> np.ndarray:
    """Mark the distinct texts (V,) that are blank, or that `missing_values` names."""
    is_declared = np.array([spellings.declared(text) is Meaning.MISSING for text in texts], dtype=bool)
    if is_declared.any():
        # Where 9 marks a missing cell, there may still be a site 9, and an age of 9 among ages up to 80.
        numbers = np.array([(*spellings.numbers(text), np.nan)[0] for text in texts])
        of_cells = np.isin(
            numbers, [number for text in cells.missing_texts for number in spellings.numbers(text)]
        )
        largest = np.inf if is_label else np.fmax.reduce(numbers[~is_declared], initial=-np.inf)
        if (is_real := is_declared & of_cells & (numbers >= 0) & (numbers < largest)).any():
            cells.notes.append(
                f"{listed(texts[is_real])} is a missing cell, but a value of the metadata {name!r}"
            )
            is_declared &= ~is_real
    return is_declared | (texts == "") | (texts == UNKNOWN)


def _are_codes(texts: list[str], whole: np.ndarray, is_named: bool) -> bool:
    """Tell identifiers that look like numbers, such as the plots 1.1 and 1.10, from quantities."""
    if any(map(_NOT_A_QUANTITY.fullmatch, texts)):
        return True
    if is_named:
        # A spreadsheet or a gap turns the site 7 into 7.0.
        return not all(PLAIN_INTEGER.fullmatch(text.removesuffix(".0")) for text in texts)
    if not all(map(_SUBDIVIDED.fullmatch, texts)):
        return False
    codes = list(filter(_SUBDIVIDED.fullmatch, whole))
    return len({float(code.replace(",", ".")) for code in codes}) < len(codes)


def _numbers(texts: list[str], readings: list[tuple[float, ...]]) -> list[float]:
    # One number such as 9,7 shows that the mark in 16,500 is decimal too.
    if not any(len(reading) == 1 and reading[0] % 1 for reading in readings):
        for text in (text for text, reading in zip(texts, readings, strict=True) if len(reading) > 1):
            raise refusal(
                "The mark in the metadata value {!r} may be decimal or may group thousands. Set {decimal} to "
                "'.' or ','.",
                text,
            )
    return [reading[0] for reading in readings]


def _moments(name: str, texts: list[str], cells: Cells) -> pd.Index | None:
    """The texts as dates or as times of day, if all of them are."""
    if all(map(_TIME.fullmatch, texts)):
        times = [_TIME.findall(text)[0] for text in texts]
        hours = [int(hour) % 12 + 12 * (half in "pP") if half else int(hour) for hour, *_, half in times]
        seconds = [60 * int(minute) + float(second or 0) for _, minute, second, _ in times]
        return pd.to_timedelta(3600 * np.array(hours) + seconds, unit="s")
    dates = [date for text in texts if (date := _DATE.fullmatch(text))]
    if len(dates) < len(texts):
        return None
    pairs = np.array([(int(date["first"]), int(date["second"])) for date in dates if date["first"]])
    day_first, month_first = ((side > 12).any() for side in pairs.reshape(-1, 2).T)
    if len(pairs) and day_first == month_first and (pairs[:, 0] != pairs[:, 1]).any():
        cells.doubt(
            "The dates in the metadata {!r}, such as {!r}, may start with the day or the month, and were "
            "kept as text: a formula takes each for a category. Write them as 2021-05-04.",
            name,
            texts[0],
        )
        return None
    # The clock on the wall is what matters to a survey, so a time zone is left off.
    local = [date[0].removesuffix(date["zone"] or "") for date in dates]
    if day_first:
        # pandas' own dayfirst would also turn 2021-06-01 into January.
        local = [_DAY_AND_MONTH.sub(r"\2/\1/", text) for text in local]
    moments = pd.to_datetime(local, format="mixed", errors="coerce")
    return None if moments.hasnans else moments
