"""What `compare` and `recovery_check` compute from held-out cells."""

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from inference import EM, fit
from inference.analysis.comparison import mean_and_error
from inference.analysis.holdouts import predict_cells
from inference.analysis.recovery import recovered_and_auc
from inference.analysis.splits import cell_folds
from ppl_models import AspectBernoulli
from tests.examples import CODES, TABLE

pytestmark = pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")


def test_the_error_is_that_of_a_paired_test():
    differences = np.random.default_rng(0).normal(size=(1, 50))
    mean, error = mean_and_error(np.c_[differences, 0], np.r_[np.full(50, 4), 0])
    np.testing.assert_allclose([mean[0], error[0]], [differences.mean() / 4, stats.sem(differences[0]) / 4])


def test_recovery_counts_agree_with_a_plain_ranking():
    rng = np.random.default_rng(0)
    scores, hidden = rng.random(500), np.arange(0, 500, 10)
    scores[hidden] += 0.4

    def ranked(values):
        parts = np.array_split(np.delete(values, hidden), 7)
        return recovered_and_auc(values[hidden], [(part, 1.0) for part in parts])

    assert ranked(scores)[0] == np.isin(np.argsort(-scores)[:50], hidden).sum()
    tied = scores.round(1)
    assert ranked(tied)[1] == pytest.approx(roc_auc_score(np.isin(np.arange(500), hidden), tied))
    assert ranked(np.ones(500)) == pytest.approx((5, 0.5))
    counted = np.unique(np.delete(tied, hidden), return_counts=True)
    assert recovered_and_auc(tied[hidden], [counted]) == pytest.approx(ranked(tied))


@pytest.mark.parametrize(
    "model", [AspectBernoulli(3), AspectBernoulli(5, ("absence", "presence"))], ids=["plain", "phantoms"]
)
def test_a_few_cells_of_a_nearly_empty_table_are_drawn_and_scored_in_place(model, monkeypatch):
    result = fit(model, TABLE, EM(1, 20), seed=0, progress=False, n_jobs=1)
    monkeypatch.setattr("inference.analysis.splits.MOST_CELLS", 3000)
    fold, _ = cell_folds(TABLE, 2, np.random.default_rng(0))
    assert len(fold.rows) == pytest.approx(3000, rel=0.05)
    assert fold.rows.mean() == pytest.approx(150, abs=6)
    np.testing.assert_array_equal(fold.values, CODES[fold.rows, fold.columns].clip(min=0))
    expected = result.predict().to_numpy()[fold.rows, fold.columns]
    np.testing.assert_allclose(predict_cells(result, fold), expected, rtol=1e-4)
