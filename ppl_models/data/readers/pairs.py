"""What long tables and baskets share: labels that recur, and listed pairs."""

import numpy as np
import pandas as pd
from scipy import sparse

from ..labels import listed
from ..storage import MISSING
from .cells import Axis, Cells, Table, as_labels
from .options import Options


def number_labels(cells: Cells, ids: np.ndarray, name: str | None = None) -> tuple[np.ndarray, pd.Index]:
    """Return each cell's position among the distinct labels, and those labels in order of appearance."""
    positions, distinct = pd.factorize(ids)
    labels = as_labels(cells.texts[distinct], name)
    plain = labels.astype(str).str.normalize("NFKC").str.casefold().str.replace(r"\s|\.$", "", regex=True)
    if len(alike := labels[plain.duplicated(keep=False)]):
        cells.doubt(
            "Some labels were kept apart, though they differ only in case, spaces or a final period: {}. "
            "If they are the same, spell them alike.",
            listed(alike, 6),
        )
    return positions, labels


def split_cells(cells: Cells, ids: np.ndarray, options: Options) -> tuple[np.ndarray, np.ndarray]:
    """Cut n cells at `options.split`, and return for each of m pieces its cell's position and its own id."""
    if options.split is None:
        return np.arange(len(ids)), ids
    positions, distinct = pd.factorize(ids)
    pieces = [
        [each for each in text.split(options.split) if each.strip()] or [""] for text in cells.texts[distinct]
    ]
    piece_ids = cells.number(piece for cell in pieces for piece in cell)
    counts = np.array([len(cell) for cell in pieces], dtype=np.intp)
    options.check_cells(int(counts[positions].sum()))
    sources = np.repeat(np.arange(len(ids)), counts[positions])
    within = np.arange(len(sources)) - np.searchsorted(sources, sources)
    return sources, piece_ids[(np.cumsum(counts) - counts)[positions[sources]] + within]


def from_pairs(
    cells: Cells, pairs: pd.DataFrame, observations: Axis, attributes: Axis, unlisted: str, options: Options
) -> Table:
    """`pairs` has a row, column and code for each listed cell."""
    pairs = pairs.drop_duplicates()
    rows, columns, listed_codes = (pairs[name].to_numpy() for name in ("row", "column", "code"))
    shape = len(observations.labels), len(attributes.labels)
    if len(pairs) < shape[0] * shape[1]:
        cells.notes.append(f"pairs that are not listed were read as {unlisted}")
    if unlisted == "absent":
        codes = sparse.csr_array((listed_codes, (rows, columns)), shape)
    else:
        # Sparse storage would have to spell out every missing cell.
        options.check_cells(shape[0] * shape[1])
        codes = np.full(shape, MISSING, dtype=np.int8)
        codes[rows, columns] = listed_codes
        if len(pairs) == codes.size:
            codes = sparse.csr_array(codes)
    return Table(codes, observations, attributes, unlisted == "absent")
