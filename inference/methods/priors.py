"""Priors chosen from the training data, for the methods that do not sample them."""

from collections import defaultdict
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
# The pilot doubles in length while a concentration drifts, within these rounds and N x T x K terms.
MOST_ROUNDS = 320
MOST_TERMS = 5e8
LEAST_DRIFT = 0.1
# For a guide: the least sum of a Beta's concentrations, and the least concentration of a Dirichlet.
LEAST_BETA_TOTAL, LEAST_GAMMA = 0.5, 0.15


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
    chain = solver.chain(solver.find_mode(solver.promising_start(rng), PILOT_ASCENT).params, rng, "shared")
    round_terms = SWEEPS_PER_ROUND * len(rows) * data.shape[1] * model.n_components
    history: dict[str, list[float]] = defaultdict(list)
    n_done, n_rounds = 0, PILOT_ROUNDS
    while n_done < n_rounds:
        with job.progress("Choosing priors", n_rounds - n_done) as progress:
            for done in range(n_done, n_rounds):
                chain.sweep(SWEEPS_PER_ROUND, tuning=done < n_rounds // 2)
                for name, value in chain.draw().items():
                    if name in HYPERPARAMETERS:
                        history[name].append(float(value[0]))
                progress.advance()
        n_done = n_rounds
        can_double = 2 * n_rounds <= min(MOST_ROUNDS, MOST_TERMS / round_terms)
        if can_double and any(map(_is_drifting, history.values())):
            n_rounds *= 2
    return with_typical_priors(
        starting, {name: np.array(past[n_done // 2 :]) for name, past in history.items()}
    )


def with_priors_for_a_guide(model: Any, data: BinaryMatrix, job: Job) -> Model:
    """The chosen priors, raised to floors.

    Smaller concentrations split the posterior into many spikes. A sampler averages over them, but a guide
    settles on one and overfits.
    """
    chosen: Any = with_chosen_priors(model, data, job)
    for name in ("profile_prior", "membership_prior") if solver_type(model).has_gibbs else ():
        prior = getattr(chosen, name)
        if getattr(model, name) is not None:
            continue
        if isinstance(prior, tuple):
            factor = max(1, LEAST_BETA_TOTAL / sum(prior))
            chosen = replace(chosen, **{name: tuple(float(f"{factor * each:.3g}") for each in prior)})
        else:
            chosen = replace(chosen, **{name: max(prior, LEAST_GAMMA)})
    return chosen


def _is_drifting(values: list[float]) -> bool:
    """Whether the later half has moved off the quarter before it, by more than its own spread."""
    logs = np.log(values)
    before, later = logs[len(logs) // 4 : len(logs) // 2], logs[len(logs) // 2 :]
    return bool(abs(later.mean() - before.mean()) > max(later.std(), LEAST_DRIFT))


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
