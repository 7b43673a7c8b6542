"""Whether the plain call finds the causes that made a table, from a generous number."""

import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import torch

from inference import stability
from ppl_models import MCMM, datasets

from .default_answer import N_SEEDS
from .measuring import Row, quiet_fit

#: A cause is found if a profile is this near to it everywhere.
NEAR = 0.2
SIZES = (8, 16, 32)
#: The strokes of a display of fourteen segments, from (row, column) to (row, column).
STROKES = [
    (0, 1, 0, 11), (1, 12, 7, 12), (9, 12, 15, 12), (16, 1, 16, 11), (9, 0, 15, 0), (1, 0, 7, 0),
    (8, 1, 8, 5), (8, 7, 8, 11), (1, 1, 7, 5), (1, 6, 7, 6), (1, 11, 7, 7), (15, 1, 9, 5), (9, 6, 15, 6),
    (15, 11, 9, 7),
]  # fmt: skip

#: Cells (row, attribute), and the causes' profiles.
World = tuple[np.ndarray, np.ndarray]


def published(name: str, _: int) -> World:
    causes = pd.read_csv(Path(os.environ["PPL_MODELS_DATA"], f"{name}.causes.csv"), index_col=0)
    return datasets.local(name).codes(), causes.drop(columns="prior").to_numpy()


def _drawn(mixing: str, rows: np.ndarray, profiles: np.ndarray, rng: np.random.Generator) -> World:
    params = {"memberships": rows, "profiles": profiles, "leak": np.full(profiles.shape[1], 0.02)}
    chances = MCMM(len(profiles), mixing).probability(
        {key: torch.tensor(1.0 * each) for key, each in params.items()}
    )
    return rng.random(chances.shape) < chances.numpy(), profiles


def correlated(seed: int) -> World:
    """Pairs of causes have a correlation of 0.7 behind them, and are active in 3 to 40% of the rows."""
    rng = np.random.default_rng(seed)
    scores = 0.7**0.5 * rng.normal(size=(2000, 4)).repeat(2, 1) + 0.3**0.5 * rng.normal(size=(2000, 8))
    rows = scores.argsort(0).argsort(0) < 2000 * np.geomspace(0.03, 0.4, 8)
    return _drawn("noisy_or", rows, rng.uniform(0.5, 0.95, (8, 64)) * (rng.random((8, 64)) < 0.2), rng)


def signed(seed: int) -> World:
    rng = np.random.default_rng(seed)
    profiles = rng.uniform(0.6, 0.95, (8, 64)) * rng.choice([-1, 0, 0, 1], (8, 64))
    return _drawn("signed", rng.random((2000, 8)) < 0.25, profiles, rng)


def segments(seed: int) -> World:
    """260 glyphs of four strokes on average. A stroke inks 95% of its pixels."""
    strokes = np.zeros((len(STROKES), 17, 13))
    for image, ends in zip(strokes, STROKES, strict=True):
        image[tuple(np.linspace(ends[:2], ends[2:], 30).round().astype(int).T)] = 0.95
    rng = np.random.default_rng(seed)
    return _drawn("noisy_or", rng.random((260, len(strokes))) < 0.3, strokes.reshape(len(strokes), -1), rng)


def one_fit(world: Callable[[int], World], model: MCMM, seed: int) -> list[float]:
    (cells, truth), began = world(seed), time.process_time()
    result = quiet_fit(model, cells, None, seed, n_jobs=1)
    seconds, gaps = (
        time.process_time() - began,
        np.abs(result.params["profiles"].to_numpy()[:, None] - truth).max(2),
    )
    lower, upper = np.quantile(result.posterior["profiles"][:, :, gaps.argmin(0)], (0.05, 0.95), axis=(0, 1))
    holds = (lower <= truth) & (truth <= upper)
    counts = (gaps.min(0) <= NEAR).all(), len(result.components) == len(truth), result.diagnostics().ok
    return [*counts, holds.mean(), holds[truth != 0].mean(), seconds]


def scored(
    name: str, world: Callable[[int], World], mixing: str, sizes: tuple[int, ...], n_seeds: int
) -> Row:
    """The seeds take the sizes in turn."""
    tasks = (
        joblib.delayed(one_fit)(world, MCMM(sizes[seed % len(sizes)], mixing), seed)
        for seed in range(n_seeds)
    )
    found = np.array(joblib.Parallel(-1)(tasks))
    (every, counted, passed), (held, of_speaking, seconds) = found[:, :3].sum(0), found[:, 3:].mean(0)
    return {
        "": name,
        "K": ", ".join(map(str, sizes)),
        "All found": f"{every:.0f} of {n_seeds}",
        "Right number": f"{counted:.0f}",
        "No problems": f"{passed:.0f}",
        "Held; of those not 0": f"{held:.2f}; {of_speaking:.2f}",
        "Processor seconds; most": f"{seconds:.0f}; {found[:, -1].max():.0f}",
    }


def letters() -> Iterator[Row]:
    data = datasets.letters()
    for mixing in "signed", "noisy_or":
        result = quiet_fit(MCMM(14, mixing), data, None)
        wrong = ((result.predict().to_numpy() > 0.5) != data.codes()).mean()
        yield {"The letters": mixing, "Wrong": f"{wrong:.1%}", "Stable": stability(result)["stable"].sum()}


def published_tables() -> Iterator[Row]:
    for name in "causes_con8", "causes_unif", "causes_img":
        yield scored(name, partial(published, name), "noisy_or", SIZES, N_SEEDS)


def own_tables(n_seeds: int = 3) -> Iterator[Row]:
    yield scored("Correlated and rare", correlated, "noisy_or", SIZES, n_seeds)
    yield scored("Glyphs of 14 strokes", segments, "noisy_or", (14, 20, 28), n_seeds)
    yield scored("Signed", signed, "signed", SIZES, n_seeds)


def run() -> Iterator[Row]:
    for part in published_tables, own_tables, letters:
        yield from part()
