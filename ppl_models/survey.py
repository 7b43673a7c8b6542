"""Repeat visits tied to one table of visits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import pandas as pd
import torch

from .bound import Bound
from .data import BinaryMatrix
from .data.facts import Facts
from .data.visits import Site, by_site, sites_of, with_earlier_visits
from .detection import abundance, log_states
from .errors import Option, OptionError
from .noise import Chances, Draws, Noise
from .parameter import Parameter, as_tensors
from .terms import Design, Term


@dataclass(frozen=True, eq=False, kw_only=True)
class Survey(Bound):
    """The units are the sites. Their facts count the visits, and hold what the terms read of each."""

    inner: Bound
    site: Site
    #: Whether a species is easier to detect where it is plentiful.
    has_abundance: bool

    rows_are_units: ClassVar[bool] = False

    @property
    def community(self) -> Bound:
        return self.inner

    @property
    def effort(self) -> Design | None:
        return self.bases.designs.get("effort")

    @cached_property
    def read(self) -> dict[str, Parameter]:
        return super().read | (abundance() if self.has_abundance else {})

    def visit_facts(self, visits: BinaryMatrix) -> Facts:
        """Arrays (visit, ...). A blank visit whose effort is missing has the average one."""
        found, metadata = Facts(), visits.metadata
        for term in {each.fact: each for each in self.suited.terms if each.is_of_rows}.values():
            known = has_effort(visits, term.basis.variables)
            own = term.facts(
                metadata[known] if known.any() else self.table.metadata[self.table.row_observed > 0][:1]
            )
            found[term.fact] = np.zeros((len(known), *own.shape[1:]), own.dtype)
            found[term.fact][known] = own[: known.sum()]
        return found

    def facts(self, metadata: pd.DataFrame) -> Facts:
        return self.inner.facts(metadata)

    def units(self, table: BinaryMatrix) -> BinaryMatrix:
        facts, needed = self.visit_facts(table), self.inner.model.metadata_columns
        sites = by_site(table, self.site, facts, self.effort is not None, needed)
        return sites.with_more(self.facts(sites.metadata))

    def unit_labels(self, table: BinaryMatrix) -> pd.Index:
        return sites_of(table, self.site)

    def new_units(self, new_rows: object) -> BinaryMatrix:
        return self.units(with_earlier_visits(self.matched(new_rows), self.table, self.site))

    def on(self, table: BinaryMatrix) -> Self:
        part = super().on(table)
        return replace(part, inner=self.inner.on(BinaryMatrix(part.data)))

    def renamed(self, names: list[str]) -> Self:
        return replace(super().renamed(names), inner=self.inner.renamed(names))

    def noise(self, kinds: np.ndarray, detection: float | None = None) -> "Misses":
        if detection is not None:
            raise OptionError(
                Option("detection"),
                " applies to AspectBernoulli on a single table. Repeat visits measure it themselves.",
            )
        return Misses(kinds, self.suited.terms, self.of_format_2)


def has_effort(visits: BinaryMatrix, variables: Sequence[str]) -> np.ndarray:
    """Which visits (visit,) were made, or state these columns all the same."""
    used = visits.metadata.loc[:, visits.metadata.columns.isin(variables)]
    return (visits.row_observed > 0) | (used.notna() & used.ne("")).all(axis=1).to_numpy(bool)


class Misses(Noise):
    """Visits miss what is there. A pinned phantom is corrected for on top of that."""

    is_plain = False
    level = (
        "Repeat visits set the level of detection. It holds if sites do not change between visits, and "
        "counts only species that a visit could have found."
    )

    def __init__(self, kinds: np.ndarray, terms: Sequence[Term], of_format_2: bool) -> None:
        super().__init__(kinds, None, of_format_2)
        self._terms = terms

    def explains(self, recorded: int) -> bool:
        return recorded == 0 or super().explains(recorded)

    def truly_one(self, draws: Draws, codes: np.ndarray, chances: Chances) -> np.ndarray:
        community = torch.tensor(chances(draws), dtype=torch.float64)
        states = log_states(self._terms, as_tensors(draws), community, has_hits=False)
        present = np.where(codes == 1, 1.0, states.softmax(0)[1:].sum(0).numpy())
        if self.overwrites:
            present += (1 - present) * super().truly_one(draws, np.zeros_like(codes), chances)
        return present
