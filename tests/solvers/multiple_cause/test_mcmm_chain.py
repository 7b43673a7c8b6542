"""The sampler against exact posteriors, and against the prior. Errors are in Monte Carlo standard errors."""

import pickle
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pytest
import torch
from scipy import special, stats

from inference.solvers import solver_for
from inference.solvers.kernels.row_generator import RowGenerator
from inference.solvers.multiple_cause import factor
from inference.solvers.updaters import logits
from ppl_models import MCMM, BinaryMatrix
from ppl_models.mcmm import LEAK_PRIOR
from ppl_models.priors.concentrations import HYPERPRIOR_LOG_MEDIAN, HYPERPRIOR_LOG_SD

TOLERANCE = 4.0
OF_WEIGHTS = ("profile_alpha", "profile_beta")
OF_ACTIVITIES = ("membership_alpha", "membership_beta")
HYPERPARAMETERS = OF_WEIGHTS + OF_ACTIVITIES
COLUMN = np.array([1, 1, 1, 1, 1, 0, 1])


def probability(model, params):
    return model.probability({name: torch.tensor(value) for name, value in params.items()}).numpy()


def errors(samples, expected=0.0):
    """The errors of the means of independent samples (sample, statistic)."""
    return abs(samples.mean(0) - expected) / stats.sem(samples)


def batch_means(chain, statistics, n_batches=50, length=80):
    chain.sweep(100, tuning=True)
    samples = []
    for _ in range(n_batches * length):
        chain.sweep(1)
        samples.append(statistics(chain.draw()))
    return np.reshape(samples, (n_batches, length, -1)).mean(1)


def beta_rule(alpha, beta, size):
    """Gauss-Jacobi nodes in (0, 1), and weights that sum to 1."""
    nodes, weights = special.roots_jacobi(size, beta - 1, alpha - 1)
    return (nodes + 1) / 2, weights / weights.sum()


def grid(*rules):
    nodes, weights = zip(*rules, strict=True)
    return np.array(list(product(*nodes))), np.prod(list(product(*weights)), axis=1)


def tiny_model(mixing):
    return MCMM(2, mixing, (2.0, 3.0), (0.4, 0.7))


@cache
def exact_moments(mixing):
    """Those of `tiny_statistics` given COLUMN, by quadrature. Rows are independent given the weights."""
    model = tiny_model(mixing)
    if mixing == "noisy_or":
        columns, mass = grid(*[beta_rule(*model.profile_prior, 8)] * 2, beta_rule(*LEAK_PRIOR, 8))
    else:
        # One rule on each side of the kink at 0.
        half, weights = beta_rule(1, 1, 14)
        nodes = np.r_[-half, half]
        rule = nodes, np.r_[weights, weights] * stats.beta.pdf((nodes + 1) / 2, *model.profile_prior)
        columns, mass = grid(rule, rule)
    activities, row_mass = grid(*[beta_rule(*model.membership_prior, 20)] * 2)
    one = probability(model, {"memberships": activities, "profiles": columns.T[:2], "leak": columns.T[-1]})
    given_one, given_zero = row_mass[:, None] * one, row_mass[:, None] * (1 - one)
    mass = mass * given_one.sum(0) ** COLUMN.sum() * given_zero.sum(0) ** (1 - COLUMN).sum()
    weights, use = columns[:, :2], activities.sum(1)
    moments = [weights.sum(1), (weights**2).sum(1), weights.prod(1)]
    moments += [use @ given_one / given_one.sum(0), use @ given_zero / given_zero.sum(0)]
    return np.array(moments) @ mass / mass.sum()


def tiny_statistics(draw):
    weights, use = draw["profiles"], draw["memberships"].sum(1)
    return [weights.sum(), (weights**2).sum(), weights.prod(), use[COLUMN == 1].mean(), use[5]]


def tiny_errors(model):
    solver, rng = solver_for(model.bind(BinaryMatrix(COLUMN[:, None]))), np.random.default_rng(0)
    chain = solver.chain(solver.start(rng), rng)
    return errors(batch_means(chain, tiny_statistics), exact_moments(model.mixing))


def test_chain_matches_a_posterior_found_by_quadrature(mixing):
    assert tiny_errors(tiny_model(mixing)).max() < TOLERANCE


def test_quadrature_catches_a_wrong_prior():
    assert tiny_errors(replace(tiny_model("signed"), profile_prior=(2.0, 2.6))).max() > TOLERANCE


def test_row_chain_follows_the_weights_and_hyperparameters_that_it_holds(simulated, mixing):
    model = MCMM(2, mixing, (1.0, 1.0), (5.0, 1.0))
    data, held = simulated(model, 1, 9)
    model = replace(model, membership_prior=None)
    held |= {"membership_alpha": np.array([0.05, 2.0]), "membership_beta": np.array([0.1, 3.0])}
    solver, rng = solver_for(model.bind(data)), np.random.default_rng(0)
    chain = solver.row_chain(solver.start(rng), RowGenerator.fresh(solver.data.shape[0], rng))
    chain.hold(held)
    activities, mass = grid(beta_rule(0.05, 0.1, 40), beta_rule(2.0, 3.0, 40))
    one, codes = probability(model, held | {"memberships": activities}), data.codes()
    mass *= np.select([codes == 1, codes == 0], [one, 1 - one], 1).prod(1)
    means = batch_means(chain, lambda draw: draw["memberships"][0])
    assert errors(means, mass @ activities / mass.sum()).max() < TOLERANCE
    np.testing.assert_array_equal(chain.draw()["profiles"], held["profiles"])


