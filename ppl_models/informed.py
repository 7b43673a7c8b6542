"""What models share that take covariates, traits, labels or fixed profiles."""

from dataclasses import replace
from typing import Any, ClassVar

from .arguments import settle
from .bound import Bases, Bound, facts_from
from .data import BinaryMatrix
from .data.facts import with_facts
from .errors import Option, OptionError
from .known import FixedProfiles, Known, Labels
from .model import Model
from .terms import Shrunk, Term, Use, checked_formula, local_terms, variables_of


class Informed(Model):
    """A subclass has a field for each of these that it takes.

    The rows' facts are those of the terms, and the one-hot "labels" (row, component).
    """

    covariates: str | None = None
    traits: str | None = None
    labels: str | None = None
    fixed_profiles: Any = None

    #: The parameter whose prior the covariates move. None leaves their effects to the likelihood.
    moved_by_covariates: ClassVar[str | None] = "memberships"

    def __post_init__(self) -> None:
        super().__post_init__()
        for option in ("covariates", "traits"):
            if (text := getattr(self, option)) is not None:
                checked_formula(option, text)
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
        terms = self._terms(table, known, bases)
        data = with_facts(table, facts_from(known, terms, metadata))
        bound = Bound(
            self, table.shape, table.density, known, terms, bases.of_format_2, table=table, data=data
        )
        bound.check()
        return bound

    def _terms(self, table: BinaryMatrix, known: Known, bases: Bases) -> tuple[Term, ...]:
        terms = list[Term]()
        if self.covariates is not None:
            basis = bases.design("covariates", self.covariates, table.metadata, apart=True)
            use = Use(self.moved_by_covariates, "component", self.n_components)
            terms += [Shrunk(basis, use, "covariates", "covariate_effect", "covariate")] * bool(basis.terms)
            terms += local_terms(basis, use, table.metadata)
        if self.traits is not None:
            traits = table.attribute_metadata
            basis = bases.design("traits", self.traits, traits, apart=True)
            use = Use("profiles", "component", known.n_free, traits=traits)
            terms += [Shrunk(basis, use, "traits", "trait_effect", "trait", is_pooled=True)] * bool(
                basis.terms
            )
            terms += local_terms(basis, use, traits, "trait_")
        return tuple(terms)
