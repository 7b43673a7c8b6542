"""One workbook in three formats, with merged cells."""

import datetime
import re
import zipfile
from pathlib import Path

import openpyxl
import pytest

from ppl_models import read_table

INPUTS = Path(__file__).parent / "inputs"
DAY = datetime.datetime(2020, 5, 1)
SHEETS = {
    "hidden": ([["s", "z"], ["p", 1]], []),
    "wide": (
        [
            ["Finds of 2020"],
            ["site", "region", "day", "Genera"],
            [None, None, None, "a", "b", None, "c", "d", "e", "f"],
            ["007", "north", DAY, 1, 0, None, True, 0, 0, 0],
            [],
            ["q  r", None, DAY, 0, "#N/A", None, False, 0, 0, 0],
            ["s", "south", DAY, 1, 1, None, True, 1, 1, 1],
        ],
        ["A1:J1", "A2:A3", "B2:B3", "C2:C3", "D2:J2", "E3:F3", "A4:A5", "B4:B6"],
    ),
    "long": ([["site", "genus"], ["p", "a"], [None, "b"], ["q", "a"]], ["A2:A3"]),
    "transposed": ([["genus", "p", "q"], ["region", "north"], ["a", 1, 0]], ["B2:C2"]),
    "baskets": ([["region", "item"], ["north", "a"], [None, "b"]], ["A2:A3"]),
}


def save_workbook(path):
    book = openpyxl.Workbook()
    for name, (rows, merges) in SHEETS.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for extent in merges:
            sheet.merge_cells(extent)
    book["hidden"].sheet_state = "hidden"
    book.save(path)
    return path


@pytest.fixture(params=["xlsx", "xls", "ods"])
def path(request, tmp_path):
    return (
        save_workbook(tmp_path / "merged.xlsx")
        if request.param == "xlsx"
        else INPUTS / f"merged.{request.param}"
    )


@pytest.mark.parametrize("skip_lines", [None, [1, 2]])
def test_a_merged_cell_holds_for_its_whole_extent(path, skip_lines):
    matrix = read_table(path, metadata=["region", "day"], skip_lines=skip_lines)
    assert list(matrix.attributes) == list("abcdef")
    assert matrix.codes()[:, :3].tolist() == [[1, 0, 1], [0, -1, 0], [1, 1, 1]]
    assert matrix.metadata["region"].to_dict() == {"007": "north", "q  r": "north", "s": "south"}
    assert set(matrix.metadata["day"]) == {DAY}


def test_merged_cells_in_the_other_layouts(path):
    assert read_table(path, sheet="long", layout="long").codes().tolist() == [[1, 1], [1, 0]]
    for sheet, options in {"transposed": {"transpose": True}, "baskets": {"layout": "baskets"}}.items():
        matrix = read_table(path, sheet=sheet, metadata=["region"], **options)
        assert list(matrix.metadata["region"]) == ["north", "north"]


def test_a_truncated_workbook_is_refused(path, tmp_path):
    cut = tmp_path / f"cut{path.suffix}"
    cut.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(ValueError, match="whole"):
        read_table(cut)


def test_repeated_cells_cannot_inflate_an_opendocument_table(tmp_path):
    with zipfile.ZipFile(INPUTS / "merged.ods") as source, zipfile.ZipFile(tmp_path / "t.ods", "w") as copy:
        content = source.read("content.xml")
        copy.writestr(
            "content.xml", content.replace(b'columns-repeated="3"', b'columns-repeated="9999999999"')
        )
    with pytest.raises(ValueError, match="max_megabytes"):
        read_table(tmp_path / "t.ods")


def rewritten(path, target, change):
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(target, "w") as copy:
        for name in source.namelist():
            copy.writestr(name, change(source.read(name)))
    return target


def test_a_strict_workbook_is_read(tmp_path):
    def strict(part):
        usual = rb"http://schemas.openxmlformats.org/(spreadsheetml|officeDocument|drawingml)/2006/"
        return re.sub(usual, rb"http://purl.oclc.org/ooxml/\1/", part)

    path = rewritten(save_workbook(tmp_path / "usual.xlsx"), tmp_path / "strict.xlsx", strict)
    assert read_table(path, sheet="long", layout="long").codes().tolist() == [[1, 1], [1, 0]]


def test_an_opendocument_cell_may_hold_its_text_as_an_attribute(tmp_path):
    def as_attribute(part):
        return part.replace(b"><text:p>north</text:p>", b' office:string-value="far north">')

    path = rewritten(INPUTS / "merged.ods", tmp_path / "t.ods", as_attribute)
    assert read_table(path, metadata=["region", "day"]).metadata.loc["007", "region"] == "far north"


def test_the_zeros_that_stand_for_uncomputed_formulas_are_no_absences(tmp_path):
    book = openpyxl.Workbook()
    for row in ["s", "a"], ["p", 1], ["q", "=B2"]:
        book.active.append(row)
    book.save(tmp_path / "bare.xlsx")

    def saved_with(result, flag=b"1"):
        def change(part):
            part = re.sub(rb"</f><v ?/>|</f><v></v>", b"</f><v>%d</v>" % result, part)
            return part.replace(b'fullCalcOnLoad="1"', b'fullCalcOnLoad="%b"' % flag)

        return rewritten(tmp_path / "bare.xlsx", tmp_path / "t.xlsx", change)

    with pytest.raises(ValueError, match="B3 holds a formula"):
        read_table(saved_with(0))
    assert read_table(saved_with(0), skip_lines=[3]).codes().tolist() == [[1]]
    assert read_table(saved_with(1)).codes().tolist() == [[1], [1]]
    assert read_table(saved_with(0, flag=b"0")).codes().tolist() == [[1], [0]]
