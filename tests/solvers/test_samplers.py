"""The hand-written samplers against exact posteriors and by calibration, each also with a planted bug."""

from itertools import product

import numpy as np
import pytest
from scipy import stats
from scipy.special import betaln, gammaln

from inference.diagnostics.convergence import ess_bulk
from inference.runtime.backend import Backend
from inference.solvers import concentrations, mixture, sampled_priors, solver_for
from inference.solvers.aspect import gibbs
from inference.solvers.contract import HYPERPRIOR_LOG_MEDIAN, HYPERPRIOR_LOG_SD
from inference.solvers.generic import Solver
from inference.solvers.generic.coordinates import Coordinates
from ppl_models import AspectBernoulli, BernoulliMixture, BinaryMatrix

ALPHA, BETA, GAMMA = 0.6, 1.1, 0.7
PRIORS = {"profile_prior": (ALPHA, BETA), "membership_prior": GAMMA}
TINY = np.array([[1, 1, 0], [1, np.nan, 0], [0, 0, 1]])
MOST_STANDARD_ERRORS = 4


def exact_chances(model):
    """E[P(x = 1)] for every cell of TINY, summed over all assignments of cells (or rows) to components."""
    size, observed = model.n_components, np.argwhere(~np.isnan(TINY))
    by_row = isinstance(model, BernoulliMixture)
    pinned = bool(getattr(model, "phantoms", ()))
    total, weights = 0, 0
    for choice in product(range(size), repeat=3 if by_row else len(observed)):
        rows, cells = np.zeros((3, size)), np.zeros((2, size, 3))
        for index, (n, t) in enumerate(observed):
            k = choice[n if by_row else index]
            rows[n, k] += 1
            cells[int(TINY[n, t]), k, t] += 1
        if pinned and cells[1, -1].any():
            continue
        profiles = (cells[1] + ALPHA) / (cells.sum(0) + ALPHA + BETA)
        evidence = betaln(cells[1] + ALPHA, cells[0] + BETA)
        if pinned:
            profiles[-1], evidence[-1] = 0, 0
        if by_row:
            rows = np.bincount(choice, minlength=size)[None]
        weight = np.exp(evidence.sum() + gammaln(rows + GAMMA).sum())
        total += weight * ((rows + GAMMA) / (rows + GAMMA).sum(1, keepdims=True)) @ profiles
        weights += weight
    return total / weights


def standard_errors_off(solver, n_draws):
    """How far a chain's mean chances lie from the exact ones. They do not depend on component order."""
    rng = np.random.default_rng(0)
    chain = solver.chain(solver.start(rng, 1), rng)
    chain.sweep(100, tuning=True)
    chances = []
    for _ in range(n_draws):
        chain.sweep(1)
        draw = chain.draw()
        chances.append((draw["memberships"] if "memberships" in draw else draw["weights"]) @ draw["profiles"])
    chances = np.reshape(chances, (n_draws, -1))
    # A chain that hardly moves must not pass on the strength of its wide errors.
    errors = chances.std(0) / np.sqrt(ess_bulk(chances[None]).clip(min=n_draws / 20))
    return np.abs((chances.mean(0) - exact_chances(solver.model).ravel()) / errors).max()


def plant_wrong_prior(monkeypatch):
    """Draw shares from counts that are off by a half, as if one were forgotten."""
    for module in gibbs, mixture:
        monkeypatch.setattr(
            module, "draw_shares", lambda counts, rng: concentrations.draw_shares(counts + 0.5, rng)
        )


def plant_uncollapsed_counts(monkeypatch):
    """Let the kernel ignore the other cells' aspects."""
    redraw = gibbs.redraw
    monkeypatch.setattr(gibbs, "redraw", lambda *arguments: redraw(*arguments[:6], 0, *arguments[7:]))


TINY_MODELS = [
    AspectBernoulli(2, **PRIORS),
    AspectBernoulli(3, phantoms=("absence",), **PRIORS),
    BernoulliMixture(2, **PRIORS),
]


@pytest.mark.parametrize("model", TINY_MODELS, ids=repr)
def test_gibbs_matches_the_exact_posterior(model):
    assert standard_errors_off(solver_for(model, BinaryMatrix(TINY)), 6000) < MOST_STANDARD_ERRORS


def test_the_streaming_sampler_matches_the_exact_posterior(monkeypatch):
    monkeypatch.setattr("inference.solvers.aspect.solver.budget", lambda: 0)
    assert standard_errors_off(solver_for(TINY_MODELS[0], BinaryMatrix(TINY)), 6000) < MOST_STANDARD_ERRORS


@pytest.mark.parametrize(
    ("model", "plant"),
    [
        (TINY_MODELS[0], plant_uncollapsed_counts),
        (TINY_MODELS[0], plant_wrong_prior),
        (TINY_MODELS[2], plant_wrong_prior),
    ],
)
def test_the_exact_posterior_exposes_a_planted_bug(model, plant, monkeypatch):
    plant(monkeypatch)
    assert standard_errors_off(solver_for(model, BinaryMatrix(TINY)), 6000) > MOST_STANDARD_ERRORS


