"""What each component says of the attributes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.transforms import offset_copy

from ppl_models import BinaryMatrix
from ppl_models.arguments import whole_number
from ppl_models.data.labels import chosen_positions

from ..analysis import attributes as rankings
from ..analysis.arguments import require_fit
from ..result import Fit
from .appearance import (
    INK,
    by_strongest,
    component_key,
    distinctive_attributes,
    shading,
    terms,
)
from .canvas import (
    LINE,
    MEDIUM,
    SMALL,
    WIDTH,
    add_colorbar,
    as_text,
    label_axes,
    name_ticks,
    panel,
    panels,
    text_inches,
    wrapped,
)


def profiles(
    result: Fit, *, top: int | None = 48, attributes: Sequence[Any] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the profiles (component, attribute) as a heat map.

    Parameters
    ----------
    top
        How many attributes to show: those that best set the components apart, each beside the others of its
        strongest component. None shows all. Labels are left off when they do not fit.
    attributes
        Show these attributes instead, in this order.
    ax
        Where to draw. None makes a figure.
    """
    require_fit(result)
    values, labels = result.params["profiles"].to_numpy(), result.data.attributes
    key = component_key(result)
    names, real = key["name"], values[~key["is_phantom"]]
    if attributes is None:
        shown = distinctive_attributes(real, len(labels) if top is None else whole_number("top", top))
        shown = shown[by_strongest(real[:, shown].T)]
    else:
        shown = chosen_positions(attributes, labels, "attributes")
    width = min(WIDTH + text_inches(names), 2.8 + text_inches(names) + 0.3 * len(shown))
    ax = panel(ax, (width, 0.9 + max(0.9, 0.22 * len(names)) + text_inches(labels[shown])))
    image = ax.imshow(values[:, shown], aspect="auto", **shading(values))
    ax.spines[:].set(visible=True, linewidth=0.5)
    name_ticks(ax, "x", labels[shown])
    name_components(ax, key, np.arange(len(names)))
    part = f"Attribute ({len(shown):,} of {len(labels):,})" if len(shown) < len(labels) else "Attribute"
    label_axes(ax, part, "Component")
    add_colorbar(image, ax, terms(result).profile, aspect=min(30, max(10, 2 * len(names))))
    return ax


def name_components(ax: Axes, key: pd.DataFrame, places: np.ndarray) -> None:
    """Put each component's name and a patch of its colour on the y axis."""
    name_ticks(ax, "y", key["name"], places)
    ax.tick_params(axis="y", pad=13)
    beside = offset_copy(ax.get_yaxis_transform(), ax.figure.figure, x=-7, units="points")
    colors = list(key["color"])
    ax.scatter(0 * places, places, 45, colors, marker="s", linewidths=0, transform=beside, clip_on=False)


def image_shape_of(result: Fit, given: tuple[int, int] | None) -> tuple[int, int] | None:
    return BinaryMatrix(result.data, image_shape=given).image_shape


def profile_images(result: Fit, *, image_shape: tuple[int, int] | None = None, ax: Any = None) -> np.ndarray:
    """Draw each profile as an image, on one scale and in a frame of its component's colour.

    Parameters
    ----------
    image_shape
        Height and width, if the data do not carry them.
    ax
        At least one axes for each component. None makes a figure.

    Returns
    -------
    ndarray of axes, of shape (component,)
    """
    require_fit(result)
    shape = image_shape_of(result, image_shape)
    if shape is None:
        raise ValueError("The rows are not known to be images. Pass image_shape=(height, width).")
    values, key = result.params["profiles"].to_numpy(), component_key(result)
    names = key["name"]
    columns = _even_columns(len(names), 7)
    side = min(1.7, WIDTH / columns)
    axes = panels(ax, len(names), columns, (side + 0.7 / columns, side * min(2, shape[0] / shape[1]) + 0.25))
    for tile, profile, name, color in zip(axes, values, names, key["color"], strict=True):
        image = tile.imshow(profile.reshape(shape), **shading(values))
        tile.set(xticks=[], yticks=[])
        tile.spines[:].set(visible=True, color=color, linewidth=2.5)
        tile.set_title(wrapped(name, max(16, int(13 * side))), fontsize=SMALL, pad=4)
    add_colorbar(image, axes, terms(result).profile, shrink=0.8)
    return axes


def top_attributes(
    result: Fit, top: int = 10, *, by: str = "probability", ax: Any = None, lowest: bool = False
) -> np.ndarray:
    """Draw each component's leading attributes, with 90% intervals where the fit has draws.

    Parameters
    ----------
    top, by, lowest
        As for `inference.top_attributes`.
    ax
        At least one axes for each component. None makes a figure.

    Returns
    -------
    ndarray of axes, of shape (component,)
    """
    table = rankings.top_attributes(result, top, by=by, lowest=lowest)
    key = component_key(result)
    names, colors = list(key["name"]), key["color"]
    width, n_lines = 1.5 + text_inches(["", *table["attribute"]]), max([3, *table["rank"]])
    columns = _even_columns(len(names), max(2, int((WIDTH + 1.5) / width)))
    axes = panels(
        ax,
        len(names),
        columns,
        (max(width, min(3.5, WIDTH / columns)), 0.8 + LINE * n_lines),
    )
    ends = table[["lower", "estimate", "upper"]]
    low, high = min(0, ends.min(axis=None)), max(0, ends.max(axis=None))
    margin = 0.05 * (high - low or 1)
    for place, (each, label) in enumerate(zip(axes, result.components, strict=True)):
        rows = table[table["component"] == label]
        if rows.empty:
            text = "A phantom" if key["is_phantom"][label] else "Leads in none"
            each.text(0.5, 0.5, text, ha="center", fontsize=SMALL, transform=each.transAxes)
        ranks = np.arange(len(rows))
        each.hlines(ranks, rows["lower"], rows["upper"], colors[label], linewidth=2)
        each.plot(rows["estimate"], ranks, "o", color=colors[label], ms=5, mec=INK, mew=0.4)
        each.set(xlim=(low - margin, high + margin), ylim=(n_lines - 0.4, -0.6), axisbelow=True)
        each.set_yticks(ranks, [as_text(attribute) for attribute in rows["attribute"]])
        each.tick_params(axis="y", length=0)
        each.grid(axis="y", color="0.92", linewidth=0.6)
        title = f"Component {label}" if names[place].isdigit() else names[place]
        each.set_title(wrapped(title, 22), fontsize=MEDIUM)
        each.locator_params(axis="x", nbins=4)
        if place >= len(axes) - columns:
            label_axes(each, terms(result).profile if by == "probability" else "Lead over the others")
    return axes


def _even_columns(count: int, most: int) -> int:
    """The columns that fill the fewest rows most evenly."""
    return -(-count // -(-count // most))
