"""The commands and their options. Each imports the code that does its work only when it runs."""

from pathlib import Path
from typing import Annotated

import typer

from .messages import plain_messages
from .options import (
    ComparisonOptions,
    MethodName,
    MethodOptions,
    ModelName,
    ModelOptions,
    ReaderOptions,
    ReportOptions,
    with_groups,
)

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

_TABLE_HELP = (
    "A table: CSV or other delimited text, plain or .gz, a workbook, Parquet, Stata or Matrix Market."
)
Table = Annotated[Path, typer.Argument(help=_TABLE_HELP, metavar="FILE", show_default=False)]
OwnOrOtherTable = Annotated[
    Path | None, typer.Argument(help=f"{_TABLE_HELP} By default, the fit's own.", metavar="[FILE]")
]
SavedFit = Annotated[
    Path,
    typer.Argument(help="A saved fit, or the folder that holds fit.nc.", metavar="FIT", show_default=False),
]
Folder = Annotated[Path, typer.Option("--out", "-o", help="The folder for the results.", metavar="DIR")]
Spreadsheet = Annotated[
    Path | None,
    typer.Option("--out", "-o", help="The CSV file to write. By default, standard output.", metavar="FILE"),
]
Detection = Annotated[
    float | None, typer.Option(help="The share of what is there that the fullest rows record.", metavar="X")
]
Interval = Annotated[
    float | None, typer.Option(help="Add the bounds of an interval, such as 0.9.", metavar="X")
]
Force = Annotated[bool, typer.Option("--force", help="Replace earlier results.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress.")]
Jobs = Annotated[
    int | None, typer.Option(help="The cores to use; -2 is all but one. By default, all.", metavar="N")
]


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"ppl-models {version('ppl-models')}")
        raise typer.Exit


@app.callback()
def _(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version and exit.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    """Find the hidden causes in a table of presences and absences."""


@app.command()
@with_groups
@plain_messages()
def fit(
    *,
    file: Table,
    components: Annotated[
        str | None,
        typer.Option(
            "--components",
            "-k",
            help="How many: 4, or a range such as 2-8 or 2,4,8 to choose from. mcmm needs none.",
            metavar="K",
        ),
    ] = None,
    out: Folder,
    model: Annotated[ModelName, typer.Option(help=f"{', '.join(ModelName)}.", metavar="NAME")] = ModelName[
        "aspect-bernoulli"
    ],
    method: Annotated[
        MethodName | None,
        typer.Option(
            help=f"{', '.join(MethodName)}. By default, the best that the size allows.", metavar="NAME"
        ),
    ] = None,
    image_shape: Annotated[
        str | None, typer.Option(help="Height and width, if each row is an image.", metavar="H,W")
    ] = None,
    seed: Annotated[int, typer.Option(help="Fixes the result.", metavar="N")] = 0,
    jobs: Jobs = None,
    force: Force = False,
    quiet: Quiet = False,
    reader: ReaderOptions,
    model_options: ModelOptions,
    method_options: MethodOptions,
    comparison: ComparisonOptions,
    page: ReportOptions,
) -> None:
    """Fit a model to a file, and write the fit, its tables and a report."""
    from ..runtime.job import Job
    from . import arguments, outputs, training

    out = out.expanduser()
    outputs.check_apart(out, arguments.input_files(file, reader, model_options.fixed_profiles))
    models = arguments.candidates(model, components, model_options, comparison.goal)
    plan = training.Plan(models, arguments.methods(method, method_options, out), comparison, page)
    job = Job.checked(seed, not quiet, jobs)
    training.train(plan, arguments.table(file, reader, image_shape), out, job, force)


@app.command()
@with_groups
@plain_messages()
def transform(
    *,
    saved: SavedFit,
    file: Table,
    out: Spreadsheet = None,
    force: Force = False,
    interval: Interval = None,
    reader: ReaderOptions,
) -> None:
    """Give the memberships of a file's rows under a saved fit."""
    from . import applying

    applying.transform(saved, file, reader, out, force, interval)


@app.command()
@with_groups
@plain_messages()
def predict(
    *,
    saved: SavedFit,
    file: OwnOrOtherTable = None,
    out: Spreadsheet = None,
    force: Force = False,
    interval: Interval = None,
    reader: ReaderOptions,
) -> None:
    """Give each cell's probability of a 1. With --metadata and no FILE, from the covariates alone."""
    from . import applying

    applying.predict(saved, file, reader, out, force, interval)


@app.command()
@with_groups
@plain_messages()
def denoise(
    *,
    saved: SavedFit,
    file: OwnOrOtherTable = None,
    out: Spreadsheet = None,
    force: Force = False,
    detection: Detection = None,
    reader: ReaderOptions,
) -> None:
    """Give each cell's chance of being truly a 1, or without an account of noise its fitted value."""
    from . import applying

    applying.denoise(saved, file, reader, out, force, detection)


@app.command()
@plain_messages()
def suspects(
    *,
    saved: SavedFit,
    above: Annotated[
        float, typer.Option(help="The least probability to list; 0 lists all.", metavar="X")
    ] = 0.5,
    out: Spreadsheet = None,
    force: Force = False,
    detection: Detection = None,
) -> None:
    """List all the cells of a saved fit that are likely to be wrong."""
    from . import applying

    applying.suspects(saved, above, out, force, detection)


@app.command()
@with_groups
@plain_messages()
def report(
    *,
    saved: SavedFit,
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", help="The page. By default, report.html beside the fit.", metavar="FILE"),
    ] = None,
    force: Force = False,
    page: ReportOptions,
) -> None:
    """Rebuild the report of a saved fit."""
    from . import applying

    applying.report(saved, page, out, force)


@app.command()
@with_groups
@plain_messages()
def name(
    *,
    folder: Annotated[Path, typer.Argument(help="The folder that fit wrote.", metavar="DIR")],
    names: Annotated[
        list[str],
        typer.Argument(help="One for each component in order, or pairs such as 0=meadow.", metavar="NAME..."),
    ],
    page: ReportOptions,
) -> None:
    """Name the components, and write the fit, its tables and its report again."""
    from . import training

    training.rename(folder.expanduser(), names, page)


@app.command()
@plain_messages()
def demo(
    out: Folder = Path("demo-results"), jobs: Jobs = None, force: Force = False, quiet: Quiet = False
) -> None:
    """Restore damaged digits with Aspect Bernoulli, and take images apart with MCMM, offline."""
    from ..runtime.job import Job
    from . import demonstration

    demonstration.run(out.expanduser(), Job.checked(0, not quiet, jobs), force)
