"""Tables drawn from a model."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .arguments import whole_number
from .data import BinaryMatrix
from .joint import Joint
from .statement import Statement


class Simulation(NamedTuple):
    """A simulated table (observation, attribute), and the parameters it was drawn from."""

    data: BinaryMatrix
    params: dict[str, np.ndarray]


@contextmanager
def _usual_tensors() -> Iterator[None]:
    """Another default type or device would give a seed another table."""
    dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with torch.device("cpu"), torch.autocast("cpu", enabled=False):
            yield
    finally:
        torch.set_default_dtype(dtype)


@_usual_tensors()
def simulate(
    model: Statement,
    n_observations: int | None,
    n_attributes: int | None,
    given: Mapping[str, Any],
    seed: int | None,
) -> Simulation:
    values = {str(name): torch.tensor(np.asarray(given[name], dtype=np.float64).copy()) for name in given}
    n_rows, n_columns = _table_shape(model, n_observations, n_attributes, values)
    rng, joint = np.random.default_rng(seed), Joint(model, (n_rows, n_columns), 0.5, model.known)
    for name in values.keys() & joint.parameters.keys():
        _check_values(joint, name, values[name])
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(rng.integers(2**63)))
        values = joint.draw([name for name in joint.parameters if name not in values], values, n_rows)
    params = joint.suited.draw_discrete(values, n_rows, rng)
    ones = rng.random((n_rows, n_columns)) < joint.probability(params).numpy()
    return Simulation(BinaryMatrix(ones), {name: value.numpy() for name, value in params.items()})


def _check_values(joint: Joint, name: str, value: Tensor) -> None:
    parameter = joint.parameters[name]
    free, support = parameter.without_pinned(value), joint.prior_of(name, {}).support
    if support is not None and not support.check(free).all():
        raise ValueError(f"params[{name!r}] has values outside its range, {support}.")
    if not torch.allclose(parameter.with_pinned(free), value):
        raise ValueError(
            f"The last components of params[{name!r}] are pinned: set them to {parameter.pinned!r:.200}."
        )


def _table_shape(
    model: Statement, n_observations: int | None, n_attributes: int | None, values: Mapping[str, Tensor]
) -> tuple[int, int]:
    dims = {"memberships": ("observation", "component")} | {
        name: parameter.dims for name, parameter in model.parameters().items()
    }
    sizes = {"observation": n_observations, "component": model.n_components, "attribute": n_attributes}
    for profile in model.known.pinned or model.parameters()["profiles"].pinned:
        if isinstance(profile, tuple):
            if n_attributes not in (None, len(profile)):
                raise ValueError(f"fixed_profiles has {len(profile)} attributes. Leave out n_attributes.")
            sizes["attribute"] = len(profile)
    for name, value in values.items():
        if name not in dims:
            raise ValueError(f"{type(model).__name__} has no parameter {name!r}; it has {', '.join(dims)}.")
        for axis, size in zip(dims[name], value.shape, strict=False):
            if sizes[axis] is None:
                sizes[axis] = size
        expected = tuple(sizes[axis] for axis in dims[name])
        if tuple(value.shape) != expected:
            raise ValueError(
                f"params[{name!r}] has shape {tuple(value.shape)}, but its axes {dims[name]} need {expected}."
            )
    n_rows = whole_number("n_observations", sizes["observation"])
    return n_rows, whole_number("n_attributes", sizes["attribute"])
