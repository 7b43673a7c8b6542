"""The components' shares along a covariate."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..analysis import effects as analysis
from ..result import Fit
from .appearance import INK, component_key, terms
from .canvas import LINE, WIDTH, add_legend, as_text, label_axes, name_ticks, panel

#: The share of the gap between two categories that their components' bars take up.
DODGE = 0.6
MOST_RUG_MARKS = 1000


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

    Marks along the bottom show where the training rows lie.

    Parameters
    ----------
    covariate, values, interval, clean
        As for `inference.effects`.
    ax
        Where to draw. None makes a figure.
    """
    table = analysis.effects(result, covariate, values=values, interval=interval, clean=clean)
    key, is_stepwise = component_key(result), analysis.is_stepwise(result, covariate)
    curves = [(key.loc[label], curve) for label, curve in table.groupby("component", sort=False)]
    ax, handles = panel(ax, (WIDTH, max(3.2, 0.9 + LINE * len(curves)))), []
    for place, (look, curve) in enumerate(curves):
        if is_stepwise:
            x = np.arange(len(curve)) + DODGE * ((place + 0.5) / len(curves) - 0.5)
            ax.vlines(x, curve["lower"], curve["upper"], look["color"], linewidth=1.5)
            handles += ax.plot(x, curve["estimate"], "o", color=look["color"], markersize=4)
        else:
            x, mean, lower, upper = curve.sort_values("value").iloc[:, 1:].to_numpy(float).T
            ax.fill_between(x, lower, upper, color=look["color"], alpha=0.2, linewidth=0)
            handles += ax.plot(x, mean, "--" if look["is_phantom"] else "-", color=look["color"])
    if is_stepwise:
        levels = curves[0][1]["value"]
        ax.set_xlim(-0.5, len(levels) - 0.5)
        name_ticks(ax, "x", list(levels))
    else:
        seen = np.unique(result.core.data.metadata[covariate].to_numpy(float))
        seen = seen[:: 1 + len(seen) // MOST_RUG_MARKS]
        ax.vlines(seen, 0, 0.02, INK, alpha=0.4, linewidth=0.5, transform=ax.get_xaxis_transform())
        ax.margins(x=0)
    ax.set_ylim(bottom=-0.03 * ax.get_ylim()[1])
    names = [look["name"] for look, _ in curves]
    add_legend(ax, handles, names, loc="upper left", bbox_to_anchor=(1, 1), title="Component")
    share = f"Expected {terms(result).membership.lower()}" + " without phantoms" * (len(curves) < len(key))
    has_bands = table["lower"].notna().any()
    label_axes(ax, as_text(covariate, 60), share, f"With {interval:.0%} intervals" * bool(has_bands))
    return ax
