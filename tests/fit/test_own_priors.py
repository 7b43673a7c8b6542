"""Priors that the user gives: by component, as Pyro distributions, and as classes of their own."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyro.distributions as dist
import pytest
import torch

from inference import EM, MAP, NUTS, SVI, Gibbs, check, denoise, fit, load, phantoms
from ppl_models import MCMM, AspectBernoulli, BernoulliMixture, BinaryMatrix, Parameter, Prior, RepeatVisits

pytestmark = pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")

PAGE = (Path(__file__).parents[2] / "docs" / "own-model.md").read_text()
EXAMPLE, MANUAL = (
    re.search(r"## A new prior.*?```python\n(.*?)```", PAGE, re.DOTALL)[1],
    {"__name__": __name__},
)
exec(compile(EXAMPLE, "own-model.md", "exec"), MANUAL)
LogitNormal, SmoothAspects = MANUAL["LogitNormal"], MANUAL["SmoothAspects"]

CELLS = AspectBernoulli(2, (), (0.4, 0.4), 0.4).simulate(24, 10, seed=0).data
ROWS = pd.DataFrame({"site": np.arange(24) // 2, "elev": np.arange(24) // 2 % 5})
DATA = BinaryMatrix(CELLS, metadata=ROWS)
QUICK = [
    EM(1, 10),
    MAP(1, 10, max_iterations=20),
    SVI(10, draws=10, restarts=1),
    Gibbs(1, 5, 10),
    NUTS(1, 3, 3, max_tree_depth=2),
]


def quiet_fit(model, method, data=DATA):
    return fit(model, data, method, seed=0, progress=False, n_jobs=1)


def by_type(value):
    return type(value).__name__


@dataclass(frozen=True)
class SoftmaxNormal(Prior):
    size: int = 2

    def latent(self):
        return {"width": Parameter((), dist.LogNormal(0.0, 0.3))}

    def distribution(self, given):
        return dist.LogisticNormal(torch.zeros(self.size - 1), given["width"].unsqueeze(-1))


@pytest.mark.slow
@pytest.mark.parametrize("method", QUICK, ids=by_type)
def test_the_manuals_prior_runs_under_every_method_and_leaves_a_phantom_pinned(method):
    result = quiet_fit(SmoothAspects(3, "absence"), method)
    assert EXAMPLE.count("\n") < 30
    assert set(result.priors) == {"spread", "membership_alpha", "signal_alpha"}
    assert (result.posterior["profiles"][:, :, 2] == 0).all()
    assert phantoms(result).loc[2, "pinned"]


def test_a_subclass_that_restates_the_profiles_prior_keeps_its_phantom():
    class Flat(AspectBernoulli):
        def parameters(self):
            return super().parameters() | {
                "profiles": Parameter(("component", "attribute"), dist.Beta(1.0, 1.0))
            }

    assert (quiet_fit(Flat(3, "absence"), EM(1, 0)).params["profiles"][2] == 0).all()
    assert (Flat(3, "absence").simulate(4, 5, seed=0).params["profiles"][2] == 0).all()


@pytest.mark.slow
def test_gibbs_and_nuts_agree_on_the_manuals_prior(ess):
    """The shares' concentration is set, since NUTS sticks in the funnel under a learned one."""
    model, found = SmoothAspects(2, membership_prior=0.7), []
    for method in Gibbs(1, 200, 3000, thin=1), NUTS(1, 200, 1600, max_tree_depth=4):
        draws = quiet_fit(model, method, CELLS.codes()[:12, :6]).posterior.isel(chain=0)
        logs, profiles = np.log(draws["spread"].to_numpy()), draws["profiles"].to_numpy()
        chances = (draws["memberships"].to_numpy() @ profiles).reshape(len(logs), -1)
        values = np.c_[chances, logs.mean(1), (logs**2).mean(1), profiles.var((1, 2))]
        sizes = ess(values)
        assert sizes.min() > 100
        found.append((values.mean(0), values.var(0) / sizes))
    (by_gibbs, one), (by_nuts, other) = found
    gaps = np.abs(by_gibbs - by_nuts) / np.sqrt(one + other)
    assert gaps.max() < 4