@pytest.mark.slow
@pytest.mark.parametrize("planted", [False, True])
def test_the_chain_for_any_model_matches_the_exact_posterior(planted, monkeypatch):
    if planted:
        log_prior = Coordinates.log_prior
        monkeypatch.setattr(Coordinates, "log_prior", lambda *arguments: 2 * log_prior(*arguments))
    off = standard_errors_off(Solver(TINY_MODELS[0], BinaryMatrix(TINY), Backend()), 600)
    assert (off > MOST_STANDARD_ERRORS) == planted


def draw_world(model, learning, shape, rng):
    """Hyperparameters, parameters and a table, drawn straight from the definition of the model."""
    size = model.n_components
    logs = rng.normal(
        HYPERPRIOR_LOG_MEDIAN, HYPERPRIOR_LOG_SD, (3, size if learning == "per_component" else 1)
    )
    alpha, beta, gamma = np.exp(np.broadcast_to(logs, (3, size)))
    truth = {"profile_alpha": alpha, "profile_beta": beta, "membership_alpha": gamma}
    truth["profiles"] = rng.beta(alpha[:, None], beta[:, None], (size, shape[1]))
    if isinstance(model, BernoulliMixture):
        truth["weights"] = rng.dirichlet(gamma)
        shares = rng.multinomial(1, truth["weights"], shape[0])
    else:
        shares = truth["memberships"] = rng.dirichlet(gamma, shape[0])
    cells = (rng.random(shape) < shares @ truth["profiles"]).astype(np.int8)
    cells[rng.random(shape) < 0.1] = -1
    return truth, BinaryMatrix.from_codes(cells)


def calibration_p_value(model, learning, n_worlds=500):
    """Geweke's joint test: a chain that starts at the truth must end at another draw of the prior.

    The truth and the end are then exchangeable, so any statistic is as likely to rise as to fall. The table
    spans several tiles in both directions.
    """
    rng, changes = np.random.default_rng(0), []
    for _ in range(n_worlds):
        truth, data = draw_world(model, learning, (19, 21), rng)
        solver = solver_for(model, data)
        chain = solver.chain(truth, rng, learning)
        chain.sweep(24 if isinstance(model, AspectBernoulli) else 9)
        before, after = (
            [
                solver.total_log_likelihood(params),
                params["profiles"].var(),
                params.get("memberships", params.get("weights")).var(),
                *(
                    np.log(params[name]).mean()
                    for name in ("profile_alpha", "profile_beta", "membership_alpha")
                ),
            ]
            for params in (truth, chain.draw())
        )
        changes.append(np.subtract(after, before))
    return stats.wilcoxon(changes).pvalue.min() * len(changes[0])


@pytest.mark.parametrize("learning", ["per_component", "shared"])
@pytest.mark.parametrize("model", [AspectBernoulli(3), BernoulliMixture(3)], ids=repr)
def test_gibbs_is_calibrated_with_sampled_priors(model, learning):
    assert calibration_p_value(model, learning) > 1e-3


@pytest.mark.parametrize("model", [AspectBernoulli(3), BernoulliMixture(3)], ids=repr)
def test_calibration_exposes_a_planted_bug(model, monkeypatch):
    def with_the_ones_forgotten(priors, counts, shared, rng):
        return concentrations.resampled_betas(priors, counts * np.reshape([0, 1], (2, 1, 1)), shared, rng)

    monkeypatch.setattr(sampled_priors, "resampled_betas", with_the_ones_forgotten)
    assert calibration_p_value(model, "per_component") < 1e-3


def test_the_row_chain_matches_quadrature():
    model, profiles = TINY_MODELS[0], np.array([[0.9, 0.7, 0.1], [0.2, 0.3, 0.8]])
    shares = stats.beta.ppf((np.arange(4000) + 0.5) / 4000, GAMMA, GAMMA)[:, None, None]
    chances = shares * profiles[0] + (1 - shares) * profiles[1]
    weights = np.nanprod(TINY * chances + (1 - TINY) * (1 - chances), axis=2)
    start = {"profiles": 1 - profiles, "memberships": np.full((3, 2), 0.5)}
    chain = solver_for(model, BinaryMatrix(TINY)).row_chain(start, np.random.default_rng(0))
    chain.hold({"profiles": profiles})
    draws = np.array([(chain.sweep(2), chain.draw()["memberships"][:, 0])[1] for _ in range(3000)])
    errors = draws.std(0) / np.sqrt(ess_bulk(draws[None]))
    exact = (weights * shares[:, 0]).sum(0) / weights.sum(0)
    assert np.abs((draws.mean(0) - exact) / errors).max() < MOST_STANDARD_ERRORS
