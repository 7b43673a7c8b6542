"""A file or DataFrame that describes the observations or the attributes."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...errors import Message, Option, OptionError
from .advice import subject_of
from .cells import Cells, as_labels, as_text, column_texts
from .delimited import SEPARATORS
from .grid import find_column, find_grid
from .metadata import typed
from .options import Options, message, refusal, text_of
from .sources import file_and_sheet, read_cells

_SHARED = ("decimal", "encoding", "quotes", "max_megabytes")


class SecondTable(NamedTuple):
    """R lines of texts. A DataFrame also has its own `values`; a file's are typed after the join."""

    title: Message
    texts: pd.DataFrame
    cells: Cells
    values: pd.DataFrame | None = None

    def refusal(self, template: str, /, *parts: Any, **values: Any) -> OptionError:
        return OptionError(self.title, ": ", message(template, *parts, **values))


def open_second(source: Any, option: str, cells: Cells, options: Options) -> SecondTable:
    """Read a file or take a DataFrame. Its notes and doubts go to the main table's `cells`."""
    if not isinstance(source, Path):
        frame = pd.DataFrame(source)
        if not frame.columns.is_unique:
            raise refusal("Two columns of {} have the same name. Rename one.", Option(option))
        levels = [frame.index.get_level_values(n) for n in range(frame.index.nlevels)]
        columns = {as_text(level.name): pd.Series(level) for level in levels}
        columns |= {as_text(name): column.reset_index(drop=True) for name, column in frame.items()}
        texts = pd.DataFrame({name: column_texts(column) for name, column in columns.items()}, dtype=object)
        return SecondTable(Message(Option(option)), texts, cells, pd.DataFrame(columns))
    title = message("{} {}", Option(option), source)
    file, sheet = file_and_sheet(source)
    # Each file may have its own separator, among those that are found unasked.
    separator = None if options.separator in SEPARATORS else options.separator
    options = Options(sheet=sheet, separator=separator, **{name: getattr(options, name) for name in _SHARED})
    try:
        own = read_cells(file, options)
        if own.separator is None:
            title = Message(title, f" ({own.notes[0]})")
        grid = find_grid(own, options).below_header().without_blank_rows()
        starts = pd.Series(grid.texts(0), dtype=object).str
        grid = grid.rows(~(starts.match(r"#(\s|q2:)") | (starts.match("#") & grid.is_short)).to_numpy(bool))
        if len(set(grid.names)) < len(grid.names):
            raise ValueError("Two columns have the same name. Rename one.")
        if grid.is_short.any():
            line = grid.lines[np.argmax(grid.is_short)]
            raise ValueError(f"Line {line} has too few cells. Complete it, or start it with #.")
    except ValueError as error:
        raise OptionError(title, ": ", text_of(error), _own_remedy(error, file)) from None
    cells.doubts.extend(Message(title, ": ", doubt) for doubt in own.doubts)
    texts = pd.DataFrame(own.texts[grid.ids], columns=grid.names, dtype=object)
    return SecondTable(title, texts, replace(cells, separator=own.separator))


def _own_remedy(error: ValueError, file: Path) -> str:
    """What to do where an error names options that reach only the main table."""
    named = {option.name for option in error.options} if isinstance(error, Message) else set()
    if "sheet" in named:
        return f" For a second table, put it after the file's name, as in {file.name}#NAME."
    return " A second table has to be corrected in its file." if named - set(_SHARED) else ""


def read_frame(path: Path, option: str, label: Any, options: Options) -> tuple[pd.DataFrame, list[Message]]:
    """A file by itself, indexed by the column that is named like `label`, or its first; and the doubts."""
    second = open_second(path, option, Cells.of([]), options)
    key = None if options.row_labels is False else _label_column(second.texts, as_text(label), options)
    others = second.texts.drop(columns=[key, ""], errors="ignore")
    columns = {name: typed(name, texts, second.cells, options) for name, texts in others.items()}
    labels = second.texts.index if key is None else as_labels(second.texts[key].to_numpy())
    return pd.DataFrame(columns, index=labels), second.cells.doubts


def _label_column(texts: pd.DataFrame, label: str, options: Options) -> str:
    names = list(texts)
    if len(options.label_names) > 1:
        raise refusal("{row_labels} takes one column for a file of metadata by itself.")
    if options.label_names:
        return names[find_column(options.label_names[0], names, "row_labels")]
    key = max(names, key=lambda name: kinship_of(name, label))
    if not key and len(names) > 2 and all(map(str.isdigit, texts[key])):
        # The line numbers that R and pandas write may come before the labels.
        after = texts[names[1]]
        return names[1] if after.is_unique and pd.to_numeric(after, errors="coerce").isna().all() else key
    return key


def kinship_of(name: str, other: str) -> int:
    if not (name and other):
        return 0
    return 2 if name.casefold() == other.casefold() else int(subject_of(name) == subject_of(other))


def column_like(name: str, table: pd.DataFrame) -> str | None:
    best = max(table, key=lambda column: kinship_of(column, name))
    return best if kinship_of(best, name) else None
