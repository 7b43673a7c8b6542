from dataclasses import dataclass
from functools import partial

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.infer.autoguide import AutoDiagonalNormal, AutoLowRankMultivariateNormal, AutoNormal
from pyro.poutine.runtime import _PYRO_STACK
from scipy import sparse, stats
from scipy.special import betaln

from inference import SVI, ConvergenceWarning, fit, load
from ppl_models import MCMM, AspectBernoulli, BernoulliMixture, LogisticPCA

pytestmark = pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")

MODEL = AspectBernoulli(2, profile_prior=(0.5, 0.5), membership_prior=0.5)
DATA, TRUTH = MODEL.simulate(30, 40, seed=0)


def quiet_fit(model=MODEL, data=DATA, seed=0, n_jobs=1, **settings):
    method = SVI(**{"restarts": 1, "draws": 100} | settings)
    return fit(model, data, method, seed=seed, progress=False, n_jobs=n_jobs)


def error_of(result):
    """The mean error of P(x = 1), as a share of that of the column means."""
    truth = TRUTH["memberships"] @ TRUTH["profiles"]
    return np.abs(result.predict().to_numpy() - truth).mean() / np.abs(DATA.codes().mean(0) - truth).mean()


@pytest.mark.slow
@pytest.mark.parametrize("batch_size", [None, 20])
def test_it_stops_by_itself_at_a_conjugate_posterior(batch_size):
    x = (np.random.default_rng(0).random((60, 30)) < np.linspace(0.2, 0.8, 30)).astype(float)
    x[:15, ::2] = np.nan
    model = AspectBernoulli(1, profile_prior=(2, 3), membership_prior=1)
    result = quiet_fit(model, x, batch_size=batch_size, draws=1000)
    exact = stats.beta(2 + (x == 1).sum(0), 3 + (x == 0).sum(0))
    draws = result.posterior["profiles"].to_numpy()[0, :, 0]
    assert result.run.converged
    assert result.run.kind == "variational"
    assert np.abs((draws.mean(0) - exact.mean()) / exact.std()).mean() < 0.15
    assert np.mean(draws.std(0) / exact.std()) == pytest.approx(1, abs=0.07)
    evidence = (betaln(*exact.args) - betaln(2, 3)).sum()
    assert result.trace[0].tail(99).mean() == pytest.approx(evidence, abs=1.5)


@pytest.mark.long
def test_intervals_cover_the_truth_on_a_table_from_the_prior():
    model = AspectBernoulli(4, profile_prior=(0.5, 0.5), membership_prior=0.5)
    data, truth = model.simulate(200, 100, seed=0)
    result = quiet_fit(model, data, restarts=None, draws=None)
    order = np.square(truth["profiles"][:, None] - result.params["profiles"].to_numpy()).sum(-1).argmin(1)
    assert sorted(order) == [0, 1, 2, 3]
    for name, value in truth.items():
        low, high = result.posterior[name].isel(component=order).quantile([0.05, 0.95], ("chain", "draw"))
        assert 0.82 <= ((low <= value) & (value <= high)).mean() <= 0.95, name


@pytest.mark.parametrize("guide", ["normal", "low_rank", "amortized", AutoNormal])
@pytest.mark.parametrize(
    "model",
    [
        AspectBernoulli(3, ("presence",), (0.5, 0.5), 0.5),
        MCMM(3, "noisy_or", 0.5, 0.5),
        BernoulliMixture(3, (0.5, 0.5), 1),
        LogisticPCA(3),
    ],
    ids=lambda model: type(model).__name__,
)
def test_every_guide_fits_every_model_on_an_awkward_table(model, guide):
    table = [[1, 0, np.nan, 1], [np.nan] * 4]
    result = quiet_fit(model, table, steps=3, batch_size=1, draws=2, guide=guide)
    assert result.posterior["profiles"].shape == (1, 2, 3, 4)
    assert result.posterior["memberships"].shape == (1, 2, 2, 3)
    assert len(result.trace) == 3
    assert np.isfinite(result.trace[0]).all()
    assert result.predict().stack().between(0, 1).all()


