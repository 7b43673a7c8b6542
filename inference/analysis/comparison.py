"""The choice of a model, by cross-validation."""

import warnings
from collections.abc import Iterable
from functools import partial
from html import escape
from pathlib import Path
from statistics import median_low
from textwrap import fill
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppl_models import MCMM, BinaryMatrix, Model
from ppl_models.arguments import one_of, whole_number
from ppl_models.bound import Bound
from ppl_models.errors import Message, Option

from ..fitting import ConvergenceWarning
from ..methods.choice import require_pair
from ..methods.gibbs import Gibbs
from ..methods.method import Method
from ..methods.modes import MAP
from ..runtime.files import remembered
from ..runtime.isolation import default_settings
from ..runtime.job import Job, Progress
from ..solvers import solver_type
from ..solvers.contract import DropsIdle, RunsGibbs
from .candidates import Candidates, described, name_of
from .holdouts import By, Fold, Holdout, held_out
from .interpretation import NOT_REPRODUCIBLE, for_interpretation, is_reproducible
from .refitting import Solution, refit

USUAL_FOLDS = 5
# A model is as good as the best one unless it is this many paired standard errors worse.
CLEARLY_WORSE = 2.0
FOR_PREDICTION = Message(
    " is recommended for prediction, such as filling in or correcting cells. Its components may change "
    "from one fit to the next: to name and publish them, use ",
    Option("goal", "interpret"),
    ".",
)
OTHER_MIXINGS = (
    " One mixing function was tried. Given a single MCMM, outside a list, compare tries all that suit."
)


class FoldScore(NamedTuple):
    """The held-out loss of each row or column, under a model and under the column means."""

    loss: np.ndarray
    baseline: np.ndarray
    converged: bool
    solution: Solution


class Comparison(pd.DataFrame):
    """Prints what its recommendation is good for beneath it. Tables made from it are plain ones."""

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n\n{fill(self.attrs.get('advice', ''), 100)}".rstrip()

    def _repr_html_(self) -> str | None:
        table = super()._repr_html_()
        return table and f"{table}<p>{escape(self.attrs.get('advice', ''))}</p>"


def compare(
    models: Iterable[Model] | Model,
    data: Any,
    method: Method | None = None,
    *,
    folds: int = USUAL_FOLDS,
    holdout: str = "cells",
    seed: int | None = None,
    progress: bool = True,
    n_jobs: int | None = None,
    goal: str = "predict",
    by: By = None,
) -> pd.DataFrame:
    """Score models on the same held-out parts of a table, and recommend one.

    Every fit starts afresh and takes its unset priors from its own training part.

    Parameters
    ----------
    models
        Such as ``[AspectBernoulli(k) for k in range(2, 9)]``. They may be of different kinds. A single
        `MCMM` with a generous number of causes stands for each mixing function that suits the table, and to
        interpret, at each smaller number too.
    data
        A table (observation, attribute), as for `fit`.
    method
        How to fit them. None stands for ``MAP()``, which is `EM` for the models that have it.
    folds
        The number of parts, each held out in turn.
    holdout
        "cells" predicts scattered cells from the rest of their rows. "rows" scores whole new rows, with
        their memberships integrated out. With `RepeatVisits`, "cells" holds out whole visits and "rows"
        whole sites. "blocks" of space and whole "groups" are predicted from their metadata alone, and whole
        "columns" from their traits. Those three say how a model does where it has seen nothing nearby.
    seed, progress, n_jobs
        As for `fit`. The fits go through joblib, and so through any backend that is active.
    goal
        "predict" recommends the fewest components among the models within two paired standard errors of the
        best. "interpret" recommends the most components, up to that number, that are reproducible: every
        fold finds them, and so do the chains of ``Gibbs()`` on the whole table, where that is affordable.
        MCMM's causes are judged by the chains alone, from the best predictor down.
    by
        The metadata columns that place the rows for "blocks", or name the "groups". None stands for those of
        the models' first ``gp(x, y)`` or ``(1|group)``.

    Returns
    -------
    DataFrame
        A row for each model, in the order given: "model", "n_components", "log_loss" (nats for each
        held-out cell), "difference" from the best model and its paired standard error "se", the column
        means' log loss "baseline", the "gain" over that with its "gain_se", "converged" (in every fold)
        and "recommended". Where idle causes were dropped, "in_use" is the folds' median number of the rest.
        Under "interpret" also "reproducibility", the similarity between folds of the
        least alike component, and whether "chains" agree. ``attrs["advice"]``, which is printed with the
        table, says what the recommendation is good for.

    Warns
    -----
    ConvergenceWarning
        Once, if any of the fits did not converge.
    UserWarning
        If no model beats the column means, the largest of three or more sizes is recommended, or none is
        reproducible.
    """
    method, job = MAP() if method is None else method, Job.checked(seed, progress, n_jobs)
    candidates = Candidates.of(models, method)
    return run_comparison(candidates, BinaryMatrix(data), method, job, None, folds, holdout, goal, by)[0]


