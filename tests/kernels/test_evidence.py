import numpy as np
import pytest
import torch
from scipy import linalg, special, stats

from inference import Fit
from inference.analysis.evidence import left_to_right, row_log_evidence
from inference.solvers import solver_for
from ppl_models import MCMM, AspectBernoulli, BernoulliMixture, BinaryMatrix, LogisticPCA

RNG = np.random.default_rng(0)
CODES = RNG.choice(np.int8([-1, 0, 1]), (4, 12), p=[0.1, 0.45, 0.45])
PROFILES = RNG.uniform(0.05, 0.95, (2, 12))
LEVELS = (np.arange(200) + 0.5) / 200


def by_quadrature(model, shared, memberships):
    """The mean likelihood over a grid of memberships (point, K) with equal prior mass."""
    params = {name: torch.tensor(value) for name, value in (shared | {"memberships": memberships}).items()}
    ones = model.probability(params).numpy()[:, None]
    return np.where(CODES == 1, ones, np.where(CODES == 0, 1 - ones, 1)).prod(-1).mean(0)


def on_simplex(alpha, beta):
    first = stats.beta(alpha, beta).ppf(LEVELS)
    return np.c_[first, 1 - first]


def on_plane(prior):
    return np.stack(np.meshgrid(*[prior.ppf(LEVELS)] * 2), -1).reshape(-1, 2)


CASES = {
    "aspects": (AspectBernoulli(2, (), (1, 1), 0.4), {"profiles": PROFILES}, on_simplex(0.4, 0.4)),
    "sampled prior": (
        AspectBernoulli(2),
        {"profiles": PROFILES, "membership_alpha": np.array([3, 0.5])},
        on_simplex(3, 0.5),
    ),
    "causes": (
        MCMM(2, "signed", (1, 1), (0.7, 1.2)),
        {"profiles": 2 * PROFILES - 1},
        on_plane(stats.beta(0.7, 1.2)),
    ),
    "logistic": (
        LogisticPCA(2, 1.0),
        {"profiles": special.logit(PROFILES), "intercept": np.full(12, 0.3)},
        on_plane(stats.norm()),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_estimate_is_unbiased_for_the_integral(case):
    model, shared, grid = CASES[case]
    repeats = 40
    estimates = left_to_right(
        solver_for(model.bind(BinaryMatrix.from_codes(np.tile(CODES, (repeats, 1))))),
        shared,
        64,
        np.random.default_rng(0),
    )
    ratios = np.exp(estimates.reshape(repeats, -1)) / by_quadrature(model, shared, grid)
    assert (np.abs(ratios.mean(0) - 1) < 4 * stats.sem(ratios)).all()
    assert ratios.std() < 0.5


def test_a_fits_rows_are_scored_by_the_integral_and_not_at_their_best_memberships(fit_at):
    model, shared, grid = CASES["aspects"]
    result = fit_at(model, np.eye(3, 12), shared | {"memberships": np.full((3, 2), 0.5)})
    rows = BinaryMatrix.from_codes(np.tile(CODES, (20, 1)))
    errors = row_log_evidence(result.core, rows, np.random.default_rng(0)).reshape(20, -1)
    errors -= np.log(by_quadrature(model, shared, grid))
    assert abs(errors.mean()) < 4 * stats.sem(errors, axis=None)


def test_the_mixture_is_scored_exactly():
    draws = {"profiles": np.stack([PROFILES, PROFILES**1.2]), "weights": np.array([[0.7, 0.3], [0.6, 0.4]])}
    result = Fit.from_draws(BernoulliMixture(2), np.eye(3, 12), draws)
    expected = sum(
        weight * by_quadrature(AspectBernoulli(1), {"profiles": profile[None]}, np.ones((1, 1))) / 2
        for profiles, weights in zip(*draws.values(), strict=True)
        for profile, weight in zip(profiles, weights, strict=True)
    )
    found = row_log_evidence(result.core, BinaryMatrix.from_codes(CODES), np.random.default_rng(0))
    np.testing.assert_allclose(found, np.log(expected), rtol=1e-5)


@pytest.mark.slow
def test_long_rows_of_a_model_without_a_fast_solver_are_not_scored_too_low(fit_at):
    """Many cells make the posterior far narrower than the prior, so particles must really move."""
    model, rng = LogisticPCA(2, 1.0), np.random.default_rng(0)
    data, truth = model.simulate(40, 200, params={"profiles": rng.normal(0, 2, (2, 200))}, seed=0)
    axis = np.linspace(-4.5, 4.5, 181)
    grid, codes = np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2), data.codes()
    logits = grid @ truth["profiles"] + truth["intercept"]
    log_joint = special.log_expit(logits) @ codes.T + special.log_expit(-logits) @ (1 - codes.T)
    exact = special.logsumexp(log_joint + stats.norm.logpdf(grid).sum(1)[:, None], 0) + 2 * np.log(0.05)
    errors = row_log_evidence(fit_at(model, data, truth).core, data, rng) - exact
    assert abs(errors.mean()) < 4 * stats.sem(errors)
    assert errors.std() < 0.6


def test_a_wide_posterior_is_averaged_over_and_not_taken_at_its_mean():
    model, shared, grid = CASES["logistic"]
    # Two values for each intercept, in a balanced design: the columns are independent, as in a posterior.
    intercepts = shared["intercept"] + 2.0 * linalg.hadamard(32)[:, 1:13]
    draws = {
        "profiles": np.stack([shared["profiles"]] * 32),
        "intercept": intercepts,
        "memberships": np.stack([np.eye(3, 2)] * 32),
    }
    result = Fit.from_draws(model, np.eye(3, 12), draws)
    ones = special.expit(
        (grid @ shared["profiles"] + shared["intercept"])[:, None] + np.array([-2, 2])[:, None, None, None]
    ).mean(0)
    exact = np.log(np.where(CODES == 1, ones, np.where(CODES == 0, 1 - ones, 1)).prod(-1).mean(0))
    rows = BinaryMatrix.from_codes(np.tile(CODES, (30, 1)))
    ratios = np.exp(row_log_evidence(result.core, rows, np.random.default_rng(0)).reshape(30, -1) - exact)
    assert (np.abs(ratios.mean(0) - 1) < 4 * stats.sem(ratios)).all()
    assert np.abs(np.log(by_quadrature(model, shared, grid)) - exact).max() > 0.3


def test_a_model_with_a_likelihood_of_its_own_is_scored_by_that(fit_at):
    class Halved(LogisticPCA):
        def row_log_likelihood(self, params, x):
            return super().row_log_likelihood(params, x) - np.log(2) * (~x.isnan()).sum(-1)

    model, shared, grid = CASES["logistic"]
    result = fit_at(Halved(2, 1.0), np.eye(3, 12), shared | {"memberships": np.eye(3, 2)})
    found = row_log_evidence(
        result.core, BinaryMatrix.from_codes(np.tile(CODES, (20, 1))), np.random.default_rng(0)
    )
    errors = found.reshape(20, -1) - np.log(by_quadrature(model, shared, grid) / 2.0 ** (CODES >= 0).sum(1))
    assert abs(errors.mean()) < 4 * stats.sem(errors, axis=None)
