"""A model tied to one table."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from .data import BinaryMatrix
from .data.facts import Facts, with_facts
from .errors import Option, OptionError
from .joint import Joint
from .known import Known, Labels
from .noise import Noise
from .terms import Design, Term


@dataclass(frozen=True)
class Bases:
    """The levels, knots and scales that a training table gave a model's formulas and labels.

    What is not here is learned from the table at hand. ``of_format_2`` stands for an earlier file's ways.
    """

    designs: Mapping[str, Design] = field(default_factory=dict)
    labels: Labels | None = None
    of_format_2: bool = False

    def design(self, option: str, text: str, metadata: pd.DataFrame, apart: bool = False) -> Design:
        known = self.designs.get(option)
        learn = Design.of_format_2 if self.of_format_2 else Design
        return known if known and known.formula == text else learn(option, text, metadata, apart)

    def state(self) -> dict[str, Any]:
        """As plain data. Saved fits and checkpoints hold it."""
        designs = {option: design.state() for option, design in self.designs.items()}
        return {
            "designs": designs,
            "labels": self.labels and asdict(self.labels),
            "of_format_2": self.of_format_2,
        }

    @classmethod
    def restored(cls, state: dict[str, Any] | None) -> "Bases":
        """From `state`. Formats 1 and 2 have none, and learn theirs as they did."""
        if state is None:
            return cls(of_format_2=True)
        labels = state["labels"]
        return cls(
            {option: Design.restored(each) for option, each in state["designs"].items()},
            labels
            and Labels(labels["column"], tuple(labels["levels"]), tuple(map(tuple, labels["renamed"]))),
            state["of_format_2"],
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Bound(Joint):
    """What `Model.bind` gives: the units, their facts, the labels of every axis, and the settled priors.

    Attributes
    ----------
    table
        The training table as it was recorded.
    data
        Its units: the rows that are independent given the shared parameters, with their facts.
    has_aspects
        Whether each cell is drawn from one component, which is what the account of noise rests on.
    """

    table: BinaryMatrix
    data: BinaryMatrix
    has_aspects: bool = False

    #: Whether each of the table's rows is a unit.
    rows_are_units: ClassVar[bool] = True

    @property
    def community(self) -> "Bound":
        """The model of what is there, without any account of how visits record it."""
        return self

    @property
    def is_noisy(self) -> bool:
        """Whether the user said that the record has errors: by pinning a phantom, or by repeat visits."""
        return bool(self.model.known.phantoms) or not self.rows_are_units

    @property
    def bases(self) -> Bases:
        """With these, `Model.bind` reads another table as it read this one."""
        return Bases(
            {term.basis.argument: term.basis for term in self.terms}, self.known.labels, self.of_format_2
        )

    @property
    def covariates(self) -> Design | None:
        return self.bases.designs.get("covariates")

    @property
    def traits(self) -> Design | None:
        return self.bases.designs.get("traits")

    @cached_property
    def coords(self) -> dict[str, np.ndarray]:
        """The labels of every axis."""
        components = np.array(self.known.component_labels, object if self.known.names else None)
        return {
            "observation": self.data.observations.to_numpy(),
            "attribute": self.data.attributes.to_numpy(),
            "component": components,
        } | {term.last_axis: np.array(term.labels, object) for term in self.terms}

    def facts(self, metadata: pd.DataFrame) -> Facts:
        """What the metadata of some units say to the model: arrays (row, ...) by name."""
        return facts_from(self.known, self.terms, metadata)

    def units(self, table: BinaryMatrix) -> BinaryMatrix:
        """Another table's units, with their facts."""
        return with_facts(table, self.facts(table.metadata)) if self.model.metadata_columns else table

    def unit_labels(self, table: BinaryMatrix) -> pd.Index:
        """The label (row,) of each row's unit."""
        return table.observations

    def matched(self, new_rows: object) -> BinaryMatrix:
        """New rows with the table's columns. Training rows that come without their metadata get it back."""
        rows = self.table.match_columns(new_rows)
        if self.model.metadata_columns and rows.metadata.columns.empty:
            named = self.table.observations.get_indexer(rows.observations)
            if (named >= 0).all() and (rows.codes() == self.table.codes(named)).all():
                return self.table.take(named)
        return rows

    def new_units(self, new_rows: object) -> BinaryMatrix:
        """The units of new rows, with all that the training table says of them."""
        return self.units(self.matched(new_rows))

    def on(self, table: BinaryMatrix) -> Self:
        """With part of the table in its place, read by the same bases. The priors follow that part."""
        units = self.units(table)
        return replace(self, table=table, data=units, shape=units.shape, density=units.density)

    def with_found(self, phantoms: tuple[str, ...]) -> Self:
        """With the last free components pinned as phantoms of these kinds, or with more if none is free."""
        if not phantoms:
            return self
        return self._among(self.known.with_found(phantoms))

    def of_size(self, n_components: int) -> Self:
        """With this many components, of which those that labels define come first."""
        if n_components == self.n_components:
            return self
        return self._among(replace(self.known, n_components=n_components))

    def _among(self, known: Known) -> Self:
        changed = replace(self, known=known, terms=tuple(term.among(known) for term in self.terms))
        return replace(changed, data=changed.units(self.table)) if known.labels else changed

    def renamed(self, names: list[str]) -> Self:
        """With these names (component,) as labels that new rows may carry."""
        return replace(self, known=self.known.renamed(names)) if self.known.labels else self

    def noise(self, kinds: np.ndarray, detection: float | None = None) -> Noise:
        """How the record differs from what is there, under phantoms of these kinds (component,)."""
        if detection is not None and not self.has_aspects:
            raise OptionError(
                Option("detection"),
                " applies to AspectBernoulli on a single table. This model has no phantoms.",
            )
        return Noise(kinds, detection, self.of_format_2)


def facts_from(known: Known, terms: tuple[Term, ...], metadata: pd.DataFrame) -> Facts:
    facts = {term.fact: term.facts(metadata) for term in terms if term.is_of_rows}
    return facts | ({"labels": known.members(metadata)} if known.labels else {})
