"""The contract that every model meets, and the Pyro program that follows from it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from itertools import count
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from .arguments import settle, whole_number
from .data import BinaryMatrix
from .data.facts import Facts, facts_of, with_facts
from .likelihood import ScoredRows, cells_from_rows, clamp_probability, traced_rows
from .parameter import Parameter
from .simulation import Simulation, simulate

Params = Mapping[str, Tensor]

MAX_COMPONENTS = 1000


@dataclass(frozen=True)
class Model(ABC):
    """A frozen description of how a 0-1 table may have arisen. Calling it runs its Pyro program.

    A new model is a frozen dataclass that implements `parameters` and `probability`. Between its
    parameters and `derived` it must supply "memberships" (observation, component) and "profiles"
    (component, attribute).

    Throughout, ``params`` maps each name to a tensor with its declared axes, behind any batch axes, and
    ``x`` is a float tensor (observation, attribute) of 0, 1 and NaN for a missing cell.

    Parameters
    ----------
    n_components
        The number of hidden causes, K.
    """

    n_components: int

    #: "rotation" if any rotation of the components leaves the model unchanged. Which components may
    #: change places is found by trial.
    symmetry: ClassVar[str] = "permutation"
    #: Whether the program's site "x" is a factor, rather than the recorded cells.
    _observes_by_factor: ClassVar[bool] = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # The priors that a parent learns would silently take the place of those that this class states.
        if vars(cls).keys() & {"parameters", "with_priors"} and "learned_priors" not in vars(cls):
            cls.learned_priors = Model.learned_priors  # type: ignore[method-assign]

    def __post_init__(self) -> None:
        settle(self, n_components=whole_number("n_components", self.n_components))
        if self.n_components > MAX_COMPONENTS:
            raise ValueError(f"n_components can be at most {MAX_COMPONENTS}, not {self.n_components}.")

    @abstractmethod
    def parameters(self) -> dict[str, Parameter]:
        """Declare each latent parameter's axes and prior."""

    @abstractmethod
    def probability(self, params: Params) -> Tensor:
        """P(x = 1) for every cell, of shape (..., observation, attribute)."""

    def with_priors(self, density: float) -> Self:
        """A copy whose unset priors suit a table with this share of ones."""
        return self

    def learned_priors(self) -> dict[str, Parameter]:
        """Declare the values that priors depend on and that are learned from the data, with their priors."""
        return {}

    def priors_given(self, learned: Params) -> dict[str, dist.TorchDistribution]:
        """The priors that take the place of those in `parameters`, given values of `learned_priors`.

        Each covers its parameter's axes without the pinned components, behind the batch axes of ``learned``.
        """
        return {}

    def derived(self, params: Params, x: Tensor) -> dict[str, Tensor]:
        """Quantities of shape (..., observation, component) that follow from the parameters and data."""
        return {}

    def draw_discrete(self, params: Params, n_observations: int, rng: np.random.Generator) -> Params:
        """Draw the summed-out variables that a row's cells share, for simulation. No batch axes."""
        return params

    def cell_log_likelihood(self, params: Params, x: Tensor) -> Tensor:
        """log P(cell | the rest of its row), of shape (..., observation, attribute); 0 where missing."""
        probability = clamp_probability(self.probability(params))
        return torch.where(x == 1, probability, 1 - probability).log().masked_fill(x.isnan(), 0.0)

    def row_log_likelihood(self, params: Params, x: Tensor) -> Tensor:
        """log P(a row's observed cells), of shape (..., observation)."""
        return self.cell_log_likelihood(params, x).sum(-1)

    def observe(self, params: Params, x: Tensor | None) -> None:
        """State the likelihood inside the program's "observation" plate; draw "x" if there is no data."""
        if x is None:
            self._draw_cells(params)
        elif self._observes_by_factor:
            pyro.factor("x", self.row_log_likelihood(params, x))
        else:
            pyro.sample(
                "x", ScoredRows(self.row_log_likelihood(params, x), x.shape[-1]), obs=x.nan_to_num(0.0)
            )

    def __call__(
        self, data: Any = None, *, shape: tuple[int, int] | None = None, batch_size: int | None = None
    ) -> None:
        """Run the Pyro program. Its sites are the parameters' names, and "x".

        Parameters
        ----------
        data
            A table (observation, attribute) to condition on; NaN is missing. A float tensor is fastest.
        shape
            Without data: the (observations, attributes) of the table to draw.
        batch_size
            Subsample this many rows in the plate "observation".
        """
        run_program(self, data, shape, batch_size, learns=False)

    def hierarchical(
        self, data: Any = None, *, shape: tuple[int, int] | None = None, batch_size: int | None = None
    ) -> None:
        """Run the program whose posterior `fit` aims at: its further sites are the `learned_priors`.

        Parameters
        ----------
        data, shape, batch_size
            As for calling the model.
        """
        run_program(self, data, shape, batch_size, learns=True)

    def simulate(
        self,
        n_observations: int | None = None,
        n_attributes: int | None = None,
        *,
        params: Mapping[str, Any] | None = None,
        seed: int | None = None,
    ) -> Simulation:
        """Draw a table, from given parameters and from the prior for the rest.

        Parameters
        ----------
        n_observations, n_attributes
            The table's shape; either may be left out where ``params`` implies it.
        params
            Arrays with the declared axes, such as a fit's ``params``.
        seed
            Fixes the result.

        Returns
        -------
        Simulation
            A named pair: ``data``, a BinaryMatrix (observation, attribute), and ``params``, the arrays
            behind it. Unset priors are those for a table that is half ones.
        """
        return simulate(self.with_priors(0.5), n_observations, n_attributes, params or {}, seed)

    def _draw_cells(self, params: Params) -> None:
        pyro.sample("x", dist.Bernoulli(clamp_probability(self.probability(params))).to_event(1))

    def _reads_metadata(self) -> bool:
        return bool(self._columns())

    def _columns(self) -> tuple[str, ...]:
        """The columns of its units' metadata that the model reads."""
        return ()

    def _bound_to(self, data: BinaryMatrix) -> Self:
        """A copy whose formulas have their levels and scales from this training table."""
        return self

    def _units(self, data: BinaryMatrix) -> BinaryMatrix:
        """The table whose rows are independent given the shared parameters, with its facts.

        The facts join ``params``, and ``learned``, under their own names.
        """
        return with_facts(data, self._facts(data.metadata)) if self._reads_metadata() else data

    def _facts(self, metadata: pd.DataFrame) -> Facts:
        """What the metadata of some units say to a bound model."""
        return {}

    def _unit_labels(self, data: BinaryMatrix) -> pd.Index | None:
        """The label (row,) of each row's unit. None where every row is a unit of its own."""
        return None

    def _with_context(self, new: BinaryMatrix, training: BinaryMatrix) -> BinaryMatrix:
        """New rows, with any training rows that belong to the same units."""
        return new

    @property
    def _community(self) -> "Model":
        """The model of what is there, where this one adds an account of how that is recorded."""
        return self

    def _terms(self) -> tuple[str, ...]:
        """The labels of the axis "term"."""
        return ()

    def _covariates(self) -> tuple[str, ...]:
        """The labels of the axis "covariate"."""
        return ()

    def _known(self) -> dict[int, str]:
        """The names of the components that labels or fixed profiles define, by position."""
        return {}

    def _log_labels(self, learned: Params) -> Tensor | None:
        """log P(a row's label) of shape (..., observation), where the learned priors predict labels."""
        return None

    def _explaining(self) -> tuple[str, ...]:
        """The learned priors that say how covariates move each component, and so are part of the answer."""
        return ()

    def _expected_memberships(self, values: Params) -> Tensor:
        """The mean (draw, row, component) before any cell is seen, from shared draws and the rows' facts."""
        learned = self.learned_priors()
        given = {name: value.unsqueeze(1) if name in learned else value for name, value in values.items()}
        return self.priors_given(given)["memberships"].mean

    def _with_typical_priors(self, learned: Params) -> Self:
        """A copy whose unset priors are fixed at typical ones of the learned values."""
        return self

    def _softened(self, learned: Params) -> Params:
        """Learned values under which a guide with one peak does not overfit."""
        return learned

    def _resized(self, n_components: int) -> Self:
        return replace(self, n_components=n_components)


