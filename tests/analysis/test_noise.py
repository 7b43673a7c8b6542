import tracemalloc
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import roc_auc_score

from inference import EM, denoise, recovery_check, suspect_cells
from inference.analysis import suspects
from inference.analysis.recovery import recovered_and_auc
from ppl_models import AspectBernoulli


def enumerated_truth(shares, profile, recorded):
    """A real aspect draws the true value; then it is kept, or one of the two phantoms writes over it."""
    joint = np.zeros((2, 2))
    for aspect, truth, writer, written in product((0, 1), (0, 1), ("nobody", 2, 3), (0, 1)):
        chance = shares[aspect] / shares[:2].sum() * (profile[aspect] if truth else 1 - profile[aspect])
        if writer == "nobody":
            chance *= shares[:2].sum() * (written == truth)
        else:
            chance *= shares[writer] * (profile[writer] if written else 1 - profile[writer])
        joint[truth, written] += chance
    assert joint[:, 1].sum() == pytest.approx(shares @ profile, abs=1e-6)
    given = joint.sum(1) if recorded < 0 else joint[:, recorded]
    return given[1] / given.sum()


@pytest.fixture(scope="module")
def truth_draws(noisy):
    shares, profiles = (noisy.posterior[name][0].to_numpy() for name in ("memberships", "profiles"))
    codes, truth = noisy.data.codes(), np.empty((30, 40, 12))
    for draw, row, column in np.ndindex(truth.shape):
        truth[draw, row, column] = enumerated_truth(
            shares[draw, row], profiles[draw, :, column], codes[row, column]
        )
    return truth


def test_denoise_equals_enumeration_of_the_noise_process(noisy, truth_draws):
    assert set(np.unique(noisy.data.codes())) == {-1, 0, 1}
    np.testing.assert_allclose(denoise(noisy), truth_draws.mean(0), atol=1e-5)


def test_suspects_are_the_enumerated_ones_with_their_intervals(noisy, truth_draws):
    codes, found = noisy.data.codes(), suspect_cells(noisy, 25, interval=0.8)
    wrong = np.abs(truth_draws - codes) * (codes >= 0)
    np.testing.assert_allclose(found["probability"], np.sort(wrong.mean(0), None)[::-1][:25], atol=1e-5)
    cells = found["observation"], found["attribute"]
    np.testing.assert_allclose(
        found[["lower", "upper"]].T, np.quantile(wrong[:, *cells], (0.1, 0.9), 0), atol=1e-5
    )
    np.testing.assert_array_equal(found["recorded"], codes[cells])
    np.testing.assert_array_equal(found["kind"], np.where(codes[cells], "added presence", "false absence"))
    assert set(found["ranked_by"]) == {"probability of noise"}


def test_blocks_and_screening_change_nothing(noisy, monkeypatch):
    cleaned, listed = denoise(noisy), suspect_cells(noisy, 5)
    monkeypatch.setenv("PPL_MODELS_MEMORY_GB", "0.00005")
    monkeypatch.setattr(suspects, "MOST_TERMS", 0)
    pd.testing.assert_frame_equal(denoise(noisy), cleaned)
    pd.testing.assert_frame_equal(suspect_cells(noisy, 5), listed)


def test_training_rows_passed_as_new_ones_are_cleaned_alike(noisy):
    some = noisy.data.to_frame().iloc[[7, 3]]
    pd.testing.assert_frame_equal(denoise(noisy, some), denoise(noisy).iloc[[7, 3]])


def test_without_a_phantom_the_model_ranks_and_says_so(fit_at, planted):
    data, params = planted(2, (60, 30))
    result = fit_at(AspectBernoulli(2), data.without_cells([0], [0]), params)
    chances, codes = params["memberships"] @ params["profiles"], result.data.codes()
    found = suspect_cells(result, 10)
    assert set(found["ranked_by"]) == {"model probability"}
    by_kind = found.groupby("kind")["probability"]
    np.testing.assert_allclose(by_kind.get_group("false absence"), -np.sort(-chances[codes == 0])[:5])
    np.testing.assert_allclose(by_kind.get_group("added presence"), 1 - np.sort(chances[codes == 1])[:5])
    assert found[["lower", "upper"]].isna().all(axis=None)
    with pytest.warns(UserWarning, match="no phantom"):
        np.testing.assert_allclose(denoise(result), np.where(codes < 0, chances, codes))


