"""Default Gibbs against release 87c3e2b: the slowest value's effective draws a second of processor time."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .measuring import Row, against
from .scale import ROOT, release


def measured(code: Path, *arguments: str) -> dict[str, Any]:
    command = [sys.executable, str(ROOT / "benchmarks/gibbs_work.py"), *arguments]
    return json.loads(subprocess.check_output(command, cwd=code, env=os.environ | {"PYTHONPATH": str(code)}))


def shown(figures: dict[str, Any]) -> str:
    return f"{figures['ess']:.0f} in {figures['seconds']:.0f} s, {'passes' if figures['passes'] else 'fails'}"


def run() -> Iterator[Row]:
    with release() as code:
        for name in "paleo_273x202", "paleo_501x139":
            ours, old = (measured(each, name, "4", "absence") for each in (ROOT, code))
            ratio = ours["ess"] / ours["seconds"] / (old["ess"] / old["seconds"])
            yield against(f"{name}, K = 4, phantom pinned", shown(ours), shown(old), ratio, 8)
        ours, old = (measured(each, "paleo_501x139", "5") for each in (ROOT, code))
        yield against(
            "paleo_501x139, K = 5: time", shown(ours), shown(old), old["seconds"] / ours["seconds"], 2
        )
