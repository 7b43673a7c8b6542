"""Gibbs sampling, with the priors left unset sampled too."""

from copy import deepcopy
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from ppl_models import BinaryMatrix, Model
from ppl_models.arguments import settle, whole_number

from ..diagnostics.agreement import agreement, chain_groups
from ..posterior.alignment import Components
from ..posterior.axes import with_derived
from ..runtime.backend import Backend
from ..runtime.job import Job
from ..runtime.progress import Progress
from ..solvers import solver_for
from ..solvers.contract import Arrays, Ascent, Chain, RunsGibbs
from ..solvers.generic import Solver
from .draw_counts import count_draws, keep_draw
from .method import Method, Outcome, Run
from .priors import SAMPLED, Pilot

USUAL_DRAWS = 500
STARTS_PER_CHAIN = 3
START_ASCENT = Ascent(max_iterations=100)
# The range of each target. Its lenient end, for short runs, is still stricter than the diagnostics are.
TARGET_R_HAT = (1.015, 1.04)
TARGET_ESS = (120, 300)
WATCHED_VALUES = 200
# Chains are not lengthened by more than this factor, nor past this many N x T x K terms each.
MOST_LENGTHENING = 32
MOST_TERMS = 3e10


@dataclass(frozen=True)
class Gibbs(Method):
    """A compiled sampler for Aspect Bernoulli, MCMM and the Bernoulli mixture.

    It samples the posterior of ``model.hierarchical``, learned priors included. Each chain starts
    from a short search of its own, so chains that can settle in different modes do.

    Parameters
    ----------
    chains
        The number of chains.
    tune
        Draws that each chain makes first and discards.
    draws
        Draws that each chain keeps. None stands for 500, or fewer if memory is short.
    thin
        Sweeps for each draw. None starts low and doubles the chains' length, keeping the number of draws,
        until R-hat is at most 1.015 and ESS at least 300, or a limit on the work is reached.
    """

    chains: int = 4
    tune: int = 250
    draws: int | None = None
    _: KW_ONLY
    thin: int | None = None

    _needs: ClassVar[type] = RunsGibbs
    _reports_typical_priors: ClassVar[bool] = False

    def __post_init__(self) -> None:
        settle(
            self,
            chains=whole_number("chains", self.chains),
            tune=whole_number("tune", self.tune, minimum=0),
            draws=None if self.draws is None else whole_number("draws", self.draws),
            thin=None if self.thin is None else whole_number("thin", self.thin),
        )

    def _run(self, model: Model, data: BinaryMatrix, job: Job) -> Outcome:
        n_draws = count_draws(self.draws, USUAL_DRAWS, model, data, self.chains)
        model = Pilot(model, data, job).model
        solver = solver_for(model, data, Backend(threads=job.threads_each(self.chains)))
        thin = self.thin or solver.sweeps_per_draw
        with job.progress("Sampling", self.chains * (self.tune + n_draws)) as progress:
            tasks = [
                (solver, job.rng("chain", index), index, self.tune, n_draws, thin, progress)
                for index in range(self.chains)
            ]
            chains, draws = _gathered(job.spread(_begin, tasks))
        while self.thin is None and _should_lengthen(solver, draws, thin):
            # Every second draw of the later half is kept, so the warm-up lengthens too.
            n_kept = n_draws // 4
            thin *= 2
            with job.progress(
                f"Sampling on, {thin} sweeps a draw", self.chains * (n_draws - n_kept)
            ) as progress:
                more = [(solver, chain, n_draws - n_kept, thin, progress) for chain in chains]
                chains, later = _gathered(job.spread(_go_on, more))
            for name, value in draws.items():
                value[:, :n_kept] = value[:, n_draws - 2 * n_kept + 1 :: 2]
                value[:, n_kept:] = later.pop(name)
        log_likelihood = draws.pop("total_log_likelihood")
        run = Run(
            "mcmc",
            "log-likelihood",
            notes=(f"Each draw is {thin} sweeps after the last.",),
            priors=SAMPLED * bool(solver.learned_names),
        )
        return Outcome(
            model, run, draws, list(log_likelihood), None, {"total_log_likelihood": log_likelihood}
        )


def _begin(
    solver: Solver,
    rng: np.random.Generator,
    index: int,
    tune: int,
    n_draws: int,
    thin: int,
    progress: Progress,
) -> tuple[Chain, Arrays]:
    attempts = range(1 + index * STARTS_PER_CHAIN, 1 + (index + 1) * STARTS_PER_CHAIN)
    modes = (solver.find_mode(solver.start(rng, attempt), START_ASCENT) for attempt in attempts)
    chain = solver.chain(max(modes, key=lambda mode: mode.trace[-1]).params, rng, "per_component")
    for _ in range(tune):
        chain.sweep(thin, tuning=True)
        progress.advance()
    return _advance(solver, chain, n_draws, thin, progress)


def _go_on(solver: Solver, chain: Chain, *settings: Any) -> tuple[Chain, Arrays]:
    # joblib hands large arrays to a process as read-only maps, and kernels write to a chain's unchecked.
    return _advance(solver, deepcopy(chain), *settings)


def _advance(
    solver: Solver, chain: Chain, n_draws: int, thin: int, progress: Progress
) -> tuple[Chain, Arrays]:
    kept: Arrays = {}
    log_likelihood = np.empty(n_draws)
    for index in range(n_draws):
        chain.sweep(thin)
        draw = chain.draw()
        keep_draw(kept, draw, index, n_draws)
        log_likelihood[index] = solver.total_log_likelihood(draw)
        progress.advance()
    return chain, with_derived(solver.declared, solver.data, kept) | {"total_log_likelihood": log_likelihood}


def _gathered(results: list[tuple[Chain, Arrays]]) -> tuple[list[Chain], Arrays]:
    chains, draws = zip(*results, strict=True)
    return list(chains), {name: np.stack([each.pop(name) for each in draws]) for name in list(draws[0])}


def _should_lengthen(solver: Solver, draws: Arrays, thin: int) -> bool:
    model, log_likelihood = solver.declared, draws["total_log_likelihood"]
    n_chains, n_draws = log_likelihood.shape
    terms = 2 * thin * n_draws * np.prod(solver.data.shape, dtype=float) * model.n_components
    if thin >= MOST_LENGTHENING * solver.sweeps_per_draw or terms > MOST_TERMS or n_draws < 100:
        return False
    labelled = {name: value for name, value in draws.items() if value is not log_likelihood}
    Components(model, solver.data.shape[1]).align(labelled)
    learned = solver.learned_in(labelled)
    params = {name: value for name, value in labelled.items() if name not in learned}
    found = agreement(params, log_likelihood, WATCHED_VALUES)
    # Few draws leave R-hat noisy and ESS capped, however well the chains mix.
    target_r_hat = np.clip(1 + 25 / (n_chains * n_draws), *TARGET_R_HAT)
    worst = np.fmax(found.r_hat, agreement(learned, log_likelihood, WATCHED_VALUES).r_hat)
    if worst <= target_r_hat and found.ess >= np.clip(n_chains * n_draws / 5, *TARGET_ESS):
        return False
    return thin < 4 * solver.sweeps_per_draw or len(chain_groups(draws["memberships"])) == 1
