"""A quarter of the sites keep all visits and the rest one. The withheld ones score the unseen cells."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from inference import EM, Gibbs, denoise
from ppl_models import AspectBernoulli, BinaryMatrix, RepeatVisits, datasets

from .measuring import Row, cost_of, in_new_process, log_loss, quiet_fit, timed

SIZES = {"mhb2014_visits": 10, "hbef2015_visits": 6}


def split(data: BinaryMatrix, keeps_first: bool, seed: int = 0) -> tuple[BinaryMatrix, BinaryMatrix]:
    sites, rng = data.metadata["site"], np.random.default_rng(seed)
    whole = rng.choice(sites.unique(), sites.nunique() // 4, replace=False)
    in_order = sites if keeps_first else sites.sample(frac=1, random_state=rng)
    kept = sites.isin(whole) | ~in_order.duplicated()
    return data.take(np.flatnonzero(kept.loc[sites.index])), data.take(np.flatnonzero(~kept.loc[sites.index]))


def ever_seen(visits: BinaryMatrix) -> pd.DataFrame:
    return visits.to_frame().groupby(visits.metadata["site"]).max()


def ours(size: int, method: Any, kept: BinaryMatrix, withheld: BinaryMatrix) -> tuple[Any, pd.DataFrame]:
    """P(x = 1) for the withheld visits, and P(present) for the sites."""
    result = quiet_fit(RepeatVisits(AspectBernoulli(size), "site"), kept, method)
    return result.predict(BinaryMatrix(withheld.to_frame() * np.nan, metadata=withheld.metadata)), denoise(
        result
    )


def unmarked(kept: BinaryMatrix, withheld: BinaryMatrix) -> tuple[Any, pd.DataFrame]:
    with TemporaryDirectory() as folder:
        files = f"{folder}/visits.csv", f"{folder}/estimates.csv"
        kept.to_frame().assign(site=kept.metadata["site"]).to_csv(files[0], index=False)
        subprocess.run(
            [os.environ.get("RSCRIPT", "Rscript"), Path(__file__).with_name("occupancy.R"), *files],
            check=True,
        )
        occupancy, detection = pd.read_csv(files[1]).to_numpy().T
    tries = kept.to_frame().groupby(kept.metadata["site"]).count()
    missed = occupancy * (1 - detection) ** tries
    present = missed / (missed + 1 - occupancy)
    # Maximum likelihood gives some species no chance at all, so the peer gets a floor of half a record.
    return (present.loc[withheld.metadata["site"]] * detection).clip(lower=0.5 / kept.shape[0]), present


def scores(chances: Any, present: pd.DataFrame, kept: BinaryMatrix, withheld: BinaryMatrix) -> Row:
    seen, later, codes, chances = ever_seen(kept), ever_seen(withheld), withheld.codes(), np.asarray(chances)
    cells = (seen.loc[withheld.metadata["site"]] == 0).to_numpy() & (codes >= 0)
    unseen = seen.loc[later.index] == 0
    claimed = np.nansum(present.loc[later.index][unseen])
    return {
        "AUC": f"{roc_auc_score(codes[cells], chances[cells]):.3f}",
        "Loss": f"{log_loss(codes, chances, cells):.4f}",
        "Expected / found": f"{chances[cells].sum() / codes[cells].sum():.2f}",
        "Claimed / shown missed": f"{claimed / np.nansum(later[unseen]):.2f}",
    }


def large_survey() -> str:
    result, seconds = timed(
        quiet_fit, RepeatVisits(AspectBernoulli(10), "site"), datasets.local("bbs_visits"), EM()
    )
    return cost_of(result, seconds)


def run() -> Iterator[Row]:
    for name, size in SIZES.items():
        for keeps_first in True, False:
            parts = split(datasets.local(name), keeps_first)
            for label, method in ("`Gibbs`", Gibbs()), ("`EM`", EM()), ("unmarked", None):
                found, seconds = timed(ours, size, method, *parts) if method else timed(unmarked, *parts)
                row = {"": name, "Kept visit": "first" if keeps_first else "random", "Fit": label}
                yield row | scores(*found, *parts) | {"Seconds": f"{seconds:.0f}"}
    yield {"Work": "bbs_visits, K = 10, `EM()`", "Result": in_new_process(large_survey)}
