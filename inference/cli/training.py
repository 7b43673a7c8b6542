"""From a table to a folder of results."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from textwrap import fill
from typing import NamedTuple

import pandas as pd

from ppl_models import BinaryMatrix, Model

from ..analysis.attributes import top_attributes
from ..analysis.checks import check
from ..analysis.comparison import compare
from ..analysis.effects import covariates_of, effects
from ..analysis.noise import denoise
from ..analysis.occupancy import detectability, richness
from ..diagnostics.display import LINE_WIDTH, NEXT_STEP, overview
from ..fitting import fit
from ..methods.method import Method
from ..plots.appearance import check_facts
from ..reporting import report
from ..result import Fit
from ..runtime.job import Job
from . import corrections
from .messages import flag, say, with_flags
from .options import ComparisonOptions, ReportOptions
from .outputs import (
    CHECKPOINT,
    COMPARISON,
    CORRECTED,
    EFFECTS,
    FIT,
    REPORT,
    SURVEY_TABLES,
    TABLES,
    by_observation,
    claimed,
    write_all,
)


class Plan(NamedTuple):
    """What to fit. Several models are compared first."""

    models: list[Model]
    method: Method
    comparison: ComparisonOptions
    page: ReportOptions


def train(plan: Plan, data: BinaryMatrix, out: Path, job: Job, force: bool) -> None:
    _check_plan(plan, data)
    with claimed(out, force):
        _train(plan, data, out, job)


def _train(plan: Plan, data: BinaryMatrix, out: Path, job: Job) -> None:
    if job.show_progress:
        say(data)
    model, scores = _choose(plan, data, job) if len(plan.models) > 1 else (plan.models[0], None)
    checkpoint = getattr(plan.method, "checkpoint", None)
    if checkpoint and checkpoint.is_file():
        say(f"Resuming from {checkpoint}")
    try:
        result = fit(model, data, plan.method, seed=job.seed, progress=job.show_progress, n_jobs=job.n_jobs)
        if result.run.interrupted:
            raise KeyboardInterrupt
    except KeyboardInterrupt:
        can_resume = checkpoint and checkpoint.is_file()
        raise KeyboardInterrupt("Run the same command again to resume." if can_resume else "") from None
    remarks = write_results(result, scores, plan.page, out, job)
    # An unfinished SVI run keeps its checkpoint, so that more --steps go on from it. Chains that disagree
    # are as often run again with other --components, which a checkpoint left behind would refuse.
    if checkpoint == out / CHECKPOINT and (result.run.converged or result.run.kind == "mcmc"):
        checkpoint.unlink(missing_ok=True)
    show(result, remarks)
    if "result.select_chains" in " ".join(result.diagnostics().problems):
        print(f"For the calls above, in Python: result = inference.load({str(out / FIT)!r})")
    print(f"Report, beside the saved fit and its tables: {out / REPORT}")


def _check_plan(plan: Plan, data: BinaryMatrix) -> None:
    if len(plan.models) == 1 and (given := plan.comparison.given()):
        raise ValueError(f"{flag(next(iter(given)))} applies only to a range, such as --components 2-8.")
    check_facts(
        plan.models[0]._bound_to(data)._units(data), order_by=plan.page.order_by, group_by=plan.page.group_by
    )


def _choose(plan: Plan, data: BinaryMatrix, job: Job) -> tuple[Model, pd.DataFrame]:
    settings = plan.comparison.given()
    scores = compare(
        plan.models,
        data,
        plan.method,
        seed=job.seed,
        progress=job.show_progress,
        n_jobs=job.n_jobs,
        **settings,
    )
    print(scores.to_string(index=False, float_format="{:.4f}".format), end="\n\n")
    print(fill(with_flags(scores.attrs["advice"]), 100), end="\n\n")
    count = scores.loc[scores["recommended"], "n_components"].item()
    return next(model for model in plan.models if model.n_components == count), scores


def show(result: Fit, remarks: str) -> None:
    summary, verdict = repr(result).removesuffix(NEXT_STEP), repr(result.diagnostics())
    print(
        summary.replace(verdict, with_flags(verdict)), _checked(result), "", remarks, "", sep="\n", flush=True
    )


def _checked(result: Fit) -> str:
    try:
        advice = check(result).attrs["advice"]
    except ValueError as reason:
        advice = f"No predictive checks were made: {reason}"
    return "\n".join(
        fill(line, LINE_WIDTH, subsequent_indent="  ", break_on_hyphens=False) for line in advice.splitlines()
    )


def write_results(result: Fit, scores: pd.DataFrame | None, page: ReportOptions, out: Path, job: Job) -> str:
    """Write the folder, and return what is to be said of the suspect cells and the corrected table."""
    if job.show_progress:
        say("Writing the fit, its tables and the report")
    data, components = result.data, result.components
    suspects = cache(lambda: corrections.listed_cells(result))
    makers: tuple[Callable[[], pd.DataFrame], ...] = (
        lambda: overview(result._core),
        lambda: pd.DataFrame(result.params["profiles"].to_numpy(), components, data.attributes),
        lambda: by_observation(
            pd.DataFrame(result.params["memberships"].to_numpy(), result._core.data.observations, components)
        ),
        lambda: top_attributes(result),
        suspects,
    )
    tables = ({} if scores is None else {COMPARISON: scores.copy}) | dict(zip(TABLES, makers, strict=True))
    if corrections.writes_corrected(result):
        tables[CORRECTED] = lambda: by_observation(denoise(result))
    if result.model._community is not result.model:
        makers_of_visits = lambda: detectability(result), lambda: by_observation(richness(result))
        tables |= zip(SURVEY_TABLES, makers_of_visits, strict=True)
    if names := covariates_of(result):
        tables[EFFECTS] = lambda: pd.concat(
            {name: effects(result, name) for name in names}, names=["covariate"]
        ).droplevel(1)
    write_all(out, result, tables, lambda path: report(result, path, comparison=scores, **page.given()))
    return corrections.account(result, suspects(), out)
