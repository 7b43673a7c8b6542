import pickle
import subprocess
import sys
import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
import xarray as xr
from numpy.testing import assert_array_equal
from scipy import sparse

from ppl_models import BinaryMatrix

VALUES = np.array([[1, 0, np.nan], [0, 0, 1], [1, 1, 0], [np.nan, 0, 0], [0, 0, 0]])
CODES = np.nan_to_num(VALUES, nan=-1).astype(np.int8)
STORAGES = {"dense": np.array, "sparse": sparse.csr_array, "dask": lambda x: da.from_array(x, chunks=2)}
FORMS = {
    **STORAGES,
    "list": np.ndarray.tolist,
    "masked": lambda x: np.ma.array(np.nan_to_num(x, nan=9).astype(int), mask=np.isnan(x)),
    "fortran": np.asfortranarray,
    "tensor": lambda x: torch.tensor(x, requires_grad=True),
    "bfloat16": lambda x: torch.tensor(x, dtype=torch.bfloat16),
    "sparse tensor": lambda x: torch.tensor(x).to_sparse(),
    "coo": sparse.coo_matrix,
    "csc": sparse.csc_array,
    "lil": sparse.lil_matrix,
    "frame": pd.DataFrame,
    "nullable": lambda x: pd.DataFrame(x).astype("Int8"),
    "object": lambda x: pd.DataFrame(x).astype("Int8").astype(object),
    "sparse frame": lambda x: pd.DataFrame(x).astype(pd.SparseDtype(float, 0)),
    "sparse frame filled with NaN": lambda x: pd.DataFrame(x).astype(pd.SparseDtype(float)),
}


@pytest.fixture(params=STORAGES)
def matrix(request):
    ages = pd.DataFrame({"age": [5, 4, 3, 2, 1]}, index=list("edcba"))
    table = STORAGES[request.param](VALUES)
    made = BinaryMatrix(table, observations=list("abcde"), attributes=["x", "7", "z"], metadata=ages)
    assert made.storage == request.param
    return made


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_cells_and_counts(form):
    matrix = BinaryMatrix(FORMS[form](VALUES))
    assert_array_equal(matrix.codes(), CODES, strict=True)
    assert_array_equal(matrix.to_frame(), VALUES)
    assert_array_equal(matrix.row_ones, np.array([1, 1, 2, 0, 0]), strict=True)
    assert matrix.row_observed.tolist() == [2, 3, 3, 2, 3]
    assert matrix.column_ones.tolist() == [2, 1, 1]
    assert matrix.column_observed.tolist() == [4, 5, 4]
    assert matrix.density == 4 / 13
    assert not matrix.has_attribute_labels


@pytest.mark.parametrize("form", FORMS)
def test_a_bad_value_is_named_with_its_cell(form):
    values = VALUES.copy()
    values[3, 1] = -1
    with pytest.raises(ValueError, match=r"row 'd', column 'y' holds -1"):
        BinaryMatrix(FORMS[form](values), observations=list("abcde"), attributes=list("xyz"))


