"""From the text of options to the API's models, methods and tables."""

import re
import warnings
from dataclasses import fields, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import typer

from ppl_models import (
    MCMM,
    AspectBernoulli,
    BernoulliMixture,
    BinaryMatrix,
    LogisticPCA,
    Model,
    RepeatVisits,
    read_table,
)
from ppl_models.bound import Bound
from ppl_models.data.readers.options import Options
from ppl_models.data.readers.second_tables import read_frame
from ppl_models.data.readers.sources import file_and_sheet
from ppl_models.errors import OptionWarning

from ..analysis.candidates import Candidates
from ..methods.choice import METHODS, usual_method
from ..methods.method import Method
from .messages import flag
from .options import MethodOptions, ModelOptions, ReaderOptions
from .outputs import CHECKPOINT

MODELS = {
    "aspect-bernoulli": AspectBernoulli,
    "mcmm": MCMM,
    "bernoulli-mixture": BernoulliMixture,
    "logistic-pca": LogisticPCA,
}
KINDS: dict[str, Any] = {label.lower(): kind for label, kind in METHODS.items()}
FORMULAS = ("covariates", "traits", "effort")
#: The causes that MCMM begins with, if no number is given.
GENEROUS = 16
SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}


def whole_numbers(name: str, text: str) -> list[int]:
    """Expand "2-4,8" to [2, 3, 4, 8]."""
    numbers: set[int] = set()
    for part in text.split(","):
        found = re.fullmatch(r"\s*([0-9]{1,6})\s*(?:(?:-|:|\.\.)\s*([0-9]{1,6})\s*)?", part)
        span = range(int(found[1]), int(found[2] or found[1]) + 1) if found else None
        if not span:
            raise ValueError(
                f"{flag(name)} takes a whole number, a rising range such as 2-8, or a list such as 2,4,8, "
                f"not {text!r}."
            )
        numbers.update(span)
    return sorted(numbers)


def _prior(name: str, text: str) -> float | tuple[float, ...]:
    try:
        numbers = tuple(map(float, text.split(",")))
    except ValueError:
        raise ValueError(f"{flag(name)} takes numbers such as 0.5 or 0.5,2, not {text!r}.") from None
    return numbers if len(numbers) > 1 else numbers[0]


def _check_they_apply(given: dict[str, Any], option: str, chosen: str, kinds: dict[str, Any]) -> None:
    for name in given:
        takers = [label for label, kind in kinds.items() if name in {field.name for field in fields(kind)}]
        if chosen not in takers:
            raise ValueError(
                f"{flag(name)} does not apply to {option} {chosen}. Leave it out, or use {option} "
                f"{' or '.join(takers)}."
            )


def candidates(name: str, components: str | None, options: ModelOptions, goal: str | None) -> Candidates:
    """MCMM needs no number. Wherever it is compared, so are its mixing functions, unless one is named."""
    is_open = name == "mcmm" and not options.site
    if components is None and not is_open:
        raise typer.BadParameter("Give a number, or a range such as 2-8.", param_hint="--components")
    models = _models(name, components or str(GENEROUS), options)
    is_compared = len(models) > 1 or components is None or goal is not None
    return Candidates(
        models, is_open and is_compared and not options.mixing, components is None and goal == "interpret"
    )


def _models(name: str, components: str, options: ModelOptions) -> list[Model]:
    """The model at each number of components, and with each choice of formulas."""
    given = options.given()
    formulas = {key: dict.fromkeys(given.pop(key)) for key in FORMULAS if key in given}
    return [
        model
        for texts in product(*formulas.values())
        for model in _of_sizes(
            name,
            components,
            given | {key: text for key, text in zip(formulas, texts, strict=True) if text.strip() != "1"},
        )
    ]


