"""Covariates, labels and fixed profiles: programs against densities by hand, and solvers against both."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from pyro import poutine
from scipy import special, stats

from inference import NUTS, Gibbs, fit
from inference.diagnostics.convergence import ess_bulk
from inference.runtime.kernels import kernel
from inference.solvers import solver_for
from inference.solvers.contract import Ascent, as_tensors
from inference.solvers.regression import sampler
from inference.solvers.regression.leapfrogs import leap
from inference.solvers.updaters import hump_moves
from ppl_models import MCMM, AspectBernoulli, BernoulliMixture, BinaryMatrix, RepeatVisits
from ppl_models.priors import humps

pytestmark = pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")

N_ROWS, N_COLUMNS = 19, 7
ROWS = pd.DataFrame(
    {
        "elev": np.linspace(0, 1, N_ROWS) ** 2,
        "hours": np.arange(N_ROWS) % 4,
        "group": ["a", None, "b", None, "c", None, "a", *[None] * (N_ROWS - 7)],
        "site": np.arange(N_ROWS) % 7,
    }
)
ELEV, HOURS = (stats.zscore(ROWS[name].to_numpy())[:, None] for name in ("elev", "hours"))
FIXED = pd.DataFrame([np.linspace(0.1, 0.9, N_COLUMNS)], ["c"])
FEW_ROWS = np.array([0, 2, 4, 6, 11, 15, 18])
SET = {"profile_prior": (1.0, 1.0)}
KNOWN = {"labels": "group", "fixed_profiles": FIXED}
MODELS = {
    "covariates": AspectBernoulli(3, covariates="elev", **SET),
    "labels": AspectBernoulli(3, **KNOWN, **SET),
    "everything": AspectBernoulli(4, "absence", covariates="elev", effort="hours", **KNOWN, **SET),
    "phantom": AspectBernoulli(4, "absence", covariates="elev", effort="hours", **SET),
    "mixture": BernoulliMixture(3, covariates="elev", **KNOWN, **SET),
    "mcmm": MCMM(2, covariates="elev", **SET),
}
each_model = pytest.mark.parametrize("name", MODELS)


def solver_on(model, table):
    return solver_for(model.bind(table))


def some_table():
    rng = np.random.default_rng(1)
    chances = special.expit(2 * ELEV * np.linspace(-1, 1, N_COLUMNS))
    cells = np.where(rng.random(chances.shape) < 0.1, np.nan, rng.random(chances.shape) < chances)
    return BinaryMatrix(cells, metadata=ROWS)


def log_joint(model, table, sites):
    return poutine.trace(poutine.condition(model.hierarchical, sites)).get_trace(table).log_prob_sum()


def random_point(solver):
    density, generator = solver.density({}, learns=True), torch.Generator().manual_seed(0)
    coordinates = density.coordinates
    free = {
        name: torch.randn(coordinates.centre(name, solver.data.shape[0]).shape, generator=generator)
        for name in coordinates.parameters
    }
    return density, free, {name: coordinates.transforms[name](point) for name, point in free.items()}


def by_hand(name, v, x):
    """The log joint as the manual states it. The profiles' prior is flat."""
    model, label_of = MODELS[name], ROWS["group"].map({"a": 0, "b": 1, "c": 2}).dropna().astype(int)
    total = stats.norm.logpdf(v.get("effort_effect", [])).sum()
    if model.covariates:
        total += stats.multivariate_t(shape=np.eye(model.n_components) / 4, df=3).logpdf(
            v["covariate_effect"].T
        )
    total += sum(
        stats.lognorm(2, scale=0.3).logpdf(v[each]).sum() for each in v if each.endswith(("pha", "eta"))
    )
    pull = ELEV * v["covariate_effect"].T if model.covariates else np.zeros((N_ROWS, 1))

    def cells(ones):
        return np.nansum(special.xlogy(x, ones) + special.xlogy(1 - x, 1 - ones), -1)

    if name == "mcmm":
        prior = stats.beta(v["membership_alpha"] * np.exp(pull / 2), v["membership_beta"] * np.exp(-pull / 2))
        ones = model.probability(as_tensors(v)).numpy()
        return (
            total + prior.logpdf(v["memberships"]).sum() + cells(ones).sum() - v["profiles"].size * np.log(2)
        )
    profiles = np.vstack([v["profiles"], FIXED]) if model.labels else v["profiles"]
    if name == "mixture":
        joint = special.log_softmax(np.log(v["weights"]) + pull, 1) + cells(profiles[:, None]).T
        rows = special.logsumexp(joint, 1)
        rows[label_of.index] = joint[label_of.index, label_of]
        return total + rows.sum() + stats.dirichlet([1, 1, 1]).logpdf(v["weights"])
    gamma, shares = v["membership_alpha"] * np.exp(pull), v["memberships"][:, :3]
    if model.labels:
        total += np.log(gamma[label_of.index, label_of] / gamma[label_of.index, :3].sum(1)).sum()
        gamma[label_of.index, :3] = np.eye(3)[label_of] * (1e6 - 1) + 1
    kept = shares.sum(1)
    total += sum(stats.dirichlet(each[:3]).logpdf(s / s.sum()) for each, s in zip(gamma, shares, strict=True))
    if model.phantoms:
        lost = stats.beta(gamma[:, 3] * np.exp(HOURS @ v["effort_effect"]), v["signal_alpha"])
        total += (lost.logpdf(1 - kept) - 2 * np.log(kept)).sum()
    return total + cells(shares @ profiles).sum()


