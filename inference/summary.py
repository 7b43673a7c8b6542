"""A table of estimates and intervals."""

from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ppl_models.arguments import one_of, share

from .convergence import ess_bulk, ess_tail, r_hat
from .runtime.memory import work_values

if TYPE_CHECKING:
    from .result import Fit


def summarise(result: "Fit", var_names: str | Sequence[str] | None, interval: float) -> pd.DataFrame:
    tail = (1 - share("interval", interval)) / 2
    known = list(map(str, result.posterior.data_vars))
    if var_names is None:
        var_names = [name for name in known if "observation" not in result.posterior[name].dims]
    names = [var_names] if isinstance(var_names, str) else var_names
    return pd.concat([_summarise_one(result, one_of("var_names", name, known), tail) for name in names])


def _summarise_one(result: "Fit", name: str, tail: float) -> pd.DataFrame:
    variable = result.posterior[name]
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
    estimate = (
        result.params[name].to_numpy().ravel() if name in result.params else pooled.mean(0, dtype=float)
    )
    columns = {"estimate": estimate, "sd": spread[0], "lower": spread[1], "upper": spread[2]}
    if result.run.kind == "mcmc":
        columns |= {"r_hat": r_hat(draws), "ess_bulk": ess_bulk(draws), "ess_tail": ess_tail(draws)}
    places = product(*(map(str, variable[dim].to_numpy()) for dim in variable.dims[2:]))
    return pd.DataFrame(columns, index=[f"{name}[{', '.join(place)}]" if place else name for place in places])