def arguments_of(model: Model) -> dict[str, Any]:
    """What makes a model again. A model among its arguments becomes its class's name and its own."""
    values = {field.name: getattr(model, field.name) for field in fields(model) if field.init}
    return {
        name: description_of(value) if isinstance(value, Model) else value for name, value in values.items()
    }


def description_of(model: Model) -> dict[str, Any]:
    return {
        "module": type(model).__module__,
        "class": type(model).__qualname__,
        "arguments": arguments_of(model),
    }


def component_labels(model: Model) -> list[int] | list[str]:
    """Known components have their names, and the others their positions, or later numbers if one is taken."""
    known = model._known()
    if not known:
        return list(range(model.n_components))
    spare = (name for name in map(str, count(model.n_components)) if name not in known.values())
    return [
        known[place] if place in known else next(spare) if str(place) in known.values() else str(place)
        for place in range(model.n_components)
    ]


def replaces(model: Model, *links: str) -> bool:
    """Whether a model has its own version of any of these methods."""
    return any(getattr(type(model), link) is not getattr(Model, link) for link in links)


def rows_log_likelihood(model: Model, params: Params, x: Tensor) -> Tensor:
    """The program's log-likelihood of each row, of shape (..., observation)."""
    if replaces(model, "observe"):
        return traced_rows(lambda: model.observe(params, x), len(x), x)
    return model.row_log_likelihood(params, x)


