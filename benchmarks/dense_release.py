"""Dense tables under this code and under release 87c3e2b: seconds of processor time, on one thread."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from .measuring import Row, against
from .scale import ROOT, release


def measured(code: Path) -> dict[str, float]:
    command = [sys.executable, str(ROOT / "benchmarks/dense_work.py")]
    return json.loads(subprocess.check_output(command, cwd=code, env=os.environ | {"PYTHONPATH": str(code)}))


def run() -> Iterator[Row]:
    with release() as code:
        ours, old = measured(ROOT), measured(code)
    for work, seconds in ours.items():
        yield against(work, f"{seconds:.3g} s", f"{old[work]:.3g} s", old[work] / seconds, 1)
