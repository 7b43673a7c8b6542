"""Tables in which a line is not one observation: visits in columns, records, and counted patterns."""

import pandas as pd
import pytest

pytestmark = pytest.mark.filterwarnings("error")

TWO, LONG = {"visits": [".1", ".2"]}, {"layout": "long"}
EFFORT = pd.DataFrame({"site": ["q", "p"], "hours.1": [3, 1], "hours.2": [None, 2]})
VISITS = pd.DataFrame({"site": list("ppq"), "visit": [1, 2, 1], "hours": [1, 2, 3]})


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("site,y.1,y.2,hours.1,hours.2 / p,1,0,1,2 / q,1,NA,3,NA", {**TWO, "metadata": ["hours"]}),
        ("site,hours2,y2,hours1,y1 / p,2,0,1,1 / q,,,3,1", {"visits": ["1", "2"], "metadata": ["hours"]}),
        ("site,1_y,2_y / p,1,0 / q,1,", {"visits": ["1_", "2_"], "metadata": VISITS}),
        ("site,y.1,y.2 / p,1,0 / q,1,NA", {**TWO, "metadata": ["site", EFFORT]}),
        (",y.1,y.2 / p,1,0 / q,1,NA", {**TWO, "metadata": EFFORT}),
        ("site,species,n.1,n.2 / p,y,4,0 / q,y,2,", {**TWO, **LONG, "threshold": 1, "metadata": EFFORT}),
        (
            "site,visit,y,hours / p,1,1,1 / p,2,0,2 / q,1,1,3",
            {"row_labels": ["site", "visit"], "metadata": "hours"},
        ),
        (
            "site,visit,species / q,1,y / p,1,y",
            {**LONG, "row_labels": ["site", "visit"], "metadata": VISITS, "keep_empty": "observations"},
        ),
    ],
)
def test_many_forms_give_one_table_of_visits(read_text, text, options):
    matrix = read_text(text, **options)
    assert matrix.to_frame().to_dict() == {"y": {"p / 1": 1, "p / 2": 0, "q / 1": 1}}
    assert matrix.metadata[list(VISITS)].to_dict("list") == VISITS.to_dict("list")


def test_sites_with_no_labels_are_matched_by_line_past_one_that_was_never_visited(read_text):
    matrix = read_text("y.1,y.2 / 1,0 / NA,NA / 0,1", metadata=pd.DataFrame({"e": [10, 20, 30]}), **TWO)
    assert matrix.metadata[["site", "e"]].to_numpy().tolist() == [[0, 10], [0, 10], [2, 30], [2, 30]]


def test_numbered_columns_may_be_attributes(read_text):
    assert read_text("s,a.1,a.2,b.1,b.2 / p,1,0,0,1", visits=False).shape == (1, 4)
    assert read_text("s,item_1,item_2,item_3 / p,1,0,0").shape == (1, 3)


def test_a_counted_line_keeps_its_metadata(read_text):
    ages = pd.DataFrame({"k": list("wvu"), "age": [3, 2, 1]})
    matrix = read_text("k,a,freq / u,1,2 / v,1,0 / w,0,1", frequency="freq", metadata=ages)
    assert (matrix.codes().tolist(), matrix.metadata["age"].tolist()) == ([[1], [1], [0]], [1, 1, 3])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("site,a.1,a.2,b.1 / p,1,0,1", TWO, "'b' has no column for the visit '.2'"),
        ("site,a.1,a.2,elev / p,1,0,1", TWO, r"metadata=\['elev'\]"),
        ("site,y.1,y.2 / p,NA,NA", TWO, "no visit has a recorded cell"),
        ("site,a,b / p,1,0", TWO, "which end none of"),
        ("site,a.1,a.2 / p,1,0", {**TWO, "transpose": True}, "observations in lines"),
        ("site,day,a / p,1,1 / p,2,0", {}, r"row_labels=\['site', 'day'\]"),
        ("site,date,species / p,2021-05-04,a", LONG, "row_labels"),
        ("a,b,n / 1,0,2.5", {"frequency": "n"}, "Line 2.*whole number"),
        ("a,b,n / 1,0,0", {"frequency": "n"}, "empty"),
        ("p,a / p,b", {"layout": "baskets", "row_labels": True, "metadata": EFFORT}, "Repeated row label"),
        ("a,b,n / 1,0,1e12", {"frequency": "n"}, "max_megabytes"),
        ("s,g__A,g__A|s__b / p,1,1", {"rank": "f"}, "The ranks are 'g', 's'"),
    ],
)
def test_what_is_wrong_is_refused(read_text, text, options, message):
    with pytest.raises(ValueError, match=message):
        read_text(text, **options)
