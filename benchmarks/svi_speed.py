"""One step of `SVI` against one of Pyro's SVI on the plain program, with AutoNormal and Adam."""

import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyro
import torch
from pyro.infer import Trace_ELBO, TraceEnum_ELBO
from pyro.infer.autoguide import AutoNormal

from inference import SVI
from ppl_models import MCMM, AspectBernoulli, Model

from .mcmm_gradient import formulas
from .measuring import Row, against, quiet_fit

SHAPE, N_COMPONENTS, TARGET = (2000, 500), 10, 10.0
OUR_STEPS, PLAIN_STEPS, WARM_UP = 100, 7, 2


def _median_step(clock: list[float]) -> float:
    return statistics.median(np.diff(clock)[WARM_UP:])


def _our_step(model: Model, x: torch.Tensor) -> float:
    """The time between callbacks, with every row in every step."""
    clock: list[float] = []
    method = SVI(
        WARM_UP + OUR_STEPS, len(x), 0, restarts=1, callback=lambda *_: clock.append(time.perf_counter())
    )
    quiet_fit(model, x, method)
    return _median_step(clock)


def _plain_step(program: Callable[..., None], elbo: Any, x: torch.Tensor) -> float:
    with pyro.get_param_store().scope(), pyro.validation_enabled(False):
        guide = AutoNormal(pyro.poutine.block(program, hide=["aspect"]))
        svi = pyro.infer.SVI(program, guide, pyro.optim.Adam({"lr": 0.1}), elbo)
        clock = [time.perf_counter()]
        for _ in range(WARM_UP + PLAIN_STEPS):
            svi.step(x)
            clock.append(time.perf_counter())
    return _median_step(clock)


def run() -> Iterator[Row]:
    aspects = AspectBernoulli(N_COMPONENTS, profile_prior=(0.5, 0.5), membership_prior=0.1)
    causes = MCMM(N_COMPONENTS, profile_prior=0.5, membership_prior=(0.2, 0.8))
    plain_programs = {
        aspects: ({"enumerated aspects": aspects.enumerated}, TraceEnum_ELBO(max_plate_nesting=2)),
        causes: (formulas(causes), Trace_ELBO(max_plate_nesting=1)),
    }
    for model, (programs, elbo) in plain_programs.items():
        x = torch.tensor(model.simulate(*SHAPE, seed=0).data.codes(), dtype=torch.float32)
        work = f"One SVI step, {type(model).__name__}, {SHAPE[0]:,} x {SHAPE[1]}, K = {N_COMPONENTS}"
        ours = _our_step(model, x)
        for label, program in programs.items():
            peer, target = _plain_step(program, elbo, x), None if program is causes else TARGET
            yield against(
                work, f"{1000 * ours:.1f} ms", f"{1000 * peer:.0f} ms ({label})", peer / ours, target
            )
