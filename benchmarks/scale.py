"""Sweeps of nearly empty tables, against tomotopy, and as the table grows."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from .measuring import Row
from .sparse_work import Figures

#: On a busy machine, set BENCH_CLOCK=processor and BENCH_CORES=1.
CLOCK = os.environ.get("BENCH_CLOCK", "wall")


def measured(name: str) -> Figures:
    command = [sys.executable, "-m", "benchmarks.sparse_work", name]
    return json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[1]))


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
    yield compared(
        "An EM sweep of retail, with ten times the columns and without",
        measured("wide_retail_sweep"),
        measured("retail_sweep"),
        "at most 2",
    )
    yield compared(
        "A Gibbs sweep of retail: this and tomotopy's LDA",
        measured("gibbs_sweep"),
        measured("tomotopy_sweep"),
        "at most 3",
    )
