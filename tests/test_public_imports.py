"""Tests go through public calls, except for those of solvers and kernels."""

import ast
from importlib import import_module
from pathlib import Path

TESTS = Path(__file__).parent
PUBLIC = ("ppl_models", "ppl_models.datasets", "ppl_models.priors", "inference", "inference.plots")


def imported(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (prefix + alias.name for alias in node.names)


def is_exempt(path):
    """The folders under releases are frozen."""
    top, *below = path.relative_to(TESTS).parts
    return top in ("solvers", "kernels") or (top == "releases" and len(below) > 1)


def test_only_tests_of_solvers_and_kernels_import_private_names():
    public = {*PUBLIC, *(f"{module}.{name}" for module in PUBLIC for name in import_module(module).__all__)}
    private = [
        f"{path.relative_to(TESTS)}: {name}"
        for path in TESTS.rglob("*.py")
        if not is_exempt(path)
        for name in imported(path)
        if name.partition(".")[0] in PUBLIC and name not in public
    ]
    assert private == []
