"""One thing that a check has to say."""

from collections.abc import Iterable
from typing import NamedTuple


class Finding(NamedTuple):
    is_problem: bool
    text: str


def listed(noun: str, labels: Iterable[object]) -> str:
    """Such as "component 2", or "components 0, 1 and 4"."""
    *others, last = map(str, labels)
    return f"{noun}s {', '.join(others)} and {last}" if others else f"{noun} {last}"
