"""How components split as their number grows."""

from collections.abc import Iterable
from itertools import cycle, pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ..analysis.arguments import require_fit
from ..analysis.matching import descent, similarities_of
from ..diagnostics.stability import SAME_COMPONENT, stable_components
from ..posterior.character import contrasts, mean_profiles
from ..posterior.similarity import best_pairs
from ..result import Fit
from .appearance import COLORS, INK, PHANTOM_COLORS
from .canvas import SMALL, WIDTH, add_legend, as_text, label_axes, panel

# A component that takes less than this share of itself from another is not linked to it.
FAINTEST_LINK = 0.1
#: In points, for a component that has every row to itself.
FULL_WIDTH = 34


def splits(results: Iterable[Fit], *, ax: Axes | None = None) -> Axes:
    """Follow components through fits of one table with more and more of them.

    A dot is a component, labelled as in its fit and by its most distinctive attribute, and sized by its use.
    It is hollow if it is not stable. A band carries membership from one fit to the next. A component keeps
    its colour for as long as `match_components` finds it again.

    Parameters
    ----------
    results
        Two or more fits, in any order.
    ax
        Where to draw. None makes a figure.
    """
    fits = list(results) if isinstance(results, Iterable) else [results]
    for result in fits:
        require_fit(result)
    if len(fits) < 2:
        raise ValueError("Pass a list of two or more fits, such as one for each number of components.")
    fits.sort(key=lambda result: result.bound.n_components)
    links = [descent(coarse, fine) for coarse, fine in pairwise(fits)]
    heights, colors = _heights(links), _colors(fits)
    uses = [np.abs(result.params["memberships"].to_numpy()).mean(0) for result in fits]
    uses = [use / use.sum() for use in uses]
    ax = panel(ax, (max(WIDTH, 1.05 * len(fits)), 1.4 + 0.46 * len(heights[-1])))
    along = np.linspace(0, 1, 30)
    for level, link in enumerate(links):
        for parent, child in np.argwhere(link >= FAINTEST_LINK):
            low, high = heights[level][parent], heights[level + 1][child]
            ax.plot(
                level + along,
                low + (high - low) * (1 - np.cos(np.pi * along)) / 2,
                color=colors[level + 1][child],
                linewidth=FULL_WIDTH * link[parent, child] * uses[level + 1][child],
                alpha=0.3,
                solid_capstyle="butt",
            )
    for level, result in enumerate(fits):
        _draw_components(ax, level, result, heights[level], uses[level], colors[level])
    marks = [Line2D([], [], ls="none", marker="o", color=INK, mfc=fill) for fill in (INK, "white")]
    add_legend(ax, marks, ["Stable", "Not stable"], loc="lower right", bbox_to_anchor=(1, 1), ncols=2)
    ax.set_xticks(range(len(fits)), [str(result.bound.n_components) for result in fits])
    ax.set(yticks=[], xlim=(-0.5, len(fits) - 0.5), ylim=(len(heights[-1]) / 2 + 0.3, -len(heights[-1]) / 2))
    ax.spines["left"].set_visible(False)
    label_axes(ax, "Components")
    return ax


def _heights(links: list[np.ndarray]) -> list[np.ndarray]:
    """Evenly spaced, in an order that keeps each component near those that it is linked to."""

    def spaced(pull: np.ndarray) -> np.ndarray:
        return np.argsort(np.argsort(pull, kind="stable")) - (len(pull) - 1) / 2

    heights = [spaced(np.zeros(len(links[0])))]
    for _ in range(3):
        heights = heights[:1]
        for link in links:
            heights.append(spaced(heights[-1] @ link))
        last = list(heights)
        for level, link in reversed(list(enumerate(links))):
            heights[level] = spaced(link @ heights[level + 1] / np.maximum(link.sum(1), 1e-12))
    return last


def _colors(fits: list[Fit]) -> list[list[str]]:
    hues, colors = cycle(COLORS), list[list[str]]()
    for level, result in enumerate(fits):
        kept = {}
        if level:
            alike = similarities_of(fits[level - 1], result)
            pairs = zip(*best_pairs(alike), strict=True)
            kept = {new: colors[-1][old] for old, new in pairs if alike[old, new] >= SAME_COMPONENT}
        kinds = enumerate(result.core.phantom_kinds)
        colors.append([PHANTOM_COLORS.get(kind) or kept.get(place) or next(hues) for place, kind in kinds])
    return colors


def _draw_components(
    ax: Axes, level: int, result: Fit, heights: np.ndarray, use: np.ndarray, colors: list[str]
) -> None:
    stable = stable_components(result.core)
    fills = [color if stable is None or stable[place] else "white" for place, color in enumerate(colors)]
    sizes = 20 + 300 * use
    ax.scatter(np.full(len(use), level), heights, sizes, fills, edgecolors=colors, linewidths=1.5, zorder=3)
    leading = result.data.attributes[(contrasts(result.core) @ mean_profiles(result.core)).argmax(1)]
    for place, (label, kind) in enumerate(zip(result.components, result.core.phantom_kinds, strict=True)):
        text = f"{label} {'phantom' if kind else leading[place]}" if str(label).isdigit() else label
        ax.annotate(
            as_text(text, 16),
            (level, heights[place]),
            (0, -2 - np.sqrt(sizes[place]) / 2),
            textcoords="offset points",
            ha="center",
            va="top",
            fontsize=SMALL - 1,
        )
