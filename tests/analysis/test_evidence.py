import numpy as np
import pytest
import torch
from scipy import special, stats

from inference.analysis.evidence import left_to_right, row_log_evidence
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
    estimates = left_to_right(model, shared, np.tile(CODES, (repeats, 1)), 64, np.random.default_rng(0))
    ratios = np.exp(estimates.reshape(repeats, -1)) / by_quadrature(model, shared, grid)
    assert (np.abs(ratios.mean(0) - 1) < 4 * stats.sem(ratios)).all()
    assert ratios.std() < 0.5


def test_a_fits_rows_are_scored_by_the_integral_and_not_at_their_best_memberships(fit_at):
    model, shared, grid = CASES["aspects"]
    result = fit_at(model, np.eye(3, 12), shared | {"memberships": np.full((3, 2), 0.5)})
    rows = BinaryMatrix.from_codes(np.tile(CODES, (20, 1)))
    errors = row_log_evidence(result, rows, np.random.default_rng(0)).reshape(20, -1)
    errors -= np.log(by_quadrature(model, shared, grid))
    assert abs(errors.mean()) < 4 * stats.sem(errors, axis=None)


def test_the_mixture_is_scored_exactly(fit_at):
    draws = {"profiles": np.stack([PROFILES, PROFILES**1.2]), "weights": np.array([[0.7, 0.3], [0.6, 0.4]])}
    result = fit_at(BernoulliMixture(2), np.eye(3, 12), {name: draws[name][0] for name in draws}, draws)
    expected = sum(
        weight * by_quadrature(AspectBernoulli(1), {"profiles": profile[None]}, np.ones((1, 1))) / 2
        for profiles, weights in zip(*draws.values(), strict=True)
        for profile, weight in zip(profiles, weights, strict=True)
    )
    found = row_log_evidence(result, BinaryMatrix.from_codes(CODES), np.random.default_rng(0))
    np.testing.assert_allclose(found, np.log(expected), rtol=1e-5)
