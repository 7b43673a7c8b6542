"""Short runs that settle what a method does not sample: phantoms, idle causes, and learned priors."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from ppl_models import Model
from ppl_models.bound import Bound
from ppl_models.known import PHANTOM_PROFILES

from ..diagnostics.structure import columns_are_related
from ..posterior.alignment import Components
from ..posterior.axes import Axes
from ..posterior.roles import faintest_aspect, may_pin_phantoms, with_found_phantoms, with_pinned
from ..runtime.backend import Backend
from ..runtime.job import Job
from ..solvers import solver_for
from ..solvers.contract import Arrays, Ascent, DropsIdle, PriorLearning, RunsGibbs
from ..solvers.generic.solver import Solver

PILOT_CELLS = 1_000_000
PILOT_ROWS = 500
PILOT_ASCENT = Ascent(max_iterations=100)
PILOT_ROUNDS = 40
# The centre of so few rounds is noisy, so a table on which they are cheap gets more.
WANTED_ROUNDS = 160
PASSES_PER_ROUND = 4
# The pilot doubles in length while a prior drifts, within these rounds and N x T x K terms.
MOST_ROUNDS = 320
MOST_TERMS = 5e8
LEAST_DRIFT = 0.1
#: Where they are cheap, the median of these searches says how many causes are needed.
N_SEARCHES = 3
SAMPLED = "The learned priors were sampled with the parameters."


class Pilot:
    """A first mode, on some rows. If it ``pins``, ``bound`` has its phantoms and lacks idle causes.

    A seed gives every method the same pilot, and so the same model.
    """

    def __init__(self, bound: Bound, job: Job, pins: bool = True) -> None:
        self.bound, self._job, self._rng = bound, job, job.rng("priors")
        self._start: Arrays = {}
        n_rows = max(PILOT_ROWS, solver_for(bound).cost.rows_within(PILOT_CELLS))
        self._rows = some_rows(bound.data.shape[0], n_rows, self._rng)
        if pins:
            self._drop_idle()
        if pins and may_pin_phantoms(bound):
            self.bound, self._start = with_found_phantoms(
                bound, self._solver(bound).data, self._mode_of(bound)[0]
            )
            for kind in PHANTOM_PROFILES:
                self._try_phantom(kind)
            if "absence" not in self.bound.known.phantoms:
                self._try_afresh()

    def _drop_idle(self) -> None:
        """A table with no pattern keeps them all, and the diagnostics say that they explain nothing."""
        solver = solver_for(self.bound)
        if isinstance(solver, DropsIdle) and columns_are_related(solver.data):
            n_searches = (
                N_SEARCHES if not self._job.is_one_of_many and solver.terms_per_pass <= MOST_TERMS / 10 else 1
            )
            tasks = [(self._job.rng("causes", index),) for index in range(n_searches)]
            with self._job.progress("Seeking the causes", 1) as progress:
                found = self._job.spread(solver.needed, tasks)
                progress.advance()
            start = sorted(found, key=lambda each: len(each["profiles"]) if each else 0)[n_searches // 2]
            if start and len(start["profiles"]):
                self.bound = self.bound.of_size(len(start["profiles"]))
                self._start = Axes(self.bound).at_rows(start, self._rows)

    def _try_phantom(self, kind: str) -> None:
        """Under light noise a phantom picks up stray values. Pin it if, by AIC, they are chance."""
        free = self._solver(self.bound)
        if (faintest := faintest_aspect(self.bound.known, free.data, self._start, kind)) is None:
            return
        aspect, n_values = faintest
        bound, start = with_pinned(self.bound, self._start, {kind: aspect})
        pinned = self._solver(bound)
        mode = pinned.find_mode(start, PILOT_ASCENT).params
        if free.total_log_likelihood(self._start) - pinned.total_log_likelihood(mode) < n_values:
            self.bound, self._start = bound, mode

    def _try_afresh(self) -> None:
        """Light noise can leave no faint aspect, and labels can leave no aspect free to become one.

        An absence phantom is pinned if it fits as well as the aspect whose place it takes, and gains more
        than chance would: half a nat for each row. As a further component it must gain twice that.
        """
        known, n_rows = self.bound.known, len(self._rows)
        if known.n_nameless and known.n_real < 2:
            return
        present = self._solver(self.bound).total_log_likelihood(self._start)
        bound = self.bound.with_found(("absence",))
        mode, height = self._mode_of(bound)
        if height < present + n_rows * (not known.n_nameless):
            return
        if known.n_nameless:
            fewer = replace(bound.model, n_components=known.n_components - 1)
            assert isinstance(fewer, Model)
            if (
                height
                < self._mode_of(fewer.bind(bound.table, bound.bases).with_found(known.found))[1] + n_rows / 2
            ):
                return
        self.bound, self._start = bound, mode

    def _mode_of(self, bound: Bound) -> tuple[Arrays, float]:
        """With its log-likelihood."""
        solver = self._solver(bound)
        mode = solver.find_mode(
            Components(bound).suited(solver.promising_start(self._rng)), PILOT_ASCENT
        ).params
        return mode, solver.total_log_likelihood(mode)

    def _solver(self, bound: Bound) -> Solver:
        whole = solver_for(bound, backend=Backend(threads=self._job.n_jobs))
        return whole.on(whole.cells.in_memory(self._rows))

    def priors(self) -> Arrays:
        """The learned priors at their posterior centre, alike for components that may change places.

        So they favour no restart. The values that maximise an ELBO or a joint density predict much worse.
        """
        if not self.bound.learned:
            return {}
        solver, start = self._solver(self.bound), self._start or self._mode_of(self.bound)[0]
        draws = settled_draws(solver, start, "shared", self._rng, self._job, WANTED_ROUNDS)
        return Components(self.bound).evened(centre_of_priors(solver, draws))


def some_rows(n_rows: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """At most ``count`` positions, in rising order."""
    return np.sort(rng.choice(n_rows, count, replace=False)) if count < n_rows else np.arange(n_rows)


def settled_draws(
    solver: Solver,
    start: Arrays,
    learning: PriorLearning,
    rng: np.random.Generator,
    job: Job,
    wanted: int = PILOT_ROUNDS,
) -> Arrays:
    """The later half (draw, ...) of a short chain."""
    chain, history = solver.chain(start, rng, learning), list[Arrays]()
    n_sweeps = max(1, PASSES_PER_ROUND // solver.sweep_passes) if isinstance(solver, RunsGibbs) else 1
    round_terms = PASSES_PER_ROUND * solver.terms_per_pass
    n_rounds = max(PILOT_ROUNDS, min(wanted, int(MOST_TERMS / round_terms)))
    while len(history) < n_rounds:
        with job.progress("Learning the priors", n_rounds - len(history)) as progress:
            for done in range(len(history), n_rounds):
                chain.sweep(n_sweeps, tuning=done < n_rounds // 2)
                history.append(chain.draw())
                progress.advance()
        draws = {name: np.array([each[name] for each in history]) for name in history[0]}
        can_double = 2 * n_rounds <= min(MOST_ROUNDS, MOST_TERMS / round_terms)
        if can_double and any(
            map(_is_drifting, solver.coordinates({}, learns=True).free(solver.learned_in(draws)).values())
        ):
            n_rounds *= 2
    return {name: value[n_rounds // 2 :] for name, value in draws.items()}


def centre_of_priors(solver: Solver, draws: Arrays) -> Arrays:
    """The mean of learned priors (draw, ...) in free coordinates: for a concentration, the geometric mean."""
    coordinates = solver.coordinates({}, learns=True)
    return coordinates.arrays(
        {name: free.mean(0) for name, free in coordinates.free(solver.learned_in(draws)).items()}
    )


def _is_drifting(free: Tensor) -> bool:
    """Whether the later half has moved off the quarter before it, by more than its own spread."""
    levels = free.reshape(len(free), -1).mean(1).numpy()
    before, later = levels[len(levels) // 4 : len(levels) // 2], levels[len(levels) // 2 :]
    return bool(abs(later.mean() - before.mean()) > max(later.std(), LEAST_DRIFT))
