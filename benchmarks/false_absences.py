"""The false absences that `denoise` claims, against those that were made."""

import warnings
from collections.abc import Iterator
from typing import Any

import joblib
import numpy as np
from sklearn.metrics import roc_auc_score

from inference import EM, SVI, denoise
from ppl_models import AspectBernoulli, datasets

from .measuring import Row, quiet_fit

METHODS = {"Default": None, "`EM`": EM(), "`SVI`": SVI()}


def pure(rng: np.random.Generator) -> np.ndarray:
    return np.kron(np.eye(3), np.full((50, 15), 0.9))


def blended(rng: np.random.Generator) -> np.ndarray:
    return rng.dirichlet([0.3] * 3, 300) @ rng.beta(0.3, 0.7, (3, 60))


def gradient(rng: np.random.Generator) -> np.ndarray:
    """No aspects at all: each species has a bell along one gradient."""
    return rng.uniform(0.5, 1, 80) * np.exp(
        -(((rng.random((200, 1)) - rng.uniform(-0.2, 1.2, 80)) / 0.25) ** 2)
    )


#: The chances of a presence, the number of aspects with the phantom, and the most that a row loses.
CASES = {
    "Three pure faunas, 150 x 45": (pure, 4, (0, 0.4, 0.7)),
    "Three blended faunas, 300 x 60": (blended, 4, (0, 0.4, 0.7)),
    "A gradient, 200 x 80": (gradient, 6, (0, 0.4, 0.7)),
}


def claimed(found: np.ndarray, model: AspectBernoulli, method: Any) -> float:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "This fit has no phantom")
        return float(denoise(quiet_fit(model, found, method, n_jobs=1)).to_numpy()[found == 0].sum())


def simulated() -> Iterator[Row]:
    for name, (chances, size, losses) in CASES.items():
        for most in losses:
            rng = np.random.default_rng(1)
            ones = chances(rng)
            truth = rng.random(ones.shape) < ones
            found = truth & (rng.random(truth.shape) > rng.uniform(0, most, (len(truth), 1)))
            models = AspectBernoulli(size), AspectBernoulli(size, "absence")
            tasks = (
                joblib.delayed(claimed)(found, model, method)
                for method in METHODS.values()
                for model in models
            )
            totals = np.reshape(joblib.Parallel(-1)(tasks), (-1, 2))
            lost = int((truth & ~found).sum())
            cells = [
                "{:.2f} / {:.2f}".format(*pair / lost)
                if lost
                else "{:.1%} / {:.1%} of zeros".format(*pair / (~found).sum())
                for pair in totals
            ]
            yield {"Found / pinned": name, "Rows lose up to": f"{most:.0%}", "Lost": lost} | dict(
                zip(METHODS, cells, strict=True)
            )


def fossils() -> Row:
    data = datasets.local("paleo_273x202")
    codes, row = data.codes(), {"Claimed (finds removed)": "paleo_273x202, K = 5"}
    for name, method in METHODS.items():
        cleaned = denoise(quiet_fit(AspectBernoulli(5), data, method)).to_numpy()
        row[name] = f"{cleaned[codes == 0].sum():,.0f} ({(1 - cleaned[codes == 1]).sum():.0f})"
    return row


def lost_ink() -> Row:
    clean, rng = datasets.local("digits_mfeat").codes()[::2], np.random.default_rng(0)
    rates = rng.uniform(0, 0.8, len(clean)) * (rng.random(len(clean)) < 0.7)
    recorded = np.where(rng.random(clean.shape) < rates[:, None], 0, clean)
    cleaned = denoise(quiet_fit(AspectBernoulli(15), recorded, EM())).to_numpy()
    return {
        "Lost ink": "digits_mfeat, K = 15, `EM`",
        "AUC": f"{roc_auc_score(clean[recorded == 0], cleaned[recorded == 0]):.3f}",
    }


def run() -> Iterator[Row]:
    yield from simulated()
    yield fossils()
    yield lost_ink()
