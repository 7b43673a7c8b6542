import pickle
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ppl_models.errors import Option, OptionError, OptionWarning
from ppl_models.terms import Design, checked_formula

pytestmark = pytest.mark.filterwarnings("error")
N = 60


@pytest.fixture
def sites():
    rng = np.random.default_rng(0)
    columns = {
        "elev": rng.uniform(100, 900, N),
        "rain": rng.uniform(1, 5, N),
        "habitat": np.tile(["wood", "bog", "heath"], N // 3),
        "observer": np.repeat([10, 2, 7, 1], N // 4),
        "wet": rng.random(N) < 0.5,
    }
    return pd.DataFrame(columns, index=[f"s{i}" for i in range(N)])


def design(text, metadata):
    return Design("covariates", text, metadata)


def standard(*columns):
    values = np.column_stack(columns).astype(float)
    return (values - values.mean(axis=0)) / values.std(axis=0)


def rank(*blocks):
    return np.linalg.matrix_rank(np.column_stack([np.ones(len(blocks[0])), *blocks]), tol=1e-7)


def test_columns_and_names_are_those_worked_out_directly(sites):
    made = design("np.log(elev) + I(rain**2) + habitat + C(observer) + wet", sites)
    levels = [sites.habitat == "heath", sites.habitat == "wood", *(sites.observer == k for k in (2, 7, 10))]
    expected = standard(np.log(sites.elev), sites.rain**2, *levels, sites.wet)
    np.testing.assert_allclose(made.matrix(sites), expected, atol=1e-12)
    assert made.variables == ("elev", "rain", "habitat", "observer", "wet")
    assert made.terms[:4] == ("np.log(elev)", "I(rain ** 2)", "habitat[heath]", "habitat[wood]")
    assert made.terms[4:] == ("observer[2]", "observer[7]", "observer[10]", "wet")


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("cr(elev, df=5)", "cr(elev, df=5, constraints='center')"),
        ("cr(elev, knots=[300, 500])", None),
        ("cc(rain, df=4, lower_bound=0, upper_bound=6)", "cc(rain, df=5, lower_bound=0, upper_bound=6)"),
        ("bs(elev, df=6)", None),
        ("bs(log(elev), 4, degree=1)", None),
        ("poly(elev, 3)", None),
        ("I(wet == False)", None),
        ("elev + cr(elev, df=3)", "cr(elev, df=4)"),
        ("elev * habitat", None),
        ("elev:habitat", None),
        ("habitat / elev", None),
        ("habitat:C(observer)", None),
        ("bs(elev, df=4) * habitat", None),
        ("(elev + rain + habitat)**2 - elev:rain", None),
        ("I(scale(elev)**2) + {center(rain)**2}", None),
        ("I(habitat == 'bog') + C(elev > 400) + np.sin(2 * np.pi * rain) + np.minimum(rain, 3)", None),
    ],
)
def test_the_matrix_has_full_rank_and_spans_what_formulaic_gives(sites, ours, theirs):
    made = design(ours, sites)
    found = made.matrix(sites)
    expected = np.asarray(formulaic.model_matrix(theirs or ours, sites), dtype=float)
    assert rank(found) == rank(expected) == rank(found, expected) == len(set(made.terms)) + 1
    np.testing.assert_allclose(found, standard(found), atol=1e-10)
    np.testing.assert_allclose(made.matrix(sites.iloc[[7]]), found[[7]], atol=1e-12)
    assert made.matrix(sites.iloc[:0]).shape == (0, len(made.terms))


@pytest.mark.parametrize("text", ["elev", "cr(elev, df=5)", "bs(elev, df=5)"])
def test_beyond_the_range_there_is_a_warning_and_the_tangent(sites, text):
    made, top = design(text, sites), sites.elev.max()
    before, edge = made.matrix(pd.DataFrame({"elev": [top - 1e-4, top]}))
    with pytest.warns(UserWarning, match="covariates: 'elev' is outside the training range.*row 'peak'"):
        beyond = made.matrix(pd.DataFrame({"elev": [top + 500]}, index=["peak"]))
    np.testing.assert_allclose(beyond[0], edge + 500 * (edge - before) / 1e-4, atol=1e-3)


