"""How often the 90% bands of a field hold the true expected share, on fields that are not the model's."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax

from inference import effects
from ppl_models import AspectBernoulli, BinaryMatrix

from .measuring import Row, quiet_fit

N_ROWS, SIZE, N_POINTS, N_TABLES = 250, 3, 200, 4
KINDS = ("rough", "very smooth", "hills and a cliff", "rough, clustered sites")

#: From places (n, 2) in the unit square, values (n, component).
Surface = Callable[[np.ndarray], np.ndarray]


class World(NamedTuple):
    table: BinaryMatrix
    profiles: np.ndarray
    surface: Surface


def waves(rng: np.random.Generator, is_rough: bool, count: int = 500) -> Surface:
    """Nearly a Gaussian process: with an exponential correlation, or else with a Gaussian one."""
    frequencies = rng.normal(0, 4 if is_rough else 7, (SIZE, count, 2))
    frequencies /= np.abs(rng.normal(size=(SIZE, count, 1))) if is_rough else 1
    phases, heights = (
        rng.uniform(0, 2 * np.pi, (SIZE, count, 1)),
        rng.uniform(0.7, 1.5, SIZE) * (2 / count) ** 0.5,
    )
    return lambda places: np.cos(frequencies @ places.T + phases).sum(1).T * heights


def hills(rng: np.random.Generator) -> Surface:
    centres, across = rng.random((SIZE, 3, 1, 2)), rng.normal(size=2)

    def surface(places: np.ndarray) -> np.ndarray:
        found = 2.5 * np.exp(-((places - centres) ** 2).sum(-1) / 0.04).sum(1).T
        return found + np.outer((places - 0.5) @ across > 0, np.eye(SIZE)[0])

    return surface


def world(seed: int, n_rows: int = N_ROWS, kind: str = KINDS[0], n_columns: int = 40) -> World:
    """A row's shares scatter about the field's by the same amount everywhere, which the model's do not."""
    rng = np.random.default_rng(seed)
    surface = hills(rng) if "hills" in kind else waves(rng, "rough" in kind)
    places, profiles = rng.random((n_rows, 2)), rng.beta(0.4, 0.8, (SIZE, n_columns))
    if "clustered" in kind:
        places = rng.random((20, 2))[rng.integers(20, size=n_rows)] + rng.normal(0, 0.02, places.shape)
    shares = np.array([rng.dirichlet(4 * each) for each in softmax(surface(places), 1)])
    metadata = pd.DataFrame(places, columns=["x", "y"]).assign(plot=np.arange(n_rows) // 5)
    return World(
        BinaryMatrix(rng.random((n_rows, n_columns)) < shares @ profiles, metadata=metadata),
        profiles,
        surface,
    )


def held(kind: str, seed: int) -> tuple[float, float]:
    """The share of the bands at new places that hold the truth, and their mean width."""
    table, profiles, surface = world(seed, kind=kind)
    result = quiet_fit(AspectBernoulli(SIZE, covariates="gp(x, y)"), table, None, seed)
    _, order = linear_sum_assignment(-profiles @ result.params["profiles"].to_numpy().T)
    points = pd.DataFrame(np.random.default_rng([seed, 1]).random((N_POINTS, 2)), columns=["x", "y"])
    bands, truth = effects(result, ["x", "y"], values=points), softmax(surface(points.to_numpy()), 1).T
    lower, upper = (bands[end].to_numpy().reshape(truth.shape)[order] for end in ("lower", "upper"))
    return ((lower <= truth) & (truth <= upper)).mean(), (upper - lower).mean()


def run() -> Iterator[Row]:
    for kind in KINDS:
        shares, widths = np.transpose([held(kind, seed) for seed in range(N_TABLES)])
        yield {
            "Field": kind,
            "Held": f"{shares.mean():.1%} ± {shares.std(ddof=1) / np.sqrt(N_TABLES):.1%}",
            "Mean width": f"{widths.mean():.3f}",
        }
