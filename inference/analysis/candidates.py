"""The models that a comparison tries, and their names."""

import re
from collections.abc import Iterable
from dataclasses import MISSING, fields, replace
from typing import Any, NamedTuple

import pandas as pd

from ppl_models import MCMM, BinaryMatrix, Model
from ppl_models.errors import Message, Option
from ppl_models.priors.given import WHOLE
from ppl_models.statement import Statement

from ..fitting import check_arguments
from ..methods.method import Method
from ..solvers.cells import is_nearly_empty


class Candidates(NamedTuple):
    """Models, and whether an MCMM among them stands for all that suit the table: in mixing, and in size."""

    models: list[Model]
    #: None if the user may not know of the choice.
    any_mixing: bool | None = False
    any_size: bool = False

    @classmethod
    def of(cls, given: Any, method: Method) -> "Candidates":
        is_list = isinstance(given, Iterable) and not isinstance(given, str)
        if not (models := list(given) if is_list else [given]):
            raise ValueError(
                "models is empty. Pass a list such as [AspectBernoulli(k) for k in range(2, 9)]."
            )
        for model in models:
            check_arguments(model, method)
        return cls(models, None if is_list else True, not is_list)

    def first(self, table: BinaryMatrix) -> list[Model]:
        return [
            each for model in self.models for each in (_mixings(model, table) if self.any_mixing else [model])
        ]

    def smaller(self, model: Statement, in_use: int) -> list[Model]:
        """Than one of the first, which had so many components in use."""
        if not (self.any_size and isinstance(model, MCMM)):
            return []
        return [replace(model, n_components=size) for size in range(2, min(in_use + 1, model.n_components))]


def _mixings(model: Model, table: BinaryMatrix) -> list[Model]:
    """Noisy-or suits a table whose ones are the rarer value. A nearly empty one gives the others no use."""
    if not isinstance(model, MCMM) or isinstance(model.profile_prior, WHOLE):
        return [model]
    names = ["noisy_or"] * (table.density <= 0.5) + ["signed", "sigmoid"] * (not is_nearly_empty(table))
    return [replace(model, mixing=name) for name in names]


def name_of(model: Statement) -> str:
    """The call that makes the model, without the arguments left at their defaults."""
    first, *others = (each for each in fields(model) if each.init)
    settings = [
        f"{setting.name}={getattr(model, setting.name)!r}"
        for setting in others
        if setting.default is MISSING or getattr(model, setting.name) != setting.default
    ]
    leading = getattr(model, first.name)
    settings.insert(0, name_of(leading) if isinstance(leading, Model) else str(leading))
    return f"{type(model).__name__}({', '.join(settings)})"


def described(model: Statement, others: Iterable[Statement]) -> Message:
    """In words that suit any front end, with the options in which the others differ from it."""
    own, rivals = _settings(model), list(map(_settings, others))
    name, size = type(getattr(model, "model", model)).__name__, model.n_components
    parts: list[str | Option] = [f"{name} with {size} component{'s' * (size > 1)}"]
    for key, value in own.items():
        if any(each.get(key, value) is not value and repr(each[key]) != repr(value) for each in rivals):
            parts += [" and ", Option(key, value)]
    return Message(*parts)


def _settings(model: Statement) -> dict[str, Any]:
    found = {each.name: getattr(model, each.name) for each in fields(model) if each.name != "n_components"}
    return _settings(found.pop("model")) | found if "model" in found else found


def shortened(table: pd.DataFrame) -> pd.DataFrame:
    """A comparison without the last arguments of its models' names, where all share those."""
    parts = [re.split(r"(?=, \w+=)", name.removesuffix(")")) for name in table["model"]]
    count = 0
    while len(parts) > 1 and all(
        len(each) > count + 1 and each[-1 - count] == parts[0][-1 - count] for each in parts
    ):
        count += 1
    return table.assign(model=["".join(each[:-count]) + ", ...)" for each in parts]) if count else table
