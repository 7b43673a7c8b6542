"""What the terms do: curves along a covariate, and how much each explains."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ..analysis import effects as analysis
from ..analysis.importance import UNEXPLAINED
from ..analysis.importance import importance as importance_of
from ..result import Fit
from .appearance import COLORS, INK, REFERENCE, component_key, terms
from .canvas import LINE, WIDTH, add_legend, as_text, label_axes, name_ticks, panel, panels

#: The share of the gap between two categories that their components' bars take up.
DODGE = 0.6
MOST_RUG_MARKS = 1000
N_CURVES, CURVES_ACROSS = 12, 4
#: Bands of more components would hide each other.
MOST_OVERLAID = 8


def effects(
    result: Fit,
    covariate: str,
    *,
    values: Any = None,
    interval: float = 0.9,
    clean: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw each component's expected share along a covariate: a line with a band, or for categories a bar.

    Marks along the bottom show where the training rows lie. Along a trait it draws the mean profile values.

    Parameters
    ----------
    covariate, values, interval, clean
        As for `inference.effects`, with one column.
    ax
        Where to draw. None makes a figure.
    """
    table = analysis.effects(result, _one(covariate), values=values, interval=interval, clean=clean)
    key, is_stepwise = component_key(result), analysis.is_stepwise(result, covariate)
    curves = [(key.loc[label], curve) for label, curve in table.groupby("component", sort=False)]
    ax, handles = panel(ax, (WIDTH, max(3.2, 0.9 + LINE * len(curves)))), []
    for place, (look, curve) in enumerate(curves):
        shift = DODGE * ((place + 0.5) / len(curves) - 0.5) if is_stepwise else None
        opacity = 0.2 * min(1, MOST_OVERLAID / len(curves))
        handles += draw_curve(ax, curve, look["color"], shift, "--" if look["is_phantom"] else "-", opacity)
    mark_values(ax, curves[0][1], analysis.metadata_with(result, [covariate])[covariate], is_stepwise)
    names = [look["name"] for look, _ in curves]
    add_legend(ax, handles, names, loc="upper left", bbox_to_anchor=(1, 1), title="Component")
    share = f"Expected {terms(result).membership.lower()}" + " without phantoms" * (len(curves) < len(key))
    if analysis.is_trait(result, [covariate]):
        share = f"{terms(result).profile}, mean over attributes"
    has_bands = table["lower"].notna().any()
    label_axes(ax, as_text(covariate, 60), share, f"With {interval:.0%} intervals" * bool(has_bands))
    return ax


def responses(
    result: Fit,
    covariate: str,
    attributes: Any = None,
    *,
    values: Any = None,
    interval: float = 0.9,
    clean: bool = False,
    ax: Any = None,
) -> np.ndarray:
    """Draw a panel for each attribute, with its probability along a covariate.

    Parameters
    ----------
    covariate, attributes, values, interval, clean
        As for `inference.responses`, with one column. No ``attributes`` stands for the 12 that change most.
    ax
        An axes for each attribute. None makes a figure.

    Returns
    -------
    ndarray of axes, of shape (attribute,)
    """
    table = analysis.responses(
        result, _one(covariate), attributes, values=values, interval=interval, clean=clean
    )
    seen, what = (
        result.core.data.metadata[covariate],
        "Probability" if result.bound.rows_are_units else "Occupancy",
    )
    return draw_panels(table, seen, analysis.is_stepwise(result, covariate), attributes is None, what, ax)


def draw_panels(
    table: pd.DataFrame, seen: pd.Series, is_stepwise: bool, chooses: bool, what: str, ax: Any
) -> np.ndarray:
    """A panel for each attribute's curve, or if it ``chooses`` for those that surely change most."""
    curves = dict(list(table.groupby("attribute", sort=False)))
    if chooses:
        sure = table.fillna({"lower": table["estimate"], "upper": table["estimate"]}).groupby("attribute")
        curves = {
            name: curves[name]
            for name in (sure["lower"].max() - sure["upper"].min()).nlargest(N_CURVES).index
        }
    axes = panels(ax, len(curves), CURVES_ACROSS, (WIDTH / min(CURVES_ACROSS, max(2, len(curves))), 1.7))
    for place, (each, (name, curve)) in enumerate(zip(axes, curves.items(), strict=True)):
        draw_curve(each, curve, COLORS[0], 0.0 if is_stepwise else None)
        if "recorded" in curve:
            each.plot(
                range(len(curve)) if is_stepwise else curve["value"], curve["recorded"], "x", color=INK, ms=3
            )
        each.set_ylim(0, 1)
        mark_values(each, curve, seen, is_stepwise)
        is_lowest = place + CURVES_ACROSS >= len(axes)
        label_axes(
            each, as_text(seen.name) * is_lowest, what * (place % CURVES_ACROSS == 0), as_text(name, 24)
        )
    return axes


def draw_curve(
    ax: Axes, curve: pd.DataFrame, color: str, shift: float | None, dashes: str = "-", opacity: float = 0.2
) -> list[Any]:
    """A line with its band, or with a ``shift`` from each category's place a bar."""
    if shift is not None:
        x = np.arange(len(curve)) + shift
        ax.vlines(x, curve["lower"], curve["upper"], color, linewidth=1.5)
        return ax.plot(x, curve["estimate"], "o", color=color, markersize=4)
    curve = curve.sort_values("value")
    ax.fill_between(curve["value"], curve["lower"], curve["upper"], color=color, alpha=opacity, linewidth=0)
    return ax.plot(curve["value"].to_numpy(), curve["estimate"].to_numpy(), dashes, color=color)


def mark_values(ax: Axes, curve: pd.DataFrame, seen: pd.Series, is_stepwise: bool) -> None:
    if is_stepwise:
        ax.set_xlim(-0.5, len(curve) - 0.5)
        name_ticks(ax, "x", list(curve["value"]))
    else:
        marks = np.sort(seen.dropna().infer_objects().unique())
        marks = marks[:: 1 + len(marks) // MOST_RUG_MARKS]
        ax.vlines(marks, 0, 0.02, INK, alpha=0.4, linewidth=0.5, transform=ax.get_xaxis_transform())
        ax.margins(x=0)
        if seen.dtype.kind in "iu":
            ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.set_ylim(bottom=-0.03 * ax.get_ylim()[1])


def importance(result: Fit, of: str | None = None, *, interval: float = 0.9, ax: Axes | None = None) -> Axes:
    """Draw the share of the variation that each term explains, with its interval.

    Parameters
    ----------
    of, interval
        As for `inference.importance`.
    ax
        Where to draw. None makes a figure.
    """
    table = importance_of(result, of, interval=interval)
    ax, places = panel(ax, (5.5, 0.8 + 1.4 * LINE * len(table))), np.arange(len(table))
    ax.barh(places, table["estimate"], 0.7, color=np.where(table.index == UNEXPLAINED, REFERENCE, COLORS[4]))
    ax.hlines(places, table["lower"], table["upper"], INK, linewidth=1)
    ax.set_ylim(len(table) - 0.4, -0.6)
    name_ticks(ax, "y", list(table.index))
    ax.xaxis.set_major_formatter(PercentFormatter(1, 0))
    between = "rows" if result.bound.covariates and of != "traits" else "attributes"
    label_axes(ax, f"Share of the variation between {between}")
    return ax


def _one(covariate: Any) -> Any:
    if isinstance(covariate, list | tuple):
        raise ValueError("A curve runs along one covariate. For two, use plots.map.")
    return covariate
