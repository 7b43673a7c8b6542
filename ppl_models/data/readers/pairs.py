"""Build a sparse matrix from listed pairs of observation and attribute."""

import numpy as np
import pandas as pd
from scipy import sparse

from ..labels import is_default_numbering, listed
from ..matrix import BinaryMatrix
from ..storage import MISSING
from .cells import Cells
from .options import Options


def number_labels(cells: Cells, ids: np.ndarray, name: str | None = None) -> tuple[np.ndarray, pd.Index]:
    """Return each cell's position among the distinct labels, and those labels in order of appearance."""
    positions, distinct = pd.factorize(ids)
    labels = cells.labels(distinct, name)
    plain = labels.astype(str).str.normalize("NFKC").str.casefold().str.replace(r"\s|\.$", "", regex=True)
    if len(alike := labels[plain.duplicated(keep=False)]):
        cells.doubts.append(
            "Some labels were kept apart, though they differ only in case, spaces or a final period: "
            f"{listed(alike, 6)}. If they are the same, spell them alike."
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
    cells: Cells,
    pairs: pd.DataFrame,
    metadata: pd.DataFrame,
    attributes: pd.Index,
    unlisted: str,
    options: Options,
) -> BinaryMatrix:
    """`pairs` has a row, column and code for each listed cell; `metadata` is indexed by observation."""
    pairs = pairs.drop_duplicates()
    rows, columns, listed_codes = (pairs[name].to_numpy() for name in ("row", "column", "code"))
    observations, shape = metadata.index, (len(metadata), len(attributes))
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
    if options.transpose:
        codes, metadata, attributes = codes.T, pd.DataFrame(index=attributes), observations
    names = None if is_default_numbering(attributes) else attributes
    return BinaryMatrix.from_codes(codes, observations=metadata.index, attributes=names, metadata=metadata)
