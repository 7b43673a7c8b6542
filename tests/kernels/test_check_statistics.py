import numpy as np
import pytest
from scipy.stats import norm, poisson

from inference.analysis.checks import _z_scores, check_details
from ppl_models import AspectBernoulli


def test_a_few_stray_ones_in_a_rare_column_are_less_far_out_than_a_common_columns_misfit():
    rare, common = _z_scores(np.array([4.0, 60.0]), np.array([0.4, 100.0]))
    # Both are some six standard deviations. These are the Poisson tails, as normal scores.
    assert rare == pytest.approx(norm.isf(poisson.sf(3.4, 0.4)), abs=0.6)
    assert common == pytest.approx(norm.isf(poisson.sf(159, 100)), abs=0.1)


def test_calibration_counts_each_observed_cell_in_the_bin_of_its_probability(sure_of):
    profiles = np.array([[0.01, 0.02, 0.3, 0.99]])
    cells = np.array([[0, 1, 0, 1], [np.nan, 0, 1, np.nan], [1, 0, 1, 1]])
    result = sure_of(AspectBernoulli(1), cells, {"profiles": profiles, "memberships": np.ones((3, 1))})
    bins = check_details(result, draws=10)["calibration"].units
    assert bins["cells"].to_dict() == {"P 0.00 to 0.02": 5, "P 0.21 to 0.35": 3, "P 0.98 to 1.00": 2}
    assert list(bins["observed"]) == [2, 2, 2]


def test_counts_leave_out_missing_cells_in_any_blocks(noisy, monkeypatch):
    monkeypatch.setenv("PPL_MODELS_MEMORY_GB", "0.0002")
    details, cells = check_details(noisy, draws=30), noisy.data.to_frame()
    np.testing.assert_array_equal(details["row sums"].units["observed"], cells.sum(axis=1))
    np.testing.assert_array_equal(details["column sums"].units["observed"], cells.sum())
    both = cells[[2, 9]].dropna()
    pair = details["pairwise co-occurrence"].units.loc["2 & 9", "observed"]
    assert pair == pytest.approx(both[2] @ both[9], abs=1e-4)
    columns, expected = details["column sums"].units, noisy.predict().where(cells.notna()).sum()
    assert (columns["expected"] - expected).abs().max() < 4 * np.sqrt(40 / 4 / 30)


def test_a_sample_of_rows_keeps_each_row_with_its_own_memberships(noisy):
    rows, cells = check_details(noisy, max_rows=15)["row sums"].units, noisy.data.to_frame()
    expected = noisy.predict().where(cells.notna()).sum(axis=1)[rows.index]
    assert len(rows) == 15
    assert (rows["expected"] - expected).abs().max() < 4 * np.sqrt(12 / 4 / 200)