@default_settings()
def run_comparison(
    candidates: Candidates,
    table: BinaryMatrix,
    method: Method,
    job: Job,
    kept: Path | None,
    folds: int = USUAL_FOLDS,
    holdout: str = "cells",
    goal: str = "predict",
    by: By = None,
) -> tuple[pd.DataFrame, Message, Any]:
    """The table, its advice, and the model that it recommends.

    ``kept`` is a folder for this very comparison. A fit whose outcome lies there is not made again.
    """
    one_of("goal", goal, ("predict", "interpret"))
    bounds = [model.bind(table) for model in candidates.first(table)]
    for bound in bounds:
        require_pair(bound, method)
    held = held_out(holdout, by, bounds, table, whole_number("folds", folds, 2), job.rng("folds"))
    scores = _scores(bounds, 0, held, method, job, kept)
    found = _tabulate(bounds, scores, held.n_cells(table), held.unit_of)
    sizes = found.get("in_use", found["n_components"])
    smaller = [
        model
        for each, size in zip(bounds, sizes, strict=True)
        for model in candidates.smaller(each.model, size)
    ]
    if goal == "interpret" and smaller:
        bounds += [model.bind(table) for model in smaller]
        scores += _scores(bounds, len(scores), held, method, job, kept)
        found = _tabulate(bounds, scores, held.n_cells(table), held.unit_of)
    advice = Message(
        described(bounds[found["recommended"].argmax()].model, [each.model for each in bounds]),
        FOR_PREDICTION,
    )
    if goal == "interpret":
        solutions = [[fold.solution for fold in each] for each in scores]
        found, advice = for_interpretation(found, bounds, solutions, job, kept)
    mixings = {each.model.mixing if isinstance(each.model, MCMM) else None for each in bounds}
    advice = Message(advice, OTHER_MIXINGS * (mixings == {MCMM.mixing} and candidates.any_mixing is None))
    for caution in cautions(found):
        warnings.warn(caution, stacklevel=4)
    found = Comparison(found)
    found.attrs.update(holdout=held.name, folds=len(held.folds), seed=job.seed, goal=goal, advice=str(advice))
    return found, advice, bounds[found["recommended"].argmax()].model


def _scores(
    bounds: list[Bound], first: int, held: Holdout, method: Method, job: Job, kept: Path | None
) -> list[list[FoldScore]]:
    """Of the models from the ``first`` on, in each fold."""
    n_folds = len(held.folds)
    n_fits = (len(bounds) - first) * n_folds
    fold_jobs = [
        Job(
            int(job.rng("fold", index).integers(2**32)),
            n_jobs=job.threads_each(n_fits),
            needs_intervals=False,
            is_one_of_many=True,
        )
        for index in range(n_folds)
    ]
    # Compiled kernels release the interpreter's lock. Pyro's small steps and a search's need processes.
    is_compiled = isinstance(method, MAP | Gibbs) and all(
        issubclass(kind, RunsGibbs) and not issubclass(kind, DropsIdle) for kind in map(solver_type, bounds)
    )
    with job.progress("Comparing models", n_fits) as bar:
        tasks = [
            (bounds[place], method, held, part, fold_jobs[fold], bar, kept, f"fold-{place}-{fold}")
            for place in range(first, len(bounds))
            for fold, part in enumerate(held.folds)
        ]
        scores = job.spread(_score_fold, tasks, "threads" if is_compiled else "processes")
    return [scores[at : at + n_folds] for at in range(0, n_fits, n_folds)]


