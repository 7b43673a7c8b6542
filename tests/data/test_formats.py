import gzip
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from ppl_models import BinaryMatrix, read_table

INPUTS = Path(__file__).parent / "inputs"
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


def test_another_programs_format_is_refused_with_a_remedy(tmp_path):
    with pytest.raises(ValueError, match=r"Save the table as"):
        read_table(tmp_path / "t.sav")


def test_arff_is_text_below_its_preamble(read_text):
    text = "% made up / @RELATION r /  / @ATTRIBUTE a {0,1} / @DATA / 1,0 / 0,0"
    with pytest.raises(ValueError, match="ARFF"):
        read_text(text)
    assert read_text(text, skip_lines=range(1, 6), header=False).codes().tolist() == [[1, 0], [0, 0]]


@pytest.mark.parametrize("options", [{}, {"row_labels": "site"}])
@pytest.mark.parametrize("name", ["t.parquet", "t.csv.gz", "t.xlsx"])
@pytest.mark.parametrize("numbers", [[0, 4, 7], range(2, 5), [0, 1, 0]])
def test_the_row_numbers_of_a_filtered_frame_are_not_its_labels(tmp_path, name, numbers, options):
    WRITERS[name](FRAME.reset_index().set_axis(numbers), tmp_path / name)
    assert_frame_equal(read_table(tmp_path / name, **options).to_frame(), FRAME)
    assert list(read_table(tmp_path / name, drop="site", row_labels=False).attributes) == ["a", "b"]


def test_filtered_frames_as_baskets_and_as_metadata(tmp_path):
    baskets, ages = tmp_path / "baskets.parquet", tmp_path / "ages.parquet"
    pd.DataFrame({"site": list("pqrs"), "item": list("aabb")}, [1, 3, 4, 8]).to_parquet(baskets)
    pd.DataFrame({"name": list("srqp"), "age": [4, 3, 2, 1]}, [1, 3, 4, 8]).to_parquet(ages)
    with pytest.raises(ValueError, match="row_labels"):
        read_table(baskets, layout="baskets")
    matrix = read_table(baskets, layout="baskets", row_labels="site", metadata=ages)
    assert (list(matrix.attributes), matrix.metadata["age"].to_dict()) == (
        ["a", "b"],
        {"p": 1, "q": 2, "r": 3, "s": 4},
    )


def test_a_parquet_folder_is_read_in_the_order_of_its_parts(tmp_path):
    (tmp_path / "_SUCCESS").touch()
    for row, number in enumerate([1, 2, 10]):
        FRAME.iloc[[row]].to_parquet(tmp_path / f"part.{number}.parquet")
    assert_frame_equal(read_table(tmp_path).to_frame(), FRAME)
    with pytest.raises(ValueError, match="max_megabytes"):
        read_table(tmp_path, max_megabytes=1e-5)
    FRAME.assign(c=1).to_parquet(tmp_path / "other.parquet")
    with pytest.raises(ValueError, match="differ in the columns 'c'"):
        read_table(tmp_path)


@pytest.mark.parametrize("key", ["site", "genus"])
def test_a_partition_is_a_column_in_its_place(tmp_path, key):
    finds = pd.DataFrame({"site": ["007", "007", "08"], "genus": ["a/b", "c", "c"]})
    finds.to_parquet(tmp_path, partition_cols=[key])
    assert read_table(tmp_path, layout="long").to_frame().to_dict() == {
        "a/b": {"007": 1, "08": 0},
        "c": {"007": 1, "08": 1},
    }


def test_stata_values_are_read_by_their_labels(tmp_path):
    frame = pd.DataFrame({"site": ["p", "q"], "a": [2, 1]})
    frame.to_stata(tmp_path / "t.dta", write_index=False, value_labels={"a": {1: "Yes", 2: "No"}})
    assert read_table(tmp_path / "t.dta").codes().tolist() == [[0], [1]]


