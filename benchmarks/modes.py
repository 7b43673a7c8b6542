"""What default Gibbs says of real tables and of noise: its verdict, and how many components are stable."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from inference import EM, Fit, Gibbs, stability
from ppl_models import AspectBernoulli, BinaryMatrix, datasets

from .measuring import Row, quiet_fit

CASES = (
    ("news4_400x100", 5),
    ("paleo_501x139", 5),
    ("paleo_526x296", 6),
    ("parliament", 8),
    ("news4_400x100", 8),
    ("paleo_501x139", 12),
)
VERDICTS = {
    "different modes": "Rival modes",
    "mix slowly": "Slow mixing",
    "explain nothing": "No structure",
    "too extreme": "Stretched profiles",
    "are empty": "Empty components",
}


def verdict(result: Fit) -> str:
    problems = " ".join(result.diagnostics().problems)
    known = [label for words, label in VERDICTS.items() if words in problems]
    return ", ".join(known) or ("Another problem" if problems else "Passes")


def noise_like(data: BinaryMatrix) -> np.ndarray:
    """Each column shuffled by itself."""
    return np.random.default_rng(0).permuted(data.codes(), axis=0)


def judged(name: str, data: Any, size: int) -> Row:
    began = time.process_time()
    result = quiet_fit(AspectBernoulli(size), data, Gibbs())
    seconds, run = time.process_time() - began, result.run
    return {
        "Table": name,
        "K": size,
        "Verdict": verdict(result),
        "R-hat, with the priors'": f"{run.max_r_hat:.3f}, {run.priors_r_hat:.3f}",
        "Sweeps a draw": run.thin,
        "Stable over chains": stability(result)["stable"].sum(),
        "Over EM's restarts": stability(quiet_fit(AspectBernoulli(size), data, EM(draws=0)))["stable"].sum(),
        "Processor time": f"{seconds:.0f} s",
    }


def run() -> Iterator[Row]:
    for name, size in CASES:
        yield judged(name, datasets.local(name), size)
    yield judged("aravo, each column shuffled", noise_like(datasets.local("aravo")), 4)
