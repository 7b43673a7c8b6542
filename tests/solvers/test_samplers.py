"""The hand-written samplers against exact posteriors and by calibration, each also with a planted bug."""

from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numba import njit
from pyro import poutine
from scipy import special, stats
from scipy.special import betaln, gammaln, xlogy

from inference.diagnostics.convergence import ess_bulk
from inference.runtime.backend import Backend
from inference.solvers import solver_for
from inference.solvers.aspect import chains, row_chains
from inference.solvers.aspect.fullness import Fullness
from inference.solvers.generic.coordinates import Coordinates
from inference.solvers.generic.solver import Solver
from inference.solvers.kernels.draws import log_gammas
from inference.solvers.kernels.lanes import WIDTH, load, random_stream, store
from inference.solvers.kernels.row_generator import RowGenerator
from inference.solvers.updaters import columns, conjugate
from inference.solvers.updaters import shares as concentrations
from inference.solvers.updaters.hump_moves import log_prior
from inference.solvers.updaters.humps import HumpsFromCounts
from ppl_models import AspectBernoulli, BernoulliMixture, BinaryMatrix
from ppl_models.priors import ColumnBetas
from ppl_models.priors.concentrations import HYPERPRIOR_LOG_MEDIAN, HYPERPRIOR_LOG_SD
from ppl_models.priors.exact import sample_exactly

ALPHA, BETA, GAMMA = 0.6, 1.1, 0.7
PRIORS = {"profile_prior": (ALPHA, BETA), "membership_prior": GAMMA}
TINY = np.array([[1, 1, 0], [1, np.nan, 0], [0, 0, 1]])
HELD = np.array([[0.9, 0.7, 0.1], [0.2, 0.3, 0.8], [0, 0, 0]])
MOST_STANDARD_ERRORS = 4


def exact_chances(model, own_rate=None, held=None):
    """E[P(x = 1)] for every cell of TINY, summed over all assignments of cells (or rows) to components.

    The profiles are integrated out, unless they are ``held``.
    """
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
        if held is not None:
            profiles, evidence = held, xlogy(cells[1], held) + xlogy(cells[0], 1 - held)
        if pinned:
            profiles[-1], evidence[-1] = 0, 0
        if by_row:
            rows = np.bincount(choice, minlength=size)[None]
        weight = np.exp(evidence.sum() + gammaln(rows + GAMMA).sum())
        shares = (rows + GAMMA) / (rows + GAMMA).sum(1, keepdims=True)
        if own_rate:
            real, lost, kept = (
                rows[:, :-1] + GAMMA,
                rows[:, -1] + own_rate[0],
                rows[:, :-1].sum(1) + own_rate[1],
            )
            weight = np.exp(evidence.sum() + (betaln(lost, kept) + betaln(*real.T)).sum())
            shares[:, :-1] = real * (kept / (kept + lost) / real.sum(1))[:, None]
        total += weight * shares @ profiles
        weights += weight
    return total / weights


def standard_errors_off(solver, n_draws, learned=None, exact=None, kind="chain"):
    """How far a chain's mean chances lie from the exact ones. They do not depend on component order."""
    rng = np.random.default_rng(0)
    start, held = solver.start(rng, 1) | (learned or {}), None
    if kind == "row_chain":
        held = start["profiles"] = HELD[: solver.bound.n_components].copy()
    chain = getattr(solver, kind)(start, rng if held is None else RowGenerator.fresh(3, rng))
    chain.sweep(100, tuning=True)
    chances = []
    for _ in range(n_draws):
        chain.sweep(1)
        draw = start | chain.draw()
        chances.append((draw["memberships"] if "memberships" in draw else draw["weights"]) @ draw["profiles"])
    chances = np.reshape(chances, (n_draws, -1))
    # A chain that hardly moves must not pass on the strength of its wide errors.
    errors = chances.std(0) / np.sqrt(ess_bulk(chances[None]).clip(min=n_draws / 20))
    exact = exact_chances(solver.bound.model, held=held) if exact is None else exact
    return np.abs((chances.mean(0) - exact.ravel()) / errors).max()


