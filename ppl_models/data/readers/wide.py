"""The wide layout: a line for each observation and a column for each attribute, or the reverse."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ..encoding import check_shape
from ..labels import listed
from ..storage import MISSING
from .cells import Axis, Cells, Table, as_labels
from .frequencies import doubt_frequency, repeat_lines
from .grid import Grid, find_column, find_grid
from .label_column import NAMES_LABELS, find_label_columns, row_labels, starts_with_line_numbers
from .options import Options, refusal
from .programs import with_known_columns
from .spellings import MISSING_WORDS, Spellings
from .values import Values
from .visits import VISIT, doubt_visits, only_visits_made, stack_visits


def read_wide(cells: Cells, options: Options) -> Table:
    grid, spellings = find_grid(cells, options), Spellings(options, cells.separator)
    if has_header := _has_header(grid, options, spellings):
        grid = grid.below_header(allow_unnamed=bool(options.columns))
    else:
        cells.notes.append("no header: the first line is data")
    grid.refuse_short_lines(options)
    if has_header and starts_with_line_numbers(grid, options, spellings):
        cells.notes.append("left out the first column, which only numbers the lines")
        grid, cells.row_labels = grid.columns(range(1, len(grid.names))), None
    options = with_known_columns(grid, options)
    doubt_visits(grid, options)
    doubt_frequency(grid, options)
    parts = find_label_columns(grid, has_header, options, spellings)
    grid, is_labelled = _without_spacers(grid, bool(parts), options), bool(parts)
    is_labelled |= bool(options.marks) and "site" in grid.names
    if not has_header:
        numbers = iter(range(len(grid.names)))
        grid.names = ["" if n in parts else str(next(numbers)) for n in range(len(grid.names))]
    if len(parts) == len(grid.names):
        raise refusal("The table has labels but no other column. Check {separator} and {layout}.")
    places, n_written = np.arange(len(grid.ids)), len(grid.ids)
    if options.marks:
        grid, parts = _with_a_line_for_each_visit(grid, parts, options)
        places = places.repeat(len(options.marks))
    is_kept = ~_are_dropped(grid, parts, options)
    grid, places = grid if is_kept.all() else grid.rows(is_kept), places[is_kept]

    table = _arrange(grid, parts, has_header, places, options)
    table = table._replace(rows=replace(table.rows, n_written=n_written, is_labelled=is_labelled))
    if options.marks:
        table = only_visits_made(cells, table, (table.codes != MISSING).any(axis=1))
    return table


def _arrange(grid: Grid, parts: list[int], has_header: bool, places: np.ndarray, options: Options) -> Table:
    """Tell the cells from the columns that describe each line, and the lines that describe each column."""
    cells, names, labels = grid.cells, grid.names, row_labels(grid, parts)
    line_names, part_names = labels.astype(str).tolist(), [names[part] for part in parts]
    in_columns = dict.fromkeys(options.metadata, "metadata")
    in_lines = dict.fromkeys(options.attribute_metadata, "attribute_metadata")
    if options.transpose:
        # A lineage beside each taxon describes the attributes, whichever option names it.
        in_lines, in_columns = in_columns, in_lines
        in_columns |= {
            name: in_lines.pop(name) for name in options.metadata if name not in line_names and name in names
        }
    described = {name: find_column(name, names, option) for name, option in in_columns.items()}
    describing = {name: find_column(name, line_names, option) for name, option in in_lines.items()}
    chosen = [find_column(name, names, "columns") for name in options.columns] or range(len(names))
    left_out = {*described, *options.drop, options.frequency}
    chosen = [column for column in chosen if column not in parts and names[column] not in left_out]
    lines = np.setdiff1d(np.arange(len(labels)), list(describing.values()))

    if has_header:
        # Beside a metadata column's name, names such as 101 stay text.
        attributes = _column_labels([names[column] for column in chosen] + list(described))[: len(chosen)]
    elif len(chosen) + len(parts) == len(names):
        attributes = pd.RangeIndex(len(chosen))
    else:
        attributes = pd.Index([int(names[column]) for column in chosen])
    described = {names[part]: part for part in parts if len(parts) > 1} | described
    rows = Axis.of(labels, {name: grid.texts(column) for name, column in described.items()}, part_names)
    rows = replace(rows, places=places).take(lines) if describing else replace(rows, places=places)
    columns = Axis.of(
        attributes, {name: cells.texts[grid.ids[line, chosen]] for name, line in describing.items()}
    )
    texts = rows.labels.astype(str).tolist(), attributes.astype(str).tolist()
    _doubt_labels(cells, [*texts[0], *texts[1]], options)

    def where(row: int, column: int) -> str:
        return f"Row {texts[0][row]!r} (line {grid.lines[lines[row]]}), column {texts[1][column]!r}"

    check_shape((len(lines), len(chosen)))
    values = Values(cells, grid.ids[lines[:, None], chosen], options, where, texts)
    table = Table(values.codes(), rows, columns)
    return repeat_lines(table, grid.rows(lines), options.frequency, options) if options.frequency else table


def _has_header(grid: Grid, options: Options, spellings: Spellings) -> bool:
    if options.header is not None:
        return options.header
    if grid.cells.header or options.label_names or options.marks:
        return True
    first = grid.first_row
    names = first[1:] or first
    if not all(map(spellings.is_value, names)):
        return True
    if any(name in names and not name.isdigit() for name in options.columns):
        return True
    could_be_header = all(names) and len(set(first)) == len(first)
    if not could_be_header:
        if grid.skipped_titles:
            raise grid.unclear_header()  # The "title" may be a row with a label and no marks.
        return False
    is_numbered = any(map(spellings.numbers, names))
    if not is_numbered and not np.isin(grid.ids[0, 1:], grid.ids[1:]).any() and len(first) > 1:
        return True  # Names such as x and y, above cells that are spelled otherwise.
    if NAMES_LABELS.fullmatch(first[0]) or (not first[0] and grid.ids[1:, 0].all()):
        return True
    raise grid.unclear_header()


def _without_spacers(grid: Grid, has_labels: bool, options: Options) -> Grid:
    is_filled = grid.ids.any(axis=1)
    # Without labels, a line of separators may be an observation with nothing in it.
    may_be_data = ~is_filled & ~grid.is_short & (not has_labels)
    if may_be_data.any() and options.blanks is None and not grid.cells.header:
        line = grid.lines[np.argmax(may_be_data)]
        if line < grid.lines[is_filled][-1]:
            raise refusal(
                "Line {} is blank, and may be an observation or a gap. Keep it by setting {blanks} to "
                "'absent' or 'missing', or leave it out with {skip_lines}.",
                line,
            )
        grid.cells.notes.append(f"left out blank lines from line {line} on")
        return grid.without_blank_rows()
    return grid if is_filled.all() else grid.rows(is_filled | may_be_data)


def _with_a_line_for_each_visit(grid: Grid, parts: list[int], options: Options) -> tuple[Grid, list[int]]:
    if not parts and "site" not in grid.names:
        grid = grid.with_column("site", grid.cells.number(map(str, range(len(grid.ids)))))
    parts = parts or [grid.names.index("site")]
    grid.names[parts[0]] = grid.names[parts[0]] or "site"
    sites = [grid.names[part] for part in parts]
    grid, shared = stack_visits(grid, options, sites)
    if stray := [
        name
        for name in shared
        if name not in {*sites, *options.set_aside} and name in (options.columns or shared)
    ]:
        raise refusal(
            "{} belongs to none of the {visits}. If it describes the sites, set {metadata}, or else {drop}.",
            listed(stray, 12),
            metadata=[*options.metadata, *stray],
        )
    return grid, [find_column(name, grid.names, "visits") for name in (*sites, VISIT)]


def _are_dropped(grid: Grid, parts: list[int], options: Options) -> np.ndarray:
    """Mark the lines (R,) that `drop` names by their label or a part of it."""
    dropped = set(options.drop) - {name for column, name in enumerate(grid.names) if column not in parts}
    ids = (
        np.column_stack([grid.ids[:, parts], grid.cells.combine(grid.ids[:, parts])])
        if parts
        else grid.ids[:, :0]
    )
    if dropped and (unknown := sorted(dropped - set(grid.cells.texts[ids.ravel()]))):
        problem = "{drop} names {}, which is neither a row's label nor among {}."
        raise refusal(problem, listed(unknown), listed(grid.names, 12))
    return grid.cells.are(dropped | {""} & set(options.missing_values))[ids].any(axis=1)


def _column_labels(names: list[str]) -> pd.Index:
    if not all(names):
        raise refusal(
            "The first column has no name. Name it, or set {row_labels} if it holds labels.", row_labels=True
        )
    labels = as_labels(np.array(names, dtype=object))
    if not labels.is_unique:
        raise refusal(
            "The header repeats {}. Rename or merge those columns, or set {drop} or {columns} to leave them "
            "out; if the first line is data, set {header}.",
            listed(labels[labels.duplicated()].unique()),
            header=False,
        )
    return labels


def _doubt_labels(cells: Cells, labels: list[str], options: Options) -> None:
    """A line or column of a wide table holds data whatever its label, so only `drop` removes it."""
    found = [
        label for label in labels if label.casefold() in MISSING_WORDS or label in options.missing_values
    ]
    found = [label for label in found if not label.isdigit()]
    if set(found) & set(options.missing_values):
        cells.doubt("{} was read as a label. If it stands for none, set {drop}.", listed(found), drop=found)
    elif found:
        cells.notes.append(f"{listed(found)} was read as a label")
