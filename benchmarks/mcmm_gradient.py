"""MCMM's compiled objective and gradient against torch autograd, both in float32 on every core."""

from collections.abc import Iterator

import joblib
import numpy as np
import torch

from inference.runtime.backend import Backend
from inference.solvers import solver_for
from ppl_models import MCMM, datasets
from ppl_models.model import cells_from_codes

from .measuring import Row, against, median_seconds


def run() -> Iterator[Row]:
    model, data = MCMM(14), datasets.local("digits_mfeat")
    solver = solver_for(model, data, Backend(threads=joblib.cpu_count()))
    start = solver.start(np.random.default_rng(0))
    params = {name: torch.tensor(start[name], dtype=torch.float32, requires_grad=True) for name in start}
    codes = data.codes()
    x = cells_from_codes(codes, torch.float32)
    ours = median_seconds(lambda: solver.log_likelihood(params, codes).backward(), 300)
    peer = median_seconds(lambda: model.row_log_likelihood(params, x).sum().backward(), 15)
    yield against(
        "MCMM objective and gradient, digits_mfeat, K = 14",
        f"{1000 * ours:.1f} ms",
        f"{1000 * peer:.0f} ms (autograd)",
        peer / ours,
        30,
    )
