"""How often the 90% intervals of EM and MAP hold the truth on tall tables, with the priors left unset."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from inference import MAP
from inference.posterior.alignment import Components
from inference.posterior.draws import arrays_of
from ppl_models import MCMM, AspectBernoulli, Model

from .measuring import Row, quiet_fit

N_TABLES = 2
NAMES = ("profiles", "memberships")
CASES = {
    "Aspect Bernoulli, sparse": (
        AspectBernoulli(4, profile_prior=(0.2, 4), membership_prior=0.2),
        (4000, 48),
    ),
    "Aspect Bernoulli, mixed rows": (
        AspectBernoulli(4, profile_prior=(1, 1), membership_prior=1),
        (4000, 32),
    ),
    "MCMM": (MCMM(3, profile_prior=0.5, membership_prior=0.5), (3000, 32)),
}


def one_table(model: Model, shape: tuple[int, int], seed: int) -> list[float]:
    """The share of true profile values and memberships inside their intervals, and whether it warned."""
    data, truth = model.simulate(*shape, seed=seed)
    result = quiet_fit(replace(model, profile_prior=None, membership_prior=None), data, MAP(), seed, n_jobs=1)
    truth = {name: truth[name][None, None] for name in NAMES}
    Components(model.bind(data)).align(truth, arrays_of(result.params))
    bounds = {name: np.quantile(result.posterior[name], (0.05, 0.95), axis=(0, 1)) for name in NAMES}
    held = [((bounds[name][0] <= truth[name]) & (truth[name] <= bounds[name][1])).mean() for name in NAMES]
    return [*held, any("too narrow" in problem for problem in result.diagnostics().problems)]


def run() -> Iterator[Row]:
    for name, (model, shape) in CASES.items():
        profiles, memberships, warned = np.array(
            [one_table(model, shape, seed) for seed in range(N_TABLES)]
        ).T
        yield {
            "Table": f"{name}, {shape[0]:,} x {shape[1]}, K = {model.n_components}",
            "Profiles": f"{profiles.mean():.1%}",
            "Memberships": f"{memberships.mean():.1%}",
            "Fits that warn of narrow intervals": f"{warned.sum():.0f} of {N_TABLES}",
        }
