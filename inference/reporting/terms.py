"""The report's sections on covariates, places and traits."""

from collections.abc import Iterator, Sequence

from .. import plots
from ..analysis.effects import covariates_of, is_stepwise, maps_of, metadata_with, scales, traits_of
from ..analysis.importance import importance
from ..plots.appearance import terms
from ..plots.maps import N_COMPONENTS
from ..result import Fit
from .blocks import Block, Paragraph, picture, table

#: Curves are drawn for this many covariates, and categories up to this many levels.
MOST_CURVES, MOST_LEVELS = 12, 40


def covariates(result: Fit) -> Iterator[Block]:
    yield picture(
        "How much of the variation between rows each term explains, with 90% intervals.",
        plots.importance,
        result,
        "covariates",
    )
    names = _ranked(result, "covariates", covariates_of(result))
    averaged = ", averaged over the rows' other covariates" * (len(result.bound.covariates.variables) > 1)  # type: ignore[union-attr]
    for name in names[:MOST_CURVES]:
        caption = f"Each component's expected {terms(result).membership.lower()} by {name}{averaged}."
        yield picture(caption, plots.effects, result, name)
    if names:
        yield picture(
            f"The attributes that change most with {names[0]}{averaged}.", plots.responses, result, names[0]
        )
    yield from _left_out(len(covariates_of(result)) - len(names[:MOST_CURVES]), "covariates")


def maps(result: Fit) -> Iterator[Block]:
    for x, y in maps_of(result):
        others = " Other covariates are those of the nearest row." * bool(covariates_of(result))
        first = (
            f"The first {N_COMPONENTS} components'"
            if result.bound.n_components > N_COMPONENTS
            else "Each component's"
        )
        yield picture(
            f"{first} expected {terms(result).membership.lower()}, with {x} across and {y} up. "
            f"A dot is a row.{others}",
            plots.map,
            result,
            x,
            y,
        )
        yield picture("The expected number of ones in a row.", plots.map, result, x, y, richness=True)


def traits(result: Fit) -> Iterator[Block]:
    yield picture(
        "How much of the profiles' variation each trait explains, with 90% intervals.",
        plots.importance,
        result,
        "traits",
    )
    names = _ranked(result, "traits", traits_of(result))[:MOST_CURVES]
    for name in names:
        yield picture(f"Each component's mean profile value by {name}.", plots.effects, result, name)
    yield from _left_out(len(traits_of(result)) - len(names), "traits")


def learned_scales(result: Fit) -> Iterator[Block]:
    yield table(
        "A scale or amplitude is the standard deviation of a term's effects, on the logarithm of a share "
        "or of odds. A range is the distance over which a field is still alike, in the units of its columns, "
        "or in km for degrees.",
        scales(result).filter(["estimate", "lower", "upper"]).reset_index(),
    )


def _ranked(result: Fit, of: str, names: Sequence[str]) -> list[str]:
    """Those that can be drawn, the most important first."""
    shares = importance(result, of)["estimate"]
    weights = {
        name: shares[
            [
                name in term.removeprefix("1|").removeprefix("gp(").rstrip(")").split(":")
                for term in shares.index
            ]
        ].sum()
        for name in names
    }
    drawn = (
        name
        for name in names
        if not is_stepwise(result, name) or metadata_with(result, [name])[name].nunique() <= MOST_LEVELS
    )
    return sorted(drawn, key=lambda name: -weights[name])


def _left_out(count: int, what: str) -> Iterator[Block]:
    if count:
        yield Paragraph(
            f"Not shown: {count} more {what}, which explain less or have too many levels.", "aside"
        )
