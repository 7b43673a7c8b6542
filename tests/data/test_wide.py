import pandas as pd
import pytest


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("site|a|b / p|1|0 / q|0|1", {}),
        ("site,a,b\rp,1,0\rq,0,1\r", {}),
        ("sep=; / site;a;b / p;1;0 / q;0;1", {}),
        ("site   a  b / p \t 1  0 /   q  0  1 ", {}),
        ('site, "a", "b" / p , 1.00, 0 / q, -0, 1e0', {}),
        ("site:a:b / p:1:0 / q:0:1", {"separator": ":"}),
        ("a,b / p,1,0 / q,0,1", {}),
        ("site,a,b / p,1,0, / q,0,1,", {}),
        (",,,, / ,site,a,,b / ,p,1,,0 / ,q,0,,1", {}),
        ("# made today, by me / #OTU ID\ta\tb / p\t1\t0 / q\t0\t1", {"transpose": False}),
        ("#ID,a,b,lineage / p,1,0,k; g / q,0,1,k; h", {"drop": "lineage"}),
        ("Table 1, revised / site;a;b / p;1,0;0,0 / q;0,0;1,0", {}),
        ('"broken title / site,a,b / p,1,0 / q,0,1 / Source: NOW', {"skip_lines": [1, 5]}),
        ("site,a,b / p,+,- / q,-,+", {}),
        ("site,a,b / p,\uff11,Absent / q,F,TRUE", {}),
        ("site,a,b / p,✓, / q,,✓", {}),
        ("site,a,b / p,1, / q,,1", {}),
        ("site,a,b / p,x / q,,X", {"blanks": "absent"}),
        ("site,a,b / p,1, / q,0,1", {"blanks": "absent"}),
        ("site,a,b / p,2.0,1 / q,1,2", {"true_values": [2], "false_values": 1}),
        ("site,a,b / p,A,a / q,a,A", {"true_values": ["A"], "false_values": ["a"]}),
        ("site,a,b / p,5,2 / q,0,3", {"threshold": 3}),
        ("site,a,b / p,5, / q,,x", {"threshold": 1, "true_values": ["x"]}),
        ("site,a,b / p,1.7,-0.2 / q,-1.5,2", {"threshold": 1.5}),
        ("site;a;b / p;1.200;2,5 / q;0;12", {"threshold": 3, "decimal": ","}),
        ("site,a,b,sum / p,5,0,5 / q,0,4,4 / Total,5,4,9", {"threshold": "any", "drop": ["Total", "sum"]}),
        ("site,a,b / p,seen twice,0 / q,no,3", {"true_values": "*"}),
        ("site,a,,b / p,1,note,0 / q,0,,1 / ,1,,1", {"columns": ["a", "b"], "missing_values": [""]}),
        ("a,site,b / 1,p,0 / 0,q,1", {"row_labels": "site"}),
        ("age,site,a,b / 3,p,1,0 / 4,q,0,1", {"metadata": "age"}),
        ("genus,p,q / age,3,4 / a,1,0 / b,0,1", {"transpose": True, "metadata": ["age"]}),
    ],
)
def test_many_spellings_give_one_table(read_text, text, options):
    assert read_text(text, **options).to_frame().to_dict("index") == {
        "p": {"a": 1, "b": 0},
        "q": {"a": 0, "b": 1},
    }


