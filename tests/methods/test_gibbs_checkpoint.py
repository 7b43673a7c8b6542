from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from inference import SVI, Gibbs, fit, load
from ppl_models import MCMM, AspectBernoulli, BernoulliMixture, BinaryMatrix, RepeatVisits

pytestmark = pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")

CELLS = AspectBernoulli(3, profile_prior=(0.3, 0.6), membership_prior=0.3).simulate(40, 24, seed=0).data
FACTS = pd.DataFrame({"site": np.arange(40) // 2, "hours": np.linspace(1, 3, 40)}, CELLS.observations)
FACTS["kind"] = ["a", "b", None, None] * 10
DATA = BinaryMatrix(CELLS, metadata=FACTS)
REBUILT = "chains went on from their last draws"
SHORT = Gibbs(chains=2, tune=6, draws=12, thin=3)
MODELS = {
    "aspects": AspectBernoulli(3),
    "effort": AspectBernoulli(3, phantoms=("absence",), effort="hours"),
    "mcmm": MCMM(2),
    "mixture": BernoulliMixture(2),
    "visits": RepeatVisits(AspectBernoulli(2), site="site", effort="hours"),
    "known": AspectBernoulli(4, "absence", covariates="hours", labels="kind"),
    "mcmm with covariates": MCMM(2, "noisy_or", covariates="hours"),
    "mixture with covariates": BernoulliMixture(2, covariates="hours"),
    "visits with covariates": RepeatVisits(AspectBernoulli(3, "absence", covariates="site")),
}


def run(method, model=MODELS["aspects"], data=DATA, seed=0):
    return fit(model, data, method, seed=seed, progress=False, n_jobs=1)


@pytest.fixture
def kill(ctrl_c_after_checkpoint):
    def run_until(method, model, is_time):
        with (
            ctrl_c_after_checkpoint(lambda record: is_time(record["sampling"])),
            pytest.raises(KeyboardInterrupt),
        ):
            run(method, model)

    return run_until


def assert_same_draws(first, second):
    xr.testing.assert_equal(first.posterior, second.posterior)
    xr.testing.assert_equal(first.sample_stats, second.sample_stats)


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_a_run_killed_in_warm_up_and_again_later_ends_with_the_same_draws(model, tmp_path, kill):
    method = replace(SHORT, checkpoint=tmp_path / "run.npz", checkpoint_every=4)
    kill(method, model, lambda state: state["n_tune"] == 2)
    kill(method, model, lambda state: state["n_kept"] == 6)
    resumed = run(method, model)
    assert REBUILT not in " ".join(resumed.run.notes)
    assert_same_draws(resumed, run(SHORT, model))


@pytest.mark.parametrize("name", ["aspects", "known", "mcmm with covariates"])
def test_so_do_the_samplers_that_skip_the_zeros(name, tmp_path, kill, monkeypatch):
    monkeypatch.setattr("inference.solvers.generic.solver.is_nearly_empty", lambda _: True)
    test_a_run_killed_in_warm_up_and_again_later_ends_with_the_same_draws(MODELS[name], tmp_path, kill)


def test_so_does_the_sampler_of_large_tables(tmp_path, kill, monkeypatch):
    monkeypatch.setattr("inference.solvers.aspect.solver.budget", lambda: 1000)
    method = replace(SHORT, checkpoint=tmp_path / "run.npz", checkpoint_every=4)
    kill(method, MODELS["aspects"], lambda state: state["n_kept"] == 6)
    assert_same_draws(run(method), run(SHORT))


@pytest.mark.slow
def test_and_a_run_killed_while_it_lengthens(tmp_path, kill):
    plain = Gibbs(chains=2, tune=0, draws=100)
    whole = run(plain)
    method = replace(plain, checkpoint=tmp_path / "run.npz", checkpoint_every=30)
    kill(method, MODELS["aspects"], lambda state: state["thin"] == whole.run.thin)
    assert whole.run.thin > run(replace(plain, draws=4)).run.thin
    assert_same_draws(run(method), whole)


def test_the_draws_would_differ_without_the_saved_state(tmp_path, kill, monkeypatch):
    method = replace(SHORT, checkpoint=tmp_path / "run.npz", checkpoint_every=4)
    kill(method, MODELS["aspects"], lambda state: state["n_kept"] == 6)
    monkeypatch.setattr("inference.methods.sampling._restored", lambda *_: True)
    assert not run(method).posterior.equals(run(SHORT).posterior)


def test_more_draws_extend_a_finished_run_under_its_own_seed(tmp_path):
    method = replace(SHORT, checkpoint=tmp_path / "run.npz")
    run(method)
    longer = run(replace(method, draws=20), seed=5)
    assert_same_draws(longer, run(replace(SHORT, draws=20)))
    assert longer.seed == 0
    assert "made with the seed 0" in " ".join(longer.run.notes)
    longer.save(tmp_path / "fit.nc")
    assert load(tmp_path / "fit.nc").method.checkpoint == str(tmp_path / "run.npz")


def test_more_thinning_keeps_the_draws_that_are_far_enough_apart(tmp_path):
    method = replace(SHORT, checkpoint=tmp_path / "run.npz")
    before, after = (run(each).trace.to_numpy() for each in (method, replace(method, thin=6)))
    np.testing.assert_array_equal(after[:6], before[1::2])
    assert after.shape == before.shape
    assert not np.isin(after[6:], before).any()


def test_a_checkpoint_of_another_sampler_goes_on_from_its_last_draws(tmp_path):
    method = replace(SHORT, checkpoint=tmp_path / "run.npz")
    before = run(method)
    with np.load(method.checkpoint, allow_pickle=False) as file:
        entries = dict(file)
    np.savez(method.checkpoint, **{name.replace("/chances", "/odds"): each for name, each in entries.items()})
    after = run(replace(method, draws=16))
    np.testing.assert_array_equal(after.trace[:12], before.trace)
    assert REBUILT in " ".join(after.run.notes)


def test_another_runs_checkpoint_is_refused_and_left_as_it_was(tmp_path):
    path = tmp_path / "run.npz"
    method = replace(SHORT, checkpoint=path)
    run(method)
    saved = path.read_bytes()
    for arguments, cause in [
        ((replace(method, chains=3),), "chains is 2 there"),
        ((replace(method, draws=5),), "draws is 12 there"),
        ((replace(method, thin=1),), "thin is 3 there"),
        ((method, AspectBernoulli(2)), "n_components is 3 there"),
        ((method, MODELS["aspects"], 1 - DATA.codes()), "its data"),
        ((SVI(checkpoint=path),), "Gibbs there, and SVI here"),
    ]:
        with pytest.raises(ValueError, match=cause):
            run(*arguments)
    assert path.read_bytes() == saved
    path.write_bytes(saved[:500])
    with pytest.raises(ValueError, match="not a whole Gibbs checkpoint"):
        run(method)
    with pytest.raises(ValueError, match="needs a file"):
        Gibbs(checkpoint_every=5)


@pytest.mark.parametrize("method", [SHORT, SVI(5, draws=5, restarts=1)], ids=["Gibbs", "SVI"])
@pytest.mark.parametrize(
    ("changed", "words"),
    [
        ({"hours": FACTS["hours"] * 0.5 + 1}, "the covariates have"),
        ({"site": FACTS["site"] % 3}, "the effort has"),
        ({"kind": ["a", None, "b", None] * 10}, "the labels have"),
    ],
)
def test_changed_facts_refuse_a_checkpoint_by_name(method, changed, words, tmp_path):
    model = AspectBernoulli(3, "absence", (1, 1), 1, covariates="hours", effort="site", labels="kind")
    method = replace(method, checkpoint=tmp_path / "run.npz")
    run(method, model)
    with pytest.raises(ValueError, match=f"its data: {words} changed"):
        run(method, model, BinaryMatrix(CELLS, metadata=FACTS.assign(**changed)))
