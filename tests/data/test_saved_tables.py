"""Tables as people save them, and the real tables."""

import ast
import json
import re
import warnings
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from ppl_models import read_table

INPUTS = Path(__file__).parent / "inputs"
CASES = [
    {**case, "path": folder / case["file"]}
    for folder in (INPUTS, INPUTS / "field")
    for case in json.loads((folder / "cases.json").read_text())
]


def cases_with(*keys):
    return pytest.mark.parametrize(
        "case", [case for case in CASES if case.keys() & keys], ids=lambda case: case["file"]
    )


def read_clean(path):
    text = pd.read_csv(path, dtype=str, keep_default_na=False)
    return text.set_index(text.columns[0]).replace("", "nan").astype(float)


def assert_same(matrix, clean_file):
    frame, expected = matrix.to_frame(), read_clean(clean_file)
    assert list(frame.index.astype(str)) == list(expected.index)
    assert sorted(frame.columns) == sorted(expected.columns)
    assert_array_equal(frame[expected.columns], expected)


@pytest.mark.filterwarnings("error")
@cases_with("equals")
def test_a_file_gives_its_clean_table_with_no_warning(case):
    assert_same(read_table(case["path"], **case["options"]), case["path"].with_name(case["equals"]))


@cases_with("cells_equal")
def test_a_file_with_no_labels_gives_its_cells(case):
    codes = read_table(case["path"], **case["options"]).codes()
    assert_array_equal(codes, read_clean(case["path"].with_name(case["cells_equal"])))


def message_of(path, options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            read_table(path, **options)
        except ValueError as error:
            return str(error).replace(str(path), "")
    return " ".join(str(each.message) for each in caught).replace(str(path), "")


@cases_with("error_mentions", "message_mentions")
def test_a_message_names_the_cause(case):
    if "error_mentions" in case:
        with pytest.raises(ValueError):
            read_table(case["path"], **case["options"])
    message = message_of(case["path"], case["options"])
    assert [
        word for word in case.get("error_mentions") or case["message_mentions"] if word not in message
    ] == []


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("file", "options", "taken"),
    [
        ("binary_with_numeric_columns.csv", {}, ["metadata"]),
        ("cover_with_traces.csv", {}, ["threshold"]),
        ("cover_with_traces.csv", {"threshold": 1}, ["threshold"]),
        ("proportions.csv", {}, ["threshold"]),
        ("counts_with_constants.tsv", {"row_labels": "site"}, ["drop", "threshold"]),
        ("taxa_in_rows_with_lineage.tsv", {"transpose": True}, ["metadata", "threshold"]),
        ("items_in_rows_with_count.tsv", {"transpose": True}, ["drop"]),
        ("items_in_rows_with_count.tsv", {"transpose": True, "threshold": 1}, ["drop"]),
        ("any_text_is_present.csv", {}, ["true_values"]),
        (
            "long_status_column.tsv",
            {"layout": "long", "columns": ["locality", "scientificName"]},
            ["columns"],
        ),
        ("long_placeholder.csv", {"layout": "long"}, ["missing_values"]),
        ("long_blank_observation.csv", {"layout": "long"}, ["missing_values"]),
        ("long_repeat_visits.csv", {"layout": "long"}, ["threshold"]),
        ("survey_packed_cell.csv", {}, ["layout"]),
        ("tabs_bare_quote.tsv", {"layout": "long", "columns": ["site", "genus"]}, ["quotes"]),
        ("baskets_with_class.csv", {"layout": "baskets", "header": True}, ["metadata"]),
    ],
)
def test_the_advice_leads_to_the_right_table(file, options, taken):
    path = INPUTS / "field" / file
    message = message_of(path, options)
    advice = {name: re.search(rf"(?:et|with) {name}=(\[.*?\]|'.*?'|False)", message)[1] for name in taken}
    options = options | {name: ast.literal_eval(value) for name, value in advice.items()}
    if "split=','" in message_of(path, options):
        options["split"] = ","
    clean = "field_numbered.csv" if "baskets" in file else "field_complete.csv"
    assert_same(read_table(path, **options), path.with_name(clean))


@pytest.mark.slow
def test_every_real_table_is_read_with_no_options(shared_data):
    paths = [path for path in shared_data.glob("*.csv.gz") if not {".split", ".long"} & set(path.suffixes)]
    assert paths
    for path in paths:
        matrix, expected = (
            read_table(path),
            pd.read_csv(path, index_col=0, keep_default_na=False, na_values=[""]),
        )
        assert list(matrix.observations) == list(expected.index)
        assert list(matrix.attributes) == list(expected.columns)
        assert_array_equal(matrix.codes(), expected.fillna(-1))
