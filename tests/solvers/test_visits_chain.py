"""The sampler of repeat visits against an exact posterior and by calibration, each with a planted bug."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from inference.diagnostics.convergence import ess_bulk
from inference.solvers import solver_for
from inference.solvers.aspect.chains import SummedChain
from inference.solvers.visits import chain as chain_module
from inference.solvers.visits.records import Records
from ppl_models import AspectBernoulli, BinaryMatrix, RepeatVisits
from ppl_models.priors.concentrations import HYPERPRIOR_LOG_MEDIAN, HYPERPRIOR_LOG_SD

ALPHA, BETA, GAMMA = 0.6, 1.1, 0.7
VISITS = np.array([[1, 0], [0, 0], [1, np.nan], [0, 0], [0, 1], [0, 1]])
SITES = np.array([0, 0, 0, 1, 2, 2])


def exact_means():
    """Of P(present) for each site and species, then of the detections: a sum over presences and aspects."""
    hits, tries = (pd.DataFrame(each).groupby(SITES).sum().to_numpy() for each in (VISITS == 1, VISITS >= 0))
    total, weights = 0, 0
    for choice in product(range(4), repeat=6):
        present, aspects = np.divmod(np.reshape(choice, (3, 2)), 2)
        if (hits > present * tries).any():
            continue
        uses = np.eye(2)[aspects]
        ones, zeros = (
            ALPHA + np.einsum("ntk,nt->kt", uses, present),
            BETA + np.einsum("ntk,nt->kt", uses, 1 - present),
        )
        shares, found, missed = GAMMA + uses.sum(1), 1 + hits.sum(0), 1 + (present * tries - hits).sum(0)
        weight = np.exp(
            special.betaln(ones, zeros).sum()
            + special.gammaln(shares).sum()
            + special.betaln(found, missed).sum()
        )
        chances = shares / shares.sum(1, keepdims=True) @ (ones / (ones + zeros))
        total, weights = total + weight * np.r_[chances.ravel(), found / (found + missed)], weights + weight
    return total / weights


def plant_unseen_as_absent(monkeypatch):
    call = Records.__call__
    monkeypatch.setattr(
        Records, "__call__", lambda *given: (terms := call(*given))._replace(off=1e9 * terms.off)
    )


def plant_moves_that_trust_zeros(monkeypatch):
    restart = SummedChain.restart
    monkeypatch.setattr(
        SummedChain,
        "restart",
        lambda chain, codes, signs, params: restart(chain, codes, np.sign(signs), params),
    )


def plant_forgotten_prior(monkeypatch):
    monkeypatch.setattr(chain_module, "log_expit", lambda logits: 0.5 * special.log_expit(logits))


def plant_narrow_effect_prior(monkeypatch):
    monkeypatch.setattr("ppl_models.terms.linear.EFFECT_SD", 0.3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "plant", [None, plant_unseen_as_absent, plant_moves_that_trust_zeros, plant_forgotten_prior]
)
def test_the_chain_matches_the_exact_posterior_unless_a_bug_is_planted(plant, monkeypatch):
    if plant:
        plant(monkeypatch)
    model = RepeatVisits(AspectBernoulli(2, (), (ALPHA, BETA), GAMMA), "site")
    solver = solver_for(model.bind(BinaryMatrix(VISITS, metadata=pd.DataFrame({"site": SITES}))))
    rng, n_draws = np.random.default_rng(0), 3000
    chain = solver.chain(solver.start(rng), rng)
    chain.sweep(100)
    draws = [(chain.sweep(1), chain.draw())[1] for _ in range(n_draws)]
    values = np.array(
        [np.r_[(each["memberships"] @ each["profiles"]).ravel(), each["detection"]] for each in draws]
    )
    errors = values.std(0) / np.sqrt(ess_bulk(values[None]).clip(min=n_draws / 20))
    assert (np.abs((values.mean(0) - exact_means()) / errors).max() > 4) == bool(plant)


@pytest.mark.slow
@pytest.mark.parametrize("plant", [None, plant_narrow_effect_prior])
def test_sweeps_keep_the_joint_law_under_effort_and_a_learned_prior(plant, monkeypatch):
    """Geweke's test, with unequal numbers of visits and missing cells."""
    if plant:
        plant(monkeypatch)
    rng, changes, bound = np.random.default_rng(0), [], None
    sites = np.repeat(np.arange(9), [1, 2, 3] * 3)
    metadata = pd.DataFrame({"site": sites, "hours": rng.random(len(sites))})
    for _ in range(300):
        alpha, beta = rng.lognormal(HYPERPRIOR_LOG_MEDIAN, HYPERPRIOR_LOG_SD, 2)
        shapes = np.array([[alpha], [beta]])
        logs = np.log(rng.gamma(shapes + 1, size=(2, 18))) - rng.exponential(size=(2, 18)) / shapes
        truth = {
            "profiles": rng.beta(ALPHA, BETA, (2, 18)),
            "memberships": rng.dirichlet([GAMMA] * 2, 9),
            "detection": special.expit(logs[0] - logs[1]),
            "detection_effect": rng.normal(size=1),
            "detection_alpha": alpha,
            "detection_beta": beta,
        }
        present = rng.random((9, 18)) < truth["memberships"] @ truth["profiles"]
        logits = (
            logs[0]
            - logs[1]
            + truth["detection_effect"] * stats.zscore(metadata["hours"].to_numpy())[:, None]
        )
        cells = (present[sites] & (rng.random(logits.shape) < special.expit(logits))).astype(np.int8)
        cells[rng.random(cells.shape) < 0.1] = -1
        data = BinaryMatrix.from_codes(cells, metadata=metadata)
        bound = bound or RepeatVisits(
            AspectBernoulli(2, (), (ALPHA, BETA), GAMMA), "site", effort="hours"
        ).bind(data)
        solver = solver_for(bound.on(data))
        chain = solver.chain(truth, rng, "per_component")
        # A start's values cannot say how far out in a tail they lie.
        chain._logits[:] = logs[0] - logs[1]
        chain.sweep(8)
        before, after = (
            [
                solver.total_log_likelihood(each),
                *(
                    (each[name] ** power).mean()
                    for name in ("profiles", "detection", "detection_effect")
                    for power in (1, 2)
                ),
                np.log(each["detection_alpha"]),
                np.log(each["detection_beta"]),
            ]
            for each in (truth, chain.draw())
        )
        changes.append(np.subtract(after, before))
    assert (stats.wilcoxon(changes).pvalue.min() * len(changes[0]) < 1e-3) == bool(plant)