def test_two_stata_codes_may_share_a_label(tmp_path):
    frame = pd.DataFrame({"row": list("pqr"), "a": [1, 2, 3], "farm": [1, 2, 3]})
    labels = {"a": {1: "Yes", 2: "No", 3: "No"}, "farm": {1: "Hill", 2: "Hill", 3: "Dale"}}
    frame.to_stata(tmp_path / "t.dta", write_index=False, value_labels=labels)
    matrix = read_table(tmp_path / "t.dta", metadata=["farm"])
    assert matrix.codes().tolist() == [[1], [0], [0]]
    assert matrix.metadata["farm"].tolist() == ["Hill (1)", "Hill (2)", "Dale"]


def test_statas_dot_is_missing_even_in_a_table_of_ones(tmp_path):
    pd.DataFrame({"site": ["p", "q"], "a": [1, np.nan]}).to_stata(tmp_path / "t.dta", write_index=False)
    with pytest.warns(UserWarning, match="blanks='absent'"):
        assert read_table(tmp_path / "t.dta").codes().tolist() == [[1], [-1]]
    assert read_table(tmp_path / "t.dta", blanks="absent").codes().tolist() == [[1], [0]]


@pytest.mark.parametrize("suffix", ["csv", "dta", "parquet"])
def test_a_float32_is_the_number_that_it_prints_as(tmp_path, suffix):
    numbers = {"plot": [1.1, 1.2], "a": [0.7, 0], "x": [0.1, 2.3]}
    frame, path = pd.DataFrame(numbers, dtype="float32").set_index("plot"), tmp_path / f"t.{suffix}"
    getattr(frame, f"to_{suffix.replace('dta', 'stata')}")(path)
    matrix = read_table(path, row_labels="plot", threshold=0.7, metadata=["x"])
    assert matrix.codes().tolist() == [[1], [0]]
    assert matrix.metadata["x"].to_dict() == {"1.1": 0.1, "1.2": 2.3}
    assert list(BinaryMatrix(frame[["a"]] > 0).observations) == ["1.1", "1.2"]


def test_an_r_file_gives_its_objects_by_name():
    path = INPUTS / "survey.RData"
    with pytest.raises(ValueError, match=r"sheet to one of 'y', 'sites', 'more\$traits'"):
        read_table(path)
    matrix = read_table(path, sheet="y", metadata=f"{path}#sites", attribute_metadata=f"{path}#more$traits")
    assert matrix.codes().tolist() == read_table(path, sheet="more$bare").codes().tolist()
    assert matrix.codes().tolist() == [[1, 1], [0, 0], [-1, 0]]
    assert matrix.attribute_metadata["mass"].to_dict() == {"a": 1, "b": 2.5}
    day, start = pd.Timestamp("2021-06-01"), pd.Timestamp("2021-06-01 07:00")
    assert matrix.metadata.loc["p"].tolist() == ["forêt", 10, day, start]
    assert matrix.metadata.loc["q"].isna().all()


@pytest.mark.parametrize(
    ("name", "message"), [("array.rds", "as.data.frame.table"), ("repeated.rds", "'a' is on several columns")]
)
def test_an_r_object_that_is_no_plain_table_is_refused(name, message):
    with pytest.raises(ValueError, match=message):
        read_table(INPUTS / name)


def test_a_biom_table_brings_its_metadata(tmp_path):
    import biom

    lineages = [{"taxonomy": ["k__A", "p__B"]}, {"taxonomy": ["k__A", "p__C"]}]
    table = biom.Table(
        np.array([[1, 0], [2, 3]]), ["a", "b"], ["p", "q"], lineages, [{"ph": "6.5"}, {"ph": "7"}]
    )
    (tmp_path / "t.biom").write_text(table.to_json("test"))
    matrix = read_table(tmp_path / "t.biom", threshold="any")
    assert (matrix.storage, matrix.codes().tolist()) == ("sparse", [[1, 1], [0, 1]])
    assert matrix.metadata["ph"].to_dict() == {"p": 6.5, "q": 7}
    assert matrix.attribute_metadata.loc["b", "taxonomy"] == "k__A; p__C"