def beta_logits(alpha, beta, size, rng):
    """Logits (cause, size) of Beta draws, far beyond where the draws themselves would round to 0 or 1."""
    first, second = (
        np.log(rng.gamma(shape + 1, size=(len(shape), size)))
        - rng.exponential(size=(len(shape), size)) / shape
        for shape in (alpha[:, None], beta[:, None])
    )
    return first - second


def joint_statistics(model, draw, codes):
    hyperparameters = [(np.log(draw[name]) ** power).mean() for name in HYPERPARAMETERS for power in (1, 2)]
    fit = ((probability(model, draw) - codes) ** 2)[codes >= 0].mean()
    values = [(draw[name] ** power).mean() for name in ("profiles", "memberships") for power in (1, 2)]
    return np.r_[hyperparameters, values, fit]


def geweke_errors(mixing, priors, n_tables=700, n_causes=5, shape=(6, 5)):
    """Draw hyperparameters, parameters and data, and sweep. A right sampler keeps their joint law."""
    model, rng, changes = MCMM(n_causes, mixing), np.random.default_rng(0), []
    # With so few rows, both priors are Betas that are learned.
    bound = model.bind(np.indices(shape).sum(0) % 2)
    n_sets = 1 if priors == "shared" else n_causes
    for _ in range(n_tables):
        drawn = rng.lognormal(HYPERPRIOR_LOG_MEDIAN, HYPERPRIOR_LOG_SD, (4, n_sets)) * np.ones(n_causes)
        columns, rows = beta_logits(*drawn[:2], shape[1], rng), beta_logits(*drawn[2:], shape[0], rng)
        truth = dict(zip(HYPERPARAMETERS, drawn, strict=True)) | {"memberships": special.expit(rows.T)}
        if mixing == "noisy_or":
            truth |= {"profiles": special.expit(columns), "leak": rng.beta(*LEAK_PRIOR, shape[1])}
        else:
            truth |= {"profiles": np.tanh(columns / 2)}
        codes = (rng.random(shape) < probability(model, truth)).astype(np.int8)
        codes[0, 0] = -1
        chain = solver_for(bound).on(BinaryMatrix.from_codes(codes)).chain(truth, rng, priors)
        # A start's values cannot say how far out in a tail they lie.
        chain.rows.logits[:], chain.columns.logits[:n_causes] = rows, columns
        chain.sweep(12)
        changes.append(joint_statistics(model, chain.draw(), codes) - joint_statistics(model, truth, codes))
    return errors(np.array(changes))


@pytest.mark.slow
@pytest.mark.parametrize("priors", ["shared", "per_component"])
def test_sweeps_keep_the_joint_law_of_priors_parameters_and_data(mixing, priors):
    assert geweke_errors(mixing, priors).max() < TOLERANCE


@pytest.mark.slow
def test_geweke_catches_tails_that_are_not_integrated_out(monkeypatch):
    walk = logits._walk

    def forgetful(alpha, beta, evidence, *rest):
        walk(alpha, beta, evidence * [1, 1, 1, 0, 0], *rest)

    monkeypatch.setattr(logits, "_walk", forgetful)
    assert geweke_errors("signed", "per_component").max() > TOLERANCE


@pytest.mark.slow
def test_geweke_catches_a_dropped_cell(monkeypatch):
    update = factor.update_units

    def blind_to_the_last_cell(mixing, codes, *rest):
        update(mixing, np.vstack([codes[:-1], np.full_like(codes[-1], -1)]), *rest)

    monkeypatch.setattr(factor, "update_units", blind_to_the_last_cell)
    assert geweke_errors("signed", "per_component").max() > TOLERANCE


@pytest.mark.parametrize(
    ("model", "priors", "expected"),
    [
        (MCMM(3), "fixed", ()),
        (MCMM(3), "shared", HYPERPARAMETERS),
        (MCMM(3, profile_prior=(1.0, 1.0)), "per_component", OF_ACTIVITIES),
        (MCMM(3, "noisy_or", membership_prior=(1.0, 1.0)), "per_component", OF_WEIGHTS),
    ],
)
def test_only_unset_priors_are_sampled_and_chains_pickle(simulated, model, priors, expected):
    data, params = simulated(model, 20, 10)
    chain = solver_for(model.bind(data)).chain(params, np.random.default_rng(0), priors)
    chain.sweep(5, tuning=True)
    twin = pickle.loads(pickle.dumps(chain))
    chain.sweep(3)
    twin.sweep(3)
    draw = chain.draw()
    np.testing.assert_equal(twin.draw(), draw)
    assert set(draw) == {*params, *expected}
    for name in expected:
        assert len(np.unique(draw[name])) == (1 if priors == "shared" else 3)