def test_only_the_phantoms_kind_is_listed_unless_the_other_is_asked_for(fit_at):
    model = AspectBernoulli(3, phantoms="absence")
    result = fit_at(model, *model.simulate(30, 20, seed=0))
    assert set(suspect_cells(result)["kind"]) == {"false absence"}
    added = suspect_cells(result, 10**6, kind="added presence")
    assert len(added) == result.data.n_ones
    assert set(added["ranked_by"]) == {"model probability"}


def test_a_sparse_table_is_never_made_dense(fit_at, monkeypatch):
    rng, (n_rows, n_columns) = np.random.default_rng(0), (5000, 2000)
    cells = sparse.random_array((n_rows, n_columns), density=0.005, rng=rng) > 0
    profiles = np.vstack([rng.beta(0.1, 5, (2, n_columns)), np.zeros(n_columns)])
    params = {"profiles": profiles, "memberships": rng.dirichlet([3, 2, 1], n_rows)}
    result = fit_at(AspectBernoulli(3, phantoms="absence"), cells, params)
    monkeypatch.setenv("PPL_MODELS_MEMORY_GB", "0.005")
    tracemalloc.start()
    found = suspect_cells(result)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(found) == 20
    assert peak < n_rows * n_columns
    with pytest.raises(ValueError, match="memory budget"):
        denoise(result)


def test_recovery_counts_agree_with_a_plain_ranking():
    rng = np.random.default_rng(0)
    scores, hidden = rng.random(500), np.arange(0, 500, 10)
    scores[hidden] += 0.4

    def in_blocks(values):
        return lambda: ((places, values[places]) for places in np.array_split(np.arange(500), 7))

    assert recovered_and_auc(in_blocks(scores), hidden)[0] == np.isin(np.argsort(-scores)[:50], hidden).sum()
    tied = scores.round(1)
    expected = roc_auc_score(np.isin(np.arange(500), hidden), tied)
    assert recovered_and_auc(in_blocks(tied), hidden)[1] == pytest.approx(expected)
    assert recovered_and_auc(in_blocks(np.ones(500)), hidden) == pytest.approx((5, 0.5))


def test_hidden_presences_come_back_only_where_there_is_structure(quiet_fit):
    rng = np.random.default_rng(0)
    blocks = np.kron(np.eye(3), np.ones((30, 15))) * (rng.random((90, 45)) < 0.95)
    found, shuffled = (
        recovery_check(quiet_fit(AspectBernoulli(3), cells, EM(2, 0)), progress=False, n_jobs=1)
        for cells in (blocks, rng.permuted(blocks, axis=0))
    )
    assert list(found.index) == ["model probability", "column means", "chance"]
    assert (found["hidden"] == round(0.1 * blocks.sum())).all()
    assert found["share_recovered"].iloc[0] > 0.5 > found["share_recovered"].iloc[1]
    assert found["auc"].iloc[0] > 0.95
    assert shuffled["auc"].iloc[0] < 0.6


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda result: suspect_cells(result, 0), "top"),
        (lambda result: suspect_cells(result, kind="absence"), "'false absence'"),
        (lambda result: suspect_cells(result, interval=90), "interval"),
        (lambda result: recovery_check(result, 1), "share"),
        (lambda result: denoise(result.model), "result of fit"),
        (lambda result: denoise(result, pd.DataFrame({"other": [1]})), "unknown columns"),
    ],
)
def test_bad_arguments_are_named(noisy, call, words):
    with pytest.raises(ValueError, match=words):
        call(noisy)
