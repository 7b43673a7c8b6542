"""Which column of a wide table holds the labels of its lines."""

import re

import numpy as np
import pandas as pd

from ..labels import listed
from .cells import BLANK
from .grid import Grid, find_column
from .options import Options
from .spellings import Spellings

NAMES_LABELS = re.compile(r"(.*[ _.])?id|index|name|label|site|sample|subject|user|unnamed: 0", re.IGNORECASE)


def starts_with_line_numbers(grid: Grid, names: list[str], options: Options, spellings: Spellings) -> bool:
    """R and pandas write their row numbers, with no name, even before a column of real labels."""
    ids = grid.ids[grid.ids.any(axis=1)]
    if names[0] or len(names) < 3 or not all(map(str.isdigit, grid.cells.texts[ids[:, 0]])):
        return False
    if options.row_labels is not None:
        return options.row_labels not in (True, "")
    column = _first_free_column(names, options, start=1)
    texts = grid.cells.texts[ids[:, column]].tolist()
    if names[column] in options.columns or not all(texts) or len(set(texts)) < len(texts):
        return False
    if any(map(spellings.numbers, texts)):
        return len(texts) > 2 and bool(NAMES_LABELS.fullmatch(names[column]))
    return 2 * sum(map(spellings.is_value, texts)) < len(texts)


def _first_free_column(names: list[str], options: Options, start: int = 0) -> int:
    taken = {*options.metadata_columns, *options.drop}
    return next((n for n in range(start, len(names)) if names[n] not in taken), start)


def find_label_column(
    grid: Grid, names: list[str], has_header: bool, options: Options, spellings: Spellings
) -> int | None:
    if isinstance(options.row_labels, str):
        return find_column(options.row_labels, names, "row_labels")
    column, has_labels = _first_free_column(names, options), options.row_labels
    if has_labels is None and names[column] in options.columns:
        has_labels = False
    if has_labels is None:
        is_unnamed = has_header and not names[column]
        has_labels = (
            grid.cells.row_labels
            or is_unnamed
            or _holds_labels(grid, column, names[column], options, spellings)
        )
    source = f"column {names[column]!r}" if names[column] else "the first column"
    grid.cells.notes.append(f"labels from {source}" if has_labels else "no labels: lines are numbered from 0")
    return column if has_labels else None


def _holds_labels(grid: Grid, column: int, name: str, options: Options, spellings: Spellings) -> bool:
    ids = grid.ids[grid.ids.any(axis=1), column]
    positions, distinct = pd.factorize(ids)
    texts = grid.cells.texts[distinct].tolist()
    is_value = np.array([spellings.is_value(text) for text in texts], dtype=bool)
    are_distinct = len(texts) == len(ids) and all(texts)
    if not is_value.all():
        if (
            not are_distinct
            and not NAMES_LABELS.fullmatch(name)
            and np.isin(ids, grid.ids[:, column + 1 :]).all()
        ):
            return False  # Codes such as 1 and 2, which the other columns hold too.
        # A stray value among zeros and ones is better reported as that than as repeated labels.
        return are_distinct or bool((is_value & (distinct != BLANK))[positions].mean() <= 0.5)
    if NAMES_LABELS.fullmatch(name) and (are_distinct or options.threshold is not None):
        return True
    # In a table of one or two rows, zeros and ones are distinct by chance.
    by_chance = options.threshold is None and (
        all(map(spellings.numbers, texts)) or np.isin(ids, grid.ids[:, column + 1 :]).any()
    )
    if any(texts) and (not are_distinct or by_chance):
        return False
    raise ValueError(
        f"The first column {name!r} ({listed(texts, 3)}) may hold labels or data. "
        "Set row_labels=True or row_labels=False."
    )


def row_labels(grid: Grid, column: int | None, names: list[str]) -> pd.Index:
    if column is None:
        return pd.RangeIndex(len(grid.ids))
    ids = grid.ids[:, column]
    remedy = "If that column does not hold the labels, set row_labels to the one that does, or to False."
    if not ids.all():
        raise ValueError(
            f"Line {grid.lines[np.argmin(ids)]} has no label. Give it one, or leave it out with "
            f"skip_lines, or all such lines with missing_values=['']. {remedy}"
        )
    labels = grid.cells.labels(ids, names[column])
    if not labels.is_unique:
        second = int(np.argmax(labels.duplicated()))
        lines = grid.lines[ids == ids[second]]
        raise ValueError(
            f"The label {str(labels[second])!r} is on lines {lines[0]} and {lines[1]}. Rename or merge "
            f"them. {remedy} If each line is a record or a list of items, set layout='long' or "
            "layout='baskets'; for counts with no labels, set threshold."
        )
    return labels
