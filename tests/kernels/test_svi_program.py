"""The densities that SVI optimises, against the models' own programs and torch's distributions."""

from dataclasses import dataclass

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine
from pyro.infer.autoguide import AutoNormal
from scipy import special, stats
from torch.autograd.functional import jacobian

from inference import SVI
from inference.methods.svi import optimiser
from inference.methods.svi import sites as family
from inference.methods.svi.method import prepare
from inference.methods.svi.sites import SimplexSite, sites_of
from inference.methods.svi.start import first_weights
from inference.runtime.backend import Backend
from inference.runtime.isolation import isolated_pyro
from inference.runtime.job import Job
from inference.solvers import solver_for
from inference.solvers.generic.coordinates import Coordinates
from ppl_models import MCMM, AspectBernoulli, BernoulliMixture, LogisticPCA, Model, Parameter


@dataclass(frozen=True)
class Counts(Model):
    """Has the kinds of site that the package's models lack."""

    def parameters(self):
        return {
            "profiles": Parameter(("component", "attribute"), dist.Dirichlet(torch.full((5,), 0.7))),
            "memberships": Parameter(
                ("observation", "component"), dist.LogisticNormal(torch.zeros(self.n_components - 1), 1.0)
            ),
            "effort": Parameter(("observation",), dist.Gamma(2.0, 1.0)),
            "floor": Parameter((), dist.Uniform(0.1, 0.3)),
        }

    def probability(self, params):
        rate = params["effort"][..., None] * (params["memberships"] @ params["profiles"])
        return 1 - torch.exp(-rate - params["floor"][..., None, None])


MODELS = [
    AspectBernoulli(3),
    AspectBernoulli(4, phantoms=("absence", "presence")),
    MCMM(3),
    MCMM(3, "noisy_or"),
    BernoulliMixture(3),
    LogisticPCA(3),
    Counts(3),
]
TABLE = np.random.default_rng(0).choice([0, 1, np.nan], (8, 5), p=[0.5, 0.4, 0.1])


@pytest.fixture(autouse=True)
def isolated():
    with isolated_pyro(np.random.default_rng(0)):
        yield


def sites(model, n_columns):
    return sites_of(Coordinates(model.bind(TABLE[:, :n_columns])))


def training_of(model, guide="normal", batch_size=8, table=TABLE, compiled=True):
    solver, job = solver_for(model.bind(table), backend=Backend(compiled)), Job(0)
    return prepare(SVI(guide=guide), solver, solver.start(job.rng("start"), 1), batch_size, job)


def traces_of(training):
    batch = training.batches.at(0)
    guide = poutine.trace(training.guide).get_trace(batch)
    return batch, guide, poutine.trace(poutine.replay(training.guide.program, guide)).get_trace(batch)


def own_log_joint(model, values, rows):
    program = poutine.condition(model, values | {"observation": rows})
    return poutine.trace(program).get_trace(torch.tensor(TABLE)).log_prob_sum()


def log_jacobian(site, free):
    """By autograd. A simplex has the differences from its last coordinate, and all but its last share."""
    if not isinstance(site, SimplexSite):
        point, forward = free, site.transform
    else:
        point = (free - free[..., -1:])[..., :-1]

        def forward(differences):
            return torch.nn.functional.pad(differences, (0, 1)).softmax(-1)[..., :-1]

    return jacobian(forward, point).reshape(point.numel(), -1).slogdet()[1]


@pytest.mark.parametrize("batch_size", [8, 4])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_the_program_is_the_models_own_in_free_coordinates(model, batch_size):
    training = training_of(model, batch_size=batch_size)
    # The model's own density is not finite where a draw from a long tail rounds to its bound.
    for weights in pyro.get_param_store().values():
        weights.data.view(len(weights), family.N_PARTS, -1)[:, [family.LOG_SCALE, family.SKEW]] = 0
    batch, guide, program = traces_of(training)
    values, stretch = {}, 0
    for site in training.guide.sites:
        free = guide.nodes[site.name]["value"]
        values[site.name] = site.parameter.without_pinned(site.value(free))
        stretch += log_jacobian(site, free) * (8 / batch_size if site.parameter.per_row else 1)
    expected, found = own_log_joint(model, values, batch.rows) + stretch, program.log_prob_sum()
    assert found.item() == pytest.approx(expected.item(), rel=1e-5)