def plant_wrong_prior(monkeypatch):
    """Draw shares from counts that are off by a half, as if one were forgotten."""
    draw = conjugate.draw_shares
    monkeypatch.setattr(conjugate, "draw_shares", lambda counts, rng: draw(counts + 0.5, rng))


def plant_uncollapsed_counts(monkeypatch):
    """Let the kernel ignore the other cells' aspects."""
    redraw = row_chains._redraw
    monkeypatch.setattr(row_chains, "_redraw", lambda *arguments: redraw(*arguments[:8], 0, arguments[9]))


def plant_blind_move(name):
    """Let a move take the zeros for missing cells."""

    def plant(monkeypatch):
        move = getattr(chains, name)
        monkeypatch.setattr(chains, name, lambda signs, *rest: move(signs.clip(0), *rest))

    return plant


def plant_heavy_prior(name):
    """Let a move count the prior twice."""

    def plant(monkeypatch):
        move = getattr(chains, name)
        monkeypatch.setattr(chains, name, lambda *given: move(*given[:2], 2 * given[2], *given[3:]))

    return plant


TINY_MODELS = [
    AspectBernoulli(2, **PRIORS),
    AspectBernoulli(3, phantoms=("absence",), **PRIORS),
    BernoulliMixture(2, **PRIORS),
]


@pytest.mark.parametrize("model", TINY_MODELS, ids=repr)
def test_gibbs_matches_the_exact_posterior(model):
    assert standard_errors_off(solver_for(model.bind(TINY)), 6000) < MOST_STANDARD_ERRORS


@pytest.mark.slow
def test_the_streaming_sampler_matches_the_exact_posterior(monkeypatch):
    monkeypatch.setattr("inference.solvers.aspect.solver.budget", lambda: 0)
    assert standard_errors_off(solver_for(TINY_MODELS[0].bind(TINY)), 6000) < MOST_STANDARD_ERRORS


@pytest.mark.parametrize(
    ("model", "kind", "plant"),
    [
        (TINY_MODELS[0], "chain", plant_blind_move("move_rows")),
        (TINY_MODELS[0], "chain", plant_blind_move("move_columns")),
        (TINY_MODELS[0], "chain", plant_heavy_prior("move_rows")),
        (TINY_MODELS[0], "chain", plant_heavy_prior("move_columns")),
        (TINY_MODELS[0], "row_chain", plant_uncollapsed_counts),
        (TINY_MODELS[0], "row_chain", plant_wrong_prior),
        (TINY_MODELS[2], "chain", plant_wrong_prior),
    ],
)
def test_the_exact_posterior_exposes_a_planted_bug(model, kind, plant, monkeypatch):
    plant(monkeypatch)
    assert standard_errors_off(solver_for(model.bind(TINY)), 6000, kind=kind) > MOST_STANDARD_ERRORS


@pytest.mark.parametrize("model", TINY_MODELS[:2], ids=repr)
def test_the_collapsed_chain_matches_the_exact_posterior(model):
    off = standard_errors_off(solver_for(model.bind(TINY)), 6000, kind="row_chain")
    assert off < MOST_STANDARD_ERRORS


@pytest.mark.parametrize("shape", [1, 1.05, 7.5, 1e5])
def test_the_rows_own_gamma_draws_follow_their_law(shape):
    draws = RowGenerator.fresh(100, np.random.default_rng(0)).standard_gamma(np.full((100, 100), shape))
    assert stats.kstest(draws.ravel(), stats.gamma(shape).cdf).pvalue > 1e-3


