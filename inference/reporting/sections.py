"""What each section of the report says. Each yields its blocks as it makes them."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from ppl_models.errors import Message

from .. import plots
from ..analysis.candidates import shortened
from ..analysis.checks import checked as checked_with_advice
from ..analysis.comparison import cautions
from ..analysis.detection import curves_of, detectability, next_visit, year_of
from ..analysis.noise import phantoms
from ..analysis.occupancy import richness
from ..analysis.performance import performance
from ..analysis.suspects import BY_MODEL, BY_PHANTOM, surprising_cells, suspect_cells
from ..diagnostics.display import overview, stable_intervals
from ..diagnostics.stability import SAME_COMPONENT, n_runs, stability_table
from ..diagnostics.verdict import FULLNESS
from ..plots.appearance import component_key, terms
from ..plots.rows import MOST_BARS
from ..posterior.character import is_signed
from ..result import Fit
from .blocks import Block, Paragraph, picture, table, worded

MOST_PANELS = 30
SUSPECTS = 15
QUOTED_ATTRIBUTES = 5
RANKINGS = {
    BY_PHANTOM: "The probability is that of the recorded value being wrong.",
    BY_MODEL: "The probability is how strongly the model expected the other value. It ranks the cells, but "
    "is no chance of an error.",
}
#: The table of `check`, and the lines of its advice.
Checked = tuple[pd.DataFrame, list[Message]]


def verdict(result: Fit, checked: Checked | None, comparison: pd.DataFrame | None) -> Iterator[Block]:
    found = result.diagnostics()
    if found.ok:
        yield Paragraph("The diagnostics found no problems with the fitting.", "good")
    yield from (
        Paragraph(f"Problem: {worded(each)}", "problem") for each in found.findings if each.is_problem
    )
    if comparison is not None:
        yield from (Paragraph(f"Warning: {each}", "problem") for each in cautions(comparison))
    if checked is not None:
        n_alarms = (~checked[0]["ok"]).sum()
        for place, line in enumerate(checked[1]):
            yield Paragraph(worded(line), "problem" if place < n_alarms else "aside" if place else "good")
    yield from (Paragraph(worded(each), "aside") for each in found.findings if not each.is_problem)


def data(result: Fit) -> Iterator[Block]:
    lines = repr(result.data).removeprefix("BinaryMatrix: ").splitlines()
    yield Paragraph("\n".join(line.strip() for line in lines), "listing")


def components(result: Fit) -> Iterator[Block]:
    summary = (
        overview(result.core.reported, interval=0.9)
        .set_axis(pd.Index(component_key(result)["name"], name="component"))
        .reset_index()
    )
    are_images, too_many = result.data.image_shape is not None, result.bound.n_components > MOST_PANELS
    caption = (
        "A share is the mean membership" + ", with its 90% interval" * (result.run.kind != "point") + "."
    )
    caption += ' "Strongest in" counts rows.'
    caption += " Coherence is 0 if the leading attributes meet by chance, and 1 if always." * (not are_images)
    yield table(caption, summary)
    yield from _stability(result)
    if are_images and not too_many:
        yield picture("Each component's profile as an image.", plots.profile_images, result)
        return
    yield picture("The profiles, over the attributes that best set them apart.", plots.profiles, result)
    if too_many:
        yield Paragraph(f"Not shown: a panel for each of more than {MOST_PANELS} components.", "aside")
    else:
        intervals = ", with 90% intervals" * (result.run.kind != "point")
        caption = f"The attributes in which each component most exceeds the others{intervals}."
        yield picture(caption, plots.top_attributes, result, by="distinctiveness")
        if is_signed(result.core):
            caption = f"Those that it turns off, where the others do not{intervals}."
            yield picture(caption, plots.top_attributes, result, by="distinctiveness", lowest=True)


def _stability(result: Fit) -> Iterator[Block]:
    if (count := n_runs(result.core)) < 2:
        return
    runs = f"{count} {'chains' if result.run.kind == 'mcmc' else 'restarts'}"
    found = stability_table(result.core).set_axis(pd.Index(component_key(result)["name"], name="component"))
    if found["stable"].all():
        yield Paragraph(f"Every component is stable: all {runs} found it.")
        return
    yield table(
        f"Which components all {runs} share. A stable one has an agreement of at least {SAME_COMPONENT}, "
        "has no row that some often put in it and another never does, and is neither empty, a duplicate nor "
        "noise. Do not interpret the others.",
        found[["agreement", "found_in", "disputed_rows", "stable"]].reset_index(),
    )
    if len(intervals := stable_intervals(result.core.reported, QUOTED_ATTRIBUTES)):
        yield table("The stable components' leading attributes, with 90% intervals.", intervals)


def memberships(result: Fit, order_by: Any, group_by: Any) -> Iterator[Block]:
    caption = f"{terms(result).membership} of each observation, by component."
    caption += " Each bar is the mean of neighbouring rows." * (result.core.data.shape[0] > MOST_BARS)
    yield picture(caption, plots.memberships, result, order_by=order_by, group_by=group_by)
    if 0 < len(phantoms(result)) < result.bound.n_components - 1:
        caption = "The same with the phantoms left out."
        yield picture(caption, plots.memberships, result, order_by=order_by, group_by=group_by, clean=True)


def ordination(result: Fit) -> Iterator[Block]:
    if result.bound.n_components > 1:
        yield picture(
            "An ordination: principal components of the Hellinger-transformed table. An arrow is a "
            "covariate's correlation with the axes, and a cross the mean place of a level.",
            plots.ordination,
            result,
        )


def skill(result: Fit) -> Iterator[Block]:
    held = "cells" if result.bound.rows_are_units else "visits"
    yield table(
        f"How well the model predicts {held} that were held out of its fitting. The baseline knows only each "
        "attribute's prevalence. The AUC is the chance that a 1 is ranked above a 0.",
        performance(result),
    )
    yield picture("The same for each attribute. The line is the baseline.", plots.performance, result)


def phantom_noise(result: Fit) -> Iterator[Block]:
    found = phantoms(result)
    if not result.bound.rows_are_units:
        yield from _missed(result)
    elif not result.bound.has_aspects:
        yield Paragraph(
            f"{type(result.model).__name__} has no phantoms, and so no share of noise in each row. It can "
            "only rebuild a row from its components, and a cell that differs may just be the row's own."
        )
    elif found.empty:
        yield Paragraph(
            "No component is a phantom, so there are no noise shares and no corrected table. The data "
            "may still hold noise: a phantom appears only where some rows are thinned or padded more than "
            "others."
        )
        return
    elif not result.bound.is_noisy:
        yield Paragraph(worded(FULLNESS))
        yield table(
            "The phantoms: an absence phantom empties rows, and a presence phantom fills them.",
            found.reset_index(),
        )
        yield picture("Each row's share of them against its number of ones.", plots.noise_share, result)
        return
    else:
        yield Paragraph(
            "A phantom is a component that stands for noise: an absence phantom erases ones, and a presence "
            "phantom adds them. It measures how unevenly that has hit the rows, whatever the cause."
        )
        yield Paragraph(worded(result.core.noise().level))
        yield table("The phantoms.", found.reset_index())
        yield picture("Each row's share of noise against its number of ones.", plots.noise_share, result)
    caption = "Images that change much." if result.data.image_shape else "Sorted by component."
    what = "corrected" if result.bound.has_aspects or result.bound.is_noisy else "the components rebuild them"
    yield picture(f"The data as recorded and as {what}. {caption}", plots.corrections, result)


def _missed(result: Fit) -> Iterator[Block]:
    sites, species = richness(result), detectability(result)
    missed = sites["estimate"] - sites["recorded"]
    yield Paragraph(
        f"The visits recorded {sites['recorded'].sum():,} presences at {len(sites):,} sites, and are "
        f"expected to have missed {missed.sum():,.0f}. {result.core.noise().level}"
    )
    hardest = species[species["sites"] > 0].nsmallest(SUSPECTS, "estimate").reset_index()
    yield table("The hardest to detect: the chance that one visit records it where it is.", hardest)
    emptiest = sites.loc[missed.nlargest(SUSPECTS).index].rename_axis("site").reset_index()
    yield table("The sites where most was missed: their recorded and true richness.", emptiest)
    gains = next_visit(result).nlargest(SUSPECTS, "estimate").rename_axis("site").reset_index()
    yield table("The sites where one more visit would add most species, and how many.", gains)
    for name in curves_of(result):
        yield picture(
            f"The species whose detection changes most with {name}, with 90% intervals.",
            plots.detectability,
            result,
            name,
        )
    if year := year_of(result):
        caption = (
            f"The share of the sites that hold a species, by {year}. Crosses mark the share that recorded it."
        )
        yield picture(caption, plots.occupancy, result, year)


def suspects(result: Fit) -> Iterator[Block]:
    cells = (suspect_cells if result.bound.is_noisy else surprising_cells)(result, SUSPECTS)
    if cells.empty:
        yield Paragraph("No recorded cell is suspect.")
    for ranking, rows in cells.groupby("ranked_by"):
        caption = f"The most suspect cells. {RANKINGS[str(ranking)]}"
        yield table(caption, rows.drop(columns=["recorded", "ranked_by"]))


def predictive_checks(result: Fit) -> tuple[Checked, list[Block]]:
    """The table of `check` and its blocks, from one set of replicates."""
    checked = checked_with_advice(result)
    shown = checked[0][["verdict", "size", "tolerance", "p_value", "worst"]]
    return checked, [
        table(
            "The data against tables drawn from the fit. A misfit matters if it is beyond chance and its "
            "size, a share, exceeds the tolerance.",
            shown.rename(columns={"worst": "worst fits"}).reset_index(),
        ),
        picture(
            "A point is a row, column, pair or bin. Bands hold 90% of drawn tables; crosses lie outside.",
            plots.checks,
            result,
        ),
    ]


def choice(comparison: pd.DataFrame | None) -> Iterator[Block]:
    if comparison is not None:
        caption = "Held-out log loss; lower is better. A bar is one standard error of the gap to the best."
        yield picture(caption, plots.comparison, shortened(comparison))
        columns = [
            "model",
            "in_use",
            "log_loss",
            "difference",
            "se",
            "converged",
            "reproducibility",
            "chains",
            "recommended",
        ]
        yield table(
            "The candidates.", shortened(comparison).filter(columns).rename(columns={"se": "standard error"})
        )


def progress(result: Fit) -> Iterator[Block]:
    if result.run.kind != "mcmc":
        yield picture(f"The {result.run.objective} as the fit went on.", plots.trace, result)
    if result.run.kind == "mcmc" or result.run.thin:
        yield picture(
            "The draws of a few values. Where a chain has mixed they show no trend.", plots.chains, result
        )
