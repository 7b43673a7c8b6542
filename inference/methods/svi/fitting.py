"""One SVI fit: begin or resume, train, and draw from the guide."""

from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from ppl_models import BinaryMatrix, Model

from ...posterior.run import Run
from ...runtime.backend import backend_on
from ...runtime.isolation import isolated_pyro, one_thread
from ...runtime.job import Job
from ...solvers import solver_for
from ...solvers.contract import Arrays
from ...solvers.generic import Solver
from .. import explaining
from ..checkpoint import Checkpoint, changed_arguments
from ..draw_counts import count_draws, keep_draw
from ..method import Outcome
from ..priors import Pilot, for_a_guide
from .amortized import AmortizedGuide
from .batches import Batches, in_memory, usual_batch_size
from .guide import Guide
from .normal import NormalGuide
from .own import OwnGuide, is_factory
from .schedule import Schedule, window_length
from .settings import Settings
from .start import Start, find_start
from .training import Training

USUAL_DRAWS = 500
# The estimate is the mean of at least this many draws, however few are kept.
FEWEST_FOR_MEAN = 100
MOST_WINDOWS = 200
RANK = 10
# On a batch this small torch's threads mostly wait for one another, which a busy machine makes dear.
FEW_CELLS = 2**19
HELD = "The learned priors were held at their centre in a short chain, with the smallest raised to floors."
#: The settings that decide the course of training, and so must be those of a checkpoint.
DECISIVE = ("batch_size", "guide", "learning_rate", "restarts", "tolerance")


@dataclass(frozen=True)
class Plan:
    """What is decided before the first step. A resumed run takes it from the checkpoint."""

    seed: int
    batch_size: int
    #: The arguments in which the model that is fitted differs from the user's.
    priors: dict[str, Any]
    search: dict[str, Any]
    #: The values of the learned priors. Format 1 has none: it fixed the model's own.
    learned: dict[str, Any] | None = None


def run_svi(settings: Settings, model: Model, data: BinaryMatrix, job: Job) -> Outcome:
    backend = backend_on(settings.device, settings.compiled, job.n_jobs)
    n_draws = count_draws(settings.draws, USUAL_DRAWS, model, data)
    data = in_memory(data)
    checkpoint = _checkpoint(settings, model, data)
    record, saved = checkpoint.read() if checkpoint and checkpoint.path.exists() else ({}, {})
    notes = tuple[str, ...]()
    if record:
        plan = Plan(**record["plan"])
        base = model.with_priors(data.density) if plan.learned is None else model
        solver = solver_for(replace(base, **plan.priors), data, backend)
        start = Start({name: np.array(value) for name, value in (plan.learned or {}).items()}, {})
        if plan.seed != job.seed:
            notes = (f"The run went on from a checkpoint made with seed={plan.seed}, and kept that seed.",)
            job = replace(job, seed=plan.seed)
    else:
        # A user's own guide has the sites of the model as it was given.
        pilot = Pilot(model, data, job, pins=isinstance(settings.guide, str))
        solver = solver_for(pilot.model, data, backend)
        if isinstance(settings.guide, str) or is_factory(settings.guide):
            start = find_start(solver, pilot.priors(), settings.restarts, settings.guide != "amortized", job)
        else:
            start = Start(for_a_guide(pilot.model, pilot.priors()), {})
        batch_size = settings.batch_size or usual_batch_size(solver, settings.guide)
        learned = {name: value.tolist() for name, value in solver.learned_in(start.params).items()}
        plan = Plan(job.seed, batch_size, changed_arguments(model, pilot.model), start.record, learned)
    is_small = plan.batch_size * data.shape[1] <= FEW_CELLS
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
                    {"plan": asdict(plan), "schedule": asdict(training.schedule)}, training.arrays()
                )

        limit = settings.steps or MOST_WINDOWS * window_length(training.batches.per_pass)
        with job.progress("Training", settings.steps) as progress:
            progress.advance(training.schedule.step)
            interrupted = training.run(limit, settings.callback, save, settings.checkpoint_every, progress)
        draws, mean = _draws_and_mean(training.guide, n_draws, job)
        encoder = training.guide.encoder()
    if has_effects := bool(draws and model._explaining()):
        draws = explaining.with_effect_draws(solver, draws, priors, job)
    search: dict[str, Any] = {name: tuple(value) for name, value in plan.search.items()}
    search["notes"] = search.get("notes", ()) + notes + training.schedule.notes()
    run = Run(
        "variational" if n_draws else "point",
        "ELBO",
        training.schedule.converged,
        interrupted,
        priors=HELD * bool(priors) + explaining.DRAWN * has_effects,
        **search,
    )
    return Outcome(
        solver.declared, run, draws, [np.array(training.trace)], mean, encoder=encoder, priors=priors
    )


def prepare(settings: Settings, solver: Solver, start: Arrays, batch_size: int, job: Job) -> Training:
    """The guide and its training, before the first step. Call it inside `isolated_pyro`."""
    batches = Batches(solver, batch_size, job)
    has_rows = any(parameter.per_row for parameter in solver.model.parameters().values())
    guide: Guide
    if not isinstance(settings.guide, str):
        guide = OwnGuide(solver, start, settings.guide, batches.at(0))
    elif settings.guide == "amortized" and has_rows:
        guide = AmortizedGuide(solver, start, job.rng("encoder"))
    else:
        guide = NormalGuide(solver, start, RANK if settings.guide == "low_rank" else 0)
    return Training(guide, batches, settings.learning_rate, settings.tolerance)


def _checkpoint(settings: Settings, model: Model, data: BinaryMatrix) -> Checkpoint | None:
    if settings.checkpoint is None:
        return None
    plain = settings._settings()
    return Checkpoint.of("SVI", plain["checkpoint"], model, data, {name: plain[name] for name in DECISIVE})


def _draws_and_mean(guide: Guide, n_draws: int, job: Job) -> tuple[Arrays, Arrays | None]:
    """Draws (1, draw, ...), and the guide's mean if they are too few to give it."""
    kept: Arrays = {}
    mean: Arrays = {}
    n_made = max(n_draws, FEWEST_FOR_MEAN)
    with job.progress("Drawing", n_made) as progress:
        for index, draw in enumerate(islice(guide.draws(job.rng("draws")), n_made)):
            if index < n_draws:
                keep_draw(kept, draw, index, n_draws)
            if n_draws < n_made:
                mean = {name: mean.get(name, 0) + value / n_made for name, value in draw.items()}
            progress.advance()
    if not all(np.isfinite(value.sum()) for value in (*kept.values(), *mean.values())):
        raise FloatingPointError("SVI ended with a guide whose draws are not finite. Lower learning_rate.")
    return {name: value[None] for name, value in kept.items()}, mean or None
