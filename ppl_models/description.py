"""A model as plain data, for saved fits and checkpoints."""

import inspect
import json
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import pyro.distributions as dist
from torch import Tensor, tensor

from .model import Model
from .parameter import Prior

#: Stands for an argument that plain data cannot hold.
NOT_SAVED = "<not saved>"
PYRO = dist.__name__
KEYS = {"module", "class", "arguments"}


def described(value: Any) -> Any:
    """As it comes back from JSON. A model, a prior or a Pyro distribution is its class and its arguments."""
    return json.loads(json.dumps(value, default=_plain))


def _plain(value: Any) -> Any:
    kind = type(value)
    if isinstance(value, Model | Prior) and is_dataclass(value):
        names = [each.name for each in fields(value) if each.init and each.name != "setting"]
        module = kind.__module__
    elif isinstance(value, dist.Distribution) and getattr(dist, kind.__name__, None) is kind:
        names, module = [each for each in inspect.signature(kind).parameters if each != "validate_args"], PYRO
    else:
        return value.tolist() if isinstance(value, np.generic | Tensor) else NOT_SAVED
    arguments = {name: getattr(value, name.replace("_distribution", "_dist"), NOT_SAVED) for name in names}
    return {"module": module, "class": kind.__qualname__, "arguments": arguments}


def is_whole(description: Any) -> bool:
    return NOT_SAVED not in json.dumps(description)


def rebuilt(saved: Any) -> Any:
    """The reverse of `described`, with tuples for lists. Raises LookupError for a class that is not defined.

    Importing a module that a file names would run its code, so only classes already defined are found.
    """
    if isinstance(saved, list):
        return tuple(map(rebuilt, saved))
    if not isinstance(saved, dict):
        return saved
    if saved.keys() != KEYS:
        return {name: rebuilt(value) for name, value in saved.items()}
    arguments = rebuilt(saved["arguments"])
    if saved["module"] == PYRO:
        laws = {name: kind for name, kind in vars(dist).items() if isinstance(kind, type)}
        laws = {name: kind for name, kind in laws.items() if issubclass(kind, dist.Distribution)}
        tensors = {name: tensor(each) for name, each in arguments.items() if isinstance(each, float | tuple)}
        return laws[saved["class"]](**arguments | tensors)
    namesakes = [
        kind for kind in _subclasses(Model) + _subclasses(Prior) if kind.__qualname__ == saved["class"]
    ]
    return sorted(namesakes, key=lambda kind: kind.__module__ == saved["module"])[-1](**arguments)


def _subclasses(base: Any) -> list[type]:
    return [each for child in base.__subclasses__() for each in (child, *_subclasses(child))]
