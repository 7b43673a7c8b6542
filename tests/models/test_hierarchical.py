"""The programs with learned priors, against the densities written out by hand."""

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine
from scipy import special, stats

from ppl_models import AspectBernoulli, BinaryMatrix, LogisticPCA, Parameter, RepeatVisits
from ppl_models.priors import NestedDirichlet

FACTS = pd.DataFrame({"hours": [1, 4, 2, 8, 3, 5], "site": list("aabbbc")})


def latent(trace):
    return {
        name: site["value"]
        for name, site in trace.nodes.items()
        if name not in ("x", "observation") and name[0] != "_"
    }


def random_sites(model, table):
    """A value for each site of the hierarchical program, well inside its support."""
    trace = poutine.trace(model.hierarchical).get_trace(table)
    return {
        name: torch.distributions.transform_to(trace.nodes[name]["fn"].support)(torch.randn_like(value))
        for name, value in latent(trace).items()
    }


def test_the_hierarchical_program_adds_the_learned_priors_and_the_plain_one_does_not(model, x, float64):
    plain, whole = (set(latent(poutine.trace(each).get_trace(x))) for each in (model, model.hierarchical))
    assert plain == set(model.parameters())
    assert whole == plain | set(model.bind(x).learned)


WITH_FACTS = [
    AspectBernoulli(3, "absence", effort="hours"),
    AspectBernoulli(3, "absence", (1, 1), 0.5, effort="hours"),
    RepeatVisits(AspectBernoulli(2), "site", effort="log(hours)"),
    RepeatVisits(LogisticPCA(2), "site"),
]


def test_aspect_bernoullis_density_is_the_one_in_the_manual(x, float64):
    model, table = WITH_FACTS[0], BinaryMatrix(x, metadata=FACTS)
    sites = random_sites(model, table)
    v = {name: value.numpy() for name, value in sites.items()}
    laws = dict.fromkeys(["membership_alpha", "signal_alpha"], stats.lognorm(2, scale=0.3))
    laws |= dict.fromkeys(["attribute_alpha", "attribute_beta", "attribute_odds"], stats.lognorm(1))
    laws |= dict.fromkeys(["low_sharpness", "high_sharpness"], stats.lognorm(1.5, scale=np.exp(2)))
    laws |= dict.fromkeys(["attribute_spread", "odds_spread"], stats.lognorm(1, scale=np.exp(-0.7)))
    laws |= {"profile_level": stats.norm(special.logit(table.density), 2), "high_share": stats.beta(2, 2)}
    laws |= {"profile_gap": stats.lognorm(0.7, scale=np.exp(1.2)), "effort_effect": stats.norm()}
    expected = sum(law.logpdf(v[name]).sum() for name, law in laws.items())
    weights = np.array([v["attribute_alpha"], v["attribute_beta"]]) ** v["attribute_spread"]
    odds = (v["high_share"] / (1 - v["high_share"]))[:, None] * v["attribute_odds"] ** v["odds_spread"]
    low, high = (
        stats.beta(*(2 + sharpness) * special.expit([[mean], [-mean]]) * weights).pdf(v["profiles"])
        for sharpness, mean in (
            (v["low_sharpness"], v["profile_level"] - v["profile_gap"] / 2),
            (v["high_sharpness"], v["profile_level"] + v["profile_gap"] / 2),
        )
    )
    expected += np.log((low + odds * high) / (1 + odds)).sum()
    lost, gamma = v["memberships"][:, 2], v["membership_alpha"]
    rates = gamma[2] * np.exp(v["effort_effect"] * stats.zscore(FACTS["hours"]))
    expected += stats.beta(rates, v["signal_alpha"]).logpdf(lost).sum()
    expected += (stats.beta(*gamma[:2]).logpdf(v["memberships"][:, 0] / (1 - lost)) - np.log(1 - lost)).sum()
    ones = v["memberships"][:, :2] @ v["profiles"]
    expected += np.nansum(special.xlogy(x.numpy(), ones) + special.xlogy(1 - x.numpy(), 1 - ones))
    found = poutine.trace(poutine.condition(model.hierarchical, sites)).get_trace(table).log_prob_sum()
    assert found.item() == pytest.approx(expected)


@pytest.mark.parametrize("model", [AspectBernoulli(3), *WITH_FACTS], ids=repr)
def test_vectorised_particles_do_not_mix_and_batches_take_their_rows_facts(model, x, float64):
    table = BinaryMatrix(x, metadata=FACTS)
    particles = [random_sites(model, table) for _ in range(3)]

    def log_joint(program, sites):
        return poutine.trace(poutine.condition(program, sites)).get_trace(table).log_prob_sum()

    stacked = {name: torch.stack([each[name] for each in particles]) for name in particles[0]}
    padded = {name: value if name == "memberships" else value.unsqueeze(1) for name, value in stacked.items()}
    together = log_joint(pyro.plate("particles", 3, dim=-2)(model.hierarchical), padded)
    torch.testing.assert_close(together, sum(log_joint(model.hierarchical, each) for each in particles))
    sites = particles[0]
    batches = [
        log_joint(model.hierarchical, sites | {"observation": row, "memberships": sites["memberships"][row]})
        for row in torch.arange(len(sites["memberships"]))[:, None]
    ]
    torch.testing.assert_close(torch.stack(batches).mean(), log_joint(model.hierarchical, sites))


def test_nested_shares_have_the_moments_of_their_two_levels(float64):
    shares = NestedDirichlet(torch.tensor([0.5, 1.5, 2.0]), torch.tensor(6.0), 2).sample((4000,)).numpy()
    assert stats.kstest(shares[:, 2], stats.beta(2, 6).cdf).pvalue > 1e-3
    assert stats.kstest(shares[:, 0] / (1 - shares[:, 2]), stats.beta(0.5, 1.5).cdf).pvalue > 1e-3


def test_a_subclass_that_states_its_own_priors_learns_the_others(x):
    class Flat(AspectBernoulli):
        def parameters(self):
            return super().parameters() | {
                "profiles": Parameter(("component", "attribute"), dist.Beta(9.0, 9.0))
            }

    class Renamed(AspectBernoulli):
        pass

    assert set(Flat(2).bind(x).learned) == {"membership_alpha"}
    assert Renamed(2).bind(x).learned.keys() == AspectBernoulli(2).bind(x).learned.keys()


def test_tiny_concentrations_simulate_pure_values():
    params = AspectBernoulli(4, (), (0.001, 0.001), 0.001).simulate(500, 50, seed=0).params
    assert (params["memberships"].max(1) > 0.99).mean() > 0.95
    assert (np.abs(params["profiles"] - 0.5) > 0.49).mean() > 0.95
