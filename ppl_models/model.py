"""The contract that every model meets, and what follows from it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from .arguments import whole_number
from .bound import Bases, Bound
from .data import BinaryMatrix
from .data.labels import listed
from .joint import Joint
from .program import Inputs, run_program
from .simulation import Simulation, simulate
from .statement import Statement


@dataclass(frozen=True)
class Model(Statement):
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

    def bind(self, table: Any, bases: Bases = Bases()) -> Bound:  # noqa: B008
        """Tie the model to a table (observation, attribute). Everything in `fit` takes the result.

        ``bases`` are those of another `Bound`, to read this table with that one's levels and scales.
        """
        table = table if type(table) is BinaryMatrix else BinaryMatrix(table)
        bound = Bound(
            self, table.shape, table.density, self.known, (), bases.of_format_2, table=table, data=table
        )
        bound.check()
        return bound

    def __call__(
        self,
        data: Any = None,
        *,
        shape: tuple[int, int] | None = None,
        like: Any = None,
        batch_size: int | None = None,
    ) -> None:
        """Run the Pyro program. Its sites are the parameters, the coefficients of any formula, and "x".

        Parameters
        ----------
        data
            A table (observation, attribute) to condition on; NaN is missing. A float tensor is fastest.
        shape
            In place of data: the (observations, attributes) of a table to draw.
        like
            In place of data: a table (observation, attribute) to draw a replicate of, whose rows keep their
            covariates, labels, effort and visits.
        batch_size
            Subsample this many rows in the plate "observation".
        """
        run_program(self._inputs(data, shape, like), _checked(batch_size), learns=False)

    def hierarchical(
        self,
        data: Any = None,
        *,
        shape: tuple[int, int] | None = None,
        like: Any = None,
        batch_size: int | None = None,
    ) -> None:
        """Run the program whose posterior `fit` aims at: its further sites are the priors' latent values.

        Parameters
        ----------
        data, shape, like, batch_size
            As for calling the model.
        """
        run_program(self._inputs(data, shape, like), _checked(batch_size), learns=True)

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
            behind it. Unset priors are those for a table that is half ones, and the rows have average
            covariates and no labels.
        """
        return simulate(self, n_observations, n_attributes, params or {}, seed)

    def _inputs(self, data: Any, shape: tuple[int, int] | None, like: Any) -> Inputs:
        if sum(each is not None for each in (data, shape, like)) != 1:
            raise ValueError(
                "Pass either data to condition on, like=table to draw a replicate of it, or "
                "shape=(observations, attributes) to draw."
            )
        if shape is None:
            is_ready = isinstance(data, Tensor) and data.is_floating_point() and data.dim() == 2
            if self.metadata_columns or self.known.fixed or not (is_ready and _holds_cells(data)):
                return Inputs.of(self.bind(like if data is None else data), observes=like is None)
            density = float(data.nanmean().nan_to_num(0.5))
            return Inputs(Joint(self, (len(data), data.shape[1]), density, self.known), len(data), data)
        if self.metadata_columns:
            raise ValueError(
                f"This {type(self).__name__} reads the rows' {listed(self.metadata_columns)}, which a shape "
                "does not give. Pass like=table, to draw a replicate of that table's rows."
            )
        if np.shape(shape) != (2,):
            raise ValueError(f"shape must be a pair, (observations, attributes), not {shape!r}.")
        n_rows, n_columns = (whole_number("Each side of shape", side) for side in shape)
        return Inputs(Joint(self, (n_rows, n_columns), 0.5, self.known), n_rows)


def _holds_cells(data: Tensor) -> bool:
    return data.numel() > 0 and bool(((data == 0) | (data == 1) | data.isnan()).all())


def _checked(batch_size: int | None) -> int | None:
    return None if batch_size is None else whole_number("batch_size", batch_size)
