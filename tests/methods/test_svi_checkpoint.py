import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pyro.infer.autoguide import AutoDelta, AutoNormal

from inference import SVI, fit
from ppl_models import AspectBernoulli, LogisticPCA

pytestmark = pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")

MODEL = AspectBernoulli(2)
TABLE = np.array([[1, 1, 0, 0], [1, 1, np.nan, 0], [0, 0, 1, 1], [0, 1, 1, 1], [1, 0, 0, 0], [0, 0, 1, 0]])
METHOD = SVI(steps=20, batch_size=4, draws=100, restarts=1)


def quiet_fit(model=MODEL, data=TABLE, seed=0, **settings):
    return fit(model, data, replace(METHOD, **settings), seed=seed, progress=False, n_jobs=1)


def assert_same(first, second):
    assert first.posterior.identical(second.posterior)
    assert first.trace.equals(second.trace)
    assert (first.run, first.model) == (second.run, second.model)


@pytest.fixture(scope="module")
def unbroken():
    return quiet_fit()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.npz"


@pytest.fixture
def written(path):
    """A checkpoint of format 1, made by ``quiet_fit(steps=10, checkpoint=...)``. Never write it anew."""
    return shutil.copy(Path(__file__).parents[1] / "releases/format_1/checkpoint_format_1.npz", path)


KILLED = """
import os, runpy, signal, sys
import numpy as np

tests, path, moment = sys.argv[1:]
savez, writes = np.savez, []

def die():
    os.kill(os.getpid(), signal.SIGKILL)

def write_half(file, **arrays):
    savez(file, **arrays)
    writes.append(file)
    if moment == "writing" and len(writes) == 4:
        file.truncate(file.tell() // 2)
        die()

np.savez = write_half
callback = lambda step, elbo: moment == "training" and step == 13 and die()
runpy.run_path(tests)["quiet_fit"](checkpoint=path, checkpoint_every=5, callback=callback)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.parametrize("moment", ["training", "writing"])
def test_a_killed_run_resumes_to_the_same_result(moment, path, unbroken):
    child = subprocess.run([sys.executable, "-c", KILLED, __file__, path, moment], timeout=300)
    assert child.returncode == -signal.SIGKILL
    steps = []
    assert_same(quiet_fit(checkpoint=path, callback=lambda step, _: steps.append(step)), unbroken)
    assert steps == list(range(11, 21))


@pytest.mark.parametrize("guide", ["low_rank", "amortized", AutoNormal])
def test_every_guide_resumes_to_the_same_result(guide, path):
    run = {"model": AspectBernoulli(2, (), (1, 1), 1), "guide": guide, "steps": 8}
    assert quiet_fit(**run, checkpoint=path, callback=lambda step, _: step == 3).run.interrupted
    assert_same(quiet_fit(**run, checkpoint=path), quiet_fit(**run))


@pytest.mark.slow
def test_the_schedule_resumes_and_a_finished_run_only_draws(path, monkeypatch):
    monkeypatch.setattr("inference.methods.svi.training.WINDOW_STEPS", 8)
    whole = quiet_fit(steps=None)
    assert whole.run.converged
    quiet_fit(steps=len(whole.trace) - 3, checkpoint=path)
    assert_same(quiet_fit(steps=None, checkpoint=path), whole)
    assert_same(quiet_fit(steps=None, checkpoint=path, callback=lambda *_: pytest.fail("took a step")), whole)


def test_ctrl_c_during_an_update_does_not_save_the_half_made_step(path, unbroken, intercepted):
    rates = []

    def interrupted(move, optimiser, rate):
        move(optimiser, rate)
        rates.append(rate)
        if len(rates) == 7:
            raise KeyboardInterrupt

    with intercepted("inference.methods.svi.optimiser.RowAdam.move", interrupted):
        assert quiet_fit(checkpoint=path).run.interrupted
    assert_same(quiet_fit(checkpoint=path), unbroken)


def test_a_run_without_a_seed_goes_on_with_the_checkpoints(path):
    first = quiet_fit(seed=None, steps=5, checkpoint=path)
    resumed = quiet_fit(seed=None, checkpoint=path)
    assert resumed.posterior.identical(quiet_fit(seed=first.seed).posterior)
    assert resumed.seed == first.seed


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"data": TABLE[::-1]}, "its data: the cells"),
        ({"data": TABLE[:5]}, "its data: the shape"),
        ({"model": AspectBernoulli(3)}, "its model: n_components is 2 there, and 3 here"),
        ({"model": AspectBernoulli(2, membership_prior=1)}, "its model: membership_prior"),
        ({"model": LogisticPCA(2)}, "its model: class"),
        ({"batch_size": 3}, "its settings: batch_size"),
        ({"guide": "low_rank"}, "its settings: guide"),
    ],
)
def test_a_checkpoint_of_another_run_is_refused_and_kept(change, words, written):
    before = written.read_bytes()
    with pytest.raises(ValueError, match=words):
        quiet_fit(checkpoint=written, **change)
    assert written.read_bytes() == before


def test_a_users_guide_with_other_parameters_is_refused(path):
    quiet_fit(steps=1, checkpoint=path, guide=lambda model: AutoNormal(model))
    with pytest.raises(ValueError, match="its guide"):
        quiet_fit(checkpoint=path, guide=lambda model: AutoDelta(model))


@pytest.mark.parametrize("damage", [lambda whole: whole[:-200], lambda _: b"", lambda _: b"site,genus\n"])
def test_a_damaged_or_foreign_file_is_refused(damage, written):
    written.write_bytes(damage(written.read_bytes()))
    with pytest.raises(ValueError, match="not a whole SVI checkpoint"):
        quiet_fit(checkpoint=written)


@pytest.mark.parametrize(
    ("entries", "words"),
    [({"ppl_models_checkpoint": 99}, "Upgrade"), ({"trace": np.array([{}])}, "not a whole SVI checkpoint")],
    ids=["newer", "pickled"],
)
def test_a_newer_or_pickled_file_is_refused(entries, words, written):
    with np.load(written) as archive:
        arrays = dict(archive)
    np.savez(written, **arrays | entries)
    with pytest.raises(ValueError, match=words):
        quiet_fit(checkpoint=written)
