import itertools
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pyro
import pytest
import torch
from scipy.special import betaln, gammaln, softmax

from inference import NUTS, Gibbs, fit, load
from ppl_models import MCMM, AspectBernoulli, BernoulliMixture, BinaryMatrix, LogisticPCA, RepeatVisits

pytestmark = pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")

TABLE = np.array([[1, 1, 0], [0, np.nan, 0]])


def quiet_fit(model, method, data=TABLE):
    return fit(model, data, method, seed=0, progress=False, n_jobs=1)


def exact_probability(x, alpha, beta, gamma):
    """The posterior mean of P(x = 1) with two aspects, by summing over every cell's aspect."""
    cells = np.argwhere(~np.isnan(x))
    log_weights, means = [], []
    for aspects in itertools.product(range(2), repeat=len(cells)):
        uses, counts = np.full((len(x), 2), gamma), np.zeros((2, 2, x.shape[1]))
        for (row, column), aspect in zip(cells, aspects, strict=True):
            uses[row, aspect] += 1
            counts[int(x[row, column]), aspect, column] += 1
        ones, zeros = alpha + counts[1], beta + counts[0]
        log_weights.append(gammaln(uses).sum() + betaln(ones, zeros).sum())
        means.append(uses / uses.sum(1, keepdims=True) @ (ones / (ones + zeros)))
    return np.tensordot(softmax(log_weights), means, 1)


@pytest.mark.long
def test_draws_match_an_exactly_solved_posterior(ess):
    model = AspectBernoulli(2, profile_prior=(1.5, 1.0), membership_prior=0.8)
    result = quiet_fit(model, NUTS(chains=1, tune=80, draws=300))
    draws = result.posterior["memberships"].to_numpy() @ result.posterior["profiles"].to_numpy()
    error = draws.std((0, 1)) / np.sqrt(ess(draws.reshape(300, -1))).reshape(TABLE.shape)
    exact = exact_probability(TABLE, 1.5, 1.0, 0.8)
    assert (np.abs(draws.mean((0, 1)) - exact) < 4 * error).all()
    # The bound is tight enough to tell the posterior from the prior.
    assert (np.abs(1.5 / 2.5 - exact) > 8 * error).any()


