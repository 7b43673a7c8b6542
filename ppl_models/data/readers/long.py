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
from .pairs import from_pairs, number_labels
from .spellings import Meaning, Spellings
from .values import Values


def read_long(cells: Cells, options: Options) -> tuple[BinaryMatrix, bool]:
    """Return the matrix, and whether pairs that the file does not list are absences."""
    grid = find_grid(cells, options)
    if _has_header(grid, options):
        header, grid = grid.split_header()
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
    if not grid.ids[:, roles[0]].all():
        raise ValueError(
            f"Line {grid.lines[np.argmin(grid.ids[:, roles[0]])]} has no {names[roles[0]]!r}. "
            "Fill it in on every line, or leave the line out with skip_lines."
        )
    rows, observations = number_labels(cells, grid.ids[:, roles[0]], names[roles[0]])
    described = {name: _one_each(grid, rows, names, name) for name in options.metadata_columns}

    # A line with no attribute names an observation in which nothing was found.
    is_pair = grid.ids[:, roles[1]] != BLANK
    if len(roles) == 3 and (orphans := ~is_pair & (grid.ids[:, roles[2]] != BLANK)).any():
        raise ValueError(
            f"Line {grid.lines[np.argmax(orphans)]} has a value but no {names[roles[1]]!r}. "
            "Fill it in, or leave the line out with skip_lines."
        )
    grid, rows = grid.rows(is_pair), rows[is_pair]
    columns, attributes = number_labels(cells, grid.ids[:, roles[1]], names[roles[1]])

    def where(row: int, _: int = 0) -> str:
        return f"Line {grid.lines[row]} ({listed(cells.texts[grid.ids[row, roles[:2]]])})"

    pairs = pd.DataFrame({"row": rows, "column": columns, "code": np.ones(len(rows), dtype=np.int8)})
    if len(roles) == 3:
        values = Values(
            cells, grid.ids[:, roles[2:]], options, lambda n, _: f"{where(n)}, column {names[roles[2]]!r}"
        )
        pairs["code"] = values.codes().ravel()
        pairs = _merge_repeats(pairs, values.are(Meaning.BELOW).ravel(), where)
        has_unlisted = len(pairs) < len(observations) * len(attributes)
        lists_absences = values.records_absences or values.has_blanks
        if has_unlisted and lists_absences and options.blanks is None:
            raise ValueError(
                f"Column {names[roles[2]]!r} holds absences or blanks, but some pairs are not listed at all. "
                "Set blanks to 'absent' or 'missing' to say what those are."
            )
        unlisted = values.meaning_of_blanks()
    elif (
        options.threshold is not None or options.true_values or options.false_values or options.missing_values
    ):
        raise ValueError("threshold and the lists of values need a column of values: the third in columns.")
    else:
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
    roles = [n for n in range(len(names)) if n not in described]
    if len(roles) > 2 and not names[roles[0]]:
        roles = roles[1:]  # The line numbers that R and pandas write.
    if len(roles) not in (2, 3):
        raise ValueError(
            f"A long table has columns for the observation, the attribute and perhaps a value, but this has "
            f"{listed(names, 12)}. Choose them with columns, or check separator and layout."
        )
    return roles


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


def _merge_repeats(pairs: pd.DataFrame, is_below: np.ndarray, where: Callable[[int], str]) -> pd.DataFrame:
    merged = pairs.drop_duplicates()
    disagree = merged.index[merged.duplicated(["row", "column"])]
    # Counts under the threshold might reach it if they were meant to be added.
    may_add_up = pairs.index[is_below & pairs.duplicated(["row", "column"], keep=False)]
    if len(unclear := disagree.union(may_add_up)):
        raise ValueError(
            f"{where(unclear[0])} lists a pair that another line also lists, and together their values are "
            "unclear. Combine them in one line."
        )
    return merged
