"""How often the 90% intervals of default fits hold the truth, on tables that are not the model's prior."""

import os
from collections.abc import Iterator
from typing import Any

import joblib
import numpy as np
from scipy.optimize import linear_sum_assignment

from inference import EM, SVI, Fit, Gibbs
from ppl_models import AspectBernoulli

from .generators import GENERATORS, Truth, drawn
from .measuring import Row, quiet_fit

N_SEEDS = int(os.environ.get("BENCH_SEEDS", "10"))
#: No interval reaches a true 0 or 1 exactly.
SLACK = 0.01
ENTRANTS = {
    "Default": (None, None),
    "`EM()`": (None, EM()),
    "`SVI()`": (None, SVI()),
    "Flat prior": ((1, 1), Gibbs(chains=2, thin=2)),
}


def scores(result: Fit, truth: Truth) -> list[float]:
    """The share of profile values and of memberships that are held, the profiles' error, and the verdict."""
    (memberships, profiles), estimate = truth, result.params["profiles"].to_numpy()
    _, order = linear_sum_assignment(((profiles[:, None] - estimate) ** 2).sum(-1))
    draws, held = result.posterior.isel(component=order), []
    for name, true in ("profiles", profiles), ("memberships", memberships):
        lower, upper = np.quantile(draws[name], (0.05, 0.95), axis=(0, 1))
        held.append(((lower - SLACK <= true) & (true <= upper + SLACK)).mean())
    return [*held, np.abs(estimate[order] - profiles).mean(), result.diagnostics().ok]


def one_table(name: str, prior: Any, method: Any, seed: int) -> list[float]:
    cells, truth = drawn(name, seed)
    return scores(
        quiet_fit(AspectBernoulli(len(truth[1]), profile_prior=prior), cells, method, seed, n_jobs=1), truth
    )


def run() -> Iterator[Row]:
    for name in GENERATORS:
        row = {"Profiles / memberships, and the profiles' error": name}
        for label, entrant in ENTRANTS.items():
            tasks = (joblib.delayed(one_table)(name, *entrant, seed) for seed in range(N_SEEDS))
            profiles, memberships, error, passes = np.mean(joblib.Parallel(-1)(tasks), 0)
            row[label] = f"{profiles:.2f} / {memberships:.2f}, {error:.3f}"
            if label == "Default":
                row["No problems found"] = f"{passes * N_SEEDS:.0f} of {N_SEEDS}"
        yield row
