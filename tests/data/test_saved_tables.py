"""Tables as people save them, and the real tables."""

import json
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from ppl_models.data import read_table

INPUTS = Path(__file__).parent / "inputs"
CASES = json.loads((INPUTS / "cases.json").read_text())


def read_clean(path):
    text = pd.read_csv(path, dtype=str, keep_default_na=False)
    return text.set_index(text.columns[0]).replace("", "nan").astype(float)


@pytest.mark.parametrize("case", [case for case in CASES if "equals" in case], ids=lambda case: case["file"])
def test_a_file_gives_its_clean_table(case):
    frame = read_table(INPUTS / case["file"], **case["options"]).to_frame()
    expected = read_clean(INPUTS / case["equals"])
    assert list(frame.index.astype(str)) == list(expected.index)
    assert sorted(frame.columns) == sorted(expected.columns)
    assert_array_equal(frame[expected.columns], expected)


@pytest.mark.parametrize(
    "case", [case for case in CASES if "equals" not in case], ids=lambda case: case["file"]
)
def test_a_refusal_names_the_cause(case):
    with pytest.raises(ValueError) as refusal:
        read_table(INPUTS / case["file"], **case["options"])
    message = str(refusal.value).replace(str(INPUTS / case["file"]), "")
    assert [word for word in case["error_mentions"] if word not in message] == []


def test_every_real_table_is_read_with_no_options(shared_data):
    paths = [path for path in shared_data.glob("*.csv.gz") if ".split." not in path.name]
    assert paths
    for path in paths:
        matrix, expected = (
            read_table(path),
            pd.read_csv(path, index_col=0, keep_default_na=False, na_values=[""]),
        )
        assert list(matrix.observations) == list(expected.index)
        assert list(matrix.attributes) == list(expected.columns)
        assert_array_equal(matrix.codes(), expected.fillna(-1))
