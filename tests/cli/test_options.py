import subprocess
import sys

import pytest


@pytest.mark.parametrize("arguments", [["--help"], ["fit", "--help"]])
def test_help_imports_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "inference.cli", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip().split(".")[0] for line in done.stderr.splitlines()}
    assert "Usage" in done.stdout
    assert "typer" in imported
    assert not imported & {"numpy", "pandas", "torch", "numba", "matplotlib", "ppl_models"}
