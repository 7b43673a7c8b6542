"""The rows' memberships as bars."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import StepPatch

from ppl_models.errors import Option, OptionError

from ..analysis.arguments import require_fit
from ..analysis.noise import clean_memberships
from ..result import Fit
from .appearance import INK, component_key, is_phantom, row_facts, row_order, sorted_by, terms
from .canvas import (
    LINE,
    SMALL,
    TIGHT_LINE,
    WIDTH,
    add_legend,
    as_text,
    label_axes,
    name_ticks,
    panel,
    room_for_lines,
    text_inches,
)
from .components import name_components

MOST_BARS = 600
MOST_GROUPS = 300
#: A new figure widens to name this many rows.
MOST_NAMED_ROWS = 130
#: The inches beside the axes, for the legend and the y axis.
MARGINS = 2.6
#: Beyond this, stacked colours are too many to tell apart.
MOST_STACKED = 10
LANE_HEIGHT = 0.85
ORDER_TICKS = 9


def memberships(
    result: Fit,
    *,
    order_by: str | pd.Series | None = None,
    group_by: str | pd.Series | None = None,
    clean: bool = False,
    stacked: bool | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a bar for each row, split by component.

    Up to 130 rows are named, or on given axes as many as fit. Past 600, neighbouring rows share a bar.

    Parameters
    ----------
    order_by
        A metadata column, or a Series (observation,) joined by label, to sort the rows by. None sorts them
        by their strongest component.
    group_by
        The same, to cut the rows into labelled groups.
    clean
        Leave out the phantoms and rescale the rest, as `clean_memberships` does.
    stacked
        Stack the components, or give each a lane of its own. None stacks up to 10 that sum to 1.
    ax
        Where to draw. None makes a figure.
    """
    require_fit(result)
    values = (clean_memberships(result) if clean else result.params["memberships"]).to_numpy()
    key = component_key(result)[~(is_phantom(result) & bool(clean))]
    n_rows, n_components = values.shape
    if stacked is None:
        stacked = n_components <= MOST_STACKED and np.allclose(values.sum(1), 1, atol=1e-3)
    if stacked and values.min() < 0:
        raise ValueError("Memberships that can be negative cannot be stacked. Use stacked=False.")
    order, starts = row_order(result, order_by), np.array([0])
    if group_by is not None:
        groups = row_facts(result.core.data, group_by, "group_by")
        order = sorted_by(groups, order)
        starts = np.flatnonzero(np.diff(pd.factorize(groups)[0][order], prepend=-2))
        if len(starts) > MOST_GROUPS:
            raise OptionError(
                Option("group_by"),
                f" makes {len(starts):,} groups, too many to tell apart. Set ",
                Option("order_by"),
                " instead.",
            )
    edges = np.union1d(np.linspace(0, n_rows, MOST_BARS + 1).astype(int), starts)
    bars = np.add.reduceat(values[order], edges[:-1]) / np.diff(edges)[:, None]

    height = (
        0.9 + LINE * n_components if stacked else 1.1 + n_components * np.clip(3 / n_components, 0.22, 0.5)
    )
    labels = result.core.data.observations[order]
    if ax is None:
        are_named = n_rows <= MOST_NAMED_ROWS
        width = max(WIDTH + 0.7, are_named * (MARGINS + TIGHT_LINE * n_rows))
        ax = panel(None, (width, max(2.8, height) + are_named * text_inches(labels)))
    else:
        are_named = n_rows <= room_for_lines(ax := panel(ax, (0, 0)), "x")
    (_stack if stacked else _lanes)(ax, key, bars, edges)
    ax.set_xlim(0, n_rows)
    ax.vlines(starts[1:], 0, 1, INK, linewidth=min(0.8, 20 / len(starts)), transform=ax.get_xaxis_transform())
    if are_named:
        ax.vlines(edges[1:-1], 0, 1, "white", linewidth=0.6, transform=ax.get_xaxis_transform(), zorder=1)

    caption = f"{n_rows:,} observation{'s' * (n_rows > 1)}"
    if group_by is not None:
        _label_groups(ax, groups.iloc[order[starts]], np.append(starts, n_rows))
        caption += f", grouped by {as_text(groups.name or 'value')}"
    if order_by is not None:
        facts = row_facts(result.core.data, order_by, "order_by")
        caption += f", in order of {as_text(facts.name or 'value')}"
        if group_by is None:
            _label_values(ax, facts.iloc[order])
    if are_named:
        _name_rows(ax, labels, under_others=group_by is not None or order_by is not None)
    elif group_by is None and order_by is None:
        ax.set_xticks([])
    membership = terms(result).membership + " without phantoms" * (n_components < len(result.components))
    label_axes(ax, caption, membership if stacked else f"{membership}, by component")
    return ax