def hand_written(data):
    n_rows, n_columns = data.shape
    positive = dist.constraints.positive
    counts = pyro.param("counts", lambda: 1 + torch.rand(2, 2, n_columns), constraint=positive)
    uses = pyro.param("uses", torch.ones(n_rows, 2), constraint=positive)
    pyro.sample("profiles", dist.Beta(*counts).to_event(2))
    with pyro.plate("observation", n_rows) as rows:
        pyro.sample("memberships", dist.Dirichlet(uses[rows]))


@pytest.mark.parametrize(
    ("guide", "batch_size", "steps"),
    [(hand_written, 15, 150), (partial(AutoLowRankMultivariateNormal, rank=2), None, 60)],
)
def test_a_users_guide_learns(guide, batch_size, steps):
    assert error_of(quiet_fit(guide=guide, batch_size=batch_size, steps=steps)) < 0.75


class KeepsItsWeights(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.logits = torch.nn.Parameter(torch.zeros(2, 40))

    def forward(self, data):
        pyro.module("guide", self)
        pyro.sample("profiles", dist.Beta(self.logits.exp(), 1).to_event(2))
        with pyro.plate("observation", len(data)):
            pyro.sample("memberships", dist.Dirichlet(torch.ones(2)))


def test_a_guide_that_keeps_parameters_starts_afresh_in_each_fit():
    guide = KeepsItsWeights()
    first, second, shorter = (quiet_fit(guide=guide, batch_size=10, steps=steps) for steps in (3, 3, 1))
    assert first.posterior.identical(second.posterior)
    assert not first.posterior.equals(shorter.posterior)


def ignores_the_batch(data):
    pyro.sample("profiles", dist.Beta(torch.ones(2, 40), 1).to_event(2))
    pyro.sample("memberships", dist.Dirichlet(torch.ones(30, 2)))


@pytest.mark.parametrize(
    ("guide", "words"),
    [
        (AutoDiagonalNormal, "cannot use mini-batches"),
        (ignores_the_batch, r"'memberships' has shape \(30, 2\)"),
        (lambda data: None, "no site 'profiles'"),
        (AutoNormal(MODEL), "already made"),
    ],
)
def test_a_guide_that_does_not_match_is_refused(guide, words):
    with pytest.raises(ValueError, match=words):
        quiet_fit(guide=guide, batch_size=10)


def test_a_saved_fit_names_the_users_guide_and_will_not_run_without_it(tmp_path):
    result = quiet_fit(guide=hand_written, steps=2, callback=lambda *_: None, checkpoint=tmp_path / "run.npz")
    result.save(tmp_path / "fit.nc")
    method = load(tmp_path / "fit.nc").method
    assert "hand_written" in method.guide
    assert method.checkpoint == str(tmp_path / "run.npz")
    with pytest.raises(ValueError, match="Pass the guide again"):
        fit(MODEL, DATA, method)


def test_the_callback_sees_each_step_and_may_stop_the_run():
    seen = []
    with pytest.warns(ConvergenceWarning, match="interrupted"):
        result = quiet_fit(callback=lambda step, elbo: seen.append((step, elbo)) or step == 5 or step % 2)
    assert seen == list(enumerate(result.trace[0], 1))
    assert len(seen) == 5
    assert result.run.interrupted


def test_running_out_of_steps_warns():
    with pytest.warns(ConvergenceWarning, match="Raise steps"):
        assert not quiet_fit(steps=3).run.interrupted


def test_ctrl_c_inside_a_step_returns_the_fit_so_far(intercepted):
    def interrupted(observe, guide, params, batch):
        if batch.step == 6:
            raise KeyboardInterrupt
        observe(guide, params, batch)

    with intercepted("inference.methods.svi.guide.Guide._observe", interrupted):
        result = quiet_fit()
    assert result.run.interrupted
    assert not _PYRO_STACK
    assert result.posterior.identical(quiet_fit(callback=lambda step, _: step == 6).posterior)


@dataclass(frozen=True)
class Fragile(LogisticPCA):
    limit: float = 0.0

    def probability(self, params):
        return super().probability(params) + 0 * (self.limit - params["intercept"].abs().max()).sqrt()


def test_steps_that_are_not_finite_are_skipped_and_noted():
    result = quiet_fit(Fragile(1, limit=0.8), [[0.0], [1.0]], steps=40)
    assert len(result.trace) < 40
    assert np.isfinite(result.trace[0]).all()
    assert f"skipped {40 - len(result.trace)} of 40 steps" in result.run.notes[0]


@pytest.mark.slow
def test_a_diverging_run_begins_again_more_slowly():
    result = quiet_fit(learning_rate=300, steps=500)
    assert "began again" in result.run.notes[-1]
    assert np.isfinite(result.posterior.to_array()).all()


def test_a_run_that_cannot_recover_says_so(monkeypatch):
    monkeypatch.setattr("inference.methods.svi.guide.Guide._weight", lambda *_: 1e308)
    with pytest.raises(FloatingPointError, match="broke down"):
        quiet_fit()


def test_the_seed_alone_decides_the_result_and_global_state_is_left_alone():
    with pyro.get_param_store().scope():
        pyro.param("weights.profiles", torch.zeros(1))
        state = torch.get_rng_state()
        first = quiet_fit(steps=5, restarts=2, batch_size=10)
        assert torch.equal(torch.get_rng_state(), state)
        assert list(pyro.get_param_store().keys()) == ["weights.profiles"]
    assert torch.get_default_dtype() == torch.float32
    assert pyro.settings.get("validate_infer")
    assert len(first.run.restart_objectives) == 2
    second = quiet_fit(steps=5, restarts=2, batch_size=10, n_jobs=2, callback=lambda *_: torch.rand(1))
    assert first.posterior.identical(second.posterior)
    assert not first.posterior.equals(quiet_fit(steps=5, restarts=2, batch_size=10, seed=1).posterior)


def test_no_draws_still_gives_the_mean():
    result = quiet_fit(steps=5, draws=0)
    assert result.run.kind == "point"
    np.testing.assert_allclose(
        result.params["profiles"], quiet_fit(callback=lambda step, _: step == 5).params["profiles"], atol=1e-6
    )


def test_the_plain_torch_path_fits():
    assert error_of(quiet_fit(steps=60, compiled=False)) < 0.75


@pytest.mark.parametrize("storage", ["sparse", "dask"])
def test_a_large_table_starts_from_some_rows_and_goes_in_batches(storage, monkeypatch):
    monkeypatch.setattr("inference.methods.svi.start.SEARCH_ROWS", (20, 20))
    codes = DATA.codes()
    data = (
        sparse.csr_array(codes)
        if storage == "sparse"
        else pytest.importorskip("dask.array").from_array(codes, 7)
    )
    result = quiet_fit(data=data, steps=60, batch_size=10)
    assert "on 20 of the rows" in result.run.notes[0]
    assert error_of(result) < 0.75


@pytest.mark.parametrize(
    "bad",
    [
        {"steps": 0},
        {"batch_size": 0.5},
        {"draws": -1},
        {"checkpoint": 3},
        {"checkpoint_every": 10},
        {"guide": "flow"},
        {"callback": "print"},
        {"learning_rate": 0},
        {"tolerance": -1},
        {"device": "quantum"},
    ],
)
def test_bad_settings_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        SVI(**bad)


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_a_missing_gpu_is_named():
    with pytest.raises(ValueError, match="needs a GPU"):
        quiet_fit(device="cuda")