SHARP = {
    "pairs": [(2000.0, 500.0), (200.0, 1800.0), (1000.0, 1000.0)],
    "Beta": dist.Beta(torch.tensor([[2000.0], [200], [1000]]), torch.tensor([[500.0], [1800], [1000]])),
    "Uniform": dist.Uniform(torch.tensor([[0.78], [0.08], [0.48]]), torch.tensor([[0.82], [0.12], [0.52]])),
}


@pytest.mark.parametrize(
    "method",
    [EM(2, 10), Gibbs(2, 20, 10), pytest.param(SVI(50, draws=10, restarts=1), marks=pytest.mark.slow)],
    ids=by_type,
)
@pytest.mark.parametrize("form", SHARP)
@pytest.mark.parametrize("kind", [AspectBernoulli, BernoulliMixture])
def test_each_component_ends_with_the_prior_that_it_was_given(kind, form, method):
    """The most used component would come first if they were free to change places."""
    result = quiet_fit(kind(3, profile_prior=SHARP[form], membership_prior=(500, 1500, 3000)), method)
    shares = result.params["weights"] if "weights" in result.params else result.params["memberships"][0]
    np.testing.assert_allclose(result.params["profiles"].mean("attribute"), [0.8, 0.1, 0.5], atol=0.03)
    np.testing.assert_allclose(shares, [0.1, 0.3, 0.6], atol=0.03)


def test_so_does_each_cause():
    result = quiet_fit(MCMM(3, "noisy_or", SHARP["pairs"], SHARP["pairs"][::-1]), Gibbs(2, 40, 10))
    np.testing.assert_allclose(result.params["profiles"].mean("attribute"), [0.8, 0.1, 0.5], atol=0.03)
    np.testing.assert_allclose(result.params["memberships"].mean("observation"), [0.5, 0.1, 0.8], atol=0.03)


GIVEN = {
    "by component": AspectBernoulli(3, "absence", [(1, 2), (3, 1)], [0.5, 1, 2]),
    "Beta, Dirichlet": AspectBernoulli(2, (), dist.Beta(0.7, 2.0), dist.Dirichlet(torch.tensor([0.5, 2]))),
    "Kumaraswamy": AspectBernoulli(2, profile_prior=dist.Kumaraswamy(0.7, 2.0), covariates="elev"),
    "LogisticNormal": AspectBernoulli(2, membership_prior=dist.LogisticNormal(torch.zeros(1), 1.5)),
    "Prior": AspectBernoulli(2, (), LogitNormal(), SoftmaxNormal()),
    "subclass": SmoothAspects(2),
    "mixture": BernoulliMixture(2, LogitNormal(), SoftmaxNormal()),
    "mcmm": MCMM(2, "signed", dist.Uniform(-1.0, 1.0), (1, 1)),
    "noisy_or": MCMM(2, "noisy_or", dist.Beta(1.0, 3.0), dist.Beta(1.0, 2.0)),
    "visits": RepeatVisits(AspectBernoulli(2, (), LogitNormal(), SoftmaxNormal())),
}


@pytest.mark.slow
@pytest.mark.parametrize("model", GIVEN.values(), ids=GIVEN)
def test_a_given_prior_resumes_exactly_and_is_saved_with_its_fit(model, tmp_path):
    method = Gibbs(1, 4, 8, checkpoint=tmp_path / "run.npz")
    quiet_fit(model, replace(method, draws=3))
    result = quiet_fit(model, method)
    assert result.posterior.equals(quiet_fit(model, replace(method, checkpoint=None)).posterior)
    result.save(tmp_path / "fit.nc")
    loaded, new = load(tmp_path / "fit.nc"), BinaryMatrix(1 - CELLS.codes()[:2], metadata=ROWS[:2])
    pd.testing.assert_frame_equal(loaded.predict(new), result.predict(new), check_exact=True)
    assert denoise(loaded).equals(denoise(result))
    assert len(check(loaded.model, DATA, draws=10)) == 4