def test_an_unseen_combination_of_categories_gets_a_warning(sites):
    absent = (sites.habitat == "wood") & (sites.observer == 10)
    made = design("habitat * C(observer)", sites[~absent])
    assert len(made.terms) == 3 * 4 - 2
    with pytest.warns(UserWarning, match="No training row combines 'habitat', 'observer' as in rows 's0'"):
        made.matrix(sites)


@pytest.mark.parametrize("name", ["`a b`", "`it's ~ (m)`", "class", "µg", "body.mass", "log", "C", "`2020`"])
def test_awkward_column_names(sites, name):
    table = sites.rename(columns={"elev": name.strip("`")})
    made = design(f"{name} + log({name})", table)
    assert made.variables == (name.strip("`"),)
    np.testing.assert_allclose(made.matrix(table), standard(sites.elev, np.log(sites.elev)), atol=1e-12)


@pytest.mark.parametrize(
    "types",
    [
        {"elev": "Float64", "observer": "Int64", "wet": "boolean", "habitat": "string"},
        {"observer": "category", "habitat": "category"},
        {"observer": float, "wet": int},
        object,
    ],
)
def test_dtypes_do_not_matter(sites, types):
    text, other = "elev + C(observer) + wet + habitat", sites.astype(types)
    expected = design(text, sites).matrix(sites)
    np.testing.assert_array_equal(design(text, other).matrix(other), expected)
    np.testing.assert_array_equal(design(text, sites).matrix(other), expected)


def test_a_categorical_sets_the_reference_and_its_unused_levels_are_ignored(sites):
    sites["habitat"] = pd.Categorical(sites.habitat, ["dune", "wood", "heath", "bog"])
    assert design("habitat", sites).terms == ("habitat[heath]", "habitat[bog]")


@pytest.mark.parametrize(
    ("values", "later_levels"),
    [
        (pd.Categorical([1, 2, 10], [10, 2, 1]), ["2", "1"]),
        (np.array([2, 10, 2.5], object), ["2.5", "10"]),
        (np.array(["none", 10, 2], object), ["10", "none"]),
        (np.array([2**70, 10**22, 9], object), [str(2**70), str(10**22)]),
        (np.float32([10.1, 1.1, 2.2]), ["2.2", "10.1"]),
        (pd.array([10.1, 1.1, 2.2], "Float32"), ["2.2", "10.1"]),
        (pd.array([10.1, 1.1, 2.2], "float32[pyarrow]"), ["2.2", "10.1"]),
        (pd.Categorical(np.float32([10.1, 1.1, 2.2])), ["2.2", "10.1"]),
        (pd.to_datetime(["2021-01-01", "2020-05-01", "2020-06-01"]), ["2020-06-01", "2021-01-01"]),
    ],
)
def test_levels_are_named_and_ordered_as_people_would(values, later_levels):
    table = pd.DataFrame({"dose": values})
    made = design("C(dose)", table)
    assert made.terms == tuple(f"dose[{level}]" for level in later_levels)
    as_text = table.assign(dose=[str(each).removesuffix(" 00:00:00") for each in _as_kept(table.dose)])
    np.testing.assert_array_equal(made.matrix(as_text), made.matrix(table))


def _as_kept(column):
    return column if column.dtype.kind == "M" else np.asarray(column)


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float32[pyarrow]", "Sparse[float32]"])
def test_float32_gives_the_columns_of_the_numbers_that_it_shows(dtype):
    text, table = "x + I(x >= 0.7)", pd.DataFrame({"x": [0.1, 0.7, 0.9, 1.1]})
    narrow = table.astype(dtype)
    np.testing.assert_array_equal(design(text, narrow).matrix(narrow), design(text, table).matrix(table))


@pytest.mark.parametrize(
    ("text", "values", "period"),
    [
        ("cc(month, df=4)", np.arange(1, 13), 12),
        ("cc(Month, df=3)", np.arange(4, 10), 12),
        ("cc(month, knots=[3, 6, 9, 12])", np.arange(1, 13), 12),
        ("cc(hour, df=4)", np.arange(24), 24),
        ("cc(day_of_year, df=4)", np.arange(1, 366), 365.25),
        ("cc(t, df=4, period=7)", np.arange(-10, 30), 7),
    ],
)
def test_a_cyclic_curve_repeats_after_its_period_and_no_sooner(text, values, period):
    table = pd.DataFrame({text[3:].split(",")[0]: values})
    made = design(text, table)
    with pytest.warns(UserWarning, match="outside the training range"):
        np.testing.assert_allclose(made.matrix(table + period), made.matrix(table), atol=1e-9)
    assert len(np.unique(made.matrix(table).round(6), axis=0)) == len(np.unique(values % period))


