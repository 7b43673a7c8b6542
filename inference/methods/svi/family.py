"""The distribution that the built-in guides give a site's free coordinates: a normal, skewed and tied.

With standard normal ``noise``, and ``z`` (rank,) common to all sites and rows::

    normal = noise + loadings' z
    skewed = (exp(skew * normal) - 1) / skew
    tied   = inverse(I + tie tie') skewed           along the components
    free   = centre + exp(log_scale) * tied

A logit near a bound has one exponential tail, and components that explain the same cells compete. Without
the skew and the tie, intervals are too narrow.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .sites import SimplexSite, Site

#: A site's weights are one tensor (..., N_PARTS + rank, *site): these parts, and then the loadings.
CENTRE, LOG_SCALE, SKEW, TIE = range(4)
N_PARTS = 4
# The gradient of a tie is zero at zero.
STARTING_TIE = 0.2
# Keeps a skew that starts at zero from dividing by it.
SKEW_OFFSET = 1e-6
LOG_TWO_PI = math.log(2 * math.pi)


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
