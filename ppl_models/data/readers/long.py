"""The long layout: a line for each pair of observation and attribute, perhaps with a value."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from ...errors import Message, Option
from ..labels import listed
from ..storage import MISSING
from .advice import names_attributes, names_observations
from .cells import BETWEEN_PARTS, BLANK, UNKNOWN, Axis, Cells, Table
from .grid import Grid, find_column, find_grid
from .options import Options, message, refusal
from .pairs import from_pairs, number_labels, split_cells
from .placeholders import are_left_out, dropping_labels
from .records import doubt_packed_cells, doubt_statuses
from .spellings import Meaning, Spellings
from .values import Values
from .visits import VISIT, doubt_visits, only_visits_made, stack_visits

# In fewer lines than this, a column is in order by chance.
_ENOUGH_LINES = 6


def read_long(cells: Cells, options: Options) -> Table:
    grid = _named_grid(cells, options)
    names, (parts, roles) = grid.names, _find_roles(grid, options)
    of_labels, value_column = dropping_labels(cells, names, options), roles[2:]
    grid = _with_observations(grid, parts, roles, of_labels)
    part_names = [names[part] for part in parts]
    rows, labels = number_labels(cells, cells.combine(grid.ids[:, parts]), BETWEEN_PARTS.join(part_names))
    of_rows, of_columns = options.metadata, options.attribute_metadata
    if options.transpose:
        of_rows, of_columns = of_columns, of_rows
    facts = _one_each(grid, rows, [*part_names * (len(parts) > 1), *of_rows], part_names)
    observations = Axis.of(labels, facts, part_names)
    grid, rows = _with_one_attribute_a_line(grid, rows, roles, of_labels)
    columns, attributes = number_labels(cells, grid.ids[:, roles[1]], names[roles[1]])
    if options.split is None:
        doubt_packed_cells(cells, attributes, len(rows) <= len(labels))

    def where(row: int, _: int = 0) -> str:
        return f"Line {grid.lines[row]} ({listed(cells.texts[grid.ids[row, [*parts, roles[1]]]])})"

    pairs = pd.DataFrame({"row": rows, "column": columns, "code": np.ones(len(rows), dtype=np.int8)})
    was_made, n_cells = np.ones(len(labels), dtype=bool), len(labels) * len(attributes)
    if value_column:
        values = Values(
            cells, grid.ids[:, value_column], options, lambda n, _: f"{where(n)}, column {names[roles[2]]!r}"
        )
        pairs["code"] = codes = values.codes().ravel()
        doubt_statuses(grid.rows(codes == 1), parts, roles, options)
        if options.marks:
            # Beside zeros, a visit of blanks was not made, whatever `blanks` says of unlisted pairs.
            is_unknown = (codes == MISSING) | (values.are(Meaning.BLANK).ravel() & values.records_absences)
            was_made[rows[is_unknown]] = False
            was_made[rows[~is_unknown]] = True
        pairs = _merge_repeats(pairs, values.are(Meaning.BELOW).ravel(), where, options)
        if len(pairs) < n_cells and (values.records_absences or values.has_blanks) and options.blanks is None:
            raise refusal(
                "Column {!r} holds absences or blanks, but some pairs are not listed at all. Set {blanks} to "
                "'absent' or 'missing' to say what those are.",
                names[roles[2]],
            )
        unlisted = values.meaning_of_blanks()
    elif options.threshold is not None or options.true_values or options.false_values or options.marks:
        raise refusal(
            "{threshold}, {true_values}, {false_values} and {visits} need a column of values: the third in "
            "{columns}."
        )
    else:
        doubt_statuses(grid, parts, roles, options, lists_every_pair=len(pairs.drop_duplicates()) == n_cells)
        unlisted = options.blanks or "absent"
    described = Axis.of(attributes, _one_each(grid, columns, list(of_columns)))
    return only_visits_made(
        cells, from_pairs(cells, pairs, observations, described, unlisted, options), was_made
    )


def _named_grid(cells: Cells, options: Options) -> Grid:
    grid = find_grid(cells, options)
    if _has_header(grid, options):
        grid = grid.below_header(allow_unnamed=bool(options.columns))
    else:
        grid = replace(grid, names=[str(number + 1) for number in range(len(grid.names))])
    grid = grid.without_blank_rows()
    grid.refuse_short_lines(options)
    doubt_visits(grid, options)
    return (
        stack_visits(grid, options, [*options.label_names, *options.columns[:2]])[0]
        if options.marks
        else grid
    )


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
        raise refusal(
            "{}. If that is the header, leave the repeat out with {skip_lines}; if not, set {header}.",
            f"Line {grid.lines[1 + np.argmax(repeats)]} repeats line {grid.lines[0]}",
            header=False,
        )
    is_named = options.marks or (options.columns and set(options.columns) <= set(first))
    if not is_named and (recurs.any() or any(map(Spellings(options, grid.cells.separator).numbers, first))):
        raise grid.unclear_header()
    return True


def _find_roles(grid: Grid, options: Options) -> tuple[list[int], list[int]]:
    """The columns that name an observation; and those of the observation, the attribute and any value."""
    names = grid.names
    parts = [find_column(name, names, "row_labels") for name in options.label_names]
    visit = [find_column(VISIT, names, "visits")] if options.marks else []
    for option in ("metadata", "attribute_metadata"):
        for name in getattr(options, option):
            find_column(name, names, option)
    if options.columns:
        roles = [find_column(name, names, "columns") for name in options.columns]
        if parts and (roles[0] not in parts or set(roles[1:]) & set(parts)):
            raise refusal("{columns} must start with one of {row_labels}, and then name other columns.")
    else:
        roles = [
            n for n, name in enumerate(names) if name not in options.set_aside and n not in parts + visit
        ]
        if len(roles) > 2 - bool(parts) and not names[roles[0]]:
            roles = roles[1:]  # The line numbers that R and pandas write.
        roles = parts[:1] + roles
        if len(roles) not in (2, 3):
            raise refusal(
                "A long table has columns for the observation, the attribute and perhaps a value, but this "
                "has {}. Choose them with {columns}, or check {separator} and {layout}. If several columns "
                "name an observation, such as site and date, give them in {row_labels}.",
                listed(names, 12),
            )
        if not parts and options.transpose is None:
            roles = _in_order(grid, roles)
    parts = [*(parts or roles[:1]), *visit]
    sources = [BETWEEN_PARTS.join(names[part] for part in parts), *(names[role] for role in roles[1:])]
    found = zip(("observations", "attributes", "values"), sources, strict=False)
    grid.cells.notes.append(
        "long layout: " + ", ".join(f"{role} from column {name!r}" for role, name in found)
    )
    return parts, roles


def _in_order(grid: Grid, roles: list[int]) -> list[int]:
    """Names such as site and species say which column is which. Failing that, the observation is first."""
    observation = [role for role in roles if names_observations(grid.names[role])]
    attribute = [role for role in roles if names_attributes(grid.names[role])]
    if len(observation) == len(attribute) == 1:
        return list(dict.fromkeys([*observation, *attribute, *roles]))
    first, second = roles[:2]
    # An observation's records are usually written together.
    is_grouped = [np.count_nonzero(np.diff(ids)) < len(np.unique(ids)) for ids in grid.ids.T[[first, second]]]
    looks_swapped = second in observation or first in attribute
    looks_swapped |= is_grouped == [False, True] and len(grid.ids) >= _ENOUGH_LINES
    if looks_swapped and first not in observation and second not in attribute:
        grid.cells.doubt(
            "The observations were taken from {!r}, but may be in {!r}. If so, set {transpose}; if not, {}.",
            grid.names[first],
            grid.names[second],
            Option("transpose", False),
            transpose=True,
        )
    return roles


def _with_observations(grid: Grid, parts: list[int], roles: list[int], options: Options) -> Grid:
    """Leave out the lines that name no observation."""
    cells, labels = grid.cells, [*parts, roles[1]]
    if cells.header:
        grid.ids[:, labels] = np.where(cells.are([UNKNOWN])[grid.ids[:, labels]], BLANK, grid.ids[:, labels])
    values = grid.ids[:, roles[2]] if len(roles) == 3 else None
    grid = grid.rows(
        ~np.any([are_left_out(cells, grid.ids[:, part], options, values) for part in parts], axis=0)
    )
    if not len(grid.ids):
        raise refusal("The table is empty: {missing_values} or {drop} leave out every line.")
    for part in parts:
        if not grid.ids[:, part].all():
            raise refusal(
                "{}. Fill it in on every line, or leave all such lines out with {missing_values}.",
                f"Line {grid.lines[np.argmin(grid.ids[:, part])]} has no {grid.names[part]!r}",
                missing_values=[""],
            )
    return grid


def _with_one_attribute_a_line(
    grid: Grid, rows: np.ndarray, roles: list[int], options: Options
) -> tuple[Grid, np.ndarray]:
    """Give each of a cell's answers a line, and leave out the lines that name no attribute."""
    sources, ids = split_cells(grid.cells, grid.ids[:, roles[1]], options)
    grid, rows = grid.rows(sources), rows[sources]
    grid.ids[:, roles[1]] = ids
    values = grid.ids[:, roles[2]] if len(roles) == 3 else None
    is_kept = ~are_left_out(grid.cells, ids, options, values)
    if values is not None:
        orphans = is_kept & (ids == BLANK) & ~grid.cells.are(["", UNKNOWN])[values]
        if orphans.any():
            raise refusal(
                "{}. Fill it in, or leave all such values out with {missing_values}.",
                f"Line {grid.lines[np.argmax(orphans)]} has a value but no {grid.names[roles[1]]!r}",
                missing_values=[""],
            )
    # A line with no attribute names an observation in which nothing was found.
    is_pair = is_kept & (ids != BLANK)
    return grid.rows(is_pair), rows[is_pair]


