"""How a fit shows itself in a terminal and a notebook."""

from html import escape

import numpy as np
import pandas as pd

from ..posterior.draws import Posterior
from .verdict import Diagnostics

LEADING_ATTRIBUTES = 5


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


def as_text(heading: str, posterior: Posterior, verdict: Diagnostics) -> str:
    table = overview(posterior).round(3).to_string(max_colwidth=70)
    return f"{heading}\n\n{table}\n\n{verdict}"


def as_html(heading: str, posterior: Posterior, verdict: Diagnostics) -> str:
    items = [f"<li><b>Problem:</b> {escape(text)}</li>" for text in verdict.problems]
    items += ["<li><b>No problems found.</b></li>"] * verdict.ok
    items += [f"<li>{escape(text)}</li>" for text in verdict.notes]
    # These classes stop Jupyter from reading dollar signs in labels as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(heading)}</b></p>'
        f"{overview(posterior).round(3).to_html(border=0)}<ul>{''.join(items)}</ul></div>"
    )