@pytest.mark.parametrize(
    ("text", "options", "rows", "columns", "codes"),
    [
        ("1 0 1 / 0 0 1", {}, [0, 1], [0, 1, 2], [[1, 0, 1], [0, 0, 1]]),
        ("x,,x / x,,", {}, [0, 1], [0, 1, 2], [[1, 0, 1], [1, 0, 0]]),
        ("p,1,1 / q,0,1", {}, ["p", "q"], [0, 1], [[1, 1], [0, 1]]),
        (",0,1 / 0,1,1 / 1,0,1", {}, [0, 1], [0, 1], [[1, 1], [0, 1]]),
        ("site,x,y / 07,1,1 / 7,0,1", {}, ["07", "7"], ["x", "y"], [[1, 1], [0, 1]]),
        ("user,a / 1,0 / 2,1 / 3,1", {}, [1, 2, 3], ["a"], [[0], [1], [1]]),
        ("s,age,7 / p,30,1", {"metadata": "age"}, ["p"], ["7"], [[1]]),
        ("id,a / 1,0", {}, [1], ["a"], [[0]]),
        ("a,b / 1,0", {}, [0], ["a", "b"], [[1, 0]]),
        ("a / 1 / 0 / 1", {}, [0, 1, 2], ["a"], [[1], [0], [1]]),
        ("a,b / 4,0 / 7,2", {"threshold": 1, "row_labels": False}, [0, 1], ["a", "b"], [[1, 0], [1, 1]]),
        (
            "a,b / x,x / , / x, / ,",
            {"blanks": "absent"},
            [0, 1, 2, 3],
            ["a", "b"],
            [[1, 1], [0, 0], [1, 0], [0, 0]],
        ),
        ("s,a,b,c / p,x,?, / q,,,", {}, ["p", "q"], ["a", "b", "c"], [[1, -1, 0], [0, 0, 0]]),
        ("s,a,b / p,1, / q,,", {"blanks": "missing"}, ["p", "q"], ["a", "b"], [[1, -1], [-1, -1]]),
        (
            "s,a,b / p,-9,3 / q,0,0",
            {"threshold": 1, "missing_values": [-9]},
            ["p", "q"],
            ["a", "b"],
            [[-1, 1], [0, 0]],
        ),
        ("s,+a,'+a / '-p,1,0", {}, ["'-p"], ["+a", "'+a"], [[1, 0]]),
        ('s,a / "p, q\xa0r",1', {}, ["p, q r"], ["a"], [[1]]),
    ],
)
def test_labels_and_cells(read_text, text, options, rows, columns, codes):
    matrix = read_text(text, **options)
    assert (list(matrix.observations), list(matrix.attributes), matrix.codes().tolist()) == (
        rows,
        columns,
        codes,
    )


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "empty"),
        ("site,a,b / ,,", {}, "empty"),
        ("site / p / q", {}, "no other column"),
        ("site,a,a / p,1,0", {}, "repeats 'a'"),
        ("site,a,b / p,1,0 / q,1", {}, r"Line 3 \('q'\) has fewer.*blanks"),
        ("site a b / p 1 0 / q 1", {"blanks": "absent"}, "Line 3.*NA"),
        ("site,a,b / p,1,0 / q,1,0,1", {}, "Line 3 holds '1' in column 4"),
        ("site,a,b / p,1,0 / ,1,0", {}, "Line 3 has no label"),
        ('site,a,b / "p,1,0 / q,1,0', {}, "Line 2.*quotation"),
        ("site,a,b / p,1,x / q,0,1", {}, "'p'.*'b' holds 'x'.*missing_values"),
        ("site,a,b / p,5, / q,,x", {"threshold": 1}, "holds 'x'.*true_values"),
        ("site,a,b / p,1,- / q,1,1", {}, "'-'.*false_values"),
        ("site,a,b / p,2,1", {"true_values": [2]}, "holds '1'"),
        ("a,b / 1,0 / cf.,1 / 1,1", {}, "column 'a' holds 'cf.'"),
        ("site,a,b / p,5,-99 / q,0,1", {"threshold": 1}, "'-99'.*missing_values"),
        ("site,a,b / p,5, / q,1,4", {"threshold": 4}, "'b' is blank.*blanks"),
        ('site,a,b / p,"1,200",0', {"threshold": 3}, "'1,200'.*decimal"),
        ("site,a,b / p,5,0 / q,1,4 / Total,6,4", {"threshold": 1}, "'Total'.*skip_lines"),
        ("site,a,b,sum / p,5,0,5 / q,1,4,5", {"threshold": 1}, "'sum'.*metadata"),
        ("plot,a / 101,0 / 102,3 / 103,1", {"threshold": 1}, "row_labels"),
        ("plot,a / ,0 / ,1", {}, "row_labels"),
        ("p,3,0 / q,1,4", {"threshold": 1}, "header=True"),
        ("p,, / q,x,x / r,,x", {}, "header=True"),
        ("a,b / x,x / , / x,", {}, "Line 3 is blank"),
        ("genus,p,q / a,1,2", {"transpose": True}, r"Row 'a' \(line 2\), column 'q'"),
        ("site,a / p,1", {"metadata": ["age"]}, "'age', which is not among"),
        ("site,a / p,1", {"true_values": [1], "missing_values": ["1"]}, "more than one"),
        ("a,site,b / 1,p,0 / 0,q,1", {}, "row_labels='site'"),
        ("site,a / p,1", {"drop": ["age"]}, "drop names 'age'"),
        ("site,a / p,1", {"drop": "a", "columns": "a"}, "only once"),
        ("site,a / p,1", {"layout": "tall"}, "layout must be"),
        ("site,a / p,1", {"header": 0}, "header must be"),
        ("site,a / p,1", {"separator": "::"}, "one character"),
        ("site,a / p,1", {"threshold": "1"}, "a number"),
        ("site,a / p,1", {"encoding": "klingon"}, "encoding"),
        ("site,a / p,1", {"sheet": "one"}, "only to Excel"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_refused(read_text, text, options, message):
    with pytest.raises(ValueError, match=message):
        read_text(text, **options)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("s,a,b / p,1,2 / q,2,1", {"threshold": 1}, "Every cell.*true_values"),
        ("s,Lon,a,b / p,-3.7,5,1 / q,-2.1,1,4", {"threshold": 3}, r"drop=\['Lon'\]"),
        ("g,p,q / year,1990,1991 / a,0,4", {"threshold": 1, "transpose": True, "header": True}, "'year'"),
        ("s,a,Notes / p,seen, / q,,wet", {"true_values": "*"}, r"drop=\['Notes'\]"),
        ("s,a / NA,1 / q,NA", {"missing_values": "NA"}, r"drop=\['NA'\]"),
    ],
)
def test_what_may_be_misread_gets_a_warning(read_text, text, options, message):
    with pytest.warns(UserWarning, match=message):
        read_text(text, **options)


