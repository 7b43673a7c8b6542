"""How a fit shows itself in a terminal and a notebook."""

from collections.abc import Iterable
from functools import partial
from html import escape
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd

from ..posterior import character
from ..posterior.draws import Posterior
from ..posterior.intervals import bounds
from .stability import stable_components
from .verdict import Diagnostics

LEADING_ATTRIBUTES = 5
QUOTED_ATTRIBUTES = 3
TYPICAL_ROWS = 3
COHERENT_ATTRIBUTES = 10
LINE_WIDTH = 110
NEXT_STEP = "The above judges the fitting. check(result) tests whether the model suits the table."


def headline(posterior: Posterior, method: object) -> str:
    bound, sizes = posterior.bound, posterior.draws.sizes
    (n_rows, n_columns), name = bound.table.shape, type(bound.model).__name__
    name += f" ({mixing})" if (mixing := getattr(bound.model, "mixing", None)) else ""
    if not bound.rows_are_units:
        name += f" of {posterior.data.shape[0]:,} sites around {type(bound.community.model).__name__}"
    draws = {
        "mcmc": f"{sizes['chain']} x {sizes['draw']:,} draws",
        "variational": f"{sizes['draw']:,} draws {'after' if posterior.run.thin else 'from'} the guide",
        "around_mode": f"{sizes['draw']:,} draws around the mode",
        "point": "no draws",
        "given": f"{sizes['draw']:,} draws",
    }[posterior.run.kind]
    by = type(method).__name__.replace("Given", "your own script")
    return (
        f"{name} with {bound.n_components} components, fitted to "
        f"{n_rows:,} x {n_columns:,} cells by {by} ({draws}, seed {posterior.seed})"
    )


def overview(posterior: Posterior, interval: float | None = None) -> pd.DataFrame:
    """A row for each component. Its "share" is its mean membership. An ``interval`` adds detail."""
    data, kinds = posterior.data, posterior.phantom_kinds

    def named(labels: pd.Index, places: Iterable[np.ndarray]) -> list[str]:
        return [
            "" if kind else ", ".join(map(str, labels[each]))
            for kind, each in zip(kinds, places, strict=True)
        ]

    columns: dict[str, Any] = {"share": posterior.params["memberships"].to_numpy().mean(0)}
    if interval:
        shares = posterior.draws["memberships"].to_numpy().mean(2, dtype=float)
        columns["lower"], columns["upper"] = bounds(shares.reshape(posterior.n_draws, -1), interval)
        leaders = np.where(kinds == "", posterior.params["memberships"], -np.inf).argmax(1)
        columns["strongest in"] = np.bincount(leaders, minlength=len(kinds))
    # The names of pixels say nothing.
    if data.image_shape is None:
        columns["coherence"] = character.coherences(posterior, COHERENT_ATTRIBUTES)
        columns["what sets it apart"] = named(
            data.attributes, character.distinctive(posterior, LEADING_ATTRIBUTES)
        )
        if character.is_signed(posterior):
            against = character.distinctive(posterior, LEADING_ATTRIBUTES, against=True)
            columns["turns off"] = named(data.attributes, against)
    columns["typical rows"] = named(data.observations, character.typical(posterior, TYPICAL_ROWS))
    table = pd.DataFrame(columns, posterior.components)
    first_text = table.select_dtypes(exclude="number").columns[0]
    table.loc[kinds != "", first_text] = [f"({kind} phantom)" for kind in kinds if kind]
    return table


def stable_intervals(posterior: Posterior, top: int) -> pd.DataFrame:
    """The stable components' leading attributes with 90% intervals, if there are others to tell them from."""
    stable, rows = stable_components(posterior), []
    if stable is not None and not stable.all() and posterior.n_draws > 1:
        profiles, leading = posterior.pooled()["profiles"], character.distinctive(posterior, top)
        for place in np.flatnonzero(stable & (posterior.phantom_kinds == "")):
            means = profiles[:, place].mean(0, dtype=float)
            for column in leading[place]:
                names = posterior.components[place], posterior.data.attributes[column]
                rows.append((*names, means[column], *np.quantile(profiles[:, place, column], (0.05, 0.95))))
    return pd.DataFrame(rows, columns=["component", "attribute", "estimate", "lower", "upper"])


def _stable_lines(posterior: Posterior) -> list[str]:
    if posterior.data.image_shape is not None:
        return []
    found = stable_intervals(posterior, QUOTED_ATTRIBUTES)
    lines = [
        f"{label}: "
        + ", ".join(
            f"{row.attribute} {row.estimate:.2f} ({row.lower:.2f} to {row.upper:.2f})"
            for row in rows.itertuples()
        )
        for label, rows in found.groupby("component", sort=False)
    ]
    return ["The stable components, with 90% intervals:", *lines] if lines else []


def as_text(heading: str, posterior: Posterior, verdict: str) -> str:
    parts = heading, _listing(overview(posterior)), "\n".join(_stable_lines(posterior)), verdict
    return "\n\n".join(filter(None, parts))


def _listing(table: pd.DataFrame) -> str:
    """The overview with its lists of labels one under another, so that none is cut short."""
    numbers, texts = table.select_dtypes("number"), table.select_dtypes(exclude="number")
    width = max(len(str(label)) for label in [*table.index, "component"])
    heading = f"{'component':<{width}}  {'  '.join(numbers)}  "
    lines, indent = [heading + texts.columns[0]], " " * len(heading)
    wrapped = partial(
        fill, width=max(LINE_WIDTH, len(indent) + 40), subsequent_indent=indent + "  ", break_on_hyphens=False
    )
    for label, row in table.iterrows():
        cells = [f"{row[name]:{len(name)}.2f}".replace("nan", "   ") for name in numbers]
        first, *others = texts
        lines.append(
            wrapped(row[first] or "(nothing)", initial_indent=f"{label!s:<{width}}  {'  '.join(cells)}  ")
        )
        lines += [wrapped(f"{name}: {row[name]}", initial_indent=indent) for name in others if row[name]]
    return "\n".join(lines)


def as_html(heading: str, posterior: Posterior, verdict: Diagnostics) -> str:
    items = [f"<li><b>Problem:</b> {escape(text)}</li>" for text in verdict.problems]
    items += ["<li><b>No problems found.</b></li>"] * verdict.ok
    items += [f"<li>{escape(text)}</li>" for text in (*verdict.notes, NEXT_STEP)]
    stable = "<br>".join(map(escape, _stable_lines(posterior)))
    with pd.option_context("display.max_colwidth", None):
        table = overview(posterior).round(2).to_html(border=0, na_rep="")
    # These classes stop Jupyter from reading dollar signs in labels as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(heading)}</b></p>'
        f"{table}{stable and f'<p>{stable}</p>'}"
        f"<ul>{''.join(items)}</ul></div>"
    )
