"""How often the 90% intervals of default MCMM fits hold the truth, on tables that are not its prior."""

from collections.abc import Callable, Iterator

import joblib
import numpy as np
import torch

from ppl_models import MCMM

from .default_answer import N_SEEDS, scores
from .generators import N_COLUMNS, N_ROWS, SIZE, Truth
from .measuring import Row, quiet_fit, timed

ROWS, WEIGHTS = (N_ROWS, SIZE), (SIZE, N_COLUMNS)


def switched(rng: np.random.Generator) -> np.ndarray:
    return (rng.random(ROWS) < 0.4).astype(float)


def graded(rng: np.random.Generator) -> np.ndarray:
    return rng.random(ROWS)


def levels(rng: np.random.Generator, *values: float) -> np.ndarray:
    return rng.choice(values, WEIGHTS)


CASES: dict[str, tuple[str, Callable[[np.random.Generator], Truth]]] = {
    "On or off; weights -0.7, 0 and 0.7": ("signed", lambda rng: (switched(rng), levels(rng, -0.7, 0, 0.7))),
    "On or off; weights -0.6 and 0.6": ("signed", lambda rng: (switched(rng), levels(rng, -0.6, 0.6))),
    "Graded; weights -0.7, 0 and 0.7": ("signed", lambda rng: (graded(rng), levels(rng, -0.7, 0, 0.7))),
    "On or off; Uniform(-0.8, 0.8)": ("signed", lambda rng: (switched(rng), rng.uniform(-0.8, 0.8, WEIGHTS))),
    "Graded; weights -1, 0 and 1": ("signed", lambda rng: (graded(rng), levels(rng, -1, 0, 1))),
    "On or off; weights 0 and 0.6": ("noisy_or", lambda rng: (switched(rng), levels(rng, 0, 0, 0.6))),
    "Graded; weights 0 and 0.7": ("noisy_or", lambda rng: (graded(rng), levels(rng, 0, 0, 0.7))),
    "On or off; weights -0.3, 0 and 0.3": ("sigmoid", lambda rng: (switched(rng), levels(rng, -0.3, 0, 0.3))),
}


def one_table(name: str, seed: int) -> list[float]:
    (mixing, generator), rng = CASES[name], np.random.default_rng(seed)
    model, truth = MCMM(SIZE, mixing), generator(rng)
    params = {"memberships": truth[0], "profiles": truth[1], "leak": np.full(N_COLUMNS, 0.03)}
    chances = model.probability(
        {key: torch.tensor(value, dtype=torch.float64) for key, value in params.items()}
    )
    result, seconds = timed(
        quiet_fit, model, rng.random(chances.shape) < chances.numpy(), None, seed, n_jobs=1
    )
    kept_all = len(result.components) == SIZE
    held = scores(result, truth)[:3] if kept_all else [np.nan] * 3
    return [*held, kept_all, result.diagnostics().ok, seconds]


def run() -> Iterator[Row]:
    for name, (mixing, _) in CASES.items():
        tasks = (joblib.delayed(one_table)(name, seed) for seed in range(N_SEEDS))
        weights, activities, error, kept_all, passes, seconds = np.nanmean(joblib.Parallel(-1)(tasks), 0)
        yield {
            "Activities and weights": name,
            "Mixing": mixing,
            "Weights / activities, and the weights' error": f"{weights:.2f} / {activities:.2f}, {error:.3f}",
            "All three kept": f"{kept_all * N_SEEDS:.0f} of {N_SEEDS}",
            "No problems found": f"{passes * N_SEEDS:.0f} of {N_SEEDS}",
            "Seconds": f"{seconds:.0f}",
        }
