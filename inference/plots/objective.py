"""The objective along each restart or chain."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..analysis.arguments import require_fit
from ..posterior.draws import evenly_spaced
from ..result import Fit
from .canvas import add_legend, label_axes, panel
from .palette import INK

MOST_POINTS = 2000
MOST_NAMED_CHAINS = 8
#: The share of each run that may climb in from below the axes.
EARLY_SHARE = 0.1


def trace(result: Fit, *, zoom: bool = True, ax: Axes | None = None) -> Axes:
    """Draw the objective along each restart, with the best in black, or along each chain.

    Parameters
    ----------
    zoom
        Fit the y axis to the last 90% of each run, since the first steps would flatten the rest.
    ax
        Where to draw. None makes a figure.
    """
    require_fit(result)
    runs = [run for _, column in result.trace.items() if len(run := column.dropna())]
    if not runs:
        raise ValueError("This fit has no trace: it ended before its first step.")
    ax, are_chains = panel(ax, (5.5, 3)), result.run.kind == "mcmc"
    shades = colormaps["plasma"](np.linspace(0, 0.85, len(runs)))
    lines = []
    for index, run in enumerate(runs):
        # Thinned from the end, so that the last value is always drawn.
        shown = run.iloc[::-1].iloc[evenly_spaced(len(run), MOST_POINTS)].iloc[::-1]
        if are_chains:
            style = {"color": shades[index], "linewidth": 0.7, "alpha": 0.85}
        else:
            style = {"color": "#8fa3b5" if index else INK, "linewidth": 1, "zorder": 2 if index else 3}
            style |= {"marker": "o", "markersize": 3.5, "markevery": [-1]}
        lines += ax.plot(shown.index + 1, shown, **style)
    late = np.concatenate([run.to_numpy()[int(EARLY_SHARE * len(run)) :] for run in runs])
    if zoom and not are_chains and (span := np.ptp(late)) > 0:
        ax.set_ylim(late.min() - 0.1 * span, late.max() + 0.1 * span)
    if are_chains and 1 < len(runs) <= MOST_NAMED_CHAINS:
        names = [f"Chain {index}" for index in range(len(runs))]
        add_legend(ax, lines, names, loc="upper left", bbox_to_anchor=(1, 1))
    elif not are_chains and len(runs) > 1:
        add_legend(ax, lines[:2], ["Best restart", f"Other restarts ({len(runs) - 1})"], loc="lower right")
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.ticklabel_format(axis="y", useOffset=False, style="plain")
    step = {"mcmc": "Draw", "variational": "Step"}.get(result.run.kind, "Iteration")
    objective = result.run.objective
    label_axes(ax, step, f"{objective[:1].upper()}{objective[1:]} (nats)")
    return ax
