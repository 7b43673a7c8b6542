"""Whole fits of a table whose zeros are skipped."""

import arviz
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from inference import EM, SVI, Gibbs, fit, load, match_components, recovery_check, suspect_cells, top_unseen
from ppl_models import MCMM, AspectBernoulli, BinaryMatrix, RepeatVisits
from tests.examples import CHANCES, CODES, TABLE

pytestmark = pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")


def fitted(model, method):
    return fit(model, TABLE, method, seed=0, progress=False, n_jobs=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "method"),
    [
        (AspectBernoulli(3), EM(2, 20)),
        (AspectBernoulli(3), SVI(100, 150, 20, restarts=1)),
        (AspectBernoulli(3, covariates="depth"), Gibbs(1, 20, 20)),
        (AspectBernoulli(5, ("absence", "presence")), EM(1, 20)),
    ],
    ids=["EM", "SVI", "covariates", "phantoms"],
)
def test_a_fit_explains_most_of_what_the_column_means_leave(model, method):
    left = ((np.asarray(fitted(model, method).predict()) - CHANCES) ** 2).mean()
    assert left < 0.3 * CHANCES.var(0).mean()


@pytest.mark.slow
@pytest.mark.parametrize("model", [AspectBernoulli(3), MCMM(2, "noisy_or")], ids=["aspects", "noisy_or"])
def test_a_resumed_chain_is_an_unbroken_one(model, tmp_path):
    fitted(model, Gibbs(1, 2, 3, thin=1, checkpoint=tmp_path / "run.npz"))
    resumed = fitted(model, Gibbs(1, 2, 6, thin=1, checkpoint=tmp_path / "run.npz"))
    unbroken = fitted(model, Gibbs(1, 2, 6, thin=1))
    np.testing.assert_array_equal(resumed.posterior["profiles"], unbroken.posterior["profiles"])


@pytest.mark.arviz
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_large_table_is_saved_by_its_entries(form, tmp_path, monkeypatch):
    monkeypatch.setattr("inference.solvers.cells.MOST_LISTED_CELLS", 1000)
    data = BinaryMatrix.from_codes(form(CODES), attributes=[f"item {n}" for n in range(500)])
    fit(AspectBernoulli(2), data, EM(1, 0, False), seed=0, progress=False).save(tmp_path / "fit.nc")
    loaded = load(tmp_path / "fit.nc").data
    pd.testing.assert_frame_equal(loaded.to_frame(), data.to_frame())
    assert loaded.storage == data.storage
    opened = arviz.from_netcdf(tmp_path / "fit.nc")
    assert opened["entries"].sizes["entry"] == np.count_nonzero(CODES)
    assert opened["posterior"]["profiles"].shape[-1] == 500


def test_a_large_tables_checkpoint_knows_its_table(tmp_path, monkeypatch):
    def run(codes):
        method = Gibbs(1, 0, 1, checkpoint=tmp_path / "run.npz")
        return fit(AspectBernoulli(1), BinaryMatrix.from_codes(codes), method, seed=0, progress=False)

    monkeypatch.setattr("inference.solvers.cells.MOST_LISTED_CELLS", 1000)
    assert run(CODES).posterior.equals(run(sparse.csr_array(CODES)).posterior)
    with pytest.raises(ValueError, match="its data: the cells have changed"):
        run(CODES[::-1].copy())


def test_repeat_visits_predict_new_sites_that_are_nearly_empty():
    visits = BinaryMatrix.from_codes(
        CODES[:40].clip(min=0), metadata=pd.DataFrame({"site": np.arange(40) // 2})
    )
    model = RepeatVisits(AspectBernoulli(2, (), (0.1, 4), 0.2), site="site")
    result = fit(model, visits.take(slice(0, 36)), EM(1, 5), seed=0, progress=False, n_jobs=1)
    new = BinaryMatrix.from_codes(
        np.eye(2, 500, dtype=np.int8),
        observations=["a", "b"],
        metadata=pd.DataFrame({"site": [98, 99]}, ["a", "b"]),
    )
    assert 0 < result.predict(new).to_numpy().mean() < 0.1


def test_the_dense_path_finds_the_same_mode():
    model = AspectBernoulli(3, profile_prior=(0.1, 4), membership_prior=0.2)
    one, other = (fitted(model, EM(2, 0, compiled=compiled)) for compiled in (True, False))
    assert one.run.restart_objectives[0] == pytest.approx(other.run.restart_objectives[0], abs=2)
    assert match_components(one, other)["similarity"].min() > 0.99


@pytest.fixture(
    scope="module",
    params=[AspectBernoulli(3), AspectBernoulli(5, ("absence", "presence"))],
    ids=["plain", "phantoms"],
)
def result(request):
    return fitted(request.param, EM(1, 20))


def test_top_unseen_is_the_top_of_predict(result):
    new = BinaryMatrix.from_codes(np.roll(CODES[:7], 1, axis=1))
    for rows, codes in (None, CODES), (new, new.codes()):
        chances = np.where(codes == 1, -1, result.predict(rows))
        found = top_unseen(result, rows, top=4)
        np.testing.assert_allclose(found["probability"], -np.sort(-chances)[:, :4].ravel(), rtol=1e-5)
        np.testing.assert_allclose(
            found["probability"], chances[found["observation"], found["attribute"]], rtol=1e-5
        )
    assert len(top_unseen(result, top=10**4)) == (CODES != 1).sum()


@pytest.mark.parametrize("kind", ["false absence", "added presence"])
def test_suspect_cells_are_those_of_a_search_through_all(result, kind, monkeypatch):
    found = suspect_cells(result, 30, kind=kind)
    monkeypatch.setattr("inference.solvers.generic.solver.is_nearly_empty", lambda _: False)
    numbers = ["probability", "lower", "upper"]
    np.testing.assert_allclose(found[numbers], suspect_cells(result, 30, kind=kind)[numbers], atol=1e-5)


@pytest.mark.slow
def test_a_large_tables_recovery_is_that_of_a_search_through_all(result, monkeypatch):
    expected = recovery_check(result, progress=False, n_jobs=1)
    monkeypatch.setattr("inference.analysis.recovery.is_kept_as_entries", lambda _: True)
    monkeypatch.setattr("inference.analysis.recovery.SAMPLED_CELLS", 20_000)
    monkeypatch.delattr("inference.analysis.suspects.Suspicion.scores")
    found = recovery_check(result, progress=False, n_jobs=1)
    np.testing.assert_allclose(found["recovered"], expected["recovered"])
    # The standard error of an AUC against 20,000 cells is at most 0.0035.
    np.testing.assert_allclose(found["auc"], expected["auc"], atol=0.01)
