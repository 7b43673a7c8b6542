"""A model's parameters in logit and softmax coordinates, where the built-in guides work."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import constraints
from torch.nn.functional import logsigmoid

from ppl_models.priors import NestedDirichlet, unwrapped

from ...solvers.generic.ascent import FREE_LIMIT
from ...solvers.generic.coordinates import Coordinates
from ...solvers.generic.free_priors import BETAS, DIRICHLETS, log_density_of_log_shares


class Site(dist.TorchDistribution):
    """One parameter's free coordinates. As a distribution it is their prior. Densities sum over rows."""

    arg_constraints: ClassVar[dict] = {}

    def __init__(self, name: str, coordinates: Coordinates, prior: dist.TorchDistribution) -> None:
        self.name, self.coordinates = name, coordinates
        self.parameter, self.prior = coordinates.parameters[name], prior
        self.transform = coordinates.transforms[name]
        super().__init__(event_shape=self._free_shape(), validate_args=False)
        self.size = self.event_shape.numel()

    def given(self, facts: Mapping[str, Tensor]) -> "Site":
        """With the prior that these facts give a batch's rows."""
        if not (facts and self.parameter.per_row):
            return self
        return type(self)(self.name, self.coordinates, self.coordinates.priors_given(facts)[self.name])

    def _free_shape(self) -> torch.Size:
        return torch.Size(self.transform.inverse_shape(self.prior.event_shape))

    def free(self, array: np.ndarray) -> Tensor:
        """The coordinates of an array with the declared axes."""
        return self.coordinates.free({self.name: array})[self.name]

    def value(self, free: Tensor) -> Tensor:
        """The parameter with its declared axes."""
        return self.parameter.with_pinned(self._site_value(free))

    def _site_value(self, free: Tensor) -> Tensor:
        return self.transform(free)

    def log_prob(self, free: Tensor) -> Tensor:
        value = self.transform(free)
        return (self.prior.log_prob(value) + self.transform.log_abs_det_jacobian(free, value)).sum()

    def _for_each_coordinate(self, values: Tensor) -> np.ndarray:
        shape = torch.broadcast_shapes(values.shape, self.event_shape)
        return values.expand(shape).reshape(-1, self.size).cpu().numpy()

    def over_components(self, terms: Tensor) -> Tensor:
        """Sum over the axis of components, if there is one, and keep it."""
        dims = self.parameter.dims
        return terms.sum(dims.index("component") - len(dims), keepdim=True) if "component" in dims else terms


class BetaSite(Site):
    """The prior is written in logits: small concentrations put mass where the value rounds to its bound."""

    def __init__(self, name: str, coordinates: Coordinates, prior: dist.TorchDistribution) -> None:
        super().__init__(name, coordinates, prior)
        prior = unwrapped(prior)
        self._beta = prior.concentration0
        self._total = prior.concentration1 + self._beta
        self._log_norm = prior.concentration1.lgamma() + self._beta.lgamma() - self._total.lgamma()

    def _site_value(self, free: Tensor) -> Tensor:
        return self.transform(free.clamp(-FREE_LIMIT, FREE_LIMIT))

    def log_prob(self, free: Tensor) -> Tensor:
        return (self._total * logsigmoid(free) - self._beta * free - self._log_norm).sum()

    def prior_count(self) -> np.ndarray:
        """How many cells the prior of each coordinate is worth, of shape (rows or 1, size)."""
        return self._for_each_coordinate(self._total)


class SimplexSite(Site):
    """A coordinate for every share, since stick-breaking would treat the components unequally.

    Adding a constant to all of them changes nothing, so densities are those of their differences.
    """

    def _free_shape(self) -> torch.Size:
        return self.prior.event_shape

    def free(self, array: np.ndarray) -> Tensor:
        return self.coordinates.site_value(self.name, array).log()

    def _site_value(self, free: Tensor) -> Tensor:
        return free.log_softmax(-1).clamp(min=-FREE_LIMIT).exp()

    def log_prob(self, free: Tensor) -> Tensor:
        return self.prior.log_prob(free.softmax(-1)).sum() + free.log_softmax(-1).sum()


class DirichletSite(SimplexSite):
    """The prior is written in log shares, for the reason that `BetaSite` gives."""

    def log_prob(self, free: Tensor) -> Tensor:
        return log_density_of_log_shares(unwrapped(self.prior), free.log_softmax(-1)).sum()

    def prior_count(self) -> np.ndarray:
        """How many cells the prior of each coordinate's simplex is worth, of shape (rows or 1, size)."""
        prior = unwrapped(self.prior)
        total = prior.concentration.sum(-1, keepdim=True)
        if isinstance(prior, NestedDirichlet):
            # What fixes the inner shares, such as a label, leaves the others as free as they were.
            is_inner = torch.arange(self.size, device=total.device) < prior.n_inner
            total = torch.where(is_inner, total, prior.levels()[1].sum(-1, keepdim=True))
        return self._for_each_coordinate(total)


CLOSED_FORMS: dict[type, type[Site]] = dict.fromkeys(BETAS, BetaSite) | dict.fromkeys(
    DIRICHLETS, DirichletSite
)


def sites_of(coordinates: Coordinates) -> list[Site]:
    sites = []
    for name, whole in coordinates.priors.items():
        prior = unwrapped(whole)
        general = SimplexSite if prior.support is constraints.simplex else Site
        sites.append(CLOSED_FORMS.get(type(prior), general)(name, coordinates, whole))
    return sites
