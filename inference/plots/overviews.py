"""A fit at a glance: an ordination of its rows, its skill on each attribute, and its chains."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from ..analysis.ordination import AXES
from ..analysis.ordination import ordination as ordination_of
from ..analysis.performance import performance as performance_of
from ..analysis.traces import traces
from ..result import Fit
from .appearance import COLORS, INK, component_key
from .assessment import MARKERS, MOST_NAMED_CHAINS
from .canvas import SMALL, WIDTH, add_legend, as_text, label_axes, panel, panels

CHAINS_ACROSS = 3


def ordination(result: Fit, covariates: Sequence[str] | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw the rows on two axes, each in the colour of its strongest component.

    An arrow points to where a covariate is high, and its length is the correlation. A cross marks the mean
    place of a category's level.

    Parameters
    ----------
    covariates
        As for `inference.ordination`.
    ax
        Where to draw. None makes a figure.
    """
    kinds, key = dict(list(ordination_of(result, covariates).groupby("kind"))), component_key(result)
    ax, rows, handles = panel(ax, (WIDTH, 5)), kinds["row"], {}
    for place, label in enumerate(result.components):
        if len(own := rows[rows["component"] == label]):
            size, marker = 26 * min(1, (100 / len(rows)) ** 0.5), MARKERS[place % len(MARKERS)]
            handles[key["name"][label]] = ax.scatter(
                own[AXES[0]],
                own[AXES[1]],
                size,
                key["color"][label],
                marker=marker,
                linewidths=0,
                rasterized=len(rows) > 1000,
            )
    reach, box = 0.9 * np.abs(rows[AXES].to_numpy()).max(), {"fc": "white", "lw": 0, "alpha": 0.7, "pad": 1}
    for name, *tip in kinds.get("covariate", rows[:0])[["label", *AXES]].to_numpy():
        x, y = reach * np.array(tip, float)
        ax.annotate(
            "", (x, y), (0, 0), arrowprops={"arrowstyle": "->", "color": INK, "shrinkA": 0, "shrinkB": 0}
        )
        sides = {"ha": "left" if x > 0 else "right", "va": "bottom" if y > 0 else "top"}
        ax.text(x, y, as_text(name), sides, fontsize=SMALL, bbox=box)
        ax.update_datalim([(1.25 * x, 1.15 * y)])
    for name, x, y in kinds.get("level", rows[:0])[["label", *AXES]].to_numpy():
        ax.plot(x, y, "+", color=INK, ms=7)
        ax.annotate(
            as_text(name),
            (x, y),
            (4, -3),
            textcoords="offset points",
            va="top",
            fontsize=SMALL - 1,
            style="italic",
        )
    ax.set_aspect("equal", "datalim")
    ax.autoscale_view()
    first, second = kinds["variance"][AXES].iloc[0]
    label_axes(ax, f"Axis 1 ({first:.0%} of the variation)", f"Axis 2 ({second:.0%})")
    add_legend(
        ax,
        list(handles.values()),
        handles,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        title="Strongest component",
    )
    return ax


def performance(result: Fit, *, folds: int | None = None, ax: Any = None) -> np.ndarray:
    """Draw each attribute's AUC and deviance explained on held-out cells, against its number of ones there.

    Parameters
    ----------
    folds
        As for `inference.performance`.
    ax
        Two axes. None makes a figure.

    Returns
    -------
    ndarray of axes, of shape (2,)
    """
    table = performance_of(result, "attribute", folds=folds).query("ones > 0")
    axes, size = panels(ax, 2, 2, (WIDTH / 2, 2.7)), 14 * min(1, (100 / max(len(table), 1)) ** 0.5)
    shown = ("auc", "AUC", 0.5), ("deviance_explained", "Deviance explained", 0)
    for each, (column, name, level) in zip(axes, shown, strict=True):
        each.axhline(level, color="0.5", linestyle=(0, (4, 3)), linewidth=1)
        each.scatter(
            table["ones"], table[column], size, COLORS[0], linewidths=0, rasterized=len(table) > 1000
        )
        each.set(xscale="log" if len(table) else "linear", ylim=(max(-1, each.get_ylim()[0]), 1.02))
        each.xaxis.set_major_formatter("{x:,g}")
        each.tick_params(axis="x", which="minor", labelbottom=False)
        label_axes(each, "An attribute's held-out ones", name)
    return axes


def chains(result: Fit, *, ax: Any = None) -> np.ndarray:
    """Draw each chain's log-likelihood, the six largest components' shares, and two values that mix slowest.

    One of those is among the distinctive attributes, and the other among the learned priors. Chains that have
    mixed overlap, with no trend.

    Parameters
    ----------
    ax
        At most nine axes are needed. None makes a figure.

    Returns
    -------
    ndarray of axes, of shape (value,)
    """
    table = traces(result)
    axes = panels(ax, table.shape[1], CHAINS_ACROSS, (WIDTH / CHAINS_ACROSS, 1.6))
    for place, (each, name) in enumerate(zip(axes, table, strict=True)):
        values = table[name].unstack("chain").to_numpy()
        each.set_prop_cycle(color=colormaps["plasma"](np.linspace(0, 0.85, values.shape[1])))
        lines = each.plot(np.arange(1, 1 + len(values)), values, linewidth=0.6, alpha=0.8)
        each.ticklabel_format(axis="y", useOffset=False)
        label_axes(each, "Draw" * (place + CHAINS_ACROSS >= len(axes)), title=as_text(name, 32))
    if 1 < len(lines) <= MOST_NAMED_CHAINS:
        names = [f"Chain {index}" for index in range(len(lines))]
        add_legend(axes[:CHAINS_ACROSS][-1], lines, names, loc="upper left", bbox_to_anchor=(1, 1))
    return axes
