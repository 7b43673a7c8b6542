"""The held-out loss of the same defaults on other tables, with cells split 70, 15 and 15% at random."""

from collections.abc import Iterator

import numpy as np

from ppl_models import datasets

from .held_out import ENTRANTS, score
from .measuring import Row

TABLES = (
    "paleo_124x139",
    "paleo_526x296",
    "news4_400x100",
    "parliament",
    "unvotes",
    "digits_semeion",
    "aravo",
)
SHOWN = {"Default": 0, "Gibbs": 1, "SVI": 2, "EM": 3, "nbmf-mm": 7, "StepMix": 8, "Column means": 9}


def run() -> Iterator[Row]:
    entrants = list(ENTRANTS)
    for name in TABLES:
        data = datasets.local(name)
        split = np.random.default_rng(0).choice(["train", "val", "test"], data.shape, p=[0.7, 0.15, 0.15])
        yield {"": name} | {label: score(entrants[place], data, split) for label, place in SHOWN.items()}
