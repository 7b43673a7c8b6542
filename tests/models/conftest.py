import pyro
import pytest
import torch
from pyro import poutine


@pytest.fixture(autouse=True)
def isolated_pyro():
    with pyro.get_param_store().scope(), poutine.seed(rng_seed=0):
        yield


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
