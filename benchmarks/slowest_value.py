"""Whole `Gibbs()` fits: the slowest value's effective draws a second, learned priors included.

If BENCH_AGAINST names another checkout, such as a release's, it runs beside this one.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import gibbs_work
from .measuring import Row

SEEDS = ("0", "1", "2")
ROOT = Path(__file__).parents[1]


def measured(code: Path, case: str) -> list[dict[str, Any]]:
    command, environment = (
        [sys.executable, gibbs_work.__file__, case, *SEEDS],
        os.environ | {"PYTHONPATH": str(code)},
    )
    return list(map(json.loads, subprocess.check_output(command, cwd=code, env=environment).splitlines()))


def rate(fits: list[dict[str, Any]]) -> float:
    return sum(each["ess"] for each in fits) / sum(each["seconds"] for each in fits)


def run() -> Iterator[Row]:
    for case in gibbs_work.CASES:
        fits = measured(ROOT, case)
        row = {
            "Table": case,
            "Pass": f"{sum(each['passes'] for each in fits)} of {len(fits)}",
            "Seconds": f"{sum(each['seconds'] for each in fits) / len(fits):.1f}",
            "Effective draws a second": f"{rate(fits):.0f}",
            "Slowest": ", ".join(sorted({each["slowest"] for each in fits})),
        }
        if other := os.environ.get("BENCH_AGAINST"):
            theirs = rate(measured(Path(other), case))
            row |= {"The other checkout": f"{theirs:.0f}", "Ratio": f"{rate(fits) / theirs:.2f}"}
        yield row
