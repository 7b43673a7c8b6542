"""Errors and warnings in the command line's own terms, with no traceback."""

import ast
import io
import re
import shlex
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

import typer

from .options import Group

BAD_INPUT = 1
INTERRUPTED = 130

_FLAGS = {
    field.name: "--" + field.name.replace("_", "-")
    for group in Group.__subclasses__()
    for field in fields(group)
} | {"n_components": "--components", "n_jobs": "--jobs", "seed": "--seed", "image_shape": "--image-shape"}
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
    say(f"Warning: {with_flags(str(message))}")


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
            say(f"Error: {with_flags(str(error) or 'The memory ran out.')}")
            raise typer.Exit(BAD_INPUT) from None