def chances_under_two_humps(bound):
    """As `exact_chances`, by importance sampling from the program."""
    with poutine.seed(rng_seed=0):
        latent = {name: bound.site_prior(name, {}).sample((200_000,)).double() for name in bound.learned}
        profiles = sample_exactly(bound.prior_of("profiles", latent)).numpy()
    chances = np.random.default_rng(0).dirichlet([GAMMA] * bound.n_components, (200_000, 3)) @ profiles
    return np.average(chances, 0, np.nanprod(TINY * chances + (1 - TINY) * (1 - chances), axis=(1, 2)))


@pytest.mark.slow
@pytest.mark.parametrize("planted", [False, True])
def test_the_chain_under_two_humps_matches_importance_sampling_from_the_program(planted, monkeypatch):
    bound = AspectBernoulli(2, membership_prior=GAMMA).bind(TINY)
    if planted:
        summed = HumpsFromCounts.summed
        monkeypatch.setattr(HumpsFromCounts, "summed", lambda self: summed(self)[:2])
    solver = solver_for(bound)
    solver.chain = partial(solver.chain, priors="per_component")
    off = standard_errors_off(solver, 8000, exact=chances_under_two_humps(bound))
    assert (off > MOST_STANDARD_ERRORS) == planted


@pytest.mark.parametrize("shape", [1e-4, 0.05, 1, 7.5, 1e5])
def test_the_logarithms_of_gamma_draws_follow_their_law(shape):
    logs = log_gammas(np.full(1000 * WIDTH, shape, np.float32), random_stream(np.random.default_rng(0)))
    assert stats.kstest(logs.astype(float), stats.loggamma(shape).cdf).pvalue > 1e-3


@pytest.mark.parametrize("planted", [False, True])
def test_sampled_concentrations_match_quadrature(planted, monkeypatch):
    counts, rng = np.array([[9, 0, 7, 0, 1, 12], [0, 8, 1, 11, 6, 0]]), np.random.default_rng(0)
    logs = np.stack(np.meshgrid(*[np.linspace(-8, 5, 400)] * 2))
    heights = stats.norm.logpdf(logs, HYPERPRIOR_LOG_MEDIAN, HYPERPRIOR_LOG_SD).sum(0)
    for group in counts.T:
        heights += betaln(*(np.exp(logs) + group[:, None, None])) - betaln(*np.exp(logs))
    exact = (np.exp(heights) * logs).sum((1, 2)) / np.exp(heights).sum()
    if planted:
        reflected = concentrations._reflected
        monkeypatch.setattr(concentrations, "_resample", concentrations._resample.py_func)
        monkeypatch.setattr(concentrations, "_reflected", lambda *given: reflected(*given[:2], 2 * given[2]))
    draws = [np.ones(2)]
    for _ in range(4000):
        draws.append(concentrations.resampled(draws[-1], counts, False, rng))
    found = np.log(draws[100:])
    errors = found.std(0) / np.sqrt(ess_bulk(found[None]).clip(200, len(found)))
    assert (np.abs((found.mean(0) - exact) / errors).max() > MOST_STANDARD_ERRORS) == planted


@pytest.mark.long
@pytest.mark.parametrize("planted", [False, True])
def test_the_chain_for_any_model_matches_the_exact_posterior(planted, monkeypatch):
    if planted:
        log_prior = Coordinates.log_prior
        monkeypatch.setattr(Coordinates, "log_prior", lambda *arguments: 2 * log_prior(*arguments))
    off = standard_errors_off(Solver(TINY_MODELS[0].bind(TINY), BinaryMatrix(TINY), Backend()), 600)
    assert (off > MOST_STANDARD_ERRORS) == planted


def draw_humps(bound, learning, rng):
    """By the Pyro program, which tests/models ties to the manual."""
    with poutine.seed(rng_seed=int(rng.integers(2**31))):
        latent = bound.draw(bound.latent_of("profiles"), {})
        if learning == "shared":
            latent["high_share"][: bound.known.n_free] = latent["high_share"][0].item()
        return {name: value.numpy() for name, value in bound.draw(["profiles"], latent).items()}


