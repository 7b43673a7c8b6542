"""Chains of under ten minutes on retail baskets, with every item that is in 20 of them or more."""

from collections.abc import Iterator

import numpy as np

from inference import Gibbs, stability
from ppl_models import AspectBernoulli

from .measuring import Row, in_new_process, quiet_fit, timed
from .modes import verdict
from .sparse_work import peak_gigabytes, retail

FEWEST_BASKETS = 20
#: The first so many baskets, K, and the chains.
CASES = (
    (10_000, 4, Gibbs(4, 30, 200, thin=200)),
    (10_000, 8, Gibbs(4, 60, 180, thin=140)),
    (None, 8, Gibbs(4, 100, thin=8)),
)


def judged(n_baskets: int | None, size: int, method: Gibbs) -> Row:
    table = retail()[:n_baskets]
    table = table[:, np.flatnonzero(table.sum(0) >= FEWEST_BASKETS)]
    result, seconds = timed(quiet_fit, AspectBernoulli(size), table, method)
    run, kept = result.run, result.posterior.sizes
    return {
        "Table": f"{table.shape[0]:,} x {table.shape[1]:,}",
        "K": size,
        "Kept": f"{kept['draw']} draws of {kept['observation']:,} rows, {run.thin} sweeps apart",
        "Verdict": verdict(result),
        "R-hat, ESS": f"{max(run.max_r_hat, run.priors_r_hat):.2f}, {min(run.min_ess, run.priors_ess):.0f}",
        "Stable": stability(result)["stable"].sum(),
        "Cost": f"{seconds:.0f} s, {peak_gigabytes():.1f} GB",
    }


def run() -> Iterator[Row]:
    for case in CASES:
        yield in_new_process(judged, *case)
