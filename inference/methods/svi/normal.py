"""The guides that store the weights of every row and shared parameter, with or without a low-rank part."""

from collections.abc import Iterator

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro.poutine.scale_messenger import ScaleMessenger
from torch import Tensor
from torch.nn.functional import embedding

from ppl_models.errors import Option

from ...runtime.memory import require
from ...solvers.contract import Arrays
from ...solvers.generic.solver import Solver
from .guide import Batch, Guide
from .sites import CENTRE, LOG_SCALE, N_PARTS, Site, by_part, random_draw, sites_of
from .start import first_weights

# A centre moves in units of its scale, up to this many.
LONGEST_UNIT = 4.0
SHAPE_UNIT = 0.3
LOADING_UNIT = 0.05
# A value, its gradient, two moments for Adam, and a copy to fall back on.
BYTES_PER_WEIGHT = 5 * 8


class NormalGuide(Guide):
    """The store holds each site's weights under the site's name, flattened behind the axis of rows."""

    def __init__(self, solver: Solver, start: Arrays, rank: int = 0) -> None:
        super().__init__(solver, start)
        self.sites = sites_of(self.coordinates)
        self.rank = rank
        self._begin(self.sites, start)

    def _begin(self, sites: list[Site], start: Arrays) -> None:
        """Store starting weights. Without a start they are placeholders for a checkpoint's."""
        lengths = {site: self.n_rows if site.parameter.per_row else 1 for site in sites}
        n_weights = (N_PARTS + self.rank) * sum(length * site.size for site, length in lengths.items())
        require(
            BYTES_PER_WEIGHT * n_weights,
            "The guide",
            "Use ",
            Option("guide", "amortized"),
            " or fewer components",
        )
        for site, length in lengths.items():
            weights = site.coordinates.tensor(np.zeros((length, N_PARTS + self.rank, site.size)))
            if site.name in start:
                guess = first_weights(site, start[site.name], self.solver)
                weights[:, :N_PARTS] = site.coordinates.tensor(guess)
            pyro.param(_stored(site), weights.flatten(1))

    def _weights(self, batch: Batch | None) -> dict[Site, Tensor]:
        """Every site's weights, for a batch's rows or else for all."""
        return {site: self._stored_weights(site, batch) for site in self.sites}

    def _stored_weights(self, site: Site, batch: Batch | None) -> Tensor:
        table = pyro.param(_stored(site))
        if not site.parameter.per_row:
            return table.view(N_PARTS + self.rank, *site.event_shape)
        if batch is not None and len(batch.rows) < self.n_rows:
            table = embedding(batch.rows, table, sparse=True)
        return table.view(len(table), N_PARTS + self.rank, *site.event_shape)

    def __call__(self, batch: Batch) -> None:
        common = batch.rng.standard_normal(self.rank)
        information: Tensor | float = 0.0
        for site, weights in self._weights(batch).items():
            draw = random_draw(site, weights, common, batch.rng)
            with self._scaled(site, batch) as scaled:
                pyro.sample(site.name, dist.Delta(draw.free, draw.log_density(), draw.free.dim()))
            if self.rank:
                loadings = by_part(site, weights)[N_PARTS:].flatten(1)
                information = information + scaled.scale * loadings @ loadings.T
        if self.rank:
            # The sites' densities are given z, and z adds this much entropy. The logarithm is concave, so
            # with a mini-batch's estimate of the information the ELBO is still a lower bound.
            identity = torch.eye(self.rank, device=batch.rows.device)
            pyro.factor("common", -0.5 * torch.logdet(identity + information), has_rsample=True)

    def program(self, batch: Batch) -> None:
        params = {}
        for site in self.sites:
            with self._scaled(site, batch):
                params[site.name] = site.value(pyro.sample(site.name, site.given(batch.facts)))
        self._observe(params, batch)

    def _scaled(self, site: Site, batch: Batch) -> ScaleMessenger:
        """What a plate of rows would do to the site, at a fraction of a plate's overhead."""
        return ScaleMessenger(self._weight(batch) if site.parameter.per_row else 1.0)

    def draws(self, rng: np.random.Generator) -> Iterator[Arrays]:
        fitted = {site: weights.detach() for site, weights in self._weights(None).items()}
        while True:
            common = rng.standard_normal(self.rank)
            yield {
                site.name: site.value(random_draw(site, weights, common, rng).free).cpu().numpy()
                for site, weights in fitted.items()
            }

    def step_units(self, name: str, values: Tensor) -> Tensor | float:
        weights = values.view(len(values), N_PARTS + self.rank, values.shape[1] // (N_PARTS + self.rank))
        units = torch.full_like(weights, SHAPE_UNIT)
        units[:, CENTRE] = weights[:, LOG_SCALE].exp().clamp(max=LONGEST_UNIT)
        units[:, N_PARTS:] = LOADING_UNIT
        return units.view_as(values)


def _stored(site: Site) -> str:
    return f"weights.{site.name}"
