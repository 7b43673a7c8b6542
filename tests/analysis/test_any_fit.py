"""Every analysis, on every kind of model and on awkward tables."""

import numpy as np
import pytest
import torch

import inference
from inference import MAP
from ppl_models import MCMM, AspectBernoulli, BernoulliMixture, LogisticPCA

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

BRIEF = MAP(restarts=1, draws=0, max_iterations=15)
ODD_TABLES = {
    "one row": [[1, 0, 1, 0]],
    "one column": [[1], [0], [1]],
    "all zeros": np.zeros((3, 4)),
    "all ones": np.ones((3, 4)),
    "a missing row and column": [[1, np.nan, 0], [np.nan] * 3, [0, np.nan, 1]],
}


def assert_sound(result):
    n_rows, n_columns = result.data.shape
    cleaned = inference.denoise(result)
    assert cleaned.shape == (n_rows, n_columns)
    for chances in (
        cleaned,
        inference.suspect_cells(result)["probability"],
        inference.expand_query(result, [0]),
    ):
        assert ((chances >= 0) & (chances <= 1)).to_numpy().all()
    assert np.isfinite(inference.clean_memberships(result)).all(axis=None)
    assert np.isfinite(inference.top_attributes(result, by="distinctiveness")["estimate"]).all()
    for arguments in (result,), (result.model, result.data):
        assert np.isfinite(
            inference.check(*arguments, draws=10).drop(columns="size").select_dtypes(float)
        ).all(axis=None)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [MCMM, BernoulliMixture, LogisticPCA, "a user's own"])
def test_other_models_are_cleaned_by_reconstruction_and_can_be_compared(quiet_fit, probit, kind):
    model = probit(2) if isinstance(kind, str) else kind(2)
    data = model.simulate(16, 6, seed=0).data
    result = quiet_fit(model, data, BRIEF)
    assert_sound(result)
    mode = {name: torch.tensor(value.to_numpy()) for name, value in result.params.items()}
    np.testing.assert_allclose(inference.denoise(result), result.model.probability(mode), atol=1e-5)
    for holdout in "cells", "rows":
        found = inference.compare(
            [model], data, BRIEF, folds=2, holdout=holdout, seed=0, progress=False, n_jobs=1
        )
        assert 0 < found["log_loss"][0] < 2


@pytest.mark.parametrize("pinned", [(), ("absence", "presence")])
@pytest.mark.parametrize("table", ODD_TABLES)
def test_odd_tables_give_finite_answers(quiet_fit, table, pinned):
    assert_sound(quiet_fit(AspectBernoulli(5, pinned), ODD_TABLES[table], MAP(restarts=1, draws=5)))
