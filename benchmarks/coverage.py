"""How often 90% intervals hold the truth, on tables drawn from the prior that the fit is given."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import joblib
import numpy as np

from inference import EM, MAP, SVI, Gibbs
from inference.posterior.alignment import Components
from inference.posterior.draws import arrays_of
from ppl_models import MCMM, AspectBernoulli, Model

from .measuring import Row, quiet_fit

N_TABLES = 4
NAMES = ("profiles", "memberships")
ASPECTS = AspectBernoulli(4, profile_prior=(0.5, 0.5), membership_prior=0.5)
CASES = {
    "Aspect Bernoulli, 200 x 100, K = 4": (ASPECTS, (200, 100), True),
    "The same, priors left unset": (ASPECTS, (200, 100), False),
    "Aspect Bernoulli, sparse, 300 x 150, K = 5": (
        AspectBernoulli(5, profile_prior=(0.2, 1.5), membership_prior=0.2),
        (300, 150),
        True,
    ),
    "MCMM, 150 x 80, K = 3": (MCMM(3, profile_prior=0.5, membership_prior=0.5), (150, 80), True),
}


def one_table(
    model: Model, shape: tuple[int, int], knows_priors: bool, method: Any, seed: int
) -> list[float]:
    """The share of true profile values and memberships inside their intervals, and the largest R-hat."""
    data, truth = model.simulate(*shape, seed=seed)
    given: Model = model if knows_priors else replace(model, profile_prior=None, membership_prior=None)
    result = quiet_fit(given, data, method, seed, n_jobs=1)
    truth = {name: truth[name][None, None] for name in NAMES}
    Components(model.bind(data)).align(truth, arrays_of(result.params))
    bounds = {name: np.quantile(result.posterior[name], (0.05, 0.95), axis=(0, 1)) for name in NAMES}
    held = [((bounds[name][0] <= truth[name]) & (truth[name] <= bounds[name][1])).mean() for name in NAMES]
    return [*held, result.run.max_r_hat or np.nan]


def run() -> Iterator[Row]:
    for name, case in CASES.items():
        row = {"Profiles / memberships": name}
        for label, method in (
            ("Gibbs", Gibbs()),
            ("EM or MAP", MAP() if isinstance(case[0], MCMM) else EM()),
            ("SVI", SVI()),
        ):
            tasks = (joblib.delayed(one_table)(*case, method, seed) for seed in range(N_TABLES))
            profiles, memberships, r_hat = np.array(joblib.Parallel(-1)(tasks)).T
            row[label] = f"{profiles.mean():.1%} / {memberships.mean():.1%}"
            if label == "Gibbs":
                row["Largest R-hat"] = f"{r_hat.max():.3f}"
        yield row