def _of_sizes(name: str, components: str, given: dict[str, Any]) -> list[Model]:
    of_visits = {
        key: given.pop(key)
        for key in (("site", "effort", "site_detection") if "site" in given else ())
        if key in given
    }
    if "site_detection" in given:
        raise ValueError("--site-detection applies to repeat visits. Name their sites with --site.")
    _check_they_apply(given, "--model", name, MODELS)
    for prior in given.keys() & {"profile_prior", "membership_prior"}:
        given[prior] = _prior(prior, given[prior])
    if "phantoms" in given:
        given["phantoms"] = ",".join(given["phantoms"]).replace("both", "absence,presence").split(",")
    if "fixed_profiles" in given:
        given["fixed_profiles"] = frame("fixed_profiles", given["fixed_profiles"], pd.Index([]))
    communities = [MODELS[name](count, **given) for count in whole_numbers("n_components", components)]
    return [RepeatVisits(each, **of_visits) for each in communities] if of_visits else communities


def _with_switches(given: dict[str, Any]) -> dict[str, Any]:
    """Some options take either names, or true or false."""
    names, switches = given.keys() & {"row_labels", "visits"}, {"true": True, "false": False}
    return given | {name: switches.get(",".join(given[name]).lower(), given[name]) for name in names}


def frame(role: str, file: Path, like: pd.Index, **options: Any) -> pd.DataFrame:
    """A file of values other than 0-1 cells, whose rows are labelled in the way of ``like``."""
    found, doubts = read_frame(file.expanduser(), role, like.name, Options(**_with_switches(options)))
    for doubt in doubts:
        warnings.warn(OptionWarning(doubt), stacklevel=2)
    return found


class Methods(NamedTuple):
    """What the options say of the method. With no ``name``, it follows from the model and the table."""

    name: str | None
    given: dict[str, Any]
    checkpoint: Path

    def named(self, name: str, usual: Method | None = None) -> Method:
        _check_they_apply(self.given, "--method", name, KINDS)
        settings = {"checkpoint": self.checkpoint} if name in ("svi", "gibbs") else {}
        return replace(usual or KINDS[name](), **settings | self.given)

    def taking_the_options(self, *names: str) -> str:
        """The named method, or else the first of these and of the others that has all the options."""
        fitting = (
            each
            for each in (*names, *KINDS)
            if self.given.keys() <= {own.name for own in fields(KINDS[each])}
        )
        return self.name or next(fitting, names[0])

    def to_compare(self) -> Method:
        return self.named(self.taking_the_options("map"))

    def to_fit(self, bound: Bound) -> tuple[Method, str]:
        """With a sentence on why, if it is the usual one."""
        usual, reason = usual_method(bound)
        name = self.taking_the_options(own := type(usual).__name__.lower(), "map", "gibbs")
        return (self.named(name, usual), reason) if name == own and not self.name else (self.named(name), "")


def methods(name: str | None, options: MethodOptions, out: Path) -> Methods:
    found = Methods(name, options.given(), out / CHECKPOINT)
    # Bad options are refused before the table is read.
    found.to_compare()
    return found


def input_files(file: Path | None, options: ReaderOptions, other: Path | None = None) -> list[Path]:
    """The table, its second tables of metadata, and any other file that is read."""
    names = (*(options.metadata or ()), *(options.attribute_metadata or ()), other)
    paths = [file_and_sheet(name)[0] for name in names if name]
    return [*([file.expanduser()] if file else []), *filter(Path.is_file, paths)]


def _threshold(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def table(file: Path, options: ReaderOptions, image_shape: str | None = None) -> BinaryMatrix:
    given = _with_switches(options.given())
    for name in given.keys() & {"separator", "split"}:
        given[name] = SEPARATORS.get(given[name], given[name])
    for name in given.keys() & {"metadata", "attribute_metadata"}:
        given[name] = [Path(item) if Path(item).is_file() else item for item in given[name]]
    if options.threshold is not None:
        given["threshold"] = _threshold(options.threshold)
    if options.skip_lines:
        given["skip_lines"] = whole_numbers("skip_lines", ",".join(options.skip_lines))
    if options.columns and len(options.columns) == 1:
        given["columns"] = options.columns[0].split(",")
    sides = None if image_shape is None else re.fullmatch(r"([0-9]+)[,x]([0-9]+)", image_shape)
    if image_shape is not None and sides is None:
        raise ValueError(f"--image-shape takes a height and a width such as 16,15, not {image_shape!r}.")
    return BinaryMatrix(
        read_table(file, **given), image_shape=(int(sides[1]), int(sides[2])) if sides else None
    )
