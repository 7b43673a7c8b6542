"""The EM solvers against the Pyro programs, which state the same mathematics independently."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine
from scipy import sparse

from inference.runtime.backend import Backend
from inference.solvers import solver_for
from inference.solvers.contract import Ascent, as_tensors
from inference.solvers.generic.coordinates import Coordinates
from inference.solvers.generic.solver import Solver
from ppl_models import AspectBernoulli, BernoulliMixture, BinaryMatrix, RepeatVisits
from ppl_models.priors.exact import unwrapped

PRIORS = {"profile_prior": (0.4, 0.9), "membership_prior": 0.6}
MODELS = [
    AspectBernoulli(3, **PRIORS),
    AspectBernoulli(5, phantoms=("presence", "absence"), **PRIORS),
    BernoulliMixture(3, **PRIORS),
]
BACKENDS = [Backend(), Backend(compiled=False)]
TIGHT = Ascent(tolerance=1e-10)


def table(model, shape=(71, 23)):
    cells = model.simulate(*shape, seed=1).data.to_frame().to_numpy(copy=True)
    cells[np.random.default_rng(2).random(shape) < 0.15] = np.nan
    return BinaryMatrix(cells)


def program_log_joint(model, data, params):
    """The Pyro program's log joint in free coordinates, and its gradient there."""
    coordinates = Coordinates(model.bind(data))
    free = {name: value.requires_grad_() for name, value in coordinates.free(params).items()}
    sites = {name: coordinates.transforms[name](value) for name, value in free.items()}
    x = torch.tensor(data.to_frame().to_numpy())
    value = poutine.trace(poutine.condition(model, sites)).get_trace(x).log_prob_sum()
    for name, transform in coordinates.transforms.items():
        value = value + transform.log_abs_det_jacobian(free[name], sites[name]).sum()
    return value.item(), torch.cat(
        [slope.ravel() for slope in torch.autograd.grad(value, list(free.values()))]
    )


@pytest.mark.parametrize("backend", BACKENDS, ids=["compiled", "torch"])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_the_mode_is_a_stationary_point_of_the_program(model, backend):
    data = table(model)
    solver = solver_for(model.bind(data), backend=backend)
    start = solver.start(np.random.default_rng(0), 1)
    mode = solver.find_mode(start, TIGHT)
    value, slope = program_log_joint(model, data, mode.params)
    assert mode.converged
    assert mode.trace[-1] == pytest.approx(value, rel=1e-6)
    assert slope.abs().max() < 0.01 < 1 < program_log_joint(model, data, start)[1].abs().max()
    assert (np.diff(mode.trace) >= 0).all()


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_maximum_likelihood_reports_the_log_likelihood_and_beats_the_mode(model):
    data = table(model)
    solver = solver_for(model.bind(data))
    mode = solver.find_mode(solver.start(np.random.default_rng(0)), Ascent())
    best = solver.find_mode(mode.params, Ascent(use_prior=False))
    plain = Solver(model.bind(data), data, Backend())
    assert best.trace[-1] == pytest.approx(plain.total_log_likelihood(best.params), rel=1e-5)
    assert best.trace[-1] == pytest.approx(solver.total_log_likelihood(best.params), rel=1e-5)
    assert best.trace[-1] > plain.total_log_likelihood(mode.params)


def test_the_first_step_is_the_textbook_update():
    model = MODELS[0]
    data = table(model)
    solver = solver_for(model.bind(data))
    start = solver.start(np.random.default_rng(0), 1)
    s, a, x = start["memberships"], start["profiles"], data.to_frame().to_numpy()
    joint = s[:, :, None] * np.where(x[:, None] == 1, a, 1 - a)
    shares = joint / joint.sum(1, keepdims=True) * ~np.isnan(x)[:, None]
    profiles = ((shares * (x == 1)[:, None]).sum(0) + 0.4) / (shares.sum(0) + 1.3)
    memberships = (shares.sum(2) + 0.6) / (shares.sum((1, 2))[:, None] + 1.8)
    # The second point is the first update pushed on by a momentum of 0.995 / 4, in square roots.
    pushed = (memberships**0.5 + 0.995 / 4 * (memberships**0.5 - s**0.5)) ** 2
    on, off = (
        ((new**0.5 + 0.995 / 4 * (new**0.5 - old**0.5)) ** 2)
        for new, old in [(profiles, a), (1 - profiles, 1 - a)]
    )
    found = solver.find_mode(start, Ascent(max_iterations=2)).params
    np.testing.assert_allclose(found["memberships"], pushed / pushed.sum(1, keepdims=True), atol=1e-5)
    np.testing.assert_allclose(found["profiles"], on / (on + off), atol=1e-5)


@pytest.mark.parametrize("backend", BACKENDS, ids=["compiled", "torch"])
@pytest.mark.parametrize("shape", [(1, 1), (5, 16), (67, 33), (1100, 500)])
def test_the_fused_gradient_equals_autograd(shape, backend):
    model = MODELS[0]
    data, rng = table(model, shape), np.random.default_rng(3)
    logits = [
        torch.tensor(rng.normal(size=size), requires_grad=True) for size in [(shape[0], 3), (3, shape[1])]
    ]
    results = []
    for solver in solver_for(model.bind(data), backend=backend), Solver(model.bind(data), data, backend):
        params = {"memberships": logits[0].softmax(1), "profiles": logits[1].sigmoid()}
        value = solver.log_likelihood(params, data.codes())
        results.append([value.detach(), *torch.autograd.grad(3 * value, logits)])
    for fused, plain in zip(*results, strict=True):
        np.testing.assert_allclose(fused, plain, rtol=1e-5, atol=1e-6 * max(shape))


