"""Images that need no download: Saund's squares, rendered letters and handwritten digits."""

from itertools import product
from numbers import Integral, Real
from pathlib import Path
from string import ascii_lowercase
from typing import Literal

import numpy as np
import pandas as pd

from ..data import BinaryMatrix

_SQUARE_ROWS = {"top": slice(1, 4), "middle": slice(4, 7), "bottom": slice(7, 10)}
_LEFT_COLUMNS, _RIGHT_COLUMNS = slice(1, 4), slice(7, 10)
_FONT_FILES = {"serif": "DejaVuSerif.ttf", "sans": "DejaVuSans.ttf"}
_LETTER_SIDE, _FONT_PIXELS, _BASELINE = 21, 20, 16


def pixel_names(shape: tuple[int, int]) -> list[str]:
    return [f"r{row:02}c{column:02}" for row, column in np.ndindex(shape)]


def squares(copies: int = 1, flip: float = 0.0, seed: int = 0) -> BinaryMatrix:
    """Generate Saund's nine images: a square on the left and one on the right, each at one of three heights.

    Parameters
    ----------
    copies : int
        How many times the suite of nine is repeated. Row n shows image ``n % 9``.
    flip : float
        The probability that a pixel is inverted.
    seed : int
        Seeds the flips.

    Returns
    -------
    BinaryMatrix of shape (9 * copies, 121)
        Images of 11 x 11 pixels. The metadata `left` and `right` are "top", "middle" or "bottom".
    """
    if not isinstance(copies, Integral) or copies < 1:
        raise ValueError(f"copies must be a whole number, 1 or more, not {copies!r}.")
    if not isinstance(flip, Real) or not 0 <= flip <= 1:
        raise ValueError(f"flip must be a probability from 0 to 1, not {flip!r}.")
    positions = list(product(_SQUARE_ROWS, repeat=2)) * copies
    images = np.zeros((len(positions), 11, 11), dtype=bool)
    for image, (left, right) in zip(images, positions, strict=True):
        image[_SQUARE_ROWS[left], _LEFT_COLUMNS] = image[_SQUARE_ROWS[right], _RIGHT_COLUMNS] = True
    images ^= np.random.default_rng(seed).random(images.shape) < flip
    return _from_images(images, pd.DataFrame(positions, columns=["left", "right"]))


def letters(font: Literal["serif", "sans"] = "serif") -> BinaryMatrix:
    """Render a to z in a DejaVu font that matplotlib ships, after figure 6 of Saund's paper.

    Parameters
    ----------
    font : {"serif", "sans"}

    Returns
    -------
    BinaryMatrix of shape (26, 441)
        Images of 21 x 21 pixels, labelled by letter, centred on their ink and sharing a baseline.
    """
    import matplotlib
    from PIL import Image, ImageDraw, ImageFont

    if font not in _FONT_FILES:
        raise ValueError(f"font must be 'serif' or 'sans', not {font!r}.")
    face = ImageFont.truetype(
        Path(matplotlib.get_data_path(), "fonts", "ttf", _FONT_FILES[font]), _FONT_PIXELS
    )
    images = np.zeros((len(ascii_lowercase), _LETTER_SIDE, _LETTER_SIDE), dtype=bool)
    for image, letter in zip(images, ascii_lowercase, strict=True):
        canvas = Image.new("1", (3 * _LETTER_SIDE, _LETTER_SIDE))
        ImageDraw.Draw(canvas).text((_LETTER_SIDE, _BASELINE), letter, fill=1, font=face, anchor="ls")
        pixels = np.array(canvas)
        inked = np.flatnonzero(pixels.any(axis=0))
        start = inked[0] - (_LETTER_SIDE - (inked[-1] + 1 - inked[0])) // 2
        image[:] = pixels[:, start : start + _LETTER_SIDE]
    return _from_images(images, pd.DataFrame(index=pd.Index(list(ascii_lowercase), name="letter")))


def digits() -> BinaryMatrix:
    """Load scikit-learn's bundled handwritten digits, with ink where the grey level is 8 of 16 or more.

    Returns
    -------
    BinaryMatrix of shape (1797, 64)
        Images of 8 x 8 pixels, with the metadata `digit`.
    """
    from sklearn.datasets import load_digits

    bundle = load_digits()
    return _from_images(bundle.images >= 8, pd.DataFrame({"digit": bundle.target}))


def _from_images(images: np.ndarray, metadata: pd.DataFrame) -> BinaryMatrix:
    n_images, height, width = images.shape
    return BinaryMatrix(
        images.reshape(n_images, -1),
        observations=metadata.index,
        attributes=pixel_names((height, width)),
        metadata=metadata,
        image_shape=(height, width),
    )
