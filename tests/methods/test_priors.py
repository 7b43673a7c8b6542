import numpy as np
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine

from inference import EM, NUTS, SVI, Gibbs, fit, phantoms
from ppl_models import AspectBernoulli

pytestmark = pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")


def learned(model, data):
    """The priors that a fit chooses, and the profiles' distribution under them."""
    priors = fit(model, data, EM(1, 0, max_iterations=1), seed=0, progress=False, n_jobs=1).priors
    values = {name: torch.tensor(value.to_numpy(), dtype=torch.float32) for name, value in priors.items()}
    with poutine.seed(rng_seed=0):
        trace = poutine.trace(poutine.condition(model.hierarchical, values)).get_trace(data)
    return priors, trace.nodes["profiles"]["fn"]


@pytest.mark.parametrize(("profile_prior", "membership_prior"), [((0.05, 0.15), 0.05), ((1.0, 0.5), 0.3)])
def test_chosen_priors_are_near_those_that_made_the_table(profile_prior, membership_prior):
    data = AspectBernoulli(3, (), profile_prior, membership_prior).simulate(300, 200, seed=0).data
    chosen, law = learned(AspectBernoulli(3), data)
    true = dist.Beta(*profile_prior)
    assert float(law.mean.mean()) == pytest.approx(float(true.mean), abs=0.05)
    assert float(law.variance.mean()) == pytest.approx(float(true.variance), rel=0.2)
    assert np.exp(np.log(chosen["membership_alpha"].to_numpy()).mean()) == pytest.approx(
        membership_prior, rel=0.4
    )


def test_column_weights_follow_the_columns_prevalence():
    rng = np.random.default_rng(0)
    weights = np.exp(rng.normal(size=80))
    profiles = rng.beta(0.5 * weights, 1.0, (6, 80))
    data = rng.random((300, 80)) < rng.dirichlet([0.2] * 6, 300) @ profiles
    _, law = learned(AspectBernoulli(6), data)
    assert np.corrcoef(law.mean.mean(0).logit(), np.log(weights))[0, 1] > 0.7


@pytest.fixture(scope="module")
def thinned():
    rng = np.random.default_rng(0)
    truth = rng.random((90, 30)) < np.kron(np.eye(2), np.full((45, 15), 0.9))
    return truth & (rng.random(truth.shape) > rng.uniform(0, 0.8, (90, 1)))


@pytest.mark.parametrize(
    "method",
    [EM(2, 20), SVI(20, draws=20, restarts=1), Gibbs(1, 10, 10), NUTS(1, 5, 5, max_tree_depth=2)],
    ids=lambda method: type(method).__name__,
)
def test_every_method_gives_a_found_phantom_its_own_rate_and_says_how_it_set_the_priors(method, thinned):
    result = fit(AspectBernoulli(3), thinned, method, seed=0, progress=False, n_jobs=1)
    assert set(result.priors) == set(AspectBernoulli(3, "absence").bind(thinned).learned)
    assert (result.params["profiles"][2] == 0).all()
    assert phantoms(result)[["kind", "pinned"]].to_numpy().tolist() == [["absence", False]]
    assert result.model.phantoms == ()
    assert ("fixed at estimates" in result.run.priors) == isinstance(method, EM | SVI)
    assert "signal_alpha" in result.posterior


def test_priors_that_the_user_sets_are_used_as_given(thinned):
    model = AspectBernoulli(3, profile_prior=(0.2, 0.5), membership_prior=0.4)
    result = fit(model, thinned, EM(2, 20), seed=0, progress=False)
    assert (result.model, result.run.priors, list(result.priors)) == (model, "", [])
    assert (result.params["profiles"] > 0).all()
