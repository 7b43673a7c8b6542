"""Beta and Dirichlet densities and draws, made in logarithms.

Small concentrations put much of their mass where a value rounds to its bound, so whatever goes by way of the
value is wrong there.
"""

import pyro.distributions as dist
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, pad

from .activities import Switches
from .betas import StretchedBeta
from .humps import BetaPair
from .shares import NestedDirichlet, log_beta
from .weights import Votes

BETAS = (dist.Beta, dist.AffineBeta, StretchedBeta, Switches)
MIXTURES = (BetaPair, Votes)
DIRICHLETS = (dist.Dirichlet, NestedDirichlet)
# Where concentrations sum to c, all of a draw's Gammas underflow with probability exp(-708 c).
UNDERFLOWS = 0.025


def unwrapped(prior: dist.TorchDistribution) -> dist.TorchDistribution:
    """A site's prior without the wrapper that joins its axes into one event."""
    return prior.base_dist if isinstance(prior, torch.distributions.Independent) else prior


def sample_exactly(site_prior: dist.TorchDistribution, shape: tuple[int, ...] = ()) -> Tensor:
    """Draw in float64. Under tiny concentrations torch's own Gamma draws all underflow, to equal shares."""
    prior = unwrapped(site_prior)
    if isinstance(prior, BetaPair):
        return sample_exactly(prior.one_of_them(shape))
    if isinstance(prior, NestedDirichlet):
        inner, outer = (_shares(each, shape) for each in prior.levels())
        return torch.cat([inner * outer[..., :1], outer[..., 1:]], -1)
    if type(prior) is dist.Dirichlet and (prior.concentration.sum(-1) < UNDERFLOWS).any():
        return _shares(prior.concentration, shape)
    if type(prior) in BETAS:
        pair = torch.stack([prior.concentration1, prior.concentration0], -1)
        if (pair.sum(-1) < UNDERFLOWS).any():
            share = _shares(pair, shape)[..., 0]
            return share if type(prior) is dist.Beta else prior.loc + prior.scale * share
    return site_prior.sample(torch.Size(shape)).double()


def _shares(concentration: Tensor, shape: tuple[int, ...]) -> Tensor:
    concentration = concentration.double().expand(*shape, *concentration.shape)
    logs = dist.Gamma(concentration + 1, 1.0).sample().log()
    return (logs - torch.empty_like(logs).exponential_() / concentration).softmax(-1)


def log_density_of_logits(prior: dist.TorchDistribution, logits: Tensor) -> Tensor:
    """Of each value, under one of `BETAS`."""
    alpha, beta = prior.concentration1, prior.concentration0
    log_norm = alpha.lgamma() + beta.lgamma() - (alpha + beta).lgamma()
    return alpha * logsigmoid(logits) + beta * logsigmoid(-logits) - log_norm


def log_density_of_log_shares(prior: dist.TorchDistribution, logs: Tensor) -> Tensor:
    """Of each simplex, under one of `DIRICHLETS`, in softmax or stick-breaking coordinates alike."""
    if isinstance(prior, NestedDirichlet):
        return prior.log_prob_of_logs(logs)
    return (prior.concentration * logs).sum(-1) - log_beta(prior.concentration)


def free_log_density(
    site_prior: dist.TorchDistribution, transform: torch.distributions.Transform, free: Tensor
) -> Tensor:
    """The density of the coordinates that ``transform`` takes to a site's value, over its batch axes."""
    prior = unwrapped(site_prior)
    if type(prior) in BETAS:
        terms = log_density_of_logits(prior, free)
    elif type(prior) in MIXTURES:
        terms = prior.log_prob_of_logits(free)
    elif type(prior) in DIRICHLETS:
        breaks = free - torch.arange(free.shape[-1], 0, -1, device=free.device).to(free.dtype).log()
        logs = pad(logsigmoid(breaks), (0, 1)) + pad(logsigmoid(-breaks).cumsum(-1), (1, 0))
        terms = log_density_of_log_shares(prior, logs)
    elif type(prior) is dist.LogNormal:
        terms = prior.base_dist.log_prob(free)
    else:
        value = transform(free)
        return site_prior.log_prob(value) + transform.log_abs_det_jacobian(free, value)
    n_joined = site_prior.event_dim - prior.event_dim
    return terms.flatten(-n_joined).sum(-1) if n_joined else terms
