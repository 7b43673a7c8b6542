"""Saund's experiments, and held-out cells of real tables."""

import numpy as np
import pandas as pd
import pytest

from inference import MAP, denoise, fit, stability
from ppl_models import MCMM, datasets


def fitted(n_causes, data, method, seed=0):
    result = fit(MCMM(n_causes), data, method, seed=seed, progress=False, n_jobs=1)
    assert result.run.converged
    return result


def share_wrong(result, clean):
    return ((denoise(result).to_numpy() > 0.5) != clean.codes()).mean()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10))
def test_the_squares_have_six_causes(seed):
    data = datasets.squares()
    result = fitted(6, data, MAP(), seed)
    active = result.params["memberships"].to_numpy() > 0.5
    squares = pd.get_dummies(data.metadata).to_numpy()
    assert sorted(active.T.tolist()) == sorted(squares.T.tolist())
    for images, profile in zip(active.T, result.params["profiles"].to_numpy(), strict=True):
        np.testing.assert_array_equal(profile > 0.5, data.codes()[images].all(0))


@pytest.mark.slow
def test_noisy_squares_are_cleaned():
    result = fitted(6, datasets.squares(copies=20, flip=0.1), MAP())
    assert share_wrong(result, datasets.squares(copies=20)) <= 0.001
    assert stability(result)["stable"].all()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_square_does_not_care_about_the_other_side(seed):
    """With a tenth of the pixels flipped, the true weights are 0.8 on a square and 0 on the other side."""
    profiles = fitted(6, datasets.squares(copies=20, flip=0.1), MAP(), seed).params["profiles"].to_numpy()
    images = profiles.reshape(6, 11, 11)[:, 1:10]
    sides = np.stack([images[..., 1:4], images[..., 7:10]], 1).reshape(6, 2, -1)
    own = sides.max(2).argmax(1)
    assert np.sort(sides[range(6), own])[:, -9:].mean() == pytest.approx(0.8, abs=0.1)
    assert sides[range(6), 1 - own].mean() == pytest.approx(0, abs=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("method", [MAP(), MAP(use_prior=False, draws=0)], ids=["default", "no prior"])
def test_the_letters_are_reconstructed(method):
    data = datasets.letters()
    assert share_wrong(fitted(14, data, method), data) <= 0.02


@pytest.mark.slow
@pytest.mark.parametrize("name", ["animals", "paleo_902x253"])
def test_learned_priors_predict_held_out_cells_better_than_column_means(shared_data, name):
    data = datasets.local(name)
    split = pd.read_csv(shared_data / f"{name}.split.csv.gz", index_col=0).to_numpy()
    train = data.without_cells(*np.nonzero(split != "train"))

    def loss(one):
        return -np.log(np.where(data.codes() == 1, one, 1 - one))[split == "test"].mean()

    result = fitted(6, train, MAP(restarts=1, draws=40))
    means = (train.column_ones + 0.5) / (train.column_observed + 1)
    assert loss(result.predict().to_numpy()) < 0.9 * loss(means)
