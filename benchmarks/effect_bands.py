"""How often the 90% bands of `effects` hold the true expected share, on simulated tables."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax

from inference import EM, SVI, Gibbs, effects
from ppl_models import AspectBernoulli, BinaryMatrix

from .measuring import Row, quiet_fit

N_ROWS, N_COLUMNS, SIZE = 200, 40, 3
VALUES = np.linspace(-1.5, 1.5, 5)
METHODS = {"`Gibbs`": (Gibbs(1, 150, 500, thin=3), 60), "`EM`": (EM(), 30), "`SVI`": (SVI(), 8)}


def world(seed: int) -> tuple[BinaryMatrix, np.ndarray, np.ndarray]:
    """A table, its profiles, and the true shares (component, value). None comes from the model's prior."""
    rng = np.random.default_rng(seed)
    profiles, slopes = rng.beta(0.4, 0.8, (SIZE, N_COLUMNS)), rng.uniform(-1.5, 1.5, SIZE)
    elev, levels = rng.uniform(-2, 2, N_ROWS), np.log(rng.uniform(0.2, 1, SIZE))
    shares = np.array([rng.dirichlet(np.exp(levels + slopes * each)) for each in elev])
    metadata = pd.DataFrame({"elev": elev, "idle": rng.normal(size=N_ROWS)})
    table = BinaryMatrix(rng.random((N_ROWS, N_COLUMNS)) < shares @ profiles, metadata=metadata)
    return table, profiles, softmax(levels[:, None] + np.outer(slopes, VALUES), 0)


def held(method: Any, seed: int) -> tuple[float, float]:
    """The share of the bands that hold the truth, and their mean width."""
    table, profiles, truth = world(seed)
    result = quiet_fit(AspectBernoulli(SIZE, covariates="elev + idle"), table, method, seed, n_jobs=1)
    _, order = linear_sum_assignment(-profiles @ result.params["profiles"].to_numpy().T)
    bands = effects(result, "elev", values=VALUES)
    lower, upper = (bands[end].to_numpy().reshape(truth.shape)[order] for end in ("lower", "upper"))
    return ((lower <= truth) & (truth <= upper)).mean(), (upper - lower).mean()


def run() -> Iterator[Row]:
    for label, (method, n_tables) in METHODS.items():
        shares, widths = np.transpose([held(method, seed) for seed in range(n_tables)])
        yield {
            "Method": label,
            "Tables": n_tables,
            "Held": f"{shares.mean():.1%} ± {shares.std(ddof=1) / np.sqrt(n_tables):.1%}",
            "Mean width": f"{widths.mean():.3f}",
        }
