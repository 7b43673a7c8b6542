"""Messages that name an option, which Python spells ``header=False`` and the command line ``--no-header``."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Option(NamedTuple):
    """An argument by its name in Python, with the value that a message speaks of, if any."""

    name: str
    value: Any = ...

    def __str__(self) -> str:
        return self.name if self.value is ... else f"{self.name}={self.value!r}"


class Message:
    """Pieces of text, options and other messages. As text it is spelled for Python."""

    def __init__(self, *parts: "str | Option | Message") -> None:
        self.parts: tuple[str | Option, ...] = tuple(
            piece for part in parts for piece in (part.parts if isinstance(part, Message) else [part])
        )

    @property
    def options(self) -> tuple[Option, ...]:
        return tuple(part for part in self.parts if isinstance(part, Option))

    def spelled(self, spell: Callable[[Option], str]) -> str:
        return "".join(spell(part) if isinstance(part, Option) else part for part in self.parts)

    def __str__(self) -> str:
        return self.spelled(str)


class _Raised(Message, Exception):
    def __init__(self, *parts: str | Option | Message) -> None:
        super().__init__(*parts)
        # Code that catches an exception expects its whole text as the one argument.
        self.args = (str(self),)


class OptionError(_Raised, ValueError):
    """Bad input whose cause or remedy is an option: ``OptionError("Set ", Option("header", False), ".")``."""


class Breakdown(_Raised, FloatingPointError):
    """A numerical failure that an option may mend."""


class OptionWarning(_Raised, UserWarning):
    """A doubt that an option settles."""
