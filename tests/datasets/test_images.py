import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ppl_models import datasets


def test_squares_are_where_the_metadata_says():
    squares = datasets.squares()
    top = {"top": 1, "middle": 4, "bottom": 7}
    assert len(squares.metadata.drop_duplicates()) == 9
    for image, (left, right) in zip(
        squares.codes().reshape(9, 11, 11), squares.metadata.to_numpy(), strict=True
    ):
        assert image[top[left] : top[left] + 3, 1:4].all()
        assert image[top[right] : top[right] + 3, 7:10].all()
        assert image.sum() == 18


def test_noisy_squares_are_seeded_flips_of_the_suite():
    noisy = datasets.squares(20, flip=0.1).codes()
    flipped = noisy != np.tile(datasets.squares().codes(), (20, 1))
    assert flipped.mean() == pytest.approx(0.1, abs=4 * np.sqrt(0.09 / flipped.size))
    assert_array_equal(noisy, datasets.squares(20, flip=0.1).codes())
    assert (noisy != datasets.squares(20, flip=0.1, seed=1).codes()).any()


@pytest.mark.parametrize("font", ["serif", "sans"])
def test_letters_are_distinct_and_share_a_baseline(font):
    letters = datasets.letters(font)
    images = dict(zip(letters.observations, letters.codes().reshape(26, *letters.image_shape), strict=True))
    assert len(np.unique(letters.codes(), axis=0)) == 26
    assert {np.flatnonzero(images[letter].any(axis=1))[-1] for letter in "hmxz"} == {15}
    assert images["p"][18].any()


@pytest.mark.parametrize("font", ["serif", "sans"])
def test_letters_agree_with_the_stored_rendering(shared_data, font):
    stored = datasets.local(f"letters_{font}")
    assert stored.image_shape == (21, 21)
    # Another version of FreeType may move a few pixels.
    assert (datasets.letters(font).codes() != stored.codes()).mean() < 0.02


def test_digits():
    digits = datasets.digits()
    assert (digits.shape, digits.image_shape) == ((1797, 64), (8, 8))
    assert set(digits.metadata["digit"]) == set(range(10))
    assert 0.3 < digits.density < 0.35


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        ("squares", "copies", 0),
        ("squares", "flip", 2),
        ("letters", "font", "gothic"),
        ("paleo", "table", "big"),
        ("newsgroups", "table", "big"),
    ],
)
def test_a_bad_option_is_named(name, option, value):
    with pytest.raises(ValueError, match=f"{option} must be"):
        getattr(datasets, name)(**{option: value})
