"""MCMM as a user meets it: a generous number of causes, labels, and the choice of a mixing function."""

import numpy as np
import pandas as pd
import pytest
import torch
from pyro import poutine
from scipy import special, stats

from inference import EM, NUTS, SVI, BinaryDecomposition, Gibbs, compare, effects, fit, load
from ppl_models import MCMM, BinaryMatrix

pytestmark = pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")

QUICK = {"seed": 0, "progress": False, "n_jobs": 1}
PROFILES = 0.85 * np.eye(3).repeat(8, 1)
N_ROWS = 200


@pytest.fixture(scope="module")
def world():
    """Two causes exclude each other, and the third follows the heat."""
    rng = np.random.default_rng(0)
    heat, is_cat = rng.normal(size=N_ROWS), rng.random(N_ROWS) < 0.4
    rows = np.c_[
        is_cat, ~is_cat & (rng.random(N_ROWS) < 0.7), rng.random(N_ROWS) < special.expit(2 * heat - 1)
    ]
    kind = np.where((np.arange(N_ROWS) < 30) & rows[:, :2].any(1), np.where(is_cat, "cat", "dog"), None)
    cells = rng.random((N_ROWS, 24)) < 1 - 0.97 * (1 - rows @ PROFILES)
    return BinaryMatrix(cells, metadata=pd.DataFrame({"heat": heat, "kind": kind})), rows


def gaps(result):
    return np.abs(result.params["profiles"].to_numpy()[:, None] - PROFILES).max(2).min(0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "method", [Gibbs(2, 30, 60, thin=2), EM(2, 50), SVI(steps=50, draws=50, restarts=1)], ids=repr
)
def test_idle_causes_are_dropped_and_stay_so(world, method, tmp_path):
    table, rows = world
    result = fit(MCMM(9, "noisy_or"), table, method, **QUICK)
    assert len(result.components) == 3
    assert gaps(result).max() < 0.2
    assert any("3 of the 9 causes are in use" in note for note in result.diagnostics().notes)
    lower, upper = np.quantile(result.posterior["profiles"], (0.05, 0.95), axis=(0, 1))
    assert ((lower == 0) & (upper == 0)).mean() > 0.5

    result.save(tmp_path / "fit.nc")
    again, new = load(tmp_path / "fit.nc"), PROFILES[:2].sum(0, keepdims=True) > 0
    assert again.model == result.model == MCMM(9, "noisy_or")
    pd.testing.assert_frame_equal(again.transform(new), result.transform(new))
    assert sorted(result.transform(new).round().iloc[0]) == [0, 1, 1]
    assert sorted(result.params["memberships"].sum("observation")) == pytest.approx(
        sorted(rows.sum(0)), rel=0.1
    )


@pytest.mark.slow
def test_nuts_and_the_estimator_get_the_causes_in_use(world):
    result = fit(MCMM(5, "noisy_or"), world[0], NUTS(1, 10, 10, max_tree_depth=2), **QUICK)
    assert len(result.components) == 3
    assert any("exactly 0 or 1" in note for note in result.diagnostics().notes)
    estimator = BinaryDecomposition(MCMM(6, "noisy_or"), EM(1, 20), random_state=0).fit(world[0])
    assert (
        estimator.transform(world[0]).shape == (N_ROWS, len(estimator.get_feature_names_out())) == (N_ROWS, 3)
    )


@pytest.mark.slow
def test_a_checkpoint_keeps_the_number_in_use(world, tmp_path):
    def run(draws, **settings):
        return fit(MCMM(6, "noisy_or"), world[0], Gibbs(1, 5, draws, thin=1, **settings), **QUICK)

    run(5, checkpoint=tmp_path / "run.npz")
    resumed = run(10, checkpoint=tmp_path / "run.npz").posterior["profiles"]
    assert resumed.shape == (1, 10, 3, 24)
    np.testing.assert_array_equal(resumed, run(10).posterior["profiles"])