@pytest.mark.parametrize("model", MODELS[1:3], ids=repr)
def test_a_users_guide_meets_the_models_own_program(model):
    batch, guide, program = traces_of(training_of(model, AutoNormal, batch_size=4))
    assert torch.equal(guide.nodes["observation"]["value"], batch.rows)
    values = {name: guide.nodes[name]["value"] for name in model.parameters()}
    expected = own_log_joint(model, values, batch.rows)
    assert program.log_prob_sum().item() == pytest.approx(expected.item(), rel=1e-5)


def test_priors_stay_exact_where_values_round_to_their_bounds():
    profiles, memberships = sites(AspectBernoulli(2, profile_prior=(0.02, 0.03), membership_prior=0.01), 1)
    far = torch.tensor([[-900.0], [900.0]])
    assert profiles.log_prob(far) - profiles.log_prob(2 * far) == pytest.approx(900 * 0.05)
    assert memberships.log_prob(far.T) - memberships.log_prob(2 * far.T) == pytest.approx(1800 * 0.01)


@pytest.mark.parametrize("model", MODELS[1:4], ids=repr)
def test_the_plain_torch_path_takes_the_same_steps_as_the_compiled_one(model):
    traces = []
    for compiled in False, True:
        with pyro.get_param_store().scope():
            training = training_of(model, compiled=compiled)
            traces.append([training.step() for _ in range(10)])
    np.testing.assert_allclose(*traces, rtol=1e-4)


def test_a_skewed_and_tied_draw_has_the_density_of_its_change_of_variables():
    site, weights, noise = sites(AspectBernoulli(3), 2)[0], 0.7 * torch.randn(4, 3, 2), torch.randn(3, 2)
    stretch = jacobian(lambda point: family.draw(site, weights, point, ()).free, noise).reshape(6, 6)
    expected = dist.Normal(0, 1).log_prob(noise).sum() - stretch.slogdet()[1]
    assert family.draw(site, weights, noise, ()).log_density().item() == pytest.approx(expected.item())


