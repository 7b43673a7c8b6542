"""What all workbooks share: the choice of a sheet, and its merged cells."""

import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..labels import listed
from .cells import Cells, Merge, collect
from .options import Options, refusal

Rows = Iterable[tuple[int, Sequence[str]]]


class Sheet(NamedTuple):
    name: str
    is_visible: bool
    rows: Callable[[], Rows]
    merges: Callable[[], list[Merge]]


def check_archive(path: Path, options: Options) -> None:
    with zipfile.ZipFile(path) as archive:
        options.check_bytes(sum(member.file_size for member in archive.infolist()))


def damaged(error: Exception) -> ValueError:
    return ValueError(
        f"The workbook is damaged, not whole or of another format ({error}). Save it again, as .xlsx or .csv."
    )


def not_computed(place: str) -> ValueError:
    return ValueError(
        f"{place} holds a formula with no saved result. Open the workbook in a spreadsheet program, "
        "recalculate it and save it again."
    )


def sheet_cells(sheets: list[Sheet], options: Options) -> Cells:
    sheet = _choose(sheets, options.sheet)
    others = [other.name for other in sheets if other is not sheet]
    note = f"read from sheet {sheet.name!r}" + (f"; it also has {listed(others)}" if others else "")
    merges, texts = sheet.merges(), {}
    corners: dict[int, list[Merge]] = {}
    for merge in merges:
        corners.setdefault(merge.first_line, []).append(merge)

    def rows() -> Iterator[tuple[int, Sequence[str]]]:
        # Noted on the way, because a merged cell may start on a line that is skipped.
        for line, row in sheet.rows():
            for merge in corners.get(line, ()):
                texts[merge] = row[merge.first_column] if merge.first_column < len(row) else ""
            yield line, row

    cells = collect(rows(), options, notes=[note], may_be_guarded=True)
    cells.merged = dict(zip(texts, cells.number(texts.values()).tolist(), strict=True))
    return cells


def _choose(sheets: list[Sheet], wanted: str | int | None) -> Sheet:
    names = [sheet.name for sheet in sheets]
    if wanted is None:
        for sheet in sheets:
            if sheet.is_visible and any(any(row) for _, row in sheet.rows()):
                return sheet
        raise refusal("Every visible sheet is empty. {sheet} can choose among {}.", listed(names, 20))
    return sheets[find_sheet(wanted, names)]


def find_sheet(wanted: str | int, names: list[str]) -> int:
    if wanted in names:
        return names.index(str(wanted))
    if isinstance(wanted, int) and 0 <= wanted < len(names):
        return wanted
    raise refusal("There is no sheet {!r}. Set {sheet} to one of {}.", wanted, listed(names, 20))
