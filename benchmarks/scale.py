"""Sweeps of nearly empty tables, against release 87c3e2b and tomotopy, and as the table grows."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .measuring import Row
from .sparse_work import Figures

ROOT, RELEASE = Path(__file__).parents[1], "87c3e2b"
#: On a busy machine, set BENCH_CLOCK=processor and BENCH_CORES=1.
CLOCK = os.environ.get("BENCH_CLOCK", "wall")


@contextmanager
def release() -> Iterator[Path]:
    """The folder that PPL_MODELS_RELEASE names, or else a copy from this repository's history."""
    if given := os.environ.get("PPL_MODELS_RELEASE"):
        yield Path(given)
        return
    with tempfile.TemporaryDirectory() as folder:
        files = subprocess.check_output(["git", "archive", RELEASE, "inference", "ppl_models"], cwd=ROOT)
        subprocess.run(["tar", "x", "-C", folder], input=files, check=True)
        yield Path(folder)


def measured(name: str, code: Path = ROOT) -> Figures:
    command, settings = [sys.executable, ROOT / "benchmarks/sparse_work.py", name], {"PYTHONPATH": str(code)}
    return json.loads(subprocess.check_output(command, cwd=code, env=os.environ | settings))


def compared(work: str, one: Figures, other: Figures, target: str = "") -> Row:
    first, second = (
        ", ".join(
            [
                f"{each[CLOCK]:.3g} s",
                *(f"{name} {each[name]:.5g}" for name in ("loss", "recall") if name in each),
            ]
        )
        + ", not converged" * (not each.get("converged", True))
        for each in (one, other)
    )
    return {
        "Work": work,
        "First": first,
        "Second": second,
        "Ratio": f"{one[CLOCK] / other[CLOCK]:.3g}",
        "Target": target,
    }


def run() -> Iterator[Row]:
    usual = measured("simulated_sweep")
    yield compared(
        "An EM sweep at 1% ones: 200,000 and 20,000 rows", usual, measured("short_sweep"), "at most 13"
    )
    yield compared(
        "The same, 50,000 and 5,000 columns, of which 5,000 have ones",
        measured("wide_sweep"),
        usual,
        "at most 2",
    )
    ours = measured("retail_sweep")
    with release() as code:
        yield compared(
            "An EM sweep of retail: the release and this", measured("retail_sweep", code), ours, "at least 30"
        )
    yield compared(
        "The same, with ten times the columns and without", measured("wide_retail_sweep"), ours, "at most 2"
    )
    yield compared(
        "A Gibbs sweep of retail: this and tomotopy's LDA",
        measured("gibbs_sweep"),
        measured("tomotopy_sweep"),
        "at most 3",
    )
