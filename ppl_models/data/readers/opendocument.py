"""OpenDocument spreadsheets (.ods)."""

import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element, iterparse

from .cells import Cells, Merge, as_text
from .options import Options
from .sheets import Rows, Sheet, check_archive, damaged, not_computed, sheet_cells

#: A row that holds something: its first line, how often it repeats, and (column, repeats, text) of its cells.
_Row = tuple[int, int, list[tuple[int, int, str]]]
_OFFICE, _STYLE, _TABLE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("office", "style", "table", "text")
)


def read_ods(path: Path, options: Options) -> Cells:
    """pandas and calamine drop merged cells, blank error values, and expand repeats with no size limit."""
    check_archive(path, options)
    try:
        with zipfile.ZipFile(path) as archive, archive.open("content.xml") as content:
            sheets = list(_sheets((element for _, element in iterparse(content)), options))
    except (KeyError, SyntaxError) as error:  # A missing part of the archive, or broken XML.
        raise damaged(error) from error
    return sheet_cells(sheets, options)


def _sheets(elements: Iterator[Element], options: Options) -> Iterator[Sheet]:
    hidden_styles, line = set(), 1
    rows: list[_Row] = []
    merges: list[Merge] = []
    for element in elements:
        if element.tag == f"{_STYLE}style" and element.find(f"*[@{_TABLE}display='false']") is not None:
            hidden_styles.add(element.get(f"{_STYLE}name"))
        elif element.tag == f"{_TABLE}table-row":
            repeats = _count(element, "rows-repeated")
            if cells := list(_filled_cells(element, line, merges)):
                rows.append((line, repeats, cells))
            line += repeats
            element.clear()
        elif element.tag == f"{_TABLE}table":
            is_visible = element.get(f"{_TABLE}style-name") not in hidden_styles
            name = element.get(f"{_TABLE}name", "")
            yield Sheet(name, is_visible, partial(_expanded, rows, options), merges.copy)
            rows, merges, line = [], [], 1


def _count(element: Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))


def _filled_cells(row: Element, line: int, merges: list[Merge]) -> Iterator[tuple[int, int, str]]:
    column = 0
    for cell in row:
        repeats, height, width = (
            _count(cell, n) for n in ("columns-repeated", "rows-spanned", "columns-spanned")
        )
        if height * width > 1:
            merges.append(Merge(line, line + height - 1, column, column + width - 1))
        if cell.tag == f"{_TABLE}table-cell" and (text := _cell_text(cell, line)):
            yield column, repeats, text
        column += repeats


def _cell_text(cell: Element, line: int) -> str:
    kind, shown = cell.get(f"{_OFFICE}value-type"), "\n".join(map(_paragraph, cell.findall(f"{_TEXT}p")))
    if kind is None and f"{_TABLE}formula" in cell.attrib and not len(cell):
        raise not_computed(f"Line {line}")
    # What a cell shows may be rounded, or in the user's language. An error's value is 0.
    if kind in ("float", "percentage", "currency") and not shown.startswith(("#", "Err:")):
        return as_text(float(cell.attrib[f"{_OFFICE}value"]))
    if kind == "boolean":
        return cell.attrib[f"{_OFFICE}boolean-value"].title()
    if kind == "date":
        return cell.attrib[f"{_OFFICE}date-value"].replace("T", " ").removesuffix(" 00:00:00")
    return cell.get(f"{_OFFICE}string-value") or shown


def _paragraph(element: Element) -> str:
    if element.tag == f"{_TEXT}s":
        return " " * min(int(element.get(f"{_TEXT}c", 1)), 100)
    own = {f"{_TEXT}tab": "\t", f"{_TEXT}line-break": "\n"}.get(element.tag, element.text or "")
    return own + "".join(_paragraph(child) + (child.tail or "") for child in element)


def _expanded(rows: list[_Row], options: Options) -> Rows:
    next_line = 1
    for first_line, n_lines, cells in rows:
        width = sum(cells[-1][:2])
        options.check_cells(max(first_line, n_lines * width))
        texts = [""] * width
        for column, repeats, text in cells:
            texts[column : column + repeats] = [text] * repeats
        for line in range(next_line, first_line + n_lines):
            yield line, texts if line >= first_line else []
        next_line = first_line + n_lines
