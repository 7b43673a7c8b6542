"""A chain's state as arrays and JSON, found by walking its attributes, so that no chain need list its own.

Restoring changes the values in a chain that has already been built. The file names no class to make.
"""

from typing import Any

import numpy as np

from .. import solvers
from ..solvers.blocks import Blocks
from ..solvers.contract import Arrays, Chain
from ..solvers.generic import Solver

#: A node of the outline is a kind and its content.
Node = list[Any]


class OtherChain(Exception):
    """The state is that of a chain that is made differently."""


def state_of(chain: Chain) -> tuple[Node, Arrays]:
    """The outline, and the arrays that it names. Its solver and its table are left out."""
    arrays: Arrays = {}
    names: dict[int, str] = {}
    seen: set[int] = set()

    def outline(value: Any) -> Node:
        if isinstance(value, np.ndarray | np.generic):
            name = names.setdefault(id(value), str(len(names)))
            arrays[name] = np.asarray(value)
            return ["array" if isinstance(value, np.ndarray) else "scalar", name]
        if value is None or isinstance(value, bool | int | float | str):
            return ["plain", value]
        if isinstance(value, np.random.Generator):
            return ["generator", value.bit_generator.state]
        if isinstance(value, list | tuple):
            return ["sequence", list(map(outline, value))]
        if isinstance(value, dict):
            return ["mapping", [[key, outline(item)] for key, item in value.items()]]
        if _has_state(value) and id(value) not in seen:
            seen.add(id(value))
            return [type(value).__name__, {name: outline(item) for name, item in vars(value).items()}]
        return ["constant", None]

    return outline(chain), arrays


def restore(chain: Chain, outline: Node, arrays: Arrays) -> None:
    """Give a chain, which has swept once, the saved state. After `OtherChain` it is of no further use."""

    def restored(present: Any, node: Node) -> Any:
        kind, content = node
        if kind == "constant":
            return present
        if kind in ("plain", "scalar"):
            return content if kind == "plain" else arrays[content][()]
        if kind == "array":
            # Kernels do not check their bounds, so an array of another rank must never reach them.
            _require(not isinstance(present, np.ndarray) or present.ndim == arrays[content].ndim)
            return arrays[content]
        if kind == "generator":
            _require(isinstance(present, np.random.Generator))
            present.bit_generator.state = content
            return present
        if kind == "sequence":
            old = list(present) if isinstance(present, list | tuple) else []
            items = list(map(restored, old + [None] * len(content), content))
            make = getattr(present, "_make", tuple if isinstance(present, tuple) else list)
            return make(items)
        if kind == "mapping":
            known = present if isinstance(present, dict) else {}
            return {key: restored(known.get(key), item) for key, item in content}
        _require(
            _has_state(present) and type(present).__name__ == kind and vars(present).keys() <= content.keys()
        )
        vars(present).update(
            {name: restored(vars(present).get(name), item) for name, item in content.items()}
        )
        return present

    restored(chain, outline)


def _has_state(value: Any) -> bool:
    is_ours = type(value).__module__.startswith(solvers.__name__)
    return is_ours and hasattr(value, "__dict__") and not isinstance(value, Solver | Blocks)


def _require(is_alike: bool) -> None:
    if not is_alike:
        raise OtherChain
