"""Gibbs sampling, with the priors left unset sampled too."""

import os
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from ppl_models.arguments import settle, whole_number
from ppl_models.bound import Bases, Bound
from ppl_models.errors import Option

from ..diagnostics.agreement import WATCHED_VALUES, agreement, chain_groups, disputed_rows
from ..posterior.alignment import Components
from ..runtime.backend import Backend
from ..runtime.job import Job
from ..solvers import solver_for
from ..solvers.contract import Arrays, RunsGibbs
from ..solvers.generic.solver import Solver
from .checkpoint import Checkpoint, bases_in, check_arguments, path_of, resumed_seed
from .method import Method, Outcome, Run, count_draws
from .pilot import SAMPLED, Pilot
from .sampling import LOG_LIKELIHOOD, Sampling
from .searches import chain_starts

USUAL_DRAWS = 500
# The range of each target. Its lenient end, for short runs, is still stricter than the diagnostics are.
TARGET_R_HAT = (1.015, 1.04)
TARGET_ESS = (120, 300)
WARM_R_HAT = 1.2
# Chains are not lengthened by more than this factor, nor past this many N x T x K terms each.
MOST_LENGTHENING = 32
MOST_TERMS = 3e10
# A comparison runs many, and asks only whether they pass the diagnostics.
MOST_LENGTHENING_TO_COMPARE = 8
# Chains are given up if the longest run allowed would promise fewer effective draws than this.
HOPELESS_ESS = 40


