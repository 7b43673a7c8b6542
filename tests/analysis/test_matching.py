import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from inference import EM, compare, fit, match_components, plots
from ppl_models import AspectBernoulli, BernoulliMixture

# Three groups of rows. The last two are much alike, and so are one component until there are three.
GROUPS = np.repeat(np.arange(3), (50, 30, 20))
BLOCKS = np.array([[1, 1, 0, 0, 0, 0], [0, 0, 1, 1, 1, 0], [0, 0, 1, 1, 0, 1]]).repeat(8, 1)
TABLE = pd.DataFrame(np.random.default_rng(0).random((100, 48)) < 0.05 + 0.9 * BLOCKS[GROUPS])
QUICK = {"folds": 3, "seed": 0, "progress": False, "n_jobs": 1}


def fitted(size, table=TABLE):
    return fit(BernoulliMixture(size), table, EM(draws=0), seed=0, progress=False, n_jobs=1)


def test_components_are_matched_across_other_rows_and_reordered_columns():
    other = fitted(3, TABLE.iloc[np.r_[:10, 50:65, 80:100], :1:-1]).rename_components(["c", "b", "a"])
    found = match_components(fitted(3), other)
    assert found[["component_a", "component_b"]].to_numpy().tolist() == [[0, "a"], [1, "b"], [2, "c"]]
    assert found["similarity"].between(0.9, 1).all()


@pytest.mark.slow
def test_a_component_that_splits_is_the_nearest_of_both_its_parts():
    two, three = fitted(2), fitted(3)
    found = match_components(two, three)
    first = two.params["memberships"].to_numpy()[0].argmax()
    assert dict(zip(found["component_b"], found["component_a"] == first, strict=True)) == {
        0: True,
        1: False,
        2: False,
    }
    assert found["similarity"][found["component_b"] == 0].item() > 0.999 > found["similarity"].median()
    assert len(match_components(three, two)) == 3


@pytest.mark.slow
def test_the_plot_draws_a_band_for_each_descent_and_keeps_a_survivors_colour():
    ax = plots.splits([fitted(3), fitted(1), fitted(2)])
    assert [label.get_text() for label in ax.get_xticklabels()] == ["1", "2", "3"]
    assert len(ax.lines) == 2 + 3
    widths = sorted(line.get_linewidth() for line in ax.lines[2:])
    np.testing.assert_allclose(np.divide(widths, sum(widths)), [0.2, 0.3, 0.5], atol=0.01)
    first = fitted(2).params["memberships"].to_numpy()[0].argmax()
    np.testing.assert_array_equal(
        ax.collections[1].get_edgecolors()[first], ax.collections[2].get_edgecolors()[0]
    )
    plt.close("all")


@pytest.mark.slow
def test_unrelated_fits_are_refused():
    with pytest.raises(ValueError, match="attributes in common"):
        match_components(fitted(2), fitted(2, TABLE.add_prefix("other ")))
    with pytest.raises(ValueError, match="rows in common"):
        plots.splits([fitted(2), fitted(3, TABLE.set_axis(range(100, 200)))])
    with pytest.raises(ValueError, match="two or more"):
        plots.splits(fitted(2))


def recommended(table):
    return table["n_components"][table["recommended"]].item()


@pytest.mark.slow
def test_both_goals_find_clear_groups_and_say_what_they_are_for():
    models = [BernoulliMixture(size) for size in (2, 3, 4, 5)]
    for goal, use in ("predict", "for prediction"), ("interpret", "for interpretation"):
        found = compare(models, TABLE, EM(draws=20), goal=goal, **QUICK)
        assert recommended(found) == 3
        assert f"BernoulliMixture with 3 components is recommended {use}" in " ".join(repr(found).split())
    assert found["chains"].tolist() == ["not run", "agree", "not run", "not run"]
    assert (found["reproducibility"] >= 0.9).tolist() == [True, True, False, False]


@pytest.mark.slow
def test_a_model_whose_chains_disagree_gives_way_to_a_smaller_one(monkeypatch):
    monkeypatch.setattr(
        "inference.analysis.interpretation.try_chains",
        lambda model, *_: "agree" if model.n_components < 3 else "disagree",
    )
    found = compare(
        [BernoulliMixture(2), BernoulliMixture(3)], TABLE, EM(draws=20), goal="interpret", **QUICK
    )
    assert recommended(found) == 2
    assert "BernoulliMixture with 3 components, which predicts better" in found.attrs["advice"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:No model beats")
def test_noise_has_nothing_to_interpret():
    noise = np.random.default_rng(0).random((80, 30)) < 0.3
    with pytest.warns(UserWarning, match="No model has components that are all reproducible"):
        compare([AspectBernoulli(2), AspectBernoulli(3)], noise, EM(2, 20), goal="interpret", **QUICK)
    with pytest.raises(ValueError, match="'predict', 'interpret'"):
        compare([AspectBernoulli(2)], noise, goal="explain")
