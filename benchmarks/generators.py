"""Tables with known profiles and memberships, none of which is drawn from the model's own prior."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, logit, softmax

#: Memberships (row, component) and profiles (component, column).
Truth = tuple[np.ndarray, np.ndarray]
N_ROWS, N_COLUMNS, SIZE = 200, 60, 3


def blocks(low: float = 0.1, high: float = 0.7, size: int = SIZE, n_columns: int = N_COLUMNS) -> np.ndarray:
    return np.where(np.arange(n_columns) % size == np.arange(size)[:, None], high, low)


def pure(rng: np.random.Generator, size: int = SIZE) -> np.ndarray:
    return np.eye(size)[rng.integers(size, size=N_ROWS)]


def blended(rng: np.random.Generator, gamma: float = 0.5, size: int = SIZE) -> np.ndarray:
    return rng.dirichlet([gamma] * size, N_ROWS)


def _uneven_columns(rng: np.random.Generator) -> Truth:
    odds = rng.normal(-2, 1.2, 100) + rng.normal(0, 1.5, (4, 100))
    return rng.dirichlet([0.6, 0.3, 0.2, 0.2], N_ROWS), expit(odds)


def _half_pure(rng: np.random.Generator) -> Truth:
    is_pure = rng.random((N_ROWS, 1)) < 0.5
    return np.where(is_pure, pure(rng), blended(rng, 1.0)), rng.beta(2, 2, (SIZE, N_COLUMNS))


GENERATORS: dict[str, Callable[[np.random.Generator], Truth]] = {
    "Blocks of 0.1 and 0.7, pure rows": lambda rng: (pure(rng), blocks()),
    "The same, Dirichlet(0.5) rows": lambda rng: (blended(rng), blocks()),
    "Those blocks, jittered by 0.5 in logit": lambda rng: (
        blended(rng),
        expit(rng.normal(logit(blocks()), 0.5)),
    ),
    "Logit-normal(-1, 1.5)": lambda rng: (blended(rng), expit(rng.normal(-1, 1.5, (SIZE, N_COLUMNS)))),
    "Uniform(0.05, 0.95), Dirichlet(1) rows": lambda rng: (
        blended(rng, 1.0),
        rng.uniform(0.05, 0.95, (SIZE, N_COLUMNS)),
    ),
    "Each species in one component only": lambda rng: (
        blended(rng),
        blocks(0, 1) * rng.uniform(0.3, 0.9, N_COLUMNS),
    ),
    "Three levels: 0.05, 0.4 and 0.9": lambda rng: (
        blended(rng, 0.3),
        rng.choice([0.05, 0.4, 0.9], (SIZE, N_COLUMNS)),
    ),
    "Rare and common columns, uneven use, K = 4": _uneven_columns,
    "Beta(2, 2), half of the rows pure": _half_pure,
    "Blocks of 0.2 and 0.8, logit-normal rows": lambda rng: (
        softmax(rng.normal(0, 2.5, (N_ROWS, SIZE)), 1),
        blocks(0.2, 0.8),
    ),
}


def drawn(name: str, seed: int) -> tuple[np.ndarray, Truth]:
    """Cells (row, column), and the truth behind them."""
    rng = np.random.default_rng(seed)
    memberships, profiles = truth = GENERATORS[name](rng)
    return rng.random((len(memberships), profiles.shape[1])) < memberships @ profiles, truth
