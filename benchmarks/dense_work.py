"""Our side of the dense speed benchmarks, under this code or a release's. It prints one line of JSON.

It imports only what release 87c3e2b has too. Times are the processor's, on one thread.
"""

import json
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from inference import EM, MAP, SVI, fit
from inference.solvers import solver_for
from inference.solvers.contract import Ascent
from ppl_models import MCMM, AspectBernoulli, datasets

quiet_fit = partial(fit, progress=False, n_jobs=1)


def between_reports(work: Callable[[Callable[..., None]], Any]) -> float:
    clock: list[float] = []
    work(lambda *_: clock.append(time.process_time()))
    return float(np.median(np.diff(clock)))


def whole_fit(model: Any, data: Any, method: Any, n_seeds: int = 1) -> float:
    quiet_fit(model, data.take(slice(0, 30)), SVI(5, draws=2) if isinstance(method, SVI) else method, seed=0)

    def work(report: Callable[..., None]) -> None:
        report()
        for seed in range(n_seeds):
            report(quiet_fit(model, data, method, seed=seed))

    return between_reports(work)


def em_sweep() -> float:
    solver = solver_for(model := AspectBernoulli(32), model.simulate(10_000, 1000, seed=0).data)
    start = solver.start(np.random.default_rng(0), 1)
    return between_reports(lambda report: solver.find_mode(start, Ascent(False, 20, 1e-12, report)))


def mcmm_gradient() -> float:
    solver = solver_for(MCMM(14), data := datasets.local("digits_mfeat"))
    start, codes = solver.start(np.random.default_rng(0)), data.codes()
    params = {name: torch.tensor(start[name], dtype=torch.float32, requires_grad=True) for name in start}
    return between_reports(
        lambda report: [report(solver.log_likelihood(params, codes).backward()) for _ in range(100)]
    )


def svi_step(model: Any) -> float:
    data = (model := model.with_priors(0.5)).simulate(2000, 500, seed=0).data
    return between_reports(
        lambda report: quiet_fit(model, data, SVI(50, 2000, 0, restarts=1, callback=report), seed=0)
    )


def seconds() -> dict[str, float]:
    likeliest, fossils = EM(restarts=1, draws=0, use_prior=False), datasets.local("paleo_501x139")
    simulated = AspectBernoulli(10).simulate(10_000, 1000, seed=0).data
    return {
        "An EM sweep, 10,000 x 1,000, K = 32": em_sweep(),
        "Maximum likelihood, 10,000 x 1,000, K = 10": whole_fit(AspectBernoulli(10), simulated, likeliest, 3),
        "The same, digits_mfeat, K = 15": whole_fit(
            AspectBernoulli(15), datasets.local("digits_mfeat"), likeliest, 3
        ),
        "MCMM's objective and gradient, digits_mfeat, K = 14": mcmm_gradient(),
        "An `SVI` step, 2,000 x 500, K = 10, Aspect Bernoulli": svi_step(AspectBernoulli(10)),
        "The same for MCMM": svi_step(MCMM(10)),
        "`EM()` on paleo_501x139, K = 4": whole_fit(AspectBernoulli(4), fossils, EM()),
        "`SVI()`, the same": whole_fit(AspectBernoulli(4), fossils, SVI()),
        "MCMM's `MAP()` on the noisy squares": whole_fit(
            MCMM(6), datasets.squares(copies=20, flip=0.1), MAP()
        ),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    print(json.dumps(seconds()))
