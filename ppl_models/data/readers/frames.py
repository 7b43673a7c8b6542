"""Formats that a library reads into a DataFrame: Stata and R."""

import struct
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..labels import is_default_numbering, listed
from .cells import UNKNOWN, Cells, as_text, collect, column_texts
from .options import Options, refusal
from .sheets import find_sheet
from .spellings import Spellings

_EXPORT_FROM_R = 'write.csv(x, "table.csv") in R'


def import_extra(module: str, extra: str, what: str, export: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise ValueError(
            f"{what} needs the extra '{extra}': pip install 'ppl-models[{extra}]'. Or export the table with "
            f"{export}."
        ) from None


def read_stata(path: Path, options: Options) -> Cells:
    try:
        # pandas' own labelling refuses two codes with one label. Only _lbllist names each column's labels.
        with pd.read_stata(path, convert_categoricals=False, iterator=True) as reader:
            frame, label_sets, set_names = reader.read(), reader.value_labels(), reader._lbllist
    except (ValueError, LookupError, struct.error) as error:
        raise ValueError(f"The file is not a whole Stata file ({error}). Export it as .csv.") from error
    for name, set_name in zip(frame.columns, set_names, strict=True):
        if set_name in label_sets:
            frame[name] = _labelled(frame[name], label_sets[set_name], Spellings(options, None))
    return frame_cells(frame, options, "read from Stata", _unknown(options))


def _labelled(codes: pd.Series, labels: dict[Any, str], spellings: Spellings) -> pd.Series:
    """Two codes for "No" mean the same, but two sites that share a name stay two sites."""
    used = codes.dropna().unique()
    texts = {code: labels.get(code, as_text(code)) for code in used}
    counts = Counter(texts.values())
    for code, text in texts.items():
        if counts[text] > 1 and not spellings.is_value(text):
            texts[code] = f"{text} ({as_text(code)})"
    return codes.map(texts)


def _unknown(options: Options) -> str:
    """In a long table `blanks` is about the unlisted pairs, and leaves an unknown value unknown."""
    return UNKNOWN if options.layout == "long" or (options.layout == "wide" and not options.blanks) else ""


def read_r(path: Path, options: Options) -> Cells:
    rdata = import_extra("rdata", "r", "An R file", _EXPORT_FROM_R)
    classes = {
        **rdata.conversion.DEFAULT_CLASS_MAP,
        "data.frame": partial(_r_frame, rdata.conversion.DEFAULT_CLASS_MAP["data.frame"]),
        "Date": lambda days, _: pd.to_datetime(days, unit="D"),
        "POSIXct": lambda seconds, attributes: pd.to_datetime(seconds, unit="s", utc=True).tz_convert(
            attributes.get("tzone", [""])[0] or "UTC"
        ),
    }
    read = rdata.read_rds if path.suffix.lower() == ".rds" else rdata.read_rda
    try:
        with warnings.catch_warnings(action="ignore"):  # Of classes, such as a tibble's, that add nothing.
            tables = dict(_r_tables(read(path, constructor_dict=classes, default_encoding=options.encoding)))
    except Exception as error:  # The parser has no error of its own.
        raise ValueError(
            f"The R file is not whole, or cannot be read ({error}). Export it with {_EXPORT_FROM_R}."
        ) from error
    names = list(tables)
    if not names:
        raise ValueError(
            f"The file holds no data frame or dense matrix of numbers. Export it with {_EXPORT_FROM_R}, or a "
            'sparse matrix with Matrix::writeMM(x, "table.mtx").'
        )
    if options.sheet is None and len(names) > 1:
        raise refusal("The file holds several tables. Set {sheet} to one of {}.", listed(names, 20))
    name = names[find_sheet(options.sheet or 0, names)]
    table = tables[name]
    if table.ndim > 2:
        raise refusal(
            'This is an array. Export it with write.csv(as.data.frame.table(x), "table.csv") in R. Then set '
            "{layout}, and give the columns of the site and the visit in {row_labels}.",
            layout="long",
        )
    frame = table.to_pandas().rename_axis(index=None) if hasattr(table, "dims") else pd.DataFrame(table)
    if np.array_equal(frame.index, np.arange(1, len(frame) + 1)):
        frame = frame.reset_index(drop=True)  # What R calls rows that have no names.
    return frame_cells(frame, options, f"read from R {name}".strip(), _unknown(options))


def _r_frame(build: Callable[..., pd.DataFrame], columns: Any, attributes: Any) -> pd.DataFrame:
    # rdata keeps only the last of the columns that share a name.
    names = pd.Index(attributes.get("names", []))
    if not names.is_unique:
        raise ValueError(f"the name {listed(names[names.duplicated()])} is on several columns")
    return build(columns, attributes)


def _r_tables(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """The data frames, matrices and arrays in a file's objects and lists, under names such as survey$y."""
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _r_tables(member, f"{name}${key}".removeprefix("$"))
    elif getattr(value, "ndim", 0) >= 2:
        yield name, value


def frame_cells(frame: pd.DataFrame, options: Options, note: str, null: str = "") -> Cells:
    options.check_cells(frame.size)
    header = column_texts(frame.columns.to_flat_index()).tolist()
    columns = [column_texts(column, null) for _, column in frame.items()]
    has_index = frame.index.name is not None or not is_default_numbering(frame.index)
    if has_index:
        levels = [column_texts(frame.index.get_level_values(n)) for n in range(frame.index.nlevels)]
        header, columns = [*map(as_text, frame.index.names), *header], levels + columns
    rows = enumerate(chain([header], zip(*columns, strict=True)), 1)
    return collect(rows, options, header=True, row_labels=has_index or None, notes=[note])
