import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from inference.analysis import splits
from ppl_models import BinaryMatrix


@pytest.fixture(params=["dense", "sparse"])
def table(request, monkeypatch):
    monkeypatch.setenv("PPL_MODELS_MEMORY_GB", "0.00001")
    codes = np.random.default_rng(0).choice(np.int8([-1, 0, 1]), (23, 11))
    codes[4] = -1
    return BinaryMatrix.from_codes(sparse.csr_array(codes) if request.param == "sparse" else codes)


def test_each_observed_cell_is_held_out_once_and_is_missing_in_training(table):
    codes, times = table.codes(), np.zeros(table.shape, int)
    folds = splits.cell_folds(table, 4, np.random.default_rng(0))
    for fold in folds:
        times[fold.rows, fold.columns] += 1
        expected = codes.copy()
        expected[fold.rows, fold.columns] = -1
        np.testing.assert_array_equal(fold.training(table).codes(), expected)
        np.testing.assert_array_equal(fold.values, codes[fold.rows, fold.columns])
    np.testing.assert_array_equal(times, codes >= 0)
    assert np.ptp([len(fold.rows) for fold in folds]) <= 1


def test_a_large_table_is_sampled(table, monkeypatch):
    monkeypatch.setattr(splits, "MOST_CELLS", 10)
    assert all(5 <= len(fold.rows) <= 15 for fold in splits.cell_folds(table, 4, np.random.default_rng(0)))


def test_each_row_with_data_is_held_out_once(table):
    folds = splits.row_folds(table, 4, np.random.default_rng(0))
    assert sorted(np.concatenate([fold.rows for fold in folds])) == [*range(4), *range(5, 23)]
    for fold in folds:
        assert sorted([*fold.training(table).observations, *fold.rows]) == list(range(23))


def test_hidden_presences_become_zeros(table):
    thinned, places = splits.hide_presences(table, 20, np.random.default_rng(0))
    np.testing.assert_array_equal(np.flatnonzero(thinned.codes() != table.codes()), places)
    assert (thinned.n_ones, thinned.n_observed) == (table.n_ones - 20, table.n_observed)
    assert thinned.storage == table.storage


def test_folds_hold_out_whole_visits_or_whole_sites():
    rng = np.random.default_rng(0)
    sites = rng.permutation(np.repeat(np.arange(120), [1, 2, 3, 4] * 30))
    codes = rng.choice(np.int8([-1, 0, 1]), (len(sites), 25), p=[0.05, 0.75, 0.2])
    data = BinaryMatrix.from_codes(codes, metadata=pd.DataFrame({"square": sites}))
    site_of = pd.factorize(data.metadata["square"])[0]
    by_visits = splits.visit_folds(data, site_of, 5, rng)
    assert sum(len(fold.rows) for fold in by_visits) == data.n_observed
    for fold in by_visits:
        visits = np.unique(fold.rows)
        assert not fold.training(data).row_observed[visits].any()
        assert len(set(site_of[visits])) == len(visits)
    for fold in splits.site_folds(data, site_of, 5, rng):
        assert not set(fold.training(data).metadata["square"]) & set(data.metadata["square"].iloc[fold.rows])
