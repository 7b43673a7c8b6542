"""Gibbs sampling, with the priors left unset sampled too."""

import os
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from ppl_models.arguments import settle, whole_number
from ppl_models.bound import Bases, Bound
from ppl_models.errors import Option

from ..runtime.backend import Backend
from ..runtime.job import Job
from ..solvers import solver_for
from ..solvers.contract import Arrays, RunsGibbs
from ..solvers.generic.solver import Solver
from .checkpoint import Checkpoint, bases_in, check_arguments, path_of, resumed_seed
from .method import Method, Outcome, Run, affordable_draws, count_draws
from .pilot import SAMPLED, Pilot
from .run_length import FEWEST_DRAWS, longer_run
from .sampling import LOG_LIKELIHOOD, Sampling
from .searches import chain_starts

USUAL_DRAWS = 500
SAMPLED_ROWS = 2000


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
        Draws that each chain keeps. None stands for 500, or fewer if memory is short. On a large, nearly
        empty table, None also keeps the memberships' draws for only a sample of the rows.
    thin
        Sweeps for each draw. None has a short trial run decide how many bring R-hat to 1.015 and ESS to 300.
        If they still fall short the chains go on, up to a limit on the work.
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
        backend, notes = Backend(threads=job.threads_each(self.chains)), tuple[str, ...]()
        rows = self._sampled_rows(bound)
        kept = None if rows is None else bound.data.take(rows)
        n_draws = count_draws(self.draws, USUAL_DRAWS, bound, self.chains, kept)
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
            sampling.rows = rows

        def save() -> None:
            state, arrays = sampling.state()
            if file:
                file.write({"plan": {"seed": job.seed}, "sampling": state}, arrays, sampling.solver.bound)

        if file and not file.path.exists():
            save()
        with job.progress("Sampling", sampling.sweeps_left) as progress:
            # Without a ``thin``, the first draws are a trial, and the bar's end moves when they are judged.
            progress.advance(
                0, "trial run" * (self.thin is None and sampling.thin == sampling.solver.sweeps_per_draw)
            )
            sampling.finish(progress, job, save if file else None, self.checkpoint_every)
            while self.thin is None and (plan := longer_run(sampling, job.needs_intervals)):
                sampling.spread_out(*plan)
                progress.expect(sampling.sweeps_left, f"{sampling.thin} sweeps a draw")
                sampling.finish(progress, job, save if file else None, self.checkpoint_every)
        return _outcome(sampling, job.seed, notes)

    def _sampled_rows(self, bound: Bound) -> np.ndarray | None:
        """Those whose draws are kept, where all rows' would leave too few draws to judge.

        Given the shared parameters, any row's can be drawn again from its ones alone.
        """
        is_light = (
            solver_for(bound).cells.skips_zeros and bound.rows_are_units and not bound.likelihood.derives
        )
        n_rows = bound.data.shape[0]
        if self.draws or not is_light or n_rows <= 2 * SAMPLED_ROWS:
            return None
        if affordable_draws(bound, self.chains, n_rows) >= FEWEST_DRAWS:
            return None
        return np.sort(Job(0).rng("rows").choice(n_rows, SAMPLED_ROWS, replace=False))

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
    return Outcome(solver.bound, seed, run, sampling.draws, list(log_likelihood), stats, rows=sampling.rows)
