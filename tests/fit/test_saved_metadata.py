import datetime
import uuid
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from inference import EM, fit, load
from ppl_models import AspectBernoulli, BernoulliMixture, BinaryMatrix

DAYS = pd.to_datetime(["2021-03-01", "2020-05-17", "2020-11-02"])


def objects(*values):
    return pd.Series(np.fromiter(values, object), dtype=object)


# Three distinct values of each type. The first two groups can stand in a formula.
MEASURES = {
    **{
        dtype: pd.Series([2, 10, 3], dtype=dtype)
        for dtype in ("int8", "uint64", "Int64", "int32[pyarrow]", "Sparse[int]", "float16", "longdouble")
    },
    **{
        dtype: pd.Series([0.7, 10.1, 2.5], dtype=dtype)
        for dtype in ("float32", "float64", "Float32", "float32[pyarrow]", "Sparse[float32]")
    },
    "mixed numbers": objects(2, 10, 2.5),
    "numpy scalars": objects(np.float32(1.1), np.int8(3), np.uint64(2**63 + 1)),
    "huge": objects(2**70, -(2**64), 3),
    "fractions": objects(Fraction(1, 3), 2, Fraction(7, 2)),
    "datetimes": pd.Series(DAYS),
    "seconds": pd.Series(DAYS.as_unit("s")),
    "zoned": pd.Series(DAYS.tz_localize("Europe/Zurich")),
    "dates": objects(*DAYS.date),
    "arrow dates": pd.Series(DAYS).astype("date32[pyarrow]"),
    "durations": pd.Series(DAYS - DAYS[1]),
}
CATEGORIES = {
    **{
        f"{dtype} text": pd.Series(["b", "NA", "北"], dtype=dtype)
        for dtype in ("object", "str", "string[python]", "string[pyarrow]", "category")
    },
    "sparse text": pd.Series(pd.arrays.SparseArray(["b", "a", "c"])),
    "odd text": objects("a\nb", "a", '["list"]'),
    "text and numbers": objects("none", 10, 2.5),
    "truth and numbers": objects(True, 2, "x"),
    "decimals": objects(Decimal("10.50"), Decimal(2), Decimal("1e40")),
    "bytes": objects(b"\xff", b"a", "a"),
    "times": objects(datetime.time(5), datetime.time(17, 30), datetime.timedelta(1, 2, 3)),
    "moments": objects(DAYS[0], datetime.datetime(2020, 1, 1, 5, tzinfo=datetime.UTC), "unknown"),
    "periods": pd.Series(DAYS.to_period("M")),
    "intervals": pd.Series(pd.interval_range(0, 3)),
    "spans": pd.Series(pd.interval_range(DAYS[0].tz_localize("UTC"), periods=3)),
    "bins": pd.Series(pd.cut([1, 5, 9], 3)),
    "ranked numbers": pd.Series(pd.Categorical([2, 10, 3], [10, 7, 3, 2], ordered=True)),
    "mixed categories": pd.Series(pd.Categorical([2, "2b", 2**70], ["2b", 2**70, 2])),
    "float32 categories": pd.Series(pd.Categorical(np.float32([0.7, 10.1, 2.5]))),
    "dated categories": pd.Series(pd.Categorical(DAYS)),
}
OTHERS = {
    "gaps": objects(None, pd.NA, pd.NaT),
    "undecodable": objects("\udc80", "a\0b", ""),
    "nothing": objects(None, None, None),
    "no categories": pd.Series(pd.Categorical([None] * 3)),
    "sparse with gaps": pd.Series(pd.arrays.SparseArray([1, np.nan, 2], dtype=pd.SparseDtype(int, np.nan))),
    "complex": pd.Series([1j, 2, np.inf]),
    "nested": objects([1, (2, "a")], {"k": {1, 2}, 3: frozenset([None])}, ()),
    "arrays": objects(np.eye(2), np.array(["a", "bc"]), np.array([True])),
    "arrow lists": pd.Series([[1], [], [2, 3]], dtype=pd.ArrowDtype(pa.list_(pa.int8()))),
    "pairs": pd.Series(pd.Categorical(objects((1, 2), (1, 3), (1, 2)))),
    "names": objects(uuid.UUID(int=5), Path("a/b.wav"), 1 + 2j),
    "pandas scalars": objects(pd.Period("2020Q1"), pd.Timedelta(1), np.datetime64("2020-01-01")),
}


def survey(rng, columns, n_rows):
    rows = {
        name: values.iloc[rng.permutation(n_rows) % 3].reset_index(drop=True)
        for name, values in columns.items()
    }
    return BinaryMatrix(rng.random((n_rows, 6)) < 0.4, metadata=pd.DataFrame(rows))


def saved_and_loaded(result, folder):
    result.save(folder / "fit.nc")
    return load(folder / "fit.nc")


def test_metadata_of_any_type_comes_back_equal(tmp_path):
    metadata = pd.DataFrame(MEASURES | CATEGORIES | OTHERS)
    data = BinaryMatrix(np.eye(3), metadata=metadata, attribute_metadata=metadata.iloc[:, ::-1])
    loaded = saved_and_loaded(fit(AspectBernoulli(2), data, EM(1, 0), progress=False), tmp_path).data
    for found in loaded.metadata, loaded.attribute_metadata.iloc[:, ::-1]:
        assert list(found) == list(metadata)
        for name, column in data.metadata.items():
            if column.dtype == object:
                assert list(map(type, found[name])) == list(map(type, column)), name
            for ours, theirs in zip(found[name], column, strict=True):
                if ours is not theirs:
                    np.testing.assert_equal(ours, theirs, name)
            if column.dtype == "category":
                pd.testing.assert_series_equal(found[name], column, check_index=False)


def test_an_object_that_only_its_own_code_could_rebuild_is_saved_as_text_with_a_warning(tmp_path):
    data = BinaryMatrix(np.eye(3), metadata=pd.DataFrame({"span": objects(range(2), 1, None)}))
    result = fit(AspectBernoulli(2), data, EM(1, 0), progress=False)
    with pytest.warns(UserWarning, match="'span' holds objects of the type 'range'"):
        assert saved_and_loaded(result, tmp_path).data.metadata["span"].tolist() == ["range(0, 2)", 1, None]


@pytest.mark.parametrize("seed", range(4))
def test_saving_changes_no_prediction_whatever_the_types_of_the_metadata(seed, tmp_path):
    """The seeds share out the types, so that each enters one formula."""
    rng, columns = np.random.default_rng(seed), MEASURES | CATEGORIES
    forms = ["`{}`", "C(`{}`)", "poly(`{}`, 2)"]
    terms = [rng.choice(forms).format(name) for name in list(MEASURES)[seed::4]]
    terms += [f"C(`{name}`)" for name in list(CATEGORIES)[seed::4]]
    training, new = survey(rng, columns | OTHERS, 60), survey(rng, columns, 9)
    model = BernoulliMixture(2, covariates=" + ".join(terms))
    result = fit(model, training, EM(1, 0), seed=seed, progress=False)
    loaded = saved_and_loaded(result, tmp_path)
    unvisited = BinaryMatrix(np.full(new.shape, np.nan), metadata=new.metadata)
    assert result.predict(unvisited).std().min() > 0
    for rows in new, unvisited, None:
        pd.testing.assert_frame_equal(loaded.predict(rows), result.predict(rows), check_exact=True)
