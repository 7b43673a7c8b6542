"""How a fit shows itself in a terminal and a notebook."""

from html import escape

import numpy as np
import pandas as pd

from ..posterior.draws import Posterior
from .stability import stable_components
from .verdict import Diagnostics

LEADING_ATTRIBUTES = 5
QUOTED_ATTRIBUTES = 3


def headline(posterior: Posterior, shape: tuple[int, int], method: object) -> str:
    (n_rows, n_columns), sizes = shape, posterior.draws.sizes
    name, inner = type(posterior.model).__name__, posterior.model._community
    if inner is not posterior.model:
        name += f" of {posterior.data.shape[0]:,} sites around {type(inner).__name__}"
    draws = {
        "mcmc": f"{sizes['chain']} x {sizes['draw']:,} draws",
        "variational": f"{sizes['draw']:,} draws from the guide",
        "around_mode": f"{sizes['draw']:,} draws around the mode",
        "point": "no draws",
    }[posterior.run.kind]
    return (
        f"{name} with {posterior.model.n_components} components, fitted to "
        f"{n_rows:,} x {n_columns:,} cells by {type(method).__name__} ({draws}, seed {posterior.seed})"
    )


def overview(posterior: Posterior) -> pd.DataFrame:
    profiles = posterior.params["profiles"].to_numpy()
    attributes = posterior.data.attributes
    leading = np.argsort(-profiles, axis=1, kind="stable")[:, :LEADING_ATTRIBUTES]
    # A phantom's highest values are noise, and naming them would make it look like a topic.
    descriptions = [
        f"({kind} phantom)" if kind else ", ".join(map(str, attributes[places]))
        for kind, places in zip(posterior.phantom_kinds, leading, strict=True)
    ]
    columns = {
        "mean membership": posterior.params["memberships"].to_numpy().mean(0),
        "mean profile": profiles.mean(1),
        "leading attributes": descriptions,
    }
    return pd.DataFrame(columns, posterior.components)


def stable_intervals(posterior: Posterior, top: int) -> pd.DataFrame:
    """The stable components' leading attributes with 90% intervals, if there are others to tell them from."""
    stable, rows = stable_components(posterior), []
    if stable is not None and not stable.all() and posterior.n_draws > 1:
        profiles = posterior.pooled()["profiles"]
        for place in np.flatnonzero(stable & (posterior.phantom_kinds == "")):
            means = profiles[:, place].mean(0, dtype=float)
            for column in np.argsort(-means, kind="stable")[:top]:
                names = posterior.components[place], posterior.data.attributes[column]
                rows.append((*names, means[column], *np.quantile(profiles[:, place, column], (0.05, 0.95))))
    return pd.DataFrame(rows, columns=["component", "attribute", "estimate", "lower", "upper"])


def _stable_lines(posterior: Posterior) -> list[str]:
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


def as_text(heading: str, posterior: Posterior, verdict: Diagnostics) -> str:
    table = overview(posterior).round(3).to_string(max_colwidth=70)
    return "\n\n".join(filter(None, (heading, table, "\n".join(_stable_lines(posterior)), str(verdict))))


def as_html(heading: str, posterior: Posterior, verdict: Diagnostics) -> str:
    items = [f"<li><b>Problem:</b> {escape(text)}</li>" for text in verdict.problems]
    items += ["<li><b>No problems found.</b></li>"] * verdict.ok
    items += [f"<li>{escape(text)}</li>" for text in verdict.notes]
    stable = "<br>".join(map(escape, _stable_lines(posterior)))
    # These classes stop Jupyter from reading dollar signs in labels as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(heading)}</b></p>'
        f"{overview(posterior).round(3).to_html(border=0)}{stable and f'<p>{stable}</p>'}"
        f"<ul>{''.join(items)}</ul></div>"
    )
