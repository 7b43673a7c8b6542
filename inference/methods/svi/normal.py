"""The guides that are normal in logit and softmax coordinates, with or without a low-rank part.

A site's moments are one tensor (..., 2 + rank, *site): the mean, the log scale and the loadings W. A draw is
``mean + scale * (noise + W'z)``, where the standard normal z (rank,) is common to all sites and rows.
"""

from collections.abc import Iterator

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro.poutine.scale_messenger import ScaleMessenger
from torch import Tensor
from torch.nn.functional import embedding

from ...runtime.memory import require
from ...solvers.contract import Arrays
from ...solvers.generic import Solver
from .batches import Batch
from .guide import Guide
from .sites import Site, sites_of

WIDEST_START = 0.5
# A mean moves in units of its scale, up to this many.
LONGEST_UNIT = 4.0
LOG_SCALE_UNIT = 0.3
LOADING_UNIT = 0.1
# A value, its gradient, two moments for Adam, and a copy to fall back on.
BYTES_PER_WEIGHT = 5 * 8


class NormalGuide(Guide):
    """The store holds each site's moments under the site's name, flattened behind the axis of rows."""

    def __init__(self, solver: Solver, start: Arrays, rank: int = 0) -> None:
        super().__init__(solver)
        self.sites = sites_of(solver.model, solver.data.shape[1], solver.backend.device)
        self.rank = rank
        self._begin(self.sites, start)

    def _begin(self, sites: list[Site], start: Arrays) -> None:
        """Store starting moments. Without a start they are placeholders for a checkpoint's."""
        lengths = {site: self.n_rows if site.parameter.per_row else 1 for site in sites}
        n_weights = (2 + self.rank) * sum(length * site.size for site, length in lengths.items())
        require(BYTES_PER_WEIGHT * n_weights, "The guide", "Use guide='amortized' or fewer components")
        for site, length in lengths.items():
            moments = site.coordinates.tensor(np.zeros((length, 2 + self.rank, site.size)))
            if start:
                moments[:, 0] = site.free(start[site.name]).reshape(length, -1)
                moments[:, 1] = site.coordinates.tensor(np.log(self._starting_scale(site))).view(-1, 1)
            pyro.param(_stored(site), moments.flatten(1))

    def _starting_scale(self, site: Site) -> np.ndarray:
        """A logit's standard error, if the components shared out the cells of the rarer value evenly."""
        data = self.solver.data
        if site.parameter.per_row:
            rarer = np.minimum(data.row_ones, data.row_observed - data.row_ones)
        else:
            rarer = np.minimum(data.column_ones, data.column_observed - data.column_ones).mean(keepdims=True)
        return np.minimum(np.sqrt(self.solver.model.n_components / (1 + rarer)), WIDEST_START)

    def _moments(self, batch: Batch | None) -> dict[Site, Tensor]:
        """Every site's moments, for a batch's rows or else for all."""
        return {site: self._stored_moments(site, batch) for site in self.sites}

    def _stored_moments(self, site: Site, batch: Batch | None) -> Tensor:
        table = pyro.param(_stored(site))
        if not site.parameter.per_row:
            return table.view(2 + self.rank, *site.event_shape)
        if batch is not None and len(batch.rows) < self.n_rows:
            table = embedding(batch.rows, table, sparse=True)
        return table.view(len(table), 2 + self.rank, *site.event_shape)

    def __call__(self, batch: Batch) -> None:
        common = batch.rng.standard_normal(self.rank)
        information: Tensor | float = 0.0
        for site, moments in self._moments(batch).items():
            free, noise, log_scale = draw_free(site, moments, common, batch.rng)
            with self._scaled(site, batch) as scaled:
                pyro.sample(
                    site.name, dist.Delta(free, site.normal_log_density(noise, log_scale), free.dim())
                )
            if self.rank:
                loadings = site.visible(_by_moment(site, moments)[2:], log_scale).reshape(self.rank, -1)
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
                params[site.name] = site.value(pyro.sample(site.name, site))
        self._observe(params, batch)

    def _scaled(self, site: Site, batch: Batch) -> ScaleMessenger:
        """What a plate of rows would do to the site, at a fraction of a plate's overhead."""
        return ScaleMessenger(self._weight(batch) if site.parameter.per_row else 1.0)

    def draws(self, rng: np.random.Generator) -> Iterator[Arrays]:
        fitted = {site: moments.detach() for site, moments in self._moments(None).items()}
        while True:
            common = rng.standard_normal(self.rank)
            yield {
                site.name: site.value(draw_free(site, moments, common, rng)[0]).cpu().numpy()
                for site, moments in fitted.items()
            }

    def step_units(self, name: str, values: Tensor) -> Tensor | float:
        moments = values.view(len(values), 2 + self.rank, -1)
        units = torch.full_like(moments, LOADING_UNIT)
        units[:, 0], units[:, 1] = moments[:, 1].exp().clamp(max=LONGEST_UNIT), LOG_SCALE_UNIT
        return units.view_as(values)


def draw_free(
    site: Site, moments: Tensor, common: np.ndarray, rng: np.random.Generator
) -> tuple[Tensor, Tensor, Tensor]:
    """A draw of a site's free coordinates, with the noise of its own and the log scale."""
    mean, log_scale, *loadings = _by_moment(site, moments)
    noise = torch.as_tensor(rng.standard_normal(mean.shape), device=mean.device)
    shift = sum((loading * float(z) for loading, z in zip(loadings, common, strict=True)), noise)
    return torch.addcmul(mean, log_scale.exp(), shift), noise, log_scale


def _by_moment(site: Site, moments: Tensor) -> Tensor:
    return moments.transpose(0, 1) if site.parameter.per_row else moments


def _stored(site: Site) -> str:
    return f"moments.{site.name}"
