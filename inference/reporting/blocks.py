"""The pieces that a section of the report is made of."""

import io
import warnings
from base64 import b64encode
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, ClassVar

import matplotlib
import numpy as np
import pandas as pd

from ppl_models.errors import Message, Option

from ..plots.canvas import offscreen

PIXELS_PER_INCH = 110
# Text stays text, so that the browser supplies any script's letters. The salt makes the ids repeatable.
SVG_SETTINGS: Any = {"svg.fonttype": "none", "svg.hashsalt": "ppl-models", "svg.image_inline": True}


#: How the front end in use spells an option.
SPELLING = ContextVar[Callable[[Option], str]]("spelling", default=str)


def worded(text: object) -> str:
    return text.spelled(SPELLING.get()) if isinstance(text, Message) else str(text)


@dataclass(frozen=True)
class Paragraph:
    text: str
    #: "plain", "aside", "good", "problem" or "listing".
    tone: str = "plain"
    kind: ClassVar[str] = "paragraph"


@dataclass(frozen=True)
class Table:
    caption: str
    headings: list[str]
    rows: list[list[str]]
    numeric: list[bool]
    kind: ClassVar[str] = "table"


@dataclass(frozen=True)
class Picture:
    caption: str
    source: str
    width: int
    height: int
    kind: ClassVar[str] = "picture"


Block = Paragraph | Table | Picture


def table(caption: str, frame: pd.DataFrame) -> Table:
    """Show a frame's columns, less any that is wholly missing."""
    frame = frame.dropna(axis=1, how="all")
    return Table(
        caption,
        [
            str(name).replace("_", " ").capitalize().replace("auc", "AUC").replace("Auc", "AUC")
            for name in frame.columns
        ],
        [list(map(_cell, row)) for row in frame.itertuples(index=False)],
        [dtype.kind in "iuf" for dtype in frame.dtypes],
    )


def _cell(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float):
        return (
            ""
            if np.isnan(value)
            else f"{value:,.0f}"
            if abs(value) >= 100
            else f"{value:.3f}"
            if abs(value) < 1
            else f"{value:#.3g}"
        )
    return str(value)


def picture(caption: str, plot: Callable[..., Any], *arguments: Any, **options: Any) -> Picture:
    with offscreen(), matplotlib.rc_context(SVG_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = np.ravel(plot(*arguments, **options))[0].figure
        drawing = io.BytesIO()
        figure.savefig(drawing, format="svg", dpi=200, metadata={"Date": None})
    width, height = (round(side * PIXELS_PER_INCH) for side in figure.get_size_inches())
    return Picture(
        caption, f"data:image/svg+xml;base64,{b64encode(drawing.getvalue()).decode()}", width, height
    )
