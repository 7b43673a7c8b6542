"""Which columns of a wide table hold the labels of its lines."""

import re

import numpy as np
import pandas as pd

from ...errors import Message, Option
from ..labels import listed
from .cells import BETWEEN_PARTS, BLANK, as_labels
from .grid import Grid, find_column
from .options import Options, message, refusal
from .spellings import Spellings

NAMES_LABELS = re.compile(r"(.*[ _.])?id|index|name|label|site|sample|subject|user|unnamed: 0", re.IGNORECASE)


def starts_with_line_numbers(grid: Grid, options: Options, spellings: Spellings) -> bool:
    """R and pandas write their row numbers, with no name, even before a column of real labels."""
    names, ids = grid.names, grid.ids[grid.ids.any(axis=1)]
    if names[0] or len(names) < 3 or not all(map(str.isdigit, grid.cells.texts[ids[:, 0]])):
        return False
    if options.row_labels is not None:
        return options.row_labels is not True and "" not in options.label_names
    column = _first_free_column(names, options, start=1)
    texts = grid.cells.texts[ids[:, column]].tolist()
    if names[column] in options.columns or not all(texts) or len(set(texts)) < len(texts):
        return False
    if any(map(spellings.numbers, texts)):
        return len(texts) > 2 and bool(NAMES_LABELS.fullmatch(names[column]))
    return 2 * sum(map(spellings.is_value, texts)) < len(texts)


def _first_free_column(names: list[str], options: Options, start: int = 0) -> int:
    taken = options.set_aside
    return next((n for n in range(start, len(names)) if names[n] not in taken), start)


def find_label_columns(grid: Grid, has_header: bool, options: Options, spellings: Spellings) -> list[int]:
    names, has_labels = grid.names, options.row_labels
    columns = [find_column(name, names, "row_labels") for name in options.label_names]
    columns = columns or [_first_free_column(names, options)]
    name = BETWEEN_PARTS.join(names[column] for column in columns)
    if has_labels is None and name not in options.columns:
        is_unnamed = has_header and not name
        has_labels = (
            grid.cells.row_labels or is_unnamed or _holds_labels(grid, columns[0], options, spellings)
        )
    source = f"column {name!r}" if name else "the first column"
    grid.cells.notes.append(f"labels from {source}" if has_labels else "no labels: lines are numbered from 0")
    return columns if has_labels else []


def _holds_labels(grid: Grid, column: int, options: Options, spellings: Spellings) -> bool:
    ids, name = grid.ids[grid.ids.any(axis=1), column], grid.names[column]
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
    raise refusal(
        "The first column {!r} ({}) may hold labels or data. Set {} or {row_labels}.",
        name,
        listed(texts, 3),
        Option("row_labels", True),
        row_labels=False,
    )


def row_labels(grid: Grid, parts: list[int]) -> pd.Index:
    if not parts:
        return pd.RangeIndex(len(grid.ids))
    ids, names = grid.cells.combine(grid.ids[:, parts]), [grid.names[part] for part in parts]
    remedy = message(
        "If that column holds no labels, set {} to the one that does, or {row_labels}.",
        Option("row_labels"),
        row_labels=False,
    )
    if not ids.all():
        raise refusal(
            "Line {} has no label. Give it one, or leave it out with {skip_lines}, or all such lines with "
            "{missing_values}. {}",
            grid.lines[np.argmin(ids)],
            remedy,
            missing_values=[""],
        )
    labels = as_labels(grid.cells.texts[ids], BETWEEN_PARTS.join(names))
    if not labels.is_unique:
        second = int(np.argmax(labels.duplicated()))
        lines, visits = grid.lines[ids == ids[second]], Message()
        pairs = (ids.astype(np.int64) * len(grid.cells.texts) + column for column in grid.ids.T)
        if others := [
            name for name, pair in zip(grid.names, pairs, strict=True) if name and pd.Index(pair).is_unique
        ]:
            visits = message(
                " If {!r} tells visits apart, set {row_labels}.", others[0], row_labels=[*names, others[0]]
            )
        raise refusal(
            "{}. Rename or merge them.{} {} If each line is a record or a list of items, set {layout} or {}; "
            "for counts with no labels, set {threshold}.",
            f"The label {str(labels[second])!r} is on lines {lines[0]} and {lines[1]}",
            visits,
            remedy,
            Option("layout", "baskets"),
            layout="long",
        )
    return labels
