"""The Pyro program that follows from a model's joint distribution."""

from types import MappingProxyType
from typing import NamedTuple

import pyro
import torch
from torch import Tensor

from .bound import Bound
from .data.facts import facts_of
from .joint import Joint
from .parameter import Params
from .statement import cells_from_codes


class Inputs(NamedTuple):
    """A program's model, its number of rows, their cells if they are observed, and their facts."""

    joint: Joint
    n_rows: int
    x: Tensor | None = None
    facts: Params = MappingProxyType({})

    @classmethod
    def of(cls, bound: Bound, observes: bool) -> "Inputs":
        dtype = torch.get_default_dtype()
        facts = {name: torch.tensor(value, dtype=dtype) for name, value in facts_of(bound.data).items()}
        x = cells_from_codes(bound.data.codes(), dtype) if observes else None
        return cls(bound, bound.data.shape[0], x, facts)


def run_program(inputs: Inputs, batch_size: int | None, learns: bool) -> None:
    rows = pyro.plate("observation", inputs.n_rows, subsample_size=batch_size, dim=-1)
    # A guide may have chosen the rows, even where batch_size is None.
    facts = {name: value[rows.indices] for name, value in inputs.facts.items()}
    params = sample_priors(inputs.joint, rows, facts, learns)
    with rows as index:
        inputs.joint.suited.observe(params | facts, None if inputs.x is None else inputs.x[index])


def sample_priors(joint: Joint, rows: pyro.plate, facts: Params, learns: bool) -> dict[str, Tensor]:
    """State every site but the cells. The terms' values are sites also where no prior is learned."""
    of_terms = {name for term in joint.terms for name in term.names} | joint.read.keys()
    given = dict(facts)
    for name, each in joint.learned.items():
        if learns or name in of_terms:
            prior = joint.site_prior(name, given)
            value, axis = pyro.sample(name, prior), -prior.event_dim - 1
            if value.dim() > prior.event_dim and value.shape[axis] > 1:
                # A parallel Predictive passes MCMC's draws on without an axis for the plate of rows.
                value = value.unsqueeze(axis)
            given[name] = each.with_pinned(value)
    params = sample_parameters(joint, rows, given)
    if (log_labels := joint.log_factor(given)) is not None:
        with rows:
            pyro.factor("labels", log_labels)
    return params


def sample_parameters(joint: Joint, rows: pyro.plate, given: Params) -> dict[str, Tensor]:
    """State the parameters as Pyro sites, and return the values with their declared axes."""
    params = {}
    for name, each in joint.read.items():
        is_batch = rows.dim == -1 and given[name].dim() > len(each.dims)
        params[name] = given[name].squeeze(-len(each.dims) - 1) if is_batch else given[name]
    for name, parameter in joint.parameters.items():
        prior = joint.site_prior(name, given)
        if parameter.per_row:
            with rows:
                value = pyro.sample(name, prior)
        else:
            value = pyro.sample(name, prior)
            if rows.dim == -1 and value.dim() > prior.event_dim:
                # Under vectorised particles Pyro leaves an axis of length 1 for the plate of rows.
                value = value.squeeze(-prior.event_dim - 1)
        params[name] = parameter.with_pinned(value)
    return params
