import numpy as np
import pytest
import xarray as xr
from scipy.signal import lfilter

from inference import Gibbs
from inference.diagnostics import convergence
from inference.diagnostics.agreement import Agreement, chain_groups
from inference.diagnostics.stability import _n_all_alike
from inference.methods import run_length
from inference.runtime.job import Job
from inference.solvers.aspect.chains import SummedChain
from ppl_models import AspectBernoulli, BinaryMatrix


@pytest.mark.arviz
def test_r_hat_and_ess_equal_those_of_arviz():
    import arviz as az

    rng = np.random.default_rng(0)
    chains = [lfilter([1], [1, -memory], rng.normal(size=(4, 301))) for memory in (-0.3, 0, 0.5, 0.9)]
    draws = np.stack([*chains, np.exp(3 * chains[2]), chains[1].round(), chains[1] + np.eye(4, 1) / 4], -1)
    dataset = xr.Dataset({"v": (("chain", "draw", "value"), draws)})
    np.testing.assert_allclose(convergence.r_hat(draws), az.rhat(dataset)["v"], rtol=1e-6)
    np.testing.assert_allclose(convergence.ess_bulk(draws), az.ess(dataset, method="bulk")["v"], rtol=0.01)
    tail = az.ess(dataset, method="tail", prob=(0.05, 0.95))["v"]
    np.testing.assert_allclose(convergence.ess_tail(draws), tail, rtol=0.01)


def test_chains_that_are_each_like_a_third_are_not_counted_as_alike():
    links = np.ones((4, 4), bool)
    links[0, 3] = links[3, 0] = False
    assert _n_all_alike(links) == 3


def test_slow_chains_are_told_from_chains_that_are_held_apart():
    rng = np.random.default_rng(0)
    memberships = rng.dirichlet(np.ones(3), 50) + rng.normal(0, 0.02, (4, 500, 50, 3))
    slow = lfilter([1], [1, -0.995], rng.normal(size=(4, 500, 300)), axis=1)
    assert chain_groups(memberships, slow) == [[0, 1, 2, 3]]
    fast = rng.normal(size=slow.shape)
    fast[2, :, 7] += 3
    assert chain_groups(memberships, fast) == [[0, 1, 3], [2]]


@pytest.mark.parametrize(
    ("found", "is_disputed", "needs_intervals", "thin"),
    [
        ((1.03, 200), False, True, 32),
        ((1.03, 200), False, False, 1),
        ((1.03, 200), True, False, 8),
        ((1.1, 60), False, False, 8),
        ((1.6, 7), False, True, 8),
        ((1.06, 80), False, True, 64),
    ],
    ids=[
        "to publish",
        "passes a comparison",
        "a disputed row",
        "fails a comparison",
        "hopeless",
        "nearly passes",
    ],
)
def test_chains_lengthen_only_while_it_can_serve(found, is_disputed, needs_intervals, thin, monkeypatch):
    monkeypatch.setattr(run_length, "disputed_rows", lambda _: np.array(is_disputed))
    monkeypatch.setattr(run_length, "agreement", lambda *_: Agreement(*found))
    monkeypatch.setattr(SummedChain, "sweep", lambda *_, **__: None)
    monkeypatch.setattr(run_length, "chain_groups", lambda *_: [[0, 1]])
    monkeypatch.setattr(
        run_length, "TARGET_R_HAT", (1.015, 1.015) if needs_intervals else run_length.TARGET_R_HAT
    )
    model, data = AspectBernoulli(2, profile_prior=(1, 1), membership_prior=1), BinaryMatrix(np.eye(10))
    job = Job(0, needs_intervals=needs_intervals)
    assert Gibbs(2, 0, 100).run(model.bind(data), job).run.thin == thin


def test_a_trial_run_sets_the_length_under_one_progress_bar(monkeypatch, capsys):
    """The chains pass from five sweeps a draw on, which doubling would reach at the third try, with eight."""
    thins = []
    monkeypatch.setattr(SummedChain, "sweep", lambda _, thin, **__: thins.append(thin))
    monkeypatch.setattr(run_length, "agreement", lambda *_: Agreement(1.01, 24.0 * thins[-1]))
    monkeypatch.setattr("inference.runtime.job.SECONDS_BETWEEN_LINES", 0)
    model, data = AspectBernoulli(2, profile_prior=(1, 1), membership_prior=1), BinaryMatrix(np.eye(10))
    Gibbs(2, 0, 100).run(model.bind(data), Job(0, show_progress=True))
    lines = [line for line in capsys.readouterr().err.splitlines() if line.startswith("Sampling")]
    assert set(thins) == {1, 6}
    assert lines.count("Sampling") == 1
    assert lines[1].endswith("trial run")
    assert lines[-1].endswith("100% done, about 0:00:00 left, 6 sweeps a draw")
