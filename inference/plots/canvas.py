"""Axes to draw on, and users' labels as plain text."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from textwrap import wrap
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

WIDTH = 7.5
SMALL = 8
MEDIUM = 9
#: The height in inches of one line of small text, with its spacing.
LINE = 0.16
TIGHT_LINE = 0.115
#: A name that is longer than this is no name, and would crowd out the plot.
MOST_LINES = 5

_offscreen = ContextVar("offscreen", default=False)


@contextmanager
def offscreen() -> Iterator[None]:
    """Make new figures without pyplot, so that no window opens and no notebook shows them."""
    token = _offscreen.set(True)
    try:
        yield
    finally:
        _offscreen.reset(token)


def _new_figure(size: tuple[float, float]) -> Figure:
    if _offscreen.get():
        return Figure(size, layout="constrained")
    from matplotlib import pyplot

    return pyplot.figure(figsize=size, layout="constrained")


def panels(given: Any, count: int, columns: int, size: tuple[float, float]) -> np.ndarray:
    """Axes of shape (count,): the first of those given, or a new grid whose cells are ``size`` inches."""
    if given is None:
        columns = min(columns, count)
        rows = -(-count // columns)
        figure = _new_figure((size[0] * columns, size[1] * rows))
        grid = figure.add_gridspec(rows, columns, hspace=0.15 / size[1], wspace=0.1 / size[0])
        given = [figure.add_subplot(grid[place]) for place in range(count)]
    axes = np.array(given, dtype=object).ravel()
    if len(axes) < count or not all(isinstance(ax, Axes) for ax in axes):
        raise ValueError(f"This plot needs {count} matplotlib axes. Pass that many as ax, or leave ax out.")
    for ax in axes[:count]:
        ax.tick_params(labelsize=SMALL)
        ax.spines[["top", "right"]].set_visible(False)
    return axes[:count]


def panel(given: Any, size: tuple[float, float]) -> Axes:
    return panels(given, 1, 1, size)[0]


def as_text(label: Any, longest: int = 28) -> str:
    """A label on one line, shortened in the middle, that matplotlib will not read as mathematics."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(label))
    if len(text) > longest:
        # Labels often differ only at their end.
        text = f"{text[: longest - 1 - longest // 3]}…{text[-(longest // 3) :]}"
    return text.replace("$", r"\$") if matplotlib.rcParams["text.parse_math"] else text


def wrapped(label: Any, width: int) -> str:
    """`as_text`, on as many lines as it takes."""
    return "\n".join(as_text(line, width) for line in wrap(str(label), width, max_lines=MOST_LINES))


def text_inches(labels: Iterable[Any]) -> float:
    """About how long the longest label is in small type."""
    return 0.07 * max(len(as_text(label)) for label in labels)


def label_axes(ax: Axes, x: str = "", y: str = "", title: str = "") -> None:
    ax.set_xlabel(x, fontsize=MEDIUM)
    ax.set_ylabel(y, fontsize=MEDIUM)
    if title:
        ax.set_title(title, fontsize=MEDIUM, loc="left")


def room_for_lines(ax: Axes, axis: str) -> int:
    """How many labels fit side by side along the "x" or "y" axis."""
    box = ax.get_window_extent()
    return max(1, int((box.width if axis == "x" else box.height) / ax.figure.dpi / TIGHT_LINE))


def name_ticks(ax: Axes, axis: str, labels: Any, places: Any = None) -> None:
    """Label each place along the "x" or "y" axis, upright if there is room, or none if they cannot fit."""
    target, room = getattr(ax, f"{axis}axis"), room_for_lines(ax, axis)
    if len(labels) > room:
        target.set_ticks([])
        return
    places = range(len(labels)) if places is None else places
    widths = np.array([text_inches([label]) for label in labels])
    gaps = np.diff(places) / np.ptp(ax.get_xlim()) * room * TIGHT_LINE
    turned = axis == "x" and bool(((widths[:-1] + widths[1:]) / 2 > 0.8 * gaps).any())
    target.set_ticks(places, [as_text(label) for label in labels], rotation=90 * turned)
    target.set_tick_params(length=0)


def add_legend(ax: Axes, handles: list[Any], labels: Iterable[Any], **placement: Any) -> None:
    legend = ax.legend(
        handles,
        [" "] * len(handles),
        fontsize=SMALL,
        title_fontsize=SMALL,
        alignment="left",
        frameon=False,
        **placement,
    )
    # Set afterwards, because matplotlib may drop a label that starts with an underscore.
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(wrapped(label, 30))


def add_colorbar(image: Any, axes: Any, label: str, **placement: Any) -> None:
    axes = list(np.ravel(axes))
    bar = axes[0].figure.colorbar(image, ax=axes, **{"pad": 0.02, "fraction": 0.04} | placement)
    bar.set_label(label, fontsize=SMALL)
    bar.ax.tick_params(labelsize=SMALL)
    bar.outline.set_linewidth(0.5)
