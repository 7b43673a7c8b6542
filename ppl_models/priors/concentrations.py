"""What the Beta and Dirichlet priors share: their concentrations' own prior, and a table to suit."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import pyro.distributions as dist
from torch import Tensor

from ..arguments import CONCENTRATION_RANGE
from ..known import Known
from ..parameter import Parameter, Params, Prior
from ..terms import Term, pull_of

# Each learned concentration is log-normal a priori: 95% of it lies between 0.006 and 15.
HYPERPRIOR_LOG_MEDIAN = math.log(0.3)
HYPERPRIOR_LOG_SD = 2.0


class Setting(NamedTuple):
    """Where a prior is used: its parameter's axes, the terms that move it, and the table's ones and shape."""

    dims: tuple[str, ...] = ()
    known: Known = Known(1)
    terms: tuple[Term, ...] = ()
    density: float = 0.5
    n_rows: int = 0
    n_columns: int = 0


@dataclass(frozen=True)
class Adaptive(Prior):
    """A prior that follows its `Setting`, which it gets when its model is bound to a table."""

    setting: Setting = field(default=Setting(), kw_only=True, repr=False)

    def settled(self, setting: Setting) -> Self:
        return replace(self, setting=setting)

    def latent(self) -> dict[str, Parameter]:
        return {name: each for term in self.setting.terms for name, each in term.declared().items()}

    def pull(self, given: Params) -> Tensor | None:
        """The terms' linear predictor, with the parameter's axes; None where ``given`` allows none."""
        terms, dims = self.setting.terms, self.setting.dims
        if "attribute" not in dims:
            return pull_of(terms, given)
        pull = pull_of(terms, given, 1)
        return None if pull is None else pull.mT if "component" in dims else pull[..., 0]


def concentrations(*names: str, dims: tuple[str, ...] = ("component",)) -> dict[str, Parameter]:
    return dict.fromkeys(names, Parameter(dims, dist.LogNormal(HYPERPRIOR_LOG_MEDIAN, HYPERPRIOR_LOG_SD)))


def moved(concentration: Tensor, pull: Tensor) -> Tensor:
    """A concentration times exp(pull), kept within the range that floating point can follow."""
    low, high = map(math.log, CONCENTRATION_RANGE)
    return (concentration.log() + pull).clamp(low, high).exp()
