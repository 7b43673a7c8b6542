"""The long layout: a line for each pair of observation and attribute, perhaps with a value."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from ..labels import listed
from ..matrix import BinaryMatrix
from .cells import BLANK, Cells
from .grid import Grid, find_column, find_grid
from .metadata import metadata_frame
from .options import Options
from .pairs import from_pairs, number_labels, split_cells
from .placeholders import are_left_out, dropping_labels
from .records import doubt_packed_cells, doubt_statuses
from .spellings import Meaning, Spellings
from .values import Values


def read_long(cells: Cells, options: Options) -> tuple[BinaryMatrix, bool]:
    """Return the matrix, and whether pairs that the file does not list are absences."""
    grid = find_grid(cells, options)
    if _has_header(grid, options):
        header, grid = grid.split_header(allow_unnamed=bool(options.columns))
        names = cells.texts[header].tolist()
    else:
        names = [str(number + 1) for number in range(grid.ids.shape[1])]
    grid = grid.without_blank_rows()
    grid.refuse_short_lines(options)
    roles = _find_roles(names, options)
    cells.notes.append(
        "long layout: "
        + ", ".join(
            f"{role} from column {names[n]!r}"
            for role, n in zip(("observations", "attributes", "values"), roles, strict=False)
        )
    )
    options, ignored = dropping_labels(cells, names, options), _ignored_columns(names, roles, options)
    value_ids = grid.ids[:, roles[2]] if len(roles) == 3 else None
    grid = grid.rows(~are_left_out(cells, grid.ids[:, roles[0]], options, value_ids))
    if not len(grid.ids):
        raise ValueError("The table is empty: missing_values or drop leave out every line.")
    if not grid.ids[:, roles[0]].all():
        raise ValueError(
            f"Line {grid.lines[np.argmin(grid.ids[:, roles[0]])]} has no {names[roles[0]]!r}. "
            "Fill it in on every line, or leave all such lines out with missing_values=['']."
        )
    rows, observations = number_labels(cells, grid.ids[:, roles[0]], names[roles[0]])
    described = {name: _one_each(grid, rows, names, name) for name in options.metadata_columns}
    grid, rows = _with_one_attribute_a_line(grid, rows, names, roles, options)
    columns, attributes = number_labels(cells, grid.ids[:, roles[1]], names[roles[1]])
    if options.split is None:
        doubt_packed_cells(cells, attributes, len(rows) <= len(observations))

    def where(row: int, _: int = 0) -> str:
        return f"Line {grid.lines[row]} ({listed(cells.texts[grid.ids[row, roles[:2]]])})"

    pairs = pd.DataFrame({"row": rows, "column": columns, "code": np.ones(len(rows), dtype=np.int8)})
    if len(roles) == 3:
        values = Values(
            cells, grid.ids[:, roles[2:]], options, lambda n, _: f"{where(n)}, column {names[roles[2]]!r}"
        )
        pairs["code"] = values.codes().ravel()
        doubt_statuses(grid.rows(pairs["code"].to_numpy() == 1), names, roles, ignored, options)
        pairs = _merge_repeats(pairs, values.are(Meaning.BELOW).ravel(), where, options)
        has_unlisted = len(pairs) < len(observations) * len(attributes)
        lists_absences = values.records_absences or values.has_blanks
        if has_unlisted and lists_absences and options.blanks is None:
            raise ValueError(
                f"Column {names[roles[2]]!r} holds absences or blanks, but some pairs are not listed at all. "
                "Set blanks to 'absent' or 'missing' to say what those are."
            )
        unlisted = values.meaning_of_blanks()
    elif options.threshold is not None or options.true_values or options.false_values:
        raise ValueError(
            "threshold, true_values and false_values need a column of values: the third in columns."
        )
    else:
        doubt_statuses(grid, names, roles, ignored, options)
        unlisted = options.blanks or "absent"
    metadata = metadata_frame(cells, described, observations, options)
    return from_pairs(cells, pairs, metadata, attributes, unlisted, options), unlisted == "absent"


def _has_header(grid: Grid, options: Options) -> bool:
    if options.header is not None:
        return options.header
    if grid.cells.header:
        return True
    first = grid.first_row
    # A column's name is not a number, and does not turn up again among its own cells.
    recurs = ((grid.ids[1:] == grid.ids[0]) & (grid.ids[0] != BLANK)).any(axis=1)
    repeats = (grid.ids[1:] == grid.ids[0]).all(axis=1)
    if repeats.any():
        raise ValueError(
            f"Line {grid.lines[1 + np.argmax(repeats)]} repeats line {grid.lines[0]}. If that is the header, "
            "leave the repeat out with skip_lines; if there is no header, set header=False."
        )
    is_named = options.columns and set(options.columns) <= set(first)
    if not is_named and (recurs.any() or any(map(Spellings(options, grid.cells.separator).numbers, first))):
        raise grid.unclear_header()
    return True


def _find_roles(names: list[str], options: Options) -> list[int]:
    if options.columns:
        return [find_column(name, names, "columns") for name in options.columns]
    described = [find_column(name, names, "metadata") for name in options.metadata_columns]
    roles = [n for n in range(len(names)) if n not in described and names[n] not in options.drop]
    if len(roles) > 2 and not names[roles[0]]:
        roles = roles[1:]  # The line numbers that R and pandas write.
    if len(roles) not in (2, 3):
        raise ValueError(
            f"A long table has columns for the observation, the attribute and perhaps a value, but this has "
            f"{listed(names, 12)}. Choose them with columns, or check separator and layout."
        )
    return roles


def _ignored_columns(names: list[str], roles: list[int], options: Options) -> list[int]:
    asked_for = {*options.metadata_columns, *options.drop}
    return [n for n, name in enumerate(names) if n not in roles and name and name not in asked_for]


def _with_one_attribute_a_line(
    grid: Grid, rows: np.ndarray, names: list[str], roles: list[int], options: Options
) -> tuple[Grid, np.ndarray]:
    """Give each of a cell's answers a line, and leave out the lines that name no attribute."""
    sources, ids = split_cells(grid.cells, grid.ids[:, roles[1]], options)
    grid, rows = grid.rows(sources), rows[sources]
    grid.ids[:, roles[1]] = ids
    values = grid.ids[:, roles[2]] if len(roles) == 3 else None
    is_kept = ~are_left_out(grid.cells, ids, options, values)
    if values is not None and (orphans := is_kept & (ids == BLANK) & (values != BLANK)).any():
        raise ValueError(
            f"Line {grid.lines[np.argmax(orphans)]} has a value but no {names[roles[1]]!r}. "
            "Fill it in, or leave all such values out with missing_values=['']."
        )
    # A line with no attribute names an observation in which nothing was found.
    is_pair = is_kept & (ids != BLANK)
    return grid.rows(is_pair), rows[is_pair]