@default_settings()
def _score_fold(
    bound: Bound,
    method: Method,
    held: Holdout,
    fold: Fold,
    job: Job,
    progress: Progress,
    kept: Path | None,
    name: str,
) -> FoldScore:
    found = remembered(kept, name, partial(_fold_outcome, bound, method, held, fold, job))
    progress.advance()
    solution = Solution({name: found[name] for name in ("profiles", "memberships")}, found["idle"])
    return FoldScore(found["loss"], found["baseline"], bool(found["converged"]), solution)


def _fold_outcome(bound: Bound, method: Method, held: Holdout, fold: Fold, job: Job) -> dict[str, Any]:
    data = bound.table
    result = refit(bound.on(fold.training(data)), method, job)
    loss, baseline_loss = held.losses(fold, data, result, job)
    params, idle = Solution.of(result)
    return params | {"idle": idle, "loss": loss, "baseline": baseline_loss, "converged": result.run.converged}


def _tabulate(
    bounds: list[Bound], scores: list[list[FoldScore]], n_cells: np.ndarray, unit_of: np.ndarray
) -> pd.DataFrame:
    losses = np.array([np.bincount(unit_of, sum(fold.loss for fold in each)) for each in scores])
    baseline, n_cells = (
        np.bincount(unit_of, sum(fold.baseline for fold in scores[0])),
        np.bincount(unit_of, n_cells),
    )
    difference, se = mean_and_error(losses - losses[losses.sum(1).argmin()], n_cells)
    gain, gain_se = mean_and_error(baseline - losses, n_cells)
    models = [each.model for each in bounds]
    table = pd.DataFrame(
        {
            "model": list(map(name_of, models)),
            "n_components": [model.n_components for model in models],
            "log_loss": losses.sum(1) / n_cells.sum(),
            "difference": difference,
            "se": se,
            "baseline": baseline.sum() / n_cells.sum(),
            "gain": gain,
            "gain_se": gain_se,
            "converged": [all(fold.converged for fold in each) for each in scores],
        }
    )
    in_use = [median_low(len(fold.solution.idle) for fold in each) for each in scores]
    if (in_use < table["n_components"]).any():
        table.insert(2, "in_use", in_use)
    contenders = table[difference <= CLEARLY_WORSE * se].sort_values(["n_components", "log_loss"])
    return table.assign(recommended=table.index == contenders.index[0])


def mean_and_error(by_row: np.ndarray, n_cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean (model,) for each cell of sums (model, observation), and its standard error.

    A row's cells share its memberships, so the rows are the independent units.
    """
    mean, n_rows = by_row.sum(1) / n_cells.sum(), np.count_nonzero(n_cells)
    squares = ((by_row - mean[:, None] * n_cells) ** 2).sum(1)
    return mean, np.sqrt(squares * n_rows / max(n_rows - 1, 1)) / n_cells.sum()


def cautions(table: pd.DataFrame) -> list[Warning]:
    """What to bear in mind of a comparison's recommendation. It follows from the table alone."""
    found, sizes, chosen = list[Warning](), table["n_components"], table[table["recommended"]].iloc[0]
    if names := ", ".join(table["model"][~table["converged"]]):
        found.append(
            ConvergenceWarning(
                f"Some fits did not converge, so the scores of {names} may be too poor. Let the method run "
                "longer."
            )
        )
    if "chains" in table and not is_reproducible(chosen):
        found.append(UserWarning(NOT_REPRODUCIBLE.format(chosen["model"])))
    if sizes.nunique() > 2 and chosen.get("in_use", chosen["n_components"]) >= sizes.max():
        hope = "be reproducible too" if "chains" in table else "predict better still"
        found.append(
            UserWarning(
                f"The recommended model is the largest tried, so more than {sizes.max()} components may "
                f"{hope}. Widen the range, or keep fewer if they are easier to read."
            )
        )
    if (table["gain"] <= 0).all():
        found.append(
            UserWarning(
                f"No model beats the column means, whose log loss is {chosen['baseline']:.4f}. The table may "
                "have no structure that these models can find: try fewer components, or another model."
            )
        )
    return found