def test_booleans_and_mixed_columns():
    frame = pd.DataFrame({"a": [True, False], "b": pd.array([None, True]), "c": pd.Categorical([0, 1])})
    assert BinaryMatrix(frame).codes().tolist() == [[1, -1, 0], [0, 1, 1]]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([], {}, "empty"),
        (np.zeros((3, 0)), {}, "empty"),
        ([1, 0], {}, "two dimensions"),
        (np.zeros((2, 2, 2)), {}, "two dimensions"),
        (None, {}, "two dimensions"),
        ("sites.csv", {}, "read_table"),
        ([[1, 0], [1]], {}, "Row 1 has 1 cells"),
        ([[1, "yes"]], {}, "column '1' holds 'yes'"),
        ([[np.inf]], {}, "holds inf"),
        (sparse.coo_array(([1, 1], ([0, 0], [0, 0]))), {}, "holds 2"),
        ([[1, 0]], {"attributes": [7, "7"]}, "Repeated column label: '7'"),
        ([[1, 0]], {"attributes": ["a", None]}, "no label"),
        ([[1, 0]], {"attributes": ["a", "b\0"]}, "cannot be saved"),
        ([[1, 0]], {"attributes": ["a"]}, "1 labels for 2 columns"),
        ([[1, 0]], {"attributes": {"a", "b"}}, "ordered list"),
        ([[1, 0]], {"image_shape": (2, 2)}, "image_shape"),
        ([[1, 0]], {"metadata": [3]}, "DataFrame"),
        ([[1, 0]], {"observations": ["a"], "metadata": pd.DataFrame({"age": [3]})}, "none of the row labels"),
    ],
)
def test_bad_input_is_explained(data, options, message):
    with pytest.raises(ValueError, match=message):
        BinaryMatrix(data, **options)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([3, 1], [3, 1]),
        (["Höwenegg", 1], ["Höwenegg", "1"]),
        ([0.5, 1.0], ["0.5", "1.0"]),
        ([True, False], ["True", "False"]),
        ([2**70, 1], [str(2**70), "1"]),
        (pd.CategoricalIndex(["b", "a"]), ["b", "a"]),
        (pd.MultiIndex.from_tuples([("a", 1), ("a", 2)]), ["a / 1", "a / 2"]),
        (pd.date_range("2020-01-01", periods=2), ["2020-01-01", "2020-01-02"]),
    ],
)
def test_labels_survive_netcdf(labels, expected, tmp_path):
    matrix = BinaryMatrix([[1], [0]], observations=labels)
    xr.Dataset(coords={"row": ("row", matrix.observations)}).to_netcdf(tmp_path / "x.nc", engine="h5netcdf")
    assert xr.load_dataset(tmp_path / "x.nc")["row"].values.tolist() == expected


def test_metadata_is_joined_by_label():
    ages = pd.DataFrame({"age": [1.0, 2.0, 3.0]}, index=["9", "7", "8"])
    with pytest.warns(UserWarning, match="lacks 1 of 3 rows.*'5'.*'8'"):
        matrix = BinaryMatrix([[1], [0], [1]], observations=[7, 9, 5], metadata=ages)
    assert_array_equal(matrix.metadata["age"], [2, 1, np.nan])
    assert "rows with no metadata: '5'" in repr(matrix)


def test_relabelling_keeps_each_rows_metadata(matrix):
    assert BinaryMatrix(matrix, observations=list("edcba")).metadata["age"].tolist() == [1, 2, 3, 4, 5]


def test_the_callers_data_is_neither_changed_nor_shared():
    dense = np.eye(2, dtype=np.int8)
    unsorted = sparse.csr_array((np.array([0, 1, 1], np.int8), [1, 0, 1], [0, 2, 3]))
    ordered = sparse.csr_array(dense)
    matrices = [BinaryMatrix(table) for table in (dense, unsorted, ordered)]
    assert unsorted.indices.tolist() == [1, 0, 1]
    dense[:] = unsorted.data[:] = ordered.data[:] = ordered.indices[:] = 0
    for matrix in matrices:
        assert_array_equal(matrix.codes(), np.eye(2))


def test_it_is_immutable_also_after_pickling(matrix):
    copy = pickle.loads(pickle.dumps(matrix))
    copy.codes()[:] = 0
    metadata = copy.metadata
    metadata.iloc[0, 0] = 99
    copy.to_frame().index.name = "changed"
    assert_array_equal(copy.codes(), CODES)
    assert copy.metadata.equals(matrix.metadata)
    assert copy.observations.name is None
    with pytest.raises(AttributeError):
        copy.shape = (1, 1)
    with pytest.raises(ValueError, match="read-only"):
        copy.row_ones[0] = 9
    if copy.storage != "dask":
        assert not (copy.stored_codes if copy.storage == "dense" else copy.stored_codes.data).flags.writeable


