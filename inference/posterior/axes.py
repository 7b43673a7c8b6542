"""The axes of everything that a fit holds, and the quantities that a model derives."""

import numpy as np
import xarray as xr

from ppl_models import BinaryMatrix
from ppl_models.bound import Bound
from ppl_models.data.facts import facts_of
from ppl_models.joint import Joint
from ppl_models.statement import cells_from_codes

from ..runtime.memory import work_values
from ..solvers.contract import Arrays, as_tensors


class Axes(dict[str, tuple[str, ...]]):
    """The axes of a model's parameters, learned priors and derived quantities, by name."""

    def __init__(self, joint: Joint) -> None:
        super().__init__({name: each.dims for name, each in joint.variables.items()})

    def __missing__(self, derived: str) -> tuple[str, ...]:
        return "observation", "component"

    def per_row(self, name: str) -> bool:
        return "observation" in self[name]

    def shared(self, arrays: Arrays) -> Arrays:
        """Those of the arrays that have no axis of rows."""
        return {name: value for name, value in arrays.items() if not self.per_row(name)}

    def at_rows(self, arrays: Arrays, rows: slice | np.ndarray) -> Arrays:
        """Keep some rows of the arrays that have rows, behind any leading axes."""
        return {
            name: value[(..., rows, *[slice(None)] * (len(self[name]) - 1))] if self.per_row(name) else value
            for name, value in arrays.items()
        }


def with_derived(joint: Joint, data: BinaryMatrix, params: Arrays, blank: bool = False) -> Arrays:
    """Add the derived quantities to parameters, which may have leading axes. ``blank`` hides the cells."""
    if not joint.likelihood.derives:
        return params
    axes, profiles = Axes(joint), params["profiles"]
    values_per_row = max(data.shape[1], profiles.size // data.shape[1])
    blocks = []
    for rows in data.row_blocks(work_values() // values_per_row * data.shape[1]):
        values = as_tensors(axes.at_rows(params, rows) | facts_of(data, rows))
        derived = joint.suited.derived(values, cells_from_codes(np.where(blank, -1, data.codes(rows))))
        blocks.append({name: value.numpy().astype(profiles.dtype) for name, value in derived.items()})
    return params | {name: np.concatenate([block[name] for block in blocks], -2) for name in blocks[0]}


def labelled(arrays: Arrays, bound: Bound, are_draws: bool = False) -> xr.Dataset:
    """With the names and labels of their axes, behind (chain, draw) if they ``are_draws``."""
    axes, front = Axes(bound), ("chain", "draw") * are_draws
    used = {"observation", "attribute", "component"}.union(*(axes[name] for name in arrays))
    coords = {dim: np.arange(arrays["profiles"].shape[axis]) for axis, dim in enumerate(front)}
    coords |= {dim: labels for dim, labels in bound.coords.items() if dim in used}
    return xr.Dataset({name: (front + axes[name], value) for name, value in arrays.items()}, coords)


def with_facts_of(draws: Arrays, table: BinaryMatrix, rows: slice | np.ndarray = slice(None)) -> Arrays:
    """Add the facts of some rows to those rows' draws (draw, ...), repeated for each draw."""
    n_draws, facts = len(draws["profiles"]), facts_of(table, rows)
    return draws | {name: np.broadcast_to(value, (n_draws, *value.shape)) for name, value in facts.items()}
