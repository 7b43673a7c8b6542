"""Formats that hold a sparse matrix of numbers: Matrix Market, and BIOM, also in a QIIME 2 artifact."""

import io
import re
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ...errors import Option
from .cells import Axis, Cells, Table, as_labels, as_text, column_texts
from .frames import import_extra
from .options import Options, refusal
from .pairs import from_pairs
from .sheets import check_archive
from .sources import opening, read_text
from .values import Values

_APPLICABLE = {"transpose", "threshold", "true_values", "false_values", "missing_values", "blanks", "rank"}
_APPLICABLE |= {"join_on", "keep_empty", "decimal", "quotes", "encoding", "max_megabytes"}
_PREAMBLE = re.compile(rb"(?:\s*%.*\n)*\s*.*\n")
_VALUE = rb"[+-]?(?:(?:\d++\.?\d*+|\.\d++)(?:e[+-]?\d++)?|nan|inf(?:inity)?)"
_Matrix = tuple[sparse.coo_array, Axis, Axis, str]


def holds_matrix(path: Path, options: Options) -> bool:
    name = path.name.lower().removesuffix(".gz")
    # Below its preamble, a Matrix Market file can also be read as a long table.
    return name.endswith((".biom", ".qza")) or (name.endswith(".mtx") and options.layout == "wide")


def read_matrix(path: Path, options: Options) -> tuple[Cells, Table]:
    """Return the distinct values, and the table."""
    if others := [name for name in options.given if name not in _APPLICABLE]:
        raise refusal(
            "{} applies to columns or lines, which this format lacks. Leave it out.", Option(others[0])
        )
    if options.cutoff is not None and options.cutoff <= 0:
        raise refusal(
            "{} must be above 0, or every unlisted cell is a presence. Try {threshold}.",
            Option("threshold"),
            threshold="any",
        )
    read = _read_matrix_market if path.name.lower().endswith((".mtx", ".mtx.gz")) else _read_biom
    with opening(path, options):
        entries, rows, columns, note = read(path, options)
    positions, numbers = pd.factorize(entries.data, use_na_sentinel=False)
    cells = Cells.of(map(as_text, numbers), note)

    def name(axis: Axis, position: int) -> str:
        return repr(str(axis.labels[position])) if axis.is_labelled else str(position + 1)

    def where(n: int, _: int) -> str:
        return f"Row {name(rows, entries.row[n])}, column {name(columns, entries.col[n])}"

    codes = Values(cells, positions[:, None] + 1, options, where).codes().ravel()
    pairs = pd.DataFrame({"row": entries.row, "column": entries.col, "code": codes})
    return cells, from_pairs(cells, pairs, rows, columns, options.blanks or "absent", options)


def _read_matrix_market(path: Path, options: Options) -> _Matrix:
    from scipy.io import mminfo, mmread

    content = read_text(path, options).strip().replace("\r\n", "\n").replace("\r", "\n").encode() + b"\n"

    def damaged(reason: Any) -> ValueError:
        return ValueError(f"The file is not a whole Matrix Market file ({reason}). Write it again.")

    def parsed(read: Callable[[io.BytesIO], Any], content: bytes) -> Any:
        try:
            return read(io.BytesIO(content))
        except (ValueError, OverflowError) as error:
            raise damaged(error) from error

    n_rows, n_columns, n_entries, form, kind, _ = parsed(mminfo, content)
    # However few the entries, each row and column has its counts, of eight bytes each.
    options.check_bytes(max(2 * n_entries, 8 * (n_rows + n_columns)))
    # SciPy stops at the first character that it does not expect, such as the e of an "integer" 1e+05 or
    # Fortran's D, and takes no notice of the rest of the line.
    preamble = _PREAMBLE.findall(content[:1_000_000])[0]
    body = content[len(preamble) :].lower().replace(b"d", b"e")
    fields = [rb"\d++"] * 2 * (form == "coordinate") + [_VALUE] * (kind != "pattern")
    if odd := re.search(rb"(?m)^(?![ \t]*+(?:%b[ \t]*+)?$).*" % rb"[ \t]++".join(fields), body):
        raise damaged(f"the line {odd[0].decode()[:60]!r} is not an entry of {len(fields)} numbers")
    body = body.replace(b"+", b"")
    table = parsed(mmread, re.sub(rb"(?i)(unsigned-)?integer", b"real", preamble, count=1) + body)
    if sparse.issparse(table):
        entries = sparse.coo_array(table, dtype=bool if kind == "pattern" else None)
        entries.sum_duplicates()
    else:
        entries = sparse.coo_array((table.ravel(), np.indices(table.shape).reshape(2, -1)), table.shape)
    rows, columns = (Axis.of(pd.RangeIndex(size)) for size in entries.shape)
    return entries, rows, columns, "read from Matrix Market; no labels"


def _read_biom(path: Path, options: Options) -> _Matrix:
    is_artifact = path.suffix.lower() == ".qza"
    what, export = "A BIOM table", "biom convert -i table.biom -o table.tsv --to-tsv"
    if is_artifact:
        what, export = "A QIIME 2 artifact", f"qiime tools export, and then {export}"
    biom = import_extra("biom", "biom", what, export)
    source = _feature_table(path, options) if is_artifact else str(path)
    try:
        table = biom.load_table(source)
    except (TypeError, ValueError, LookupError, biom.exception.BiomException) as error:
        raise ValueError(f"The file is not a whole BIOM table ({error}). Write it again.") from error
    options.check_cells(table.nnz)

    def axis(name: str) -> Axis:
        facts = pd.DataFrame(map(dict, table.metadata(axis=name) or ()), dtype=object)
        facts = facts.map(lambda value: "; ".join(map(str, value)) if isinstance(value, list) else value)
        texts = {str(fact): column_texts(column) for fact, column in facts.items()}
        return Axis.of(as_labels(table.ids(axis=name)), texts)

    # What BIOM calls observations are the features.
    entries = sparse.coo_array(table.matrix_data.T)
    return entries, axis("sample"), axis("observation"), "read from BIOM, with the samples as observations"


def _feature_table(path: Path, options: Options) -> Any:
    import h5py

    check_archive(path, options)
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if name.split("/")[1:] == ["data", "feature-table.biom"]:
                return h5py.File(io.BytesIO(archive.read(name)))
    raise ValueError("This QIIME 2 artifact holds no feature table. Give one of the type FeatureTable.")
