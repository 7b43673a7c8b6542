"""How many draws a fit keeps, and room for them."""

import math

import numpy as np

from ppl_models import BinaryMatrix, Model

from ..posterior.axes import Axes
from ..runtime.memory import budget, require
from ..solvers.contract import Arrays

# Draws are float32. By default they take this share of the budget at most, which leaves room to use them.
DEFAULT_SHARE = 1 / 8
FEWEST_DRAWS = 20


def count_draws(asked: int | None, usual: int, model: Model, data: BinaryMatrix, chains: int = 1) -> int:
    """The draws to keep in each chain. None stands for the usual number, or fewer on a large table."""
    sizes = {"observation": data.shape[0], "component": model.n_components, "attribute": data.shape[1]}
    axes = {"memberships": ("observation", "component")}
    axes |= Axes(model)  # type: ignore[arg-type]
    each = 4 * chains * sum(math.prod(sizes.get(axis, 1) for axis in dims) for dims in axes.values())
    draws = min(usual, max(FEWEST_DRAWS, int(DEFAULT_SHARE * budget() / each))) if asked is None else asked
    # With no draws the estimate stands in as one, and it is held twice, in float64.
    require(4 * each / chains, "The estimate", "Use fewer components or fewer rows")
    require(draws * each, f"{chains * draws:,} draws", f"Ask for draws={budget() // each} or fewer")
    return draws


def keep_draw(kept: Arrays, draw: Arrays, index: int, n_draws: int) -> None:
    """Put a draw in its place among arrays (draw, ...), which are made on first use."""
    for name, value in draw.items():
        if name not in kept:
            kept[name] = np.empty((n_draws, *np.shape(value)), np.float32)
        kept[name][index] = value