def draw_world(model, learning, shape, rng):
    """Learned priors, parameters and a table, drawn straight from the definition of the model."""
    size, n_free = model.n_components, model.n_components - len(getattr(model, "phantoms", ()))
    alpha, beta, gamma = rng.lognormal(HYPERPRIOR_LOG_MEDIAN, HYPERPRIOR_LOG_SD, (3, size))
    if learning == "shared":
        alpha[:n_free], beta[:n_free], gamma[:n_free] = alpha[0], beta[0], gamma[0]
    truth = {"profile_alpha": alpha, "profile_beta": beta, "membership_alpha": gamma}
    metadata = pd.DataFrame({"hours": np.arange(shape[0])})
    w, v = np.ones((2, shape[1]))
    if isinstance(model, AspectBernoulli):
        w, v = truth["attribute_alpha"], truth["attribute_beta"] = rng.lognormal(0, 1, (2, shape[1]))
    pinned = [np.full(shape[1], float(kind == "presence")) for kind in getattr(model, "phantoms", ())]
    truth["profiles"] = np.vstack([rng.beta(alpha[:n_free, None] * w, beta[:n_free, None] * v), *pinned])
    if "high_share" in (blank := model.bind(BinaryMatrix(np.tri(*shape), metadata=metadata))).learned:
        truth |= draw_humps(blank, learning, rng)
    if isinstance(model, BernoulliMixture):
        truth["weights"] = rng.dirichlet(gamma)
        shares = rng.multinomial(1, truth["weights"], shape[0])
    else:
        shares = rng.dirichlet(gamma[:n_free], shape[0])
        if pinned:
            truth["signal_alpha"] = rng.lognormal(HYPERPRIOR_LOG_MEDIAN, HYPERPRIOR_LOG_SD, ())
            outer = np.tile(np.r_[truth["signal_alpha"], gamma[n_free:]], (shape[0], 1))
            if model.effort:
                truth["effort_effect"] = rng.normal(size=1)
                outer[:, 1] *= np.exp(truth["effort_effect"] * stats.zscore(metadata["hours"]))
            outer = np.array([rng.dirichlet(row) for row in outer])
            shares = np.hstack([shares * outer[:, :1], outer[:, 1:]])
        truth["memberships"] = shares
    cells = (rng.random(shape) < shares @ truth["profiles"]).astype(np.int8)
    cells[rng.random(shape) < 0.1] = -1
    return truth, BinaryMatrix.from_codes(cells, metadata=metadata)


def calibration_p_value(model, learning, n_worlds=400, n_sweeps=9):
    """Geweke's joint test: a chain that starts at the truth must end at another draw of the prior.

    The truth and the end are then exchangeable, so any statistic is as likely to rise as to fall. The table
    spans several tiles in both directions.
    """
    rng, changes, bound = np.random.default_rng(0), [], None
    for _ in range(n_worlds):
        truth, data = draw_world(model, learning, (19, 21), rng)
        # The priors must not follow the table's density, since the truth was drawn before the table.
        bound = bound or replace(model.bind(data), density=np.tri(19, 21).mean())
        solver = solver_for(bound, bound.units(data))
        chain = solver.chain(truth, rng, learning)
        chain.sweep(n_sweeps)
        before, after = (statistics(solver, params) for params in (truth, chain.draw()))
        changes.append(np.subtract(after, before))
    return stats.wilcoxon(changes).pvalue.min() * len(changes[0])


def statistics(solver, params):
    shares = params.get("memberships", params.get("weights"))
    found = [
        solver.total_log_likelihood(params),
        params["profiles"].var(),
        shares.var(),
        shares[..., -1].mean(),
    ]
    for name, declared in solver.bound.learned.items():
        value = np.atleast_1d(params[name])
        value = value[: len(value) - len(declared.pinned)]
        free = value if name in ("effort_effect", "profile_level") else np.log(value)
        found += [free.mean(), (free**2).mean(), free[-1]]
    return found