def test_december_is_as_far_from_january_as_from_november():
    months = pd.DataFrame({"month": np.arange(1, 13)})
    curves = design("cc(month, df=5)", months).matrix(months)
    wave = np.sin(2 * np.pi * months.month / 12)
    fitted = curves @ np.linalg.lstsq(curves, wave)[0]
    np.testing.assert_allclose(fitted, wave, atol=0.01)


@pytest.fixture
def dates():
    return pd.Series(pd.date_range("2019-11-03 05:00", periods=N, freq="271h"))


def test_a_date_counts_days_and_has_the_parts_of_the_calendar(dates):
    table = pd.DataFrame({"date": dates, "lag": dates - dates[0]})
    text = "date + year(date) + month(date) + dayofyear(date) + weekday(date) + hour(date)"
    when, days = dates.dt, np.arange(N) * 271 / 24
    expected = standard(
        days,
        when.year,
        when.month,
        when.day_of_year,
        when.day_of_week,
        when.hour,
        days**2,
        dates >= "2020-06-01",
    )
    made = design(f"{text} + I(lag**2) + I(date >= '2020-06-01')", table)
    np.testing.assert_allclose(made.matrix(table), expected, atol=1e-10)
    with pytest.warns(UserWarning, match="'date' is outside the training range, 2019-11-03 to 2021-08-30"):
        design("date", table).matrix(table.assign(date="2030-01-01"))


@pytest.mark.parametrize(
    "stored",
    [
        lambda dates: dates.astype(str),
        lambda dates: dates.dt.date,
        lambda dates: dates.dt.as_unit("s"),
        lambda dates: dates.dt.tz_localize("Asia/Tokyo"),
        lambda dates: dates.astype("date32[pyarrow]"),
    ],
)
def test_new_rows_may_keep_their_dates_in_any_type(dates, stored):
    table = pd.DataFrame({"date": dates.dt.normalize()})
    made = design("date + cc(dayofyear(date), df=3) + C(year(date))", table)
    np.testing.assert_array_equal(made.matrix(table.assign(date=stored(table.date))), made.matrix(table))


def test_a_season_serves_later_years_without_a_warning(dates):
    made = design("cc(month(date), df=3)", pd.DataFrame({"date": dates}))
    first, later = made.matrix(pd.DataFrame({"date": ["2020-05-01", "2031-05-20"]}))
    np.testing.assert_array_equal(first, later)


def test_errors_and_warnings_carry_their_option(sites):
    with pytest.raises(OptionError) as error:
        Design("effort", "elev", sites[[]])
    assert error.value.options == (Option("effort", "elev"), Option("metadata"))
    with pytest.warns(OptionWarning) as caught:
        design("elev", sites).matrix(sites.assign(elev=0))
    assert caught[0].message.options == (Option("covariates"),)


def test_a_level_that_no_file_could_hold_is_refused_before_the_fit(sites):
    with pytest.raises(ValueError, match=r"habitat category.*cannot be saved"):
        design("habitat", spoilt("habitat", "a\0b")(sites))


def test_a_design_pickles_and_serves_threads(sites):
    made = design("cr(elev, df=4) + poly(rain, 2) * habitat", sites)
    expected = made.matrix(sites)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(made)).matrix(sites), expected)
    with ThreadPoolExecutor(2) as pool:
        rows = list(pool.map(lambda at: made.matrix(sites.iloc[[at]]), range(N)))
    np.testing.assert_allclose(np.vstack(rows), expected, atol=1e-12)


def spoilt(column, value):
    return lambda table: table.assign(
        **{column: table[column].astype(object).mask(table.index == "s3", value)}
    )


