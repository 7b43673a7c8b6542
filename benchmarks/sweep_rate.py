"""An EM sweep's arithmetic, counted as 8 N T K operations, against a float32 matrix product's."""

import time
from collections.abc import Iterator
from functools import partial

import joblib
import numpy as np
import torch

from inference.runtime.backend import Backend
from inference.solvers import solver_for
from inference.solvers.contract import Ascent
from ppl_models import AspectBernoulli

from .measuring import Row, against, median_seconds

SHAPE, N_COMPONENTS, SIDE = (10_000, 1000), 32, 3000


def sweep_seconds(model: AspectBernoulli, data: object, n_sweeps: int) -> float:
    """The median time between two objectives of an ascent on every core: an E-step and an M-step."""
    solver, clock = solver_for(model.bind(data), backend=Backend(threads=joblib.cpu_count())), []
    ascent = Ascent(False, n_sweeps + 1, 1e-12, lambda _: clock.append(time.perf_counter()))
    solver.find_mode(solver.start(np.random.default_rng(0), 1), ascent)
    return float(np.median(np.diff(clock)))


def run() -> Iterator[Row]:
    model, square = AspectBernoulli(N_COMPONENTS), np.random.default_rng(0).random((SIDE, SIDE), np.float32)
    seconds = sweep_seconds(model, model.simulate(*SHAPE, seed=0).data, 60)
    ours = 8 * np.prod(SHAPE) * N_COMPONENTS / seconds / 1e9
    products = partial(np.matmul, square, square), partial(torch.matmul, *[torch.tensor(square)] * 2)
    peer = 2 * SIDE**3 / min(median_seconds(product, 5) for product in products) / 1e9
    yield against(
        f"One EM sweep, {SHAPE[0]:,} x {SHAPE[1]:,}, K = {N_COMPONENTS}",
        f"{1000 * seconds:.1f} ms, {ours:.0f} GFLOPS",
        f"{peer:.0f} GFLOPS (the faster of NumPy and torch)",
        ours / peer,
        0.7,
    )