def cells_log_likelihood(model: Model, params: Params, x: Tensor) -> Tensor:
    """The program's log P(cell | the rest of its row), of shape (..., observation, attribute)."""
    for kind in type(model).__mro__:
        if "cell_log_likelihood" in vars(kind):
            break
        if vars(kind).keys() & {"row_log_likelihood", "observe"}:
            return cells_from_rows(lambda cells: rows_log_likelihood(model, params, cells), x)
    return model.cell_log_likelihood(params, x)


def cells_from_codes(codes: np.ndarray, dtype: torch.dtype = torch.float64) -> Tensor:
    """Turn int8 codes (observation, attribute), -1 for missing, into the models' ``x``."""
    x = torch.tensor(codes, dtype=dtype)
    return x.masked_fill_(x < 0, torch.nan)


class Inputs(NamedTuple):
    """A program's arguments: the model with its priors set, and the priors that were left to learn."""

    model: Model
    learned: dict[str, Parameter]
    x: Tensor | None
    facts: dict[str, Tensor]
    shape: tuple[int, int]


def program_inputs(model: Model, data: Any, shape: tuple[int, int] | None) -> Inputs:
    if (data is None) == (shape is None):
        raise ValueError("Pass either data to condition on, or shape=(observations, attributes) to draw.")
    if shape is not None:
        if np.shape(shape) != (2,):
            raise ValueError(f"shape must be a pair, (observations, attributes), not {shape!r}.")
        n_rows, n_columns = (whole_number("Each side of shape", side) for side in shape)
        return Inputs(model.with_priors(0.5), model.learned_priors(), None, {}, (n_rows, n_columns))
    facts = {}
    ready = isinstance(data, Tensor) and data.is_floating_point() and data.dim() == 2 and data.numel() > 0
    if not (ready and not model._reads_metadata() and ((data == 0) | (data == 1) | data.isnan()).all()):
        table, dtype = BinaryMatrix(data), torch.get_default_dtype()
        model = model._bound_to(table)
        table = model._units(table)
        data = cells_from_codes(table.codes(), dtype)
        facts = {name: torch.tensor(value, dtype=dtype) for name, value in facts_of(table).items()}
    settled = model.with_priors(float(data.nanmean().nan_to_num(0.5)))
    return Inputs(settled, model.learned_priors(), data, facts, tuple(data.shape))


def run_program(
    declared: Model, data: Any, shape: tuple[int, int] | None, batch_size: int | None, learns: bool
) -> None:
    model, to_learn, x, facts, (n_observations, n_attributes) = program_inputs(declared, data, shape)
    if batch_size is not None:
        batch_size = whole_number("batch_size", batch_size)
    rows = pyro.plate("observation", n_observations, subsample_size=batch_size, dim=-1)
    # A guide may have chosen the rows, even where batch_size is None.
    facts = {name: value[rows.indices] for name, value in facts.items()}
    learned = {
        name: each.with_pinned(pyro.sample(name, each.site_prior(model.n_components, n_attributes)))
        for name, each in (to_learn if learns else {}).items()
    }
    params = sample_parameters(model, rows, n_attributes, learned | facts)
    with rows as index:
        if (log_labels := model._log_labels(learned | facts)) is not None:
            pyro.factor("labels", log_labels)
        model.observe(params | facts, None if x is None else x[index])


def site_priors(model: Model, n_attributes: int, learned: Params) -> dict[str, dist.TorchDistribution]:
    """The prior of each parameter's site, given any learned values and facts about the rows."""
    replaced = model.priors_given(learned) if learned else {}
    return {
        name: parameter._as_site(replaced.get(name, parameter.prior), model.n_components, n_attributes)
        for name, parameter in model.parameters().items()
    }


def sample_parameters(
    model: Model, rows: pyro.plate, n_attributes: int, learned: Params
) -> dict[str, Tensor]:
    """State every prior as a Pyro site, and return the values with their declared axes."""
    params, priors = {}, site_priors(model, n_attributes, learned)
    for name, parameter in model.parameters().items():
        prior = priors[name]
        if parameter.per_row:
            with rows:
                value = pyro.sample(name, prior)
        else:
            value = pyro.sample(name, prior)
            if rows.dim == -1 and value.dim() > prior.event_dim:
                # Under vectorised particles Pyro leaves an axis of length 1 for the plate of rows.
                value = value.squeeze(-prior.event_dim - 1)
        params[name] = parameter.with_pinned(value)
    return params


def beta_with_mean(mean: float) -> tuple[float, float]:
    """The Beta prior worth one observation whose mean is a table's density, kept off the boundary."""
    mean = min(max(mean, 0.02), 0.98)
    return mean, 1 - mean
