"""Unvisited sites predicted from their covariates alone, and unlabelled posts from a few labelled ones."""

import os
import subprocess
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold
from sklearn.naive_bayes import BernoulliNB

from inference import EM, Gibbs
from ppl_models import AspectBernoulli, BernoulliMixture, BinaryMatrix, datasets
from ppl_models.terms import Design

from .measuring import Row, log_loss, quiet_fit

Predictor = Callable[[BinaryMatrix, pd.DataFrame, str], np.ndarray]
SHORT_CHAIN = Gibbs(chains=1, tune=30, draws=100, thin=4)
CLASSIFIERS = {
    "Four aspects and the absence phantom": AspectBernoulli(5, ("absence",), labels="group"),
    "Four aspects": AspectBernoulli(4, labels="group"),
    "Four classes": BernoulliMixture(4, labels="group"),
}
ARAVO = "Snow + I(Snow**2) + Slope + Aspect + PhysD + C(Form) + C(ZoogD)"


def ours(size: int, method: Any, train: BinaryMatrix, sites: pd.DataFrame, formula: str) -> np.ndarray:
    result = quiet_fit(AspectBernoulli(size, covariates=formula), train, method, n_jobs=1)
    blank = pd.DataFrame(np.nan, sites.index, train.attributes)
    with warnings.catch_warnings(action="ignore"):
        return result.predict(BinaryMatrix(blank, metadata=sites)).to_numpy()


def terms_of(train: BinaryMatrix, sites: pd.DataFrame, formula: str) -> tuple[np.ndarray, np.ndarray]:
    """The peers get the same standardised terms."""
    design = Design("covariates", formula, train.metadata)
    return design.matrix(train.metadata), design.matrix(sites)


def logistic(train: BinaryMatrix, sites: pd.DataFrame, formula: str) -> np.ndarray:
    known, new = terms_of(train, sites, formula)
    return np.column_stack(
        [
            LogisticRegression(max_iter=1000).fit(known, column).predict_proba(new)[:, 1]
            if np.ptp(column)
            else np.full(len(new), (column.sum() + 0.5) / (len(column) + 1))
            for column in train.codes().T
        ]
    )


def in_r(script: str, *tables: Any) -> np.ndarray:
    """Run a script on one thread. It gets a file for each table, and one more for its answer."""
    with TemporaryDirectory() as folder:
        files = [f"{folder}/{place}.csv" for place in range(len(tables) + 1)]
        for file, values in zip(files, tables, strict=False):
            pd.DataFrame(values).to_csv(file, index=False)
        command = [os.environ.get("RSCRIPT", "Rscript"), Path(__file__).with_name(script), *files]
        subprocess.run(
            command, check=True, stdout=subprocess.DEVNULL, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        )
        return pd.read_csv(files[-1]).to_numpy()


def hmsc(train: BinaryMatrix, sites: pd.DataFrame, formula: str) -> np.ndarray:
    return in_r("communities.R", train.codes(), *terms_of(train, sites, formula))


def scores(predictor: Predictor, data: BinaryMatrix, tests: list[np.ndarray], formula: str) -> Row:
    """Over the rows of all the ``tests``, each predicted from the rows that it lacks."""
    began, chances = sum(os.times()[:4]), []
    for test in tests:
        train = data.take(np.delete(np.arange(data.shape[0]), test))
        chances.append(predictor(train, data.metadata.iloc[test], formula))
    seconds, codes, ones = sum(os.times()[:4]) - began, data.codes(np.concatenate(tests)), np.vstack(chances)
    areas = [roc_auc_score(*pair) for pair in zip(codes.T, ones.T, strict=True) if np.ptp(pair[0])]
    return {
        "Loss": f"{log_loss(codes, ones):.4f}",
        "Mean AUC": f"{np.mean(areas):.3f}",
        "Processor seconds": f"{seconds:.1f}",
    }


def tasks() -> Iterator[tuple[str, BinaryMatrix, list[np.ndarray], str, int]]:
    """A name, a table, its sets of test rows, a formula and a number of components."""
    for name in "norberg_trees", "norberg_butterfly", "norberg_birds":
        data = datasets.local(name)
        formula = " + ".join(f"{each} + I({each}**2)" for each in data.metadata.filter(like="env"))
        for split in "split1", "split2", "split3":
            yield f"{name}, {split}", data, [np.flatnonzero(data.metadata[split] == "test")], formula, 16
    data = datasets.local("aravo")
    folds = KFold(5, shuffle=True, random_state=0).split(data.metadata)
    yield "aravo, five folds", data, [test for _, test in folds], ARAVO, 6


def classified(n_draws: int = 3) -> Iterator[Row]:
    data = datasets.local("news4_full")
    groups, codes = data.metadata["group"], data.codes()
    found: dict[str, list[float]] = {}
    for seed in range(n_draws):
        is_given = np.random.default_rng(seed).permutation(len(groups)) < len(groups) // 10
        table = BinaryMatrix(data, metadata=groups.where(is_given).to_frame())
        guesses = {"BernoulliNB": BernoulliNB().fit(codes[is_given], groups[is_given]).predict(codes)}
        for label, model in CLASSIFIERS.items():
            shares = quiet_fit(model, table, EM(draws=0), seed).transform(table)
            guesses[label] = shares[groups.unique()].idxmax(axis=1)
        for label, guess in guesses.items():
            found.setdefault(label, []).append((guess == groups)[~is_given].mean())
    for label, shares in found.items():
        yield {"news4_full, 10% labelled": label, "Right": ", ".join(f"{each:.1%}" for each in shares)}


def run() -> Iterator[Row]:
    for name, data, tests, formula, size in tasks():
        predictors = {
            "`EM()`": partial(ours, size, EM()),
            "One short chain": partial(ours, size, SHORT_CHAIN),
            "Logistic regressions": logistic,
            "Hmsc": hmsc,
        }
        for label, predictor in predictors.items():
            yield {"": name, "Fit": label} | scores(predictor, data, tests, formula)
    yield from classified()
