"""EM and MAP: the posterior mode, and draws around it."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np

from ppl_models.arguments import positive_number, settle, whole_number
from ppl_models.bound import Bound
from ppl_models.data.facts import row_keys

from ..posterior.axes import Axes
from ..runtime.backend import backend_on, device_name
from ..runtime.job import Job
from ..runtime.memory import work_values
from ..solvers import solver_for
from ..solvers.contract import Ascent, RunsEM
from .method import Method, Outcome, Run, count_draws
from .pilot import Pilot
from .searches import search_modes
from .short_chains import EFFECTS_HELD, draws_around, explained

USUAL_DRAWS = 200
HELD = "To find the mode, the priors' settings were fixed at estimates from a short trial run."
SAMPLED = " The draws sample them."


@dataclass(frozen=True)
class MAP(Method):
    """The posterior mode in logit and softmax coordinates, for any model.

    The models that have `EM` are fitted by that, and the rest by L-BFGS.
    The draws come from a short Markov chain that starts at the mode, and samples the learned priors too.
    Where it mixes slowly, it is made up to 4 times as long, or 16 from 1,000 rows on.
    The fit's ``params`` are their mean.

    Parameters
    ----------
    restarts
        Independent starts, of which the best is kept. None stands for 8, or as few as 2 on a large table.
        MCMM's starts are whole searches, so it takes 4.
    draws
        Draws around the mode; 0 skips them. None stands for 200, or fewer if memory is short.
    use_prior
        False gives maximum likelihood, which is then the fit's ``params``. Its draws still use the priors.
    max_iterations
        The most iterations of one restart.
    tolerance
        A restart ends when an iteration gains less than this, in nats for each observed cell. None stands
        for 1e-7 under the EM algorithm, and 1e-6 otherwise.
    device
        "cpu" or "cuda".
    compiled
        False runs the plain torch code that a GPU uses, in place of the compiled kernels.
    """

    restarts: int | None = None
    draws: int | None = None
    use_prior: bool = True
    _: KW_ONLY
    max_iterations: int = Ascent.max_iterations
    tolerance: float | None = None
    device: str = "cpu"
    compiled: bool = True

    def __post_init__(self) -> None:
        settle(
            self,
            restarts=None if self.restarts is None else whole_number("restarts", self.restarts),
            draws=None if self.draws is None else whole_number("draws", self.draws, minimum=0),
            use_prior=bool(self.use_prior),
            max_iterations=whole_number("max_iterations", self.max_iterations),
            tolerance=None if self.tolerance is None else positive_number("tolerance", self.tolerance),
            device=device_name(self.device),
            compiled=bool(self.compiled),
        )

    def run(self, bound: Bound, job: Job) -> Outcome:
        backend = backend_on(self.device, self.compiled, job.n_jobs)
        n_draws, pilot = count_draws(self.draws, USUAL_DRAWS, bound), Pilot(bound, job, pins=self.use_prior)
        bound, priors = pilot.bound, pilot.priors() if self.use_prior or n_draws or bound.effects else {}
        solver = solver_for(bound, backend=backend)
        ascent = Ascent(self.use_prior, self.max_iterations, self.tolerance or solver.usual_tolerance)
        search = search_modes(solver, priors, ascent, self.restarts, job)
        mode = search.best
        if bound.effects:
            mode = explained(solver, mode, ascent, job)
            priors = {name: mode.params[name] for name in priors}
        draws, thin = draws_around(solver, mode.params, n_draws, job) if n_draws else ({}, None)
        run = Run(
            kind="around_mode" if n_draws else "point",
            objective="log posterior" if self.use_prior else "log-likelihood",
            converged=mode.converged,
            thin=thin,
            restart_objectives=search.objectives,
            restart_distances=search.distances,
            restart_similarities=search.similarities,
            priors=(HELD + EFFECTS_HELD * bool(bound.effects) + SAMPLED * bool(n_draws)) * bool(priors),
        )
        # Rows that are alike share their best parameters, which a search from a random start may miss.
        _, firsts, kinds = np.unique(
            row_keys(bound.data, work_values()), return_index=True, return_inverse=True
        )
        params = Axes(bound).at_rows({name: mode.params[name] for name in bound.parameters}, firsts[kinds])
        estimate = {} if draws and self.use_prior else params | priors
        return Outcome(bound, job.seed, run, draws, search.traces, mode=params | priors, estimate=estimate)


@dataclass(frozen=True)
class EM(MAP):
    """Accelerated expectation-maximisation, for Aspect Bernoulli and the Bernoulli mixture.

    For MCMM it is Saund's alternation: the best activities take the place of their expectation. It never
    lowers its objective, works in blocks of rows, and accepts a Dask array. It takes the arguments of `MAP`,
    and finds the same mode.
    """

    needs: ClassVar[type] = RunsEM
