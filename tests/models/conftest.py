import pyro
import pytest
import torch
from pyro import poutine

import ppl_models
from ppl_models import MCMM, AspectBernoulli, Model, RepeatVisits

EXPORTED = [
    item
    for item in map(vars(ppl_models).get, ppl_models.__all__)
    if isinstance(item, type) and issubclass(item, Model) and item not in (Model, RepeatVisits)
]
MODELS = {kind.__name__: kind(3) for kind in EXPORTED} | {
    "phantoms": AspectBernoulli(3, phantoms=("absence", "presence")),
    "sigmoid": MCMM(3, mixing="sigmoid"),
    "noisy_or": MCMM(3, mixing="noisy_or"),
}


@pytest.fixture(autouse=True)
def isolated_pyro():
    with pyro.get_param_store().scope(), poutine.seed(rng_seed=0):
        yield


@pytest.fixture
def float64():
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(before)


@pytest.fixture(params=EXPORTED)
def model_type(request):
    return request.param


@pytest.fixture(params=MODELS)
def model(request):
    return MODELS[request.param]


@pytest.fixture
def x():
    """Six rows by four columns, so that no axis can stand in for another when K is 3."""
    nan = torch.nan
    rows = [[1, 0, 1, 0], [0, nan, 1, 1], [nan] * 4, [1, 1, 0, nan], [0, 0, 0, 0], [1, 1, 1, 0]]
    return torch.tensor(rows, dtype=torch.float64)


@pytest.fixture
def draw_sites():
    """Draw a value for each Pyro site of a model, well inside its support."""

    def draw(model, n_rows, n_columns):
        sites, bound = {}, model.bind(torch.eye(n_rows, n_columns))
        for name, parameter in bound.parameters.items():
            prior = bound.site_prior(name, {})
            shape = ((n_rows,) if parameter.per_row else ()) + prior.event_shape
            transform = torch.distributions.transform_to(prior.support)
            sites[name] = transform(torch.randn(shape, dtype=torch.float64))
        return sites

    return draw
