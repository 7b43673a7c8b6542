"""Errors and warnings in the command line's own terms, with no traceback."""

import ast
import io
import re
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
_SWITCHES = ("header", "transpose", "use_prior", "compiled", "quotes")
_TEXT = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
# Quoted labels and paths are matched first, so that they pass through as they are.
_ARGUMENT = re.compile(
    rf"\b(?P<lead>[Ss]et )?(?P<repeated>\w+)=(?P<items>\[{_TEXT}(?:, {_TEXT})*\])|"
    r"""(?<!\w)'[^']*'|"[^"]*"|\S*[/\\]\S*|[\w-]+\.\w+|--\S+"""
    r"|(?P<verb>\b(?:[Ss]et|[Rr]aise|[Cc]heck|[Cc]orrect|setting|in(?= metadata\b| columns;)) )?"
    r"\b(?P<name>\w+)(?:=(?P<value>'[^']*'|\w+(?:\.\d+)?)|(?P<subject>(?= must | applies )))?"
)


def flag(name: str) -> str:
    return _FLAGS[name]


def as_typed(option: "Option") -> str:
    """An option as it is typed in a shell, or as in Python if the command line has none like it."""
    name, value = option
    if name not in _FLAGS:
        return str(option)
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

    return message.spelled(as_typed) if isinstance(message, Message) else with_flags(str(message))


def with_flags(message: str) -> str:
    """Respell the API's arguments as options: "Set header=False" becomes "Set --no-header"."""

    def respell(found: re.Match[str]) -> str:
        if found["repeated"] in _FLAGS:
            items = ast.literal_eval(found["items"])
            options = (f"{flag(found['repeated'])} {shlex.quote(item)}" for item in items)
            return (found["lead"] or "") + " ".join(options)
        name, value, verb = found["name"], found["value"], found["verb"] or ""
        is_argument = value or verb or found["subject"] is not None or "_" in (name or "")
        if name not in _FLAGS or not is_argument:
            return found[0]
        if name in _SWITCHES and value in ("True", "False"):
            return verb + (flag(name) if value == "True" else f"--no-{flag(name)[2:]}")
        value = value.lower() if value in ("True", "False") else value
        return verb + flag(name) + (f" {value}" if value else "")

    return _ARGUMENT.sub(respell, message)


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
