"""Noise: how much each row has, and the table without it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from ppl_models.data.labels import chosen_positions

from ..analysis import noise
from ..analysis.arguments import require_fit
from ..analysis.noise import denoised
from ..posterior.draws import evenly_spaced
from ..result import Fit
from ..solvers.cells import most_varied
from .appearance import INK, PHANTOM_COLORS, by_strongest, is_phantom, row_order
from .canvas import (
    LINE,
    MEDIUM,
    WIDTH,
    add_colorbar,
    add_legend,
    label_axes,
    name_ticks,
    panel,
    panels,
    text_inches,
)
from .components import image_shape_of

MOST_POINTS = 5000
MOST_ROWS = 250
MOST_COLUMNS = 200
MOST_NAMED_COLUMNS = 25
MOST_IMAGES = 12
#: Rows are cleaned in all their columns, so a wide table shows fewer.
MOST_CELLS = 250_000
SPARSE_DENSITY = 0.1
MISSING_COLOR = "#f0e442"
MARKERS = {"absence": "o", "presence": "^"}
CORRECTED = "Probability of a true 1"


def noise_share(result: Fit, *, ax: Axes | None = None) -> Axes:
    """Plot each row's share of each kind of phantom against its number of ones, with their correlation.

    Parameters
    ----------
    result
        A fit with a phantom. Of more than 5,000 rows, evenly spaced ones are drawn.
    ax
        Where to draw. None makes a figure.
    """
    kinds = [kind for kind in MARKERS if kind in set(noise.phantoms(result)["kind"])]
    if not kinds:
        raise ValueError(
            "This fit has no phantom, so its rows have no noise share. Only Aspect Bernoulli has phantoms; "
            "pin one with phantoms=('absence',)."
        )
    shares, ones = noise.noise_share(result), result.core.data.row_ones
    shown = evenly_spaced(len(ones), MOST_POINTS)
    ax, crowding = panel(ax, (5, 3.4)), min(1, (100 / len(ones[shown])) ** 0.3)
    points, names = [], []
    for kind in kinds:
        share = shares[kind].to_numpy()
        style: dict[str, Any] = {
            "edgecolors": INK,
            "linewidths": 0.4 * crowding,
            "alpha": 0.3 + 0.7 * crowding,
        }
        style |= {"color": PHANTOM_COLORS[kind], "marker": MARKERS[kind], "rasterized": crowding < 0.5}
        points.append(ax.scatter(ones[shown], share[shown], 24 * crowding, **style))
        varies = np.ptp(share) > 0 and np.ptp(ones) > 0
        correlation = f" (r = {np.corrcoef(ones, share)[0, 1]:.2f})" if varies else ""
        names.append(f"{kind.capitalize()} phantom" + correlation.replace("-", "\N{MINUS SIGN}"))
    if len(kinds) > 1:
        add_legend(ax, points, names, loc="lower left", bbox_to_anchor=(0, 1), markerscale=crowding**-0.5)
    ax.set_ylim(-0.03, 1.03)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    label_axes(ax, "Ones in the row", "Phantom's share of the row", names[0] if len(kinds) == 1 else "")
    return ax


def corrections(
    result: Fit,
    *,
    rows: Sequence[Any] | None = None,
    image_shape: tuple[int, int] | None = None,
    ax: Any = None,
) -> np.ndarray:
    """Draw the recorded data against what `denoise` makes of them.

    A table is shown as two heat maps with rows and columns sorted by component, and images as two strips.

    Parameters
    ----------
    rows
        The labels of the rows to show. None takes up to 250 evenly spaced rows, and of images the 12 among
        those that change most. A table shows the 200 attributes that vary most.
    image_shape
        Height and width, if the rows are images and the data do not say so.
    ax
        Two axes. None makes a figure.

    Returns
    -------
    ndarray of axes, of shape (2,)
    """
    require_fit(result)
    data, shape = result.core.data, image_shape_of(result, image_shape)
    if rows is None:
        most = int(np.clip(MOST_CELLS // data.shape[1], MOST_IMAGES, MOST_ROWS))
        positions = row_order(result)[evenly_spaced(data.shape[0], most)]
    else:
        positions = chosen_positions(rows, data.observations, "rows")
    part = data.take(positions)
    recorded, corrected = part.to_frame(), denoised(result, part)
    if shape is None:
        axes = _as_tables(result, recorded, corrected, ax)
    else:
        change = (recorded - corrected).abs().sum(axis=1).to_numpy()
        kept = np.argsort(-change, kind="stable")[:MOST_IMAGES] if rows is None else slice(None)
        axes = _as_strips(recorded.iloc[kept], corrected.iloc[kept], shape, ax)
    if not (result.bound.has_aspects or result.bound.is_noisy):
        label_axes(axes[1], title="Rebuilt from the components")
        if colorbar := axes[1].images[0].colorbar:
            colorbar.set_label("Fitted probability of a 1")
    if np.ma.is_masked(axes[0].images[0].get_array()):
        key = [Patch(color=MISSING_COLOR)]
        add_legend(axes[0], key, ["Missing"], loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    return axes


def _show_pair(axes: np.ndarray, recorded: np.ndarray, corrected: np.ndarray, **options: Any) -> None:
    greys = colormaps["Greys"].with_extremes(bad=MISSING_COLOR)
    for ax, values, title in zip(axes, (recorded, corrected), ("Recorded", "Corrected"), strict=True):
        image = ax.imshow(values, greys, interpolation="nearest", **options)
        ax.spines[:].set(visible=True, linewidth=0.5)
        ax.set(xticks=[], yticks=[])
        label_axes(ax, title=title)
    add_colorbar(image, axes, CORRECTED)


def _as_tables(result: Fit, recorded: pd.DataFrame, corrected: pd.DataFrame, ax: Any) -> np.ndarray:
    n_rows, n_columns = result.core.data.shape
    columns = most_varied(result.core.data, MOST_COLUMNS)
    real = ~is_phantom(result)
    columns = columns[by_strongest(result.params["profiles"].to_numpy()[real][:, columns].T)]
    under = text_inches(recorded.columns[columns]) if len(columns) <= MOST_NAMED_COLUMNS else 0
    axes = panels(ax, 2, 2, ((WIDTH + 0.7) / 2, under + 0.8 + np.clip(LINE * len(recorded), 1.6, 4)))
    # In a sparse table even a likely false absence has a small probability, which a linear scale would hide.
    scale = PowerNorm(0.5 if result.core.data.density < SPARSE_DENSITY else 1, 0, 1)
    _show_pair(
        axes, recorded.to_numpy()[:, columns], corrected.to_numpy()[:, columns], aspect="auto", norm=scale
    )
    for each in axes:
        if under:
            name_ticks(each, "x", recorded.columns[columns])
        each.set_xlabel(_part_of(len(columns), n_columns, "attribute"), fontsize=MEDIUM)
    name_ticks(axes[0], "y", recorded.index)
    axes[0].set_ylabel(_part_of(len(recorded), n_rows, "observation"), fontsize=MEDIUM)
    return axes


def _as_strips(
    recorded: pd.DataFrame, corrected: pd.DataFrame, shape: tuple[int, int], ax: Any
) -> np.ndarray:
    (height, width), count = shape, len(recorded)
    side = min(1.2, (WIDTH - 0.5) / count)
    axes = panels(ax, 2, 1, (side * count + 1.2, min(2, height / width) * side + 0.5))
    strips = [np.hstack(list(table.to_numpy().reshape(-1, *shape))) for table in (recorded, corrected)]
    _show_pair(axes, *strips, vmin=0, vmax=1)
    for each in axes:
        each.vlines(width * np.arange(1, count) - 0.5, -0.5, height - 0.5, "#8fa3b5", linewidth=1.5)
    name_ticks(axes[1], "x", recorded.index, width * (np.arange(count) + 0.5) - 0.5)
    return axes


def _part_of(shown: int, total: int, noun: str) -> str:
    return f"{f'{shown:,} of ' * (shown < total)}{total:,} {noun}{'s' * (total > 1)}"
