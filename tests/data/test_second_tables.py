"""Metadata: how a second table is joined, and the types of the columns."""

import ast
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ppl_models import read_table

pytestmark = pytest.mark.filterwarnings("error")

PLOTS, SORTED = "plot,a / 3,1 / 1,0 / 2,1", "plot,a / 1,1 / 2,0 / 3,1"
UNLABELLED, LONG = "a,b / 1,0 / 0,1 / 1,1", {"layout": "long"}


@pytest.fixture
def read_pair(read_text, tmp_path):
    def read(main, second, into="metadata", **options):
        if isinstance(second, str):
            text, second = second, tmp_path / "second.csv"
            second.write_text(text.replace(" / ", "\n"))
        return read_text(main, **options | {into: [*options.get(into, []), second]})

    return read


@pytest.mark.parametrize(
    ("main", "second", "options"),
    [
        (PLOTS, "k,plot_id,e / 1,2,30 / 2,1,20 / 3,3,10", {}),
        (PLOTS, "Sites of 2020 / plot;e / #q2:types;numeric / 1;20 / 3;10,0 / 2;30 / Total;60", {}),
        ("plot,a / 301,1 / 101,0 / 201,1", ",nr,e / 1,101,20 / 2,201,30 / 3,301,10", {}),
        (",a / 3,1 / 1,0 / 2,1", "site,e / 1,20 / 2,30 / 3,10", {}),
        ("plot,a / 1.1,1 / 1.10,0 / 1.2,1", "plot,e / 1.10,20 / 1.2,30 / 1.1,10", {}),
        ("s:a / p:1 / q:0 / r:1", "s:e / q:20 / p:10 / r:30", {"separator": ":"}),
        ("s;a / p;1 / q;0 / r;1", "s,e / q,20 / p,10 / r,30", {"separator": ";"}),
        ("v,site,a / 1,3,1 / 2,1,0 / 3,2,1", "FID,site,e / 1,1,20 / 2,2,30 / 3,3,10", {"metadata": ["site"]}),
        (
            "v,site,a / x,3,1 / y,1,0 / z,2,1",
            "nr,e / 1,20 / 2,30 / 3,10",
            {"metadata": ["site"], "join_on": "nr"},
        ),
        (UNLABELLED, "e,f / 10,1 / 20,1 / 30,1", {}),
        ("1,0,1 / 0,1,1", "e / 10 / 20 / 30", {"header": False, "transpose": True}),
        ("s,a / p,1 / x,1 / q,0 / r,1", "e / 10 / 99 / 20 / 30", {"join_on": "line", "drop": "x"}),
        (PLOTS, pd.DataFrame({"e": [20, 30, 10]}, [1, 2, 3]), {}),
        (UNLABELLED, pd.DataFrame({"e": [30, 10, 20]}, [2, 0, 1]), {}),
    ],
)
def test_each_row_gets_its_own_line(read_pair, main, second, options):
    assert read_pair(main, second, **options).metadata["e"].tolist() == [10, 20, 30]


@pytest.mark.parametrize(
    ("main", "second", "options", "key"),
    [
        (PLOTS, ",nr,e / 1,3,10 / 2,1,20 / 3,2,30", {}, "nr"),
        (PLOTS.replace("plot", "id"), "id,plot,e / 1,3,10 / 2,1,20 / 3,2,30", {}, "plot"),
        (PLOTS, ",e / 1,10 / 2,20 / 3,30", {}, "line"),
        (SORTED, "OBJECTID,nr,e / 1,P3,10 / 2,P1,20 / 3,P2,30", {}, "line"),
        (SORTED, "name,cover,e / x,2,10 / y,1,20 / z,7,30", {}, "line"),
        (
            "v,site,sp / 1,2,a / 2,1,b / 3,1,a",
            "site,e / 1,10 / 2,20 / 3,30",
            {**LONG, "drop": "site"},
            "site",
        ),
        ("s,a / p,1 / q,0 / r,1", "e,f / 10,1 / 20,1 / 30,1", {}, "line"),
        (UNLABELLED, "rank,e / 2,10 / 3,20 / 1,30", {}, "line"),
        (UNLABELLED, pd.DataFrame({"e": [10, 20, 30]}, list("zyx")), {}, "line"),
    ],
)
def test_a_doubtful_key_is_refused_until_it_is_named(read_pair, main, second, options, key):
    with pytest.raises(ValueError, match=re.escape(f"join_on=[{key!r}]")):
        read_pair(main, second, **options)
    assert read_pair(main, second, **options, join_on=key).metadata["e"].tolist() == [10, 20, 30]


