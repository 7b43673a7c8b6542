import numpy as np
import pyro.distributions as dist
import pytest
import torch

from ppl_models import MCMM, AspectBernoulli, BernoulliMixture, LogisticPCA, Parameter


@pytest.mark.parametrize("n_components", [0, -1, 2.5, "3", None, True, 10**9])
def test_a_bad_number_of_components(model_type, n_components):
    with pytest.raises(ValueError, match="n_components"):
        model_type(n_components)


@pytest.mark.parametrize("kind", [AspectBernoulli, MCMM, BernoulliMixture])
@pytest.mark.parametrize("name", ["profile_prior", "membership_prior"])
@pytest.mark.parametrize("prior", [0, -1, np.nan, np.inf, 1e-30, "flat", (1, 0), (1, 2, 3, 4)])
def test_a_bad_prior(kind, name, prior):
    with pytest.raises(ValueError, match=name):
        kind(3, **{name: prior})


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        (AspectBernoulli, {"phantoms": ("white",)}, "'absence', 'presence'"),
        (AspectBernoulli, {"phantoms": 1}, "'absence', 'presence'"),
        (AspectBernoulli, {"phantoms": ("absence", "absence")}, "twice"),
        (AspectBernoulli, {"phantoms": ("absence", "presence")}, "at least 3"),
        (MCMM, {"mixing": "or"}, "'noisy_or'"),
        (LogisticPCA, {"profile_scale": 0}, "profile_scale"),
    ],
)
def test_a_bad_option(kind, options, message):
    with pytest.raises(ValueError, match=message):
        kind(2, **options)


def test_arguments_are_stored_in_plain_types():
    model = AspectBernoulli(np.int64(3), "absence", np.array([1, 2]), np.float32(0.5))
    assert repr(model) == repr(AspectBernoulli(3, ("absence",), (1.0, 2.0), 0.5))
    assert MCMM(3, membership_prior=np.int64(2)).membership_prior == (2.0, 2.0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either data"),
        ({"data": [[1]], "shape": (1, 1)}, "either data"),
        ({"shape": (0, 3)}, "shape"),
        ({"shape": 3}, "shape"),
        ({"data": [[1]], "batch_size": 0}, "batch_size"),
        ({"data": torch.tensor([[1.0, 0.5]])}, "row '0', column '1' holds 0.5"),
        ({"data": torch.ones(0, 3)}, "empty"),
        ({"data": torch.ones(3)}, "two dimensions"),
    ],
)
def test_a_bad_call(model_type, arguments, message):
    with pytest.raises(ValueError, match=message):
        model_type(2)(**arguments)


@pytest.mark.parametrize(
    ("dims", "pinned", "message"),
    [
        (("attribute", "component"), (), "in that order"),
        (("row",), (), "taken from"),
        (("observation", "attribute"), (), "each cell"),
        (("attribute",), (0.0,), "pinned"),
    ],
)
def test_a_bad_declaration(dims, pinned, message):
    with pytest.raises(ValueError, match=message):
        Parameter(dims, dist.Normal(0.0, 1.0), pinned)