@each_model
def test_the_program_is_the_density_in_the_manual(name, float64):
    table = some_table()
    sites = random_point(solver_on(MODELS[name], table))[2]
    expected = by_hand(
        name, {key: value.numpy() for key, value in sites.items()}, table.to_frame().to_numpy()
    )
    assert log_joint(MODELS[name], table, sites).item() == pytest.approx(expected, abs=1e-4)


def assert_same_density(model, table):
    density, free, sites = random_point(solver_on(model, table))
    expected = log_joint(model, table, sites)
    for name, transform in density.coordinates.transforms.items():
        expected += transform.log_abs_det_jacobian(free[name], sites[name]).sum()
    assert density(free, [])[1].item() == pytest.approx(expected.item(), abs=1e-4)


@each_model
def test_the_density_that_methods_use_is_the_programs(name, float64):
    assert_same_density(MODELS[name], some_table())


def test_the_same_holds_for_the_sites_of_repeat_visits(float64):
    community = AspectBernoulli(3, covariates="site", **KNOWN)
    assert_same_density(RepeatVisits(community, "site", effort="hours"), some_table())


@each_model
def test_the_mode_is_a_stationary_point_of_that_density(name):
    solver, rng = solver_on(MODELS[name], some_table()), np.random.default_rng(0)
    learned = {
        key: value.double().numpy() / (2 if key.endswith("effect") else 0.5)
        for key, value in random_point(solver)[2].items()
        if key in solver.bound.learned
    }
    start = solver.start(rng, 1) | learned
    mode = solver.find_mode(start, Ascent(tolerance=1e-11, max_iterations=3000))
    density = solver.density(learned)

    def height_and_slope(params):
        free = density.coordinates.free(params)
        # MCMM's weights may rest on the kink at 0.
        _, height, slopes = density(free, ["memberships"] if name == "mcmm" else list(free))
        return height.item(), max(slope.abs().max().item() for slope in slopes.values())

    height, slope = height_and_slope(mode.params)
    assert mode.trace[-1] == pytest.approx(height, abs=0.05)
    assert slope < (0.2 if getattr(MODELS[name], "labels", None) else 0.02) < 1 < height_and_slope(start)[1]


