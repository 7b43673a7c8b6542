"""Covariates under the methods that hold the learned priors fixed.

Effects differ between components, so they can be learned only once the components are known, and they are
part of the answer, so they need draws. Both come from a short chain on some of the rows.
"""

import numpy as np

from ..posterior.alignment import Components
from ..posterior.axes import Axes
from ..runtime.job import Job
from ..solvers import solver_for
from ..solvers.contract import Arrays, Ascent, Mode
from ..solvers.generic import Solver
from .priors import centre_of_priors, settled_draws, some_rows_at

MOST_ROWS = 5000
ROUNDS_FOR_CENTRE, ROUNDS_FOR_DRAWS = 100, 400
HELD = " The covariates' effects were then learned for the best mode, and the mode sought again under them."
DRAWN = f" The draws of the covariates' effects are those of a short chain, on at most {MOST_ROWS:,} rows."


def explained(solver: Solver, mode: Mode, ascent: Ascent, job: Job) -> Mode:
    """The mode near this one under the covariates' effects, which join its learned priors."""
    held = centre_of_priors(solver, effect_draws(solver, mode.params, ROUNDS_FOR_CENTRE, job))
    found = solver.find_mode(mode.params | held, ascent)
    return found._replace(converged=found.converged and mode.converged)


def effect_draws(solver: Solver, params: Arrays, n_rounds: int, job: Job) -> Arrays:
    """Draws (draw, ...) of the priors that covariates move, with components in the order of ``params``."""
    model, data, rng = solver.declared, solver.data, job.rng("effects")
    rows = np.sort(rng.permutation(data.shape[0])[:MOST_ROWS])
    some = solver_for(model, some_rows_at(data, rows), solver.backend, solver.training_density)
    start = Axes(model).at_rows(params, rows)
    draws = settled_draws(some, start, "per_component", rng, job, n_rounds)
    chain = {name: value[None] for name, value in draws.items()}
    Components(model, data.shape[1]).align(chain, start)
    return {name: chain[name][0] for name in model._explaining()}


def with_effect_draws(solver: Solver, draws: Arrays, held: Arrays, job: Job) -> Arrays:
    """A guide's draws (1, draw, ...) with those of the effects, which it held among the priors."""
    mean = {name: value[0].mean(0, dtype=float) for name, value in draws.items()}
    found, size = effect_draws(solver, mean | held, ROUNDS_FOR_DRAWS, job), draws["profiles"].shape[1]
    return draws | {
        name: value[None, np.arange(size) * len(value) // size].astype(np.float32)
        for name, value in found.items()
    }
