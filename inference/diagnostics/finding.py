"""One thing that a check has to say."""

from collections.abc import Iterable

from ppl_models.errors import Message, Option


class Finding(Message):
    def __init__(self, is_problem: bool, *parts: str | Option | Message) -> None:
        super().__init__(*parts)
        self.is_problem = is_problem


def listed(noun: str, labels: Iterable[object]) -> str:
    """Such as "component 2", or "components 0, 1 and 4"."""
    *others, last = map(str, labels)
    return f"{noun}s {', '.join(others)} and {last}" if others else f"{noun} {last}"