@pytest.mark.parametrize(
    ("text", "change", "message"),
    [
        ("elev", spoilt("elev", np.nan), "'elev' is missing for 1 of 60 rows: 's3'. Fill"),
        ("wet", spoilt("wet", pd.NA), "'wet' is missing.*'s3'"),
        ("habitat", spoilt("habitat", " "), "'habitat' is missing.*'s3'"),
        ("cr(elev, df=3)", spoilt("elev", np.inf), "'elev' is not finite for row 's3'"),
        ("I(log(elev) > 6)", spoilt("elev", 0), r"log\(elev\) is not finite for row 's3'"),
        ("elev", spoilt("elev", "n/a"), "numbers stored as text.*'n/a' in rows 's3'"),
        ("elev", lambda t: t.astype(str), r"numbers stored as text.*C\(elev\)"),
        ("elev", lambda t: t.assign(elev=0.1), "'elev' is constant"),
        ("bs(elev, df=4)", lambda t: t.assign(elev=0), "elev is constant"),
        ("habitat", lambda t: t.assign(habitat="bog"), "'habitat' is constant"),
        ("elev", lambda t: t.assign(elev=t.elev * 1j), "neither numbers, dates nor categories"),
        ("month(habitat)", None, "'habitat' must hold dates, not 'wood'.*2024-05-31"),
        ("cc(rain, df=3)", None, r"Write cc\(rain, df=3, period=...\)"),
        ("cc(hour, df=3)", lambda t: t.assign(hour=t.elev), "period="),
        ("elev", lambda t: t[[]], "'elev' is needed, but the table has no metadata"),
        ("name", lambda t: t.assign(name=t.index), "60 categories in 60 rows"),
        ("elev + rain + wet", lambda t: t.iloc[:2], "too few"),
        ("log(Elevv)", None, "no column 'Elevv'. Did you mean 'elev'"),
        ("N", None, "no column 'N'"),
        ("log(habitat)", None, "'habitat' must hold numbers"),
        ("I(habitat == 'bgo')", None, "never 'bgo'"),
        ("elev + I(2 * elev + 1)", None, "adds nothing"),
        ("cr(observer, df=5)", None, "needs 6 distinct values, and there are 4"),
        ("cr(elev, knots=[5])", None, "must lie between its bounds"),
        ("bs(elev, df=40):bs(rain, df=40)", None, "over 500 columns"),
    ],
)
def test_bad_metadata_is_named(sites, text, change, message):
    with pytest.raises(ValueError, match=f"^covariates=.*{message}"):
        design(text, change(sites) if change else sites)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("habitat", "dune", "'habitat' has the unknown category 'dune' in row 's3'.*'bog'"),
        ("elev", None, "'elev' is missing.*'s3'"),
        ("elev", "high", "'elev' must hold numbers"),
    ],
)
def test_bad_new_rows_are_named(sites, column, value, message):
    with pytest.raises(ValueError, match=f"^covariates=.*{message}"):
        design("elev + habitat", sites).matrix(spoilt(column, value)(sites))


def test_a_refused_formula_has_no_effect(sites, tmp_path):
    with pytest.raises(ValueError, match="not allowed"):
        design(f"elev + I(open({str(tmp_path / 'made')!r}, 'w'))", sites)
    assert not list(tmp_path.iterdir())


PIECES = [*"xg+-*:/()[]{},.012`%", "**", "'a'", "I(", "C(", "log(", "cr(", "poly(", "df=", "==", "np.pi"]


@settings(max_examples=500, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_any_text_gives_a_matrix_or_an_error_that_names_the_argument(text):
    table = pd.DataFrame({"x": np.arange(1.0, 9), "g": list("ab") * 4})
    with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
        try:
            assert np.isfinite(design(text, table).matrix(table)).all()
        except ValueError as error:
            assert str(error).startswith("covariates=")


def test_the_very_same_text_comes_back():
    text = type("Text", (str,), {})("log(minutes) +\n C(observer)")
    assert checked_formula("effort", text) is text


def test_formulaic_is_imported_only_when_needed():
    code = "import sys, ppl_models.terms; sys.exit('formulaic' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_terms_kept_apart_do_not_depend_on_a_columns_zero():
    rng, text = np.random.default_rng(0), "x + z + I(x**2) + x:z"
    celsius = pd.DataFrame(rng.normal(size=(30, 2)), columns=["x", "z"])
    kelvin = celsius + 273
    first, second = (Design("covariates", text, each, apart=True).matrix(each) for each in (celsius, kelvin))
    np.testing.assert_allclose(first, second, atol=1e-6)
    bend = celsius["x"] ** 2 - np.polyval(np.polyfit(celsius["x"], celsius["x"] ** 2, 1), celsius["x"])
    np.testing.assert_allclose(first[:, 2], bend / bend.std(ddof=0))