@pytest.mark.parametrize(
    ("main", "second", "options", "message"),
    [
        (UNLABELLED, "e,f / 1,5 / 2,6", {}, "2 lines.*has 3"),
        (PLOTS, "plot,e / 1,1 / 1,2 / 2,3 / 3,3", {}, "'1' on several lines that differ"),
        (PLOTS, "plot,e / P1,1", {}, "none of the table's labels"),
        (PLOTS, "plot,e / P1,1", {"keep_empty": "observations"}, "keep_empty needs a table"),
        (PLOTS, "plot,e / 1,1", {"join_on": "plto"}, "'plto', which no second table has"),
        (PLOTS, "plot,e,f / 1,1,1 / 2,2", {}, "Line 3 has too few"),
        (PLOTS, "plot,e / 1,1 / 2,2,2 / 3,3", {}, "corrected in its file"),
        (PLOTS, "species,mass / a,7", {}, "attribute_metadata"),
        ("v,h,a / p,bog,1 / q,fen,0", "n,h / p,fen / q,bog", {"metadata": ["h"]}, "another table has 'bog'"),
    ],
)
def test_what_cannot_be_joined_is_refused(read_pair, main, second, options, message):
    with pytest.raises(ValueError, match=message):
        read_pair(main, second, **options)


def test_rows_that_a_second_table_lacks_are_named(read_pair):
    with pytest.warns(UserWarning, match="lacks 1 of 2 rows.*'p'.*spelling of 'P'"):
        matrix = read_pair("s,a / p,1 / q,0", "s,e / P,1 / q,3")
    assert matrix.metadata["e"].isna().tolist() == [True, False]


def test_a_header_below_the_header_is_pointed_out(read_pair):
    with pytest.warns(UserWarning, match="'elev' looks like its header"):
        read_pair("s,a / p,1 / q,0", "Details,Values / site,elev / p,1 / q,3")


def test_a_line_of_totals_is_no_empty_visit(read_pair):
    visits = "visit,hours / p,1 / q,2 / Total,3"
    matrix = read_pair("visit,species / q,a", visits, keep_empty="observations", **LONG)
    assert matrix.to_frame()["a"].to_dict() == {"p": 0, "q": 1}


def test_traits_are_joined_to_the_attributes(read_pair):
    records, traits = "site,species / p,a / q,b", "species,mass / b,2 / c,3 / a,1"
    matrix = read_pair(records, traits, "attribute_metadata", **LONG)
    assert matrix.attribute_metadata["mass"].to_dict() == {"a": 1, "b": 2}
    matrix = read_pair(records, traits, "attribute_metadata", keep_empty="attributes", **LONG)
    assert (list(matrix.attributes), matrix.codes().tolist()) == (["b", "c", "a"], [[0, 0, 1], [1, 0, 0]])


def test_a_lineage_beside_each_taxon_describes_the_attributes(read_text):
    matrix = read_text("otu,p,q,taxonomy / a,1,0,k;x / b,0,1,k;y", transpose=True, metadata=["taxonomy"])
    assert matrix.attribute_metadata["taxonomy"].to_dict() == {"a": "k;x", "b": "k;y"}


