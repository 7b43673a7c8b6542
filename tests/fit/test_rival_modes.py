import re
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import betaln

from inference import EM, SVI, Fit, Gibbs, fit, load, report, stability, top_attributes
from ppl_models import AspectBernoulli, BernoulliMixture, LogisticPCA

pytestmark = pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")

MODEL = BernoulliMixture(3, profile_prior=(1, 1), membership_prior=1)
# Four groups of rows for three components. The first stands far apart, and the others lie along a line.
GROUPS = np.repeat(np.arange(4), (40, 20, 20, 10))
BLOCKS = np.array([[1, 1, 0, 0, 0, 0], [0, 0, 1, 1, 0, 0], [0, 0, 0, 1, 1, 0], [0, 0, 0, 0, 1, 1]])
CELLS = np.random.default_rng(0).random((90, 60)) < 0.05 + 0.9 * BLOCKS.repeat(10, 1)[GROUPS]
BETTER, WORSE = [0, 1, 2, 2], [0, 1, 1, 2]


def quiet(model, data, method, seed=0):
    return fit(model, data, method, seed=seed, progress=False, n_jobs=1)


@pytest.fixture(scope="module")
def divided():
    """Chains 0 and 2 are started in one mode, and chains 1 and 3 in a poorer one."""

    def start(index):
        classes = np.array([BETTER, WORSE][index % 2])[GROUPS]
        profiles = np.array([CELLS[classes == k].mean(0) for k in range(3)]).clip(0.01, 0.99)
        return {"profiles": profiles, "weights": np.bincount(classes) / len(classes)}

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("inference.methods.gibbs.chain_starts", lambda *_: (list(map(start, range(4))), ()))
        return quiet(MODEL, CELLS, Gibbs(tune=20, draws=200, thin=1))


def test_the_verdict_names_the_modes_the_better_one_and_the_next_call(divided):
    [problem] = divided.diagnostics().problems
    assert "different modes, grouped as [0, 2] and [1, 3]" in problem
    assert re.search(r"0\.\d+ for \[0, 2\], 0\.\d+ for \[1, 3\]", problem)
    assert "result.select_chains([0, 2])" in problem
    assert "All chains share component 0," in problem


def test_the_modes_weights_are_those_of_the_best_blend_of_exact_predictions(divided):
    [problem] = divided.diagnostics().problems
    chances = []
    for classes in np.array([BETTER, WORSE])[:, GROUPS]:
        same = classes[:, None] == classes
        ones = (same @ CELLS.astype(int) - CELLS + 1) / (same.sum(1, keepdims=True) + 1)
        chances.append(np.where(CELLS, ones, 1 - ones).ravel())
    grid = np.linspace(0, 1, 101)
    best = np.log(np.c_[grid, 1 - grid] @ chances).sum(1).argmax()
    assert 10 < best < 90
    assert int(re.search(r"(\d+)% to \[0, 2\]", problem)[1]) == pytest.approx(best, abs=3)


def test_a_modes_score_is_its_exact_leave_one_out_loss(divided):
    [problem] = divided.diagnostics().problems
    scores = re.search(r"(0\.\d+) for \[0, 2\], (0\.\d+) for \[1, 3\]", problem).groups()
    for score, merged in zip(scores, (BETTER, WORSE), strict=True):
        classes, loss = np.array(merged)[GROUPS], 0
        for cells in (CELLS[classes == k] for k in range(3)):
            ones, zeros = 1 + cells.sum(0), 1 + (~cells).sum(0)
            loss += (betaln(ones - cells, zeros - ~cells) - betaln(ones, zeros)).sum()
        # The loss on the fit's own cells is 10% lower.
        assert float(score) == pytest.approx(loss / CELLS.size, rel=0.02)


@pytest.mark.slow
def test_the_shared_component_is_stable_and_gets_intervals(divided, tmp_path):
    found = stability(divided)
    assert found["stable"].tolist() == [True, False, False]
    assert found["found_in"].tolist() == [4, 2, 2]
    summary = divided.summary("profiles", stable_only=True)
    assert list(summary.index) == [f"profiles[0, {column}]" for column in range(60)]
    assert summary["r_hat"].max() < 1.05 < divided.summary("profiles")["r_hat"].max()
    best = summary.iloc[top_attributes(divided, 1, by="distinctiveness")["attribute"][0]]
    interval = f"{best['estimate']:.2f} ({best['lower']:.2f} to {best['upper']:.2f})"
    assert interval in repr(divided)
    assert interval in divided._repr_html_()
    assert "leading attributes, with 90% intervals" in report(divided, tmp_path / "page.html").read_text()


@pytest.mark.slow
def test_selected_chains_are_a_converged_fit_that_says_so_when_loaded(divided, tmp_path):
    before = divided.posterior.copy(deep=True)
    divided.select_chains([3, 1]).save(tmp_path / "fit.nc")
    part = load(tmp_path / "fit.nc")
    assert divided.posterior.equals(before)
    assert part.diagnostics().ok
    assert "Chains [3, 1] were selected from 4" in str(part.diagnostics())
    assert stability(part)["stable"].all()
    np.testing.assert_array_equal(part.trace, divided.trace[[3, 1]])
    classes = part.params["memberships"].to_numpy().argmax(1)
    np.testing.assert_array_equal(classes[:, None] == classes, np.equal.outer(*[np.array(WORSE)[GROUPS]] * 2))
    assert part.select_chains([1]).run.selected_chains == (1,)
    assert ".select_chains([3, 1])" in report(part, tmp_path / "page.html").read_text()


