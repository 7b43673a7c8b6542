import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from inference import MAP, SVI, BinaryDecomposition, Gibbs, fit
from ppl_models import MCMM, AspectBernoulli, BernoulliMixture, BinaryMatrix, LogisticPCA

QUICK = MAP(restarts=1, draws=0)


@pytest.fixture(scope="module")
def table():
    profiles = np.kron(np.eye(3), np.ones(8)) * 0.85 + 0.05
    data = AspectBernoulli(3, membership_prior=0.2).simulate(120, params={"profiles": profiles}, seed=0).data
    return data.to_frame().add_prefix("word").rename(index="row{}".format)


@pytest.fixture(scope="module")
def fitted(table):
    return BinaryDecomposition(AspectBernoulli(3), QUICK, random_state=0).fit(table)


# The checks feed real numbers, which the threshold turns into binary input. So none needs to be excused.
@estimator_checks.parametrize_with_checks([BinaryDecomposition(AspectBernoulli(2), QUICK, threshold=0.5)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_global_output_transform_pandas,
    ],
)
def test_scikit_learns_checks_of_names_and_output(check):
    check("BinaryDecomposition", BinaryDecomposition(AspectBernoulli(2), QUICK, threshold=0.5))


def test_it_is_the_same_fit_as_the_functions(table, fitted):
    result = fit(AspectBernoulli(3), table, QUICK, seed=0, progress=False, n_jobs=1)
    np.testing.assert_array_equal(fitted.components_, result.params["profiles"])
    assert fitted.result_.data.observations.equals(table.index)
    np.testing.assert_allclose(fitted.transform(table), result.params["memberships"], atol=0.02)
    np.testing.assert_array_equal(clone(fitted).fit(BinaryMatrix(table)).components_, fitted.components_)


def test_rows_are_folded_in_whatever_their_labels(table, fitted):
    relabelled = table.iloc[[5, 5, 0]].set_axis(["row0", "row0", "row1"])
    np.testing.assert_allclose(fitted.transform(relabelled), fitted.transform(table)[[5, 5, 0]], atol=1e-6)


def test_clone_pickle_and_pandas_output(table, fitted):
    assert clone(fitted).get_params() == fitted.get_params()
    output = pickle.loads(pickle.dumps(fitted)).set_output(transform="pandas").transform(table)
    expected = pd.DataFrame(fitted.transform(table), table.index, fitted.get_feature_names_out())
    pd.testing.assert_frame_equal(output, expected, check_column_type=False)


def test_pipeline_behind_a_count_vectorizer(table):
    posts = [" ".join(table.columns[row == 1]) for row in table.to_numpy()]
    topics = table.to_numpy().reshape(-1, 3, 8).sum(2).argmax(1)
    steps = BinaryDecomposition(method=QUICK, n_components=3, random_state=0), LogisticRegression()
    pipeline = make_pipeline(CountVectorizer(binary=True), *steps).fit(posts[:80], topics[:80])
    assert pipeline[1].result_.data.storage == "sparse"
    assert pipeline.score(posts[80:], topics[80:]) > 0.85


def test_grid_search_finds_the_planted_number_and_not_the_largest(table):
    estimator = BinaryDecomposition(method=MAP(restarts=2, draws=0), random_state=0)
    search = GridSearchCV(estimator, {"n_components": [1, 2, 3, 12]}, cv=2).fit(table)
    assert search.best_params_ == {"n_components": 3}
    assert search.best_estimator_.components_.shape == (3, 24)


def test_a_binary_matrix_can_be_cross_validated(table):
    estimator = BinaryDecomposition(AspectBernoulli(2), QUICK, random_state=0, n_jobs=-2)
    scores = [cross_val_score(estimator, X, cv=2, error_score="raise") for X in (BinaryMatrix(table), table)]
    np.testing.assert_array_equal(*scores)


@pytest.mark.parametrize("container", [pd.DataFrame, BinaryMatrix, xr.DataArray])
def test_integer_columns_are_matched_by_label(table, container):
    numbered = table.set_axis(range(24), axis=1)
    shuffled = numbered[np.roll(numbered.columns, 8)]
    estimator = BinaryDecomposition(AspectBernoulli(3), QUICK, random_state=0).fit(container(shuffled))
    np.testing.assert_array_equal(
        estimator.transform(container(numbered)), estimator.transform(shuffled.to_numpy())
    )


def test_score_is_the_integral_over_memberships(table):
    estimator = BinaryDecomposition(AspectBernoulli(2, membership_prior=1.0), QUICK, random_state=0)
    profiles, new = estimator.fit(table[:60]).components_, table[60:].to_numpy()
    shares = (np.arange(2000) + 0.5) / 2000
    chances = np.c_[shares, 1 - shares] @ profiles
    likelihoods = np.exp(new @ np.log(chances).T + (1 - new) @ np.log1p(-chances).T)
    exact, at_best = (np.log(each).sum() / new.size for each in (likelihoods.mean(1), likelihoods.max(1)))
    # An estimate of each row's evidence that errs by 0.25 nats leaves this much after averaging, at 3 sd.
    tolerance = 3 * 0.25 * len(new) ** 0.5 / new.size
    assert at_best - exact > 5 * tolerance
    assert estimator.score(table[60:]) == pytest.approx(exact, abs=tolerance)


@pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")
@pytest.mark.parametrize(
    ("model", "method"),
    [
        (MCMM(3, "noisy_or"), QUICK),
        (BernoulliMixture(3), Gibbs(2, 10, 20, thin=1)),
        (LogisticPCA(2), QUICK),
        (AspectBernoulli(3), SVI(steps=50, draws=10, restarts=1)),
    ],
)
def test_any_model_and_method_reconstructs_better_than_column_means(table, model, method):
    cells = table.to_numpy().copy()
    cells[0, 0] = np.nan
    estimator = BinaryDecomposition(model, method, random_state=0)
    rebuilt = estimator.inverse_transform(estimator.fit_transform(cells))
    assert np.nanmean((rebuilt - cells) ** 2) < 0.7 * np.nanvar(cells, axis=0).mean()
    assert -np.log(2) < estimator.score(cells[:6]) < 0


def test_inverse_transform_is_the_models_formula(table):
    estimator = BinaryDecomposition(LogisticPCA(2), QUICK, random_state=0).fit(table)
    scores = np.array([[0.5, -1.0]])
    expected = expit(scores @ estimator.components_ + estimator.result_.params["intercept"].to_numpy())
    np.testing.assert_allclose(estimator.inverse_transform(scores), expected)
    with pytest.raises(ValueError, match="one for each of the 2 components"):
        estimator.inverse_transform(table.to_numpy())


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_counts_need_a_threshold_and_missing_cells_stay_missing(container):
    counts = container([[3, 0, 1], [2, np.nan, 0]])
    with pytest.raises(ValueError, match="3"):
        BinaryDecomposition(n_components=1).fit(counts)
    estimator = BinaryDecomposition(method=QUICK, n_components=1, threshold=2).fit(counts)
    assert estimator.result_.data.codes().tolist() == [[1, 0, 0], [1, -1, 0]]
