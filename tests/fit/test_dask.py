"""Fits on a cluster of worker processes, bound to the loopback address."""

import os
import signal

import joblib
import numpy as np
import pytest

from inference import EM, Gibbs, compare, fit, load
from inference.runtime.progress import Progress
from ppl_models import AspectBernoulli, BernoulliMixture

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")]

MODEL = AspectBernoulli(3, profile_prior=(0.3, 0.3), membership_prior=0.3)
METHOD = EM(restarts=1, draws=0)
CELLS = MODEL.simulate(400, 60, seed=0).data.codes()


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with (
        distributed.LocalCluster(**options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def assert_same_mode(found, model=MODEL):
    expected = fit(model, CELLS, METHOD, seed=0, progress=False)
    assert found.run.restart_objectives == pytest.approx(expected.run.restart_objectives, rel=1e-6)
    for name in "profiles", "memberships":
        np.testing.assert_allclose(found.params[name], expected.params[name], atol=2e-3)


@pytest.mark.parametrize("model", [MODEL, BernoulliMixture(3)], ids=repr)
def test_em_reads_blocks_from_disk(model, tmp_path):
    da.to_npy_stack(tmp_path / "blocks", da.from_array(CELLS, (150, -1)))
    result = fit(
        model, da.from_npy_stack(tmp_path / "blocks"), EM(restarts=1, draws=5), seed=0, progress=False
    )
    assert_same_mode(result, model)
    result.save(tmp_path / "fit.nc")
    np.testing.assert_array_equal(load(tmp_path / "fit.nc").data.codes(), CELLS)


def test_restarts_chains_and_folds_spread_over_the_cluster(client):
    def run():
        fits = [fit(MODEL, CELLS, method, seed=0, progress=False) for method in (EM(3, 5), Gibbs(2, 5, 5))]
        return fits, compare([AspectBernoulli(2), MODEL], CELLS, METHOD, folds=2, seed=0, progress=False)

    expected_fits, expected_table = run()
    with (
        client.as_current(),
        joblib.parallel_config(backend="dask"),
        distributed.get_task_stream(client) as stream,
    ):
        fits, table = run()
    assert len(stream.data) >= 3
    assert all(
        one.posterior.identical(other.posterior) for one, other in zip(fits, expected_fits, strict=True)
    )
    np.testing.assert_allclose(table["log_loss"], expected_table["log_loss"], rtol=1e-9)


def test_em_on_a_cluster_survives_a_killed_worker(client, monkeypatch):
    first_workers, advance, calls = client.run(os.getpid), Progress.advance, []

    def kill_at_the_fifth_sweep(progress, *arguments):
        calls.append(arguments)
        if len(calls) == 5:
            held = client.has_what()
            os.kill(first_workers[max(held, key=lambda worker: len(held[worker]))], signal.SIGKILL)
        advance(progress, *arguments)

    with client.as_current(), monkeypatch.context() as patch:
        patch.setattr(Progress, "advance", kill_at_the_fifth_sweep)
        result = fit(MODEL, client.persist(da.from_array(CELLS, (100, -1))), METHOD, seed=0, progress=False)
    assert set(first_workers.values()) - set(client.run(os.getpid).values())
    assert_same_mode(result)
