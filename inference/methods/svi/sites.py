"""A model's parameters in logit and softmax coordinates, and the skewed, tied normal that guides give them.

With standard normal ``noise``, and ``z`` (rank,) common to all sites and rows::

    normal = noise + loadings' z
    skewed = (exp(skew * normal) - 1) / skew
    tied   = inverse(I + tie tie') skewed           along the components
    free   = centre + exp(log_scale) * tied

A logit near a bound has one exponential tail, and components that explain the same cells compete. Without
the skew and the tie, intervals are too narrow.
"""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import constraints
from torch.nn.functional import logsigmoid

from ppl_models.priors import NestedDirichlet
from ppl_models.priors.exact import BETAS, DIRICHLETS, MIXTURES, log_density_of_log_shares, unwrapped

from ...solvers.generic.ascent import FREE_LIMIT
from ...solvers.generic.coordinates import Coordinates

#: A site's weights are one tensor (..., N_PARTS + rank, *site): these parts, and then the loadings.
CENTRE, LOG_SCALE, SKEW, TIE = range(4)
N_PARTS = 4
# The gradient of a tie is zero at zero.
STARTING_TIE = 0.2
# Keeps a skew that starts at zero from dividing by it.
SKEW_OFFSET = 1e-6
LOG_TWO_PI = math.log(2 * math.pi)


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
        return type(self)(
            self.name, self.coordinates, self.coordinates.priors_given(facts, [self.name])[self.name]
        )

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
        n_rows = shape[: len(shape) - len(self.event_shape)].numel()
        return values.expand(shape).reshape(n_rows, self.size).cpu().numpy()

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


class MixtureSite(BetaSite):
    def __init__(self, name: str, coordinates: Coordinates, prior: dist.TorchDistribution) -> None:
        Site.__init__(self, name, coordinates, prior)
        law: Any = unwrapped(prior)
        self._total = (law.mean - law.support.lower_bound) * (1 - law.mean) / law.variance - 1

    def log_prob(self, free: Tensor) -> Tensor:
        return unwrapped(self.prior).log_prob_of_logits(free).sum()


def _log_shares(free: Tensor) -> Tensor:
    """torch is three times as quick along the first axis as along a short last one."""
    return free.movedim(-1, 0).log_softmax(0).movedim(0, -1)


class SimplexSite(Site):
    """A coordinate for every share, since stick-breaking would treat the components unequally.

    Adding a constant to all of them changes nothing, so densities are those of their differences.
    """

    def _free_shape(self) -> torch.Size:
        return self.prior.event_shape

    def free(self, array: np.ndarray) -> Tensor:
        return self.coordinates.site_value(self.name, array).log()

    def _site_value(self, free: Tensor) -> Tensor:
        return _log_shares(free).clamp(min=-FREE_LIMIT).exp()

    def log_prob(self, free: Tensor) -> Tensor:
        return self.prior.log_prob(free.softmax(-1)).sum() + free.log_softmax(-1).sum()


class DirichletSite(SimplexSite):
    """The prior is written in log shares, for the reason that `BetaSite` gives."""

    def log_prob(self, free: Tensor) -> Tensor:
        return log_density_of_log_shares(unwrapped(self.prior), _log_shares(free)).sum()

    def prior_count(self) -> np.ndarray:
        """How many cells the prior of each coordinate's simplex is worth, of shape (rows or 1, size)."""
        prior = unwrapped(self.prior)
        total = prior.concentration.sum(-1, keepdim=True)
        if isinstance(prior, NestedDirichlet):
            # What fixes the inner shares, such as a label, leaves the others as free as they were.
            is_inner = torch.arange(self.size, device=total.device) < prior.n_inner
            total = torch.where(is_inner, total, prior.levels()[1].sum(-1, keepdim=True))
        return self._for_each_coordinate(total)


CLOSED_FORMS: dict[type, type[Site]] = (
    dict.fromkeys(MIXTURES, MixtureSite)
    | dict.fromkeys(BETAS, BetaSite)
    | dict.fromkeys(DIRICHLETS, DirichletSite)
)


def sites_of(coordinates: Coordinates) -> list[Site]:
    sites = []
    for name, whole in coordinates.priors.items():
        prior = unwrapped(whole)
        general = SimplexSite if prior.support is constraints.simplex else Site
        sites.append(CLOSED_FORMS.get(type(prior), general)(name, coordinates, whole))
    return sites


class Draw(NamedTuple):
    """One draw of a site's free coordinates, with the steps that led to it."""

    site: Site
    noise: Tensor
    normal: Tensor
    log_slope: Tensor
    tie_stretch: Tensor
    tied: Tensor
    log_scale: Tensor
    free: Tensor

    def log_density(self) -> Tensor:
        """Given z, and summed over rows."""
        constant = 0.5 * (float(self.noise.square().sum()) + self.noise.numel() * LOG_TWO_PI)
        density = self.tie_stretch.log().sum() - (self.log_scale + self.log_slope).sum() - constant
        if self.normal is not self.noise:
            # This has mean zero, and cancels most of the noise in the loadings' gradient.
            control = (self.noise * self.normal).sum()
            density = density - (control - control.detach())
        return density - self._level_log_density() if isinstance(self.site, SimplexSite) else density

    def _level_log_density(self) -> Tensor:
        """Softmax ignores the coordinates' level, which is therefore given a normal density of its own.

        Any density keeps the ELBO a lower bound. This one loses nothing where the draw is a plain normal's.
        """
        inverse_scale = (-self.log_scale).exp()
        precision = inverse_scale.square().sum(-1)
        squares = (inverse_scale * self.tied).sum(-1).square() / precision
        return 0.5 * (precision.log() - squares - LOG_TWO_PI).sum()


def by_part(site: Site, weights: Tensor) -> Tensor:
    return weights.transpose(0, 1) if site.parameter.per_row else weights


def draw(site: Site, weights: Tensor, noise: np.ndarray, common: np.ndarray) -> Draw:
    centre, log_scale, skew, tie, *loadings = by_part(site, weights)
    own = torch.as_tensor(noise, device=centre.device)
    normal = sum((loading * float(z) for loading, z in zip(loadings, common, strict=True)), own)
    skew = skew.tanh() + SKEW_OFFSET
    log_slope = skew * normal
    skewed = log_slope.expm1() / skew
    stretch = 1 + site.over_components(tie.square())
    tied = skewed - tie * (site.over_components(tie * skewed) / stretch)
    free = torch.addcmul(centre, log_scale.exp(), tied)
    return Draw(site, own, normal, log_slope, stretch, tied, log_scale, free)


def random_draw(site: Site, weights: Tensor, common: np.ndarray, rng: np.random.Generator) -> Draw:
    rows = weights.shape[:1] if site.parameter.per_row else ()
    return draw(site, weights, rng.standard_normal((*rows, *site.event_shape)), common)
