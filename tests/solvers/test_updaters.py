"""Every updater against the density that its prior states. Nothing here restates a prior."""

from unittest import mock

import numpy as np
import pandas as pd
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine
from scipy import special, stats

from inference.solvers.contract import as_tensors
from inference.solvers.kernels.lanes import padded
from inference.solvers.updaters import FROM_COUNTS, FROM_LOGITS, Conjugate, Place, held, sampled
from inference.solvers.updaters.by_density import ByDensity
from inference.solvers.updaters.conjugate import draw_log_shares
from ppl_models import MCMM, AspectBernoulli, BernoulliMixture, BinaryMatrix, Parameter, Prior, RepeatVisits
from ppl_models.priors import ColumnBetas
from ppl_models.priors.betas import Sharp

ROWS = pd.DataFrame({"elev": np.linspace(0, 1, 6), "hours": np.arange(6) % 4, "site": np.arange(6) // 2})
TRAITS = pd.DataFrame(
    {"mass": [1, 2, np.nan, 5, 9], "wing": [3, 1, 4, 1, 5], "family": ["a", "a", "b", None, "b"]}
)
TABLE = BinaryMatrix(np.eye(6, 5), metadata=ROWS, attribute_metadata=TRAITS)
OF_TRAITS = "mass + wing + gp(wing) + (1|family)"
N_CELLS = 5


class Bent(Prior):
    def latent(self):
        return {"bend": Parameter(("component",), dist.LogNormal(0.0, 0.5))}

    def distribution(self, given):
        return dist.Kumaraswamy(given["bend"].unsqueeze(-1), 2.0)


class Even(Prior):
    def latent(self):
        return {"evenness": Parameter((), dist.Gamma(3.0, 2.0))}

    def distribution(self, given):
        return dist.Dirichlet(given["evenness"].unsqueeze(-1) * torch.ones(3))


CASES = {
    "Betas": (BernoulliMixture(2), "profiles", FROM_COUNTS),
    "TwoHumps": (AspectBernoulli(3, "absence"), "profiles", FROM_COUNTS),
    "ColumnBetas": (AspectBernoulli(3, "absence", ColumnBetas("profile")), "profiles", FROM_COUNTS),
    "Shares": (AspectBernoulli(3), "memberships", FROM_COUNTS),
    "Shares with terms": (
        AspectBernoulli(3, "absence", covariates="elev", effort="hours"),
        "memberships",
        FROM_COUNTS,
    ),
    "Shares with fields and groups": (
        AspectBernoulli(3, "absence", covariates="gp(elev, hours) + (1|site)", effort="(1|hours)"),
        "memberships",
        FROM_COUNTS,
    ),
    "TwoHumps with traits": (AspectBernoulli(3, "absence", traits=OF_TRAITS), "profiles", FROM_COUNTS),
    "Betas with traits": (BernoulliMixture(2, traits=OF_TRAITS), "profiles", FROM_COUNTS),
    "logits with fields and groups": (MCMM(2, covariates="gp(elev) + (1|site)"), "memberships", FROM_LOGITS),
    "Sharp weights": (MCMM(2), "profiles", FROM_LOGITS),
    "Sharp unsigned weights": (MCMM(2, "noisy_or"), "profiles", FROM_LOGITS),
    "Sharp activities": (MCMM(2), "memberships", FROM_LOGITS),
    "Sharp activities with terms": (MCMM(2, covariates="elev + (1|site)"), "memberships", FROM_LOGITS),
    "logits": (MCMM(2), "memberships", FROM_LOGITS),
    "logits with terms": (MCMM(2, covariates="elev"), "memberships", FROM_LOGITS),
    "detection": (RepeatVisits(AspectBernoulli(2)), "detection", FROM_LOGITS),
    "any profiles": (AspectBernoulli(3, "absence", Bent()), "profiles", FROM_COUNTS),
    "any shares": (AspectBernoulli(3, membership_prior=Even()), "memberships", FROM_COUNTS),
}


def place_of(case):
    model, name, _ = CASES[case]
    with mock.patch("ppl_models.priors.betas.ENOUGH_ROWS", 0 if case.startswith("Sharp") else 100):
        bound = model.bind(TABLE)
    return Place(bound, name, bound.data)


def world(place, updaters, rng):
    """The latent values and the parameter as the prior draws them, and the evidence that a solver gives."""
    drawn = place.bound.draw([*place.latent, place.name], as_tensors(place.facts), place.data.shape[0])
    truth = {name: drawn[name].numpy() for name in (*place.latent, place.name)}
    if isinstance(place.prior, Sharp):
        values = truth[place.name].T if place.parameter.per_row else truth[place.name]
        return truth, np.where(
            values == 0, -np.inf, special.logit((values - place.prior.low) / (1 - place.prior.low))
        )
    if updaters is FROM_LOGITS:
        return truth, np.subtract(*draw_log_shares(Conjugate(place, truth).concentration(), rng))
    values = place.parameter.without_pinned(drawn[place.name]).numpy()
    if place.parameter.per_row:
        return truth, padded(
            rng.multinomial(N_CELLS, values / values.sum(1, keepdims=True) * (1 - 1e-9)).T, 0
        )
    ones = rng.binomial(N_CELLS, values)
    return truth, padded(np.stack([ones, N_CELLS - ones]), 0)


def p_value(case, n_worlds=150):
    """Geweke's test: an update keeps the joint law, so any statistic is as likely to rise as to fall."""
    place, updaters, rng, changes = place_of(case), CASES[case][2], np.random.default_rng(0), []

    def statistics(values):
        free = [
            value
            if name in place.bound.effects or "effect" in name or "level" in name or name[-5:] == "hours"
            else np.log(value)
            for name, value in values.items()
            if name in place.latent
        ]
        return [each for value in free for each in (value.mean(), (value**2).mean())]

    with poutine.seed(rng_seed=0):
        for _ in range(n_worlds):
            truth, evidence = world(place, updaters, rng)
            updater = sampled(place, truth, "per_component", rng, updaters)
            if isinstance(updater, ByDensity):
                # Untuned steps are too short to show a fault.
                updater._move.step[:] = 0.15
            for _ in range(3):
                updater.update(evidence)
            changes.append(np.subtract(statistics(updater.learned()), statistics(truth)))
            if case.startswith("TwoHumps"):
                logs = np.log([grid := rng.uniform(0.02, 0.98, (2, 2, 5)), 1 - grid]).swapaxes(0, 1)
                stated = place.law(updater.learned()).log_prob_of_logits(torch.tensor(special.logit(grid)))
                own = np.subtract(*map(updater.log_heights, logs))
                np.testing.assert_allclose(own, stated[0] - stated[1], rtol=1e-3, atol=1e-2)
            elif case.startswith("Sharp"):
                stated = held(place, updater.learned())
                np.testing.assert_allclose(updater.humps, stated.humps, rtol=1e-5)
                np.testing.assert_allclose(np.exp(updater.laws()), np.exp(stated.laws()), atol=1e-5)
            elif updater.is_exact:
                stated, own = Conjugate(place, updater.learned()), updater.concentration()
                np.testing.assert_allclose(*np.broadcast_arrays(own, stated.concentration()), rtol=1e-5)
                assert updater.signal == pytest.approx(stated.signal)
    assert np.mean(np.not_equal(changes, 0), 0).min() > 0.5
    return stats.wilcoxon(changes).pvalue.min() * len(changes[0])


def test_no_updater_lacks_a_case():
    for updaters in FROM_COUNTS, FROM_LOGITS:
        assert {type(place_of(case).prior) for case in CASES if CASES[case][2] is updaters} >= set(updaters)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_an_updater_keeps_the_law_that_its_prior_states(case):
    assert p_value(case) > 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("case", [case for case in CASES if not case.startswith("any")])
def test_a_prior_that_is_changed_without_its_updater_is_exposed(case, monkeypatch):
    monkeypatch.setattr("ppl_models.priors.concentrations.HYPERPRIOR_LOG_MEDIAN", 3.0)
    monkeypatch.setattr("ppl_models.priors.humps.LOG_EXCESS", (4.0, 0.2))
    monkeypatch.setattr("ppl_models.priors.weights.LOG_WIDTH", (1.0, 0.2))
    monkeypatch.setattr("ppl_models.priors.activities.GRADED_PRIOR", (9.0, 1.0))
    assert p_value(case) < 1e-3


@pytest.mark.parametrize("planted", [False, True])
def test_values_under_any_prior_match_quadrature(planted):
    place, rng = place_of("any profiles"), np.random.default_rng(0)
    start, ones = {"bend": np.array([0.4, 3, 1]), "profiles": np.full((3, 5), 0.5)}, np.arange(5)
    counts, grid = np.stack([ones, 4 - ones])[:, None].repeat(2, 1), np.linspace(-30, 12, 4000)[:, None, None]
    values = special.expit(grid)
    weights = (
        place.law(start).log_prob(torch.tensor(values)).exp().numpy()
        * values ** (1 + counts[0])
        * (1 - values) ** (1 + counts[1])
    )
    updater = sampled(place, start, "fixed", rng)
    if planted:
        consider = updater._consider
        updater._consider = lambda trial, powers: consider(trial, powers * (powers > 0))
    draws = np.array([(updater.update(counts), updater.draw(counts, rng)[0])[1] for _ in range(1000)])
    means = draws.reshape(25, -1, 2, 5).mean(1)
    off = (means.mean(0) - (weights * values).sum(0) / weights.sum(0)) / stats.sem(means)
    assert (np.abs(off).max() > 4) == planted
