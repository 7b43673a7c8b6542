"""MCMM's compiled objective and gradient against torch autograd, both in float32 on every core."""

from collections.abc import Iterator
from dataclasses import asdict

import joblib
import numpy as np
import torch

from inference.runtime.backend import Backend
from inference.solvers import solver_for
from ppl_models import MCMM, datasets
from ppl_models.mcmm import SILENT_VOTE
from ppl_models.parameter import Params
from ppl_models.statement import cells_from_codes

from .measuring import Row, against, median_seconds


class PlainMCMM(MCMM):
    """Saund's formula as it is written, on an array of votes (observation, component, attribute)."""

    def probability(self, params: Params) -> torch.Tensor:
        votes = params["memberships"][..., None] * params["profiles"][..., None, :, :]
        on, off = votes.relu(), (-votes).relu()
        net = on.sum(-2) * (1 - (1 - on).prod(-2)) - off.sum(-2) * (1 - (1 - off).prod(-2))
        return (1 + net / ((on + off).sum(-2) + SILENT_VOTE)) / 2


def formulas(model: MCMM) -> dict[str, MCMM]:
    return {"autograd, plain formula": PlainMCMM(**asdict(model)), "autograd, the model's own formula": model}


def run() -> Iterator[Row]:
    model, data = MCMM(14), datasets.local("digits_mfeat")
    solver = solver_for(model.bind(data), backend=Backend(threads=joblib.cpu_count()))
    start = solver.start(np.random.default_rng(0))
    params = {name: torch.tensor(start[name], dtype=torch.float32, requires_grad=True) for name in start}
    codes = data.codes()
    x = cells_from_codes(codes, torch.float32)
    ours = median_seconds(lambda: solver.log_likelihood(params, codes).backward(), 300)
    for label, formula in formulas(model).items():
        peer = median_seconds(lambda f=formula: f.row_log_likelihood(params, x).sum().backward(), 9)
        work, target = "MCMM objective and gradient, digits_mfeat, K = 14", 30 if formula != model else None
        yield against(work, f"{1000 * ours:.1f} ms", f"{1000 * peer:.0f} ms ({label})", peer / ours, target)
