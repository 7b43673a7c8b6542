"""The method of stochastic variational inference: begin or resume, train, and draw from the guide."""

from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from ppl_models.bound import Bound
from ppl_models.errors import Breakdown, Option

from ...posterior.run import Run
from ...runtime.backend import backend_on
from ...runtime.isolation import isolated_pyro, one_thread
from ...runtime.job import Job
from ...solvers import solver_for
from ...solvers.contract import Arrays, RunsGibbs
from ...solvers.generic.solver import Solver
from ..checkpoint import Checkpoint, path_of, resumed_seed
from ..method import Outcome, count_draws, keep_draw
from ..pilot import Pilot
from ..short_chains import draws_around
from .amortized import AmortizedGuide, encode
from .guide import Batches, Guide, in_memory, usual_batch_size
from .normal import NormalGuide
from .own import OwnGuide, is_factory
from .settings import Settings
from .start import Start, find_start
from .training import Schedule, Training, window_length

USUAL_DRAWS = 500
# The guide's mean is that of at least this many draws: as the estimate, and as the start of a chain.
FEWEST_FOR_MEAN, FOR_START = 100, 10
MOST_WINDOWS = 200
RANK = 10
# On a batch this small torch's threads mostly wait for one another, which a busy machine makes dear.
FEW_CELLS = 2**19
HELD = "To train the guide, the priors' settings were fixed at estimates from a short trial run."
SAMPLED = " The draws sample them."
#: The settings that decide the course of training, and so must be those of a checkpoint.
DECISIVE = ("batch_size", "guide", "learning_rate", "restarts", "tolerance")


@dataclass(frozen=True)
class SVI(Settings):
    """Pyro's stochastic variational inference, for any model.

    It starts from the best mode of several restarts, lowers its learning rate whenever the ELBO stops
    rising, and ends by itself. Ctrl-C during training returns the fit so far, with ``run.interrupted`` set.
    The draws are those of a short exact chain from the guide's mean, as under `MAP`. They are the guide's own
    only for a model that has neither `Gibbs` nor learned priors.

    Parameters
    ----------
    steps
        The most steps, counting those before a checkpoint. None stands for 10,000 or 800 passes over the
        rows, whichever is more.
    batch_size
        The most rows in a step. None takes about 4 million cells, or 16 million where the step is compiled,
        within 256 to 4,096 rows; with a guide of your own it takes all rows.
    draws
        Draws to keep; 0 keeps only the guide's mean. None stands for 500, or fewer if memory is short.
    checkpoint
        A file that is written during training. If it exists, training goes on from it with its seed, and
        ends as an unbroken run would have.
    guide
        "normal", skewed normals in logit and softmax coordinates; "low_rank", which adds ten directions of
        correlation; or "amortized", a network that also encodes new rows in one pass. Or your own: a Pyro
        guide ``guide(data)`` for the model's program, an AutoGuide class, or a function that makes a guide
        from an argument named ``model``.
    callback
        Called as ``callback(step, elbo)`` after each step, counted from 1. Returning True stops training.
    learning_rate
        Adam's rate at the start. Below 0.1, the windows that judge convergence lengthen in proportion.
    restarts
        Restarts of the search for a mode. None stands for 8, or as few as 2 on a large table.
    tolerance
        The ELBO has stopped rising when a window of steps gains less than this many nats for each of the
        K (N + T) memberships and profile values.
    checkpoint_every
        Steps between checkpoints. None writes one every 30 seconds.
    device
        "cpu" or "cuda".
    compiled
        False runs the plain torch code that a GPU uses, in place of the compiled kernels.
    """

    def run(self, bound: Bound, job: Job) -> Outcome:
        if self._guide_was_not_saved:
            raise ValueError(
                f"These settings are from a saved fit, which holds only its guide's name ({self.guide}). "
                "Pass the guide again, with SVI(guide=...)."
            )
        return run_svi(self, bound, job)

    def encode(self, bound: Bound, encoder: Arrays, codes: np.ndarray) -> Arrays:
        return encode(bound, encoder, codes)


@dataclass(frozen=True)
class Plan:
    """What is decided before the first step. A resumed run takes it from the checkpoint."""

    seed: int
    batch_size: int
    #: The priors that a checkpoint of format 1 fixed, as the model's arguments.
    priors: dict[str, Any]
    search: dict[str, Any]
    #: The values of the learned priors. Format 1 has none: it fixed the model's own.
    learned: dict[str, Any] | None = None


