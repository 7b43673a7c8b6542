"""The one likelihood that programs, methods and analyses all use.

A model states it as a chain, in which each link follows from the one before: `probability`,
`cell_log_likelihood`, `row_log_likelihood`, `observe`. A model may replace any link. Everything else reads
the last one, so it cannot differ from the Pyro program's.
"""

from collections.abc import Callable
from typing import ClassVar

import pyro.distributions as dist
import torch
from pyro import poutine
from torch import Tensor
from torch.distributions import constraints


def clamp_probability(probability: Tensor) -> Tensor:
    """Keep a probability's logarithm finite; a sum of products can round past 1."""
    epsilon = torch.finfo(probability.dtype).eps
    return probability.clamp(epsilon, 1 - epsilon)


class ScoredRows(dist.TorchDistribution):
    """Recorded rows (observation, attribute) as a site, whose log-likelihood (..., observation) is known."""

    arg_constraints: ClassVar[dict] = {}
    support = constraints.independent(constraints.boolean, 1)

    def __init__(self, log_likelihood: Tensor, n_attributes: int) -> None:
        self._log_likelihood = log_likelihood
        super().__init__(log_likelihood.shape, torch.Size([n_attributes]), validate_args=False)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_likelihood


def traced_rows(observe: Callable[[], None], n_rows: int, like: Tensor) -> Tensor:
    """The terms (..., observation) that a model's own `observe` adds to its program."""
    with poutine.block():
        trace = poutine.trace(observe).get_trace()
    total = like.new_zeros(n_rows)
    trace.compute_log_prob()
    for name, site in trace.nodes.items():
        if site["type"] != "sample" or poutine.util.site_is_subsample(site):
            continue
        if not site["is_observed"]:
            raise ValueError(
                f"observe samples {name!r} although it was given data. Declare it in parameters(), or sum it "
                "out of the likelihood."
            )
        total = total + site["log_prob"]
    return total


def cells_from_rows(row_log_likelihood: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """log P(cell | the rest of its row), of shape (..., observation, attribute), one column at a time."""
    whole, columns = row_log_likelihood(x), torch.arange(x.shape[-1], device=x.device)
    rests = [row_log_likelihood(x.masked_fill(columns == column, torch.nan)) for column in columns]
    return whole.unsqueeze(-1) - torch.stack(rests, -1)