@dataclass(frozen=True)
class Gibbs(Method):
    """A compiled sampler for Aspect Bernoulli, MCMM and the Bernoulli mixture.

    It samples the posterior of ``model.hierarchical``, learned priors included. Each chain starts
    from a search of its own, which goes on while its mode is far below another chain's. So chains keep
    out of poor modes, and still show rival ones.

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
    checkpoint
        A file that is written during sampling. If it exists, the run goes on from it with its seed, and ends
        with the draws of an unbroken run. Raise ``draws`` or ``thin`` to extend a run that has ended.
    checkpoint_every
        Draws between checkpoints. None writes one about every 30 seconds.
    """

    chains: int = 4
    tune: int = 250
    draws: int | None = None
    _: KW_ONLY
    thin: int | None = None
    checkpoint: str | os.PathLike[str] | None = None
    checkpoint_every: int | None = None

    needs: ClassVar[type] = RunsGibbs

    def __post_init__(self) -> None:
        settle(
            self,
            chains=whole_number("chains", self.chains),
            tune=whole_number("tune", self.tune, minimum=0),
        )
        for name in ("draws", "thin", "checkpoint_every"):
            if (value := getattr(self, name)) is not None:
                settle(self, **{name: whole_number(name, value)})
        check_arguments(self.checkpoint, self.checkpoint_every)

    def settings(self) -> dict[str, Any]:
        path = None if self.checkpoint is None else os.fspath(self.checkpoint)
        return super().settings() | {"checkpoint": path}

    def bases(self) -> Bases:
        return bases_in(self.checkpoint, "Gibbs")

    def run(self, bound: Bound, job: Job) -> Outcome:
        n_draws = count_draws(self.draws, USUAL_DRAWS, bound, self.chains)
        backend, notes = Backend(threads=job.threads_each(self.chains)), tuple[str, ...]()
        decisive = {"chains": self.chains, "tune": self.tune}
        file = (
            None
            if self.checkpoint is None
            else Checkpoint("Gibbs", path_of(self.checkpoint), bound, decisive)
        )
        if file and file.path.exists():
            bound, record, arrays = file.read()
            job, notes = resumed_seed(job, record["plan"]["seed"])
            solver = solver_for(bound, backend=backend)
            sampling = self._resume(solver, file, record["sampling"], arrays, n_draws, job)
            del arrays
        else:
            pilot = Pilot(bound, job)
            sampling = self._begin(solver_for(pilot.bound, backend=backend), pilot, n_draws, job)

        def save() -> None:
            state, arrays = sampling.state()
            if file:
                file.write({"plan": {"seed": job.seed}, "sampling": state}, arrays, sampling.solver.bound)

        if file and not file.path.exists():
            save()
        sampling.finish("Sampling", job, save if file else None, self.checkpoint_every)
        while self.thin is None and (r_hat := _unsettled_r_hat(sampling, job.needs_intervals)):
            # Chains that are far apart may still be on their way, so then the warm-up lengthens too.
            sampling.spread_out(2 * sampling.thin, sampling.n_draws // 2 * (r_hat > WARM_R_HAT))
            label = f"Sampling on, {sampling.thin} sweeps a draw"
            sampling.finish(label, job, save if file else None, self.checkpoint_every)
        return _outcome(sampling, job.seed, notes)

    def _begin(self, solver: Solver, pilot: Pilot, n_draws: int, job: Job) -> Sampling:
        starts, notes = chain_starts(solver, pilot, self.chains, job)
        tasks = [(start, job.rng("chain", index), "per_component") for index, start in enumerate(starts)]
        chains, thin = job.spread(solver.chain, tasks), self.thin or solver.sweeps_per_draw
        return Sampling(solver, chains, starts, thin, self.tune, n_draws, notes=notes)

    def _resume(
        self, solver: Solver, file: Checkpoint, state: dict[str, Any], arrays: Arrays, n_draws: int, job: Job
    ) -> Sampling:
        for name, asked, saved in ("draws", self.draws, state["n_draws"]), ("thin", self.thin, state["thin"]):
            if asked is not None and asked < saved:
                raise file.mismatch(
                    "settings", Option(name), f" is {saved} there, and can be raised but not lowered"
                )
        sampling = Sampling.resumed(solver, state, arrays, max(n_draws, state["n_draws"]), self.tune, job)
        sampling.spread_out(self.thin or sampling.thin)
        return sampling


def _outcome(sampling: Sampling, seed: int, notes: tuple[str, ...]) -> Outcome:
    solver, log_likelihood = sampling.solver, sampling.draws.pop(LOG_LIKELIHOOD)
    run = Run(
        "mcmc",
        "log-likelihood",
        notes=(*notes, *sampling.notes),
        priors=SAMPLED * bool(solver.bound.learned),
        thin=sampling.thin,
    )
    stats = {LOG_LIKELIHOOD: log_likelihood}
    return Outcome(solver.bound, seed, run, sampling.draws, list(log_likelihood), stats)


def _unsettled_r_hat(sampling: Sampling, needs_intervals: bool) -> float | None:
    """The worst R-hat, if the chains should go on."""
    solver, draws, thin = sampling.solver, sampling.draws, sampling.thin
    bound, log_likelihood = solver.bound, draws[LOG_LIKELIHOOD]
    n_chains, n_draws = log_likelihood.shape
    terms = 2 * thin * n_draws * solver.sweep_passes * solver.terms_per_pass
    most_thin = solver.sweeps_per_draw * (
        MOST_LENGTHENING if needs_intervals else MOST_LENGTHENING_TO_COMPARE
    )
    if thin >= most_thin or terms > MOST_TERMS or n_draws < 100:
        return None
    labelled = {name: value for name, value in draws.items() if value is not log_likelihood}
    Components(bound).align(labelled)
    learned = solver.learned_in(labelled)
    params = {name: value for name, value in labelled.items() if name not in learned.keys() - bound.effects}
    found = agreement(params, log_likelihood, WATCHED_VALUES)
    # Few draws leave R-hat noisy and ESS capped, however well the chains mix.
    target_r_hat = np.clip(1 + 25 / (n_chains * n_draws), *TARGET_R_HAT)
    target_ess = np.clip(n_chains * n_draws / 5, *TARGET_ESS)
    if not needs_intervals:
        target_r_hat, target_ess = TARGET_R_HAT[1], TARGET_ESS[0]
    of_priors = agreement(learned, log_likelihood, WATCHED_VALUES)
    r_hat = float(np.nan_to_num(np.fmax(found.r_hat, of_priors.r_hat), nan=np.inf))
    is_mixed = r_hat <= target_r_hat and of_priors.ess >= TARGET_ESS[0] and found.ess >= target_ess
    if is_mixed and not disputed_rows(draws["memberships"]).any():
        return None
    if thin > solver.sweeps_per_draw and found.ess * most_thin / thin < HOPELESS_ESS:
        return None
    if thin >= 4 * solver.sweeps_per_draw and len(chain_groups(draws["memberships"], draws["profiles"])) > 1:
        return None
    return r_hat
