"""Held-out sites with a field over space, without one, with shuffled places, and under spatial Hmsc."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

from ppl_models import BinaryMatrix, datasets

from .covariates import in_r, ours, scores, terms_of
from .measuring import ONE_CHAIN, Row

#: Hmsc would need hours for more.
N_FOLDS = 3


def spatial_hmsc(places: list[str], train: BinaryMatrix, sites: pd.DataFrame, formula: str) -> np.ndarray:
    both = pd.concat([train.metadata, sites])
    terms = pd.DataFrame(np.vstack(terms_of(train, sites, formula))) if formula else pd.DataFrame()
    return in_r("spatial.R", train.codes(), terms.assign(row=range(len(both))), both[places])


def shuffled(data: BinaryMatrix, places: list[str]) -> BinaryMatrix:
    metadata = data.metadata
    metadata[places] = np.random.default_rng(0).permutation(metadata[places])
    return BinaryMatrix(data, metadata=metadata)


def folds(data: BinaryMatrix) -> list[np.ndarray]:
    return [test for _, test in KFold(N_FOLDS, shuffle=True, random_state=0).split(data.metadata)]


def tasks() -> Iterator[tuple[str, BinaryMatrix, list[np.ndarray], str, list[str], int]]:
    """A name, a table, its sets of test rows, its other covariates, its coordinates and K."""
    yield "vegtf", (data := datasets.local("vegtf")), folds(data), "", ["x", "y"], 6
    soil = "Clay + Sand + K2O + Conductivity + Retention + Elevation"
    yield "mafragh", (data := datasets.local("mafragh")), folds(data), soil, ["x", "y"], 6
    for name in "norberg_trees", "norberg_butterfly", "norberg_birds":
        data = datasets.local(name)
        formula = " + ".join(f"{each} + I({each}**2)" for each in data.metadata.filter(like="env"))
        yield (
            name,
            data,
            [np.flatnonzero(data.metadata["split1"] == "test")],
            formula,
            ["coord1", "coord2"],
            16,
        )


def rows(
    name: str, data: BinaryMatrix, tests: Any, formula: str, places: list[str], size: int
) -> Iterator[Row]:
    with_field = " + ".join(filter(None, [formula, f"gp({', '.join(places)})"]))
    fits = {
        "No field": (partial(ours, size, None), data, formula or None),
        "`gp`": (partial(ours, size, None), data, with_field),
        "No field, one chain": (partial(ours, size, ONE_CHAIN), data, formula or None),
        "`gp`, one chain": (partial(ours, size, ONE_CHAIN), data, with_field),
        "Shuffled places, one chain": (partial(ours, size, ONE_CHAIN), shuffled(data, places), with_field),
        "Spatial Hmsc": (partial(spatial_hmsc, places), data, formula),
    }
    for label, (predictor, table, text) in fits.items():
        yield {"": name, "Fit": label} | scores(predictor, table, tests, text)


def run() -> Iterator[Row]:
    for task in tasks():
        yield from rows(*task)
