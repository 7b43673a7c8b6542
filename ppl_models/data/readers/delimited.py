"""Split text into cells, finding the separator when it is not given."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, takewhile
from typing import Any

from ...errors import Message, Option
from ..labels import listed
from .cells import Cells, collect
from .options import Options, message, refusal

# Ties go to the earliest: commas and spaces turn up inside cells far more often than tabs and semicolons.
SEPARATORS = {"\t": "tab", ";": "semicolon", ",": "comma", "|": "bar", " ": "space"}
_EXPLICIT = "\t;,|"
_SAMPLE_LINES = 200
_QUOTED = re.compile(r'"[^"]*"')
_EXCEL_HINT = re.compile(r"sep=(.)[\r\n]")


def split_text(text: str, options: Options) -> Cells:
    separator = options.separator
    if hint := _EXCEL_HINT.match(text):
        separator, options = separator or hint[1], replace(options, skip_lines=(1, *options.skip_lines))
    if separator is None:
        lines = _lines(text, options)
        if options.quotes:
            lines = (_QUOTED.sub("_", line) for line in lines)
        lines = filter(None, (line.strip(" \r\n") for line in lines))
        separator = (
            _basket_separator(lines, options) if options.layout == "baskets" else _table_separator(lines)
        )
    note = f"read as {SEPARATORS.get(separator, repr(separator))}-separated text"
    doubts: list[Message] = []
    rows = _rows(text, separator, options, doubts)
    return collect(rows, options, may_be_guarded=True, separator=separator, notes=[note], doubts=doubts)


def _lines(text: str, options: Options) -> Iterator[str]:
    # Skipped lines are emptied before parsing, since they may be what breaks it.
    skipped = set(options.skip_lines)
    return ("\n" if n in skipped else line for n, line in enumerate(io.StringIO(text, newline=""), 1))


def _table_separator(lines: Iterator[str]) -> str:
    sample = list(islice(lines, _SAMPLE_LINES))
    comments = list(takewhile(lambda line: line.startswith("#"), sample))
    sample = [line for line in sample if not line.startswith("#")] or sample
    # A header may start with # too, as in "#OTU ID". It then has as many cells as the line below it.
    if comments and any(comments[-1].count(each) == sample[0].count(each) > 1 for each in _EXPLICIT):
        sample.append(comments[-1])
    splits = {separator: sum(separator in line for line in sample) for separator in SEPARATORS}
    best = max(_EXPLICIT, key=splits.__getitem__)
    if 2 * splits[best] < len(sample) and splits[" "] > splits[best]:
        return " "
    return best if splits[best] else ","


def _basket_separator(lines: Iterator[str], options: Options) -> str:
    # Baskets differ in length, so nothing shows which of two candidates is the right one.
    text = "\n".join(lines)
    found = [separator for separator in _EXPLICIT if separator in text]
    found = [separator for separator in found if separator != options.split] or found
    if len(found) > 1:
        raise refusal("Items may be separated by any of {}. Set {separator} to the right one.", listed(found))
    if found or " " not in text:
        return found[0] if found else ","
    if re.search(r"[^\d\s_]", text):
        raise refusal(
            "Spaces may separate items or be part of their names. Set {} for the first, else {}.",
            *(Option("separator", each) for each in " ,"),
        )
    return " "


def _rows(
    text: str, separator: str, options: Options, doubts: list[Message]
) -> Iterator[tuple[int, list[str]]]:
    lines = _lines(text, options)
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    quoting: Any = csv.QUOTE_MINIMAL if options.quotes else csv.QUOTE_NONE
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True, quoting=quoting)
    line = 1
    try:
        for row in reader:
            if reader.line_num > line and not doubts and _looks_like_rows(row, separator, options):
                problem = (
                    f"A quotation mark on line {line} makes one cell of all up to line {reader.line_num}"
                )
                doubts.append(
                    message("{}. If such marks are plain text, set {quotes}.", problem, quotes=False)
                )
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise refusal(
            "{}. If its quotation marks are plain text, set {quotes}; otherwise correct them, set "
            "{separator}, or leave it out with {skip_lines}.",
            f"Line {line} cannot be split into cells ({error})",
            quotes=False,
        ) from None


def _looks_like_rows(row: list[str], separator: str, options: Options) -> bool:
    """Tell a cell that swallowed the lines after it from a remark of several lines."""
    counts = [line.count(separator) for line in separator.join(row).splitlines() if line]
    return options.layout == "baskets" or (
        len(counts) > 1 and min(counts) >= max(1, min(len(row) - 1, counts[0]))
    )
