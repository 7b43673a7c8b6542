"""The contract that every model meets, and the Pyro program that follows from it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from .arguments import settle, whole_number
from .data import BinaryMatrix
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

    #: What leaves the likelihood unchanged: a "permutation" of the components, or any "rotation".
    symmetry: ClassVar[str] = "permutation"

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
        cells = dist.Bernoulli(clamp_probability(self.probability(params)))
        if x is None:
            pyro.sample("x", cells.to_event(1))
        else:
            # A NaN would poison the gradient even where it is masked.
            pyro.sample("x", cells.mask(~x.isnan()).to_event(1), obs=x.nan_to_num(0.0))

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
        model, x, (n_observations, n_attributes) = program_inputs(self, data, shape)
        if batch_size is not None:
            batch_size = whole_number("batch_size", batch_size)
        rows = pyro.plate("observation", n_observations, subsample_size=batch_size, dim=-1)
        params = sample_parameters(model, rows, n_attributes)
        with rows as index:
            # A guide may have chosen the rows, even where batch_size is None.
            model.observe(params, None if x is None else x[index])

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


def clamp_probability(probability: Tensor) -> Tensor:
    """Keep a probability's logarithm finite; a sum of products can round past 1."""
    epsilon = torch.finfo(probability.dtype).eps
    return probability.clamp(epsilon, 1 - epsilon)


def cells_from_codes(codes: np.ndarray, dtype: torch.dtype = torch.float64) -> Tensor:
    """Turn int8 codes (observation, attribute), -1 for missing, into the models' ``x``."""
    x = torch.tensor(codes, dtype=dtype)
    return x.masked_fill_(x < 0, torch.nan)


def program_inputs(
    model: Model, data: Any, shape: tuple[int, int] | None
) -> tuple[Model, Tensor | None, tuple[int, int]]:
    """The model with its priors set, the cells and the table's shape, from a program's arguments."""
    if (data is None) == (shape is None):
        raise ValueError("Pass either data to condition on, or shape=(observations, attributes) to draw.")
    if shape is not None:
        if np.shape(shape) != (2,):
            raise ValueError(f"shape must be a pair, (observations, attributes), not {shape!r}.")
        n_rows, n_columns = (whole_number("Each side of shape", side) for side in shape)
        return model.with_priors(0.5), None, (n_rows, n_columns)
    ready = isinstance(data, Tensor) and data.is_floating_point() and data.dim() == 2 and data.numel() > 0
    if not (ready and ((data == 0) | (data == 1) | data.isnan()).all()):
        data = cells_from_codes(BinaryMatrix(data).codes(), torch.get_default_dtype())
    return model.with_priors(float(data.nanmean().nan_to_num(0.5))), data, tuple(data.shape)


def sample_parameters(model: Model, rows: pyro.plate, n_attributes: int) -> dict[str, Tensor]:
    """State every prior as a Pyro site, and return the values with their declared axes."""
    params = {}
    for name, parameter in model.parameters().items():
        prior = parameter.site_prior(model.n_components, n_attributes)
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
