"""What models share that take covariates, labels or fixed profiles."""

from dataclasses import replace
from typing import Any, ClassVar

import pandas as pd

from .arguments import settle
from .bound import Bases, Bound, facts_from
from .data import BinaryMatrix
from .data.facts import with_facts
from .errors import Option, OptionError
from .known import FixedProfiles, Known, Labels
from .model import Model
from .terms import Shrunk, Term, checked_formula, variables_of


class Informed(Model):
    """A subclass has a field for each of these that it takes.

    The rows' facts are "covariates" (row, covariate) and the one-hot "labels" (row, component).
    """

    covariates: str | None = None
    labels: str | None = None
    fixed_profiles: Any = None

    #: The parameter whose prior the covariates move. None leaves their effects to the likelihood.
    moved_by_covariates: ClassVar[str | None] = "memberships"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.covariates is not None:
            checked_formula("covariates", self.covariates)
        if not isinstance(self.labels, str | None):
            raise OptionError(
                Option("labels"),
                f" must be the name of a metadata column, not a {type(self.labels).__name__}. Put the labels "
                "in BinaryMatrix(table, metadata=...), with missing values for the free rows.",
            )
        if self.fixed_profiles is not None:
            settle(self, fixed_profiles=FixedProfiles.of(self.fixed_profiles))

    @property
    def known(self) -> Known:
        return Known(self.n_components, fixed=self.fixed_profiles)

    @property
    def metadata_columns(self) -> tuple[str, ...]:
        used = () if self.covariates is None else variables_of("covariates", self.covariates)
        return used if self.labels is None else (*used, self.labels)

    def bind(self, table: Any, bases: Bases = Bases()) -> Bound:  # noqa: B008
        table = table if type(table) is BinaryMatrix else BinaryMatrix(table)
        metadata, known = table.metadata, self.known
        if self.labels is not None:
            known = replace(known, labels=bases.labels or Labels.of(self.labels, metadata))
        if known.fixed:
            known = replace(known, fixed=known.fixed.in_order_of(table.attributes))
        terms = self._terms(metadata, bases)
        data = with_facts(table, facts_from(known, terms, metadata))
        bound = Bound(
            self, table.shape, table.density, known, terms, bases.of_format_2, table=table, data=data
        )
        bound.check()
        return bound

    def _terms(self, metadata: pd.DataFrame, bases: Bases) -> tuple[Term, ...]:
        if self.covariates is None:
            return ()
        basis = bases.design("covariates", self.covariates, metadata, apart=True)
        return (Shrunk("covariates", basis, "covariate_effect", self.moved_by_covariates, self.n_components),)
