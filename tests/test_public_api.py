"""Programs written against a release must keep working: public_api.txt may only gain lines and options.

After adding to the API, renew the file with ``python tests/test_public_api.py > tests/public_api.txt``.
"""

import inspect
from dataclasses import fields, is_dataclass
from functools import cached_property
from pathlib import Path

import typer.main

import inference
import ppl_models
from inference.cli.commands import app
from inference.diagnostics import Diagnostics
from inference.posterior.run import Run
from ppl_models.simulation import Simulation

# Users get these from calls, and never make them.
RETURNED = (inference.Fit, Diagnostics, Run, Simulation)


def signature(function):
    found = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in found.parameters.values() if each.name != "self"]
    return str(inspect.Signature(bare))


def members(path, kind):
    own = [base for base in kind.__mro__ if base.__module__.split(".")[0] in ("inference", "ppl_models")]
    names = {name for base in own for name in vars(base)}
    names |= {field.name for field in fields(kind)} if is_dataclass(kind) else set()
    for name in sorted(name for name in names if name == "__call__" or not name.startswith(("_", "set_"))):
        member = getattr(kind, name, None)
        is_method = callable(member) and not isinstance(member, property | cached_property)
        yield f"{path}.{name}{signature(member) if is_method else ''}"


def public_api():
    for module in ppl_models, ppl_models.datasets, inference, inference.plots:
        for name in module.__all__:
            path, thing = f"{module.__name__}.{name}", getattr(module, name)
            if thing in RETURNED or inspect.ismodule(thing) or thing is inference.ConvergenceWarning:
                yield path
                continue
            yield path + signature(thing)
            if inspect.isclass(thing):
                yield from members(name, thing)
    for kind in RETURNED:
        yield from members(kind.__name__, kind)
    for name, command in typer.main.get_command(app).commands.items():
        for option in command.params:
            yield f"ppl-models {name} {' '.join(option.opts + option.secondary_opts)}"


def test_the_public_names_and_signatures_are_the_pinned_ones():
    assert list(public_api()) == Path(__file__).with_name("public_api.txt").read_text().splitlines()


if __name__ == "__main__":
    print(*public_api(), sep="\n")
