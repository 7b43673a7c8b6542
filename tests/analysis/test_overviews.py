"""Held-out performance and the ordination, against scikit-learn and the truth."""

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.metrics import log_loss, roc_auc_score

from inference import EM, Gibbs, fit, ordination, performance, plots
from ppl_models import AspectBernoulli, BinaryMatrix

pytestmark = pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")


@pytest.fixture(scope="module")
def world():
    """The last four columns are noise."""
    rng = np.random.default_rng(0)
    east = rng.beta(0.4, 0.4, 200)
    chances = np.c_[np.c_[east, 1 - east] @ (0.05 + 0.8 * np.eye(2).repeat(15, 1)), np.full((200, 4), 0.3)]
    metadata = pd.DataFrame({"east": east, "luck": rng.random(200), "side": np.where(east > 0.5, "e", "w")})
    table = BinaryMatrix(rng.random(chances.shape) < chances, metadata=metadata)
    return fit(AspectBernoulli(2), table, Gibbs(2, 20, 40, thin=1), seed=0, progress=False), chances


def test_performance_comes_near_that_of_the_true_probabilities_and_no_further(world):
    result, chances = world
    cells, found = result.data.codes(), performance(result).iloc[0]
    assert (found["cells"], found["ones"]) == (cells.size, cells.sum())
    baseline = log_loss(cells.ravel(), np.tile(cells.mean(0), len(cells)))
    best = 1 - log_loss(cells.ravel(), chances.ravel()) / baseline
    assert best - 0.05 < found["deviance_explained"] < best
    assert 0 < roc_auc_score(cells.ravel(), chances.ravel()) - found["auc"] < 0.03
    by_attribute = performance(result, "attribute")
    assert by_attribute["auc"].iloc[:30].min() > 0.7 > 0.6 > by_attribute["auc"].iloc[30:].max()
    assert by_attribute["deviance_explained"].iloc[30:].max() < 0.01
    by_row = performance(result, "observation")
    assert by_row["ones"].tolist() == cells.sum(1).tolist()
    assert by_row["log_loss"].mean() == pytest.approx(found["log_loss"])


def test_noise_is_not_explained_however_well_it_is_fitted():
    cells = np.random.default_rng(0).random((40, 30)) < np.linspace(0, 0.5, 30)
    result = fit(AspectBernoulli(8), cells, EM(1, 0, use_prior=False), seed=0, progress=False)
    assert performance(result, folds=3)["deviance_explained"].item() < 0.02
    assert performance(result, "attribute", folds=3)[["auc", "baseline_auc"]].iloc[0].isna().all()


def test_the_ordination_is_that_of_the_hellinger_table(world):
    result = world[0]
    cells, kinds = result.data.codes(), dict(list(ordination(result, ["east", "side"]).groupby("kind")))
    pca = PCA(2).fit(roots := np.sqrt(cells / cells.sum(1, keepdims=True)))
    places = kinds["row"][["axis_1", "axis_2"]].to_numpy()
    np.testing.assert_allclose(np.abs(places), np.abs(pca.transform(roots)), atol=1e-8)
    np.testing.assert_allclose(kinds["variance"][["axis_1", "axis_2"]].iloc[0], pca.explained_variance_ratio_)
    east = result.data.metadata["east"]
    assert kinds["covariate"]["axis_1"].item() == pytest.approx(np.corrcoef(east, places[:, 0])[0, 1])
    assert kinds["level"].set_index("label").loc["side: e", "axis_1"] == pytest.approx(
        places[east > 0.5, 0].mean()
    )
    with pytest.raises(ValueError, match="Each covariate must be one of"):
        ordination(result, ["eats"])


def test_the_plots_draw_those_numbers_under_whole_names(world):
    name = "the community of the eastern slopes, above the tree line"
    result = world[0].rename_components([name, "west"])
    ax = plots.ordination(result)
    assert ax.get_legend().get_texts()[0].get_text().replace("\n", " ") == name
    assert sum(len(each.get_offsets()) for each in ax.collections) == 200
    axes = plots.chains(result)
    assert len(axes) == 5
    np.testing.assert_allclose(axes[0].lines[1].get_ydata(), result.sample_stats["total_log_likelihood"][1])
    drawn = plots.performance(world[0])[0].collections[0].get_offsets()
    np.testing.assert_allclose(drawn, performance(world[0], "attribute")[["ones", "auc"]])
