"""Maps of what a fit expects, and of how sure it is."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from scipy.spatial import KDTree

from ppl_models.arguments import one_of
from ppl_models.data.labels import chosen_positions

from ..analysis import effects as analysis
from ..analysis.grids import design_with
from ..result import Fit
from .appearance import component_key, terms
from .canvas import WIDTH, add_colorbar, as_text, label_axes, panels, wrapped

N_POINTS, MARGIN = 2500, 0.03
N_COMPONENTS = 12
MOST_SITES = 3000
#: A point is far from the rows at this multiple of the spacing that they would have if evenly spread.
FAR = 1.0
#: A panel's height over its width stays within these, however long the region is.
SHAPES = (0.3, 1.6)


def map(
    result: Fit,
    x: str,
    y: str,
    *,
    components: Any = None,
    attribute: Any = None,
    richness: bool = False,
    others: str = "nearest",
    interval: float = 0.9,
    clean: bool = False,
    ax: Any = None,
) -> np.ndarray:
    """Map each component's expected share, or one attribute's probability, or the expected richness.

    Beside each map is one of its interval's width, with a dot for each training row. Far from all rows the
    map is pale.

    Parameters
    ----------
    x, y
        Two of the model's covariates, such as those of ``gp(x, y)``.
    components
        Their labels. None stands for the first 12.
    attribute, richness
        Map this attribute, or the sum over all, in place of the components.
    others
        What the other covariates are at a point: those of the "nearest" training row, or their "average"
        as in `inference.effects`, which shows what the place adds to them.
    interval, clean
        As for `inference.effects`.
    ax
        Two axes for each map. None makes a figure.

    Returns
    -------
    ndarray of axes, of shape (map, 2)
    """
    if (components is not None) + (attribute is not None) + bool(richness) > 1:
        raise ValueError("Pass one of components, attribute and richness.")
    (across, up), grid, stretch = map_grid(result, x, y, others)
    given: dict[str, Any] = {"values": grid, "interval": interval, "clean": clean}
    if richness or attribute is not None:
        table = analysis.responses(result, list(grid), attribute, total=richness, **given)
        maps = {
            as_text(name).replace(analysis.RICHNESS, "Richness"): each
            for name, each in table.groupby("attribute", sort=False)
        }
        what = "Expected richness" if richness else "Probability"
    else:
        table, key = analysis.effects(result, list(grid), **given), component_key(result)
        shown = pd.Index(table["component"].unique())
        shown = (
            shown[:N_COMPONENTS]
            if components is None
            else shown[chosen_positions(components, shown, "components")]
        )
        maps = {_title(label, key["name"][label]): table[table["component"] == label] for label in shown}
        what = f"Expected {terms(result).membership.lower()}"
    shape = float(np.clip(np.ptp(up) * stretch / np.ptp(across), *SHAPES))
    n_across = 4 if len(maps) > 2 else 2
    size = (
        WIDTH / n_across,
        0.8 * WIDTH / n_across * shape + (0.3 + 0.7 / math.ceil(2 * len(maps) / n_across)),
    )
    axes = panels(ax, 2 * len(maps), n_across, size).reshape(-1, 2)
    layers = np.array([[each["estimate"], each["upper"] - each["lower"]] for each in maps.values()], float)
    scales = [Normalize(0, np.nan_to_num(each).max() or 1) for each in layers.swapaxes(0, 1)]
    sites = result.core.data.metadata[[x, y]].drop_duplicates().to_numpy(float)
    gaps = (
        KDTree(sites * (1, stretch))
        .query(grid[[x, y]].to_numpy() * (1, stretch))[0]
        .reshape(len(across), -1)
        .T
    )
    is_far = (
        gaps
        > FAR * math.hypot(np.ptp(across), np.ptp(up) * stretch) / min(len(sites), MOST_SITES // 3) ** 0.5
    )
    sites = sites[:: 1 + len(sites) // MOST_SITES]
    for pair, name, both in zip(axes, maps, layers, strict=True):
        images = [
            each.pcolormesh(
                across, up, layer.reshape(len(across), -1).T, cmap=colors, norm=scale, rasterized=True
            )
            for each, layer, colors, scale in zip(pair, both, ("viridis", "Oranges"), scales, strict=True)
        ]
        pair[0].contourf(across, up, is_far, [0.5, 1.5], colors="white", alpha=0.75)
        pair[1].scatter(
            *sites.T, min(4, 1200 / n_across / len(sites)), "black", linewidths=0, rasterized=True
        )
        for each, title in zip(pair, (name, "Uncertainty"), strict=True):
            _frame(each, stretch, (as_text(x), as_text(y)) if n_across == 2 else None, title)
    for image, column, label in zip(
        images, axes.T, (what, f"Width of the {interval:.0%} interval"), strict=True
    ):
        add_colorbar(
            image,
            column if n_across == 2 else axes,
            label,
            location="bottom",
            shrink=0.8 if n_across == 2 else 0.4,
            aspect=30,
            fraction=0.08,
        )
    return axes


def _title(label: Any, name: str) -> str:
    return f"Component {label}" if name == str(label) and name.isdigit() else wrapped(name, 20)


def map_grid(
    result: Fit, x: str, y: str, others: str = "nearest"
) -> tuple[list[np.ndarray], pd.DataFrame, float]:
    """The steps along both axes, a row for each pair of them, and how much longer a unit of y is drawn."""
    if analysis.is_trait(result, [x, y]) or any(analysis.is_stepwise(result, name) for name in (x, y)):
        raise ValueError(f"A map needs two covariates that are numbers, not {x!r} and {y!r}.")
    design, metadata = design_with(result.bound, [x, y]), result.core.data.metadata
    sites = metadata[[x, y]].to_numpy(float)
    field = next((each for each in design.fields if set(each.variables) == {x, y}), None)
    spans, is_on_globe = np.ptp(sites, axis=0), bool(field and field.is_on_globe)
    stretch = (
        spans[0] / spans[1]
        if field is None
        else 1 / math.cos(math.radians(sites[:, 1].mean()))
        if is_on_globe
        else 1
    )
    counts = (np.sqrt(N_POINTS * (spans[0] / spans[1] / stretch) ** np.array([1, -1]))).clip(
        10, N_POINTS // 10
    )
    # A plain term would be extrapolated in the margin.
    margins = MARGIN * spans * (not {x, y} & {name for names in design.sources for name in names})
    ends = np.stack([sites.min(0) - margins, sites.max(0) + margins])
    ends = ends.clip((-360, -90), (360, 90)) if field and is_on_globe and field.variables == (x, y) else ends
    steps = [np.linspace(low, high, round(count)) for low, high, count in zip(*ends, counts, strict=True)]
    grid = pd.MultiIndex.from_product(steps, names=[x, y]).to_frame(index=False)
    if one_of("others", others, ("nearest", "average")) == "nearest":
        nearest = KDTree(sites * (1, stretch)).query(grid.to_numpy() * (1, stretch))[1]
        # Where several rows share a place, what differs between them is averaged over.
        is_local = metadata[list(design.variables)].groupby([x, y]).nunique().max() <= 1
        grid = grid.join(metadata[is_local.index[is_local]].iloc[nearest].reset_index(drop=True))
    return steps, grid, float(stretch)


def _frame(ax: Axes, stretch: float, labels: tuple[str, str] | None, title: str) -> None:
    ax.set_aspect(stretch)
    ax.spines[:].set_visible(False)
    ax.locator_params(nbins=4)
    if labels is None:
        ax.set(xticks=[], yticks=[])
    label_axes(ax, *(labels or ("", "")), title)