@pytest.mark.parametrize("case", ["set prior", "few rows", "no pattern"])
def test_all_causes_are_kept_where_nothing_says_which_are_idle(world, case):
    cells = world[0].codes()[: 30 if case == "few rows" else 80]
    cells = np.random.default_rng(0).permuted(cells, axis=0) if case == "no pattern" else cells
    model = MCMM(5, "noisy_or", membership_prior=(0.3, 0.7) if case == "set prior" else None)
    assert len(fit(model, cells, EM(1, 0, max_iterations=5), **QUICK).components) == 5


@pytest.mark.slow
def test_labels_name_causes_and_covariates_move_them(world):
    table, rows = world
    result = fit(
        MCMM(6, "noisy_or", covariates="heat", labels="kind"), table, Gibbs(1, 50, 100, thin=2), **QUICK
    )
    assert list(result.components) == ["cat", "dog", "2"]
    assert np.abs(result.params["profiles"].to_numpy() - PROFILES).max() < 0.2
    activities = result.posterior["memberships"].to_numpy()
    is_told = table.metadata["kind"].notna().to_numpy()
    assert ((activities[:, :, is_told, :2] > 0) == rows[is_told, :2]).all()
    curves = effects(result, "heat", values=[-1, 1]).set_index("component")["estimate"]
    assert curves["2"].tolist() == pytest.approx(special.expit([-3, 1]), abs=0.12)
    assert np.ptp(curves["cat"]) < 0.2
    assert any("100% of the labelled rows would still" in note for note in result.diagnostics().notes)


def test_the_program_draws_what_the_manual_states(world):
    table, model = world[0], MCMM(3, covariates="heat", labels="kind")
    sites = {
        "active_share": [0.3, 0.5, 0.2],
        "graded_share": [1e-9, 1e-9, 0.5],
        "covariate_effect": [[0.0], [0], [1]],
    }
    sites = {name: torch.tensor(value) for name, value in (sites | {"idle_share": 0.6}).items()}
    with poutine.seed(rng_seed=0):
        traces = [
            poutine.trace(poutine.condition(model.hierarchical, sites)).get_trace(like=table)
            for _ in range(40)
        ]
    rows, weights = (
        np.array([each.nodes[name]["value"].numpy() for each in traces])
        for name in ("memberships", "profiles")
    )
    kind, pull = table.metadata["kind"], stats.zscore(table.metadata["heat"])
    assert (weights == 0).mean() == pytest.approx(0.6, abs=0.04)
    assert (rows[:, kind == "cat", :2] == [1, 0]).all()
    assert rows[:, kind.isna(), :2].mean((0, 1)) == pytest.approx([0.3, 0.5], abs=0.03)
    assert rows[..., 2].mean() == pytest.approx(
        0.75 * special.expit(special.logit(0.2) + pull).mean(), abs=0.02
    )
    told = (kind == "cat").sum() * np.log(0.3 * 0.5) + (kind == "dog").sum() * np.log(0.7 * 0.5)
    traces[0].compute_log_prob()
    assert float(traces[0].nodes["labels"]["log_prob_sum"]) == pytest.approx(told, rel=1e-4)


@pytest.mark.slow
def test_one_model_stands_for_every_mixing_function_that_suits(world):
    found = compare(MCMM(6), world[0], EM(draws=40), folds=2, **QUICK)
    assert found["model"].tolist() == ["MCMM(6, mixing='noisy_or')", "MCMM(6)", "MCMM(6, mixing='sigmoid')"]
    assert found.query("recommended")[["model", "in_use"]].to_numpy().tolist() == [[found["model"][0], 3]]
    listed = compare([MCMM(2)], world[0], EM(draws=0), folds=2, **QUICK)
    assert len(listed) == 1
    assert "One mixing function was tried" in listed.attrs["advice"]


@pytest.mark.long
def test_the_command_line_needs_no_number(world, command, tmp_path, blank_report):
    world[0].to_frame().add_prefix("sign").add_prefix("row", axis=0).to_csv(tmp_path / "signs.csv")
    options = ["--model", "mcmm", "--goal", "interpret", "--folds", "2", "--jobs", "1", "-q"]
    done = command(["fit", str(tmp_path / "signs.csv"), "--out", str(tmp_path / "out"), *options])
    result = load(tmp_path / "out" / "fit.nc")
    assert (result.model.mixing, len(result.components)) == ("noisy_or", 3)
    assert "truly" not in done.stdout
