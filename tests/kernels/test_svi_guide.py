import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from inference import SVI, fit, load
from inference.methods.svi.guide import usual_batch_size
from inference.posterior.prediction import fold_in
from inference.runtime.backend import Backend
from inference.solvers import solver_for
from ppl_models import MCMM, AspectBernoulli, BinaryMatrix, LogisticPCA

pytestmark = pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")

MODEL = AspectBernoulli(2, profile_prior=(0.5, 0.5), membership_prior=0.5)


@pytest.mark.slow
def test_the_amortised_guide_encodes_new_rows_and_is_saved(tmp_path):
    data, truth = MODEL.simulate(330, 40, seed=1)
    # After an early stop the draws are the guide's own, whose mean the encoder must give.
    method = {"callback": lambda step, _: step == 250, "batch_size": 100, "guide": "amortized"}
    result = fit(
        MODEL, data.take(slice(300)), SVI(restarts=1, draws=100, **method), seed=0, progress=False, n_jobs=1
    )
    new = data.to_frame()[300:]
    found = result.transform(new)
    assert abs(np.corrcoef(found[0], truth["memberships"][300:, 0])[0, 1]) > 0.9
    encoded = fold_in(result.core, result.data)["memberships"]
    assert np.abs(encoded - result.params["memberships"].to_numpy()).mean() < 0.02
    pd.testing.assert_frame_equal(result.transform(new[3:5]), found[3:5])
    result.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(load(tmp_path / "fit.nc").transform(new), found)


def test_the_usual_batch_does_not_grow_with_the_rows_and_is_smaller_for_plain_torch_code():
    def size(n_rows, model=MODEL, guide="normal", compiled=True):
        data = BinaryMatrix(sparse.eye_array(n_rows, 5000, format="csr"))
        return usual_batch_size(solver_for(model.bind(data), backend=Backend(compiled)), guide)

    assert size(20_000, MCMM(2)) == size(200_000, MCMM(2)) == 3200
    # Where zeros are skipped, it grows to three rows for each column and no further.
    assert size(20_000) < size(200_000) == size(400_000) == 15_000
    assert size(20_000, LogisticPCA(2)) == size(20_000, guide="amortized") == 800
    assert size(20_000, compiled=False) == 800
