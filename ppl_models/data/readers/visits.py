"""Visits in columns, such as y.1 and y.2, which become a line for each visit."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from ...errors import Option
from ..labels import listed
from .cells import Cells, Table
from .grid import Grid
from .options import Options, refusal

VISIT = "visit"
_BETWEEN = "._- "
_NUMBERED = re.compile(r"(.+?)([._ -](?:v|visit|rep|survey|occ)?[._ ]?(\d\d?))", re.IGNORECASE)
_ONE_SPECIES = re.compile(r"y|det|detected|obs|count|visit|rep|survey|occ|occasion", re.IGNORECASE)


def visit_names(options: Options) -> list[str]:
    return [mark.strip(_BETWEEN) for mark in options.marks]


def by_stem(
    names: Sequence[str], options: Options, fixed: Collection[str | None] = ()
) -> dict[str, list[int]]:
    """For what is left of each name without its visit's mark, the column of each visit, or -1."""
    stems: dict[str, list[int]] = {}
    for column, name in enumerate(names):
        # The longest, since y11 ends in 1 too.
        marks = sorted(options.marks, key=len, reverse=True) * (name not in fixed)
        cuts = [(mark, cut(name, mark)) for cut in (str.removesuffix, str.removeprefix) for mark in marks]
        for mark, rest in [each for each in cuts if each[1] != name][:1]:
            stem = rest.strip(_BETWEEN)
            visits = stems.setdefault("y" if stem in ("", VISIT) else stem, [-1] * len(marks))
            if visits[options.marks.index(mark)] >= 0:
                raise ValueError(f"Two columns are {stem!r} on the visit {mark!r}. Rename one.")
            visits[options.marks.index(mark)] = column
    return stems


def stack_visits(grid: Grid, options: Options, fixed: Collection[str]) -> tuple[Grid, list[str]]:
    """Give each line's visits a line each, named in a last column. Also return the names that they share."""
    stems, n_visits = by_stem(grid.names, options, {*fixed, *options.set_aside}), len(options.marks)
    if not stems:
        raise refusal("{visits} has {}, which end none of {}.", listed(options.marks), listed(grid.names, 12))
    for stem, columns in stems.items():
        if min(columns) < 0 and stem not in options.drop and stem in (options.columns or [stem]):
            raise refusal(
                "{!r} has no column for the visit {!r}. Add it, or name {!r} in {metadata} or {drop}.",
                stem,
                options.marks[columns.index(-1)],
                grid.names[max(columns)],
            )
    marked = {column for columns in stems.values() for column in columns}
    shared = [column for column in range(len(grid.names)) if column not in marked]
    # For each visit (V, C), where each of its cells comes from.
    sources = np.array([*([column] * n_visits for column in shared), *stems.values()]).T
    names = [grid.names[column] for column in shared]
    ids = grid.ids[:, sources].reshape(-1, sources.shape[1])
    lines, is_short = grid.lines.repeat(n_visits), grid.is_short.repeat(n_visits)
    stacked = replace(grid, ids=ids, lines=lines, is_short=is_short, names=[*names, *stems])
    return stacked.with_column(VISIT, np.tile(grid.cells.number(visit_names(options)), len(grid.ids))), names


def only_visits_made(cells: Cells, table: Table, was_made: np.ndarray) -> Table:
    if was_made.all():
        return table
    if not was_made.any():
        raise ValueError("The table is empty: no visit has a recorded cell.")
    cells.notes.append(f"left out visits with no recorded cell: {listed(table.rows.labels[~was_made], 3)}")
    return table.take(np.flatnonzero(was_made))


def doubt_visits(grid: Grid, options: Options) -> None:
    """Most columns are numbered, and each stem has the same numbers from 1."""
    names = [name for name in options.columns or grid.names if name not in options.set_aside]
    found = [match for name in names if (match := _NUMBERED.fullmatch(name))]
    stems, marks = {match[1] for match in found}, {match[2]: int(match[3]) for match in found}
    if (
        options.visits is None
        and not options.transpose
        and len(names) <= 2 * len(found) == 2 * len(stems) * len(marks)
        and sorted(marks.values()) == list(range(1, max(2, len(marks)) + 1))
        and (len(stems) > 1 or _ONE_SPECIES.fullmatch(min(stems)))
    ):
        grid.cells.doubt(
            "The columns {} look like repeat visits. For a row for each visit, set {visits}; if they are "
            "attributes, {}. With {}, other options name a column without its ending.",
            listed((match[0] for match in found), 3),
            Option("visits", False),
            Option("visits"),
            visits=sorted(marks, key=marks.__getitem__),
        )
