"""The commands that start from a saved fit."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import pandas as pd

from ppl_models import BinaryMatrix

from .. import reporting
from ..analysis import noise
from ..analysis.arguments import truth_of
from ..analysis.suspects import BY_MODEL
from ..reporting.sections import RANKINGS
from ..result import Fit, load
from ..runtime.memory import work_values
from . import arguments, corrections
from .messages import flag, in_typed_words, say, spelled
from .options import ReaderOptions, ReportOptions
from .outputs import (
    COMPARISON,
    FIT,
    REPORT,
    by_observation,
    check_free,
    check_not_inputs,
    print_csv,
    write_csv,
)

#: The options that apply to a file of metadata alone.
READS_METADATA = (
    "metadata",
    "row_labels",
    "missing_values",
    "decimal",
    "encoding",
    "quotes",
    "max_megabytes",
)


def transform(
    saved: Path, file: Path, reader: ReaderOptions, out: Path | None, force: bool, interval: float | None
) -> None:
    _apply(partial(Fit.transform, interval=interval), saved, file, reader, out, force)


def predict(
    saved: Path,
    file: Path | None,
    reader: ReaderOptions,
    out: Path | None,
    force: bool,
    interval: float | None,
) -> None:
    _apply(partial(Fit.predict, interval=interval), saved, file, reader, out, force, takes_blank_rows=True)


def denoise(
    saved: Path,
    file: Path | None,
    reader: ReaderOptions,
    out: Path | None,
    force: bool,
    detection: float | None,
) -> None:
    result = _apply(partial(noise.denoise, detection=detection), saved, file, reader, out, force)
    if level := truth_of(result, detection).noise.level:
        say(spelled(level))
    elif not result.bound.has_aspects:
        say(f"Each cell has its {corrections.REBUILT}.")


def suspects(saved: Path, above: float, out: Path | None, force: bool, detection: float | None) -> None:
    if not 0 <= above <= 1:
        raise ValueError(f"--above must be a probability from 0 to 1, not {above}.")
    if out is not None:
        _check_output(out, [_fit_file(saved)], force)
    result = load(_fit_file(saved))
    cells = corrections.cells_above(result, above, detection)
    _write([cells], out)
    say(f"Cells with a probability of at least {above:g}: {len(cells):,}")
    say(
        spelled(truth_of(result, detection).noise.level)
        or f"This fit has no account of noise. {RANKINGS[BY_MODEL]}"
    )


def report(saved: Path, page: ReportOptions, out: Path | None, force: bool) -> None:
    fit_file = _fit_file(saved)
    result, out = load(fit_file), out or fit_file.with_name(REPORT)
    scores = fit_file.with_name(COMPARISON)
    _check_output(out, [fit_file, scores], force)
    comparison = pd.read_csv(scores) if fit_file.name == FIT and scores.is_file() else None
    with in_typed_words():
        reporting.report(result, out, comparison=comparison, **page.given())
    print(f"Report: {out}")


def _fit_file(saved: Path) -> Path:
    return saved / FIT if saved.is_dir() else saved


def _check_output(out: Path, inputs: list[Path], force: bool) -> None:
    check_not_inputs([out.expanduser()], [path.expanduser() for path in inputs])
    check_free([out.expanduser()], force)


def _apply(
    answer: Callable[[Fit, BinaryMatrix], pd.DataFrame],
    saved: Path,
    file: Path | None,
    reader: ReaderOptions,
    out: Path | None,
    force: bool,
    takes_blank_rows: bool = False,
) -> Fit:
    given = reader.given()
    are_blank = takes_blank_rows and file is None and "metadata" in given
    for name in READS_METADATA * are_blank:
        given.pop(name, None)
    if file is None and given:
        raise ValueError(f"{flag(next(iter(given)))} says how to read a FILE, but there is none. Give one.")
    if out is not None:
        _check_output(out, [_fit_file(saved), *arguments.input_files(file, reader)], force)
    result = load(_fit_file(saved))
    rows = _blank_rows(result, reader) if are_blank else result.data
    if file is not None:
        read = arguments.table(file, reader)
        rows = result.data.match_columns(read)
        say(read)
        if lacking := rows.shape[1] - read.shape[1]:
            meaning = "absent" if read._reading.lists_presences else "missing"
            say(f"The file lacks {lacking:,} of {rows.shape[1]:,} attributes, which count as {meaning}.")
    # A site's visits must be answered together.
    parts = rows.row_blocks(work_values()) if result.bound.rows_are_units else [slice(None)]
    _write((by_observation(_with_one_header(answer(result, rows.take(part)))) for part in parts), out)
    return result


def _blank_rows(result: Fit, reader: ReaderOptions) -> BinaryMatrix:
    """The rows of a file of metadata, with every cell missing."""
    if not result.model.metadata_columns:
        raise ValueError("This fit has no covariates, so it needs a FILE of cells to predict from.")
    options = reader.given()
    first, *others = options.pop("metadata")
    if others:
        raise ValueError("Without a FILE, --metadata takes one file, which has a line for each new row.")
    metadata = arguments.frame("metadata", Path(first), result.data.observations, **options)
    return result.data.match_columns(
        BinaryMatrix(metadata[[]].reindex(columns=result.data.attributes[:1]), metadata=metadata)
    )


def _with_one_header(table: pd.DataFrame) -> pd.DataFrame:
    """Bounds follow the estimates, under names such as "oak (lower)"."""
    if table.columns.nlevels == 1:
        return table
    return table.set_axis(
        [name if part == "estimate" else f"{name} ({part})" for part, name in table], axis=1
    )


def _write(blocks: Iterable[pd.DataFrame], out: Path | None) -> None:
    if out is None:
        print_csv(blocks)
    else:
        write_csv(blocks, out)
        say(f"Wrote {out}")