def test_the_printed_form_says_how_the_file_was_read(read_text):
    text = repr(read_text("My title / site;a;b / p;x; / q;x;"))
    for part in ("semicolon", "'My title'", "column 'site'", "present: 'x'", "blanks were read as absent"):
        assert part in text
    assert "blanks were read as missing" in repr(read_text("site,a,b / p,1, / q,0,1"))
    assert "left out blank lines from line 4" in repr(read_text("a,b / 1,0 / 1,1 / ,"))


def test_metadata_columns_keep_their_types(read_text):
    text = "site;age;unit;code;land;a / p;9,7;3;007;NA;1 / q;NA;4;12;;0 / r;1;5;13;ES;1"
    with pytest.warns(UserWarning, match="'NA' in the metadata 'land'"):
        metadata = read_text(text, metadata=["age", "unit", "code", "land"]).metadata
    assert metadata.loc["p"].tolist() == [9.7, 3, "007", "NA"]
    assert metadata.loc["q"].isna().tolist() == [True, False, False, True]
    assert metadata["unit"].dtype == "int64"


@pytest.mark.parametrize(
    "form", [lambda path: path, str, pd.read_csv, lambda path: pd.read_csv(path, index_col=1)]
)
def test_a_second_table_is_joined_by_label(read_text, tmp_path, form):
    path = tmp_path / "ages.csv"
    path.write_text("age,site\n30,3\n20,2\n10,1\n")
    matrix = read_text("site,a / 1,1 / 2,0", metadata=form(path))
    assert matrix.metadata.to_dict() == {"age": {1: 10, 2: 20}}


def test_metadata_from_columns_and_a_second_table(read_text):
    ages = pd.DataFrame({"age": [20, 10]}, index=["q", "p"])
    matrix = read_text("site,land,a / p,ES,1 / q,AT,0", metadata=["land", ages])
    assert matrix.metadata.to_numpy().tolist() == [["ES", 10], ["AT", 20]]


def test_a_table_with_labels_is_not_joined_by_position_unasked(read_text):
    with pytest.raises(ValueError, match="only numbered"):
        read_text("site,a / 1,1 / 2,0", metadata=pd.DataFrame({"age": [10, 20]}))
