"""Pyro's No-U-Turn sampler on the density of the model's hierarchical program."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from tempfile import TemporaryDirectory
from threading import Event, Thread
from typing import Any

import numpy as np
import pyro.infer

from ppl_models.arguments import settle, share, whole_number
from ppl_models.bound import Bound

from ..posterior.alignment import Components
from ..runtime.isolation import isolated_pyro, one_thread
from ..runtime.job import Job, Progress
from ..runtime.memory import require
from ..solvers import solver_for
from ..solvers.contract import Arrays, Ascent
from ..solvers.generic.density import Potential
from ..solvers.generic.solver import Solver
from .method import Method, Outcome, Run, count_draws
from .pilot import SAMPLED, Pilot

USUAL_DRAWS = 500
START_ASCENT = Ascent(max_iterations=100)
# A mode is not a typical draw. Each start is moved off its mode by this much in free coordinates.
START_SPREAD = 0.5
REFRESH_SECONDS = 0.2


@dataclass(frozen=True)
class NUTS(Method):
    """Pyro's No-U-Turn sampler, for any model. It is the reference, and far slower than `Gibbs`.

    Each chain starts near a mode of its own, found from a random start, and chains run in separate
    processes. It samples the posterior of ``model.hierarchical``, learned priors included.

    Parameters
    ----------
    chains
        The number of chains.
    tune
        Draws that each chain makes first, to adapt its step size and mass, and discards.
    draws
        Draws that each chain keeps. None stands for 500, or fewer if memory is short.
    target_accept
        The acceptance rate to adapt to. Raise it if there are divergences.
    max_tree_depth
        A draw takes at most 2 ** max_tree_depth gradients.
    """

    chains: int = 4
    tune: int = 500
    draws: int | None = None
    _: KW_ONLY
    target_accept: float = 0.8
    max_tree_depth: int = 10

    def __post_init__(self) -> None:
        settle(
            self,
            chains=whole_number("chains", self.chains),
            tune=whole_number("tune", self.tune, minimum=0),
            draws=None if self.draws is None else whole_number("draws", self.draws),
            target_accept=share("target_accept", self.target_accept),
            max_tree_depth=whole_number("max_tree_depth", self.max_tree_depth),
        )

    def run(self, bound: Bound, job: Job) -> Outcome:
        n_draws = count_draws(self.draws, USUAL_DRAWS, bound, self.chains)
        # Autograd may keep a few float64 arrays of the table's size for each component.
        n_bytes = 32 * bound.data.shape[0] * bound.n_attributes * (1 + bound.n_components)
        require(n_bytes, "One gradient of NUTS, which needs the whole table,", "Use SVI or fewer rows")
        solver = solver_for(Pilot(bound, job).bound)
        with (
            job.progress("Sampling", self.chains * (self.tune + n_draws)) as progress,
            _shown_counts(self.chains, progress) as counts,
        ):
            tasks = [(self, solver, n_draws, job, index, counts) for index in range(self.chains)]
            chains = job.spread(_chain, tasks, prefer="processes")
        draws = {name: np.stack([chain.pop(name) for chain in chains]) for name in list(chains[0])}
        stats = {name: draws.pop(name) for name in ("diverging", "energy", "total_log_likelihood")}
        traces = list(stats["total_log_likelihood"])
        run = Run("mcmc", "log-likelihood", priors=SAMPLED * bool(bound.learned))
        return Outcome(solver.bound, job.seed, run, draws, traces, stats)


class _Sampler(pyro.infer.NUTS):
    """Pyro keeps no record of the energy, which ArviZ needs. This is the one that each draw sets out with."""

    energy = np.nan

    def _sample_r(self, name: str) -> Any:
        momenta = super()._sample_r(name)
        if self._potential_energy_last is not None:
            self.energy = float(self._potential_energy_last + self._kinetic_energy(momenta[1]))
        return momenta


def _chain(settings: NUTS, solver: Solver, n_draws: int, job: Job, index: int, counts: np.ndarray) -> Arrays:
    """One chain's draws and statistics, each with a leading axis of draws."""
    rng, energies = job.rng("chain", index), []

    def count(kernel: _Sampler, *_: object) -> None:
        counts[index] += 1
        energies.append(kernel.energy)

    # A long step may round a value out of its prior's support, which must be a divergence and not an error.
    # Sums round differently on more threads, and a trajectory magnifies that into other draws.
    with isolated_pyro(rng), one_thread(), pyro.validation_enabled(False):
        guess = Components(solver.bound).suited(solver.start(rng, 1 + index))
        mode = solver.find_mode(guess, START_ASCENT).params
        potential = Potential(solver.density({}, learns=True))
        kernel = _Sampler(
            potential_fn=potential,
            target_accept_prob=settings.target_accept,
            max_tree_depth=settings.max_tree_depth,
        )
        start = potential.near(mode, START_SPREAD)
        sampler = pyro.infer.MCMC(kernel, n_draws, settings.tune, start, hook_fn=count, disable_progbar=True)
        sampler.run()
        # `MCMC.diagnostics` would also work out R-hat and ESS, and fail on a short chain.
        divergences = sampler._diagnostics[0]["divergences"]
        draws = potential.arrays(sampler.get_samples())
        log_likelihood = [
            solver.total_log_likelihood({name: value[draw] for name, value in draws.items()})
            for draw in range(n_draws)
        ]
    return {name: value.astype(np.float32) for name, value in draws.items()} | {
        "diverging": np.isin(np.arange(n_draws), divergences),
        "energy": np.array(energies[-n_draws:]),
        "total_log_likelihood": np.array(log_likelihood),
    }


@contextmanager
def _shown_counts(n_chains: int, progress: Progress) -> Iterator[np.ndarray]:
    """Counts (chain,) that the bar follows. They are a mapped file, which joblib's processes share."""
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        counts, done = np.memmap(f"{folder}/counts", np.int64, "w+", shape=n_chains), Event()

        def follow() -> None:
            shown = 0
            while not done.wait(REFRESH_SECONDS):
                total = int(counts.sum())
                progress.advance(total - shown)
                shown = total

        follower = Thread(target=follow, daemon=True)
        follower.start()
        try:
            yield counts
        finally:
            done.set()
            follower.join()
