"""MCMM's compiled gradient against torch autograd, and its `Gibbs` against Pyro's NUTS."""

import statistics
import time
import warnings
from collections.abc import Callable
from typing import Any

import joblib
import numpy as np
import torch

from inference import NUTS, ConvergenceWarning, Gibbs, fit
from inference.convergence import ess_bulk
from inference.runtime.backend import Backend
from inference.solvers import solver_for
from ppl_models import MCMM, BinaryMatrix, datasets
from ppl_models.model import cells_from_codes

GRADIENT_ROUNDS = 5
# Each sampler warms up for as long as it draws. NUTS is kept short, since a draw takes it about a second.
GIBBS_DRAWS, NUTS_DRAWS = 1000, 60


def _seconds(work: Callable[[], Any], repeats: int) -> float:
    """The mean wall time of a call, after one that is not timed."""
    work()
    began = time.perf_counter()
    for _ in range(repeats):
        work()
    return (time.perf_counter() - began) / repeats


def _gradient() -> dict[str, Any]:
    """Both sides work in float32 on every core. The peer is the model's own formula."""
    model, data = MCMM(14), datasets.local("digits_mfeat")
    solver = solver_for(model, data, Backend(threads=joblib.cpu_count()))
    start = solver.start(np.random.default_rng(0))
    params = {name: torch.tensor(start[name], dtype=torch.float32, requires_grad=True) for name in start}
    codes = data.codes()
    x = cells_from_codes(codes, torch.float32)
    rounds = [
        (
            _seconds(lambda: solver.log_likelihood(params, codes).backward(), 100),
            _seconds(lambda: model.row_log_likelihood(params, x).sum().backward(), 4),
        )
        for _ in range(GRADIENT_ROUNDS)
    ]
    ours, peer = map(statistics.median, zip(*rounds, strict=True))
    return {
        "work": "MCMM objective and gradient, digits_mfeat, K = 14",
        "ours": f"{1000 * ours:.1f} ms",
        "peer": f"{1000 * peer:.0f} ms (torch autograd)",
        "ratio": peer / ours,
        "target": 30.0,
    }


def _effective_rate(sampler: type[Gibbs] | type[NUTS], n_draws: int, data: BinaryMatrix) -> float:
    """The median bulk ESS of all values for each second of a whole one-chain fit, under fixed priors."""
    model = MCMM(6).with_priors(data.density)
    with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
        fit(model, data, sampler(1, 0, 1), seed=0, progress=False, n_jobs=1)
        began = time.perf_counter()
        result = fit(model, data, sampler(1, n_draws, n_draws), seed=0, progress=False, n_jobs=1)
        seconds = time.perf_counter() - began
    values = [draws.to_numpy().reshape(1, n_draws, -1) for draws in result.posterior.values()]
    return float(np.nanmedian(ess_bulk(np.concatenate(values, axis=2)))) / seconds


def _sampling() -> dict[str, Any]:
    data = datasets.squares(copies=20, flip=0.1)
    ours, peer = _effective_rate(Gibbs, GIBBS_DRAWS, data), _effective_rate(NUTS, NUTS_DRAWS, data)
    return {
        "work": "MCMM Gibbs, noisy squares, K = 6, one chain",
        "ours": f"{ours:.0f} effective draws/s",
        "peer": f"{peer:.2f} effective draws/s (Pyro's NUTS)",
        "ratio": ours / peer,
        "target": 100.0,
    }


def run() -> list[dict[str, Any]]:
    return [_gradient(), _sampling()]


if __name__ == "__main__":
    print(*run(), sep="\n")