def _one_each(
    grid: Grid, owners: np.ndarray, names: list[str], parts: list[str] | None = None
) -> dict[str, np.ndarray]:
    """Reduce columns to one text for each observation, which `parts` name, or else for each attribute."""
    facts, texts = {}, grid.cells.texts
    for name in names:
        ids = grid.ids[:, grid.names.index(name)]
        ids = np.where(grid.cells.are([UNKNOWN])[ids], BLANK, ids)
        chosen = np.full(owners.max(initial=-1) + 1, BLANK, dtype=ids.dtype)
        np.maximum.at(chosen, owners, ids)
        if (differs := (ids != BLANK) & (ids != chosen[owners])).any():
            row = int(np.argmax(differs))
            other, remedy = texts[chosen[owners[row]]], Message()
            if parts:
                remedy = message(" If it tells visits apart, set {row_labels}.", row_labels=[*parts, name])
            raise refusal(
                "{} on another line of the same {}. Make them agree, or leave the column out with {drop}.{}",
                f"{name!r} is {texts[ids[row]]!r} on line {grid.lines[row]}, but {other!r}",
                "observation" if parts else "attribute",
                remedy,
            )
        facts[name] = texts[chosen]
    return facts


def _merge_repeats(
    pairs: pd.DataFrame, is_below: np.ndarray, where: Callable[[int], str], options: Options
) -> pd.DataFrame:
    merged = pairs.drop_duplicates()
    # Counts under the threshold might reach it if they were meant to be added.
    unclear = pairs.index[is_below & pairs.duplicated(["row", "column"], keep=False)]
    if options.threshold is None:
        unclear = merged.index[merged.duplicated(["row", "column"])]
    if len(unclear):
        raise refusal(
            "{} lists a pair that another line also lists, and together their values are unclear. Combine "
            "them in one line, or set {threshold} to count a presence on any line. If they are different "
            "visits, give the columns that name a visit in {row_labels}.",
            where(unclear[0]),
            threshold="any",
        )
    # A presence outranks an absence, and that a missing value.
    return merged.groupby(["row", "column"], as_index=False, sort=False).max()
