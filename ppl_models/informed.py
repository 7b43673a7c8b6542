"""What models share that take covariates, labels or fixed profiles."""

from dataclasses import replace
from itertools import count
from typing import Any, Self

import pandas as pd
import torch
from torch import Tensor

from . import priors
from .arguments import settle
from .data import BinaryMatrix
from .data.facts import BoundFormula, Facts, terms_of
from .data.known import BoundLabels, FixedProfiles
from .data.labels import listed
from .model import Model, Params
from .parameter import Parameter
from .terms import checked_formula, variables_of


class Informed(Model):
    """A subclass has the field "covariates", and may have "labels", "fixed_profiles" and "phantoms".

    Components come in this order: those named by a label alone, the other sampled ones, those with fixed
    profiles, and phantoms. The rows' facts are "covariates" (row, covariate) and "labels" (row, label).
    """

    covariates: str | None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.covariates is not None:
            checked_formula("covariates", self.covariates)
        if not isinstance(self._labels, str | None):
            raise ValueError(
                f"labels must be the name of a metadata column, not a {type(self._labels).__name__}. Put the "
                "labels in BinaryMatrix(table, metadata=...), with missing values for the free rows."
            )
        if self._fixed_profiles is not None:
            settle(self, fixed_profiles=FixedProfiles.of(self._fixed_profiles))
        parts = {"labels": self._labelled, "fixed profiles": self._fixed, "phantoms": self._phantoms}
        if (needed := sum(map(len, parts.values()))) > self.n_components:
            counted = " and ".join(f"the {kind} ({listed(names)})" for kind, names in parts.items() if names)
            raise ValueError(f"n_components={self.n_components} counts {counted}. Use at least {needed}.")

    @property
    def _labels(self) -> str | None:
        return getattr(self, "labels", None)

    @property
    def _fixed_profiles(self) -> FixedProfiles | None:
        return getattr(self, "fixed_profiles", None)

    @property
    def _phantoms(self) -> tuple[str, ...]:
        return getattr(self, "phantoms", ())

    @property
    def _fixed(self) -> tuple[str, ...]:
        return self._fixed_profiles.components if self._fixed_profiles else ()

    @property
    def _levels(self) -> tuple[str, ...]:
        return self._labels.levels if isinstance(self._labels, BoundLabels) else ()

    @property
    def _labelled(self) -> tuple[str, ...]:
        """The labels that have no fixed profile of their name."""
        return tuple(level for level in self._levels if level not in self._fixed)

    @property
    def _n_real(self) -> int:
        """The number of components that are no pinned phantom."""
        return self.n_components - len(self._phantoms)

    @property
    def _n_free(self) -> int:
        """The number of components whose profiles are sampled."""
        return self._n_real - len(self._fixed)

    @property
    def _label_places(self) -> list[int]:
        """The component of each label."""
        places = {name: place for place, name in self._known().items()}
        return [places[level] for level in self._levels]

    def _known(self) -> dict[int, str]:
        return dict(enumerate(self._labelled)) | dict(zip(count(self._n_free), self._fixed))

    def _fixed_values(self) -> tuple[tuple[float, ...], ...]:
        return self._fixed_profiles.values if self._fixed_profiles else ()

    def _columns(self) -> tuple[str, ...]:
        used = () if self.covariates is None else variables_of("covariates", self.covariates)
        return used if self._labels is None else (*used, str(self._labels))

    def _bound_to(self, data: BinaryMatrix) -> Self:
        bound: dict[str, Any] = {}
        if self.covariates is not None:
            bound["covariates"] = BoundFormula.of("covariates", self.covariates, data, apart=True)
        if self._labels is not None:
            bound["labels"] = BoundLabels.of(str(self._labels), data.metadata)
        if self._fixed_profiles is not None:
            bound["fixed_profiles"] = self._fixed_profiles.in_order_of(data.attributes)
        model = replace(self, **bound) if bound else self
        if self.covariates and "covariate_effect" not in model.parameters() | model.learned_priors():
            raise ValueError(
                f"{type(self).__name__} states its own priors, so covariates would change nothing. Leave "
                "them out, or declare 'covariate_effect' in learned_priors."
            )
        return model

    def _facts(self, metadata: pd.DataFrame) -> Facts:
        facts = {}
        if isinstance(self.covariates, BoundFormula):
            facts["covariates"] = self.covariates.design.matrix(metadata)
        if isinstance(self._labels, BoundLabels):
            facts["labels"] = self._labels.matrix(metadata)
        return facts

    def _covariates(self) -> tuple[str, ...]:
        return terms_of(self.covariates)

    def _effect(self) -> dict[str, Parameter]:
        """Declare the coefficients of the covariates, if there are any."""
        terms = self._covariates()
        return {"covariate_effect": priors.covariate_effects(self.n_components, len(terms))} if terms else {}

    def _members(self, labels: Tensor) -> Tensor:
        """One-hot components (row, component), from the fact "labels"."""
        return labels @ torch.eye(self.n_components).to(labels)[self._label_places]


def pull_of_covariates(values: Params) -> Tensor | None:
    """The linear predictor (..., row, component), if ``values`` has covariates and their effects.

    The effects' batch axes end in one for the rows, as those of any learned prior do.
    """
    if "covariates" not in values or "covariate_effect" not in values:
        return None
    return torch.einsum("...p,...kp->...k", values["covariates"], values["covariate_effect"])
