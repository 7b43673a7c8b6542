"""The priors that are learned from the data, and their own priors.

Under every method, a prior that the user leaves unset has these latent values. A value that is not given
takes the one that gives back the model's fixed prior.
"""

import math
from collections.abc import Mapping, Sequence
from typing import ClassVar

import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import constraints

from .arguments import CONCENTRATION_RANGE
from .parameter import Parameter

# Each learned concentration is log-normal a priori: 95% of it lies between 0.006 and 15.
HYPERPRIOR_LOG_MEDIAN = math.log(0.3)
HYPERPRIOR_LOG_SD = 2.0
#: A column's weights are log-normal, with a median of 1.
WEIGHT_LOG_SD = 1.0
#: What one standard deviation of effort does to log-odds is normal, with a mean of 0.
EFFECT_SD = 1.0
#: A covariate's effects share an unknown standard deviation: 90% of it lies between 0.3 and 1.5.
COVARIATE_DF, COVARIATE_SCALE = 3.0, 0.5
#: A labelled row's Dirichlet has this for its component and 1 for the others, which leaves each a millionth.
#: A tiny value for the others would not do: enough cells overrule it, and a mode ignores it.
MEMBER_CONCENTRATION = 1e6
# For a guide: the least sum of a Beta's concentrations, and the least concentration of a Dirichlet.
LEAST_BETA_TOTAL, LEAST_GAMMA = 0.5, 0.1
# Where concentrations sum to c, all of a draw's Gammas underflow with probability exp(-708 c).
UNDERFLOWS = 0.025


def concentrations(
    *names: str, dims: tuple[str, ...] = ("component",), n_pinned: int = 0
) -> dict[str, Parameter]:
    """Declare learned concentrations. A pinned component has no prior to learn, and holds 1."""
    prior = dist.LogNormal(HYPERPRIOR_LOG_MEDIAN, HYPERPRIOR_LOG_SD)
    return dict.fromkeys(names, Parameter(dims, prior, (1.0,) * n_pinned))


def attribute_weights() -> dict[str, Parameter]:
    """Declare each column's two factors on the concentrations of its profile values."""
    weight = Parameter(("attribute",), dist.LogNormal(0.0, WEIGHT_LOG_SD))
    return {"attribute_alpha": weight, "attribute_beta": weight}


def effects(n_terms: int) -> Parameter:
    """Declare the coefficients of a formula's standardised terms."""
    return Parameter(("term",), dist.Normal(torch.zeros(n_terms), EFFECT_SD))


def covariate_effects(n_components: int, n_terms: int) -> Parameter:
    """Declare each component's coefficients of the covariates' standardised terms."""
    prior = ColumnsStudentT(
        torch.tensor(COVARIATE_DF), torch.tensor(COVARIATE_SCALE), (n_components, n_terms)
    )
    return Parameter(("component", "covariate"), prior)


def moved(concentration: Tensor, pull: Tensor) -> Tensor:
    """A concentration times exp(pull), kept within the range that floating point can follow."""
    low, high = map(math.log, CONCENTRATION_RANGE)
    return (concentration.log() + pull).clamp(low, high).exp()


def profile_concentrations(learned: Mapping[str, Tensor], n_free: int) -> tuple[Tensor, Tensor]:
    """The two of each free profile value's Beta, of shape (..., free component, attribute or 1)."""
    alpha, beta = (learned[f"profile_{side}"][..., :n_free, None] for side in ("alpha", "beta"))
    if "attribute_alpha" not in learned:
        return alpha, beta
    return alpha * learned["attribute_alpha"].unsqueeze(-2), beta * learned["attribute_beta"].unsqueeze(-2)


def typical(learned: Mapping[str, Tensor], name: str, n_free: int | None = None) -> float:
    """The geometric mean of a learned value, or 1 if there is none."""
    return float(learned[name][..., :n_free].log().mean().exp()) if name in learned and n_free != 0 else 1.0


