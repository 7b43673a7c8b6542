import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from ppl_models.data import read_table

FRAME = pd.DataFrame({"a": [1, 0, np.nan], "b": [0, 1, 1.0]}, index=pd.Index(["NA", "007", "ü"], name="site"))
WRITERS = {
    "t.csv.gz": pd.DataFrame.to_csv,
    "t.tsv.gz": lambda frame, path: frame.to_csv(path, sep="\t"),
    "t.xlsx": pd.DataFrame.to_excel,
    "t.parquet": pd.DataFrame.to_parquet,
    "flat.parquet": lambda frame, path: frame.astype("boolean").reset_index().to_parquet(path),
}


def save_workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("name", WRITERS)
def test_what_pandas_writes_comes_back(tmp_path, name):
    WRITERS[name](FRAME, tmp_path / name)
    assert_frame_equal(read_table(tmp_path / name).to_frame(), FRAME)


@pytest.mark.parametrize("name", WRITERS)
def test_a_truncated_or_absent_file_is_refused(tmp_path, name):
    path = tmp_path / name
    with pytest.raises(ValueError, match="cannot be read"):
        read_table(path)
    WRITERS[name](FRAME, path)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match="whole"):
        read_table(path)


@pytest.mark.parametrize("name", WRITERS)
def test_the_size_limit_applies_to_the_unpacked_table(tmp_path, name):
    path = tmp_path / name
    n_rows = 500 if "xlsx" in name else 12_000
    WRITERS[name](pd.DataFrame(0, index=["p"] * n_rows, columns=list("abcd")), path)
    assert path.stat().st_size < 50_000
    with pytest.raises(ValueError, match="max_megabytes"):
        read_table(path, max_megabytes=0.05)


def test_one_very_long_line_cannot_inflate_the_table(read_text):
    with pytest.raises(ValueError, match="max_megabytes"):
        read_text("," * 5000 + "\n1" * 5000, max_megabytes=1)


def test_utf16_needs_the_option(tmp_path):
    path = tmp_path / "t.txt.gz"
    path.write_bytes(gzip.compress("site\ta\np\t1\n".encode("utf-16-le")))
    with pytest.raises(ValueError, match="encoding"):
        read_table(path)
    assert read_table(path, encoding="utf-16-le").codes().tolist() == [[1]]


def test_sheets(tmp_path):
    path = save_workbook(tmp_path / "t.xlsx", old=[["s", "a"], ["p", True]], new=[["s", "a"], ["p", False]])
    assert [read_table(path, sheet=sheet).n_ones for sheet in (None, "new", 1)] == [1, 0, 1]
    assert "sheet 'old'" in repr(read_table(path))
    with pytest.raises(ValueError, match=r"no sheet 'newer'.*'new'"):
        read_table(path, sheet="newer")


def test_a_formula_with_no_result_is_not_taken_for_a_blank(tmp_path):
    with pytest.raises(ValueError, match="B2 holds a formula"):
        read_table(save_workbook(tmp_path / "t.xlsx", data=[["s", "a", "b"], ["p", "=1+0", 1]]))


def test_parquet_keeps_blank_rows_and_refuses_lists(tmp_path):
    path = tmp_path / "t.parquet"
    pd.DataFrame({"a": [1, 1, None], "b": [0, 1, None]}).to_parquet(path)
    assert read_table(path).codes().tolist() == [[1, 0], [1, 1], [-1, -1]]
    pd.DataFrame({"items": [["a", "b"]]}).to_parquet(path)
    with pytest.raises(ValueError, match="holds lists"):
        read_table(path, layout="baskets")


def test_an_old_workbook_is_refused_with_a_remedy(tmp_path):
    with pytest.raises(ValueError, match=r"Save the table as"):
        read_table(tmp_path / "t.xls")


@settings(max_examples=400, derandomize=True, deadline=None)
@given(
    rows=st.lists(
        st.lists(st.sampled_from(["", "", "0", "1", "2", "x", "a", "b", "#", "NA"]), max_size=4), max_size=5
    ),
    options=st.fixed_dictionaries(
        {"layout": st.sampled_from(["wide", "long", "baskets"])},
        optional={
            "header": st.booleans(),
            "row_labels": st.booleans(),
            "transpose": st.booleans(),
            "blanks": st.sampled_from(["absent", "missing"]),
        },
    ),
)
def test_any_text_gives_a_matrix_or_a_message_of_ours(tmp_path_factory, rows, options):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text("\n".join(map(",".join, rows)))
    try:
        matrix = read_table(path, **options)
    except ValueError as error:
        # NumPy's own ValueErrors are not sentences.
        assert str(error).endswith(".")
    else:
        assert matrix.codes().shape == matrix.shape
        assert set(matrix.codes().ravel()) <= {-1, 0, 1}
