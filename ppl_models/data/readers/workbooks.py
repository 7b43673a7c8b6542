"""Excel workbooks (.xlsx and .xls)."""

import io
import re
import struct
import zipfile
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from .cells import Cells, Merge, as_text
from .options import Options
from .sheets import Rows, Sheet, check_archive, damaged, not_computed, sheet_cells

_MERGED_RANGE = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+[0-9]+:[A-Z]+[0-9]+)""")
_STRICT = re.compile(rb"http://purl\.oclc\.org/ooxml/(\w+)/")
_COMPUTE_ON_LOAD = re.compile(rb"""fullCalcOnLoad=["'](?:1|true)""")


def read_xlsx(path: Path, options: Options) -> Cells:
    from openpyxl import load_workbook

    check_archive(path, options)
    content, awaits_computing = _transitional(path)
    try:
        with (
            closing(load_workbook(content, read_only=True)) as formulas,
            closing(load_workbook(content, read_only=True, data_only=True)) as results,
        ):
            sheets = [
                Sheet(
                    sheet.title,
                    sheet.sheet_state == "visible",
                    partial(
                        _xlsx_rows, sheet, results[sheet.title], awaits_computing, set(options.skip_lines)
                    ),
                    partial(_xlsx_merges, sheet),
                )
                for sheet in formulas.worksheets
            ]
            return sheet_cells(sheets, options)
    except (KeyError, SyntaxError) as error:  # A missing part of the archive, or broken XML.
        raise damaged(error) from error


def _transitional(path: Path) -> tuple[io.BytesIO, bool]:
    """The workbook in the namespaces that openpyxl knows, and whether it asks to be computed when opened."""
    content, awaits_computing = io.BytesIO(), False
    with zipfile.ZipFile(path) as archive, zipfile.ZipFile(content, "w") as copy:
        for name in archive.namelist():
            part = _STRICT.sub(rb"http://schemas.openxmlformats.org/\1/2006/", archive.read(name))
            # openpyxl reports this setting as true where the file does not have it.
            awaits_computing |= bool(_COMPUTE_ON_LOAD.search(part))
            copy.writestr(name, part)
    return content, awaits_computing


def _xlsx_rows(formulas: Any, results: Any, awaits_computing: bool, skipped: set[int]) -> Rows:
    # Some programs write a wrong extent, which would cut the table short.
    formulas.reset_dimensions()
    results.reset_dimensions()
    result_rows = enumerate(results.iter_rows(), 1)
    first_formulas: dict[int, str] = {}
    computed = set()
    for line, row in enumerate(formulas.iter_rows(), 1):
        if any(cell.data_type == "f" for cell in row):
            result_row = next(cells for number, cells in result_rows if number == line)
            for cell, result in zip(row, result_row, strict=True):
                if cell.data_type == "f" and line not in skipped:
                    if result.value is None and result.data_type == "n":
                        raise not_computed(f"Cell {cell.coordinate}")
                    first_formulas.setdefault(cell.column, cell.coordinate)
                    if result.value != 0 or result.data_type != "n":
                        computed.add(cell.column)
            row = result_row
        yield line, [as_text(cell.value) for cell in row]
    # XlsxWriter saves 0 for every result that it was not told.
    if awaits_computing and (zeros := first_formulas.keys() - computed):
        raise not_computed(f"Cell {first_formulas[min(zeros)]}")


def _xlsx_merges(sheet: Any) -> list[Merge]:
    """openpyxl lists merged cells only for a workbook that it holds whole, as an object for every cell."""
    from openpyxl.utils import range_boundaries

    with sheet._get_source() as source:
        ranges = [range_boundaries(found.decode()) for found in _MERGED_RANGE.findall(source.read())]
    return [Merge(top, bottom, left - 1, right - 1) for left, top, right, bottom in ranges]


def read_xls(path: Path, options: Options) -> Cells:
    import xlrd

    try:
        # Merged cells come with the formatting. The log would go to standard output.
        book = xlrd.open_workbook(path, io.StringIO(), formatting_info=True, ragged_rows=True, use_mmap=False)
    except (xlrd.XLRDError, xlrd.compdoc.CompDocError, struct.error, LookupError, AssertionError) as error:
        raise damaged(error) from error
    sheets = [
        Sheet(sheet.name, not sheet.visibility, partial(_xls_rows, sheet), partial(_xls_merges, sheet))
        for sheet in book.sheets()
    ]
    return sheet_cells(sheets, options)


def _xls_rows(sheet: Any) -> Rows:
    import xlrd

    # The file holds all three as numbers, and the code of #NULL! is 0.
    meaning: dict[int, Any] = {
        xlrd.XL_CELL_BOOLEAN: bool,
        xlrd.XL_CELL_ERROR: xlrd.error_text_from_code.get,
        xlrd.XL_CELL_DATE: partial(xlrd.xldate_as_datetime, datemode=sheet.book.datemode),
    }
    for line, row in enumerate(sheet.get_rows(), 1):
        yield line, [as_text(meaning.get(cell.ctype, as_text)(cell.value)) for cell in row]


def _xls_merges(sheet: Any) -> list[Merge]:
    return [Merge(top + 1, bottom, left, right - 1) for top, bottom, left, right in sheet.merged_cells]
