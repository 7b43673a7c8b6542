"""Fits on a cluster of worker processes, bound to the loopback address."""

import os
import signal

import joblib
import numpy as np
import pytest
from scipy import sparse

from inference import EM, Gibbs, compare, fit, load
from ppl_models import AspectBernoulli, BernoulliMixture, BinaryMatrix

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")]

MODEL = AspectBernoulli(3, profile_prior=(0.3, 0.3), membership_prior=0.3)
EACH_SWEEP = "inference.runtime.job.Progress.advance"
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
    # The draws decide the order of the components.
    ours, theirs = (each.mode.sortby(each.mode["profiles"].sum("attribute")) for each in (found, expected))
    for name in "profiles", "memberships":
        np.testing.assert_allclose(ours[name], theirs[name], atol=2e-3)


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


def test_the_schedulers_graph_stays_level(client, monkeypatch):
    sizes = []
    monkeypatch.setattr(
        EACH_SWEEP,
        lambda *_: sizes.append(client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))),
    )
    model, cells = AspectBernoulli(5, (), (1, 1), 1), da.from_array(CELLS, (200, -1))
    with client.as_current():
        fit(model, cells, EM(1, 0, max_iterations=50, tolerance=1e-15), seed=0, progress=False)
    assert len(sizes) > 45
    assert max(sizes[25:]) < 1.3 * max(sizes[:25])


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csr_matrix])
def test_sparse_blocks_are_never_made_dense(kind, monkeypatch):
    rng = np.random.default_rng(0)
    cells = rng.random((300, 600)) < rng.beta(0.1, 6, (3, 600))[rng.integers(3, size=300)]
    cells = np.where(rng.random(cells.shape) < 0.002, np.nan, cells)
    expected, rows = BinaryMatrix(cells), np.array([250, 3, 120, 4])
    table = BinaryMatrix(da.from_array(cells, (110, -1)).map_blocks(kind))
    np.testing.assert_array_equal(table.stored_codes.compute(), expected.codes())
    for change in (
        lambda data: data.take(rows),
        lambda data: data.take(slice(100, 230)),
        lambda data: data.without_cells(rows, rows + 1),
        BinaryMatrix(cells[:1, :1].repeat(601, 1), attributes=np.arange(601)[::-1]).match_columns,
    ):
        labelled = (BinaryMatrix(data, attributes=np.arange(600)[::-1]) for data in (table, expected))
        np.testing.assert_array_equal(*(change(data).codes() for data in labelled))
    in_memory = fit(MODEL, expected, EM(1, 5), seed=0, progress=False)
    monkeypatch.setattr(sparse.csr_array, "toarray", lambda _: pytest.fail("A block was made dense."))
    found = fit(MODEL, BinaryMatrix(table), EM(1, 5), seed=0, progress=False)
    assert found.run.restart_objectives == pytest.approx(in_memory.run.restart_objectives, rel=1e-5)


def test_em_on_a_cluster_survives_a_killed_worker(client, intercepted):
    first_workers, calls = client.run(os.getpid), []

    def kill_at_the_fifth_sweep(advance, progress, *arguments):
        calls.append(arguments)
        if len(calls) == 5:
            held = client.has_what()
            os.kill(first_workers[max(held, key=lambda worker: len(held[worker]))], signal.SIGKILL)
        advance(progress, *arguments)

    with client.as_current(), intercepted(EACH_SWEEP, kill_at_the_fifth_sweep):
        result = fit(MODEL, client.persist(da.from_array(CELLS, (100, -1))), METHOD, seed=0, progress=False)
    assert set(first_workers.values()) - set(client.run(os.getpid).values())
    assert_same_mode(result)
