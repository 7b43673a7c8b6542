"""From a table to a folder of results."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from textwrap import fill
from typing import NamedTuple

import joblib
import pandas as pd

from ppl_models import BinaryMatrix, Model
from ppl_models.bound import Bound

from ..analysis.candidates import Candidates, shortened
from ..analysis.checks import checked
from ..analysis.comparison import run_comparison
from ..analysis.noise import denoise
from ..analysis.performance import performance
from ..diagnostics.display import LINE_WIDTH, as_text
from ..fitting import run_method
from ..methods.method import Method
from ..plots.appearance import check_facts
from ..reporting import report
from ..reporting.methods import methods
from ..result import Fit, load
from ..runtime.files import replacing
from ..runtime.job import Job
from . import corrections
from .arguments import Methods
from .folder import Folder, claimed
from .messages import as_typed, flag, in_typed_words, say, spelled
from .options import ComparisonOptions, ReportOptions
from .outputs import (
    CHECKPOINT,
    COMPARISON,
    CORRECTED,
    FIT,
    METHODS,
    REPORT,
    SUSPECTS,
    by_observation,
    write_csv,
)
from .tables import further_tables, main_tables
from .term_tables import survey_tables, term_tables

RESUME = "Run the same command again to resume."


class Plan(NamedTuple):
    """What to fit. Several models are compared first."""

    candidates: Candidates
    method: Methods
    comparison: ComparisonOptions
    page: ReportOptions

    @property
    def compares(self) -> bool:
        return len(self.candidates.models) > 1 or bool(self.candidates.any_mixing) or self.candidates.any_size


def train(plan: Plan, data: BinaryMatrix, out: Path, job: Job, force: bool) -> None:
    run = joblib.hash((plan.candidates, plan.method, plan.comparison, data, job.seed, version("ppl-models")))
    _check_plan(plan, data)
    with claimed(out, run, force) as folder:
        _train(plan, data, folder, job)


def _train(plan: Plan, data: BinaryMatrix, folder: Folder, job: Job) -> None:
    out = folder.out
    if job.show_progress:
        say(data)
    if folder.work.exists():
        say("Going on from the fits that this command finished before it was stopped")
    model, scores = _choose(plan, data, folder, job) if plan.compares else (plan.candidates.models[0], None)
    bound = model.bind(data, plan.method.to_compare().bases())
    method, reason = plan.method.to_fit(bound)
    result, checkpoint = (
        folder.finished_fit() or _fit(bound, method, reason, job),
        getattr(method, "checkpoint", None),
    )
    remarks = write_results(result, scores, plan.page, folder, job)
    # An unfinished SVI run keeps its checkpoint, so that more --steps go on from it. Chains that disagree
    # are as often run again with other --components, which a checkpoint left behind would refuse.
    if checkpoint == out / CHECKPOINT and (result.run.converged or result.run.kind == "mcmc"):
        checkpoint.unlink(missing_ok=True)
    show(result, remarks)
    if "result.select_chains" in " ".join(result.diagnostics().problems):
        print(f"For the calls above, in Python: result = inference.load({str(out / FIT)!r})")
    print(f"Report, beside the saved fit and its tables: {out / REPORT}")


def _fit(bound: Bound, method: Method, reason: str, job: Job) -> Fit:
    checkpoint = getattr(method, "checkpoint", None)
    if checkpoint and checkpoint.is_file():
        say(f"Resuming from {checkpoint}")
    try:
        result = run_method(bound, method, job, reason)
        if result.run.interrupted:
            raise KeyboardInterrupt
    except KeyboardInterrupt:
        raise KeyboardInterrupt(RESUME if checkpoint and checkpoint.is_file() else "") from None
    return result


def _check_plan(plan: Plan, data: BinaryMatrix) -> None:
    if not plan.compares and (given := plan.comparison.given()):
        raise ValueError(
            f"{flag(next(iter(given)))} applies only to several models, such as --components 2-8."
        )
    check_facts(
        plan.candidates.models[0].bind(data, plan.method.to_compare().bases()).data,
        order_by=plan.page.order_by,
        group_by=plan.page.group_by,
    )


def _choose(plan: Plan, data: BinaryMatrix, folder: Folder, job: Job) -> tuple[Model, pd.DataFrame]:
    try:
        scores, advice, model = run_comparison(
            plan.candidates, data, plan.method.to_compare(), job, folder.work, **plan.comparison.given()
        )
    except KeyboardInterrupt:
        raise KeyboardInterrupt(RESUME if folder.work.exists() else "") from None
    shown = shortened(scores).drop(columns=["n_components", "difference", "gain", "gain_se"])
    print(shown.to_string(index=False, float_format="{:.4f}".format), end="\n\n")
    print(fill(spelled(advice), 100, break_on_hyphens=False), end="\n\n")
    return model, scores.assign(holdout=scores.attrs["holdout"], folds=scores.attrs["folds"])


def show(result: Fit, remarks: str) -> None:
    summary = as_text(result.headline, result.core.reported, result.diagnostics().spelled(as_typed))
    print(summary, "", *_skill(result), _checked(result), "", remarks, "", sep="\n", flush=True)


def _skill(result: Fit) -> Iterator[str]:
    with suppress(ValueError):
        found = performance(result).iloc[0]
        yield fill(
            f"On held-out cells it explains {found['deviance_explained']:.0%} of the deviance. The AUC is "
            f"{found['auc']:.2f}, against {found['baseline_auc']:.2f} from the attributes' prevalence alone.",
            LINE_WIDTH,
        )


def _checked(result: Fit) -> str:
    try:
        advice = "\n".join(map(spelled, checked(result)[1]))
    except ValueError as reason:
        advice = f"No predictive checks were made: {spelled(reason)}"
    return "\n".join(
        fill(line, LINE_WIDTH, subsequent_indent="  ", break_on_hyphens=False) for line in advice.splitlines()
    )


def write_results(
    result: Fit, scores: pd.DataFrame | None, page: ReportOptions, folder: Folder, job: Job
) -> str:
    """Write the folder, and return what is to be said of the suspect cells and the corrected table."""
    if job.show_progress:
        say("Writing the fit, its tables and the report")
    suspects = cache(lambda: corrections.listed_cells(result))
    tables = (
        {} if scores is None or folder.out / COMPARISON not in folder.files else {COMPARISON: scores.copy}
    )
    tables |= main_tables(result) | {SUSPECTS: suspects}
    if corrections.writes_corrected(result):
        tables[CORRECTED] = lambda: by_observation(denoise(result))
    if not result.bound.rows_are_units:
        tables |= survey_tables(result)
    tables |= term_tables(result)
    writers: dict[str, Callable[[Path], object]] = {
        name: partial(_write_table, table) for name, table in tables.items()
    }
    writers |= {name: partial(_write_if_possible, table) for name, table in further_tables(result).items()}
    writers[METHODS] = partial(_write_methods, result, scores)
    with in_typed_words():
        folder.write(result, writers | {REPORT: partial(report, result, comparison=scores, **page.given())})
    return corrections.account(result, suspects(), folder.out)


def _write_table(table: Callable[[], pd.DataFrame], path: Path) -> None:
    write_csv([table()], path)


def _write_if_possible(table: Callable[[], pd.DataFrame], path: Path) -> None:
    """The report says why a part cannot be made."""
    try:
        made = table()
    except ValueError:
        return
    write_csv([made], path)


def _write_methods(result: Fit, scores: pd.DataFrame | None, path: Path) -> None:
    with replacing(path) as temporary:
        temporary.write_text(
            "".join(f"{each.text}\n\n" for each in methods(result, scores)), encoding="utf-8"
        )


def rename(out: Path, names: list[str], page: ReportOptions) -> None:
    """Write a folder of results again, with names in order or as pairs such as 0=meadow."""
    if not out.is_dir():
        raise ValueError(f"{out} is no folder. Give the one that ppl-models fit wrote.")
    with claimed(out, joblib.hash(names), force=True, keeps=[COMPARISON]) as folder:
        if not (result := folder.finished_fit()):
            result = load(out / FIT)
            pairs = dict(each.split("=", 1) for each in names if "=" in each)
            result = result.rename_components(
                pairs if len(pairs) == len(names) and "" not in pairs else names
            )
        check_facts(result.core.data, order_by=page.order_by, group_by=page.group_by)
        scores = pd.read_csv(out / COMPARISON) if (out / COMPARISON).is_file() else None
        write_results(result, scores, page, folder, Job(result.seed))
    print(f"The components are now {', '.join(map(str, result.components))}. Report: {out / REPORT}")
