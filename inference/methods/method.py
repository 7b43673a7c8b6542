"""The contract of a method, what it hands back, and how many draws it keeps."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar

import numpy as np

from ppl_models import BinaryMatrix
from ppl_models.bound import Bases, Bound
from ppl_models.errors import Option

from ..posterior.axes import Axes
from ..posterior.run import Run
from ..runtime.job import Job
from ..runtime.memory import budget, require
from ..solvers.contract import Arrays

# Draws are float32. By default they take this share of the budget at most, which leaves room to use them.
DEFAULT_SHARE = 1 / 8
FEWEST_DRAWS = 20


@dataclass(frozen=True)
class Outcome:
    """A method's raw result, before components are aligned, ordered and labelled."""

    #: With any phantoms that were found pinned.
    bound: Bound
    #: The call's own, or that of the checkpoint from which it went on.
    seed: int
    run: Run
    #: float32 arrays with leading axes (chain, draw). Empty when there is only ``estimate``.
    draws: Arrays
    #: The objective along each restart or chain.
    traces: list[np.ndarray]
    #: Arrays of shape (chain, draw). Chains must supply "total_log_likelihood".
    sample_stats: Arrays = field(default_factory=dict)
    #: The mode with its learned priors, if one was sought.
    mode: Arrays = field(default_factory=dict)
    #: What takes the place of the mean of the draws.
    estimate: Arrays = field(default_factory=dict)
    #: The weights of an amortised guide, for `Method.encode`.
    encoder: Arrays = field(default_factory=dict)
    #: The values at which the learned priors were held, if they were.
    priors: Arrays = field(default_factory=dict)
    #: The positions of the rows that the draws have, if not all.
    rows: np.ndarray | None = None


@dataclass(frozen=True)
class Method(ABC):
    """Frozen settings that turn a model and data into draws and statistics."""

    #: The protocol that a model's solver must meet.
    needs: ClassVar[type] = object

    @abstractmethod
    def run(self, bound: Bound, job: Job) -> Outcome: ...

    def bases(self) -> Bases:
        """Those that the model must be bound with, if a run is to go on from an earlier one."""
        return Bases()

    def settings(self) -> dict[str, Any]:
        """The arguments that rebuild this method, in types that JSON can hold."""
        return {setting.name: getattr(self, setting.name) for setting in fields(self)}

    def encode(self, bound: Bound, encoder: Arrays, codes: np.ndarray) -> Arrays:
        """The rows' own parameters for int8 codes (n, T), in the method's order of components."""
        raise NotImplementedError


def count_draws(
    asked: int | None, usual: int, bound: Bound, chains: int = 1, rows: BinaryMatrix | None = None
) -> int:
    """The draws to keep in each chain. None stands for the usual number, or fewer on a large table."""
    n_rows = (bound.data if rows is None else rows).shape[0]
    each = chains * _bytes_of_draw(bound, n_rows)
    draws = min(usual, max(FEWEST_DRAWS, affordable_draws(bound, chains, n_rows))) if asked is None else asked
    # With no draws the estimate stands in as one, and it is held twice, in float64.
    require(4 * each / chains, "The estimate", "Use fewer components or fewer rows")
    require(
        draws * each, f"{chains * draws:,} draws", "Ask for ", Option("draws", budget() // each), " or fewer"
    )
    return draws


def affordable_draws(bound: Bound, chains: int, n_rows: int) -> int:
    return int(DEFAULT_SHARE * budget() / (chains * _bytes_of_draw(bound, n_rows)))


def _bytes_of_draw(bound: Bound, n_rows: int) -> int:
    sizes = {axis: len(labels) for axis, labels in bound.coords.items()} | {"observation": n_rows}
    axes = {"memberships": ("observation", "component")} | Axes(bound)
    return 4 * sum(math.prod(sizes[axis] for axis in dims) for dims in axes.values())


def keep_draw(kept: Arrays, draw: Arrays, index: int, n_draws: int) -> None:
    """Put a draw in its place among arrays (draw, ...), which are made on first use."""
    for name, value in draw.items():
        if name not in kept:
            kept[name] = np.empty((n_draws, *np.shape(value)), np.float32)
        kept[name][index] = value