def softened(
    learned: Mapping[str, Tensor], n_free: int, least_total: float = LEAST_BETA_TOTAL
) -> dict[str, Tensor]:
    """The learned values, with the free components' concentrations raised to the floors for a guide.

    Smaller ones split the posterior into many spikes. A sampler averages over them, but a guide settles on
    one and overfits.
    """
    raised = {name: value.clone() for name, value in learned.items()}
    for subject in "profile", "membership":
        alpha, beta = (raised.get(f"{subject}_{side}") for side in ("alpha", "beta"))
        if alpha is not None and beta is not None:
            factor = (least_total / (alpha + beta)).clamp(min=1)
            alpha *= factor
            beta *= factor
        elif alpha is not None and "covariate_effect" in raised:
            # One factor for all keeps the shares that the covariates predict.
            alpha[:n_free] *= (LEAST_GAMMA / alpha[:n_free].mean()).clamp(min=1)
        elif alpha is not None:
            alpha[:n_free].clamp_(min=LEAST_GAMMA)
    return raised


def rounded(concentration: float) -> float:
    """A concentration as a user would type it."""
    low, high = CONCENTRATION_RANGE
    return float(f"{min(max(concentration, low), high):.3g}")


def typical_beta(
    learned: Mapping[str, Tensor], subject: str, n_free: int | None = None
) -> tuple[float, float]:
    alpha, beta = (rounded(typical(learned, f"{subject}_{side}", n_free)) for side in ("alpha", "beta"))
    return alpha, beta


class NestedDirichlet(dist.TorchDistribution):
    """Shares whose first ``n_inner`` divide a total that has a concentration of its own.

    ::

        (total, others...) ~ Dirichlet(total_concentration, concentration[n_inner:])
        inner shares       ~ total * Dirichlet(concentration[:n_inner])

    It is the plain Dirichlet where ``total_concentration`` (...) is the sum of the inner ``concentration``
    (..., component).
    """

    arg_constraints: ClassVar[dict] = {
        "concentration": constraints.independent(constraints.positive, 1),
        "total_concentration": constraints.positive,
    }
    support = constraints.simplex
    has_rsample = True

    def __init__(self, concentration: Tensor, total_concentration: Tensor, n_inner: int) -> None:
        batch = torch.broadcast_shapes(concentration.shape[:-1], total_concentration.shape)
        self.concentration, self.n_inner = concentration.expand(*batch, -1), n_inner
        self.total_concentration = total_concentration.expand(batch)
        super().__init__(batch, concentration.shape[-1:])

    def expand(self, batch_shape: Sequence[int], _instance: object = None) -> "NestedDirichlet":
        return NestedDirichlet(self.concentration, self.total_concentration.expand(batch_shape), self.n_inner)

    def levels(self) -> tuple[Tensor, Tensor]:
        """The concentrations of the inner Dirichlet, and of the outer one, whose first is the total's."""
        inner, others = self.concentration[..., : self.n_inner], self.concentration[..., self.n_inner :]
        return inner, torch.cat([self.total_concentration.unsqueeze(-1), others], -1)

    @property
    def mean(self) -> Tensor:
        inner, outer = (each / each.sum(-1, keepdim=True) for each in self.levels())
        return torch.cat([inner * outer[..., :1], outer[..., 1:]], -1)

    def rsample(self, sample_shape: torch.Size = torch.Size()) -> Tensor:  # type: ignore[override]  # noqa: B008
        inner, outer = (dist.Dirichlet(each).rsample(sample_shape) for each in self.levels())
        return torch.cat([inner * outer[..., :1], outer[..., 1:]], -1)

    def log_prob(self, value: Tensor) -> Tensor:
        logs = value.clamp(min=torch.finfo(value.dtype).tiny).log()
        return self.log_prob_of_logs(logs) - logs.sum(-1)

    def log_prob_of_logs(self, logs: Tensor) -> Tensor:
        """The density (...) in softmax coordinates, from the shares' logarithms (..., component)."""
        inner, outer = self.levels()
        tilt = (outer[..., 0] - inner.sum(-1)) * logs[..., : self.n_inner].logsumexp(-1)
        return (self.concentration * logs).sum(-1) + tilt - log_beta(inner) - log_beta(outer)


