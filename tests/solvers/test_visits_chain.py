"""The sampler of repeat visits against an exact posterior and by calibration, each with a planted bug."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from pyro import poutine
from scipy import special, stats

from inference.diagnostics.convergence import ess_bulk
from inference.solvers import solver_for
from inference.solvers.aspect.chains import SummedChain
from inference.solvers.contract import Ascent, as_tensors
from inference.solvers.kernels.row_generator import RowGenerator
from inference.solvers.visits import chain as chain_module
from inference.solvers.visits.detection import log_beta
from inference.solvers.visits.records import Records
from ppl_models import AspectBernoulli, BinaryMatrix, RepeatVisits
from ppl_models.data.facts import facts_of
from ppl_models.statement import cells_from_codes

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
    monkeypatch.setattr(
        Records, "drawn", lambda records, *_: (records.codes[None], np.float32(2 * records.codes[None] - 1))
    )


def plant_moves_that_trust_zeros(monkeypatch):
    restart = SummedChain.restart
    monkeypatch.setattr(
        SummedChain,
        "restart",
        lambda chain, codes, signs, params: restart(chain, codes, np.sign(signs), params),
    )


def plant_forgotten_prior(monkeypatch):
    monkeypatch.setattr(chain_module, "log_beta", lambda *given: 0.5 * log_beta(*given))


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


SITE_OF = np.repeat(np.arange(12), [1, 2, 4] * 4)
EFFORTS = pd.DataFrame(
    {"site": SITE_OF, "hours": np.sin(np.arange(28)), "who": np.arange(28) % 3, "day": np.arange(28) % 5}
)
TRAITS = pd.DataFrame({"mass": np.cos(np.arange(9))})
FORMULAS = {"no effort": None, "slopes": "hours + (1|who)", "curves and traits": "hours + gp(day) + mass"}


def bound_with(effort):
    table = BinaryMatrix(np.ones((28, 9)), metadata=EFFORTS, attribute_metadata=TRAITS)
    return RepeatVisits(AspectBernoulli(2, (), (ALPHA, BETA), GAMMA), effort=effort).bind(table)


def draw_world(bound, rng):
    """The unknowns from the priors, and then the records as the manual describes them."""
    truth = {"detection": np.zeros(1)}
    # A start's values cannot say how far out in a tail they lie.
    while not (np.abs(special.logit(truth["detection"])) < 9).all():
        drawn = bound.draw([*bound.learned, *bound.parameters], {}, 12)
        truth = {name: value.numpy() for name, value in drawn.items()}
    logits = special.logit(truth["detection"]) + truth["detection_1|site"][SITE_OF, None]
    if "detection_effect" in truth:
        slopes = truth["detection_effect"] + truth["detection_slopes"]
        if "slope_trait_effect" in truth:
            slopes = slopes + stats.zscore(TRAITS.to_numpy()) * truth["slope_trait_effect"]
        logits = logits + stats.zscore(EFFORTS[["hours"]].to_numpy()) @ slopes.T
    if "detection_1|who" in truth:
        logits = logits + truth["detection_1|who"][EFFORTS["who"], None]
    if "detection_gp(day)" in truth:
        knots = (EFFORTS[["day"]].to_numpy() == bound.effort.fields[0].knots.T).argmax(1)
        logits = logits + (truth["detection_gp(day)"] + truth["attribute_detection_gp(day)"])[:, knots].T
    chances = truth["memberships"] @ truth["profiles"]
    present, lasting = (rng.random((2, 12, 9)) < chances)[:, SITE_OF]
    is_kept = rng.random(logits.shape) < truth["abundance_persistence"]
    plentiful = np.where(is_kept, lasting, rng.random(logits.shape) < chances[SITE_OF])
    cells = (
        present
        & (rng.random(logits.shape) < special.expit(logits + truth["abundance_effect"] * (plentiful - 0.5)))
    ).astype(np.int8)
    cells[rng.random(cells.shape) < 0.1] = -1
    return truth, bound.on(BinaryMatrix.from_codes(cells, metadata=EFFORTS, attribute_metadata=TRAITS))


@pytest.mark.parametrize("effort", FORMULAS.values(), ids=FORMULAS)
def test_the_kernel_has_the_programs_likelihood_and_em_its_mode(effort):
    with poutine.seed(rng_seed=1):
        truth, bound = draw_world(bound_with(effort), np.random.default_rng(0))
    solver = solver_for(bound)
    stated = bound.row_log_likelihood(
        as_tensors(truth | facts_of(bound.data)), cells_from_codes(bound.data.codes())
    )
    assert solver.total_log_likelihood(truth) == pytest.approx(stated.sum().item(), rel=1e-4)
    truth |= {"detection_alpha": np.array(2.0), "detection_beta": np.array(2.0)}
    mode, density = (
        solver.find_mode(truth, Ascent(tolerance=1e-11, max_iterations=3000)),
        solver.density(truth),
    )
    free = density.coordinates.free(mode.params)
    _, height, slopes = density(free, list(free))
    assert mode.trace[-1] == pytest.approx(height.item(), abs=0.05)
    assert max(slope.abs().max().item() for slope in slopes.values()) < 0.03


def plant_abundances_left_out(monkeypatch):
    drawn = Records.drawn
    monkeypatch.setattr(Records, "drawn", lambda *given: [each[:1] for each in drawn(*given)])


def plant_narrow_slopes(monkeypatch):
    monkeypatch.setattr(
        "inference.solvers.regression.laws.OfVarying.redraw",
        lambda law, *_: setattr(law, "weights", np.full((9, 1), 4.0)),
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("effort", "plant"),
    [
        *((each, None) for each in FORMULAS),
        ("no effort", plant_abundances_left_out),
        ("slopes", plant_narrow_slopes),
    ],
)
def test_sweeps_keep_the_joint_law_unless_a_bug_is_planted(effort, plant, monkeypatch):
    """Geweke's test, with unequal numbers of visits and missing cells."""
    if plant:
        plant(monkeypatch)
    rng, changes, whole = np.random.default_rng(0), [], bound_with(FORMULAS[effort])
    with poutine.seed(rng_seed=0):
        for _ in range(200):
            truth, bound = draw_world(whole, rng)
            solver = solver_for(bound)
            chain = solver.chain(truth, rng, "per_component")
            chain.sweep(6)
            # Worlds were chosen by the detections, which therefore follow another prior.
            names = sorted(truth.keys() - {"detection_alpha", "detection_beta"})
            before, after = (
                [
                    solver.total_log_likelihood(each),
                    (each["memberships"] @ each["profiles"] * (bound.data.codes() == 0)).sum(),
                    *(
                        np.mean(each[name] ** power)
                        for name in names
                        if name != "memberships"
                        for power in (1, 2)
                    ),
                ]
                for each in (truth, chain.draw())
            )
            changes.append(np.subtract(after, before))
    assert (stats.wilcoxon(changes).pvalue.min() * len(changes[0]) < 1e-3) == bool(plant)


def test_a_new_sites_chain_matches_quadrature():
    with poutine.seed(rng_seed=3):
        truth, bound = draw_world(bound_with("hours"), np.random.default_rng(0))
    truth |= {"abundance_effect": np.array(4.0), "abundance_persistence": np.array(0.5)}
    grid = stats.beta(GAMMA, GAMMA).ppf((np.arange(500) + 0.5) / 500)
    shares = np.broadcast_to(np.c_[grid, 1 - grid][:, None], (500, 12, 2))
    given = as_tensors(truth | facts_of(bound.data) | {"memberships": shares})
    weights = bound.row_log_likelihood(given, cells_from_codes(bound.data.codes())).softmax(0).numpy()
    chain = solver_for(bound).row_chain(truth, RowGenerator.fresh(12, np.random.default_rng(0)))
    draws = np.array([(chain.sweep(1), chain.draw()["memberships"][:, 0])[1] for _ in range(2000)])
    assert np.abs((draws.mean(0) - grid @ weights) / stats.sem(draws.reshape(40, 50, 12).mean(1))).max() < 4