LEARNERS = [
    AspectBernoulli(3),
    AspectBernoulli(4, ("absence", "presence"), ColumnBetas("profile")),
    AspectBernoulli(3, "absence", effort="hours"),
    BernoulliMixture(3),
]


@pytest.mark.slow
@pytest.mark.parametrize("learning", ["per_component", "shared"])
@pytest.mark.parametrize("model", LEARNERS, ids=repr)
def test_gibbs_is_calibrated_with_sampled_priors(model, learning):
    assert calibration_p_value(model, learning) > 1e-3


def plant_forgotten_ones(monkeypatch):
    whole = columns.update_column_priors

    def update(betas, weights, counts, *rest):
        whole(betas, weights, counts * np.float32([[[0]], [[1]]]), *rest)

    monkeypatch.setattr(columns, "update_column_priors", update)
    humps = HumpsFromCounts.update
    monkeypatch.setattr(
        HumpsFromCounts,
        "update",
        lambda self, counts, *rest: humps(self, counts * np.float32([[[0]], [[1]]]), *rest),
    )


def plant_one_dirichlet(monkeypatch):
    """Let the kernels forget that the phantoms have a rate of their own."""
    monkeypatch.setattr(chains.SummedChain, "_n_inner", property(lambda chain: len(chain.by_row)))
    redraw = row_chains._redraw
    monkeypatch.setattr(row_chains, "_redraw", lambda *given: redraw(*given[:6], 0, 0.0, *given[8:]))


def plant_equal_effort(monkeypatch):
    def concentration(prior):
        return prior._gamma[:, None].repeat(prior.place.data.shape[0], 1)

    monkeypatch.setattr(concentrations.SharesFromCounts, "concentration", concentration)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "plant"),
    [
        (LEARNERS[0], plant_forgotten_ones),
        (LEARNERS[1], plant_one_dirichlet),
        (LEARNERS[2], plant_equal_effort),
        (LEARNERS[3], plant_forgotten_ones),
    ],
)
def test_calibration_exposes_a_planted_bug(model, plant, monkeypatch):
    plant(monkeypatch)
    assert calibration_p_value(model, "per_component") < 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("planted", [False, True])
def test_moves_along_the_phantoms_ridge_keep_the_joint_law_unless_a_bug_is_planted(planted, monkeypatch):
    """The bug forgets what the move does to the concentrations' density."""
    move, taken = Fullness.move, []

    def many_moves(*given):
        taken.append(sum(move(*given) for _ in range(20)))
        return taken[-1]

    monkeypatch.setattr(Fullness, "move", many_moves)
    if planted:
        whole = concentrations.SharesFromCounts.thinned
        monkeypatch.setattr(
            concentrations.SharesFromCounts,
            "thinned",
            lambda *given: (found := whole(*given)) and found._replace(gain=0),
        )
    p_value = calibration_p_value(AspectBernoulli(3, "absence"), "per_component", n_sweeps=3)
    assert np.mean(taken) > 1
    assert (p_value < 1e-3) == planted


def test_raising_the_humps_undoes_itself_and_gains_their_density_and_jacobian():
    """The joint test above hardly feels these terms."""
    rng, model = np.random.default_rng(0), AspectBernoulli(3, "absence")
    truth, data = draw_world(model, "per_component", (19, 21), rng)
    humps = solver_for(model.bind(data)).chain(truth, rng, "per_component").priors.columns
    point, odds = humps._state.point, rng.normal(size=(2, 21))
    start = point.copy()

    def density(odds):
        values = special.expit(odds)
        heights = stats.beta.logpdf(values, *humps.concentration()) + np.log(values * (1 - values))
        return heights.sum() + log_prior(point, humps._state.usual_level)

    def mapped(at):
        point[:] = at
        return humps.raised(odds, 0.7).point

    slopes = np.array([mapped(start + nudge) - mapped(start - nudge) for nudge in 1e-5 * np.eye(6)]) / 2e-5
    point[:] = start
    before, raised = density(odds), humps.raised(odds, 0.7)
    humps.take(raised)
    assert raised.gain == pytest.approx(
        density(raised.odds) - before + np.linalg.slogdet(slopes)[1], abs=1e-4
    )
    back = humps.raised(raised.odds, -0.7)
    np.testing.assert_allclose([*back.point, *back.odds.flat], [*start, *odds.flat], atol=1e-9)
    assert back.factor * raised.factor == pytest.approx(1)


