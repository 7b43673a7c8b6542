"""The sampler of the terms' coefficients and scales, against importance sampling from their Pyro priors."""

import numpy as np
import pandas as pd
import pytest
import torch
from numba import njit
from pyro import poutine
from scipy import special

from inference.diagnostics.convergence import ess_bulk
from inference.solvers.aspect.chains import in_groups
from inference.solvers.aspect.following import Following
from inference.solvers.contract import as_tensors
from inference.solvers.kernels.gammas import digamma_gap
from inference.solvers.kernels.lanes import WIDTH, load, padded, store
from inference.solvers.regression import families, laws, metric, sampler
from inference.solvers.updaters import Place, sampled
from ppl_models import AspectBernoulli, BinaryMatrix

ROWS = pd.DataFrame({"x": [0, 1, 2, 3, 5, 8], "y": [0, 2, 1, 0, 1, 3], "site": list("aabbcc")})
COUNTS = np.array([[12.0, 6, 2, 0, 0, 1], [0, 1, 4, 11, 6, 3]])


def largest_error(formula, n_updates=2500):
    """Of the posterior means of the concentrations' logs and of the scales', in standard errors."""
    bound = AspectBernoulli(2, covariates=formula).bind(BinaryMatrix(np.eye(6), metadata=ROWS))
    place, given = Place(bound, "memberships", bound.data), {}
    with poutine.seed(rng_seed=0):
        for name in place.latent:
            prior = bound.site_prior(name, given)
            given[name] = prior.sample(() if prior.batch_shape else (100_000,)).double()
    scales = [name for name in given if given[name].dim() == 1]
    gamma = bound.prior_of("memberships", bound.over_rows(given) | as_tensors(place.facts)).concentration
    gamma = gamma.numpy().transpose(2, 0, 1)
    weights = special.softmax((special.betaln(*gamma + COUNTS[:, None]) - special.betaln(*gamma)).sum(1))
    truth = np.log(np.column_stack([*gamma, *(given[name] for name in scales)]))
    updater, found = sampled(place, {}, "per_component", np.random.default_rng(0)), []
    for done in range(-100, n_updates):
        updater.update(padded(COUNTS, 0), tuning=done < 0)
        found.append(
            np.log(np.r_[updater.concentration().ravel(), [updater.learned()[name] for name in scales]])
        )
    found, truth = (np.c_[each, each**2] for each in (np.array(found[100:]), truth))
    errors = found.std(0) * np.sqrt(1 / ess_bulk(found[None]).clip(50, len(found)) + weights @ weights)
    return np.abs((found.mean(0) - weights @ truth) / errors).max()


@pytest.mark.slow
@pytest.mark.parametrize("formula", ["x", "gp(x, y)", "x + (1|site)"])
def test_the_sampler_matches_importance_sampling(formula):
    assert largest_error(formula) < 4


@pytest.mark.slow
def test_so_it_does_where_a_group_is_too_large_to_shape_the_steps(monkeypatch):
    monkeypatch.setattr("inference.solvers.regression.effects.MOST_COUPLED_LEVELS", 1)
    assert largest_error("gp(x) + (1|site)") < 4


@pytest.mark.slow
def test_wrong_slopes_cost_only_time(monkeypatch):
    slopes = families.DirichletCounts.slopes
    monkeypatch.setattr(families.DirichletCounts, "slopes", lambda *given: slopes(*given) / 2)
    assert largest_error("x", 1500) < 4


@pytest.mark.slow
def test_a_step_of_the_scales_without_its_jacobian_is_exposed(monkeypatch):
    monkeypatch.setattr(sampler, "diagonal_of", lambda root: np.ones(len(root)))
    assert largest_error("gp(x, y)", 600) > 4


@pytest.mark.slow
def test_a_field_with_another_correlation_is_exposed(monkeypatch):
    monkeypatch.setattr(laws, "correlation", lambda ratios: 0.999 * np.exp(-0.01 * ratios))
    assert largest_error("gp(x, y)") > 4


def family_of(kind, rng):
    counts, logits = rng.poisson(3, (2, 3, 7)).astype(float), rng.normal(0, 3, (3, 7))
    signs, gamma = (
        np.hstack(list(map(in_groups, np.float32(rng.uniform(-1, 1, (2, 7, 7)))))),
        np.exp(logits / 3),
    )
    shares = special.log_softmax(logits / 2, 0)
    return {
        "counts": lambda: (families.DirichletCounts(counts[0], 3), 7),
        "nested": lambda: (families.DirichletCounts(counts[0], 1), 7),
        "following": lambda: (
            Following(signs, padded(special.expit(logits), 0), shares, gamma, 3, rng),
            7,
        ),
        "two levels": lambda: (
            Following(signs, padded(special.expit(logits[:2]), 0), shares, gamma, 1, rng),
            7,
        ),
        "classes": lambda: (families.Classes(counts[0], np.ones((3, 1))), 8),
        "logits": lambda: (families.BetaLogits(logits, logits < -3, logits > 3), 14),
        "betas": lambda: (families.BetaCounts(counts), 14),
        "choices": lambda: (families.Choices(logits, counts[0, 0], 2.0), 8),
    }[kind]()


@pytest.mark.parametrize(
    "kind", ["counts", "nested", "following", "two levels", "classes", "logits", "betas", "choices"]
)
def test_a_familys_slopes_are_those_of_its_heights(kind):
    rng = np.random.default_rng(0)
    family, n_rows = family_of(kind, rng)
    point, step = (padded(rng.normal(0, sd, (n_rows, 3)), 0) for sd in (1, 0.02))
    rise = (family.heights(point + step) - family.heights(point - step)).sum() / 2
    assert (family.slopes(point) * step).sum() == pytest.approx(rise, abs=2e-3, rel=0.01)


def test_the_metric_is_the_inverse_of_a_normal_posteriors_precision():
    rng = np.random.default_rng(0)
    design, by_row, root = (
        rng.normal(size=(9, 4)),
        rng.random((9, 1)),
        np.tril(rng.random((3, 3))) + np.eye(3),
    )
    shape = metric.Metric(padded(np.ones((4, 1)), 0) > 0, 4)
    entries = np.arange(0, 37, 4), np.tile(np.arange(4, dtype=np.int32), 9), np.float32(design.ravel())
    shape.fit(entries, padded(by_row, 0), [np.array([2.0]), root])
    found, white = np.zeros((4, 4)), design @ torch.block_diag(torch.tensor(2.0), torch.tensor(root)).numpy()
    found[np.tril_indices(4)] = shape.shapes[0, :, 0]
    np.testing.assert_allclose(
        np.linalg.inv(found.T @ found), np.eye(4) + white.T @ (by_row * white), rtol=5e-3
    )


@njit
def gaps(starts, counts):
    result = np.empty_like(starts)
    store(result, 0, digamma_gap(load(starts, 0), load(counts, 0)))
    return result


@pytest.mark.parametrize("count", [0.0, 1, 5, 8, 9, 300, 1e5])
def test_the_slope_of_the_rising_factorial_matches_scipy(count):
    starts, counts = np.geomspace(1e-6, 1e3, WIDTH), np.full(WIDTH, float(count))
    slopes = special.digamma(starts + count) - special.digamma(starts)
    np.testing.assert_allclose(gaps(np.float32(starts), np.float32(counts)), slopes, rtol=2e-3, atol=1e-8)
