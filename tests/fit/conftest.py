import numpy as np
import pandas as pd
import pytest

from inference import EM, Gibbs, fit
from ppl_models import AspectBernoulli, BinaryMatrix


@pytest.fixture(scope="package")
def sites():
    """Three clear aspects, with labels, metadata and missing cells."""
    model = AspectBernoulli(3, profile_prior=(0.3, 0.3), membership_prior=0.3)
    frame = model.simulate(60, 40, seed=0).data.to_frame()
    frame = frame.rename(index="site {}".format, columns="genus {}".format).rename_axis(index="site")
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.1)
    return BinaryMatrix(frame, metadata=pd.DataFrame({"age": np.linspace(2, 20, 60)}, frame.index))


@pytest.fixture(scope="package")
def by_em(sites):
    return fit(AspectBernoulli(3), sites, EM(), seed=0, progress=False)


@pytest.fixture(scope="package")
def by_gibbs(sites):
    return fit(AspectBernoulli(3), sites, Gibbs(chains=2, draws=200), seed=0, progress=False)
