"""Both models on real data that needs no download."""

from contextlib import ExitStack
from itertools import count
from pathlib import Path

from ppl_models import MCMM, AspectBernoulli, datasets

from ..fitting import fit
from ..methods.modes import EM, MAP
from ..runtime.job import Job
from .messages import say
from .options import ReportOptions
from .outputs import REPORT
from .results import claimed
from .training import show, write_results

FITS = {"aspect-bernoulli": (AspectBernoulli(10), EM()), "mcmm": (MCMM(4), MAP())}


def run(out: Path, job: Job, force: bool) -> None:
    folders = _folders(out, force)
    with ExitStack() as held:
        for folder in folders:
            held.enter_context(claimed(folder, force))
        _fit_digits(folders, job)


def _fit_digits(folders: list[Path], job: Job) -> None:
    digits = datasets.digits()
    if job.show_progress:
        say(f"{digits}\nThe first run compiles the solvers, and so takes longer than later ones.")
    for folder, (model, method) in zip(folders, FITS.values(), strict=True):
        result = fit(model, digits, method, seed=job.seed, progress=job.show_progress, n_jobs=job.n_jobs)
        show(result)
        page = ReportOptions(title=f"Handwritten digits: {type(model).__name__}", group_by="digit")
        write_results(result, None, page, folder, job)
    print(
        "Reports, each beside its saved fit and tables:", *(folder / REPORT for folder in folders), sep="\n  "
    )


def _folders(out: Path, force: bool) -> list[Path]:
    """A folder for each fit. A repeat gets numbered ones, so that it neither fails nor replaces anything."""
    for repeat in count(1):
        folders = [out / (name if repeat == 1 else f"{name}-{repeat}") for name in FITS]
        if force or not any(folder.exists() for folder in folders):
            break
    return folders
