"""Errors and warnings in the command line's own terms, with no traceback."""

import io
import shlex
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, get_type_hints

import typer

from .options import Group, Switch, Texts

if TYPE_CHECKING:
    from ppl_models.errors import Option

BAD_INPUT = 1
INTERRUPTED = 130

_KINDS = {name: kind for group in Group.__subclasses__() for name, kind in get_type_hints(group).items()}
_FLAGS = {
    name: "--" + name.replace("_", "-") for name in (*_KINDS, "seed", "image_shape", "detection", "interval")
} | {"n_components": "--components", "n_jobs": "--jobs"}
#: What stands on the command line for a call in Python.
_CALLS = {
    "Gibbs": "--method gibbs",
    "RepeatVisits": "--site",
    "denoise": "ppl-models denoise",
    "stability(result)": "components.csv",
}


def flag(name: str) -> str:
    return _FLAGS[name]


def as_typed(option: "Option") -> str:
    """An option as it is typed in a shell, or as in Python if the command line has none like it."""
    name, value = option
    if name not in _FLAGS:
        return _CALLS.get(name, str(option))
    if value is ...:
        return flag(name)
    if value is None:
        return f"no {flag(name)}"
    if _KINDS.get(name) == Switch:
        return flag(name) if value else f"--no-{flag(name)[2:]}"
    if name in ("separator", "split"):
        value = {"\t": "tab", " ": "space"}.get(value, value)
    items = value if isinstance(value, list | tuple) else [value]
    words = [str(item).lower() if isinstance(item, bool) else str(item) for item in items]
    each = words if _KINDS.get(name) == Texts else [",".join(words)]
    return " ".join(f"{flag(name)} {shlex.quote(word)}" for word in each) or f"no {flag(name)}"


def spelled(message: object) -> str:
    """The text of an error, a warning or other advice, with any options that it names as they are typed."""
    from ppl_models.errors import Message

    return message.spelled(as_typed) if isinstance(message, Message) else str(message)


@contextmanager
def in_typed_words() -> Iterator[None]:
    """Have a report spell options as they are typed."""
    from ..reporting.blocks import SPELLING

    token = SPELLING.set(as_typed)
    try:
        yield
    finally:
        SPELLING.reset(token)


def say(text: object) -> None:
    """Write to standard error, which leaves standard output for results."""
    print(text, file=sys.stderr)


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    say(f"Warning: {spelled(message)}")


@contextmanager
def plain_messages() -> Iterator[None]:
    """Turn bad input into one message and a non-zero status. Faults of the program keep their traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # As on standard error, a label that the console cannot show is escaped.
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        # The diagnostics, which are printed, say the same.
        warnings.filterwarnings("ignore", "The fit did not converge")
        try:
            yield
        except BrokenPipeError:
            # typer ends quietly when a reader such as `head` has had enough.
            raise
        except KeyboardInterrupt as stop:
            say(f"Interrupted. {stop}".strip())
            raise typer.Exit(INTERRUPTED) from None
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            say(f"Error: {place}{error.strerror or error}")
            raise typer.Exit(BAD_INPUT) from None
        except (ValueError, FloatingPointError, MemoryError) as error:
            say(f"Error: {spelled(error) or 'The memory ran out.'}")
            raise typer.Exit(BAD_INPUT) from None