def test_a_guide_begins_at_the_quantiles_of_the_conjugate_posterior():
    """One aspect has an exact posterior: a Beta for each column."""
    table = np.arange(30)[:, None] < np.array([0, 1, 4, 15, 30])
    solver = solver_for(AspectBernoulli(1, profile_prior=(0.3, 0.5)).bind(table))
    site, ones, zeros = sites(solver.bound.model, 5)[0], table.sum(0) + 0.3, (~table).sum(0) + 0.5
    weights = torch.tensor(first_weights(site, (ones / (ones + zeros))[None], solver)).view(4, 1, 5)
    weights[family.TIE] = 0
    for noise in (-2.0, 0.0, 2.0):
        found = family.draw(site, weights, np.full((1, 5), noise), ()).free[0]
        expected = special.logit(stats.beta(ones, zeros).ppf(stats.norm.cdf(noise)))
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_plain_softmax_normal_has_the_density_of_its_differences():
    site, weights, noise = sites(AspectBernoulli(4), 5)[1], torch.zeros(3, 4, 4), torch.randn(3, 4)
    scale = weights[:, family.LOG_SCALE].normal_().exp()
    differences = torch.eye(4)[:-1] - torch.eye(4)[-1]
    spread = differences * scale[:, None]
    expected = dist.MultivariateNormal(torch.zeros(3), spread @ spread.mT).log_prob(
        (scale * noise) @ differences.T
    )
    found = family.draw(site, weights, noise, ()).log_density()
    assert found.item() == pytest.approx(expected.sum().item(), abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("moves_the_level", [False, True])
def test_the_low_rank_guide_has_the_entropy_and_spread_of_its_normal(moves_the_level):
    """Loadings that move a softmax's level loosen the bound on the entropy, which is otherwise exact."""
    training = training_of(AspectBernoulli(2), "low_rank", 2, TABLE[:2, :2])
    profiles, memberships = (pyro.param(f"weights.{name}").data for name in ("profiles", "memberships"))
    parts = [profiles.view(14, 4), *memberships.view(2, 14, 2)]
    for part in parts:
        part.normal_(0, 0.3)[[family.SKEW, family.TIE]] = 0
    for row in () if moves_the_level else parts[1:]:
        row[family.N_PARTS :] = (
            row[family.N_PARTS :, :1] * row[family.LOG_SCALE].exp() * torch.tensor([1, -1])
        )
    moments = torch.cat(parts, 1)
    spread = moments[1].exp()[:, None] * torch.cat([torch.eye(8), moments[family.N_PARTS :].T], 1)
    identified = torch.block_diag(torch.eye(4), *[torch.tensor([[1.0, -1.0]])] * 2)
    normal = dist.MultivariateNormal(identified @ moments[0], identified @ spread @ spread.T @ identified.T)
    log_densities, distances = [], []
    for step in range(400):
        trace = poutine.trace(training.guide).get_trace(training.batches.at(step))
        free = torch.cat([trace.nodes[name]["value"].flatten() for name in ("profiles", "memberships")])
        log_densities.append(trace.log_prob_sum().item())
        distances.append(normal.log_prob(identified @ free).item())
    excess, misfit = (
        (np.mean(found) + normal.entropy().item()) / (np.std(found) / 20)
        for found in (log_densities, distances)
    )
    assert abs(misfit) < 4
    assert excess > 0 if moves_the_level else abs(excess) < 4


@pytest.mark.parametrize("guide", ["normal", "low_rank", AutoNormal])
def test_a_step_moves_only_the_rows_of_its_batch(guide):
    training = training_of(AspectBernoulli(3), guide, batch_size=3)
    for step in range(4):
        before = {name: value.clone() for name, value in training.optimiser.state.items() if len(value) == 8}
        training.step()
        assert before
        for name, old in before.items():
            moved = (training.optimiser.state[name] != old).any(1).nonzero()[:, 0]
            assert torch.equal(moved, training.batches.at(step).rows), name


def test_a_batch_has_a_sparse_gradient_and_a_pass_holds_each_row_once():
    training = training_of(AspectBernoulli(3), batch_size=3)
    sparse = []
    pyro.param("weights.memberships").register_hook(lambda gradient: sparse.append(gradient.is_sparse))
    training.step()
    assert sparse == [True]
    passes = [torch.cat([training.batches.at(3 * turn + step).rows for step in range(3)]) for turn in (0, 1)]
    assert sorted(passes[0].tolist()) == sorted(passes[1].tolist()) == list(range(8))
    assert not torch.equal(*passes)


def test_each_row_follows_adam_over_its_own_updates():
    training = training_of(LogisticPCA(2), AutoNormal, batch_size=4)
    ours = dict(pyro.get_param_store().named_parameters())["AutoNormal.locs.memberships"]
    theirs = [row.detach().clone() for row in ours]
    adam = torch.optim.Adam(theirs, lr=0.1, betas=(optimiser.MEAN_DECAY, optimiser.SQUARE_DECAY), eps=1e-12)
    for rows in ([0, 1], [1, 5], [1, 2], [0, 5]):
        ours.grad = torch.zeros_like(ours)
        adam.zero_grad()
        for row in rows:
            ours.grad[row] = theirs[row].grad = torch.randn(2)
        training.optimiser([ours])
        training.optimiser.move(0.1)
        adam.step()
    torch.testing.assert_close(ours.detach(), torch.stack(theirs))