def _stack(ax: Axes, key: pd.DataFrame, bars: np.ndarray, edges: np.ndarray) -> None:
    names, colors = list(key["name"]), list(key["color"])
    phantoms_last = np.argsort(key["is_phantom"].to_numpy(), kind="stable")
    floor, patches = np.zeros(len(bars)), []
    for k in phantoms_last:
        patches.append(_fill(ax, edges, floor, floor + bars[:, k], colors[k]))
        floor = floor + bars[:, k]
    ax.set_ylim(0, floor.max() or 1)
    from_top = [names[k] for k in phantoms_last[::-1]]
    add_legend(
        ax,
        patches[::-1],
        from_top,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        handlelength=1,
        title="Component",
    )


def _lanes(ax: Axes, key: pd.DataFrame, bars: np.ndarray, edges: np.ndarray) -> None:
    low, high = min(0, bars.min()), max(1, bars.max())
    scale = LANE_HEIGHT / (high - low)
    floors = np.arange(bars.shape[1])[::-1]
    for floor, lane, color in zip(floors, bars.T, key["color"], strict=True):
        ax.axhspan(floor, floor + LANE_HEIGHT, color="0.96", linewidth=0, zorder=0)
        zero = floor - low * scale
        _fill(ax, edges, zero, zero + lane * scale, color)
    ax.set_ylim(0, floors[0] + LANE_HEIGHT)
    ax.spines["left"].set_visible(False)
    name_components(ax, key, floors + LANE_HEIGHT / 2)
    ax.set_title(
        f"Each lane runs from {low:.2g} to {high:.2g}", fontsize="x-small", loc="right", color="0.35"
    )


def _fill(ax: Axes, edges: np.ndarray, bottom: Any, top: np.ndarray, color: str) -> Any:
    # Axes.stairs would spend most of the plot's time on limits that are set afterwards anyway.
    return ax.add_artist(StepPatch(top, edges, baseline=bottom, color=color, linewidth=0, in_layout=False))


def _label_groups(ax: Axes, labels: pd.Series, bounds: np.ndarray) -> None:
    """Label the groups, largest first, leaving out any whose label would lie on another's."""
    centres, gap = (bounds[:-1] + bounds[1:]) / 2, bounds[-1] / room_for_lines(ax, "x")
    kept: list[int] = []
    for group in np.argsort(-np.diff(bounds), kind="stable"):
        if (np.abs(centres[kept] - centres[group]) > gap).all():
            kept.append(group)
    kept.sort()
    name_ticks(ax, "x", [_short(label) for label in labels.iloc[kept]], centres[kept])


def _name_rows(ax: Axes, labels: pd.Index, under_others: bool) -> None:
    """Name each bar. Groups or values that already label the axis move to the top."""
    if under_others:
        ax.tick_params(axis="x", which="major", bottom=False, labelbottom=False, top=True, labeltop=True)
        ax.xaxis.remove_overlapping_locs = False
    names = [as_text(label) for label in labels]
    is_turned = text_inches(labels) * len(labels) > 0.8 * TIGHT_LINE * room_for_lines(ax, "x")
    ax.set_xticks(np.arange(len(labels)) + 0.5, names, minor=under_others, rotation=90 * is_turned)
    ax.tick_params(axis="x", which="minor" if under_others else "major", length=0, labelsize=SMALL - 1)


def _label_values(ax: Axes, facts: pd.Series) -> None:
    """Mark sorted values at about even steps along the rows: round ones, if they are numbers."""
    known, marks = facts.dropna(), {}
    is_number = known.dtype.kind in "iuf" and np.isfinite(known.to_numpy(float)).all()
    n_marks = min(ORDER_TICKS, room_for_lines(ax, "x"), len(known))
    for step in range(n_marks):
        low, high = (known.iloc[int((step + part) / n_marks * len(known))] for part in (0.2, 0.8))
        value = _roundest(float(low), float(high)) if is_number else low
        # A run of equal values is labelled once, in its middle.
        equal = np.flatnonzero(known == value)
        marks[_short(value)] = equal.mean() + 0.5 if len(equal) else (known < value).sum()
    if len(known) < len(facts):
        marks["missing"] = (len(known) + len(facts)) / 2
    name_ticks(ax, "x", list(marks), list(marks.values()))
    ax.tick_params(axis="x", length=3)


def _roundest(low: float, high: float) -> float:
    """The number from low to high that has the fewest digits."""
    if low == high:
        return low
    power = int(np.floor(np.log10(high - low)))
    multiples = (step * 10.0**power for step in (10, 5, 1))
    return next((each for step in multiples if (each := np.ceil(low / step) * step + 0.0) <= high), low)


def _short(fact: Any) -> str:
    if pd.isna(fact):
        return "missing"
    return f"{fact:.10g}" if isinstance(fact, float) else str(fact)