@pytest.mark.parametrize("backend", BACKENDS, ids=["compiled", "torch"])
def test_fold_in_finds_each_rows_own_mode(backend):
    model = MODELS[1]
    data = table(model)
    shared = {"profiles": model.simulate(1, 23, seed=5).params["profiles"]}
    found = solver_for(model.bind(data), backend=backend).fold_in(shared)["memberships"]
    np.testing.assert_allclose(
        found, Solver(model.bind(data), data, backend).fold_in(shared)["memberships"], atol=2e-3
    )
    alone = solver_for(model.bind(data.take(np.array([40, 3]))), backend=backend).fold_in(shared)[
        "memberships"
    ]
    np.testing.assert_allclose(alone, found[[40, 3]], atol=1e-7 if backend.compiled else 1e-4)


@pytest.mark.parametrize("model", [MODELS[0], MODELS[2]], ids=repr)
def test_blocks_storage_and_threads_do_not_change_the_mode(model, monkeypatch):
    data = table(model, (300, 40))
    start = solver_for(model.bind(data)).start(np.random.default_rng(0))
    whole = solver_for(model.bind(data)).find_mode(start, TIGHT)
    monkeypatch.setenv("PPL_MODELS_MEMORY_GB", "0.00005")
    thin = BinaryMatrix.from_codes(sparse.csr_array(data.codes()))
    one, two = (
        solver_for(model.bind(thin), backend=Backend(threads=n)).find_mode(start, TIGHT) for n in (1, 2)
    )
    assert len(solver_for(model.bind(thin))._blocks.rows) > 32
    np.testing.assert_array_equal(one.params["profiles"], two.params["profiles"])
    np.testing.assert_allclose(one.params["profiles"], whole.params["profiles"], atol=2e-3)


def test_a_subclass_keeps_the_fast_solver_only_with_the_likelihood():
    class Renamed(AspectBernoulli):
        pass

    class Softened(AspectBernoulli):
        def probability(self, params):
            return 0.1 + 0.8 * super().probability(params)

    kinds = [type(solver_for(kind(2).bind(np.eye(3)))) for kind in (AspectBernoulli, Renamed, Softened)]
    assert kinds[0] is kinds[1] is not kinds[2] is Solver


def learned_values(bound):
    coordinates, rng = Coordinates(bound, learns=True), np.random.default_rng(4)
    centres = {name: coordinates.centre(name, 0) for name in coordinates.learned_names}
    return coordinates.arrays(
        {name: coordinates.tensor(rng.normal(0, 0.6, each.shape)) for name, each in centres.items()}
    )


def with_one_beta(bound, learned):
    """The model with the Beta that has the humps' mean and variance, which an ascent takes for them."""
    model, law = bound.model, unwrapped(bound.prior_of("profiles", as_tensors(learned)))
    if isinstance(model, BernoulliMixture):
        return model
    total = law.mean * (1 - law.mean) / law.variance - 1
    prior = dist.Beta(total * law.mean, total * (1 - law.mean))
    if isinstance(model, RepeatVisits):
        return replace(model, model=replace(model.model, profile_prior=prior))
    return replace(model, profile_prior=prior)


@pytest.mark.parametrize("backend", BACKENDS, ids=["compiled", "torch"])
@pytest.mark.parametrize(
    "model",
    [
        AspectBernoulli(3),
        AspectBernoulli(4, ("presence", "absence"), effort="hours"),
        BernoulliMixture(3),
        RepeatVisits(AspectBernoulli(3, "absence"), "site"),
        RepeatVisits(AspectBernoulli(2), "site", effort="hours + I(hours**2)"),
    ],
    ids=repr,
)
def test_under_learned_priors_the_mode_is_a_stationary_point_of_the_models_density(model, backend):
    facts = pd.DataFrame({"hours": np.arange(71) % 7, "site": np.arange(71) // 3})
    data = BinaryMatrix(table(MODELS[0]), metadata=facts)
    bound = model.bind(data)
    solver, learned = solver_for(bound, backend=backend), learned_values(bound)
    mode = solver.find_mode(solver.start(np.random.default_rng(0), 1) | learned, TIGHT)
    # Without its kernels a survey has no EM, and climbs the density itself.
    is_em = backend.compiled or not isinstance(model, RepeatVisits)
    density = solver_for((with_one_beta(bound, learned) if is_em else model).bind(data)).density(learned)
    _, value, slopes = density(density.coordinates.free(mode.params), list(bound.parameters))
    assert mode.trace[-1] == pytest.approx(value.item(), rel=1e-6)
    assert max(slope.abs().max() for slope in slopes.values()) < 0.05
    assert (np.diff(mode.trace) >= 0).all()
    if "memberships" in mode.params:
        shared = {name: value for name, value in mode.params.items() if name != "memberships"}
        np.testing.assert_allclose(
            solver.fold_in(shared)["memberships"], mode.params["memberships"], atol=5e-3
        )
