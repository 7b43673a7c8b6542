"""A user's guide for the model's own program."""

import copy
import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pyro
import torch
from pyro.infer.autoguide import AutoContinuous, AutoGuide
from pyro.poutine.messenger import Messenger
from torch import Tensor

from ppl_models.program import sample_parameters
from ppl_models.statement import cells_from_codes

from ...runtime.memory import require
from ...solvers.contract import Arrays
from ...solvers.generic.solver import Solver
from .guide import Batch, Guide

# A network's weights cannot take the long steps that suit a distribution's parameters.
MODULE_UNIT = 0.05


def is_factory(guide: Callable[..., Any]) -> bool:
    """Whether it makes a guide from a program. As in an AutoGuide, its first argument is then ``model``."""
    return list(inspect.signature(guide).parameters)[:1] == ["model"]


def name_of(guide: Callable[..., Any]) -> str:
    if isinstance(guide, partial):
        return name_of(guide.func)
    return getattr(guide, "__qualname__", type(guide).__qualname__)


class _Given(Messenger):
    """Gives sites their values without observing them. A plate's rows are such a site."""

    def __init__(self, values: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.values = values

    def _pyro_sample(self, message: Any) -> None:
        if message["name"] in self.values:
            message["value"], message["done"] = self.values[message["name"]], True


class OwnGuide(Guide):
    """The batch's rows are put into the guide's plate "observation", so the program sees the same ones."""

    def __init__(self, solver: Solver, start: Arrays, guide: Any, first: Batch) -> None:
        super().__init__(solver, start)
        data, self._device = solver.data, solver.backend.device
        self._learned = self.coordinates.tensors(solver.learned_in(start))
        self._in_batches = len(first.rows) < self.n_rows
        # An AutoGuide takes its first values from one run of the program.
        self._start = {
            name: self.coordinates.site_value(name, start[name])
            for name in self.coordinates.parameters
            if name in start
        }
        self._arguments: tuple[Tensor, ...] = ()
        if is_factory(guide):
            self._guide = guide(self._priors)
        elif isinstance(guide, torch.nn.Module) and any(
            isinstance(part, AutoGuide) for part in guide.modules()
        ):
            raise ValueError(
                "An AutoGuide that is already made cannot start from the mode, and would carry one fit's "
                "values into the next. Pass its class, or a function: `lambda model: AutoNormal(model)`."
            )
        else:
            require(8 * data.shape[0] * data.shape[1], "The tensor for your guide", "Use a built-in guide")
            self._arguments = (cells_from_codes(data.codes()).to(self._device),)
            # A module keeps its parameters, from which a second fit would otherwise go on.
            is_module = isinstance(guide, torch.nn.Module)
            self._guide = copy.deepcopy(guide).to(self._device, torch.float64) if is_module else guide
        self._allow_batches()
        try:
            self._check(self._values(None, first.rng), self.n_rows)
        except Exception as error:
            error.add_note("A guide is called as guide(data). Name its argument `model` if it makes a guide.")
            raise
        self._start = {}
        self._check(self._values(first.rows, first.rng), len(first.rows))
        self._modules = {
            id(weight)
            for module in (self._guide.modules() if isinstance(self._guide, torch.nn.Module) else ())
            if not isinstance(module, pyro.nn.PyroModule)
            for weight in module.parameters(recurse=False)
        }

    def _priors(self) -> dict[str, Tensor]:
        with _Given(self._start):
            return sample_parameters(self.coordinates.bound, self._all_rows(), self._learned)

    def _all_rows(self, *_: Any) -> pyro.plate:
        return pyro.plate("observation", self.n_rows, dim=-1)

    def _allow_batches(self) -> None:
        if not (self._in_batches and isinstance(self._guide, AutoGuide)):
            return
        if self.coordinates.row_names and any(
            isinstance(part, AutoContinuous) for part in self._guide.modules()
        ):
            raise ValueError(
                f"{name_of(self._guide)} draws all rows at once, so it cannot use mini-batches. Leave out "
                "batch_size, or use AutoNormal or guide='low_rank'."
            )
        self._guide.create_plates = self._all_rows

    def _run(self, rows: Tensor | None, rng: np.random.Generator) -> None:
        seed = int(rng.integers(2**63))
        torch.default_generator.manual_seed(seed)
        if self._device != "cpu":
            torch.cuda.default_generators[torch.device(self._device).index or 0].manual_seed(seed)
        with torch.device(self._device), _Given({} if rows is None else {"observation": rows}):
            self._guide(*self._arguments)

    def _values(self, rows: Tensor | None, rng: np.random.Generator) -> dict[str, Tensor]:
        sites: Any = pyro.poutine.trace(self._run).get_trace(rows, rng).nodes
        return {name: sites[name]["value"].detach() for name in self.coordinates.priors if name in sites}

    def _check(self, values: Mapping[str, Tensor], n_rows: int) -> None:
        for name, prior in self.coordinates.priors.items():
            if name not in values:
                wanted = ", ".join(self.coordinates.priors)
                raise ValueError(
                    f"The guide {name_of(self._guide)} has no site {name!r}. It must sample {wanted}."
                )
            shape = (n_rows,) * (name in self.coordinates.row_names) + tuple(prior.event_shape)
            if tuple(values[name].shape) != shape:
                raise ValueError(
                    f"The guide's site {name!r} has shape {tuple(values[name].shape)}, but the model's has "
                    f"{shape}. Leave out pinned components, and sample a row's values for the rows that "
                    "pyro.plate('observation', len(data)) yields."
                )

    def __call__(self, batch: Batch) -> None:
        self._run(batch.rows, batch.rng)

    def program(self, batch: Batch) -> None:
        with torch.device(self._device):
            rows = pyro.plate("observation", self.n_rows, subsample=batch.rows, dim=-1)
            params = sample_parameters(self.coordinates.bound, rows, self._learned | batch.facts)
        self._observe(params, batch)

    def draws(self, rng: np.random.Generator) -> Iterator[Arrays]:
        declared = self.coordinates.parameters
        while True:
            values = self._values(None, rng)
            yield {name: declared[name].with_pinned(value).cpu().numpy() for name, value in values.items()}

    def step_units(self, name: str, values: Tensor) -> Tensor | float:
        stored: Any = pyro.get_param_store()[name]
        # Pyro joins a module's name to its weight's with three dollar signs.
        is_weight = "$$$" in name or id(stored.unconstrained()) in self._modules
        return MODULE_UNIT if is_weight else 1.0
