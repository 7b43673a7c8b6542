"""Short chains from a mode: draws around it, and the covariates' effects.

Effects differ between components, so they can be learned only once the components are known, and they are
part of the answer, so they need draws. Both come from a short chain on some of the rows.
"""

import numpy as np

from ..diagnostics.agreement import FEWEST_EFFECTIVE, effective_draws
from ..posterior.alignment import Components
from ..posterior.axes import Axes
from ..runtime.job import Job
from ..solvers.contract import Arrays, Ascent, Chain, Mode, RunsGibbs
from ..solvers.generic.solver import Solver
from .method import keep_draw
from .pilot import centre_of_priors, settled_draws

# Rows pass slowly between components that are much alike, so with this many the chain runs twice as long.
MANY_COMPONENTS = 12
# A chain that has once been found slow must show more, since a short stretch of it overrates itself.
WANTED_AT_FIRST, WANTED_LATER = 1.25 * FEWEST_EFFECTIVE, 2.5 * FEWEST_EFFECTIVE
# With fewer rows, a slow chain is mostly one that wanders between modes, and length would not cure it.
TALL = 1000
# The chain is not doubled more often than this, nor past this many N x T x K terms.
MOST_DOUBLINGS, MOST_TERMS = 4, 1e10
MOST_ROWS = 5000
ROUNDS_FOR_CENTRE, ROUNDS_FOR_DRAWS = 100, 400
EFFECTS_HELD = (
    " The covariates' effects were then learned for the best mode, and the mode sought again under them."
)
EFFECTS_DRAWN = (
    f" The draws of the covariates' effects are those of a short chain, on at most {MOST_ROWS:,} rows."
)


def draws_around(solver: Solver, mode: Arrays, n_draws: int, job: Job) -> Arrays:
    """Arrays (1, draw, ...)."""
    thin = solver.sweeps_per_draw * (1 + (solver.bound.n_components >= MANY_COMPONENTS))
    chain, kept = solver.chain(mode, job.rng("draws"), "per_component"), Arrays()
    warm_up = min(max(n_draws // 4, 20), 50)
    _fill(kept, chain, thin, range(-warm_up, n_draws), "Drawing around the mode", job)
    may_double = job.needs_intervals and isinstance(solver, RunsGibbs) and solver.data.shape[0] >= TALL
    for done in range(MOST_DOUBLINGS * may_double):
        thin, wanted = 2 * thin, WANTED_LATER if done else WANTED_AT_FIRST
        terms = thin * n_draws * solver.sweep_passes * solver.terms_per_pass
        if terms > MOST_TERMS or not effective_draws(kept["profiles"]) < wanted:
            break
        # The first half is dropped: on a tall table the mode lies far from the posterior's bulk.
        later = range(n_draws - 1, n_draws // 2, -2)[::-1]
        for value in kept.values():
            value[: len(later)] = value[later]
        _fill(kept, chain, thin, range(len(later), n_draws), f"Drawing on, {thin} sweeps a draw", job)
    return {name: value[None] for name, value in kept.items()}


def _fill(kept: Arrays, chain: Chain, thin: int, places: range, label: str, job: Job) -> None:
    """Negative places are those of the warm-up."""
    with job.progress(label, len(places)) as progress:
        for place in places:
            chain.sweep(thin, tuning=place < 0)
            if place >= 0:
                keep_draw(kept, chain.draw(), place, places.stop)
            progress.advance()


def explained(solver: Solver, mode: Mode, ascent: Ascent, job: Job) -> Mode:
    """The mode near this one under the covariates' effects, which join its learned priors."""
    held = centre_of_priors(solver, effect_draws(solver, mode.params, ROUNDS_FOR_CENTRE, job))
    found = solver.find_mode(mode.params | held, ascent)
    return found._replace(converged=found.converged and mode.converged)


def effect_draws(solver: Solver, params: Arrays, n_rounds: int, job: Job) -> Arrays:
    """Draws (draw, ...) of the priors that covariates move, with components in the order of ``params``."""
    bound, data, rng = solver.bound, solver.data, job.rng("effects")
    rows = np.sort(rng.permutation(data.shape[0])[:MOST_ROWS])
    some = solver.on(solver.cells.in_memory(rows))
    start = Axes(bound).at_rows(params, rows)
    draws = settled_draws(some, start, "per_component", rng, job, n_rounds)
    chain = {name: value[None] for name, value in draws.items()}
    Components(bound).align(chain, start)
    return {name: chain[name][0] for name in bound.explaining}


def with_effect_draws(solver: Solver, draws: Arrays, held: Arrays, job: Job) -> Arrays:
    """A guide's draws (1, draw, ...) with those of the effects, which it held among the priors."""
    mean = {name: value[0].mean(0, dtype=float) for name, value in draws.items()}
    found, size = effect_draws(solver, mean | held, ROUNDS_FOR_DRAWS, job), draws["profiles"].shape[1]
    return draws | {
        name: value[None, np.arange(size) * len(value) // size].astype(np.float32)
        for name, value in found.items()
    }
