"""Attributes that are lineages, such as g__Ursus|s__arctos, whose ranks include one another."""

import re

import numpy as np
from scipy import sparse

from ..labels import listed
from .cells import Cells, Table
from .options import Options, refusal

_BETWEEN_RANKS = re.compile(r"\s*[|;]\s*")


def of_one_rank(table: Table, cells: Cells, options: Options) -> Table:
    """Of a table with a row for each attribute, keep one rank, or doubt a lineage beside its own parent."""
    labels = table.rows.labels.astype(str)
    lineages = [tuple(_BETWEEN_RANKS.split(label.rstrip("|; "))) for label in labels]
    ranks = [each[-1].split("__")[0] if "__" in each[-1] else str(len(each)) for each in lineages]
    if options.rank is not None:
        kept = np.flatnonzero(np.array(ranks) == str(options.rank).rstrip("_"))
        if not len(kept):
            raise refusal(
                "No attribute has {rank}. The ranks are {}.",
                listed(dict.fromkeys(ranks), 12),
                rank=options.rank,
            )
        cells.notes.append(f"kept the {len(kept):,} of {len(labels):,} attributes of rank {options.rank!r}")
        return table.take(kept)
    places = {lineage: row for row, lineage in enumerate(lineages)}
    if nested := [(places[each[:-1]], row) for each, row in places.items() if each[:-1] in places]:
        parents, children = (
            sparse.csr_array(sparse.csr_array(table.codes)[list(rows)] == 1)
            for rows in zip(*nested, strict=True)
        )
        # A cell that packs "a;b" is not found only where "a" is.
        if not (children > parents).nnz:
            parent, child = max(nested, key=lambda pair: (ranks[pair[1]] == "s", len(lineages[pair[1]])))
            cells.doubt(
                "The attributes have several ranks: {!r} includes {!r}. To keep one rank, set {rank}.",
                labels[parent],
                labels[child],
                rank=ranks[child],
            )
    return table
