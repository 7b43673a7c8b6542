"""What a model needs to know of each row beyond its cells, carried along with the table."""

from hashlib import sha1
from itertools import pairwise

import numpy as np

from .matrix import BinaryMatrix
from .storage import FEWEST_COLUMNS, MOST_STORED

#: Arrays by name, each with a first axis of rows.
Facts = dict[str, np.ndarray]


class TableWithFacts(BinaryMatrix):
    """``keys`` (N,) are equal for rows that are alike to the model. None leaves that to cells and facts."""

    def __init__(self, table: BinaryMatrix, facts: Facts, keys: np.ndarray | None = None) -> None:
        super().__init__(table)
        self.facts, self.keys = facts, keys

    def take(self, rows: slice | np.ndarray) -> BinaryMatrix:
        keys = None if self.keys is None else self.keys[rows]
        return TableWithFacts(super().take(rows), facts_of(self, rows), keys)

    def with_more(self, facts: Facts) -> "TableWithFacts":
        if not facts:
            return self
        keys = (
            None
            if self.keys is None
            else np.array(list(map(digest, self.keys[:, None], *facts.values())), "S20")
        )
        return TableWithFacts(self, self.facts | facts, keys)


def with_facts(table: BinaryMatrix, facts: Facts) -> BinaryMatrix:
    return TableWithFacts(table, facts) if facts else table


def without_labels(facts: Facts) -> Facts:
    """The same facts, with no row a known member of any component."""
    return facts | ({"labels": 0 * facts["labels"]} if "labels" in facts else {})


def facts_of(table: BinaryMatrix, rows: slice | np.ndarray = slice(None)) -> Facts:
    facts = table.facts if isinstance(table, TableWithFacts) else {}
    return {name: value[rows] for name, value in facts.items()}


def row_keys(table: BinaryMatrix, max_cells: int) -> np.ndarray:
    """A digest (N,) of all that a model sees of each row: never its label or its place."""
    if isinstance(table, TableWithFacts) and table.keys is not None:
        return table.keys
    (n_rows, n_columns), keys = table.shape, np.empty(table.shape[0], "S20")
    n_stored = table.row_ones + n_columns - table.row_observed
    # Each row decides for itself how it is read, so that it has one key in every table.
    is_thin = (n_stored <= MOST_STORED * n_columns) & (n_columns >= FEWEST_COLUMNS)
    step = max(1, max_cells // n_columns)
    for rows in np.split(full := np.flatnonzero(~is_thin), range(step, len(full), step)):
        if len(rows):
            keys[rows] = list(map(digest, table.codes(rows), *facts_of(table, rows).values()))
    step = max(1, max_cells * n_rows // (n_rows + int(n_stored[is_thin].sum())))
    for rows in np.split(thin := np.flatnonzero(is_thin), range(step, len(thin), step)):
        if len(rows):
            block = table._sparse_codes(rows)
            cells = (block.indices + np.int64(1)) * block.data
            by_row = (cells[first:stop] for first, stop in pairwise(block.indptr.tolist()))
            keys[rows] = list(map(digest, by_row, *facts_of(table, rows).values()))
    return keys


def digest(*arrays: np.ndarray) -> bytes:
    return sha1(b"".join(array.tobytes() for array in arrays), usedforsecurity=False).digest()
