"""A table of estimates and intervals."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product

import numpy as np
import pandas as pd

from ppl_models.arguments import one_of, share

from ..runtime.memory import work_values
from .draws import Posterior

#: Columns for chains, each a function from draws (chain, draw, n) to (n,).
Statistics = Mapping[str, Callable[[np.ndarray], np.ndarray]]


def summarise(
    posterior: Posterior, var_names: str | Sequence[str] | None, interval: float, statistics: Statistics
) -> pd.DataFrame:
    tail = (1 - share("interval", interval)) / 2
    known = list(map(str, posterior.draws.data_vars))
    if var_names is None:
        var_names = [name for name in known if "observation" not in posterior.draws[name].dims]
    names = [var_names] if isinstance(var_names, str) else var_names
    return pd.concat(
        [_summarise_one(posterior, one_of("var_names", name, known), tail, statistics) for name in names]
    )


def _summarise_one(posterior: Posterior, name: str, tail: float, statistics: Statistics) -> pd.DataFrame:
    variable = posterior.draws[name]
    draws = variable.to_numpy().reshape(*variable.shape[:2], -1)
    pooled = draws.reshape(-1, draws.shape[2])
    spread = np.full((3, pooled.shape[1]), np.nan)
    if len(pooled) > 1:
        step = max(1, work_values() // len(pooled))
        for first in range(0, pooled.shape[1], step):
            block = pooled[:, first : first + step].astype(float)
            spread[:, first : first + step] = (
                block.std(0, ddof=1),
                *np.quantile(block, (tail, 1 - tail), axis=0),
            )
    # A mode beside the draws' interval can lie outside it.
    estimate = pooled.mean(0, dtype=float)
    columns = {"estimate": estimate, "sd": spread[0], "lower": spread[1], "upper": spread[2]}
    if posterior.run.kind == "mcmc":
        columns |= {label: statistic(draws) for label, statistic in statistics.items()}
    places = product(*(map(str, variable[dim].to_numpy()) for dim in variable.dims[2:]))
    return pd.DataFrame(columns, index=[f"{name}[{', '.join(place)}]" if place else name for place in places])
