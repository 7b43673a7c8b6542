"""The program with an aspect for every cell, against the one that sums it out."""

import pyro
import pytest
import torch
from pyro import poutine
from pyro.infer import SVI, Predictive, TraceEnum_ELBO, infer_discrete
from pyro.infer.autoguide import AutoDelta, AutoNormal, init_to_sample
from torch.testing import assert_close

from ppl_models import AspectBernoulli

pytestmark = pytest.mark.usefixtures("float64")
with_phantoms = pytest.mark.parametrize("phantoms", [(), ("absence",), ("presence", "absence")])


def conditioned(model, sites):
    return poutine.condition(model.enumerated, {**sites, "memberships": sites["memberships"].unsqueeze(-2)})


def responsibilities(model, sites, x):
    """P(aspect | cell), of shape (observation, attribute, component)."""
    profiles, cells = model.parameters()["profiles"].with_pinned(sites["profiles"]).T, x.unsqueeze(-1)
    likelihood = torch.where(cells == 1, profiles, 1 - profiles).masked_fill(cells.isnan(), 1)
    joint = sites["memberships"].unsqueeze(1) * likelihood
    return joint / joint.sum(-1, keepdim=True)


def no_guide(*_):
    pass


@with_phantoms
def test_enumeration_gives_the_summed_density_and_gradient(phantoms, x, draw_sites):
    model = AspectBernoulli(3, phantoms)
    sites = {name: value.requires_grad_() for name, value in draw_sites(model, 6, 4).items()}
    elbo = TraceEnum_ELBO(max_plate_nesting=2)
    enumerated = -elbo.differentiable_loss(conditioned(model, sites), no_guide, x)
    summed = poutine.trace(poutine.condition(model, sites)).get_trace(x).log_prob_sum()
    assert_close(enumerated, summed)
    first, second = (torch.autograd.grad(value, list(sites.values())) for value in (enumerated, summed))
    assert_close(first[0], second[0])
    # Only directions within the simplex count, since Categorical renormalises its argument.
    assert_close(first[1].diff(), second[1].diff())


@with_phantoms
@pytest.mark.parametrize("n_particles", [2, 3, 4, 6])
def test_enumeration_under_vectorised_particles(phantoms, n_particles, x, draw_sites):
    model = AspectBernoulli(3, phantoms)
    particles = [draw_sites(model, 6, 4) for _ in range(n_particles)]
    stacked = {name: torch.stack([sites[name] for sites in particles]) for name in particles[0]}
    stacked["profiles"] = stacked["profiles"][:, None, None]
    elbo = TraceEnum_ELBO(n_particles, max_plate_nesting=2, vectorize_particles=True)
    summed = [poutine.trace(poutine.condition(model, s)).get_trace(x).log_prob_sum() for s in particles]
    assert -elbo.loss(conditioned(model, stacked), no_guide, x) == pytest.approx(sum(summed) / n_particles)


def test_enumeration_takes_the_rows_that_a_guide_chose(x, draw_sites):
    model, rows = AspectBernoulli(3), torch.tensor([5, 1])
    sites = draw_sites(model, 2, 4)

    def guide(_):
        pyro.plate("observation", 6, subsample=rows)

    enumerated = -TraceEnum_ELBO(max_plate_nesting=2).loss(conditioned(model, sites), guide, x)
    summed = poutine.replay(poutine.condition(model, sites), poutine.trace(guide).get_trace(x))
    assert enumerated == pytest.approx(poutine.trace(summed).get_trace(x).log_prob_sum().item())


@with_phantoms
def test_infer_discrete_finds_the_likeliest_aspect(phantoms, x, draw_sites):
    model = AspectBernoulli(3, phantoms)
    sites = draw_sites(model, 6, 4)
    decode = infer_discrete(conditioned(model, sites), first_available_dim=-3, temperature=0)
    aspects = poutine.trace(decode).get_trace(x).nodes["aspect"]["value"]
    assert_close(aspects, responsibilities(model, sites, x).argmax(-1))


def test_infer_discrete_samples_the_responsibilities(x, draw_sites):
    model, copies = AspectBernoulli(3), 2000
    sites = draw_sites(model, 6, 4)
    repeated = {**sites, "memberships": sites["memberships"].repeat(copies, 1)}
    decode = infer_discrete(conditioned(model, repeated), first_available_dim=-3)
    aspects = poutine.trace(decode).get_trace(x.repeat(copies, 1)).nodes["aspect"]["value"]
    shares = torch.nn.functional.one_hot(aspects).reshape(copies, 6, 4, 3).double().mean(0)
    exact = responsibilities(model, sites, x)
    assert ((shares - exact).abs() < 4 * (exact * (1 - exact) / copies).sqrt()).all()


@pytest.mark.slow
@pytest.mark.parametrize("guide_type", [AutoNormal, AutoDelta])
def test_svi_on_the_enumerated_program_separates_two_blocks(guide_type):
    x = torch.block_diag(torch.ones(8, 6), torch.ones(7, 5))
    model = AspectBernoulli(2, profile_prior=(1.5, 1.5), membership_prior=1.1)
    guide = guide_type(poutine.block(model.enumerated, hide=["aspect"]), init_loc_fn=init_to_sample)
    svi = SVI(model.enumerated, guide, pyro.optim.Adam({"lr": 0.1}), TraceEnum_ELBO(max_plate_nesting=2))
    for _ in range(150):
        svi.step(x)
    fitted = poutine.condition(model.enumerated, guide.median(x))
    decode = infer_discrete(fitted, first_available_dim=-3, temperature=0)
    aspects = poutine.trace(decode).get_trace(x).nodes["aspect"]["value"]
    assert sorted([aspects[:8].unique().tolist(), aspects[8:].unique().tolist()]) == [[0], [1]]


@pytest.mark.parametrize("parallel", [False, True])
def test_a_drawn_cell_obeys_its_phantom(parallel):
    model = AspectBernoulli(3, ("presence", "absence"))
    draws = Predictive(model.enumerated, num_samples=20, parallel=parallel)(shape=(6, 4))
    assert draws["x"].shape == (20, 6, 4)
    assert [draws["x"][draws["aspect"] == k].unique().tolist() for k in range(3)] == [[0, 1], [1], [0]]