def _one_each(grid: Grid, rows: np.ndarray, names: list[str], name: str) -> np.ndarray:
    """Reduce a metadata column to one text id for each observation."""
    ids = grid.ids[:, find_column(name, names, "metadata")]
    chosen = np.full(rows.max() + 1, BLANK, dtype=ids.dtype)
    np.maximum.at(chosen, rows, ids)
    differs = (ids != BLANK) & (ids != chosen[rows])
    if differs.any():
        row = int(np.argmax(differs))
        raise ValueError(
            f"The metadata {name!r} is {grid.cells.texts[ids[row]]!r} on line {grid.lines[row]}, but "
            f"{grid.cells.texts[chosen[rows[row]]]!r} on another line of the same observation. "
            "Make them agree, or leave the column out by naming the others in columns."
        )
    return chosen


def _merge_repeats(
    pairs: pd.DataFrame, is_below: np.ndarray, where: Callable[[int], str], options: Options
) -> pd.DataFrame:
    merged = pairs.drop_duplicates()
    # Counts under the threshold might reach it if they were meant to be added.
    unclear = pairs.index[is_below & pairs.duplicated(["row", "column"], keep=False)]
    if options.threshold is None:
        unclear = merged.index[merged.duplicated(["row", "column"])]
    if len(unclear):
        raise ValueError(
            f"{where(unclear[0])} lists a pair that another line also lists, and together their values are "
            "unclear. Combine them in one line, or set threshold='any' to count a presence on any line."
        )
    # A presence outranks an absence, and that a missing value.
    return merged.groupby(["row", "column"], as_index=False, sort=False).max()