@pytest.mark.parametrize(
    "model",
    [
        AspectBernoulli(3, phantoms=("absence",), profile_prior=(1, 1), membership_prior=1),
        MCMM(2, profile_prior=1, membership_prior=1),
        BernoulliMixture(2, profile_prior=(1, 1), membership_prior=1),
        LogisticPCA(2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_every_model_gives_chains_with_their_own_log_likelihood(model, tmp_path):
    before = torch.get_rng_state(), torch.get_num_threads()
    result = quiet_fit(model, NUTS(2, 3, 3, max_tree_depth=2))
    assert torch.equal(torch.get_rng_state(), before[0])
    assert torch.get_num_threads() == before[1]
    assert result.run.kind == "mcmc"
    draws = {name: torch.tensor(value.to_numpy()).double() for name, value in result.posterior.items()}
    expected = model.row_log_likelihood(draws, torch.tensor(TABLE)).sum(-1)
    np.testing.assert_allclose(result.sample_stats["total_log_likelihood"], expected, atol=1e-3)
    assert not np.allclose(*expected)
    result.save(tmp_path / "fit.nc")
    assert load(tmp_path / "fit.nc").method == result.method


class Cliff(LogisticPCA):
    def observe(self, params, x):
        pyro.factor("cliff", -1e6 * params["memberships"].square().sum(-1).sub(2).relu())


def test_divergences_are_reported():
    result = quiet_fit(Cliff(1), NUTS(1, 20, 20, max_tree_depth=4))
    assert result.sample_stats["diverging"].dtype == bool
    assert any("divergences" in problem for problem in result.diagnostics().problems)


NOTEBOOK = """
import warnings
from inference import NUTS, Gibbs, fit
from ppl_models import LogisticPCA

class Mine(LogisticPCA):
    def probability(self, params):
        return 0.1 + 0.8 * super().probability(params)

warnings.simplefilter("ignore")
method = NUTS(2, 20, 30, max_tree_depth=3)
alone = fit(Mine(1), [[1, 0, 1], [0, 0, 1]], method, seed=3, n_jobs=1, progress=False)
spread = fit(Mine(1), [[1, 0, 1], [0, 0, 1]], method, seed=3, n_jobs=2)
print(alone.posterior.identical(spread.posterior))
"""


@pytest.mark.long
def test_processes_take_an_interactive_model_show_progress_and_change_nothing():
    done = subprocess.run([sys.executable, "-c", NOTEBOOK], capture_output=True, text=True, timeout=300)
    assert done.stdout.strip() == "True", done.stderr
    assert re.search(r"Sampling: +[1-9]\d*%", done.stderr)


@pytest.mark.parametrize(
    "bad", [{"chains": 0}, {"tune": -1}, {"draws": 0}, {"target_accept": 1}, {"max_tree_depth": 0.5}]
)
def test_bad_settings_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        NUTS(**bad)


def test_a_table_too_large_for_one_gradient_is_refused(monkeypatch):
    monkeypatch.setenv("PPL_MODELS_MEMORY_GB", "0.001")
    with pytest.raises(ValueError, match=r"whole table.*Use SVI"):
        quiet_fit(LogisticPCA(2), NUTS(1, 1, 1), np.eye(200))


SMALL = np.array([[1, 1, 0], [1, 1, np.nan], [0, 0, 1], [1, 0, 0]])


@pytest.mark.long
@pytest.mark.parametrize(
    "model",
    [
        # Short paths do not enter the funnel of small concentrations. The next test has those.
        AspectBernoulli(3, "absence", membership_prior=1.0),
        MCMM(2),
        BernoulliMixture(2),
        RepeatVisits(AspectBernoulli(1), "site"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_with_the_priors_unset_nuts_and_gibbs_sample_one_posterior(model, ess):
    data = BinaryMatrix(SMALL, metadata=pd.DataFrame({"site": [0, 0, 1, 1]}))
    found = []
    # A shorter run of NUTS has under ten effective draws of some values, too few to estimate their error.
    for method in NUTS(1, 200, 600, max_tree_depth=5), Gibbs(1, 100, 1000, thin=4):
        result = quiet_fit(model, method, data)
        draws = {name: value.to_numpy()[0].astype(float) for name, value in result.posterior.items()}
        chances = result.bound.community.probability(
            {name: torch.tensor(value) for name, value in draws.items()}
        )
        # Neither these nor the means over components depend on the components' order.
        columns = [chances.flatten(1).numpy(), result.sample_stats["total_log_likelihood"].to_numpy().T]
        for name in sorted(result.bound.learned):
            free = draws[name] if name == "profile_level" else np.log(draws[name])
            columns.append(free.reshape(len(chances), -1).mean(1, keepdims=True))
        values = np.hstack(columns)
        found.append((values.mean(0), values.var(0) / ess(values).clip(min=len(values) / 20)))
    (by_nuts, nuts_variance), (by_gibbs, gibbs_variance) = found
    assert np.abs((by_nuts - by_gibbs) / np.sqrt(nuts_variance + gibbs_variance)).max() < 4


@pytest.mark.slow
def test_gibbs_matches_importance_sampling_in_the_funnel_of_the_shares_concentrations(ess):
    rng, size = np.random.default_rng(0), 400_000
    logs = rng.normal(np.log(0.3), 2, (size, 1, 4))
    shapes = np.broadcast_to(np.exp(logs), (size, len(SMALL), 4))
    gammas = np.log(rng.gamma(shapes + 1)) - rng.exponential(size=shapes.shape) / shapes
    # Two aspects; and then the phantom and the signal.
    shares = softmax(gammas[..., :2], -1) * softmax(gammas[..., 2:], -1)[..., 1:]
    ones = shares @ rng.random((size, 2, 3))
    weights = np.select([SMALL == 1, SMALL == 0], [ones, 1 - ones], 1).prod((1, 2))
    expected = weights @ np.c_[logs[:, 0, :2].mean(1), logs[:, 0, 2:]] / weights.sum()
    model = AspectBernoulli(3, "absence", profile_prior=(1, 1))
    draws = quiet_fit(model, Gibbs(1, 100, 3000, thin=4), SMALL).posterior
    alpha, signal = (np.log(draws[name].to_numpy()[0]) for name in ("membership_alpha", "signal_alpha"))
    values = np.c_[alpha[:, :2].mean(1), alpha[:, 2], signal]
    variance = values.var(0) * (1 / ess(values) + (weights**2).sum() / weights.sum() ** 2)
    assert (np.abs(values.mean(0) - expected) < 4 * np.sqrt(variance)).all()


@pytest.mark.slow
@pytest.mark.arviz
def test_arviz_finds_the_energy():
    import arviz

    result = quiet_fit(LogisticPCA(1), NUTS(1, 30, 40, max_tree_depth=4))
    energy = result.sample_stats["energy"].to_numpy()
    # With n normal coordinates and n momenta, the energy varies by about the square root of n.
    assert 0.5 < energy.std() / np.sqrt(8) < 2
    assert arviz.bfmi(result.idata) is not None
