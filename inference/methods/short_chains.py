"""Short chains from a mode: draws around it, and the covariates' effects.

Effects differ between components, so the mode's can be learned only once the components are known.
"""

import numpy as np

from ..diagnostics.agreement import FEWEST_EFFECTIVE, effective_draws
from ..posterior.alignment import Components
from ..posterior.axes import Axes, with_derived
from ..runtime.job import Job
from ..solvers.contract import Arrays, Ascent, Chain, Mode, RunsGibbs
from ..solvers.generic.solver import Solver
from .method import keep_draw
from .pilot import centre_of_priors, settled_draws

# Rows pass slowly between components that are much alike, so with this many the chain runs twice as long.
MANY_COMPONENTS = 12
# A chain that has once been found slow must show more, since a short stretch of it overrates itself.
WANTED_AT_FIRST, WANTED_LATER = 1.25 * FEWEST_EFFECTIVE, 2.5 * FEWEST_EFFECTIVE
# With fewer rows, a very slow chain is mostly one that wanders between modes, which length would not cure.
TALL, DOUBLINGS_IF_SHORT = 1000, 2
# The chain is not doubled more often than this, nor past this many N x T x K terms.
MOST_DOUBLINGS, MOST_TERMS = 4, 1e10
MOST_ROWS = 5000
ROUNDS_FOR_CENTRE = 100
EFFECTS_HELD = (
    " The covariates' effects were then learned for the best mode, and the mode sought again under them."
)


def draws_around(solver: Solver, mode: Arrays, n_draws: int, job: Job) -> tuple[Arrays, int]:
    """Arrays (1, draw, ...), and the sweeps between them."""
    thin = solver.sweeps_per_draw * (1 + (solver.bound.n_components >= MANY_COMPONENTS))
    chain, kept = solver.chain(mode, job.rng("draws"), "per_component"), Arrays()
    warm_up = min(max(n_draws // 4, 20), 50)
    _fill(kept, chain, thin, range(-warm_up, n_draws), "Drawing around the mode", job)
    may_double = job.needs_intervals and isinstance(solver, RunsGibbs)
    is_tall = solver.data.shape[0] >= TALL
    for done in range((MOST_DOUBLINGS if is_tall else DOUBLINGS_IF_SHORT) * may_double):
        wanted = WANTED_LATER if done else WANTED_AT_FIRST
        terms = 2 * thin * n_draws * solver.sweep_passes * solver.terms_per_pass
        if terms > MOST_TERMS or not effective_draws(kept["profiles"]) < wanted:
            break
        # On a tall table the mode lies far from the posterior's bulk, so the first half is dropped. On others
        # that would hide how far the chain has wandered.
        thin, later = 2 * thin, range(n_draws - 1, n_draws // 2 * is_tall, -2)[::-1]
        for value in kept.values():
            value[: len(later)] = value[later]
        _fill(kept, chain, thin, range(len(later), n_draws), f"Drawing on, {thin} sweeps a draw", job)
    return {name: value[None] for name, value in kept.items()}, thin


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
    held = centre_of_priors(solver, _effect_draws(solver, mode.params, job))
    found = solver.find_mode(mode.params | held, ascent)
    return found._replace(converged=found.converged and mode.converged)


def _effect_draws(solver: Solver, params: Arrays, job: Job) -> Arrays:
    """Draws (draw, ...) of the priors that covariates move, with components in the order of ``params``."""
    bound, data, rng = solver.bound, solver.data, job.rng("effects")
    rows = np.sort(rng.permutation(data.shape[0])[:MOST_ROWS])
    some = solver.on(solver.cells.in_memory(rows))
    start = Axes(bound).at_rows(params, rows)
    draws = settled_draws(some, start, "per_component", rng, job, ROUNDS_FOR_CENTRE)
    chain = with_derived(bound, some.data, {name: value[None] for name, value in draws.items()})
    Components(bound).align(chain, with_derived(bound, some.data, start))
    return {name: chain[name][0] for name in bound.explaining}
