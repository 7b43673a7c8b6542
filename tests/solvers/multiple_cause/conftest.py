import numpy as np
import pytest

from ppl_models import BinaryMatrix
from ppl_models.mcmm import MIXING_FUNCTIONS


@pytest.fixture(params=MIXING_FUNCTIONS)
def mixing(request):
    return request.param


@pytest.fixture(scope="session")
def simulated():
    """Makes a table from a model's prior with a fifth of its cells missing, and the parameters behind it."""

    def simulate(model, n_rows, n_columns):
        data, params = model.simulate(n_rows, n_columns, seed=0)
        codes = data.codes()
        codes[np.random.default_rng(1).random(codes.shape) < 0.2] = -1
        return BinaryMatrix.from_codes(codes), {name: np.asarray(value) for name, value in params.items()}

    return simulate
