"""Chains on a large, nearly empty table, which keep the draws of a sample of its rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import inference
from inference import Gibbs, fit, load
from inference.cli.tables import main_tables
from ppl_models import AspectBernoulli
from tests.examples import TABLE

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")]

MODEL, N_KEPT, METHOD = AspectBernoulli(4, "absence"), 60, Gibbs(2, 30, thin=4)


def fitted(method):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("inference.methods.gibbs.SAMPLED_ROWS", N_KEPT)
        patch.setattr("inference.methods.gibbs.USUAL_DRAWS", 50)
        patch.setattr("inference.methods.gibbs.affordable_draws", lambda *_: 0)
        return fit(MODEL, TABLE, method, seed=0, progress=False, n_jobs=1)


@pytest.fixture(scope="module")
def part():
    return fitted(METHOD)


@pytest.fixture(scope="module")
def whole():
    return fitted(replace(METHOD, draws=50))


def test_the_chains_are_the_same_and_only_a_sample_of_the_rows_is_kept(part, whole):
    assert part.posterior["memberships"].shape == (2, 50, N_KEPT, 4)
    assert whole.posterior["memberships"].shape == (2, 50, TABLE.shape[0], 4)
    np.testing.assert_array_equal(part.trace, whole.trace)


def test_rows_that_are_drawn_again_have_the_posterior_of_those_that_are_kept(part, whole):
    profiles = [each.raw_estimate["profiles"].to_numpy() for each in (whole, part)]
    order = np.abs(profiles[0][:, None] - profiles[1]).sum(2).argmin(1)
    found, expected = part.raw_estimate["memberships"][:, order], whole.raw_posterior["memberships"]
    errors = (found.to_numpy() - expected.mean(("chain", "draw"))) / expected.std(("chain", "draw"))
    # Two means of 100 draws, which would differ by 0.11 sd on average if the draws were independent.
    assert np.abs(errors).mean() < 0.25
    one, other = (each.transform(TABLE, interval=0.9) for each in (part, whole))
    widths = [(each["upper"] - each["lower"]).to_numpy().mean() for each in (one, other)]
    assert widths[0] == pytest.approx(widths[1], rel=0.1)
    assert np.abs(part.predict() - whole.predict()).to_numpy().mean() < 0.1 * TABLE.density


def test_such_a_fit_is_saved_analysed_and_reported_for_all_rows(part, tmp_path):
    part.rename_components(list("abcd")).save(tmp_path / "fit.nc")
    loaded = load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.predict(), part.predict())
    selected = loaded.select_chains([1])
    assert selected.params["memberships"].shape == (TABLE.shape[0], 4)
    assert sorted(selected.components) == list("abcd")
    rows = inference.typical_rows(loaded)
    assert rows["estimate"].between(rows["lower"], rows["upper"]).all()
    assert not rows["observation"].isin(loaded.posterior["observation"].to_numpy()).all()
    assert len(inference.suspect_cells(loaded, 10)) == 10
    for table in (make() for make in main_tables(loaded).values()):
        assert table.filter(["estimate", "lower", "upper"]).notna().all(axis=None)
    page = inference.report(loaded, tmp_path / "page.html").read_text()
    assert "fitted to 300 x 500 cells" in page
    assert f"R-hat is {loaded.run.max_r_hat:.3f}" in page
    with pytest.raises(ValueError, match="every row's draws"):
        loaded.to_arviz(log_likelihood="rows")


def test_its_checkpoint_goes_on_with_the_same_rows(part, tmp_path):
    fitted(replace(METHOD, checkpoint=tmp_path / "run.npz"))
    longer = fitted(replace(METHOD, draws=52, checkpoint=tmp_path / "run.npz"))
    assert longer.posterior["observation"].equals(part.posterior["observation"])
    np.testing.assert_array_equal(longer.trace[:50], part.trace)
