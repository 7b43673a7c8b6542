import datetime
import json

import numpy as np
import pandas as pd
import pytest

from ppl_models.terms import Design

pytestmark = pytest.mark.filterwarnings("ignore:.*outside the training range")


def table(seed, size):
    rng = np.random.default_rng(seed)
    columns = {
        "x": rng.uniform(1, 9, size),
        "log(x)": rng.normal(size=size),
        "one": 1,
        "soil": rng.choice(["lime", "it's peat", "sand"], size),
        "dose": rng.choice(np.array([2, 10, 2.5], object), size),
        "date": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=size), "D"),
    }
    return pd.DataFrame(columns)


@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        "x + I(x**2) + soil * C(dose)",
        "poly(x, 4) + bs(`log(x)`, df=5) + cr(log(x), knots=[1, 1.5])",
        "scale(log(x)) + scale(`log(x)`) + I(scale(one) - x)",
        "date + cc(dayofyear(date), df=3):soil + C(x > 4) + I(dose == '2.5')",
    ],
)
def test_a_state_survives_json_and_gives_the_same_bits(text, apart):
    made, new = Design("effort", text, table(0, 80), apart), table(1, 30)
    restored = Design.restored(json.loads(json.dumps(made.state(), allow_nan=False)))
    np.testing.assert_array_equal(restored.matrix(new), made.matrix(new))
    assert restored.state() == made.state()
    assert (restored.terms, restored.variables) == (made.terms, made.variables)
    assert restored.is_category("soil") == ("soil" in text)


STORED = {
    "argument": "covariates",
    "formula": "soil + scale(-x**2) + bs(x, knots=[2], degree=1)",
    "format_2": False,
    "kinds": {"`soil`": "categories"},
    "levels": {"`soil`": ["sand", "lime"]},
    "combinations": {},
    "ranges": {"`x`": [0.0, 4.0]},
    "moments": {"USub(Pow(`x`, 2))": [-1.0, 4.0]},
    "bases": {"bs(`x`, knots=[2], degree=1)": {"degree": 1, "knots": [0.0, 2.0, 4.0]}},
    "factors": [["scale(USub(Pow(`x`, 2)))"], ["`soil`"], ["bs(`x`, knots=[2], degree=1)"]],
    "of_columns": False,
    "groups": [],
    "knots": [],
    "kept": [0, 1, 3],
    "owners": [0, 1, 2],
    "terms": ["square", "lime", "rise"],
    "means": [0.0, 0.5, 0.0],
    "sds": [1.0, 0.5, 2.0],
    "mixing": [[0, 0, 1.0], [1, 1, 1.0], [1, 2, 10.0], [2, 2, 1.0]],
}


def test_a_state_in_the_declared_form_gives_the_values_worked_out_directly():
    new = pd.DataFrame({"x": [3, 1], "soil": ["lime", "sand"]})
    np.testing.assert_array_equal(Design.restored(STORED).matrix(new), [[-2, 1, 10.25], [0, -1, -10]])


def test_the_formula_in_a_state_is_checked():
    with pytest.raises(ValueError, match="not allowed"):
        Design.restored(STORED | {"formula": "print(x)"})


def test_fits_without_a_state_keep_the_columns_that_they_had():
    rows = pd.DataFrame(
        {
            "month": np.arange(1, 13),
            "x": np.float32([0.1, 0.7, 0.9] * 4),
            "plot": pd.Categorical([1, 10] * 6, [10, 1]),
            "day": [datetime.date(2020, 1, 1 + at // 4) for at in range(12)],
        }
    )

    def derived(text):
        return Design.restored(Design.of_format_2("covariates", text, rows).state())

    bounded = Design("covariates", "cc(month, df=4, lower_bound=1, upper_bound=12)", rows)
    np.testing.assert_array_equal(derived("cc(month, df=4)").matrix(rows), bounded.matrix(rows))
    np.testing.assert_array_equal(derived("I(x >= 0.7)").matrix(rows)[:, 0] > 0, rows.x > 0.8)
    assert derived("plot + day").terms == ("plot[10]", "day[2020-01-02]", "day[2020-01-03]")
