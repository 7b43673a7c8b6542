"""Build a sparse matrix from listed pairs of observation and attribute."""

import warnings

import numpy as np
import pandas as pd
from scipy import sparse

from ..labels import listed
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
        note = f"kept apart, though they differ only in case, spaces or a final period: {listed(alike, 6)}"
        cells.notes.append(note)
        warnings.warn(f"Some labels were {note}. If they are the same, spell them alike.", stacklevel=4)
    return positions, labels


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
        return BinaryMatrix.from_codes(codes.T, observations=attributes, attributes=observations)
    return BinaryMatrix.from_codes(codes, observations=observations, attributes=attributes, metadata=metadata)