def draw_world(name, rng):
    """Every unknown, the labels and the cells, drawn straight from the definition of the model."""
    model, size = MODELS[name], MODELS[name].n_components
    is_labelled, truth, pull = ROWS["group"].notna().to_numpy(), {}, np.zeros((N_ROWS, size))
    if model.covariates:
        truth["covariate_effect"] = rng.normal(size=(size, 1)) / 2 / np.sqrt(rng.chisquare(3) / 3)
        pull = ELEV * truth["covariate_effect"].T
    profiles, labels = rng.random((min(size, 3), N_COLUMNS)), np.zeros(N_ROWS, int)
    if getattr(model, "labels", None):
        profiles[2] = FIXED.iloc[0]
    if name == "mixture":
        truth["weights"] = rng.dirichlet(np.ones(size))
        labels = (np.log(truth["weights"]) + pull + rng.gumbel(size=pull.shape)).argmax(1)
        ones = profiles[labels]
    elif name == "mcmm":
        alpha, beta = truth["membership_alpha"], truth["membership_beta"] = rng.lognormal(
            np.log(0.3), 2, (2, 2)
        )
        shapes = np.array([alpha * np.exp(pull / 2), beta * np.exp(-pull / 2)])
        on, off = np.log(rng.gamma(shapes + 1)) - rng.exponential(size=shapes.shape) / shapes
        truth["memberships"], truth["logits"] = special.expit(on - off), on - off
        profiles = 2 * profiles - 1
        ones = model.probability(as_tensors(truth | {"profiles": profiles})).numpy()
    else:
        truth["membership_alpha"] = rng.lognormal(np.log(0.3), 2, size)
        gamma = truth["membership_alpha"] * np.exp(pull)
        shares = np.array([rng.dirichlet(row[:3]) for row in gamma])
        labels = (np.log(gamma[:, :3]) + rng.gumbel(size=shares.shape)).argmax(1)
        if model.labels:
            shares[is_labelled] = np.eye(3)[labels[is_labelled]]
        if model.phantoms:
            truth["signal_alpha"], truth["effort_effect"] = (
                rng.lognormal(np.log(0.3), 2, ()),
                rng.normal(size=1),
            )
            lost = rng.beta(gamma[:, 3] * np.exp(HOURS @ truth["effort_effect"]), truth["signal_alpha"])
            shares, profiles = np.c_[shares * (1 - lost[:, None]), lost], np.r_[profiles, 0 * profiles[:1]]
        truth["memberships"], ones = shares, shares @ profiles
    rows = ROWS.assign(group=np.where(is_labelled, np.array(list("abc"))[labels], None))
    return truth | {"profiles": profiles}, BinaryMatrix(rng.random(ones.shape) < ones, metadata=rows)


def calibration_p_value(name, n_worlds):
    """Geweke's joint test: a chain that starts at the truth must end at another draw of the prior."""
    rng, changes, bound = np.random.default_rng(0), [], MODELS[name].bind(some_table())
    for _ in range(n_worlds):
        truth, table = draw_world(name, rng)
        solver = solver_for(bound.on(table))
        chain = solver.chain(truth, rng, "per_component")
        if name == "mcmm":
            # A start's values cannot say how far out in a tail they lie.
            chain.rows.logits[:] = truth.pop("logits").T
        chain.sweep(8)
        before, after = (statistics(solver, params) for params in (truth, chain.draw()))
        changes.append(np.subtract(after, before))
    return stats.wilcoxon(changes).pvalue.min() * len(changes[0])


def statistics(solver, params):
    shares = params.get("memberships", params.get("weights"))
    found = [solver.total_log_likelihood(params), shares.var()]
    for name in sorted(params.keys() - {"memberships", "profiles"}):
        free = np.ravel(params[name] if name.endswith("effect") else np.log(params[name].clip(1e-30)))
        found += [free.mean(), (free**2).mean(), free[-1]]
    if "memberships" in params and "covariate_effect" in params:
        found.append((shares * ELEV * params["covariate_effect"].T).sum())
    return found


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(each, marks=[pytest.mark.long] * (each not in ("covariates", "phantom")))
        for each in MODELS
    ],
)
def test_gibbs_is_calibrated(name):
    assert calibration_p_value(name, 300) > 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mixture", "mcmm"])
def test_calibration_exposes_paths_that_lose_their_momentum(name, monkeypatch):
    def forgetful(slopes, white, momenta, kick, drift, *held):
        found = leap(slopes, white, momenta, kick, drift, *held)
        momenta *= 0.3
        return found

    monkeypatch.setattr(sampler, "leap", forgetful)
    assert calibration_p_value(name, 200) < 1e-3


