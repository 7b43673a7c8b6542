"""What a model states: its parameters, and their likelihood.

The likelihood is a chain, in which each link follows from the one before: `probability`,
`cell_log_likelihood`, `row_log_likelihood`, `observe`. A model may state any link itself. Everything else
reads the last one, so it cannot differ from the Pyro program's.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import constraints

from .arguments import settle, whole_number
from .errors import Option, OptionError
from .known import Known
from .parameter import Parameter, Params
from .terms import Term

MAX_COMPONENTS = 1000


@dataclass(frozen=True)
class Statement(ABC):
    """The part of `Model` that a new model implements or overrides."""

    n_components: int

    #: "rotation" if any rotation of the components leaves the model unchanged. Which components may
    #: change places is found by trial.
    symmetry: ClassVar[str] = "permutation"
    #: Whether the program's site "x" is a ``pyro.factor``, and not the recorded cells.
    uses_factor: ClassVar[bool] = False
    #: The terms that the likelihood reads. The copy that a bound model calls has its own.
    terms: ClassVar[tuple[Term, ...]] = ()

    def __post_init__(self) -> None:
        settle(self, n_components=whole_number("n_components", self.n_components))
        if self.n_components > MAX_COMPONENTS:
            raise OptionError(
                Option("n_components"), f" can be at most {MAX_COMPONENTS}, not {self.n_components}."
            )

    @abstractmethod
    def parameters(self) -> dict[str, Parameter]:
        """Declare each latent parameter's axes and prior."""

    @abstractmethod
    def probability(self, params: Params) -> Tensor:
        """P(x = 1) for every cell, of shape (..., observation, attribute)."""

    @property
    def known(self) -> Known:
        """The phantoms and fixed profiles among the components."""
        return Known(self.n_components)

    @property
    def metadata_columns(self) -> tuple[str, ...]:
        """The columns of a table's metadata that the model reads."""
        return ()

    def with_priors(self, density: float) -> Self:
        """A copy whose `parameters` suit a table with this share of ones."""
        return self

    def learned_priors(self) -> dict[str, Parameter]:
        """Declare latent values that belong to no one `Prior`, such as a scale that two parameters share."""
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

    def draw_rows(self, params: Params, shape: torch.Size) -> Tensor:
        """Draw cells of this shape, (..., observation, attribute), from torch's generator."""
        return torch.bernoulli(self.probability(params).detach().clamp(0, 1).expand(shape))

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
            pyro.sample("x", Rows(self, params))
        elif not self.uses_factor:
            pyro.sample("x", Rows(self, params, x.isnan()), obs=x.nan_to_num(0.0))
        else:
            with pyro.poutine.trace() as seen:
                pyro.factor("x", self.row_log_likelihood(params, x))
            if seen.trace.nodes["x"]["value"].numel():  # type: ignore[union-attr]
                raise ValueError(
                    f"Given data, the site 'x' of {type(self).__name__} is a factor, which takes no value. "
                    "Pass the other table as the data, or condition model(like=table)."
                )


class Likelihood(NamedTuple):
    """The functions in which a class states its likelihood. A subclass that changes priors has the same."""

    probability: Callable[..., Any]
    derived: Callable[..., Any]
    cell_log_likelihood: Callable[..., Any]
    row_log_likelihood: Callable[..., Any]
    observe: Callable[..., Any]

    @classmethod
    def of(cls, kind: type[Statement]) -> "Likelihood":
        return cls._make(getattr(kind, link) for link in cls._fields)

    @property
    def derives(self) -> bool:
        return self.derived is not Statement.derived

    @property
    def ends_in_rows(self) -> bool:
        """Whether the program adds just `row_log_likelihood`."""
        return self.observe is Statement.observe

    @property
    def ends_in_cells(self) -> bool:
        return self.ends_in_rows and self.row_log_likelihood is Statement.row_log_likelihood

    @property
    def is_bernoulli(self) -> bool:
        """Whether the cells are independent draws with the model's `probability`."""
        return self.ends_in_cells and self.cell_log_likelihood is Statement.cell_log_likelihood


class Rows(dist.TorchDistribution):
    """A model's rows (..., observation, attribute) as a site. Cells that are ``missing`` add nothing."""

    arg_constraints: ClassVar[dict] = {}
    support = constraints.independent(constraints.boolean, 1)

    def __init__(
        self, model: Statement, params: Params, missing: Tensor | None = None, batch: Sequence[int] = ()
    ) -> None:
        self._model, self._params, self._missing = model, params, missing
        profiles = params["profiles"]
        rows = params.get("memberships", profiles[..., :1, :]).shape[:-1]
        batch = torch.broadcast_shapes(batch, (*profiles.shape[:-2], 1), rows)
        super().__init__(torch.Size(batch), profiles.shape[-1:], validate_args=False)

    def expand(self, batch_shape: Sequence[int], _instance: object = None) -> "Rows":
        return Rows(self._model, self._params, self._missing, batch_shape)

    def sample(self, sample_shape: torch.Size = torch.Size()) -> Tensor:  # type: ignore[override]  # noqa: B008
        return self._model.draw_rows(self._params, self.shape(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        x = value.to(self._params["profiles"])
        x = x if self._missing is None else torch.where(self._missing, torch.nan, x)
        return self._model.row_log_likelihood(self._params, x)


def clamp_probability(probability: Tensor) -> Tensor:
    """Keep a probability's logarithm finite; a sum of products can round past 1."""
    epsilon = torch.finfo(probability.dtype).eps
    return probability.clamp(epsilon, 1 - epsilon)


def cells_from_codes(codes: np.ndarray, dtype: torch.dtype = torch.float64) -> Tensor:
    """Turn int8 codes (observation, attribute), -1 for missing, into the models' ``x``."""
    x = torch.tensor(codes, dtype=dtype)
    return x.masked_fill_(x < 0, torch.nan)