@njit
def rising(starts, counts):
    result = np.empty_like(starts)
    store(result, 0, columns.log_rising(load(starts, 0), load(counts, 0)))
    return result


@pytest.mark.parametrize("count", [0, 1, 2, 7, 300, 10**6])
def test_the_float32_rising_factorial_keeps_its_precision_at_any_count(count):
    starts = np.geomspace(1e-6, 100, WIDTH, dtype=np.float32)
    exact = gammaln(starts.astype(float) + count) - gammaln(starts.astype(float))
    found = rising(starts, np.full(WIDTH, count, np.float32)).astype(float)
    np.testing.assert_allclose(found - found[0], exact - exact[0], atol=1e-4, rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("count", [1, 7, 300])
def test_so_it_does_at_any_concentration(count):
    """Rounding that grew with the concentration once drew it on to 1e20."""
    starts = np.geomspace(1, 1e9, WIDTH, dtype=np.float32)
    exact = np.log(starts.astype(float)[:, None] + np.arange(count)).sum(1)
    found = rising(starts, np.full(WIDTH, count, np.float32)).astype(float)
    np.testing.assert_allclose(found - found[0], exact - exact[0], atol=1e-4, rtol=1e-6)


@pytest.mark.parametrize("kind", ["chain", "row_chain"])
@pytest.mark.parametrize("planted", [False, True])
def test_the_phantoms_own_rate_matches_the_exact_posterior(planted, kind, monkeypatch):
    if planted:
        plant_one_dirichlet(monkeypatch)
    learned = {"membership_alpha": np.array([GAMMA, GAMMA, 2.0]), "signal_alpha": np.array(8.0)}
    solver = solver_for(AspectBernoulli(3, "absence", (ALPHA, BETA)).bind(TINY))
    exact = exact_chances(solver.bound.model, (2.0, 8.0), HELD.copy() if kind == "row_chain" else None)
    off = standard_errors_off(solver, 6000, learned, exact, kind)
    assert (off > MOST_STANDARD_ERRORS) == planted


def test_the_row_chain_matches_quadrature():
    model, profiles = TINY_MODELS[0], np.array([[0.9, 0.7, 0.1], [0.2, 0.3, 0.8]])
    shares = stats.beta.ppf((np.arange(4000) + 0.5) / 4000, GAMMA, GAMMA)[:, None, None]
    chances = shares * profiles[0] + (1 - shares) * profiles[1]
    weights = np.nanprod(TINY * chances + (1 - TINY) * (1 - chances), axis=2)
    start = {"profiles": 1 - profiles, "memberships": np.full((3, 2), 0.5)}
    chain = solver_for(model.bind(TINY)).row_chain(start, RowGenerator.fresh(3, np.random.default_rng(0)))
    chain.hold({"profiles": profiles})
    draws = np.array([(chain.sweep(2), chain.draw()["memberships"][:, 0])[1] for _ in range(3000)])
    errors = draws.std(0) / np.sqrt(ess_bulk(draws[None]))
    exact = (weights * shares[:, 0]).sum(0) / weights.sum(0)
    assert np.abs((draws.mean(0) - exact) / errors).max() < MOST_STANDARD_ERRORS