def test_rows_by_slice_and_position(matrix):
    assert_array_equal(matrix.codes(np.array([3, 0, 3])), CODES[[3, 0, 3]], strict=True)
    assert_array_equal(np.vstack([matrix.codes(rows) for rows in matrix.row_blocks(7)]), CODES)
    assert [len(matrix.row_blocks(cells)) for cells in (1, 7, 99)] == [5, 3, 1]
    with pytest.raises(ValueError, match="out of range"):
        matrix.codes([5])
    with pytest.raises(ValueError, match="flatnonzero"):
        matrix.take(matrix.row_ones > 0)


def test_take_keeps_storage_and_metadata(matrix):
    part = matrix.take([3, 0])
    assert_array_equal(part.codes(), CODES[[3, 0]])
    assert (part.storage, part.metadata["age"].to_dict()) == (matrix.storage, {"d": 4, "a": 1})


def test_without_cells(matrix):
    rows, columns = [0, 0, 4, 2, 2], [0, 2, 1, 1, 1]
    expected = CODES.copy()
    expected[rows, columns] = -1
    hidden = matrix.without_cells(rows, columns)
    assert_array_equal(hidden.codes(), expected, strict=True)
    assert (hidden.storage, hidden.n_observed, matrix.n_observed) == (matrix.storage, 10, 13)


@pytest.mark.parametrize("storage", STORAGES)
def test_columns_are_matched_by_name(matrix, storage):
    new = BinaryMatrix(STORAGES[storage](np.array([[1, 0], [np.nan, 1]])), attributes=["z", 7])
    matched = matrix.match_columns(new)
    assert matched.codes().tolist() == [[-1, 0, 1], [-1, 1, -1]]
    assert (matched.storage, list(matched.attributes)) == (storage, ["x", "7", "z"])


def test_matching_a_series_an_array_and_strangers(matrix):
    assert matrix.match_columns(pd.Series({7: 1}, name="new")).codes().tolist() == [[-1, 1, -1]]
    assert matrix.match_columns([[0, 1, 0]]).codes().tolist() == [[0, 1, 0]]
    with pytest.raises(ValueError, match="2 unlabelled columns"):
        matrix.match_columns([[0, 1]])
    with pytest.raises(ValueError, match="unknown columns: 'w'"):
        matrix.match_columns(pd.DataFrame({"x": [1], "w": [0]}))


@pytest.mark.parametrize(
    "convert",
    [
        xr.DataArray,
        lambda frame: xr.DataArray(frame).chunk(),
        lambda frame: xr.DataArray(frame, dims=("observation", "attribute")).T,
        xr.Dataset.from_dataframe,
        pa.Table.from_pandas,
        pa.RecordBatch.from_pandas,
        lambda frame: pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=2),
    ],
)
def test_other_libraries_tables_keep_their_labels(convert):
    frame = pd.DataFrame({"b": [1, np.nan], "a": [0, 1.0]}, index=["p", "q"])
    matched = BinaryMatrix([[0, 0]], attributes=["a", "b"]).match_columns(convert(frame))
    assert (list(matched.observations), matched.codes().tolist()) == (["p", "q"], [[0, 1], [1, -1]])


def test_a_coordinate_that_repeats_gives_no_row_labels():
    assert list(
        BinaryMatrix(xr.DataArray([[1], [0]], [("site", ["p", "p"]), ("genus", ["a"])])).observations
    ) == [0, 1]


@pytest.mark.parametrize(
    ("attributes", "container", "expected"),
    [
        ([2, 0, 1], pd.DataFrame, [0, 1, 0]),
        (["2", "0", "1"], lambda rows: BinaryMatrix(pd.DataFrame(rows)).take([0]), [0, 1, 0]),
        ([2, 0, 1], np.array, [1, 0, 0]),
        ([2, 0, 1], lambda rows: BinaryMatrix(BinaryMatrix(rows).take([0])), [1, 0, 0]),
        ([3, 1, 2], pd.DataFrame, [1, 0, 0]),
    ],
)
def test_columns_from_0_are_names_where_the_fit_has_them(attributes, container, expected):
    matched = BinaryMatrix([[0, 0, 0]], attributes=attributes).match_columns(container([[1, 0, 0]]))
    assert matched.codes().tolist() == [expected]