@pytest.mark.parametrize(
    ("name", "module", "message"),
    [
        ("table.rds", "rdata", r"ppl-models\[r\].*write.csv"),
        ("table_hdf5.biom", "biom", r"BIOM.*ppl-models\[biom\].*biom convert"),
        ("table.qza", "biom", r"QIIME.*ppl-models\[biom\].*qiime tools export"),
    ],
)
def test_without_its_extra_a_format_names_the_line_that_exports_it(monkeypatch, name, module, message):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ValueError, match=message):
        read_table(INPUTS / "surveys" / name)


@pytest.mark.parametrize("name", ["table.rds", "table_hdf5.biom", "table.qza"])
def test_a_truncated_r_or_biom_file_is_refused(tmp_path, name):
    (tmp_path / name).write_bytes((INPUTS / "surveys" / name).read_bytes()[:100])
    with pytest.raises(ValueError, match="whole"):
        read_table(tmp_path / name)


@pytest.mark.parametrize(
    ("body", "options", "expected"),
    [
        (
            "coordinate real general / 2 3 2 / 1 1 0.5 / 2 1 nan",
            {"threshold": "any"},
            [[1, 0, 0], [-1, 0, 0]],
        ),
        (
            "coordinate integer general / 1 2 2 / 1 1 3 / 1 2 1",
            {"threshold": 2, "transpose": True},
            [[1], [0]],
        ),
        ("coordinate pattern symmetric / 2 2 2 / 2 1 / 2 1", {}, [[0, 1], [1, 0]]),
        ("array integer general / 2 2 / 1 / 1 / 0 / 1", {}, [[1, 0], [1, 1]]),
        ("coordinate integer general / 1 2 1 / 1 2 3", {}, "Row 1, column 2 holds '3'.*threshold"),
        ("coordinate integer general / 1 2 2 / 1 1 1e+05 / 1 2 +1", {"threshold": 2}, [[1, 0]]),
        ("array integer general / 1 2 / 0.5 / 0", {"threshold": "any"}, [[1, 0]]),
        ("coordinate real general / 1 2 2 / 1 1 5.0D-01 / 1 2 1.0d+01", {"threshold": 2}, [[0, 1]]),
        ("coordinate real general / 1 2 1 / 1 1 0,5", {}, "'1 1 0,5' is not an entry"),
        ("coordinate real general / 1 2 1 / 1 1 1.0+100", {}, "not an entry"),
        ("coordinate real general / 1 2 1 / 1 2.5 1", {}, "not an entry"),
        ("coordinate pattern general / 1 2 1 / 1 2 0", {}, "not an entry of 2"),
        ("coordinate integer general / 2 2 2 / 1 1 1", {}, "not a whole"),
        ("coordinate integer general / 999999999 2 1 / 1 1 1", {}, "max_megabytes"),
        ("coordinate integer general / 1 2 1 / 1 2 1", {"header": True}, "header applies"),
        ("coordinate integer general / 1 2 1 / 1 2 1", {"threshold": 0}, "above 0"),
    ],
)
def test_matrix_market(tmp_path, body, options, expected):
    path = tmp_path / "t.mtx.gz"
    path.write_bytes(gzip.compress(f"%%MatrixMarket matrix {body}".replace(" / ", "\n").encode()))
    if isinstance(expected, str):
        with pytest.raises(ValueError, match=expected):
            read_table(path, **options)
    else:
        matrix = read_table(path, **options)
        assert (matrix.storage, matrix.codes().tolist()) == ("sparse", expected)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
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
            "threshold": st.sampled_from([1, "any"]),
            "missing_values": st.sampled_from(["NA", "", "a"]),
            "drop": st.sampled_from(["a", "1"]),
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