class ColumnsStudentT(dist.TorchDistribution):
    """A matrix whose columns are normal about 0, each with an unknown variance that is integrated out.

    ::

        1 / variance[j] ~ Gamma(df / 2, rate df scale^2 / 2)        value[i, j] ~ Normal(0, variance[j])

    So a term that moves no component is shrunk hard, and one that moves many is left free.
    """

    arg_constraints: ClassVar[dict] = {"df": constraints.positive, "scale": constraints.positive}
    support = constraints.independent(constraints.real, 2)
    has_rsample = True

    def __init__(self, df: Tensor, scale: Tensor, shape: Sequence[int], batch: Sequence[int] = ()) -> None:
        self.df, self.scale = df, scale
        super().__init__(torch.Size(batch), torch.Size(shape))

    def expand(self, batch_shape: Sequence[int], _instance: object = None) -> "ColumnsStudentT":
        return ColumnsStudentT(self.df, self.scale, self.event_shape, batch_shape)

    def _columns(self, like: Tensor) -> dist.MultivariateStudentT:
        root = self.scale.to(like) * torch.eye(self.event_shape[0]).to(like)
        return dist.MultivariateStudentT(self.df.to(like), 0 * root[0], root, validate_args=False)

    def rsample(self, sample_shape: torch.Size = torch.Size()) -> Tensor:  # type: ignore[override]  # noqa: B008
        return self._columns(self.df).rsample((*sample_shape, *self.batch_shape, self.event_shape[1])).mT

    def log_prob(self, value: Tensor) -> Tensor:
        return self._columns(value).log_prob(value.mT).sum(-1) + value.new_zeros(self.batch_shape)


def log_beta(concentration: Tensor) -> Tensor:
    """A Dirichlet's log normaliser (...), from its concentrations (..., category)."""
    return concentration.lgamma().sum(-1) - concentration.sum(-1).lgamma()


def unwrapped(prior: dist.TorchDistribution) -> dist.TorchDistribution:
    """A site's prior without the wrapper that joins its axes into one event."""
    return prior.base_dist if isinstance(prior, torch.distributions.Independent) else prior


def sample_exactly(site_prior: dist.TorchDistribution, shape: tuple[int, ...] = ()) -> Tensor:
    """Draw in float64. Under tiny concentrations torch's own Gamma draws all underflow, to equal shares."""
    prior = unwrapped(site_prior)
    if isinstance(prior, NestedDirichlet):
        inner, outer = (_shares(each, shape) for each in prior.levels())
        return torch.cat([inner * outer[..., :1], outer[..., 1:]], -1)
    if type(prior) is dist.Dirichlet and (prior.concentration.sum(-1) < UNDERFLOWS).any():
        return _shares(prior.concentration, shape)
    if type(prior) in (dist.Beta, dist.AffineBeta):
        pair = torch.stack([prior.concentration1, prior.concentration0], -1)
        if (pair.sum(-1) < UNDERFLOWS).any():
            share = _shares(pair, shape)[..., 0]
            return share if type(prior) is dist.Beta else prior.loc + prior.scale * share
    return site_prior.sample(torch.Size(shape)).double()


def _shares(concentration: Tensor, shape: tuple[int, ...]) -> Tensor:
    concentration = concentration.double().expand(*shape, *concentration.shape)
    logs = dist.Gamma(concentration + 1, 1.0).sample().log()
    return (logs - torch.empty_like(logs).exponential_() / concentration).softmax(-1)
