import numpy as np
import pytest
from pyro.infer.autoguide import AutoNormal

from inference import EM, SVI, fit
from ppl_models import AspectBernoulli


@pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")
@pytest.mark.parametrize(
    "method",
    [lambda device: EM(1, 0, device=device), lambda device: SVI(3, draws=2, guide=AutoNormal, device=device)],
    ids=["EM", "own guide"],
)
def test_a_numbered_cpu_is_the_cpu(method):
    model = AspectBernoulli(2, (), (1, 1), 1)
    first, second = (fit(model, np.eye(4), method(each), seed=0, progress=False) for each in ("cpu", "cpu:0"))
    assert first.params.equals(second.params)
