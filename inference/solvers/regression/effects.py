"""The coefficients of some terms side by side, as the solvers hold them."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ppl_models.terms import Levels, Local, Term

from ..contract import Arrays
from ..kernels.lanes import padded
from .laws import LAWS, Law
from .leapfrogs import Design, entries_of, predict

#: A group with more levels has no part in the correlations that shape the steps.
MOST_COUPLED_LEVELS = 100


class Part(NamedTuple):
    """A term's prior, its columns, and the blocks (set,) that its coefficients belong to."""

    law: Law
    columns: slice
    blocks: np.ndarray


class Effects:
    """``design`` is a CSR array (row, column). ``values`` and the mask ``moves`` are (block, column).

    ``facts`` are those of the rows, if the terms are not over the table's columns. With ``tied``, components
    may not differ, so the learned terms with coefficients for each stay where they are.
    """

    def __init__(
        self, terms: Sequence[Term], facts: Arrays, n_blocks: int, start: Arrays, tied: bool = False
    ) -> None:
        terms = sorted(terms, key=_is_uncoupled)
        edges = np.cumsum([0, *(len(term.labels) for term in terms)])
        self.width, self.n_coupled = int(edges[-1]), int(edges[len(terms) - sum(map(_is_uncoupled, terms))])
        self.values = np.zeros((n_blocks, self.width))
        self.moves, self.parts = np.zeros(self.values.shape, bool), list[Part]()
        for term, columns in zip(terms, map(slice, edges, edges[1:]), strict=True):
            loadings = term.use.loadings
            blocks = np.arange(term.use.size) if loadings is None else np.flatnonzero(loadings)
            self.parts.append(Part(LAWS[type(term)](term, start), columns, blocks))
            self.moves[blocks, columns] = term.is_parameter or not (tied and term.use.axis == "component")
        designs = [
            _design(term, facts[term.fact] if term.is_of_rows else term.column_facts) for term in terms
        ]
        self.design = sparse.hstack(designs, "csr") if terms else sparse.csr_array((0, 0))
        self.hold(start)

    def hold(self, params: Arrays) -> None:
        """Take the coefficients that are among these."""
        for law, columns, blocks in self.parts:
            self.values[blocks, columns] = np.atleast_2d(params.get(law.term.coefficient, 0))[: len(blocks)]

    @cached_property
    def _entries(self) -> Design:
        return entries_of(self.design)

    def lanes(self) -> np.ndarray:
        """`pull` as kernels take it."""
        return predict(*self._entries, padded(self.values.T, 0))

    def pull(self) -> np.ndarray:
        """The linear predictor (block, row); without terms, zeros (block, 1)."""
        return (self.design @ self.values.T).T if self.width else np.zeros((len(self.values), 1))

    def learned(self) -> Arrays:
        """New arrays of the coefficients and their scales, without pinned components."""
        found = Arrays()
        for law, columns, blocks in self.parts:
            found |= law.learned() | {
                law.term.coefficient: self.values[blocks, columns].reshape(law.term.shape)
            }
        return found

    def state(self) -> Arrays:
        return {"effects": self.values} | {
            f"scales/{at}": part.law.logs for at, part in enumerate(self.parts)
        }


def _is_uncoupled(term: Term) -> bool:
    return isinstance(term, Levels) and len(term.labels) > MOST_COUPLED_LEVELS


def _design(term: Term, facts: np.ndarray) -> sparse.csr_array:
    """The facts may have several axes of rows. Those of a table's own rows are alike under all ranges."""
    if not isinstance(term, Local):
        return sparse.csr_array(facts.reshape(-1, facts.shape[-1]))
    places, weights = (facts[..., at, :].reshape(-1, facts.shape[-1]) for at in (0, 1))
    rows, reads = np.nonzero(weights)
    entries = weights[rows, reads].astype(float), (rows, places[rows, reads].astype(int))
    return sparse.csr_array(entries, (len(places), len(term.labels)))
