"""``python gibbs_work.py CASE SEED ...`` times `Gibbs()` on one core. It runs under any release too."""

import json
import sys
import time
import warnings

import arviz
import numpy as np

from inference import Gibbs, fit
from ppl_models import AspectBernoulli, BinaryMatrix, datasets

CASES = {
    "paleo_501x139": AspectBernoulli(5),
    "news4_400x100": AspectBernoulli(5),
    "paleo_273x202": AspectBernoulli(4, ("absence",), covariates="cr(age_ma, df=5)"),
    "mhb2014_visits": AspectBernoulli(4, covariates="cr(elev, df=3) + forest"),
}


def table(name: str) -> BinaryMatrix:
    """A survey's visits are pooled by site."""
    data = datasets.local(name)
    if not name.endswith("visits"):
        return data
    sites = data.metadata.groupby("site")[["elev", "forest"]].first()
    return BinaryMatrix(data.to_frame().groupby(data.metadata["site"]).max(), metadata=sites)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    model, data = CASES[sys.argv[1]], table(sys.argv[1])
    fit(model, data, Gibbs(1, 4, 4, thin=1), seed=0, progress=False, n_jobs=1)
    for seed in map(int, sys.argv[2:]):
        began = time.process_time()
        result = fit(model, data, Gibbs(), seed=seed, progress=False, n_jobs=1)
        seconds = time.process_time() - began
        # A pinned value never moves, and ArviZ counts all its draws as effective, or none.
        sizes = {name: float(np.nanmin(each)) for name, each in arviz.ess(result.posterior).items()}
        slowest = min(sizes, key=sizes.__getitem__)
        figures = {"seconds": seconds, "ess": sizes[slowest], "slowest": slowest, "thin": result.run.thin}
        print(json.dumps(figures | {"passes": result.run.converged}), flush=True)
