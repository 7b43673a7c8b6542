from dataclasses import dataclass
from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest

import inference
from inference import EM, MAP, ConvergenceWarning
from ppl_models import AspectBernoulli, BernoulliMixture, LogisticPCA

compare = partial(inference.compare, seed=0, progress=False, n_jobs=1)
QUICK = EM(restarts=1, draws=0)


@pytest.fixture(scope="module")
def small(planted):
    return planted(2, (60, 30)).data


@pytest.mark.long
@pytest.mark.parametrize("n_components", [3, 4, 5])
def test_the_planted_number_of_components_is_recommended(planted, n_components):
    models = [AspectBernoulli(n_components + step) for step in (-1, 0, 1)]
    found = compare(models, planted(n_components).data, EM())
    assert list(found["recommended"]) == [False, True, False]


def test_a_range_that_ends_too_soon_is_remarked_on(planted):
    with pytest.warns(UserWarning, match="more than 3 components"):
        compare([AspectBernoulli(k) for k in (1, 2, 3)], planted(5).data, QUICK, folds=2)


@pytest.mark.slow
def test_whole_rows_tell_classes_from_aspects(planted):
    classes = BernoulliMixture(2, (0.5, 0.5), 10).simulate(100, 40, seed=0).data
    models = [AspectBernoulli(1), AspectBernoulli(2, membership_prior=0.5), BernoulliMixture(2)]
    for data, best in (planted(2, (100, 40)).data, 1), (classes, 2):
        found = compare(models, data, QUICK, folds=2, holdout="rows")
        assert list(found.index[found["recommended"]]) == [best]


@pytest.mark.parametrize("holdout", ["cells", "rows"])
def test_nothing_is_learnt_from_the_held_out_part(holdout):
    coins = np.random.default_rng(0).random((60, 30)) < 0.5
    with pytest.warns(UserWarning, match="No model beats the column means"):
        found = compare([AspectBernoulli(4)], coins, EM(1, 0, use_prior=False), folds=2, holdout=holdout)
    assert found["log_loss"][0] > found["baseline"][0] > np.log(2)
    assert found["recommended"].all()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:No model beats")
def test_leaving_out_one_row_at_a_time_matches_the_closed_form():
    cells = np.random.default_rng(0).random((6, 5)) < 0.3
    others = (cells.sum(0) - cells + 0.5) / 6
    expected = -np.log(np.where(cells, others, 1 - others)).mean()
    models = [AspectBernoulli(1, profile_prior=(0.5, 0.5)), BernoulliMixture(1, (0.5, 0.5))]
    found = compare(models, cells, QUICK, folds=6, holdout="rows")
    np.testing.assert_allclose(found[["log_loss", "baseline"]], expected, rtol=1e-4)


@pytest.mark.slow
def test_a_models_score_depends_on_neither_its_rivals_nor_the_workers(small):
    alone = compare([AspectBernoulli(2)], small, QUICK)
    among = compare([AspectBernoulli(3), AspectBernoulli(2), AspectBernoulli(2)], small, QUICK, n_jobs=2)
    assert list(among["log_loss"][1:]) == [alone["log_loss"][0]] * 2
    assert list(among["recommended"]) == [False, True, False]


@pytest.mark.long
def test_folds_spread_over_a_cluster(small):
    distributed = pytest.importorskip("distributed")
    call = partial(compare, [AspectBernoulli(1), AspectBernoulli(2)], small, QUICK, folds=2)
    cluster = distributed.LocalCluster(1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, distributed.Client(cluster), distributed.get_task_stream() as stream:  # noqa: SIM117
        with joblib.parallel_config(backend="dask"):
            found = call()
    assert any("_score_fold" in str(task["key"]) for task in stream.data)
    pd.testing.assert_frame_equal(found, call())


@pytest.mark.slow
def test_one_warning_covers_all_the_fits_that_did_not_converge(small):
    with pytest.warns(ConvergenceWarning, match="Some fits did not converge") as caught:
        found = compare([AspectBernoulli(2), AspectBernoulli(3)], small, EM(1, 0, max_iterations=1))
    assert sum(warning.category is ConvergenceWarning for warning in caught) == 1
    assert not found["converged"].any()


def test_a_fold_gets_its_own_training_cells_and_no_checkpoint(small):
    seen = []

    @dataclass(frozen=True)
    class Watched(EM):
        checkpoint: str | None = None

        def run(self, bound, job):
            seen.append((self.checkpoint, bound.model.profile_prior, bound.data.n_observed))
            return super().run(bound, job)

    compare([AspectBernoulli(2)], small, Watched(1, 0, checkpoint="run.ckpt"), folds=3)
    assert seen == [(None, None, 1200)] * 3


@pytest.mark.parametrize(
    ("models", "options", "words"),
    [
        ([], {}, "empty"),
        ([2, 3], {}, "must be a model"),
        ([AspectBernoulli(2), LogisticPCA(2)], {"method": EM()}, "EM cannot fit LogisticPCA"),
        ([AspectBernoulli(2)], {"method": MAP}, "the class MAP itself"),
        ([AspectBernoulli(2)], {"folds": 1}, "folds"),
        ([AspectBernoulli(2)], {"folds": 61, "holdout": "rows"}, "fewer folds"),
        ([AspectBernoulli(2)], {"holdout": "sites"}, "'cells', 'rows'"),
    ],
)
def test_bad_arguments_are_named(small, models, options, words):
    with pytest.raises(ValueError, match=words):
        compare(models, small, **options)
