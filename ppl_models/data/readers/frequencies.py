"""Lines of a wide table that each stand for several observations."""

import re
from dataclasses import replace

import numpy as np

from .cells import Table
from .grid import Grid, find_column
from .options import Options, refusal
from .spellings import Spellings

_NAMES_A_FREQUENCY = re.compile(r"freq|frequency|counts?|n|weights?", re.IGNORECASE)


def doubt_frequency(grid: Grid, options: Options) -> None:
    if options.frequency or options.transpose or options.columns:
        return
    for column, name in enumerate(grid.names):
        if _NAMES_A_FREQUENCY.fullmatch(name) and name not in {*options.set_aside, *options.label_names}:
            counts = set(grid.texts(column)) - {"", "0", "1"}
            if counts and all(map(str.isdigit, counts)):
                grid.cells.doubt(
                    "If {!r} says how many observations each line stands for, set {frequency}.",
                    name,
                    frequency=name,
                )


def repeat_lines(table: Table, grid: Grid, name: str, options: Options) -> Table:
    """Repeat each line as often as its column `name` says."""
    texts = grid.texts(find_column(name, grid.names, "frequency"))
    readings = [Spellings(options, grid.cells.separator).numbers(text) for text in texts]
    for line, text, numbers in zip(grid.lines, texts, readings, strict=True):
        if len(numbers) != 1 or numbers[0] < 0 or numbers[0] % 1:
            raise refusal(
                "Line {} has the {frequency} {!r}. Write a whole number, with no mark in it.", line, text
            )
    if not any(numbers[0] for numbers in readings):
        raise refusal("The table is empty: every line has the {frequency} 0.")
    options.check_cells(int(sum(numbers[0] for numbers in readings)) * table.codes.shape[1])
    sources = np.repeat(np.arange(len(texts)), [int(numbers[0]) for numbers in readings])
    rows = table.rows.take(sources)
    if rows.is_labelled:
        # A line's label no longer names one observation, but still describes it.
        rows.facts = rows.facts.assign(**{rows.labels.name or "label": rows.labels.astype(str)})
    rows = replace(rows, facts=rows.facts.reset_index(drop=True), parts=())
    grid.cells.notes.append(f"each line was repeated as often as its {name!r} says")
    return table._replace(codes=table.codes[sources], rows=rows)
