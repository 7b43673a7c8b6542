"""What the benchmarks share: clocks, quiet fits, scores and the form of a comparison."""

import statistics
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import numpy as np

from inference import ConvergenceWarning, Fit, Gibbs, fit
from ppl_models import Model

from .sparse_work import peak_gigabytes

Row = dict[str, Any]
#: The default's posterior, for the figures that need many fits and no intervals of single values.
ONE_CHAIN = Gibbs(1, 100, 300, thin=1)


def timed(work: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    began = time.perf_counter()
    return work(*arguments, **options), time.perf_counter() - began


def median_seconds(work: Callable[[], Any], repeats: int) -> float:
    """After one call that is not timed."""
    work()
    return statistics.median(timed(work)[1] for _ in range(repeats))


def quiet_fit(model: Model, data: Any, method: Any, seed: int = 0, **options: Any) -> Fit:
    with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
        return fit(model, data, method, seed=seed, progress=False, **options)


def in_new_process(work: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def cost_of(result: Fit, seconds: float) -> str:
    outcome = "converged" if result.run.converged else "not converged"
    return f"{seconds:.0f} s, {peak_gigabytes():.2f} GB at the process's peak, {outcome}"


def log_loss(codes: np.ndarray, ones: Any, cells: Any = ...) -> float:
    """The mean negative log probability of the chosen cells, given P(x = 1) for all."""
    ones = np.asarray(ones, np.float64)
    return float(-np.log(np.where(codes == 1, ones, 1 - ones)[cells].clip(1e-12, 1)).mean())


def against(work: str, ours: str, peer: str, ratio: float, target: float | None) -> Row:
    verdict = "" if target is None else f"{target:g}" + (", missed" if ratio < target else "")
    return {"Work": work, "Ours": ours, "Peer": peer, "Ratio": f"{ratio:,.3g}", "Target": verdict}
