"""How well a fit does: along its own run, against other models, and against its own replicates."""

from collections.abc import Sequence
from itertools import cycle
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ppl_models import Model

from ..analysis.arguments import require_fit
from ..analysis.checks import check_details, judge
from ..analysis.misfits import MEANINGS
from ..posterior.draws import evenly_spaced
from ..result import Fit
from .appearance import ALERT, INK, REFERENCE
from .canvas import MEDIUM, WIDTH, add_legend, as_text, label_axes, panel, panels

COMPARISON_COLUMNS = ["model", "n_components", "log_loss", "se", "baseline", "recommended"]
MARKERS = "os^Dv<>p"
# Dark hues, to keep models apart from the components' colours. Markers and dashes repeat the distinction.
MODEL_COLORS = (INK, "#8c510a", "#5e3c99", "#01665e")
DASHES = ("-", "--", "-.", ":")
MOST_UNITS = 1500
N_USUAL_CHECKS = 4
N_FARTHEST = 10
MOST_POINTS = 2000
MOST_NAMED_CHAINS = 8
#: The share of each run that may climb in from below the axes.
EARLY_SHARE = 0.1


def comparison(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Plot held-out log loss against the number of components, and ring the recommended model.

    A bar is one paired standard error of the difference from the best model, which therefore has none.

    Parameters
    ----------
    table
        The result of `compare`, with a row for each model.
    ax
        Where to draw. None makes a figure.
    """
    if not isinstance(table, pd.DataFrame) or table.empty or not set(COMPARISON_COLUMNS) <= set(table):
        raise ValueError(f"Pass the table that compare returns, with the columns {COMPARISON_COLUMNS}.")
    if len(table) > 1 and table["n_components"].nunique() == 1:
        return _side_by_side(table, panel(ax, (WIDTH, 0.8 + 0.4 * len(table))))
    families = table["model"].astype(str).str.replace(r"\(\d+\)$|(?<=\()\d+, ", "", regex=True).to_numpy()
    ax, handles, names = panel(ax, (6.4, 3.2)), [], []
    styles = zip(table.groupby(families, sort=False), cycle(MARKERS), cycle(MODEL_COLORS), cycle(DASHES))
    for (family, rows), marker, color, dashes in styles:
        rows = rows.sort_values("n_components")
        style: dict[str, Any] = {
            "marker": marker,
            "color": color,
            "ls": dashes,
            "ms": 4,
            "linewidth": 1,
            "capsize": 2,
        }
        handles.append(ax.errorbar(rows["n_components"], rows["log_loss"], rows["se"], **style).lines[0])
        names.append(family)
    chosen = table[table["recommended"]]
    handles += ax.plot(chosen["n_components"], chosen["log_loss"], "o", ms=12, mfc="none", mec=ALERT, mew=1.5)
    baseline, losses = table["baseline"].iloc[0], table["log_loss"]
    # A far baseline would flatten the differences that the plot is for.
    is_near = baseline - losses.max() <= 1.5 * np.ptp(losses) or len(table) == 1
    line: dict[str, Any] = {"color": "0.5", "linestyle": (0, (4, 3)), "linewidth": 1}
    handles += [ax.axhline(baseline, **line)] if is_near else ax.plot([], [], linestyle="none")
    names += ["Recommended", f"Column means{'' if is_near else ', off scale'}: {baseline:.3f}"]
    add_legend(ax, handles, names, loc="upper left", bbox_to_anchor=(1, 1))
    ax.xaxis.set_major_locator(MaxNLocator(12, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.margins(0.08)
    label_axes(ax, "Components", "Held-out log loss (nats a cell)")
    return ax


def _side_by_side(table: pd.DataFrame, ax: Axes) -> Axes:
    """Models of one size differ in their names, which may be long."""
    places, chosen = np.arange(len(table)), table["recommended"].to_numpy()
    ax.errorbar(table["log_loss"], places, xerr=table["se"], fmt="o", color=INK, ms=4, linewidth=1, capsize=2)
    ax.plot(table["log_loss"][chosen], places[chosen], "o", ms=12, mfc="none", mec=ALERT, mew=1.5)
    ax.set_yticks(places, [fill(as_text(name, 110), 60) for name in table["model"]])
    ax.set_ylim(len(table) - 0.5, -0.5)
    ax.ticklabel_format(axis="x", useOffset=False)
    label_axes(
        ax,
        "Held-out log loss (nats a cell)",
        title=f"Ringed: recommended. Column means: {table['baseline'].iloc[0]:.3f}",
    )
    return ax


def checks(
    result: Fit | Model,
    data: Any = None,
    *,
    draws: int = 200,
    seed: int | None = None,
    max_rows: int | None = None,
    space: Sequence[str] | None = None,
    time: str | None = None,
    ax: Any = None,
) -> np.ndarray:
    """Draw a panel for each statistic of `check`, under its verdict.

    A point is a row, column, pair or bin: how far the data lie from the replicates' mean, against that mean.
    Its band holds 90% of the replicates, and a cross marks a point clearly outside it.

    Parameters
    ----------
    result, data, draws, seed, max_rows, space, time
        As for `check`: a fit, or a model and a table (observation, attribute) to check its prior.
    ax
        At least four axes, for as many of the statistics. None makes a figure.

    Returns
    -------
    ndarray of axes, of shape (statistic,)
    """
    details = check_details(result, data, draws=draws, seed=seed, max_rows=max_rows, space=space, time=time)
    axes = panels(
        ax,
        len(details) if ax is None else np.clip(np.size(ax), N_USUAL_CHECKS, len(details)),
        2,
        (WIDTH / 2, 2.7),
    )
    for each, (name, detail) in zip(axes, details.items(), strict=False):
        verdict, units = judge(name, detail), detail.units
        if "cells" in units:
            counts = ["observed", "expected", "lower", "upper"]
            units = units.assign(**{each: units[each] / units["cells"] for each in counts})
        _draw_units(each, units)
        label_axes(each, f"Expected {MEANINGS[name].axis}", "Observed \N{MINUS SIGN} expected")
        title = f"{name.capitalize()}: {verdict['verdict']}"
        each.set_title(title, fontsize=MEDIUM, loc="left", color=INK if verdict["ok"] else ALERT)
    return axes


def _draw_units(ax: Axes, units: pd.DataFrame) -> None:
    if units.empty:
        ax.text(0.5, 0.5, "Nothing to compare", ha="center", fontsize=MEDIUM, transform=ax.transAxes)
        ax.set(xticks=[], yticks=[])
        return
    # An even sample keeps the picture true, and the farthest keep the faults in it.
    sample = np.arange(len(units))[evenly_spaced(len(units), MOST_UNITS)]
    farthest = np.argsort(-units["z"].abs().to_numpy())[:N_FARTHEST]
    units = units.iloc[np.union1d(sample, farthest)]
    expected, crowding = units["expected"], min(1, (40 / len(units)) ** 0.35)
    lower, observed, upper = (units[name] - expected for name in ("lower", "observed", "upper"))
    # A count that hardly ever varies has next to no band, and can leave it by a trifle.
    inside = observed.between(lower, upper) | (units["z"].abs() < 1)
    many = len(units) > 300
    ax.vlines(expected, lower, upper, REFERENCE, linewidth=4 * crowding, rasterized=many)
    ax.axhline(0, color="0.5", linewidth=0.6)
    dots: Any = {"rasterized": many, "zorder": 3}
    ax.scatter(expected[inside], observed[inside], 14 * crowding**1.5, INK, linewidths=0, **dots)
    ax.scatter(expected[~inside], observed[~inside], 22 * crowding, ALERT, marker="x", linewidths=0.8, **dots)
    ax.locator_params(axis="x", nbins=5)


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
