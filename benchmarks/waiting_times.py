"""Seconds that a user waits: for default fits, for the first call of all, and for the command's help."""

import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from inference import EM, MAP, SVI
from ppl_models import MCMM, AspectBernoulli, datasets

from .measuring import Row, median_seconds, quiet_fit, timed

SMALL_FIT = (
    "from inference import EM, fit; from ppl_models import {0}; "
    "fit({0}(3), {0}(3).simulate(60, 30, seed=0).data, {1}, seed=0, progress=False)"
)


def row(work: str, seconds: float, limit: float | None = None) -> Row:
    target = "" if limit is None else f"under {limit:g}" + (", missed" if seconds >= limit else "")
    return {"Work": work, "Seconds": f"{seconds:.2g}" if seconds < 10 else f"{seconds:.0f}", "Target": target}


def default_fits() -> Iterator[Row]:
    fits = [
        (name, AspectBernoulli(size), data, method)
        for name, size, data in (
            ("paleo_501x139", 5, datasets.paleo("501x139")),
            ("news4_400x100", 5, datasets.newsgroups("400x100")),
        )
        for method in (None, EM(), SVI())
    ]
    fits += [
        ("squares", MCMM(6), datasets.squares(), MAP()),
        ("noisy squares", MCMM(6), datasets.squares(copies=20, flip=0.1), MAP()),
        ("letters", MCMM(14), datasets.letters(), MAP()),
    ]
    for name, model, data, method in fits:
        how = type(method).__name__ if method else "default"
        work = f"{name}, {type(model).__name__}({model.n_components}), {how}"
        yield row(work, median_seconds(partial(quiet_fit, model, data, method), 1), 20)


def first_calls() -> Iterator[Row]:
    # An installed package has its bytecode.
    kept = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    for model, method in ("AspectBernoulli", "None"), ("AspectBernoulli", "EM(draws=0)"), ("MCMM", "None"):
        with TemporaryDirectory() as cache:
            command = [sys.executable, "-W", "ignore", "-c", SMALL_FIT.format(model, method)]
            script = partial(subprocess.run, command, env=kept | {"NUMBA_CACHE_DIR": cache}, check=True)
            work = f"A script that fits {model} to 60 x 30 cells, method {method}"
            yield row(f"{work}: the first run, which compiles", timed(script)[1], 8)
            yield row("The same script on later runs", median_seconds(script, 3), 3)
    alone = partial(
        subprocess.run, [sys.executable, "-c", "import pyro, xarray, numba"], env=kept, check=True
    )
    yield row("A script that only imports Pyro, xarray and numba", median_seconds(alone, 3))


def run() -> Iterator[Row]:
    yield from default_fits()
    yield from first_calls()
    command = [Path(sys.executable).with_name("ppl-models"), "--help"]
    show_help = partial(subprocess.run, command, check=True, capture_output=True)
    yield row("`ppl-models --help`", median_seconds(show_help, 5), 1)
