"""Draws around a mode, from one chain that runs until its intervals cover."""

from ..diagnostics.short_chain import FEWEST_EFFECTIVE, effective_draws
from ..runtime.job import Job
from ..solvers.contract import Arrays, Chain, RunsGibbs
from ..solvers.generic import Solver
from .draw_counts import keep_draw

# Rows pass slowly between components that are much alike, so with this many the chain runs twice as long.
MANY_COMPONENTS = 12
# A chain that has once been found slow must show more, since a short stretch of it overrates itself.
WANTED_AT_FIRST, WANTED_LATER = 1.25 * FEWEST_EFFECTIVE, 2.5 * FEWEST_EFFECTIVE
# With fewer rows, a slow chain is mostly one that wanders between modes, and length would not cure it.
TALL = 1000
# The chain is not doubled more often than this, nor past this many N x T x K terms.
MOST_DOUBLINGS, MOST_TERMS = 4, 1e10


def draws_around(solver: Solver, mode: Arrays, n_draws: int, job: Job) -> Arrays:
    """Arrays (1, draw, ...)."""
    thin = solver.sweeps_per_draw * (1 + (solver.model.n_components >= MANY_COMPONENTS))
    chain, kept = solver.chain(mode, job.rng("draws"), "per_component"), Arrays()
    warm_up = min(max(n_draws // 4, 20), 50)
    _fill(kept, chain, thin, range(-warm_up, n_draws), "Drawing around the mode", job)
    may_double = job.needs_intervals and isinstance(solver, RunsGibbs) and solver.data.shape[0] >= TALL
    for done in range(MOST_DOUBLINGS * may_double):
        thin, wanted = 2 * thin, WANTED_LATER if done else WANTED_AT_FIRST
        terms = thin * n_draws * solver.sweep_passes * solver.cost.cells * solver.model.n_components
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