@pytest.mark.long
@pytest.mark.parametrize("model", GIVEN.values(), ids=GIVEN)
def test_a_given_prior_has_a_mode_and_a_guide(model):
    for method in MAP(1, 0, max_iterations=20), QUICK[2]:
        assert np.isfinite(quiet_fit(model, method).trace).all(axis=None)


def test_a_distribution_that_a_file_cannot_hold_is_asked_for(tmp_path):
    prior = dist.TransformedDistribution(dist.Normal(0.0, 2.0), dist.transforms.SigmoidTransform())
    result = quiet_fit(AspectBernoulli(2, profile_prior=prior), EM(1, 0))
    result.save(tmp_path / "fit.nc")
    with pytest.raises(ValueError, match=r"load\(path, model="):
        load(tmp_path / "fit.nc")
    assert load(tmp_path / "fit.nc", model=result.model).predict().equals(result.predict())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"profile_prior": dist.Normal(0.0, 1.0)}, "between 0 and 1"),
        ({"profile_prior": dist.Beta(torch.ones(2), 1.0)}, "last axis of length 1"),
        ({"profile_prior": [(1, 1)] * 3}, "each of the 2 components"),
        ({"membership_prior": dist.Beta(1.0, 1.0)}, "sum to 1"),
        ({"membership_prior": SoftmaxNormal(3)}, "has the shape"),
        ({"membership_prior": SoftmaxNormal(), "covariates": "elev"}, "covariates would change nothing"),
    ],
)
def test_a_prior_that_does_not_suit_is_refused(options, words):
    with pytest.raises(ValueError, match=words):
        quiet_fit(AspectBernoulli(2, **options), EM(1, 0))


def test_the_prior_check_takes_the_learned_prior_and_the_covariates():
    """Columns this unlike need the weights, which the fixed stand-in lacks."""
    cells = np.random.default_rng(0).random((60, 12)) < np.tile([0.03, 0.97], 6)
    narrow = check(AspectBernoulli(2, profile_prior=(50, 50)), cells, draws=100)
    assert not narrow.loc["column sums", "ok"]
    assert "leave it unset" in narrow.attrs["advice"]
    assert "unset" not in check(AspectBernoulli(2), cells, draws=100).attrs["advice"]
    plain, moved = (check(AspectBernoulli(2, covariates=each), DATA, draws=10) for each in (None, "elev"))
    assert not plain.equals(moved)
    with pytest.raises(ValueError, match="no metadata"):
        check(AspectBernoulli(2, covariates="elev"), cells)


@pytest.mark.parametrize(
    ("kind", "name", "prior"),
    [
        (AspectBernoulli, "profiles", dist.Dirichlet(torch.ones(10))),
        (AspectBernoulli, "memberships", dist.Uniform(0.0, 0.5)),
        (MCMM, "memberships", dist.Dirichlet(torch.ones(2))),
    ],
)
def test_a_prior_over_another_range_leaves_the_compiled_methods(kind, name, prior):
    class Other(kind):
        def parameters(self):
            declared = super().parameters()
            return declared | {name: Parameter(declared[name].dims, prior)}

    model = Other(2, profile_prior=(1, 1), membership_prior=1)
    with pytest.raises(ValueError, match="are MAP, SVI, NUTS"):
        quiet_fit(model, Gibbs())
    assert prior.support.check(
        torch.tensor(quiet_fit(model, MAP(1, 0, max_iterations=3)).params[name].values)
    ).all()


@pytest.mark.parametrize("method", [QUICK[0], QUICK[2], QUICK[3]], ids=by_type)
def test_a_fits_own_arguments_repeat_it_also_with_a_found_phantom(method):
    rng = np.random.default_rng(0)
    cells = rng.random((90, 30)) < np.kron(np.eye(2), np.full((45, 15), 0.9)) * rng.uniform(0.2, 1, (90, 1))
    result = fit(AspectBernoulli(3), cells, method, seed=5, progress=False)
    assert (result.params["profiles"][2] == 0).all()
    assert fit(result.model, result.data, result.method, seed=result.seed, progress=False).posterior.equals(
        result.posterior
    )