@pytest.mark.slow
def test_calibration_exposes_shares_that_follow_from_the_wrong_draws(monkeypatch):
    monkeypatch.setattr(
        "inference.solvers.aspect.following.draw_log_shares", lambda sums, rng: np.log(sums) - 2
    )
    assert calibration_p_value("covariates", 300) < 1e-3


def unordered(result):
    """Draws (chain, draw, n) of what no order of the components affects."""
    draws = {name: value.to_numpy().astype(float) for name, value in result.posterior.items()}
    found = [result.bound.probability(as_tensors(draws)).numpy()[:, :, ::3]]
    if "covariate_effect" in draws:
        effects = draws["covariate_effect"]
        found.append(effects.swapaxes(2, 3) @ draws["profiles"])
    return np.concatenate(found, 2).reshape(*found[0].shape[:2], -1)


@pytest.mark.long
@each_model
def test_gibbs_agrees_with_nuts(name, monkeypatch):
    """NUTS sticks in the funnel between a prior and its rows, which the calibration above covers instead.

    So here the rows are few, the concentrations are set, and the effects' prior has lighter tails.
    """
    monkeypatch.setattr("ppl_models.terms.linear.COVARIATE_DF", 20.0)
    model = replace(MODELS[name], membership_prior=(2.0, 2.0) if name == "mcmm" else 2.0)
    assert largest_gap(name, model, some_table().take(FEW_ROWS), unordered) < 4


@pytest.mark.long
@pytest.mark.parametrize(
    "terms",
    [{"covariates": "gp(elev)"} | SET, {"covariates": "(1|hours)"} | SET, {"traits": "mass + (1|family)"}],
    ids=str,
)
def test_gibbs_agrees_with_nuts_on_fields_groups_and_traits(terms, monkeypatch):
    """The priors of the scales and of the humps are narrowed, for the same reason."""
    for name, law in {"LOG_EXCESS": (1.0, 0.3), "LOG_GAP": (0.7, 0.2), "LOG_SPREAD": (-1.0, 0.2)}.items():
        monkeypatch.setattr(humps, name, law)
        monkeypatch.setattr(hump_moves, name, law)
    for name in "log_prior", "_move_unseen", "walk":
        monkeypatch.setattr(hump_moves, name, kernel(getattr(hump_moves, name).py_func))
    for module in "term", "linear":
        monkeypatch.setattr(f"ppl_models.terms.{module}.LOG_SCALE", (-0.5, 0.3))
    traits = pd.DataFrame({"mass": np.arange(N_COLUMNS), "family": list("ppqqqrr")})
    table = BinaryMatrix(some_table().take(FEW_ROWS), attribute_metadata=traits)

    def with_scales(result):
        found = [unordered(result)]
        for term in result.bound.terms:
            sizes = np.abs(result.posterior[term.coefficient].to_numpy()).reshape(*found[0].shape[:2], -1)
            found.append(sizes.mean(2, keepdims=True))
            found += [np.log(result.posterior[name].to_numpy()[..., None]) for name in term.latent()]
        return np.concatenate(found, 2)

    model = AspectBernoulli(2, membership_prior=2.0, **terms)
    assert largest_gap(terms, model, table, with_scales) < 4


def largest_gap(name, model, table, values):
    """Between the two samplers' means, in standard errors."""
    methods = Gibbs(1, 100, 3000, thin=2), NUTS(1, 100, 400, max_tree_depth=4)
    found = [values(fit(model, table, each, seed=0, progress=False, n_jobs=1)) for each in methods]
    sizes = [np.nan_to_num(ess_bulk(each), nan=np.inf) for each in found]
    # A chain that hardly moves must not pass on the strength of its wide errors.
    assert np.min(sizes) > 30
    errors = np.hypot(*(each.std((0, 1)) / np.sqrt(size) for each, size in zip(found, sizes, strict=True)))
    gaps = np.abs(found[0].mean((0, 1)) - found[1].mean((0, 1))) / errors.clip(min=1e-5)
    print(
        f"{name}: the largest of {len(gaps)} gaps is {gaps.max():.1f} errors, least ESS {np.min(sizes):.0f}"
    )
    return gaps.max()