def test_names_follow_their_components_into_a_selection(divided):
    part = divided.rename_components({0: "apart"}).select_chains([1, 3])
    np.testing.assert_allclose(part.params["memberships"].sel(component="apart"), GROUPS == 0, atol=0.01)


@pytest.mark.parametrize("chains", [[], [4], [-1], [0, 0], [True], "01", [0.0]])
def test_bad_selections_are_refused(divided, chains):
    with pytest.raises(ValueError, match="from 0 to 3"):
        divided.select_chains(chains)


def test_what_has_nothing_to_compare_says_so(by_em, divided):
    with pytest.raises(ValueError, match="no chains"):
        by_em.select_chains([0])
    with pytest.raises(ValueError, match="at least two"):
        stability(divided.select_chains([0]))


def test_slow_mixing_is_answered_with_a_longer_run(sites):
    result = quiet(AspectBernoulli(3), sites, Gibbs(draws=150, thin=1))
    slow = replace(result.run, min_ess=200.0, priors_ess=80.0)
    [problem] = replace(result, run=slow).diagnostics().problems
    assert "mix slowly" in problem
    assert "thin=4" in problem


def test_the_learned_priors_must_converge_too(by_gibbs):
    learned = by_gibbs.summary(list(by_gibbs.priors))
    assert by_gibbs.run.priors_r_hat == pytest.approx(learned["r_hat"].max())
    draws = {name: value.to_numpy().copy() for name, value in by_gibbs.posterior.items()}
    draws["membership_alpha"][0] *= 3
    apart = Fit.from_draws(by_gibbs.model, by_gibbs.data, draws)
    assert by_gibbs.run.converged
    assert not apart.run.converged
    [problem] = apart.diagnostics().problems
    assert f"the learned priors' are {apart.run.priors_r_hat:.3f}" in problem


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (AspectBernoulli(3), EM()),
        (AspectBernoulli(3), SVI(steps=50, draws=5)),
        (LogisticPCA(2), SVI(steps=5, restarts=2)),
    ],
)
def test_restarts_that_agree_are_stable_after_saving_too(sites, model, method, tmp_path):
    result = quiet(model, sites, method)
    result.save(tmp_path / "fit.nc")
    assert stability(result)["stable"].all()
    assert stability(load(tmp_path / "fit.nc")).equals(stability(result))


def test_restarts_that_differ_share_only_the_group_that_stands_apart():
    groups = np.repeat(np.arange(6), (15, 20, 20, 20, 20, 20))
    blocks = np.eye(6).repeat((60, 6, 6, 6, 6, 6), 1)
    cells = np.random.default_rng(0).random((115, 90)) < 0.03 + 0.9 * blocks[groups]
    result = quiet(BernoulliMixture(3), cells, EM(draws=0))
    apart = result.params["memberships"].to_numpy()[0].argmax()
    assert stability(result)["stable"][apart]
    assert not stability(result)["stable"].all()


@pytest.mark.parametrize("method", [EM(draws=0), Gibbs(tune=50, draws=100, thin=2)])
def test_nothing_is_stable_in_noise(method):
    rng = np.random.default_rng(0)
    result = quiet(AspectBernoulli(2), rng.random((120, 30)) < rng.uniform(0.1, 0.6, 30), method)
    assert not stability(result)["stable"].any()
    with pytest.raises(ValueError, match="No component is stable"):
        result.summary(stable_only=True)


@pytest.mark.parametrize("n_visiting", [3, 4])
def test_a_row_that_one_chain_never_puts_in_a_component_makes_it_unstable(n_visiting):
    rng, model = np.random.default_rng(0), AspectBernoulli(3, (), (1, 1), 1)
    profiles, pure = 0.05 + 0.85 * np.eye(3).repeat(10, 1), np.eye(3).repeat([40, 30, 20], 0)
    shares = rng.gamma(1 + 40 * pure, size=(4, 200, 90, 3))
    visits = (rng.random((4, 200)) < 0.13) & (np.arange(4) < n_visiting)[:, None]
    shares[visits, 0] = shares[visits, 0, ::-1]
    draws = {
        "profiles": rng.beta(200 * profiles, 200 * (1 - profiles), (4, 200, 3, 30)),
        "memberships": shares / shares.sum(3, keepdims=True),
    }
    cells = rng.random((90, 30)) < pure @ profiles
    cells[0] = np.arange(30) // 5 % 5 == 0
    result = Fit.from_draws(model, cells, {name: torch.tensor(each) for name, each in draws.items()})
    assert result.run.max_r_hat < 1.05
    assert result.run.converged == result.diagnostics().ok == (n_visiting == 4)
    assert list(stability(result)["stable"]) == [True, True, n_visiting == 4]
    assert ("disagree on row 0:" in "".join(result.diagnostics().problems)) == (n_visiting == 3)
