import tracemalloc
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from inference import EM, SVI, Gibbs, denoise, expand_query, load, noise_share, recovery_check, suspect_cells
from ppl_models import AspectBernoulli, BinaryMatrix


def enumerated_truth(shares, floor, profile, recorded, detection=1.0):
    """The truth is drawn as in the cleanest rows; then a phantom may write over it."""
    real = shares[:2] @ profile[:2] / shares[:2].sum()
    clean = (1 - floor.sum()) * real + floor[1]
    # The row is that clean row with this weight, and otherwise what the phantoms write.
    kept = shares[:2].sum() / (1 - floor.sum())
    erased, added = np.maximum(shares[2:] - kept * floor, 0)
    if min(erased, added) > 0:
        assert (1 - erased - added) * clean + added == pytest.approx(
            shares[:2] @ profile[:2] + shares[3], abs=1e-6
        )
    present, joint = min(1, clean / detection), np.zeros((2, 2))
    for truth, findable, writer in product((0, 1), (0, 1), ("nobody", 0, 1)):
        chance = [1 - present, present][truth] * [1 - truth * clean / present, truth * clean / present][
            findable
        ]
        if writer == "nobody":
            joint[truth, findable] += chance * (1 - erased - added)
        else:
            joint[truth, writer] += chance * (erased, added)[writer]
    given = joint.sum(1) if recorded < 0 else joint[:, recorded]
    return given[1] / given.sum()


def enumerated_draws(result, detection=1.0):
    shares, profiles = (
        result.posterior[name][0].to_numpy().astype(float) for name in ("memberships", "profiles")
    )
    codes, truth, floors = result.data.codes(), np.empty((30, 40, 12)), np.quantile(shares[..., 2:], 0.025, 1)
    for draw, row, column in np.ndindex(truth.shape):
        truth[draw, row, column] = enumerated_truth(
            shares[draw, row], floors[draw], profiles[draw, :, column], codes[row, column], detection
        )
    return truth


@pytest.fixture(scope="module")
def truth_draws(noisy):
    return enumerated_draws(noisy)


def test_a_known_detection_sets_the_level(noisy):
    np.testing.assert_allclose(denoise(noisy, detection=0.7), enumerated_draws(noisy, 0.7).mean(0), atol=1e-5)
    pd.testing.assert_frame_equal(denoise(noisy, detection=1), denoise(noisy))
    assert "70%" in suspect_cells(noisy, detection=0.7).attrs["level"]
    assert "cleanest 5%" in denoise(noisy).attrs["level"]
    assert denoise(noisy).attrs["level"] in noisy.diagnostics().notes


def faunas(most_lost, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.random((150, 45)) < np.kron(np.eye(3), np.full((50, 15), 0.9))
    return truth, truth & (rng.random(truth.shape) > rng.uniform(0, most_lost, (150, 1)))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")
@pytest.mark.parametrize(
    ("method", "pinned", "most_lost"),
    [(EM(), (), 0.4), (EM(), "absence", 0.7), (SVI(), (), 0.7), (Gibbs(2, thin=4), "absence", 0.4)],
)
def test_as_many_false_absences_are_claimed_as_were_lost(quiet_fit, method, pinned, most_lost):
    truth, found = faunas(most_lost)
    cleaned = denoise(quiet_fit(AspectBernoulli(4, pinned), found, method)).to_numpy()
    assert 0.75 < cleaned[~found].sum() / (truth & ~found).sum() < 1.25
    assert (cleaned[found] == 1).all()


def test_the_presence_phantom_is_the_mirror_image(quiet_fit):
    truth, found = faunas(0.7)
    cleaned = 1 - denoise(quiet_fit(AspectBernoulli(4), ~found, EM())).to_numpy()
    assert 0.75 < cleaned[~found].sum() / (truth & ~found).sum() < 1.25
    assert (cleaned[found] == 1).all()


@pytest.mark.slow
def test_with_nothing_lost_few_zeros_are_claimed_and_even_losses_need_a_detection(quiet_fit):
    truth, _ = faunas(0)
    assert denoise(quiet_fit(AspectBernoulli(4, "absence"), truth, EM())).to_numpy()[~truth].mean() < 0.04
    found = truth & (np.random.default_rng(1).random(truth.shape) < 0.6)
    result = quiet_fit(AspectBernoulli(3), found, EM())
    assert 0.75 < denoise(result, detection=0.6).to_numpy()[~found].sum() / (truth & ~found).sum() < 1.25


@pytest.mark.slow
@pytest.mark.parametrize("method", [EM(), SVI(batch_size=75, tolerance=0.01)], ids=["EM", "SVI"])
def test_a_short_search_explains_its_own_zeros(quiet_fit, method, tmp_path):
    rng, (truth, _) = np.random.default_rng(0), faunas(0)
    hours = pd.DataFrame({"hours": rng.uniform(0.3, 4, 150)})
    found = truth & (rng.random(truth.shape) < -np.expm1(-hours.to_numpy()))
    model = AspectBernoulli(4, "absence", effort="log(hours)")
    quiet_fit(model, BinaryMatrix(found, metadata=hours), method).save(tmp_path / "fit.nc")
    result = load(tmp_path / "fit.nc")
    assert result.priors["effort_effect"].sel(term="log(hours)") < -0.3
    blank = BinaryMatrix(np.full((2, 45), np.nan), metadata=pd.DataFrame({"hours": [0.4, 3.5]}))
    np.testing.assert_allclose(noise_share(result, blank)["absence"], np.exp([-0.4, -3.5]), atol=0.15)
    assert len(expand_query(result, [0, 1], 3)) == 3
    with pytest.raises(ValueError, match="hours"):
        result.predict(np.ones((1, 45)))


def test_effort_needs_the_phantom_that_it_moves():
    with pytest.raises(ValueError, match="phantoms="):
        AspectBernoulli(4, effort="hours")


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
    monkeypatch.setattr("inference.analysis.suspects.MOST_TERMS", 0)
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
        (lambda result: denoise(result, detection=70), "detection"),
        (lambda result: denoise(result.model), "result of fit"),
        (lambda result: denoise(result, pd.DataFrame({"other": [1]})), "unknown columns"),
    ],
)
def test_bad_arguments_are_named(noisy, call, words):
    with pytest.raises(ValueError, match=words):
        call(noisy)