def run_svi(settings: Settings, bound: Bound, job: Job) -> Outcome:
    backend = backend_on(settings.device, settings.compiled, job.n_jobs)
    n_draws, bound = (
        count_draws(settings.draws, USUAL_DRAWS, bound),
        replace(bound, data=in_memory(bound.data)),
    )
    checkpoint, record, saved = _checkpoint(settings, bound), dict[str, Any](), Arrays()
    notes = tuple[str, ...]()
    if checkpoint and checkpoint.path.exists():
        bound, record, saved = checkpoint.read()
        plan, solver = Plan(**record["plan"]), solver_for(bound, backend=backend)
        start = Start({name: np.array(value) for name, value in (plan.learned or {}).items()}, {})
        job, notes = resumed_seed(job, plan.seed)
    else:
        # A user's own guide has the sites of the model as it was given.
        pilot = Pilot(bound, job, pins=isinstance(settings.guide, str))
        solver = solver_for(pilot.bound, backend=backend)
        if isinstance(settings.guide, str) or is_factory(settings.guide):
            start = find_start(solver, pilot.priors(), settings.restarts, settings.guide != "amortized", job)
        else:
            start = Start(pilot.priors(), {})
        batch_size = settings.batch_size or usual_batch_size(solver, settings.guide)
        learned = {name: value.tolist() for name, value in solver.learned_in(start.params).items()}
        plan = Plan(job.seed, batch_size, {}, start.record, learned)
    is_small = plan.batch_size * bound.n_attributes <= FEW_CELLS
    with isolated_pyro(job.rng("guide"), backend.device), one_thread() if is_small else nullcontext():
        training = prepare(settings, solver, start.params, plan.batch_size, job)
        if checkpoint and record:
            checkpoint.check_shapes(saved, training.arrays())
            training.restore(Schedule(**record["schedule"]), saved)
        priors = solver.learned_in(start.params)
        del start, saved

        def save() -> None:
            if checkpoint:
                checkpoint.write(
                    {"plan": asdict(plan), "schedule": asdict(training.schedule)},
                    training.arrays(),
                    solver.bound,
                )

        limit = settings.steps or MOST_WINDOWS * window_length(training.batches.per_pass)
        with job.progress("Training", settings.steps) as progress:
            progress.advance(training.schedule.step)
            interrupted = training.run(limit, settings.callback, save, settings.checkpoint_every, progress)
        # A guide settles on one peak, and holds the learned priors. A chain from it has neither fault.
        corrects = n_draws > 0 and not interrupted and (isinstance(solver, RunsGibbs) or bool(bound.learned))
        draws, mean = _draws_and_mean(
            training.guide, *((0, FOR_START) if corrects else (n_draws, FEWEST_FOR_MEAN)), job
        )
        encoder = training.guide.encoder()
    thin = None
    if corrects:
        (draws, thin), mean = draws_around(solver, mean | priors, n_draws, job), {}
    search: dict[str, Any] = {name: tuple(value) for name, value in plan.search.items()}
    search["notes"] = search.get("notes", ()) + notes + training.schedule.notes()
    run = Run(
        "variational" if n_draws else "point",
        "ELBO",
        training.schedule.converged,
        interrupted,
        priors=(HELD + SAMPLED * corrects) * bool(priors),
        thin=thin,
        **search,
    )
    return Outcome(
        solver.bound,
        job.seed,
        run,
        draws,
        [np.array(training.trace)],
        estimate=mean,
        encoder=encoder,
        priors=priors,
    )


def prepare(settings: Settings, solver: Solver, start: Arrays, batch_size: int, job: Job) -> Training:
    """The guide and its training, before the first step. Call it inside `isolated_pyro`."""
    batches = Batches(solver, batch_size, job)
    has_rows = any(parameter.per_row for parameter in solver.bound.parameters.values())
    guide: Guide
    if not isinstance(settings.guide, str):
        guide = OwnGuide(solver, start, settings.guide, batches.at(0))
    elif settings.guide == "amortized" and has_rows:
        guide = AmortizedGuide(solver, start, job.rng("encoder"))
    else:
        guide = NormalGuide(solver, start, RANK if settings.guide == "low_rank" else 0)
    return Training(guide, batches, settings.learning_rate, settings.tolerance)


def _checkpoint(settings: Settings, bound: Bound) -> Checkpoint | None:
    if settings.checkpoint is None:
        return None
    plain = settings.settings()
    return Checkpoint("SVI", path_of(settings.checkpoint), bound, {name: plain[name] for name in DECISIVE})


def _draws_and_mean(guide: Guide, n_draws: int, fewest: int, job: Job) -> tuple[Arrays, Arrays]:
    """Draws (1, draw, ...), and the guide's mean if they are too few to give it."""
    kept: Arrays = {}
    mean: Arrays = {}
    n_made = max(n_draws, fewest)
    with job.progress("Drawing", n_made) as progress:
        for index, draw in enumerate(islice(guide.draws(job.rng("draws")), n_made)):
            if index < n_draws:
                keep_draw(kept, draw, index, n_draws)
            if n_draws < n_made:
                mean = {name: mean.get(name, 0) + value / n_made for name, value in draw.items()}
            progress.advance()
    if not all(np.isfinite(value.sum()) for value in (*kept.values(), *mean.values())):
        raise Breakdown(
            "SVI ended with a guide whose draws are not finite. Lower ", Option("learning_rate"), "."
        )
    return {name: value[None] for name, value in kept.items()}, mean
