"""Mean negative log-likelihood of the test cells, after training on the train cells alone."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from nbmf_mm import NBMF
from stepmix import StepMix

from inference import EM, MAP, SVI, Gibbs
from inference.solvers.cells import column_means
from ppl_models import MCMM, AspectBernoulli, BernoulliMixture, BinaryMatrix, LogisticPCA, Model, datasets

from .measuring import Row, log_loss, quiet_fit, timed

TABLES = ("animals", "paleo_902x253", "lastfm")
SIZES = (2, 4, 8, 16)
NBMF_PRIORS = ((1.05, 2.0), (1.2, 1.2), (1.6, 2.0))
# A peer may predict exactly 0 or 1, so it may also be drawn this far towards the column means.
SHRINKAGES = (0, 0.01, 0.03, 0.1, 0.2)


def ours(model: Model, method: Any, train: BinaryMatrix) -> list[np.ndarray]:
    return [quiet_fit(model, train, method).predict().to_numpy()]


def baseline(train: BinaryMatrix) -> list[np.ndarray]:
    return [np.broadcast_to(column_means(train), train.shape)]


def nbmf(train: BinaryMatrix) -> list[np.ndarray]:
    def predict(size: int, prior: tuple[float, float]) -> np.ndarray:
        peer = NBMF(size, *prior, random_state=0, orientation="beta-dir").fit(codes == 1, mask=codes >= 0)
        return peer.W_ @ peer.components_

    codes = train.codes()
    return joblib.Parallel(-1)(joblib.delayed(predict)(*each) for each in product(SIZES, NBMF_PRIORS))


def stepmix(train: BinaryMatrix) -> Iterator[np.ndarray]:
    cells = train.to_frame().to_numpy()
    for size in SIZES:
        peer = StepMix(size, measurement="binary_nan", random_state=0, progress_bar=0).fit(cells)
        yield peer.predict_proba(cells) @ peer.get_parameters()["measurement"]["pis"]


def shrunk(peer: Callable[[BinaryMatrix], Iterable[np.ndarray]], train: BinaryMatrix) -> Iterator[np.ndarray]:
    for ones, shrinkage in product(peer(train), SHRINKAGES):
        yield ones + shrinkage * (column_means(train) - ones)


#: Each gives one or more tables of P(x = 1). Among several, the val cells choose.
ENTRANTS: dict[str, Callable[[BinaryMatrix], Iterable[np.ndarray]]] = {
    "`AspectBernoulli(20)`": partial(ours, AspectBernoulli(20), None),
    "`AspectBernoulli(20)`, `Gibbs(chains=2)`": partial(ours, AspectBernoulli(20), Gibbs(chains=2)),
    "`AspectBernoulli(16)`, `SVI()`": partial(ours, AspectBernoulli(16), SVI()),
    "`AspectBernoulli(16)`, `EM()`": partial(ours, AspectBernoulli(16), EM()),
    "`MCMM(8)`, `MAP()`": partial(ours, MCMM(8), MAP()),
    "`BernoulliMixture(16)`, `EM()`": partial(ours, BernoulliMixture(16), EM()),
    "`LogisticPCA(8)`, `SVI()`": partial(ours, LogisticPCA(8), SVI()),
    "nbmf-mm, K and prior tuned on `val`": partial(shrunk, nbmf),
    "StepMix, K tuned on `val`": partial(shrunk, stepmix),
    "Column means": baseline,
}
TARGETS = dict.fromkeys(list(ENTRANTS)[:2], (0.398, 0.0879, 0.1417))


def score(entrant: str, data: BinaryMatrix, split: np.ndarray, target: float = np.inf) -> str:
    train, codes = data.without_cells(*np.nonzero(split != "train")), data.codes()
    predictions, seconds = timed(lambda: list(ENTRANTS[entrant](train)))
    best = min(predictions, key=lambda ones: log_loss(codes, ones, (split == "val") & (codes >= 0)))
    loss = log_loss(codes, best, (split == "test") & (codes >= 0))
    return f"{loss:.4f} ({seconds:.0f} s)" + (f", misses {target}" if loss > target else "")


def run() -> Iterator[Row]:
    tables = {name: datasets.local(name) for name in TABLES}
    folder = Path(os.environ["PPL_MODELS_DATA"])
    splits = {name: pd.read_csv(folder / f"{name}.split.csv.gz", index_col=0).to_numpy() for name in TABLES}
    for entrant in ENTRANTS:
        targets = zip(TABLES, TARGETS.get(entrant, [np.inf] * len(TABLES)), strict=True)
        yield {"": entrant} | {
            name: score(entrant, tables[name], splits[name], most) for name, most in targets
        }
