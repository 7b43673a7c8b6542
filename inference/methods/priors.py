"""Priors chosen from the training data, for the methods that do not sample them."""

from dataclasses import replace
from typing import Any

import numpy as np

from ppl_models import BinaryMatrix, Model
from ppl_models.arguments import CONCENTRATION_RANGE

from ..runtime.backend import Backend
from ..runtime.job import Job
from ..solvers import solver_for, solver_type
from ..solvers.contract import HYPERPARAMETERS, Arrays, Ascent

PILOT_CELLS = 1_000_000
PILOT_ROWS = 500
PILOT_ASCENT = Ascent(max_iterations=100)
PILOT_ROUNDS = 40
SWEEPS_PER_ROUND = 5


def with_chosen_priors(model: Model, data: BinaryMatrix, job: Job) -> Model:
    """Set the priors left unset to their posterior centre in a short Gibbs run on some of the rows.

    The concentrations that maximise an ELBO or a joint density predict much worse.
    """
    starting = model.with_priors(data.density)
    if starting == model or not solver_type(model).has_gibbs:
        return starting
    rng = job.rng("priors")
    n_rows = max(PILOT_ROWS, PILOT_CELLS // data.shape[1])
    if n_rows < data.shape[0]:
        rows = np.sort(rng.choice(data.shape[0], n_rows, replace=False))
    else:
        rows = np.arange(data.shape[0])
    solver = solver_for(model, BinaryMatrix.from_codes(data.codes(rows)), Backend(threads=job.n_jobs))
    sampled = []
    with job.progress("Choosing priors", PILOT_ROUNDS) as progress:
        chain = solver.chain(solver.find_mode(solver.start(rng), PILOT_ASCENT).params, rng, "shared")
        for done in range(PILOT_ROUNDS):
            tuning = done < PILOT_ROUNDS // 2
            chain.sweep(SWEEPS_PER_ROUND, tuning=tuning)
            if not tuning:
                sampled.append(
                    {name: value for name, value in chain.draw().items() if name in HYPERPARAMETERS}
                )
            progress.advance()
    return with_typical_priors(
        starting, {name: np.array([draw[name] for draw in sampled]) for name in sampled[0]}
    )


def with_typical_priors(model: Any, sampled: Arrays) -> Model:
    """Set each prior that has hyperparameters in ``sampled``, of any shape, to their geometric mean."""
    typical = {
        name: float(f"{np.clip(np.exp(np.log(sampled[name]).mean()), *CONCENTRATION_RANGE):.3g}")
        for name in HYPERPARAMETERS
        if name in sampled
    }
    for subject in ("profile", "membership"):
        if (alpha := typical.get(f"{subject}_alpha")) is not None:
            beta = typical.get(f"{subject}_beta")
            model = replace(model, **{f"{subject}_prior": alpha if beta is None else (alpha, beta)})
    return model
