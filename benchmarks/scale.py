"""A sparse table of 200,000 x 5,000 with 1% ones, K = 10: whole fits, and the growth of a sweep with N."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from inference import EM, SVI
from ppl_models import AspectBernoulli, BinaryMatrix

from .measuring import Row, in_new_process, quiet_fit, timed
from .sweep_rate import sweep_seconds

N_ROWS, N_COLUMNS, DENSITY, BLOCK = 200_000, 5000, 0.01, 1000
MODEL = AspectBernoulli(10)


def sparse_table(n_rows: int) -> sparse.csr_array:
    rng = np.random.default_rng(0)
    profiles = rng.beta(0.2, 0.2 / DENSITY - 0.2, (MODEL.n_components, N_COLUMNS)).astype(np.float32)
    blocks = []
    for _ in range(n_rows // BLOCK):
        ones = rng.dirichlet(np.full(MODEL.n_components, 0.2), BLOCK).astype(np.float32) @ profiles
        blocks.append(sparse.csr_array(rng.random(ones.shape, np.float32) < ones))
    return sparse.vstack(blocks, format="csr")


def peak_gigabytes() -> float:
    # getrusage would report the parent's peak, which a spawned process inherits.
    kibibytes = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return int(kibibytes) * 1024 / 1e9


def whole_fit(method: Any) -> str:
    return cost_of(*timed(quiet_fit, MODEL, sparse_table(N_ROWS), method))


def cost_of(result: Any, seconds: float) -> str:
    outcome = "converged" if result.run.converged else "not converged"
    return f"{seconds:.0f} s, {peak_gigabytes():.2f} GB at the process's peak, {outcome}"


def run() -> Iterator[Row]:
    small, large = (sweep_seconds(MODEL, BinaryMatrix(sparse_table(n)), 8) for n in (N_ROWS // 10, N_ROWS))
    growth = f"{small:.3f} s and {large:.2f} s: {large / small:.1f} times"
    yield {
        "Work": "An EM sweep of 20,000 and of 200,000 rows",
        "Result": growth,
        "Target": "at most 13 times",
    }
    for work, method in {"`EM()`": EM(), "`SVI()`": SVI()}.items():
        yield {"Work": work, "Result": in_new_process(whole_fit, method), "Target": "under 2 GB"}
