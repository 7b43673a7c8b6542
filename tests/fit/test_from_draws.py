"""The way back from a user's own Pyro script."""

from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pyro
import pytest
import torch
from pyro import poutine
from pyro.infer import MCMC, NUTS, Predictive
from pyro.infer.autoguide import AutoNormal

from inference import Fit, denoise, effects, load, plots, report
from ppl_models import MCMM, AspectBernoulli, BernoulliMixture, BinaryMatrix, LogisticPCA, RepeatVisits

MODEL = AspectBernoulli(3, "absence", (1, 1), 1)
ROWS = pd.DataFrame({"site": np.arange(10) // 2, "elev": np.arange(10) // 2, "hours": np.arange(10) % 3})
DATA = BinaryMatrix(MODEL.simulate(10, 6, seed=0).data, metadata=ROWS)
MODELS = {
    "phantom": MODEL,
    "one component": AspectBernoulli(1),
    "terms": AspectBernoulli(3, "absence", covariates="elev", effort="hours"),
    "mixture": BernoulliMixture(2, covariates="elev"),
    "mcmm": MCMM(2, "noisy_or"),
    "pca": LogisticPCA(2),
    "visits": RepeatVisits(AspectBernoulli(2, covariates="elev"), effort="hours"),
}


@pytest.fixture(autouse=True)
def isolated_pyro():
    with pyro.get_param_store().scope(), poutine.seed(rng_seed=0):
        yield


def guides_draws(program, parallel=False, n_draws=6):
    guide = AutoNormal(program)
    guide(DATA)
    return Predictive(program, guide=guide, num_samples=n_draws, parallel=parallel)(DATA)


@pytest.mark.parametrize(("learns", "parallel"), [(False, False), (True, True)])
@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_predictives_draws_give_a_fit_with_the_same_likelihoods(model, learns, parallel):
    program = model.hierarchical if learns else model
    draws = guides_draws(program, parallel)
    result = Fit.from_draws(model, DATA, draws)
    sites = {name: each[3] for name, each in draws.items() if name != "x"}
    trace = poutine.trace(poutine.condition(program, sites)).get_trace(DATA)
    expected = trace.log_prob_sum(lambda name, _: name == "x").item()
    assert result.sample_stats["total_log_likelihood"][0, 3] == pytest.approx(expected, rel=1e-4)
    assert set(result.posterior) == draws.keys() - {"x"} | {"memberships"}
    assert "fitted to" in repr(result)
    assert result.predict(BinaryMatrix(1 - DATA.codes()[:2], metadata=ROWS[:2])).notna().all(axis=None)
    if "covariate_effect" in draws:
        assert effects(result, "elev").notna().all(axis=None)


def test_switched_components_are_aligned_and_the_users_tensors_left_alone():
    model = AspectBernoulli(2)
    profiles, shares = torch.tensor([[0.9] * 6, [0.1] * 6]), torch.tensor([[0.3, 0.7]] * 10)
    draws = {
        "profiles": torch.stack([profiles, profiles.flip(0)]),
        "memberships": torch.stack([shares, shares.flip(1)]),
    }
    result = Fit.from_draws(model, DATA, draws)
    np.testing.assert_allclose(result.params["profiles"], profiles.flip(0))
    assert torch.equal(draws["profiles"], torch.stack([profiles, profiles.flip(0)]))


@pytest.fixture(scope="module")
def chains():
    found = []
    for seed in range(2):
        with poutine.seed(rng_seed=seed):
            kernel = NUTS(MODEL, step_size=0.2, adapt_step_size=False, max_tree_depth=3)
            found.append(MCMC(kernel, num_samples=12, warmup_steps=0, disable_progbar=True))
            found[-1].run(DATA)
    return found


def test_mcmcs_draws_are_taken_with_or_without_their_chains(chains):
    flat, grouped = (
        Fit.from_draws(MODEL, DATA, chains[0].get_samples(group_by_chain=each)) for each in (False, True)
    )
    assert flat.posterior.equals(grouped.posterior)
    assert flat.posterior["profiles"].shape == (1, 12, 3, 6)


@pytest.mark.slow
@pytest.mark.arviz
@pytest.mark.parametrize("n_chains", [1, 2])
def test_everything_works_on_such_a_fit(chains, n_chains, tmp_path):
    import arviz

    each = [chain.get_samples(group_by_chain=True) for chain in chains[:n_chains]]
    result = Fit.from_draws(MODEL, DATA, {name: torch.cat([one[name] for one in each]) for name in each[0]})
    assert ("r_hat" in result.summary()) == (not result.run.converged) == (n_chains == 2)
    assert (denoise(result).to_numpy() >= DATA.codes()).all()
    plots.profiles(result)
    plots.trace(result)
    plt.close("all")
    report(result, tmp_path / "report.html")
    assert "our own Pyro script" in (tmp_path / "report.html").read_text()
    assert len(arviz.summary(result.to_arviz(log_likelihood=True), var_names="profiles", kind="stats")) == 18
    result.save(tmp_path / "fit.nc")
    loaded = load(tmp_path / "fit.nc")
    assert loaded.posterior.equals(result.posterior)
    assert denoise(loaded).equals(denoise(result))


def test_draws_that_do_not_suit_are_refused():
    draws = guides_draws(MODEL)
    for changed, words in [
        (draws["profiles"], "must be a dict"),
        ({"profiles": draws["profiles"]}, r"lacks the sites \['memberships'\]"),
        (draws | {"memberships": draws["memberships"][:, :4]}, "not for a mini-batch"),
        (draws | {"profiles": draws["profiles"][:3]}, "differ in their numbers"),
        (draws | {"profiles": draws["profiles"] + 1}, "outside its range"),
        (draws | {"profiles": draws["profiles"] * torch.nan}, "outside its range"),
        ({name: each[:0] for name, each in draws.items()}, "no draw"),
    ]:
        with pytest.raises(ValueError, match=words):
            Fit.from_draws(MODEL, DATA, changed)
    with pytest.raises(ValueError, match="have the shape"):
        Fit.from_draws(replace(MODEL, phantoms=()), DATA, draws)
    with pytest.raises(ValueError, match="must be a model"):
        Fit.from_draws(MODEL.hierarchical, DATA, draws)