def test_a_second_table_may_be_another_sheet(tmp_path):
    path = tmp_path / "survey #1.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"a": [1, 0]}, ["p", "q"]).to_excel(book, sheet_name="Finds")
        pd.DataFrame({"e": [20, 10]}, ["q", "p"]).to_excel(book, sheet_name="Sites #2")
    assert read_table(path, metadata=[f"{path}#Sites #2"]).metadata["e"].to_dict() == {"p": 10, "q": 20}
    with pytest.raises(ValueError, match=r"no sheet 'Site'.*'Sites #2'.*xlsx#NAME"):
        read_table(path, metadata=Path(f"{path}#Site"))


def test_missing_values_reach_a_dataframe_which_keeps_its_types(read_pair):
    kinds = pd.Categorical(["u", "v", "u"], ["v", "u"])
    frame = pd.DataFrame({"e": [10, -9999, 30], "x": np.float32([0.7, 1.1, 2]), "kind": kinds}, [3, 1, 2])
    metadata = read_pair(PLOTS, frame, missing_values=[-9999]).metadata
    np.testing.assert_array_equal(metadata["e"], [10, np.nan, 30])
    pd.testing.assert_frame_equal(metadata[["x", "kind"]], frame[["x", "kind"]], check_names=False)


@pytest.fixture
def read_column(read_text):
    def read(name, texts, **options):
        lines = [f"r{n}\t{text}\t{cell}" for n, (text, cell) in enumerate(zip(texts, "901", strict=False))]
        options = {"missing_values": [9]} | options
        return read_text(" / ".join([f"r\t{name}\ta", *lines]), metadata=[name], **options).metadata[name]

    return read


MAY, JUNE = pd.Timestamp("2021-05-13"), pd.Timestamp("2021-06-01")


@pytest.mark.parametrize(
    ("name", "texts", "values"),
    [
        ("plot", ["1.10", "1.20"], ["1.10", "1.20"]),
        ("farm_id", ["1e3", "2"], ["1e3", "2"]),
        ("q", ["1.1", "1.10"], ["1.1", "1.10"]),
        ("well", ["1E2", "10E1"], ["1E2", "10E1"]),
        ("tag", ["12MAR01", "13MAR01"], ["12MAR01", "13MAR01"]),
        ("site", ["7.0", "9"], [7, 9]),
        ("distance to station", ["1.50", "2.25"], [1.5, 2.25]),
        ("elev", ["1 200", "95,5"], [1200, 95.5]),
        ("age", ["9", "40"], [9, 40]),
        ("day", ["2021-05-13", "2021-06-01T00:00+02:00"], [MAY, JUNE]),
        ("day", ["13.05.2021", "01.06.2021", "2021-06-01"], [MAY, JUNE, JUNE]),
        ("day", ["5/13/2021", "6/1/21", "NA"], [MAY, JUNE, pd.NaT]),
        ("day", ["13may2021", "1-Jun-21", "June 1, 2021"], [MAY, JUNE, JUNE]),
        ("start", ["06:30", "12:15 pm"], [pd.Timedelta(hours=6.5), pd.Timedelta(hours=12.25)]),
    ],
)
def test_a_column_has_the_type_that_its_texts_allow(read_column, name, texts, values):
    assert read_column(name, texts).tolist() == values


@pytest.mark.parametrize(
    ("texts", "kind"),
    [
        (["120", "-9999", "95"], "f"),
        (["120", "n.d.", "95"], "f"),
        (["2021-05-13", "unknown", "2021-06-01"], "M"),
    ],
)
def test_a_likely_placeholder_is_pointed_out(read_column, texts, kind):
    with pytest.warns(UserWarning, match="missing_values") as caught:
        read_column("x", texts)
    advice = ast.literal_eval(re.search(r"missing_values=(\[.*\])", str(caught[0].message))[1])
    column = read_column("x", texts, missing_values=advice)
    assert (column.dtype.kind, column.isna().tolist()) == (kind, [False, True, False])


def test_the_order_of_day_and_month_is_not_guessed(read_column):
    with pytest.warns(UserWarning, match="day or the month"):
        assert read_column("day", ["04/05/2021", "05/06/2021"]).tolist() == ["04/05/2021", "05/06/2021"]
