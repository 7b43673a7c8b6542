"""Groups of options. A field has the name of the argument that it sets, and None leaves that to the API."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass, is_dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

ModelName = StrEnum(  # type: ignore[misc]
    "ModelName", [(name, name) for name in ("aspect-bernoulli", "mcmm", "bernoulli-mixture", "logistic-pca")]
)
MethodName = StrEnum("MethodName", "map em svi gibbs nuts")


def _options_under(heading: str) -> Callable[..., Any]:
    def option(help: str, metavar: str | None = None, *names: str) -> Any:
        return typer.Option(*names, help=help, metavar=metavar, rich_help_panel=heading, show_default=False)

    return option


_reading, _model, _method, _choice, _page = map(
    _options_under, ("Reading the file", "The model", "The method", "Choosing among models", "The report")
)
Text = str | None
Texts = list[str] | None
Count = int | None
Number = float | None
Switch = bool | None


@dataclass
class Group:
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None and value != []}


@dataclass
class ReaderOptions(Group):
    layout: Annotated[Text, _reading("wide (the default), long or baskets.", "NAME")] = None
    transpose: Annotated[Switch, _reading("Whether the attributes are in rows.")] = None
    header: Annotated[Switch, _reading("Whether the first line names the columns.")] = None
    row_labels: Annotated[
        Texts, _reading("The column of labels, or true or false. Repeat it for site and date.", "NAME")
    ] = None
    columns: Annotated[
        Texts, _reading("A column to read; if long, the observation, attribute and value. Repeat it.", "NAME")
    ] = None
    visits: Annotated[
        Texts, _reading("What ends a visit's columns, such as .1, or false. Repeat it.", "TEXT")
    ] = None
    frequency: Annotated[Text, _reading("The column that says how often each line occurs.", "NAME")] = None
    rank: Annotated[Text, _reading("The rank of a lineage to keep, such as s.", "NAME")] = None
    metadata: Annotated[
        Texts, _reading("A column that describes the rows, or a file of them. Repeat it.", "NAME")
    ] = None
    attribute_metadata: Annotated[Texts, _reading("The same for the attributes. Repeat it.", "NAME")] = None
    join_on: Annotated[Texts, _reading("The key column of such a file, or line. Repeat it.", "NAME")] = None
    keep_empty: Annotated[
        Text, _reading("Keep what only such a file lists: observations, attributes, both or none.", "NAME")
    ] = None
    threshold: Annotated[
        Text, _reading("Numbers at or above this are presences; any is above zero.", "X")
    ] = None
    true_values: Annotated[
        Texts, _reading("A spelling of presence, or * for any text. Repeat it.", "TEXT")
    ] = None
    false_values: Annotated[Texts, _reading("A spelling of absence. Repeat it.", "TEXT")] = None
    missing_values: Annotated[
        Texts, _reading("A spelling of a missing cell, label or value. Repeat it.", "TEXT")
    ] = None
    blanks: Annotated[Text, _reading("What blank cells are: absent or missing.", "NAME")] = None
    skip_lines: Annotated[Texts, _reading("Lines to leave out, such as 1-3,8.", "LINES")] = None
    sheet: Annotated[Text, _reading("A workbook's sheet, or an R file's object.", "NAME")] = None
    separator: Annotated[Text, _reading("The character between cells, or tab or space.", "TEXT")] = None
    decimal: Annotated[Text, _reading("The decimal mark: a point or a comma.", "TEXT")] = None
    encoding: Annotated[Text, _reading("The text encoding, if not utf-8.", "NAME")] = None
    max_megabytes: Annotated[Number, _reading("Refuse a file that unpacks to more.", "X")] = None
    drop: Annotated[Texts, _reading("A column or label to leave out. Repeat it.", "NAME")] = None
    split: Annotated[Text, _reading("The mark between several attributes in one cell.", "TEXT")] = None
    quotes: Annotated[Switch, _reading("Without it, quotation marks are plain text.")] = None


@dataclass
class ModelOptions(Group):
    phantoms: Annotated[Texts, _model("aspect-bernoulli: pin absence, presence or both.", "KIND,...")] = None
    mixing: Annotated[Text, _model("mcmm: signed, sigmoid or noisy_or.", "NAME")] = None
    profile_prior: Annotated[Text, _model("A Beta's two numbers. By default, from the data.", "A,B")] = None
    membership_prior: Annotated[Text, _model("A concentration; for mcmm, a Beta's two.", "A[,B]")] = None
    profile_scale: Annotated[Number, _model("logistic-pca: the loadings' prior sd.", "X")] = None
    site: Annotated[
        Texts,
        _model(
            "Rows are repeat visits, to the sites in this metadata column. Repeat it for point and year.",
            "NAME",
        ),
    ] = None
    site_detection: Annotated[
        Switch, _model("With --site: without it, a species is as easy to detect at every site.")
    ] = None
    effort: Annotated[
        Texts, _model("A formula for the absence phantom's share; with --site, for detection.", "FORMULA")
    ] = None
    covariates: Annotated[
        Texts,
        _model(
            "A formula that explains the memberships. Repeat any formula to compare them; 1 is none.",
            "FORMULA",
        ),
    ] = None
    traits: Annotated[
        Texts, _model("A formula over the attribute metadata that explains the profiles.", "FORMULA")
    ] = None
    labels: Annotated[Text, _model("The metadata column that names some rows' components.", "NAME")] = None
    fixed_profiles: Annotated[
        Path | None, _model("Known components, laid out as profiles.csv is.", "FILE")
    ] = None


@dataclass
class MethodOptions(Group):
    draws: Annotated[Count, _method("Posterior draws to keep; for gibbs and nuts, in each chain.", "N")] = (
        None
    )
    restarts: Annotated[Count, _method("map, em, svi: independent starts.", "N")] = None
    use_prior: Annotated[Switch, _method("map, em: without it, maximum likelihood.")] = None
    max_iterations: Annotated[Count, _method("map, em: the most iterations of a restart.", "N")] = None
    tolerance: Annotated[Number, _method("map, em, svi: the gain that ends the fit.", "X")] = None
    steps: Annotated[Count, _method("svi: the most steps.", "N")] = None
    batch_size: Annotated[Count, _method("svi: rows in each step.", "N")] = None
    guide: Annotated[Text, _method("svi: normal, low_rank or amortized.", "NAME")] = None
    learning_rate: Annotated[Number, _method("svi: the first step size.", "X")] = None
    checkpoint: Annotated[
        Path | None, _method("svi, gibbs: the file to resume from. By default, one in --out.", "FILE")
    ] = None
    checkpoint_every: Annotated[Count, _method("svi, gibbs: steps or draws between checkpoints.", "N")] = None
    chains: Annotated[Count, _method("gibbs, nuts: the number of chains.", "N")] = None
    tune: Annotated[Count, _method("gibbs, nuts: warm-up draws in each chain.", "N")] = None
    thin: Annotated[Count, _method("gibbs: sweeps for each draw.", "N")] = None
    target_accept: Annotated[Number, _method("nuts: the acceptance rate to tune for.", "X")] = None
    max_tree_depth: Annotated[Count, _method("nuts: the most doublings of a path.", "N")] = None
    compiled: Annotated[Switch, _method("map, em, svi: without it, plain torch code.")] = None
    device: Annotated[Text, _method("map, em, svi: cpu or cuda.", "NAME")] = None


@dataclass
class ComparisonOptions(Group):
    goal: Annotated[
        Text, _choice("predict (the default), or interpret for components that are reproducible.", "NAME")
    ] = None
    folds: Annotated[Count, _choice("The number of folds.", "N")] = None
    holdout: Annotated[
        Text, _choice("What each fold hides: cells, rows, blocks, groups or columns.", "NAME")
    ] = None
    by: Annotated[
        Texts, _choice("A metadata column that places the blocks or names the groups. Repeat it.", "NAME")
    ] = None


@dataclass
class ReportOptions(Group):
    title: Annotated[Text, _page("The page's heading.", "TEXT")] = None
    order_by: Annotated[Text, _page("A metadata column to sort the memberships by.", "NAME")] = None
    group_by: Annotated[Text, _page("A metadata column to group the memberships by.", "NAME")] = None


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of each `Group` argument as options, and gather them again for the call."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: each.annotation for name, each in own.items() if is_dataclass(each.annotation)
    }
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @functools.wraps(command)
    def gathered(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{member: values.pop(member) for member in members[name]})
        command(**values)

    spread = [each for name in own for each in members.get(name, {name: own[name]}).values()]
    gathered.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [each.replace(kind=each.KEYWORD_ONLY) for each in spread]
    )
    gathered.__annotations__ = {each.name: each.annotation for each in spread}
    return gathered
