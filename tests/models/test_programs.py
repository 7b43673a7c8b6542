"""What every model must do as a Pyro program."""

import pickle
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pyro
import pytest
import torch
from pyro import poutine
from pyro.infer import MCMC, NUTS, SVI, Predictive, Trace_ELBO
from pyro.infer.autoguide import AutoDelta, AutoNormal
from scipy import sparse
from torch.testing import assert_close

from ppl_models import BinaryMatrix


def log_joint(model, sites, *args, **kwargs):
    return poutine.trace(poutine.condition(model, sites)).get_trace(*args, **kwargs).log_prob_sum()


def whole(model, sites):
    return {name: parameter.with_pinned(sites[name]) for name, parameter in model.parameters().items()}


def test_the_program_is_the_prior_times_the_stated_likelihood(model, x, draw_sites, float64):
    sites = draw_sites(model, 6, 4)
    prior = sum(each.log_prob(sites[name]).sum() for name, each in model.bind(x).site_priors({}).items())
    assert_close(log_joint(model, sites, x), prior + model.row_log_likelihood(whole(model, sites), x).sum())


def test_a_missing_cell_is_summed_out(model, x, draw_sites, float64):
    if hasattr(model, "profile_prior"):
        # An unset one follows the table's share of ones.
        model = replace(model, profile_prior=(0.3, 0.7))
    sites = draw_sites(model, 6, 4)
    filled = [x.index_put((torch.tensor(1), torch.tensor(1)), torch.tensor(value)) for value in (0.0, 1.0)]
    either = torch.logaddexp(*(log_joint(model, sites, table) for table in filled))
    assert_close(log_joint(model, sites, x), either)


def test_a_missing_column_leaves_its_profiles_alone(model, x, draw_sites, float64):
    x[:, 2] = torch.nan
    sites = draw_sites(model, 6, 4)
    sites["profiles"].requires_grad_()
    trace = poutine.trace(poutine.condition(model, sites)).get_trace(x)
    trace.compute_log_prob()
    (gradient,) = torch.autograd.grad(trace.nodes["x"]["log_prob_sum"], sites["profiles"])
    assert gradient.isfinite().all()
    assert (gradient != 0).any(0).tolist() == [True, True, False, True]


def test_mini_batches_average_to_the_whole_table(model, x, draw_sites, float64):
    sites, estimates = draw_sites(model, 6, 4), []
    for rows in map(torch.tensor, combinations([4, 1, 5, 0, 3, 2], 2)):
        batch = {name: v[rows] if model.parameters()[name].per_row else v for name, v in sites.items()}
        guide = poutine.trace(pyro.plate).get_trace("observation", 6, subsample=rows)
        estimates.append(log_joint(poutine.replay(model, guide), batch, x, batch_size=2))
    assert_close(torch.stack(estimates).mean(), log_joint(model, sites, x))


@pytest.mark.parametrize("n_particles", [2, 3, 4, 6])
def test_vectorised_particles_do_not_mix(model, x, draw_sites, float64, n_particles):
    particles = [draw_sites(model, 6, 4) for _ in range(n_particles)]
    stacked = {name: torch.stack([sites[name] for sites in particles]) for name in particles[0]}
    padded = {name: v if model.parameters()[name].per_row else v.unsqueeze(1) for name, v in stacked.items()}
    together = log_joint(pyro.plate("particles", n_particles, dim=-2)(model), padded, x)
    assert_close(together, sum(log_joint(model, sites, x) for sites in particles))


def test_every_kind_of_table_gives_the_same_density(model, x, draw_sites, float64):
    sites, array = draw_sites(model, 6, 4), x.numpy()
    for table in (array, pd.DataFrame(array), BinaryMatrix(array), sparse.csr_array(array)):
        assert_close(log_joint(model, sites, table), log_joint(model, sites, x))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bool, torch.int64])
def test_pyro_svi_improves_the_elbo(model, x, dtype):
    table = x.nan_to_num(0).to(dtype).repeat(4, 1)
    guide = AutoNormal(model)
    svi = SVI(model, guide, pyro.optim.Adam({"lr": 0.1}), Trace_ELBO(8, 1, vectorize_particles=True))
    losses = np.array([svi.step(table) for _ in range(30)])
    assert losses[-10:].mean() < losses[0] - 4 * losses[-10:].std()


def test_pyro_svi_on_mini_batches_moves_only_the_chosen_rows(model, x, float64):
    rows = torch.tensor([5, 1])
    guide = AutoDelta(model, create_plates=lambda _: pyro.plate("observation", 6, subsample=rows, dim=-1))
    guide(x)
    before = {name: value.detach().clone() for name, value in pyro.get_param_store().items()}
    SVI(model, guide, pyro.optim.Adam({"lr": 0.1}), Trace_ELBO()).step(x)
    for name, parameter in model.parameters().items():
        moved = pyro.param(f"AutoDelta.{name}") != before[f"AutoDelta.{name}"]
        assert moved.any()
        if parameter.per_row:
            assert moved.any(-1).nonzero().ravel().tolist() == [1, 5]


def test_pyro_mcmc_feeds_pyro_predictive(model, x):
    # A fixed, small step, since a warm-up long enough to tune one would take most of the suite's time.
    kernel = NUTS(model, step_size=0.1, adapt_step_size=False, max_tree_depth=3)
    mcmc = MCMC(kernel, num_samples=10, warmup_steps=0, disable_progbar=True)
    mcmc.run(x.float())
    draws = mcmc.get_samples()
    assert set(draws) == set(model.parameters())
    assert all(value.isfinite().all() and (value.std(0) > 0).all() for value in draws.values())
    for parallel in (False, True):
        tables = Predictive(model, draws, parallel=parallel)(shape=(6, 4))["x"]
        assert (tables.shape, tables.unique().tolist()) == ((10, 6, 4), [0, 1])


def test_the_program_and_simulate_draw_from_the_same_prior(model):
    def statistics(tables):
        agree = (tables[:, 0] == tables[:, 1]).mean(-1), (tables[..., 0] == tables[..., 1]).mean(-1)
        return np.stack([tables.mean((1, 2)), *agree], axis=1)

    drawn = statistics(Predictive(model, num_samples=300, parallel=True)(shape=(6, 4))["x"].numpy())
    simulated = statistics(np.stack([model.simulate(6, 4, seed=n).data.codes() for n in range(300)]))
    error = np.sqrt((drawn.var(0) + simulated.var(0)) / 300)
    assert (abs(drawn.mean(0) - simulated.mean(0)) < 4 * error).all()


@pytest.mark.parametrize("cells", [[[1.0]], [[0.0, 0.0]], [[1.0], [1.0]], [[torch.nan] * 2] * 2])
def test_degenerate_tables_have_a_finite_density(model, cells):
    assert poutine.trace(model).get_trace(torch.tensor(cells)).log_prob_sum().isfinite()


def test_a_model_is_a_frozen_value(model):
    assert {model, pickle.loads(pickle.dumps(model))} == {model}
    with pytest.raises(AttributeError):
        model.n_components = 4