def test_to_frame_keeps_to_the_memory_budget(monkeypatch):
    monkeypatch.setenv("PPL_MODELS_MEMORY_GB", "0.0001")
    matrix = BinaryMatrix(sparse.eye_array(200))
    with pytest.raises(ValueError, match=r"200 x 200.*PPL_MODELS_MEMORY_GB"):
        matrix.to_frame()
    assert matrix.take(slice(50)).to_frame().shape == (50, 200)


def test_rows_are_indexed_by_position_or_mask():
    matrix = BinaryMatrix(np.eye(3), observations=list("pqr"))
    for rows in (slice(1, None), [1, 2], (np.array([False, True, True]), ...)):
        assert list(matrix[rows].observations) == ["q", "r"]
    with pytest.raises(ValueError, match="rows alone"):
        matrix[:, 0]


def test_from_codes_wraps_stored_codes(matrix):
    wrapped = BinaryMatrix.from_codes(matrix.stored_codes)
    assert_array_equal(wrapped.codes(), CODES)
    assert (wrapped.storage, wrapped.n_ones) == (matrix.storage, 4)


def test_printed_form_names_rows_and_columns_that_say_nothing():
    text = repr(BinaryMatrix(pd.DataFrame({"a": [1, 1], "b": [0, 0], "c": [np.nan, np.nan]})))
    for part in ("2 observations x 3", "density 0.5", "missing cells: 2", "(all 1): 'a'", "(all 0): 'b'"):
        assert part in text
    assert BinaryMatrix([[np.nan]]).density == 0.5


def test_a_dask_array_is_read_once():
    reads = []
    table = da.ones((6, 2), chunks=2).map_blocks(lambda x: reads.append(1) or x, meta=np.empty((0, 0)))
    assert BinaryMatrix(table).n_ones == 12
    assert len(reads) == 3


def test_a_large_sparse_table_takes_little_memory():
    n_rows, per_row = 200_000, 50
    columns = np.tile(np.arange(0, 5000, 100, dtype=np.int32), n_rows)
    starts = np.arange(0, len(columns) + 1, per_row, dtype=np.int32)
    table = sparse.csr_array((np.ones(len(columns), np.float32), columns, starts), (n_rows, 5000))
    tracemalloc.start()
    matrix = BinaryMatrix(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert matrix.density == 0.01
    assert peak < 100e6


@pytest.mark.slow
def test_dask_is_not_imported_unasked():
    code = "import sys, ppl_models as d; d.BinaryMatrix([[1]]); print('dask' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_attribute_metadata_is_joined_by_label_and_stays_with_the_columns():
    traits = pd.DataFrame({"mass": [30, 20, 10]}, index=["c", "b", "a"])
    matrix = BinaryMatrix([[1, 0], [0, 1]], attributes=["a", "b"], attribute_metadata=traits)
    for derived in (
        BinaryMatrix(matrix),
        BinaryMatrix.from_codes(matrix.codes(), attributes=["a", "b"], attribute_metadata=traits),
        matrix.take([1]),
        matrix.without_cells([0], [0]),
        matrix.match_columns(pd.DataFrame({"b": [1]})),
    ):
        assert derived.attribute_metadata.to_dict() == {"mass": {"a": 10, "b": 20}}
    assert BinaryMatrix(matrix, attributes=["x", "y"]).attribute_metadata["mass"].to_dict() == {
        "x": 10,
        "y": 20,
    }
    assert "attribute metadata: 'mass'" in repr(matrix)
    with pytest.warns(UserWarning, match="attribute_metadata lacks 1 of 2 columns.*'b'"):
        BinaryMatrix(matrix, attribute_metadata=traits.drop("b"))
